"""Sending again, with one press, the emails that certainly failed."""

from starlette.responses import Response

from sendlatch.errors import Invalid, SendlatchError
from sendlatch.v1.gate_pb2 import RESOLUTION_RETRY, ResolveRequest
from sendlatch.v1.grant_pb2 import Grant
from sendlatch_sidecar.frontends.web import outcome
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
    approved, refused = list[Grant](), list[tuple[str, SendlatchError]]()
    for request, answer in zip(requests, await exchange.gate.resolve.each(exchange.credential, requests), strict=True):
        if isinstance(answer, SendlatchError):
            refused.append((request.grant_id, answer))
        elif in_vain := retry_in_vain(answer.grant):
            refused.append((request.grant_id, in_vain))
        else:
            approved.append(answer.grant)
    return await exchange.page("retried.html", refused=refused, **await outcome.values(exchange, approved))


async def show(exchange: Exchange) -> Response:
    """Where Reload and Back lead from the page that tells what a retry did."""
    return redirect("/", view="failed")
