"""One grant: its page, its HTML in a sandbox, and its files."""

import orjson
from starlette.responses import HTMLResponse, Response

from sendlatch.errors import NotFound, SendlatchError
from sendlatch.v1.audit_pb2 import ListEventsRequest
from sendlatch_sidecar.frontends.web import background
from sendlatch_sidecar.frontends.web.exchange import Exchange, attachment
from sendlatch_sidecar.frontends.web.inbox import grant_revision, just_decided
from sendlatch_sidecar.frontends.web.threads import in_thread
from sendlatch_sidecar.review.edits import BODIES
from sendlatch_sidecar.review.preview import preview as inert_document
from sendlatch_sidecar.screening.characters import visible

# The shared origin lets the page measure the email. It is safe only while the sandbox allows no scripts.
SANDBOXED = {
    "content-security-policy": "sandbox allow-same-origin; default-src 'none'; style-src 'unsafe-inline'; "
    "img-src data:; form-action 'none'; frame-ancestors 'self'"
}


async def show(exchange: Exchange, problem: SendlatchError | None = None) -> Response:
    grant = await exchange.grant()
    history = await exchange.gate.list_events(exchange.credential, ListEventsRequest(grant_id=grant.id, page_size=5000))
    return await exchange.page(
        "grant.html",
        problem,
        grant=grant,
        campaign=exchange.query("campaign"),
        background=await background.of(exchange, grant),
        events=[orjson.loads(line) for line in history.events],
        done=await just_decided(exchange),
        revision=grant_revision(grant),
    )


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
