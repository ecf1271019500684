"""What a reviewer does to one grant."""

from collections.abc import Sequence

from starlette.responses import Response

from sendlatch.errors import Invalid, SendlatchError, Stale
from sendlatch.v1 import gate_pb2 as pb
from sendlatch_sidecar.core import states
from sendlatch_sidecar.frontends.web import grant as grant_page
from sendlatch_sidecar.frontends.web.exchange import Exchange, redirect
from sendlatch_sidecar.frontends.web.rendering import MAX_SHOWN
from sendlatch_sidecar.frontends.web.threads import in_thread
from sendlatch_sidecar.review import edits

_FINDINGS = {
    "arrived": pb.RESOLUTION_ARRIVED,
    "give-up": pb.RESOLUTION_GIVE_UP,
    "send-again": pb.RESOLUTION_SEND_AGAIN,
}


async def as_shown(exchange: Exchange, quoted: Sequence[str]) -> list[pb.ApproveRequest.Shown | SendlatchError]:
    """Each grant and fingerprint that a form quotes, unless a warning has come since it was shown."""
    fields = [[*one.split(":"), "", ""][:3] for one in quoted]
    requests = [pb.GetRequest(grant_id=grant_id, omit_action=True) for grant_id, _, _ in fields]
    found: list[pb.ApproveRequest.Shown | SendlatchError] = []
    for (grant_id, fingerprint, warned), now in zip(
        fields, await exchange.gate.get.each(exchange.credential, requests), strict=True
    ):
        if isinstance(now, SendlatchError):
            found.append(now)
        elif now.grant.state == states.PENDING and now.grant.possibly_sent and warned != "1":
            found.append(Stale("This email may have been sent since you opened it. Read it again.", grant_id))
        else:
            found.append(pb.ApproveRequest.Shown(grant_id=grant_id, fingerprint=fingerprint))
    return found


async def approve_or_reject(exchange: Exchange, quoted: Sequence[str]) -> list[SendlatchError]:
    """Does what the form says to each grant that it quotes, and gives the failures."""
    gate, decision, reason = exchange.gate, exchange.field("decision"), exchange.field("reason").strip()
    found = await as_shown(exchange, quoted)
    shown = [one for one in found if not isinstance(one, SendlatchError)]
    answers: Sequence[object]
    if decision == "approve":
        answers = await gate.approve.each(exchange.credential, [pb.ApproveRequest(shown=one) for one in shown])
    elif decision == "reject":
        requests = [pb.RejectRequest(grant_id=one.grant_id, reason=reason) for one in shown]
        answers = await gate.reject.each(exchange.credential, requests)
    else:
        raise Invalid("The form holds no decision.")
    return [one for one in (*found, *answers) if isinstance(one, SendlatchError)]


async def decide(exchange: Exchange) -> Response:
    gate, grant_id = exchange.gate, exchange.request.path_params["id"]
    decision, reason, claim = exchange.field("decision"), exchange.field("reason").strip(), exchange.field("claim")
    try:
        if decision == "revoke":
            grant_id = (
                await gate.revoke(exchange.credential, pb.RevokeRequest(grant_id=grant_id, reason=reason))
            ).grant.id
        elif decision in _FINDINGS and claim.isdecimal() and len(claim) < 6:
            request = pb.ResolveRequest(grant_id=grant_id, claim=int(claim), resolution=_FINDINGS[decision])
            await gate.resolve(exchange.credential, request)
        else:
            for failure in await approve_or_reject(exchange, [exchange.field("shown")]):
                raise failure
            return await _next(exchange, grant_id)
    except Stale as error:
        return await grant_page.show(exchange, error)
    return redirect(f"/grants/{grant_id}")


async def edit(exchange: Exchange) -> Response:
    grant = await exchange.grant()
    if grant.state != states.PENDING:
        return await grant_page.show(
            exchange, Stale("This email is no longer waiting for review, so it cannot be edited.")
        )
    fields = {name: text for name, text in edits.editable(grant.action).items() if len(text) <= MAX_SHOWN}
    typed = {name: exchange.form[name] for name in fields if name in exchange.form}
    removed = [index for index in range(len(grant.action.attachments)) if str(index) in exchange.form.getlist("remove")]
    problem, one_body = None, None
    if exchange.posted:
        try:
            action = await in_thread(edits.edited, grant.action, typed, removed)
            if (one_body := edits.body_left_behind(grant.action, action)) and not exchange.field("one_body"):
                raise Invalid(
                    f"You changed one body and not the other. Some readers will see the unchanged {one_body}."
                )
            (shown,) = await as_shown(exchange, [exchange.field("shown")])
            if isinstance(shown, SendlatchError):
                raise shown
            change = pb.ApproveRequest.Edit(grant_id=grant.id, fingerprint=shown.fingerprint, action=action)
            approved = await exchange.gate.approve(exchange.credential, pb.ApproveRequest(edit=change))
            return redirect(f"/grants/{approved.grant.id}")
        except Stale as error:
            return await grant_page.show(exchange, error)
        except SendlatchError as error:
            problem = error
    return await exchange.page(
        "edit.html", problem, grant=grant, fields=fields | typed, removed=removed, one_body=one_body
    )


async def _next(exchange: Exchange, done: str) -> Response:
    """On to the next email down the list that this reviewer has not approved, or else to the inbox."""
    request = pb.ListRequest(filter=pb.Filter(states=[states.PENDING]), page_size=20, page_token=done)
    for grant in (await exchange.gate.list(exchange.credential, request)).grants:
        if all(approval.reviewer != exchange.reviewer.name for approval in grant.approvals):
            return redirect(f"/grants/{grant.id}", done=done)
    return redirect("/", done=done)
