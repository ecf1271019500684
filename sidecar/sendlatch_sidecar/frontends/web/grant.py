"""One grant: its page, its HTML in a sandbox, and its files."""

from typing import Any

import orjson
from starlette.responses import HTMLResponse, Response

from sendlatch.errors import NotFound, SendlatchError
from sendlatch.v1.audit_pb2 import ListEventsRequest
from sendlatch.v1.grant_pb2 import Grant
from sendlatch_sidecar.core import states
from sendlatch_sidecar.frontends.web import background, live, stopping
from sendlatch_sidecar.frontends.web.exchange import Exchange, attachment
from sendlatch_sidecar.frontends.web.shown import quote_shown
from sendlatch_sidecar.frontends.web.threads import in_thread
from sendlatch_sidecar.review.danger import dangers
from sendlatch_sidecar.review.edits import BODIES
from sendlatch_sidecar.review.presentation import event_in_words
from sendlatch_sidecar.review.preview import preview as inert_document
from sendlatch_sidecar.screening.characters import visible

# The shared origin lets the page measure the email. It is safe only while the sandbox allows no scripts.
SANDBOXED = {
    "content-security-policy": "sandbox allow-same-origin; default-src 'none'; style-src 'unsafe-inline'; "
    "img-src data:; form-action 'none'; frame-ancestors 'self'"
}
_DECISIONS = {"approved", "edited", "rejected", "revoked", "resolved"}


async def show(exchange: Exchange, problem: SendlatchError | None = None) -> Response:
    values, grant = await live.values(exchange), await exchange.grant()
    values |= await watching(exchange, grant)
    values |= {"campaign": exchange.query("campaign"), "background": await background.of(exchange, grant)}
    return await exchange.page("grant.html", problem, scopes=await stopping.scopes(exchange, [grant]), **values)


async def watching(exchange: Exchange, grant: Grant) -> dict[str, Any]:
    """With `live.values`, what a page needs to say beside its buttons that someone else has decided."""
    events = await _events(exchange, grant)
    opened = {"was": _choices(exchange, grant), "seen": len(events), "done": exchange.query("done")}
    live_url = exchange.focus.address(f"/grants/{grant.id}/live", **opened)
    return {"grant": grant, "events": events, "live_url": live_url, "overtaken": False, "news": None}


async def live_parts(exchange: Exchange) -> Response:
    """What may have changed on a grant's page since it was opened. It leaves out the email, which cannot."""
    values, grant = await live.values(exchange), await exchange.grant_without_email()
    events, scopes = await _events(exchange, grant), await stopping.scopes(exchange, [grant])
    decisions = [event for event in events[exchange.number("seen") :] if event["kind"] in _DECISIONS]
    values["news"] = event_in_words(decisions[-1]).rstrip(".") if decisions else None
    values["overtaken"] = exchange.query("was") != _choices(exchange, grant)
    return await exchange.page("grant_live.html", grant=grant, events=events, scopes=scopes, **values)


async def _events(exchange: Exchange, grant: Grant) -> list[dict[str, Any]]:
    history = await exchange.gate.list_events(exchange.credential, ListEventsRequest(grant_id=grant.id, page_size=5000))
    return [orjson.loads(line) for line in history.events]


def _choices(exchange: Exchange, grant: Grant) -> str:
    """A text that changes when the page's buttons no longer fit the grant."""
    if not exchange.may_decide(grant):
        return "none"
    if grant.state in (states.APPROVED, states.CONSUMED):
        return f"on its way:{grant.revoked}"
    return f"{grant.state}:{grant.claim}:{grant.revoked}:{quote_shown(grant)}"


async def confirm(exchange: Exchange) -> Response:
    """The second step, for an email with a Danger flag."""
    values, grant = await live.values(exchange), await exchange.grant_without_email()
    exchange.require_decider(grant)
    if grant.state != states.PENDING or not dangers(grant):
        return exchange.go_to(f"/grants/{grant.id}")
    values |= await watching(exchange, grant)
    return await exchange.page("confirm.html", campaign=exchange.query("campaign"), **values)


async def preview(exchange: Exchange) -> Response:
    html = await in_thread(inert_document, (await exchange.grant()).action)
    return HTMLResponse(html, headers=SANDBOXED)


async def download(exchange: Exchange) -> Response:
    action, part = (await exchange.grant()).action, exchange.request.path_params["part"]
    files = {str(index): file for index, file in enumerate(action.attachments)}
    if part in BODIES:
        name, content = f"{part}.txt", getattr(action, part).encode()
    elif part in files:
        name, content = visible(files[part].filename) or "attachment", files[part].content
    else:
        raise NotFound("This email has no such attachment.")
    return attachment(name, content)
