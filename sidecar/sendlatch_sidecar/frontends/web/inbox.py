"""The lists of grants."""

import time
from contextlib import suppress

from starlette.responses import Response

from sendlatch.errors import Invalid
from sendlatch.v1.gate_pb2 import Filter, ListRequest
from sendlatch_sidecar.core import states
from sendlatch_sidecar.core.spans import DAY
from sendlatch_sidecar.frontends.web import live, stopping
from sendlatch_sidecar.frontends.web.exchange import Exchange
from sendlatch_sidecar.frontends.web.focus import focus_of
from sendlatch_sidecar.gate import Credential

VIEWS = {
    "review": ("To review", [states.PENDING]),
    "uncertain": ("Uncertain", [states.UNCERTAIN]),
    "failed": ("Failed", [states.FAILED]),
    "approved": ("Approved", [states.APPROVED, states.CONSUMED]),
    "sent": ("Sent", [states.SENT]),
    "unsent": ("Not sent", [states.FAILED, states.REJECTED, states.REVOKED, states.EXPIRED]),
    "expired": ("Expired", [states.EXPIRED]),
    "all": ("All", []),
}
_ROWS = 50
# Where one press acts on the ticked rows, a page holds more.
_MORE_ROWS = {"approved": 200, "failed": 1000}


async def show(exchange: Exchange) -> Response:
    focus = focus_of(exchange.request.url, exchange.reviewer, exchange.credential)
    gate, credential = exchange.gate, focus.narrowed(exchange.credential)
    values = await live.values(exchange)
    search, token = exchange.query("q").strip(), exchange.query("page")
    view = "all" if search else exchange.query("view") if exchange.query("view") in VIEWS else "review"
    rows = _MORE_ROWS.get(view, _ROWS)
    request = ListRequest(filter=Filter(states=VIEWS[view][1]), search=search, page_size=rows, page_token=token)
    if view == "review":
        campaigns, listing, unfinished = await gate.list_grouped(credential, request)
        if unfinished:
            values["revision"] = live.OUTDATED
    else:
        campaigns, listing = [], await gate.list(credential, request)
    if search and not listing.grants:
        with suppress(Invalid):  # Most searches are no id.
            listing = await gate.list(credential, ListRequest(short_id=search, page_size=rows))
    counted = ("review", "uncertain", "failed", "approved")
    # A campaign weighs as much as its drafts, or a few single emails would take its Stop button's place.
    grouped = (campaign.newest for campaign in campaigns for _ in range(campaign.size))
    shown = [*grouped, *listing.grants] if view in ("review", "approved") else []
    return await exchange.page(
        "inbox.html",
        views=VIEWS,
        view=view,
        counts={name: await gate.count(credential, Filter(states=VIEWS[name][1])) for name in counted},
        campaigns=campaigns,
        listing=listing,
        failures=await _recent_failures(exchange, credential),
        scopes=await stopping.scopes(exchange, shown),
        **values,
    )


async def _recent_failures(exchange: Exchange, credential: Credential) -> int:
    """How many failed within a day, unless a reviewer gave up on them."""
    request = ListRequest(filter=Filter(states=[states.FAILED]), page_size=_MORE_ROWS["failed"])
    failed, since = (await exchange.gate.list(credential, request)).grants, time.time_ns() // 1000 - DAY
    return sum(grant.update_time.ToMicroseconds() > since and not grant.possibly_sent for grant in failed)
