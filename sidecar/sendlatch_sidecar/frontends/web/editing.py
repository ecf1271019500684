"""A reviewer's own version of an email. Whatever stops it, the form comes back as it was typed."""

from starlette.responses import HTMLResponse, Response

from sendlatch.errors import SendlatchError, Stale
from sendlatch.v1 import gate_pb2 as pb
from sendlatch.v1.action_pb2 import EmailAction
from sendlatch.v1.grant_pb2 import Grant
from sendlatch_sidecar.core import states
from sendlatch_sidecar.frontends.web import background, live
from sendlatch_sidecar.frontends.web import grant as grant_page
from sendlatch_sidecar.frontends.web.decisions import back_to_campaign
from sendlatch_sidecar.frontends.web.exchange import Exchange
from sendlatch_sidecar.frontends.web.rendering import MAX_SHOWN
from sendlatch_sidecar.frontends.web.shown import parse_shown, quote_shown
from sendlatch_sidecar.frontends.web.threads import in_thread
from sendlatch_sidecar.review import edits
from sendlatch_sidecar.review.preview import preview as inert_document


async def edit(exchange: Exchange) -> Response:
    values, grant = await live.values(exchange), await exchange.grant()
    exchange.require_decider(grant)
    if grant.purged or (grant.state != states.PENDING and not exchange.posted):
        return await grant_page.show(
            exchange, Stale("This email is no longer waiting for review, so it cannot be edited.")
        )
    editable = await in_thread(edits.editable, grant.action)
    fields = {name: text for name, text in editable.items() if len(text) <= MAX_SHOWN}
    typed, removed = {name: exchange.form[name] for name in fields if name in exchange.form}, _removed(exchange, grant)
    problem, warnings, one_body = None, None, None
    if exchange.posted:
        try:
            action = await in_thread(edits.edited, grant.action, typed, removed)
            answer = await _approve(exchange, grant, action)
            if not answer.HasField("warnings"):
                return await back_to_campaign(exchange, answer.grant.id) or exchange.go_to(f"/grants/{answer.grant.id}")
            warnings, one_body = answer.warnings, await in_thread(edits.body_left_behind, grant.action, action)
        except SendlatchError as error:
            problem = error
    response = await exchange.page(
        "edit.html",
        problem,
        **values | await grant_page.watching(exchange, grant),
        campaign=exchange.query("campaign"),
        background=await background.of(exchange, grant),
        # A form that has gone stale stays so, until the reviewer has read the grant again.
        quoted=exchange.field("shown") or quote_shown(grant),
        stale=isinstance(problem, Stale),
        fields=fields | typed,
        is_markdown="html" not in editable,
        removed=removed,
        warnings=warnings,
        one_body=one_body,
    )
    if warnings:
        response.status_code = 409
    return response


async def preview(exchange: Exchange) -> Response:
    """The HTML body as the form now has it. It changes nothing."""
    exchange.require_decider(grant := await exchange.grant())
    typed = {name: exchange.form[name] for name in edits.BODIES if name in exchange.form}
    action = await in_thread(edits.edited, grant.action, typed, _removed(exchange, grant))
    return HTMLResponse(await in_thread(inert_document, action), headers=grant_page.SANDBOXED)


def _removed(exchange: Exchange, grant: Grant) -> list[int]:
    ticked = exchange.form.getlist("remove")
    return [position for position in range(len(grant.action.attachments)) if str(position) in ticked]


async def _approve(exchange: Exchange, grant: Grant, action: EmailAction) -> pb.ApproveResponse:
    seen = {field.name: value for field, value in parse_shown(exchange.field("shown")).ListFields()}
    change = pb.ApproveRequest.Edit(action=action, **seen)
    change.grant_id = grant.id
    checked = pb.ApproveRequest.CheckedEdit(edit=change, confirmation=exchange.field("confirmation"))
    return await exchange.gate.approve(exchange.credential, pb.ApproveRequest(checked_edit=checked))
