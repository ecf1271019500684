"""The lists of grants."""

from contextlib import suppress

from starlette.responses import PlainTextResponse, Response

from sendlatch.errors import NotFound
from sendlatch.v1.gate_pb2 import Filter, GetRequest, ListRequest
from sendlatch.v1.grant_pb2 import Grant
from sendlatch_sidecar.core import states
from sendlatch_sidecar.frontends.web.exchange import Exchange

VIEWS = {
    "review": ("To review", [states.PENDING]),
    "uncertain": ("Uncertain", [states.UNCERTAIN]),
    "approved": ("Approved", [states.APPROVED, states.CONSUMED]),
    "sent": ("Sent", [states.SENT]),
    "unsent": ("Not sent", [states.FAILED, states.REJECTED, states.REVOKED, states.EXPIRED]),
    "all": ("All", []),
}
_ROWS = 50


async def show(exchange: Exchange) -> Response:
    gate, credential = exchange.gate, exchange.credential
    seen = await gate.revision(credential, None)
    search, token = exchange.query("q").strip(), exchange.query("page")
    view = "all" if search else exchange.query("view") if exchange.query("view") in VIEWS else "review"
    request = ListRequest(filter=Filter(states=VIEWS[view][1]), search=search, page_size=_ROWS, page_token=token)
    if view == "review":
        campaigns, listing, unfinished = await gate.list_grouped(credential, request)
        if unfinished:
            seen = -1  # No revision is this, so the page asks again.
    else:
        campaigns, listing = [], await gate.list(credential, request)
    counted = ("review", "uncertain", "approved")
    return await exchange.page(
        "inbox.html",
        views=VIEWS,
        view=view,
        counts={name: await gate.count(credential, Filter(states=VIEWS[name][1])) for name in counted},
        campaigns=campaigns,
        listing=listing,
        pauses=await gate.pauses(credential, None),
        done=await just_decided(exchange),
        revision=seen,
    )


async def just_decided(exchange: Exchange) -> Grant | None:
    with suppress(NotFound):
        if grant_id := exchange.query("done"):
            return await _without_email(exchange, grant_id)
    return None


async def revision(exchange: Exchange) -> Response:
    """A short text that changes when the page that asks for it would."""
    if grant_id := exchange.query("grant"):
        return PlainTextResponse(grant_revision(await _without_email(exchange, grant_id)))
    return PlainTextResponse(str(await exchange.gate.revision(exchange.credential, None)))


def grant_revision(grant: Grant) -> str:
    return f"{grant.state}.{grant.update_time.ToMicroseconds()}"


async def _without_email(exchange: Exchange, grant_id: str) -> Grant:
    return (await exchange.gate.get(exchange.credential, GetRequest(grant_id=grant_id, omit_action=True))).grant
