"""What an auditor takes away: a grant's receipt, and a tenant's export. `sendlatch audit verify` checks both."""

from collections.abc import AsyncIterator

from starlette.responses import Response, StreamingResponse

from sendlatch.v1 import audit_pb2 as pb
from sendlatch_sidecar.frontends.web.exchange import Exchange, attachment, download_headers
from sendlatch_sidecar.review.export import Export

_EVENTS_AT_ONCE = 2000


async def receipt(exchange: Exchange) -> Response:
    grant_id = exchange.request.path_params["id"]
    signed = await exchange.gate.get_receipt(exchange.credential, pb.GetReceiptRequest(grant_id=grant_id))
    return attachment(f"{grant_id}.jws", signed.receipt.encode() + b"\n")


async def export(exchange: Exchange) -> Response:
    """A failure on the way breaks the download off before its checkpoint, so that it cannot pass for whole."""
    gate, credential, tenant = exchange.gate, exchange.credential, exchange.query("tenant")
    signed = await gate.get_checkpoint(credential, pb.GetCheckpointRequest(tenant=tenant))
    whole = Export(tenant, signed)

    async def lines() -> AsyncIterator[bytes]:
        for request in whole.requests(_EVENTS_AT_ONCE):
            yield b"".join(whole.lines(await gate.list_events(credential, request)))
        yield whole.last_line

    name = f"{tenant or exchange.reviewer.only_tenant}-{signed.seq}.jsonl"
    return StreamingResponse(lines(), headers=download_headers(name))
