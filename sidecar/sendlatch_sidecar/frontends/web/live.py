"""What keeps a page true while it is open. live.js polls the revision, and swaps the parts that have changed."""

import zlib
from contextlib import suppress
from typing import Any

from starlette.responses import PlainTextResponse, Response

from sendlatch.errors import NotFound
from sendlatch_sidecar.frontends.web.exchange import Exchange
from sendlatch_sidecar.review.delivery import Mailers

#: No revision is this, so a page that has it asks again at once.
OUTDATED = "outdated"


async def _revision_and_mailers(exchange: Exchange) -> tuple[str, Mailers]:
    """The revision changes when any page of this reviewer's might. Read it before what the page shows."""
    gate, credential = exchange.gate, exchange.credential
    pauses = await gate.pauses(credential, None)
    notices = repr((exchange.reviewer.rights, pauses, [fault.words for fault in gate.monitor.faults]))
    return f"{await gate.revision(credential, None)}.{zlib.crc32(notices.encode())}", Mailers(pauses, gate.has_mailer)


async def poll(exchange: Exchange) -> Response:
    revision, _ = await _revision_and_mailers(exchange)
    return PlainTextResponse(revision)


async def values(exchange: Exchange) -> dict[str, Any]:
    """What base.html needs to keep a page live, and to tell what became of the email that was just decided."""
    (seen, mailers), done = await _revision_and_mailers(exchange), None
    with suppress(NotFound):
        if grant_id := exchange.query("done"):
            done = await exchange.grant_without_email(grant_id)
    return {"revision": seen, "done": done, "mailers": mailers}
