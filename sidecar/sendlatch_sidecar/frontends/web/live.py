"""What keeps a page true while it is open. live.js polls the revision, and swaps the parts that have changed."""

import zlib
from contextlib import suppress
from typing import Any

from starlette.responses import PlainTextResponse, Response

from sendlatch.errors import NotFound
from sendlatch.v1.gate_pb2 import GetRequest
from sendlatch.v1.grant_pb2 import Grant
from sendlatch_sidecar.frontends.web.exchange import Exchange
from sendlatch_sidecar.review.delivery import Mailers

#: No revision is this, so a page that has it asks again at once.
OUTDATED = "outdated"


async def revision(exchange: Exchange) -> str:
    """A short text that changes when any page of this reviewer's might. Read it before what the page shows."""
    gate, credential = exchange.gate, exchange.credential
    notices = repr((await gate.pauses(credential, None), [fault.words for fault in gate.monitor.faults]))
    return f"{await gate.revision(credential, None)}.{zlib.crc32(notices.encode())}"


async def poll(exchange: Exchange) -> Response:
    return PlainTextResponse(await revision(exchange))


async def values(exchange: Exchange) -> dict[str, Any]:
    """What base.html needs to keep a page live, and to tell what became of the email that was just decided."""
    seen, done = await revision(exchange), None
    with suppress(NotFound):
        if grant_id := exchange.query("done"):
            done = await without_email(exchange, grant_id)
    mailers = Mailers(await exchange.gate.pauses(exchange.credential, None), exchange.gate.has_mailer)
    return {"revision": seen, "done": done, "mailers": mailers}


async def without_email(exchange: Exchange, grant_id: str) -> Grant:
    return (await exchange.gate.get(exchange.credential, GetRequest(grant_id=grant_id, omit_action=True))).grant
