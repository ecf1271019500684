"""Stopping many emails with one press: everything of an agent or a task, or a selection."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from starlette.responses import Response

from sendlatch.errors import Forbidden, Invalid, NotFound, SendlatchError
from sendlatch.v1 import gate_pb2 as pb
from sendlatch.v1.grant_pb2 import Grant
from sendlatch_sidecar.core import states
from sendlatch_sidecar.frontends.web.exchange import Exchange, parse_form

_STOPPABLE = (states.PENDING, states.APPROVED)
_MAX_SCOPES_OF_A_KIND = 6
# They travel in the address of the page that tells of them.
_MAX_LATE_LISTED = 60


class Scope(NamedTuple):
    """Everything of one agent or task."""

    tenant: str
    #: "actor" or "task".
    field: str
    name: str

    def filter(self, *among: states.State.ValueType) -> pb.Filter:
        wanted = pb.Filter(tenant=self.tenant, states=among)
        setattr(wanted, self.field, self.name)
        return wanted


async def scopes(exchange: Exchange, grants: Iterable[Grant]) -> list[tuple[Scope, int]]:
    """The commonest agents and tasks of these grants, each with how many a stop would cover, in a steady order."""
    grants, chosen = [*filter(exchange.may_decide, grants)], list[Scope]()
    for field in ("actor", "task"):
        seen = Counter(Scope(grant.tenant, field, name) for grant in grants if (name := getattr(grant, field)))
        chosen += sorted(scope for scope, _ in seen.most_common(_MAX_SCOPES_OF_A_KIND))
    wanted = [scope.filter(*_STOPPABLE) for scope in chosen]
    counts = await exchange.gate.count_decidable.each(exchange.credential, wanted)
    # One email has its own button.
    return [(scope, n) for scope, n in zip(chosen, counts, strict=True) if isinstance(n, int) and n > 1]


async def stop(exchange: Exchange) -> Response:
    exchange.require_decider()
    reason = f"{exchange.reviewer.label} stopped it."
    if exchange.field("scope"):
        scope = _scope_in(exchange.field("scope"))
        done = await exchange.gate.revoke(exchange.credential, pb.RevokeRequest(all=scope.filter(), reason=reason))
        return _go_to_result(exchange, done.in_time, [*done.too_late, *await _sent_meanwhile(exchange, scope)])
    # Oldest first, as the mailer goes.
    requests = [pb.RevokeRequest(grant_id=one, reason=reason) for one in sorted(set(exchange.form.getlist("grant")))]
    if not requests:
        raise Invalid("No email was ticked, so nothing was stopped.")
    stopped, late = 0, list[str]()
    answers = await exchange.gate.revoke.each(exchange.credential, requests)
    # The reviewer's reach may have shrunk since the page was opened, and what was stopped must still be told.
    in_reach = [answer for answer in answers if not isinstance(answer, Forbidden | NotFound)]
    for answer in in_reach or answers:
        if isinstance(answer, SendlatchError):
            raise answer
        if len(requests) == 1:
            return exchange.go_to(f"/grants/{answer.grant.id}")
        stopped += answer.in_time
        late += answer.too_late
    return _go_to_result(exchange, stopped, late, len(answers) - len(in_reach))


async def show(exchange: Exchange) -> Response:
    """What a stop did."""
    if not exchange.query("stopped"):
        return exchange.go_to("/", view="approved")
    late = []
    for grant_id in exchange.query("ids").split()[:_MAX_LATE_LISTED]:
        with suppress(NotFound):
            late.append(await exchange.grant_without_email(grant_id))
    counts = {name: exchange.number(name) for name in ("stopped", "late", "refused")}
    return await exchange.page("stopped.html", None, listed=late, **counts)


def _scope_in(text: str) -> Scope:
    given = parse_form(text)
    scope = Scope(*(given.get(name) or "" for name in Scope._fields))
    if scope.field not in ("actor", "task") or not scope.name:
        raise Invalid("The form names no agent or task, so nothing was stopped.")
    return scope


async def _sent_meanwhile(exchange: Exchange, scope: Scope) -> list[str]:
    """The reviewer may have counted on stopping those that went after their page was opened."""
    request = pb.ListRequest(filter=scope.filter(states.SENT), page_size=1000)
    opened, sent = exchange.number("opened"), (await exchange.gate.list(exchange.credential, request)).grants
    since = (grant for grant in sent if opened and grant.update_time.ToMilliseconds() >= opened)
    return [grant.id for grant in since if exchange.may_decide(grant)]


def _go_to_result(exchange: Exchange, stopped: int, late: list[str], refused: int = 0) -> Response:
    ids = sorted(set(late))
    return exchange.go_to(
        "/stop", stopped=str(stopped), late=len(ids), refused=refused, ids=" ".join(ids[:_MAX_LATE_LISTED])
    )
