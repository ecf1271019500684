"""What becomes of the emails that one press approved. Their ids are too many for an address, so the page posts them."""

from collections.abc import Sequence
from typing import Any

from starlette.responses import Response

from sendlatch.v1.grant_pb2 import Grant
from sendlatch_sidecar.frontends.web import live
from sendlatch_sidecar.frontends.web.exchange import Exchange
from sendlatch_sidecar.review.campaigns import MAX_DRAFTS


async def values(exchange: Exchange, approved: Sequence[Grant]) -> dict[str, Any]:
    """For a page that includes outcome.html."""
    # The grants were read before the revision, and may have changed between the two.
    return await live.values(exchange) | {"followed": approved, "revision": live.OUTDATED}


async def show(exchange: Exchange) -> Response:
    """Where Reload and Back lead from a page with an Undo. outcome.js says which emails it was for."""
    return await exchange.page("outcome_again.html", **await values(exchange, []))


async def live_parts(exchange: Exchange) -> Response:
    current = await live.values(exchange)
    grants = await exchange.gate.drafts(exchange.credential, exchange.field("ids").split()[:MAX_DRAFTS])
    return await exchange.page("outcome_live.html", followed=[*grants.values()], **current)
