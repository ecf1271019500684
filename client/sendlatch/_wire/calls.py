"""What the clients decide, with no I/O.

Each call is a generator that yields steps and is sent their results. `Client` and `AsyncClient`
only carry the steps out, so the two cannot drift apart.
"""

import math
import os
import time
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from datetime import timedelta
from enum import Enum
from functools import partial
from typing import Any, NamedTuple, TypeVar

import grpc
from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message

from sendlatch import canonical, errors
from sendlatch._wire import dispatchable
from sendlatch._wire.dispatchable import DispatchableAction
from sendlatch.errors import Busy, DenialReason, Denied, Invalid, SendlatchError, Unavailable
from sendlatch.grant import Grant, Outcome, Resolution, Revocation, State
from sendlatch.v1 import gate_pb2 as pb
from sendlatch.v1 import grant_pb2
from sendlatch.v1.action_pb2 import EmailAction

T = TypeVar("T")
M = TypeVar("M", bound=Message)
E = TypeVar("E", bound=Enum)
Span = float | timedelta

# How long one try may take once the sidecar has it. Large emails and bulk revokes need the room.
_SLOWEST_CALL = 120.0


class Call(NamedTuple):
    """Make a unary call. The result is its response."""

    request: Message
    timeout: float


class Listen(NamedTuple):
    """Watch until a response satisfies `until`. The result is that response."""

    request: pb.WatchRequest
    timeout: float | None
    until: Callable[[pb.WatchResponse], bool]


class Sleep(NamedTuple):
    seconds: float


Steps = Generator[Call | Listen | Sleep, Any, T]


class Idempotency(NamedTuple):
    """A provider that sends a request once, however often it is repeated with the same key."""

    #: Names the provider and account. A claim is only replayed to the same scope.
    scope: str
    window: timedelta


@dataclass(frozen=True)
class Session:
    target: str
    #: How long to keep trying a sidecar that is away.
    timeout: float
    fetch_action: Callable[[str], EmailAction]

    def grant(self, message: grant_pb2.Grant, duplicate: bool = False) -> Grant:
        return Grant(message, partial(self.fetch_action, message.id), duplicate)

    def explain(self, failure: Any) -> SendlatchError:
        """The error for a failed gRPC call."""
        trailers = dict(tuple(failure.trailing_metadata() or ()))
        code, details = failure.code(), failure.details()
        if reason := trailers.get(errors.REASON_TRAILER):
            return errors.from_reason(reason, details, trailers.get(errors.GRANT_TRAILER, ""))
        if code == grpc.StatusCode.RESOURCE_EXHAUSTED:
            return errors.LimitExceeded(f"The email is over the sidecar's limits.action_bytes: {details}")
        if code == grpc.StatusCode.UNIMPLEMENTED:
            return errors.NotConfigured(f"The server at {self.target} does not offer this call: {details}")
        cause = str(details).rpartition("last error: ")[2].partition(": ")[2].replace(f"{self.target}: ", "") or details
        return Unavailable(f"No answer from a sidecar at {self.target}. Is `sendlatch serve` running there? ({cause})")


def call(session: Session, request: Message) -> Steps[Any]:
    """Sends a request message of any sendlatch service, and returns its response.

    While the sidecar is away or busy, it repeats the same message, which every RPC makes safe.
    """
    give_up = None
    pause = 0.02
    while True:
        try:
            return (yield Call(request, max(_SLOWEST_CALL, session.timeout)))
        except grpc.RpcError as failure:
            error = session.explain(failure)
        give_up = give_up or time.monotonic() + session.timeout
        if not isinstance(error, Unavailable | Busy) or time.monotonic() + pause > give_up:
            break
        yield Sleep(pause)
        pause = min(pause * 2, 0.5)
    if error.grant_id:
        found = yield from call(session, pb.GetRequest(grant_id=error.grant_id, omit_action=True))
        error.grant = session.grant(found.grant)
    raise error


def request(
    session: Session,
    action: EmailAction,
    key: str | None = None,
    note: str = "",
    send: bool = False,
    merge: bool = False,
) -> Steps[Grant]:
    """Asks for an email to be approved. With `send`, the sidecar's mailer sends it on approval.

    Asking again returns the same grant, marked `duplicate`: for good with the same `key`, and without
    one while the same email is live or ended within the hour. `merge` applies that to a new key too.
    """
    message = _build(pb.RequestRequest, action=_action(action), key=key, note=note, send=send, merge=merge)
    return _with_action((yield from call(session, message)), message.action)


def get(session: Session, grant_id: str) -> Steps[Grant]:
    """Reads a grant with its email."""
    grant = (yield from call(session, _build(pb.GetRequest, grant_id=grant_id))).grant
    if grant.purged:
        return Grant(grant, partial(_purged, grant.id))
    return Grant(grant, canonical.verified(grant.action, grant.fingerprint))


def wait(session: Session, grant_id: str, timeout: Span | None = None) -> Steps[Grant]:
    """Waits until a grant is decided, or with `send=True` until delivery ends. It follows edits.

    After `timeout` it returns the grant as it stands, perhaps PENDING: a timeout is no rejection.
    It outlasts a restart of the sidecar.
    """
    deadline = None if timeout is None else time.monotonic() + _seconds(timeout, "timeout")
    reached = False
    while deadline is None or time.monotonic() < deadline:
        left = None if deadline is None else deadline - time.monotonic()
        try:
            if not reached:  # A wrong target should fail soon, and not be waited on for ever.
                yield from call(session, _build(pb.GetRequest, grant_id=grant_id, omit_action=True))
                reached = True
            response = yield Listen(pb.WatchRequest(grant_id=grant_id), left, _is_settled)
        except grpc.RpcError as failure:
            yield after_broken_watch(session, failure)
            continue
        if not response.grants[0].superseded_by:
            break
        grant_id = response.grants[0].superseded_by
    grant = yield from get(session, grant_id)
    while grant.state is State.SUPERSEDED:
        grant = yield from get(session, grant.superseded_by)
    return grant


def after_broken_watch(session: Session, failure: Any) -> Sleep:
    error = session.explain(failure)
    if not isinstance(error, Unavailable | Busy):
        raise error from None
    return Sleep(0 if failure.code() == grpc.StatusCode.DEADLINE_EXCEEDED else 0.1)


def list_grants(
    session: Session,
    *,
    states: Iterable[State | str] = (),
    tenant: str = "",
    actor: str = "",
    task: str = "",
    search: str = "",
    limit: int | None = None,
) -> Steps[list[Grant]]:
    """Lists the grants that the token may see, newest first."""
    message = _build(pb.ListRequest, filter=narrowed(states, tenant, actor, task), search=search)
    grants: list[Grant] = []
    while limit is None or len(grants) < limit:
        message.page_size = 1000 if limit is None else min(1000, limit - len(grants))
        page = yield from call(session, message)
        grants += map(session.grant, page.grants)
        message.page_token = page.next_page_token
        if not page.next_page_token:
            break
    return grants


def approve(
    session: Session,
    grant_id: str,
    fingerprint: str,
    ttl: Span | None = None,
    edited: EmailAction | None = None,
) -> Steps[Grant]:
    """Approves the email that was shown, named by its fingerprint. With `edited`, that email instead.

    An edit returns a new grant. `ttl` is how long the approval lasts, in seconds or as a timedelta.
    """
    shown = {"grant_id": grant_id, "fingerprint": fingerprint}
    form = {"shown": shown} if edited is None else {"edit": shown | {"action": _action(edited)}}
    response = yield from call(session, _build(pb.ApproveRequest, ttl=_duration(ttl), **form))
    return session.grant(response.grant, response.duplicate)


def approve_action(
    session: Session,
    action: EmailAction,
    ttl: Span | None = None,
    key: str | None = None,
    note: str = "",
    send: bool = False,
) -> Steps[Grant]:
    """Requests and approves in one call, for a trusted approval service. `action.actor` names the agent."""
    whole = _build(pb.RequestRequest, action=_action(action), key=key, note=note, send=send)
    response = yield from call(session, pb.ApproveRequest(whole=whole, ttl=_duration(ttl)))
    return _with_action(response, whole.action)


def reject(session: Session, grant_id: str, reason: str = "") -> Steps[Grant]:
    """Refuses a pending grant. The agent is shown the reason."""
    response = yield from call(session, _build(pb.RejectRequest, grant_id=grant_id, reason=reason))
    return session.grant(response.grant)


def revoke(session: Session, grant_id: str, reason: str = "") -> Steps[Grant]:
    """Withdraws a grant, or the edit that replaced it.

    It came too late if the grant is SENT, and may have if `possibly_sent` is true.
    """
    response = yield from call(session, _build(pb.RevokeRequest, grant_id=grant_id, reason=reason))
    return session.grant(response.grant)


def revoke_all(
    session: Session, *, tenant: str = "", actor: str = "", task: str = "", reason: str = ""
) -> Steps[Revocation]:
    """Withdraws every live grant of a tenant, actor or task."""
    message = _build(pb.RevokeRequest, all=narrowed((), tenant, actor, task), reason=reason)
    response = yield from call(session, message)
    return Revocation(response.count, tuple(response.too_late))


def resolve(session: Session, grant_id: str, resolution: Resolution | str, claim: int) -> Steps[Grant]:
    """Settles an UNCERTAIN grant. `claim` is `grant.claim` as you saw it, so a repeat does nothing more."""
    finding = _member(Resolution, resolution).value
    message = _build(pb.ResolveRequest, grant_id=grant_id, claim=claim, resolution=finding)
    return session.grant((yield from call(session, message)).grant)


def consume(
    session: Session,
    grant_id: str,
    action: EmailAction | str | None = None,
    *,
    fingerprint: str | None = None,
    idempotency: Idempotency | None = None,
) -> Steps[DispatchableAction]:
    """Claims the one right to send, or raises `Denied`. Give the email that you mean to send, or its fingerprint."""
    if isinstance(action, str):
        action, fingerprint = None, action
    if (action is None) == (fingerprint is None):
        raise Invalid("consume() needs either the action or its fingerprint.")
    message = _build(
        pb.ConsumeRequest,
        grant_id=grant_id,
        action=None if action is None else _action(action),
        fingerprint=fingerprint,
        attempt_id=os.urandom(16).hex(),
        idempotency=idempotency and {"scope": idempotency.scope, "window": _duration(idempotency.window)},
    )
    since = dispatchable.Stopwatch()
    response = yield from call(session, message)
    if not response.HasField("claim"):
        denial = response.denial
        raise Denied(DenialReason(denial.reason), denial.message, denial.changed_fields)
    return dispatchable.from_claim(response.claim, since)


def report(session: Session, email: DispatchableAction, outcome: Outcome | str, detail: str = "") -> Steps[Grant]:
    """Says what became of a claim. After this, the DispatchableAction cannot be sent."""
    message = _build(pb.ReportRequest, outcome=_member(Outcome, outcome).value, detail=detail)
    message.token = dispatchable.surrender(email)
    message.grant_id = email.grant_id
    return session.grant((yield from call(session, message)).grant)


def narrowed(states: Iterable[State | str], tenant: str, actor: str, task: str) -> pb.Filter:
    numbers = [_member(State, state).value for state in ([states] if isinstance(states, str) else states)]
    return _build(pb.Filter, states=numbers, tenant=tenant, actor=actor, task=task)


def _is_settled(response: pb.WatchResponse) -> bool:
    return any(
        grant.state != grant_pb2.STATE_PENDING
        and not (grant.send and grant.state in (grant_pb2.STATE_APPROVED, grant_pb2.STATE_CONSUMED))
        for grant in response.grants
    )


def _with_action(response: pb.RequestResponse | pb.ApproveResponse, sent: EmailAction) -> Grant:
    grant = response.grant
    sent.tenant, sent.actor = grant.tenant, grant.actor
    return Grant(grant, partial(canonical.verified, sent, grant.fingerprint), response.duplicate)


def _purged(grant_id: str) -> EmailAction:
    raise errors.NotFound(f"Retention has removed the content of grant {grant_id}.")


def _action(action: object) -> EmailAction:
    if not isinstance(action, EmailAction):
        raise Invalid(f"Expected an EmailAction, as compose() returns, and got {type(action).__name__}.")
    return action


def _build(kind: Callable[..., M], **fields: Any) -> M:
    try:
        return kind(**fields)
    except (TypeError, ValueError) as error:
        if isinstance(fields.get("grant_id"), Grant):
            raise Invalid("Pass grant.id, and not the grant.") from error
        given = ", ".join(f"{name}: {type(value).__name__}" for name, value in fields.items())
        raise Invalid(f"An argument has the wrong type or is not valid Unicode ({given}).") from error


def _member(kind: type[E], value: E | str) -> E:
    name = value.name if isinstance(value, kind) else str(value).upper().replace("-", "_")
    if name not in kind.__members__:
        raise Invalid(f"{value!r} is not one of: {', '.join(kind.__members__).lower()}.")
    return kind[name]


def _seconds(span: Span, name: str) -> float:
    seconds = span.total_seconds() if isinstance(span, timedelta) else span
    if not isinstance(seconds, int | float) or not math.isfinite(seconds) or abs(seconds) > 1e10:
        raise Invalid(f"{name} is a number of seconds or a timedelta, and not {span!r}.")
    return seconds


def _duration(span: Span | None) -> Duration | None:
    if span is None:
        return None
    duration = Duration()
    duration.FromMicroseconds(round(_seconds(span, "ttl") * 1e6))
    return duration
