"""What a reviewer's lists need besides the grants: counts, and whether anything has changed."""

from sendlatch.v1.gate_pb2 import Filter
from sendlatch_sidecar.core.principal import READERS
from sendlatch_sidecar.gate.calls import Call
from sendlatch_sidecar.gate.reach import queries
from sendlatch_sidecar.gate.reading import Reading
from sendlatch_sidecar.runtime.plans import Plan, work


class Inbox:
    def __init__(self, reading: Reading) -> None:
        self._reading, self._store = reading, reading.store

    def count(self, call: Call, wanted: Filter) -> Plan[int]:
        call.principal.require(*READERS)
        found = queries(call.principal, wanted)
        return (yield from work(lambda: sum(map(self._store.count, found))))

    def revision(self, call: Call, _: None) -> Plan[int]:
        """A number that changes when any grant of the caller's tenants does."""
        call.principal.require(*READERS)
        heads = yield from work(self._store.heads)
        return sum(head.seq for tenant, head in heads.items() if tenant in call.principal.tenants)
