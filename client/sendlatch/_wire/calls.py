"""The methods of both clients, each written once as a generator of steps. steps.py says how they are run."""

import logging
import os
import time
from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

from google.protobuf.message import Message

from sendlatch import canonical, errors
from sendlatch._wire import dispatchable
from sendlatch._wire.arguments import (
    ContextItem,
    Span,
    build,
    context_items,
    duration_of,
    grant_filter,
    member,
    one_or_many,
    seconds_of,
    timestamp_of,
)
from sendlatch._wire.dispatchable import DispatchableAction
from sendlatch._wire.periods import When, period
from sendlatch._wire.steps import Session, Steps
from sendlatch._wire.watch import Watch
from sendlatch.errors import DenialReason, Denied, Invalid, Unconfirmed
from sendlatch.grant import Grant, Outcome, Resolution, Revocation, State, flags_of
from sendlatch.v1 import gate_pb2 as pb
from sendlatch.v1.action_pb2 import EmailAction

_MAX_WAIT_FOR_SEND_AT = 60


class Idempotency(NamedTuple):
    """A provider that sends a request once, however often it is repeated with the same key."""

    #: Names the provider and account. A claim is only replayed to the same scope.
    scope: str
    window: timedelta


def call(session: Session, request: Message) -> Steps[Any]:
    """Sends a request message of any sendlatch service, and returns its response.

    While the sidecar is away or busy, it repeats the same message, which every RPC makes safe.
    """
    return (yield from session.call(request, Message))


def request(
    session: Session,
    action: EmailAction,
    key: str | None = None,
    note: str = "",
    send: bool = False,
    merge: bool = False,
    review: bool = False,
    retry: bool = False,
    *,
    context: ContextItem | Iterable[ContextItem] | None = None,
    revises: str | None = None,
    send_at: datetime | None = None,
) -> Steps[Grant]:
    """Asks for an email to be approved. With `send`, the sidecar's mailer sends it on approval.

    Asking again returns the same grant, marked `duplicate`. With a `key`, any later request with that key
    is a duplicate. Without one, a request for the same email is, while its grant is live and for an hour
    after. `merge` also looks for the same email when the key is new. `note` is shown to the reviewer.

    `review` asks again: a new grant goes to a person whatever the allow rules say, and a key with `merge` finds
    only a live one. With `retry`, a key with `merge` passes over a grant that failed or was revoked certainly unsent.

    `context` is for the reviewer to read, and is never sent: a string is text, and bytes, a `Path` or a `Message` are
    an email. `revises` is the id of the grant that this is a redraft of. A redraft always goes to a person, who sees
    the feedback and what changed. Without `context`, it has that of the earlier grant.

    With `send_at`, a datetime with a time zone, it goes no sooner than that. To change the time, revoke and ask again.
    """
    options = {"send": send, "merge": merge, "review": review, "retry": retry, "send_at": timestamp_of(send_at)}
    message = build(pb.RequestRequest, action=canonical.require_action(action), key=key, note=note, **options)
    if context is not None or revises is not None:
        message.MergeFrom(build(pb.RequestRequest, context=context_items(context), revises=revises))
    response = yield from session.call(message, pb.RequestResponse)
    if send_at and not response.grant.HasField("send_at"):
        yield from _refuse_unscheduled(session, response)
    return _with_action(session, response, message.action)


def get(session: Session, grant_id: str, *, context: bool = True) -> Steps[Grant]:
    """Reads a grant with its email, and its context unless that is not wanted."""
    message = build(pb.GetRequest, grant_id=grant_id, with_context=context)
    grant = (yield from session.call(message, pb.GetResponse)).grant
    if grant.purged:
        return Grant(grant, partial(_purged, grant.id))
    if grant.possibly_sent and grant.state == State.PENDING.value:
        session.warned_of.add(grant.id)
    if grant.mailbox and grant.state == State.PENDING.value:
        session.remember_mailbox(grant.id, grant.mailbox)
    return session.grant(grant, action=canonical.verified(grant.action, grant.fingerprint))


def wait(session: Session, grant_id: str, timeout: Span | None = None) -> Steps[Grant]:
    """Waits until a grant is decided, or with `send=True` until delivery ends. It follows edits.

    After `timeout` it returns the grant as it stands, perhaps PENDING: a timeout is no rejection.
    A REJECTED grant with `changes_requested` is no refusal either: redraft it by its `feedback`.
    It outlasts a restart of the sidecar. An approved grant whose `send_at` lies beyond the timeout, or more than a
    minute ahead, is returned at once, and is `scheduled`.
    """
    deadline = None if timeout is None else time.monotonic() + seconds_of(timeout, "timeout")
    if deadline is None or time.monotonic() < deadline:
        # A watch reconnects for ever, so a call that can give up first shows that the target is right.
        yield from session.call(build(pb.GetRequest, grant_id=grant_id, omit_action=True), pb.GetResponse)
        while (settled := (yield from _until_settled(session, grant_id, deadline))) and settled.superseded_by:
            grant_id = settled.superseded_by
    grant = yield from get(session, grant_id, context=False)
    while grant.state is State.SUPERSEDED:
        grant = yield from get(session, grant.superseded_by, context=False)
    return grant


def list_grants(
    session: Session,
    *,
    states: Iterable[State | str] = (),
    tenant: str = "",
    actor: str = "",
    task: str = "",
    search: str = "",
    short_id: str = "",
    since: When | None = None,
    until: When | None = None,
    approved_by: str = "",
    limit: int | None = None,
) -> Steps[list[Grant]]:
    """Lists the grants that the token may see, newest first. `short_id` is the start or the end of an id.

    With `since` or `until`, a grant must have been requested, approved or sent in that period. Each is an aware
    datetime, a date, or text such as "last Tuesday", in this machine's zone. The day of `until` is included.
    `approved_by` is a reviewer's name.
    """
    wanted = {"search": search, "short_id": short_id, "period": period(since, until), "approved_by": approved_by}
    message = build(pb.ListRequest, filter=grant_filter(states, tenant, actor, task), **wanted)
    grants: list[Grant] = []
    while limit is None or len(grants) < limit:
        message.page_size = 1000 if limit is None else min(1000, limit - len(grants))
        page = yield from session.call(message, pb.ListResponse)
        if (since or until or approved_by) and not page.narrowed:
            raise errors.NotConfigured("This sidecar is too old to list by date or approver. Upgrade it.")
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
    possibly_sent: bool | None = None,
    *,
    confirmation: str | None = None,
) -> Steps[Grant]:
    """Approves a grant. `fingerprint` is that of the email that the reviewer was shown.

    With `edited`, it approves that email in place of the one shown, and returns a new grant for it.
    `ttl` is how long the approval lasts, in seconds or as a timedelta.

    A grant that may have been sent already is approved only by someone who was shown that. `possibly_sent` says
    whether they were. By default they were if `get` on this client has returned it with that warning.
    If `get` has returned it with another mailbox than it has now, `Stale` is raised.

    For an edit that a person has typed, give `confirmation=""`. If it brings warnings, nothing is approved and
    `Unconfirmed` is raised, with the confirmation that accepts them. If policy denies it, `Invalid` is.
    """
    if possibly_sent is None:
        possibly_sent = isinstance(grant_id, str) and grant_id in session.warned_of
    shown = {"grant_id": grant_id, "fingerprint": fingerprint, "possibly_sent": possibly_sent}
    shown["mailbox"] = session.mailboxes.get(grant_id, "") if isinstance(grant_id, str) else ""
    form: dict[str, Any]
    form = {"shown": shown} if edited is None else {"edit": shown | {"action": canonical.require_action(edited)}}
    if confirmation is not None:
        if edited is None:
            raise Invalid("confirmation: only an edit takes one, so give `edited` too.")
        form = {"checked_edit": form | {"confirmation": confirmation}}
    response = yield from session.call(build(pb.ApproveRequest, ttl=duration_of(ttl), **form), pb.ApproveResponse)
    if response.HasField("warnings"):
        raise Unconfirmed(flags_of(response.warnings.flags), response.warnings.confirmation)
    if response.grant.state != State.PENDING.value:
        session.warned_of.discard(grant_id)
    return session.grant(response.grant, response.duplicate)


def approve_action(
    session: Session,
    action: EmailAction,
    ttl: Span | None = None,
    key: str | None = None,
    note: str = "",
    send: bool = False,
    *,
    send_at: datetime | None = None,
) -> Steps[Grant]:
    """Requests and approves in one call, for a trusted approval service. `action.actor` names the agent."""
    options = {"key": key, "note": note, "send": send, "send_at": timestamp_of(send_at)}
    whole = build(pb.RequestRequest, action=canonical.require_action(action), **options)
    response = yield from session.call(pb.ApproveRequest(whole=whole, ttl=duration_of(ttl)), pb.ApproveResponse)
    if send_at and not response.grant.HasField("send_at"):
        yield from _refuse_unscheduled(session, response)
    return _with_action(session, response, whole.action)


def reject(session: Session, grant_id: str, reason: str = "") -> Steps[Grant]:
    """Refuses a pending grant. The agent is shown the reason."""
    response = yield from session.call(build(pb.RejectRequest, grant_id=grant_id, reason=reason), pb.RejectResponse)
    return session.grant(response.grant)


def request_changes(session: Session, grant_id: str, feedback: str) -> Steps[Grant]:
    """Ends a pending grant, and asks its agent for a redraft. It is then REJECTED, with `changes_requested`."""
    message = build(pb.RejectRequest, grant_id=grant_id, reason=feedback, request_changes=True)
    return session.grant((yield from session.call(message, pb.RejectResponse)).grant)


def revoke(session: Session, grant_id: str, reason: str = "") -> Steps[Grant]:
    """Withdraws a grant, or the edit that replaced it.

    It came too late if the grant is SENT, and may have if `possibly_sent` is true.
    """
    response = yield from session.call(build(pb.RevokeRequest, grant_id=grant_id, reason=reason), pb.RevokeResponse)
    return session.grant(response.grant)


def revoke_all(
    session: Session, *, tenant: str = "", actor: str = "", task: str = "", reason: str = ""
) -> Steps[Revocation]:
    """Withdraws every live grant of a tenant, actor or task."""
    message = build(pb.RevokeRequest, all=grant_filter((), tenant, actor, task), reason=reason)
    response = yield from session.call(message, pb.RevokeResponse)
    return Revocation(response.count, tuple(response.too_late))


def resolve(session: Session, grant_id: str, resolution: Resolution | str, claim: int) -> Steps[Grant]:
    """Settles an UNCERTAIN grant. `claim` is `grant.claim` as you saw it, so a repeat does nothing more.

    With "retry" it approves afresh a FAILED grant that certainly did not go, under today's policy and quorum.
    """
    finding = member(Resolution, resolution).value
    message = build(pb.ResolveRequest, grant_id=grant_id, claim=claim, resolution=finding)
    return session.grant((yield from session.call(message, pb.ResolveResponse)).grant)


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
    message = build(
        pb.ConsumeRequest,
        grant_id=grant_id,
        action=None if action is None else canonical.require_action(action),
        fingerprint=fingerprint,
        attempt_id=os.urandom(16).hex(),
        idempotency={"scope": idempotency.scope, "window": duration_of(idempotency.window)} if idempotency else None,
    )
    since = dispatchable.Stopwatch()
    response = yield from session.call(message, pb.ConsumeResponse)
    if not response.HasField("claim"):
        raise denied(response.denial)
    return dispatchable.from_claim(response.claim, since)


def denied(denial: pb.Denial) -> Denied:
    details = (denial.changed_fields, denial.changes_requested, denial.retry_after.ToMicroseconds() / 1e6)
    return Denied(DenialReason(denial.reason), denial.message, *details)


def report(
    session: Session,
    email: DispatchableAction,
    outcome: Outcome | str,
    detail: str = "",
    provider_id: str = "",
    *,
    unknown_recipients: Iterable[str] = (),
) -> Steps[Grant]:
    """Says what became of a claim. After this, the DispatchableAction cannot be sent.

    With "refused", `unknown_recipients` are those of whom the server said that there is no such user. They join the
    suppression list. If none is given, the gate reads `detail` for such a reply.
    """
    message = build(pb.ReportRequest, outcome=member(Outcome, outcome).value, detail=detail, provider_id=provider_id)
    if unknown_recipients:
        message.MergeFrom(build(pb.ReportRequest, unknown_recipients=one_or_many(unknown_recipients)))
    message.token = dispatchable.spend_for_report(email)
    message.grant_id = email.grant_id
    return session.grant((yield from session.call(message, pb.ReportResponse)).grant)


def _until_settled(session: Session, grant_id: str, deadline: float | None) -> Steps[Grant | None]:
    """The grant once it waits for neither a reviewer nor the mailer, or None at the deadline."""
    with Watch(session, pb.WatchRequest(grant_id=grant_id), deadline=deadline) as watch:
        while grant := (yield from watch.next_grant()):
            with_mailer = grant.send and grant.state in (State.APPROVED, State.CONSUMED)
            if grant.state is not State.PENDING and (not with_mailer or _is_far_off(grant, deadline)):
                return grant
    return None


def _is_far_off(grant: Grant, deadline: float | None) -> bool:
    seconds = _MAX_WAIT_FOR_SEND_AT if deadline is None else min(deadline - time.monotonic(), _MAX_WAIT_FOR_SEND_AT)
    return grant.scheduled and grant.message.send_at.ToMicroseconds() / 1e6 > time.time() + seconds


def _refuse_unscheduled(session: Session, response: pb.RequestResponse | pb.ApproveResponse) -> Steps[None]:
    """A sidecar that does not know `send_at` has ignored it, and would send on approval."""
    grant = session.grant(response.grant)
    if not response.duplicate:
        grant = yield from revoke(session, grant.id, "The sidecar cannot send later.")
    raise errors.NotConfigured(
        f"This sidecar is too old for send_at, and must be upgraded. Grant {grant.id} is {grant.state.name}.", grant.id
    )


def _with_action(session: Session, response: pb.RequestResponse | pb.ApproveResponse, sent: EmailAction) -> Grant:
    """The reply leaves out the email, so the grant gets the one that was sent, checked at first use."""
    grant = response.grant
    sent.tenant, sent.actor = grant.tenant, grant.actor
    for flag in grant.flags if sent.dropped_headers else ():
        if flag.kind == "dropped_headers":
            logging.getLogger("sendlatch").warning("Grant %s: %s", grant.id, flag.detail)
    if sent.dropped_headers and canonical.fingerprint(sent) != grant.fingerprint:
        return session.grant(grant, response.duplicate)  # The tenant allows some of them, so the gate has kept those.
    return session.grant(grant, response.duplicate, partial(canonical.verified, sent, grant.fingerprint))


def _purged(grant_id: str) -> EmailAction:
    raise errors.NotFound(f"Retention or an erasure has removed the content of grant {grant_id}.")
