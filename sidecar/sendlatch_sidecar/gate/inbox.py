"""What a reviewer's lists need besides the grants: counts, campaigns, and whether anything has changed."""

from collections import defaultdict
from typing import NamedTuple

from sendlatch.v1.gate_pb2 import Filter, ListRequest, ListResponse
from sendlatch.v1.grant_pb2 import Grant
from sendlatch_sidecar.core.principal import Role
from sendlatch_sidecar.gate.calls import Call
from sendlatch_sidecar.gate.reach import queries
from sendlatch_sidecar.gate.reading import Reading
from sendlatch_sidecar.review.campaigns import campaign_of
from sendlatch_sidecar.runtime.plans import Plan, work
from sendlatch_sidecar.store.interface import GrantRow


class Grouped(NamedTuple):
    #: The size and newest draft of each campaign. They are all on the first page.
    campaigns: list[tuple[int, Grant]]
    others: ListResponse


class Inbox:
    def __init__(self, reading: Reading) -> None:
        self._reading, self._store = reading, reading.store

    def count(self, call: Call, wanted: Filter) -> Plan[int]:
        call.principal.require(Role.REVIEWER)
        found = queries(call.principal, wanted)
        return (yield from work(lambda: sum(map(self._store.count, found))))

    def grouped(self, call: Call, message: ListRequest) -> Plan[Grouped]:
        """As List, but the drafts of a campaign stand as one."""
        call.principal.require(Role.REVIEWER)
        found, sizes = queries(call.principal, message.filter), dict[str, int]()

        def newest_drafts() -> list[GrantRow]:
            for query in found:
                sizes.update((newest, size) for _, size, newest in self._store.tasks(query, message.page_size))
            return sorted(self._store.grants(sizes), reverse=True) if sizes else []

        campaigns, tasks = [], defaultdict(list)
        for newest in map(self._reading.view, (yield from self._reading.current(call, newest_drafts))):
            if campaign := campaign_of(newest):
                campaigns.append((sizes[newest.id], newest))
                tasks[campaign.tenant].append(campaign.task)
        others = yield from self._reading.page(call, message, tasks)
        return Grouped([] if message.page_token else campaigns, others)

    def revision(self, call: Call, _: None) -> Plan[int]:
        """A number that changes when any grant of the caller's tenants does."""
        call.principal.require(Role.REVIEWER)
        heads = yield from work(self._store.heads)
        return sum(head.seq for tenant, head in heads.items() if tenant in call.principal.tenants)
