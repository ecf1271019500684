"""A reviewer's own version of an email."""

from starlette.responses import Response

from sendlatch.errors import Invalid, SendlatchError, Stale
from sendlatch.v1 import gate_pb2 as pb
from sendlatch_sidecar.core import states
from sendlatch_sidecar.frontends.web import grant as grant_page
from sendlatch_sidecar.frontends.web.decisions import as_shown
from sendlatch_sidecar.frontends.web.exchange import Exchange, redirect
from sendlatch_sidecar.frontends.web.rendering import MAX_SHOWN
from sendlatch_sidecar.frontends.web.threads import in_thread
from sendlatch_sidecar.review import edits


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
            shown = as_shown(exchange.field("shown"))
            change = pb.ApproveRequest.Edit(
                grant_id=grant.id, fingerprint=shown.fingerprint, action=action, possibly_sent=shown.possibly_sent
            )
            approved = await exchange.gate.approve(exchange.credential, pb.ApproveRequest(edit=change))
            return redirect(f"/grants/{approved.grant.id}")
        except Stale as error:
            return await grant_page.show(exchange, error)
        except SendlatchError as error:
            problem = error
    return await exchange.page(
        "edit.html", problem, grant=grant, fields=fields | typed, removed=removed, one_body=one_body
    )
