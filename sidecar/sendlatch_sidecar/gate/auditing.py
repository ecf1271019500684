"""Reading the audit trail."""

from sendlatch.errors import Forbidden
from sendlatch.v1 import audit_pb2 as pb
from sendlatch_sidecar.audit.signer import Signer
from sendlatch_sidecar.core.commands import AuditDenials
from sendlatch_sidecar.core.principal import READERS
from sendlatch_sidecar.gate import content, events_in_reach
from sendlatch_sidecar.gate.calls import Call
from sendlatch_sidecar.gate.reach import tenant_for
from sendlatch_sidecar.gate.reading import Reading
from sendlatch_sidecar.runtime.plans import Plan, commit, work


class Auditing:
    def __init__(self, reading: Reading, signer: Signer) -> None:
        self._reading, self._signer = reading, signer

    def events(self, call: Call, message: pb.ListEventsRequest) -> Plan[pb.ListEventsResponse]:
        call.principal.require(*READERS)
        if message.grant_id:
            tenant = (yield from self._reading.record(call, message.grant_id)).tenant
        else:
            tenant = tenant_for(call.principal, message.tenant)
        size, after = min(message.page_size or 1000, 5000), min(message.after, 2**62)
        if message.grant_id or call.principal.sees_all(tenant):
            rows = yield from work(self._reading.store.events, tenant, after, size, message.grant_id)
            next_after = rows[-1].seq if len(rows) == size else 0
        else:
            actors = call.principal.actors_in(tenant)
            rows, next_after = yield from work(events_in_reach.page, self._reading.store, tenant, actors, after, size)
        return pb.ListEventsResponse(events=[row.line.decode(errors="replace") for row in rows], next_after=next_after)

    def checkpoint(self, call: Call, message: pb.GetCheckpointRequest) -> Plan[pb.GetCheckpointResponse]:
        call.principal.require(*READERS)
        tenant = tenant_for(call.principal, message.tenant)
        try:
            call.principal.require_all(tenant, "An export or checkpoint is of the whole chain, so it")
        except Forbidden as refusal:
            raise Forbidden(f"{refusal} The history and the receipt of each grant within reach can be had.") from None
        token, head = yield from work(self._signer.checkpoint, tenant)
        return pb.GetCheckpointResponse(checkpoint=token, seq=head.seq)

    def receipt(self, call: Call, message: pb.GetReceiptRequest) -> Plan[pb.GetReceiptResponse]:
        call.principal.require(*READERS)
        record = yield from self._reading.record(call, message.grant_id)
        if record.unaudited_denials:
            yield from commit(AuditDenials(call.principal, record.tenant, record.id))
        call.ticket.load(record.summary.size)
        digests = yield from work(content.delivered_digests, self._reading.store, record.SerializeToString())
        stored = {"fingerprint": record.fingerprint, **digests}
        receipt = yield from work(self._signer.receipt, record.tenant, record.id, stored)
        return pb.GetReceiptResponse(receipt=receipt)
