"""What a reviewer does to one grant."""

from starlette.responses import Response

from sendlatch.errors import Invalid, SendlatchError, Stale
from sendlatch.v1 import gate_pb2 as pb
from sendlatch_sidecar.admission import Caller
from sendlatch_sidecar.core import edits, states
from sendlatch_sidecar.engine import Plan
from sendlatch_sidecar.gate import Gate
from sendlatch_sidecar.web import grant as grant_page
from sendlatch_sidecar.web.rendering import MOST_SHOWN
from sendlatch_sidecar.web.visit import Visit, redirect

_FINDINGS = {
    "arrived": pb.RESOLUTION_ARRIVED,
    "give-up": pb.RESOLUTION_GIVE_UP,
    "send-again": pb.RESOLUTION_SEND_AGAIN,
}


def as_shown(caller: Caller, gate: Gate, quoted: str) -> Plan[pb.ApproveRequest.Shown]:
    """The grant and fingerprint that a form quotes, unless a warning has come since it was shown."""
    grant_id, fingerprint, warned, *_ = [*quoted.split(":"), "", ""]
    record = yield from gate.reader.read(caller, grant_id)
    if record.state == states.PENDING and states.possibly_sent(record) and warned != "1":
        raise Stale("This email may have been sent since you opened it. Read it again.", grant_id)
    return pb.ApproveRequest.Shown(grant_id=grant_id, fingerprint=fingerprint)


def verdict(caller: Caller, gate: Gate, decision: str, quoted: str, reason: str) -> Plan[None]:
    shown = yield from as_shown(caller, gate, quoted)
    if decision == "approve":
        yield from gate.approve(caller, pb.ApproveRequest(shown=shown))
    elif decision == "reject":
        yield from gate.reject(caller, pb.RejectRequest(grant_id=shown.grant_id, reason=reason))
    else:
        raise Invalid("The form holds no decision.")


async def decide(visit: Visit) -> Response:
    gate, grant_id = visit.gate, visit.request.path_params["id"]
    decision, reason, claim = visit.field("decision"), visit.field("reason").strip(), visit.field("claim")
    try:
        if decision == "revoke":
            grant_id = (await visit.call(gate.revoke, pb.RevokeRequest(grant_id=grant_id, reason=reason))).grant.id
        elif decision in _FINDINGS and claim.isdecimal() and len(claim) < 6:
            await visit.call(
                gate.resolve, pb.ResolveRequest(grant_id=grant_id, claim=int(claim), resolution=_FINDINGS[decision])
            )
        else:
            await visit.call(verdict, gate, decision, visit.field("shown"), reason)
            return await _next(visit, grant_id)
    except Stale as error:
        return await grant_page.show(visit, error)
    return redirect(f"/grants/{grant_id}")


async def edit(visit: Visit) -> Response:
    grant = await visit.grant()
    if grant.state != states.PENDING:
        return await grant_page.show(
            visit, Stale("This email is no longer waiting for review, so it cannot be edited.")
        )
    fields = {name: text for name, text in edits.editable(grant.action).items() if len(text) <= MOST_SHOWN}
    typed = {name: visit.form[name] for name in fields if name in visit.form}
    removed = [index for index in range(len(grant.action.attachments)) if str(index) in visit.form.getlist("remove")]
    problem, one_body = None, ""
    if visit.posted:
        try:
            action = await visit.gate.engine.work(edits.edited, grant.action, typed, removed)
            if (one_body := edits.body_left_behind(grant.action, action)) and not visit.field("one_body"):
                raise Invalid(
                    f"You changed one body and not the other. Some readers will see the unchanged {one_body}."
                )
            shown = await visit.call(as_shown, visit.gate, visit.field("shown"))
            change = pb.ApproveRequest.Edit(grant_id=grant.id, fingerprint=shown.fingerprint, action=action)
            return redirect(
                f"/grants/{(await visit.call(visit.gate.approve, pb.ApproveRequest(edit=change))).grant.id}"
            )
        except Stale as error:
            return await grant_page.show(visit, error)
        except SendlatchError as error:
            problem = error
    return await visit.page(
        "edit.html", problem, grant=grant, fields=fields | typed, removed=removed, one_body=one_body
    )


async def _next(visit: Visit, done: str) -> Response:
    """On to the next email down the list that this reviewer has not approved, or else to the inbox."""
    assert visit.reviewer
    request = pb.ListRequest(filter=pb.Filter(states=[states.PENDING]), page_size=20, page_token=done)
    for grant in (await visit.call(visit.gate.reader.page, request)).grants:
        if all(approval.reviewer != visit.reviewer.name for approval in grant.approvals):
            return redirect(f"/grants/{grant.id}", done=done)
    return redirect("/", done=done)
