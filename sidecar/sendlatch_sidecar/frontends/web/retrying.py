"""Sending again, with one press, the emails that certainly failed."""

from starlette.responses import Response

from sendlatch.errors import Invalid, SendlatchError
from sendlatch.v1.gate_pb2 import RESOLUTION_RETRY, ResolveRequest
from sendlatch_sidecar.frontends.web import outcome
from sendlatch_sidecar.frontends.web.exchange import Exchange, number
from sendlatch_sidecar.review.delivery import sort_retries


async def retry(exchange: Exchange) -> Response:
    exchange.require_decider()
    quoted = [one.partition(":") for one in sorted(set(exchange.form.getlist("failed")))]
    if not quoted:
        raise Invalid("No email was ticked, so nothing was sent again.")
    requests = [
        ResolveRequest(grant_id=grant_id, claim=number(claim) % 2**32, resolution=RESOLUTION_RETRY)
        for grant_id, _, claim in quoted
    ]
    answers = await exchange.gate.resolve.each(exchange.credential, requests)
    approved, refused = sort_retries(
        (request.grant_id, answer if isinstance(answer, SendlatchError) else answer.grant)
        for request, answer in zip(requests, answers, strict=True)
    )
    return await exchange.page("retried.html", refused=refused, **await outcome.values(exchange, approved))


async def show(exchange: Exchange) -> Response:
    """Where Reload and Back lead from the page that tells what a retry did."""
    return exchange.go_to("/", view="failed")
