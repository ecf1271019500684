"""The gate's plans for reading the audit trail."""

from functools import partial

from sendlatch.v1 import audit_pb2 as pb
from sendlatch_sidecar.admission import Caller
from sendlatch_sidecar.audit.notary import Notary
from sendlatch_sidecar.core.principal import Role
from sendlatch_sidecar.engine import Plan, Work
from sendlatch_sidecar.reader import Reader, tenant_for
from sendlatch_sidecar.store.interface import Store


class AuditReader:
    def __init__(self, store: Store, reader: Reader, notary: Notary) -> None:
        self._store, self._reader, self._notary = store, reader, notary

    def events(self, caller: Caller, message: pb.ListEventsRequest) -> Plan[pb.ListEventsResponse]:
        caller.principal.require(Role.REVIEWER)
        if message.grant_id:
            tenant = (yield from self._reader.read(caller, message.grant_id)).tenant
        else:
            tenant = tenant_for(caller.principal, message.tenant)
        size, after = min(message.page_size or 1000, 5000), min(message.after, 2**62)
        rows = yield Work(partial(self._store.events, tenant, after, size, message.grant_id))
        return pb.ListEventsResponse(
            events=[row.line.decode(errors="replace") for row in rows],
            next_after=rows[-1].seq if len(rows) == size else 0,
        )

    def checkpoint(self, caller: Caller, message: pb.GetCheckpointRequest) -> Plan[pb.GetCheckpointResponse]:
        caller.principal.require(Role.REVIEWER)
        token, head = yield Work(partial(self._notary.checkpoint, tenant_for(caller.principal, message.tenant)))
        return pb.GetCheckpointResponse(checkpoint=token, seq=head.seq)

    def receipt(self, caller: Caller, message: pb.GetReceiptRequest) -> Plan[pb.GetReceiptResponse]:
        caller.principal.require(Role.REVIEWER)
        record = yield from self._reader.read(caller, message.grant_id)
        return pb.GetReceiptResponse(receipt=(yield Work(partial(self._notary.receipt, record.tenant, record.id))))
