"""Drafts that share a template, reviewed together. review/variation.py says what is shown."""

from collections.abc import Sequence

import orjson
from starlette.responses import Response

from sendlatch.errors import Invalid, SendlatchError
from sendlatch.v1.audit_pb2 import ListEventsRequest
from sendlatch.v1.gate_pb2 import Filter, ListRequest
from sendlatch.v1.grant_pb2 import Grant
from sendlatch_sidecar.core import states
from sendlatch_sidecar.frontends.web import live, outcome, stopping
from sendlatch_sidecar.frontends.web.decisions import approve_or_reject, needs_second_step
from sendlatch_sidecar.frontends.web.exchange import Exchange
from sendlatch_sidecar.frontends.web.shown import parse_shown
from sendlatch_sidecar.frontends.web.threads import in_thread
from sendlatch_sidecar.gate import WantedCampaign
from sendlatch_sidecar.review.campaigns import MAX_DRAFTS
from sendlatch_sidecar.review.delivery import one_of_each_route
from sendlatch_sidecar.review.meanwhile import NEEDS_EVENTS, Change, change_of
from sendlatch_sidecar.review.variation import variation

_MAX_EVENTS = 200
_MAX_ROUTES = 20


async def show(exchange: Exchange) -> Response:
    gate, credential = exchange.gate, exchange.credential
    if not exchange.query("task"):
        return exchange.go_to("/")
    values = await live.values(exchange)
    found = await gate.find_campaign(credential, WantedCampaign(_task(exchange), exchange.query("like")))
    if not (found.campaign or found.campaigns or found.alone):
        return exchange.go_to("/", done=exchange.query("done"))
    if found.alone_count == 1 and not (found.campaign or found.campaigns or exchange.query("like")):
        return exchange.go_to(f"/grants/{found.alone[0].id}")
    shown = await in_thread(variation, found.campaign, found.drafts) if found.campaign else None
    named = _named(exchange) | ({"like": shown.typical.id} if shown else {})
    drafts = [*found.drafts.values()] or found.alone or [found.campaigns[0].newest]
    routed = one_of_each_route(drafts)[:_MAX_ROUTES] or drafts[:1]
    values |= {"scopes": await stopping.scopes(exchange, routed[:1]), "routed": routed}
    followed = {"drafts": " ".join(draft.id for draft in routed), "done": exchange.query("done")}
    values["live_url"] = exchange.focus.address("/task/live", **followed)
    return await exchange.page("task.html", None, found=found, shown=shown, named=named, **values)


async def live_parts(exchange: Exchange) -> Response:
    """The page is too large to be fetched again, and its rows must not move."""
    values = await live.values(exchange)
    ids = exchange.query("drafts").split()[:_MAX_ROUTES]
    routed = [*(await exchange.gate.drafts(exchange.credential, ids)).values()]
    scopes = await stopping.scopes(exchange, routed[:1])
    return await exchange.page("task_live.html", None, scopes=scopes, routed=routed, **values)


async def ask_to_reject(exchange: Exchange) -> Response:
    """One row's Reject."""
    wanted = [exchange.query("draft")]
    drafts = (await exchange.gate.drafts(exchange.credential, wanted)).values()
    exchange.require_decider(*drafts)
    if not any(draft.state == states.PENDING for draft in drafts):
        return exchange.go_to("/task", **_named(exchange), done=wanted[0])
    return await exchange.page("task_reject.html", named=_named(exchange), drafts=[*drafts], back=True)


async def decide(exchange: Exchange) -> Response:
    gate, credential, decision, named = exchange.gate, exchange.credential, exchange.field("decision"), _named(exchange)
    understood = exchange.form.getlist("understood")
    quoted = {parse_shown(one).grant_id: one for one in (*exchange.form.getlist("shown"), *understood)}
    if not 0 < len(quoted) <= MAX_DRAFTS:
        raise Invalid("No draft was ticked, so nothing was done.")
    before = await gate.drafts(credential, [*quoted])
    exchange.require_decider(*before.values())
    waiting = [draft for draft in before.values() if draft.state == states.PENDING]
    # Without scripts the buttons cannot count, so the count is given on a page of its own.
    uncounted = bool(exchange.field("uncounted") and waiting)
    unconfirmed = any(needs_second_step(draft, quoted[draft.id], understood) for draft in waiting)
    if decision == "approve" and (uncounted or unconfirmed):
        changes = await _changes(exchange, [draft for draft in before.values() if draft.state != states.PENDING])
        return await exchange.page("task_approve.html", named=named, drafts=waiting, quoted=quoted, changes=changes)
    if decision == "reject" and uncounted:
        return await exchange.page("task_reject.html", named=named, drafts=waiting, back=False)

    failures = await approve_or_reject(exchange, [quoted[draft.id] for draft in waiting])
    if exchange.field("back") and not failures:
        return exchange.go_to("/task", **named, done=next(iter(quoted)))
    after = await gate.drafts(credential, [*quoted])
    # A failure that names no grant may be any one's, so what counts is what the store now says.
    decided = [
        draft
        for draft in (after[one.id] for one in waiting)
        if all(failure.grant_id != draft.id for failure in failures) and _took_effect(exchange, draft)
    ]
    done = {draft.id for draft in decided}
    missed = await _changes(exchange, [draft for draft in after.values() if draft.id not in done])
    return await exchange.page(
        "decided.html",
        decision=decision,
        decided=decided,
        missed=missed,
        failures={failure.grant_id: str(failure).replace(f"Grant {failure.grant_id}", "It") for failure in failures},
        unknown=len(quoted) - len(after),
        named=named,
        waiting=await _waiting_for_reviewer(exchange),
        **await outcome.values(exchange, decided if decision == "approve" else []),
    )


async def changes(exchange: Exchange) -> Response:
    """What has become of the drafts that a page has, or had. Each is given as its id and its number of approvals."""
    known = dict(one.partition(":")[::2] for one in exchange.field("known").split()[: 2 * MAX_DRAFTS])
    drafts = (await exchange.gate.drafts(exchange.credential, [*known])).values()
    changed = [one for one in drafts if one.state != states.PENDING or str(len(one.approvals)) != known[one.id]]
    return await exchange.page("task_changes.html", changes=await _changes(exchange, changed))


async def _waiting_for_reviewer(exchange: Exchange) -> int:
    """Those that they have approved wait for someone else."""
    gate, credential = exchange.gate, exchange.credential
    newest = await gate.list(credential, ListRequest(filter=_task(exchange), page_size=MAX_DRAFTS))
    theirs = sum(exchange.has_approved(draft) for draft in newest.grants)
    return max(0, await gate.count_decidable(credential, _task(exchange)) - theirs)


def _took_effect(exchange: Exchange, draft: Grant) -> bool:
    if exchange.field("decision") == "reject":
        return draft.state == states.REJECTED
    return exchange.has_approved(draft)


async def _changes(exchange: Exchange, drafts: Sequence[Grant]) -> list[Change]:
    asked = [ListEventsRequest(grant_id=one.id, page_size=_MAX_EVENTS) for one in drafts if one.state in NEEDS_EVENTS]
    answers = await exchange.gate.list_events.each(exchange.credential, asked) if asked else []
    lines = {
        request.grant_id: answer.events
        for request, answer in zip(asked, answers, strict=True)
        if not isinstance(answer, SendlatchError)
    }
    return [change_of(draft, [*map(orjson.loads, lines.get(draft.id, ()))]) for draft in drafts]


def _named(exchange: Exchange) -> dict[str, str]:
    return {name: exchange.query(name) for name in ("tenant", "task", "like")}


def _task(exchange: Exchange) -> Filter:
    return Filter(tenant=exchange.query("tenant"), task=exchange.query("task"), states=[states.PENDING])
