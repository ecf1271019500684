"""The lists of grants."""

import time

from starlette.responses import Response

from sendlatch.v1.gate_pb2 import Filter, ListRequest
from sendlatch_sidecar.core import states
from sendlatch_sidecar.core.spans import DAY
from sendlatch_sidecar.frontends.web import live, stopping
from sendlatch_sidecar.frontends.web.exchange import Exchange

VIEWS = {
    "review": ("To review", [states.PENDING]),
    "uncertain": ("Uncertain", [states.UNCERTAIN]),
    "failed": ("Failed", [states.FAILED]),
    "approved": ("Approved", [states.APPROVED, states.CONSUMED]),
    "sent": ("Sent", [states.SENT]),
    "unsent": ("Not sent", [states.FAILED, states.REJECTED, states.REVOKED, states.EXPIRED]),
    "all": ("All", []),
}
_ROWS = 50
# Where one press acts on the ticked rows, a page holds more.
_MORE_ROWS = {"approved": 200, "failed": 1000}


async def show(exchange: Exchange) -> Response:
    gate, credential = exchange.gate, exchange.credential
    values = await live.values(exchange)
    search, token = exchange.query("q").strip(), exchange.query("page")
    view = "all" if search else exchange.query("view") if exchange.query("view") in VIEWS else "review"
    rows = _MORE_ROWS.get(view, _ROWS)
    request = ListRequest(filter=Filter(states=VIEWS[view][1]), search=search, page_size=rows, page_token=token)
    if view == "review":
        campaigns, listing, unfinished = await gate.list_grouped(credential, request)
        if unfinished:
            values["revision"] = "unfinished"  # No revision is this, so the page asks again.
    else:
        campaigns, listing = [], await gate.list(credential, request)
    counted = ("review", "uncertain", "failed", "approved")
    shown = [*(campaign.newest for campaign in campaigns), *listing.grants] if view in ("review", "approved") else []
    return await exchange.page(
        "inbox.html",
        views=VIEWS,
        view=view,
        counts={name: await gate.count(credential, Filter(states=VIEWS[name][1])) for name in counted},
        campaigns=campaigns,
        listing=listing,
        failures=await _recent_failures(exchange),
        scopes=await stopping.scopes(exchange, shown),
        **values,
    )


async def _recent_failures(exchange: Exchange) -> set[str]:
    """The ids of those that failed within a day, unless a reviewer gave up on them."""
    request = ListRequest(filter=Filter(states=[states.FAILED]), page_size=_MORE_ROWS["failed"])
    failed, since = (await exchange.gate.list(exchange.credential, request)).grants, time.time_ns() // 1000 - DAY
    return {grant.id for grant in failed if grant.update_time.ToMicroseconds() > since and not grant.possibly_sent}
