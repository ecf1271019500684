"""What a reviewer's lists need besides the grants: counts, and whether anything has changed."""

from sendlatch.v1.gate_pb2 import Filter
from sendlatch_sidecar.core.principal import READERS, Role
from sendlatch_sidecar.gate.calls import Call
from sendlatch_sidecar.gate.events_in_reach import Revisions
from sendlatch_sidecar.gate.reach import queries
from sendlatch_sidecar.gate.reading import Reading
from sendlatch_sidecar.runtime.plans import Plan, work
from sendlatch_sidecar.store.interface import Query


class Inbox:
    def __init__(self, reading: Reading) -> None:
        self._reading, self._store = reading, reading.store
        self._revisions = Revisions(reading.store)

    def count(self, call: Call, wanted: Filter) -> Plan[int]:
        call.principal.require(*READERS)
        return (yield from self._count(queries(call.principal, wanted)))

    def count_decidable(self, call: Call, wanted: Filter) -> Plan[int]:
        call.principal.require(Role.REVIEWER)
        return (yield from self._count(queries(call.principal.only_as(Role.REVIEWER), wanted)))

    def _count(self, found: list[Query]) -> Plan[int]:
        return (yield from work(lambda: sum(map(self._store.count, found))))

    def revision(self, call: Call, _: None) -> Plan[int]:
        """A number that changes when any grant within the caller's reach does."""
        call.principal.require(*READERS)
        tenants, limits = call.principal.tenants, call.principal.limits()

        def added_up() -> int:
            heads = ((tenant, head) for tenant, head in self._store.heads().items() if tenant in tenants)
            return sum(self._revisions.at(t, head, limits[t]) if t in limits else head.seq for t, head in heads)

        return (yield from work(added_up))
