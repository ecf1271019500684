"""Sending again, with one press, the emails that certainly failed."""

from starlette.responses import Response

from sendlatch.errors import Invalid, SendlatchError
from sendlatch.v1.gate_pb2 import RESOLUTION_RETRY, ResolveRequest
from sendlatch_sidecar.core import states
from sendlatch_sidecar.frontends.web.exchange import Exchange, number, redirect
from sendlatch_sidecar.review.delivery import retry_in_vain


async def retry(exchange: Exchange) -> Response:
    quoted = [one.partition(":") for one in sorted(set(exchange.form.getlist("failed")))]
    if not quoted:
        raise Invalid("No email was ticked, so nothing was sent again.")
    requests = [
        ResolveRequest(grant_id=grant_id, claim=number(claim) % 2**32, resolution=RESOLUTION_RETRY)
        for grant_id, _, claim in quoted
    ]
    approved, waiting, refused = 0, 0, list[tuple[str, SendlatchError]]()
    for request, answer in zip(requests, await exchange.gate.resolve.each(exchange.credential, requests), strict=True):
        if isinstance(answer, SendlatchError):
            refused.append((request.grant_id, answer))
        elif in_vain := retry_in_vain(answer.grant):
            refused.append((request.grant_id, in_vain))
        elif answer.grant.state == states.PENDING:
            waiting += 1
        else:
            approved += 1
    if refused:
        return await exchange.page("retried.html", approved=approved, waiting=waiting, refused=refused)
    return redirect("/retry", approved=approved, waiting=waiting)


async def show(exchange: Exchange) -> Response:
    """What a retry did."""
    counts = {name: exchange.number(name) for name in ("approved", "waiting")}
    if not any(counts.values()):
        return redirect("/", view="failed")
    return await exchange.page("retried.html", None, refused=[], **counts)
