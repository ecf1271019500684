"""What a grant's page shows besides its email: the agent's context, and the drafts before it."""

from typing import NamedTuple

from starlette.responses import Response

from sendlatch.errors import NotFound
from sendlatch.v1.gate_pb2 import GetRequest
from sendlatch.v1.grant_pb2 import Context, Grant
from sendlatch_sidecar.frontends.web.exchange import Exchange, attachment
from sendlatch_sidecar.frontends.web.threads import in_thread
from sendlatch_sidecar.review import context, redrafts


class Background(NamedTuple):
    context_heading: str
    context: list[context.Item]
    redraft: redrafts.Redraft | None


async def of(exchange: Exchange, grant: Grant) -> Background:
    items = await in_thread(context.items, await _context(exchange, grant.id)) if grant.context_count else []
    earlier: list[Grant] = []
    while request := redrafts.next_to_read(grant, earlier):
        earlier.append((await exchange.gate.get(exchange.credential, request)).grant)
    redraft = await in_thread(redrafts.redraft, grant, earlier) if earlier else None
    return Background(context.heading(grant.actor), items, redraft)


async def download(exchange: Exchange) -> Response:
    grant_id, wanted = exchange.request.path_params["id"], exchange.request.path_params["position"]
    for position, item in enumerate(await _context(exchange, grant_id)):
        if str(position) == wanted:
            is_email = item.HasField("email")
            return attachment("context.eml", item.email) if is_email else attachment("context.txt", item.text.encode())
    raise NotFound("This email has no such context.")


async def _context(exchange: Exchange, grant_id: str) -> list[Context]:
    request = GetRequest(grant_id=grant_id, with_context=True)
    return list((await exchange.gate.get(exchange.credential, request)).grant.context_items)
