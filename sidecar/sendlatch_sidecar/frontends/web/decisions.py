"""What a reviewer does to one grant."""

from collections.abc import Container, Sequence

from starlette.responses import Response

from sendlatch.errors import Invalid, SendlatchError, Stale
from sendlatch.v1 import gate_pb2 as pb
from sendlatch.v1.grant_pb2 import Grant
from sendlatch_sidecar.core import states
from sendlatch_sidecar.frontends.web import grant as grant_page
from sendlatch_sidecar.frontends.web.exchange import Exchange
from sendlatch_sidecar.frontends.web.shown import parse_shown
from sendlatch_sidecar.review.danger import dangers

_FINDINGS = {
    "arrived": pb.RESOLUTION_ARRIVED,
    "give-up": pb.RESOLUTION_GIVE_UP,
    "send-again": pb.RESOLUTION_SEND_AGAIN,
}


class SecondStep(Invalid):
    """An email with a Danger flag was approved without the tick that only its second step has."""


def needs_second_step(draft: Grant, quoted: str, understood: Container[str]) -> bool:
    """`understood` are the values of the ticks that only a second step has."""
    return draft.state == states.PENDING and bool(dangers(draft)) and quoted not in understood


async def approve_or_reject(exchange: Exchange, quoted: Sequence[str]) -> list[SendlatchError]:
    """Does what the form says to each grant that it quotes, and gives the failures."""
    gate, decision, reason = exchange.gate, exchange.field("decision"), exchange.field("reason").strip()
    answers: Sequence[object]
    if decision == "approve":
        answers = await _approve(exchange, quoted)
    elif decision == "reject":
        requests = [pb.RejectRequest(grant_id=one.grant_id, reason=reason) for one in map(parse_shown, quoted)]
        answers = await gate.reject.each(exchange.credential, requests)
    else:
        raise Invalid("The form holds no decision.")
    return [answer for answer in answers if isinstance(answer, SendlatchError)]


async def _approve(exchange: Exchange, quoted: Sequence[str]) -> list[object]:
    gate, credential, understood = exchange.gate, exchange.credential, set(exchange.form.getlist("understood"))
    drafts = await gate.drafts(credential, [parse_shown(one).grant_id for one in quoted])
    exchange.require_decider(*drafts.values())
    refusals, approvals = [], []
    for one in quoted:
        draft = drafts.get(parse_shown(one).grant_id)
        if draft and needs_second_step(draft, one, understood):
            refusals.append(SecondStep("It has a Danger flag, so it needs a second step.", draft.id))
        else:
            approvals.append(pb.ApproveRequest(shown=parse_shown(one)))
    return [*refusals, *await gate.approve.each(credential, approvals)]


async def decide(exchange: Exchange) -> Response:
    exchange.require_decider()
    gate, grant_id = exchange.gate, exchange.request.path_params["id"]
    decision, reason, claim = exchange.field("decision"), exchange.field("reason").strip(), exchange.field("claim")
    try:
        if decision == "revoke":
            grant_id = (
                await gate.revoke(exchange.credential, pb.RevokeRequest(grant_id=grant_id, reason=reason))
            ).grant.id
        elif decision == "changes":
            # A browser counts a line break as one character, and sends two.
            feedback = exchange.field("feedback").strip().replace("\r\n", "\n")
            asked = pb.RejectRequest(grant_id=grant_id, reason=feedback, request_changes=True)
            await gate.reject(exchange.credential, asked)
            return await _next(exchange, grant_id)
        elif decision in _FINDINGS and claim.isdecimal() and len(claim) < 6:
            request = pb.ResolveRequest(grant_id=grant_id, claim=int(claim), resolution=_FINDINGS[decision])
            await gate.resolve(exchange.credential, request)
        else:
            for failure in await approve_or_reject(exchange, [exchange.field("shown")]):
                raise failure
            return await _next(exchange, grant_id)
    except SecondStep as step:
        return exchange.go_to(f"/grants/{step.grant_id}/confirm", campaign=exchange.query("campaign"))
    except (Stale, Invalid) as error:
        return await grant_page.show(exchange, error)
    return exchange.go_to(f"/grants/{grant_id}")


async def back_to_campaign(exchange: Exchange, done: str) -> Response | None:
    """A draft that was opened from a campaign leads back to it."""
    if like := exchange.query("campaign"):
        for draft in (await exchange.gate.drafts(exchange.credential, [done])).values():
            return exchange.go_to("/task", tenant=draft.tenant, task=draft.task, like=like, done=done)
    return None


async def _next(exchange: Exchange, done: str) -> Response:
    """On to the next email down the list that this reviewer has not approved, or else to the inbox."""
    if back := await back_to_campaign(exchange, done):
        return back
    request = pb.ListRequest(filter=pb.Filter(states=[states.PENDING]), page_size=20, page_token=done)
    for grant in (await exchange.gate.list(exchange.focus.narrowed(exchange.credential), request)).grants:
        if exchange.may_decide(grant) and not exchange.has_approved(grant):
            return exchange.go_to(f"/grants/{grant.id}", done=done)
    return exchange.go_to("/", done=done)
