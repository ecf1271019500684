"""Pending drafts as a reviewer is shown them: in campaigns, where they share a template."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from sendlatch.v1.gate_pb2 import Filter, ListRequest, ListResponse
from sendlatch.v1.grant_pb2 import Grant
from sendlatch_sidecar.core import states
from sendlatch_sidecar.core.principal import READERS
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.gate.calls import Call
from sendlatch_sidecar.gate.grouping import Groupings
from sendlatch_sidecar.gate.reach import is_grant_id, queries
from sendlatch_sidecar.gate.reading import Reading
from sendlatch_sidecar.gate.recipients import warn_if_suppressed
from sendlatch_sidecar.review.campaigns import Campaign, Task
from sendlatch_sidecar.review.danger import dangers
from sendlatch_sidecar.runtime.engine import Engine
from sendlatch_sidecar.runtime.plans import Plan, work
from sendlatch_sidecar.store.interface import GrantRow, Query

#: How many drafts one look takes in. Older ones are listed singly.
_MAX_LISTED = 20_000
_MAX_NAMED = 50


class Heading(NamedTuple):
    """A campaign in a list."""

    size: int
    newest: Grant
    dangerous: int
    scheduled: int


class Grouped(NamedTuple):
    #: They are all on the first page.
    campaigns: list[Heading]
    others: ListResponse
    #: Whether another look would group more.
    unfinished: bool


class WantedCampaign(NamedTuple):
    task: Filter
    #: A draft of the campaign, which need not be pending any more. Without one, it is the task's largest.
    like: str


class Found(NamedTuple):
    campaign: Campaign | None
    #: The campaign's pending drafts, by id and without their emails.
    drafts: dict[str, Grant]
    #: The task's other campaigns, and the newest of its drafts that are in none.
    campaigns: list[Heading]
    alone: list[Grant]
    alone_count: int
    #: How many of those have not been compared yet, and whether another look would compare more.
    uncompared: int
    unfinished: bool


class _Look(NamedTuple):
    #: Each with its pending drafts.
    campaigns: list[tuple[Campaign, list[Record]]]
    uncompared: int
    unfinished: bool


class Campaigns:
    def __init__(self, engine: Engine, reading: Reading) -> None:
        self._engine, self._reading, self._store = engine, reading, reading.store
        self._groupings = Groupings(engine)

    async def grouped(self, call: Call, message: ListRequest) -> Grouped:
        """As List of pending drafts, but those of a campaign stand as one."""
        call.principal.require(*READERS)
        found, sizes = queries(call.principal, message.filter), dict[tuple[str, str], int]()

        def in_tasks() -> list[GrantRow]:
            tasks = []
            for query in found:
                for task, size, _ in self._store.tasks(query, message.page_size):
                    tasks.append(replace(query, task=task))
                    sizes[query.tenant, task] = size
            return self._rows(tasks)

        look = await self._look(call, await self._engine.run(call.ticket, self._reading.current(call, in_tasks)))
        campaigns = [records for _, records in look.campaigns if len(records) > 1]
        # The store can pass over a task that is all campaigns. Of any other, it reads them and they are left out.
        within: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        for records in campaigns:
            within[records[0].tenant, records[0].task] += (record.id for record in records)
        tasks, ids = defaultdict(list), set[str]()
        for (tenant, task), some in within.items():
            if len(some) == sizes[tenant, task]:
                tasks[tenant].append(task)
            else:
                ids.update(some)
        others = await self._engine.run(call.ticket, self._reading.page(call, message, tasks, ids))
        headings = await self._engine.run(call.ticket, work(self._headings, [] if message.page_token else campaigns))
        return Grouped(headings, others, look.unfinished)

    async def find(self, call: Call, wanted: WantedCampaign) -> Found:
        call.principal.require(*READERS)
        found = queries(call.principal, wanted.task)

        def in_task() -> list[GrantRow]:
            like = self._store.grants([wanted.like]) if is_grant_id(wanted.like) else []
            return [*self._rows(found), *(row for row in like if row.task == wanted.task.task)]

        records = await self._engine.run(call.ticket, self._reading.current(call, in_task))
        look = await self._look(call, records, wanted.like)
        return await self._engine.run(call.ticket, work(self._found, look, records, wanted.like))

    async def members(self, call: Call, task: Filter) -> list[list[str]]:
        """The pending drafts of each of a task's campaigns. One may be down to a single draft."""
        found = queries(call.principal, task)
        records = await self._engine.run(call.ticket, self._reading.current(call, lambda: self._rows(found)))
        while (look := await self._look(call, records)).unfinished:
            pass
        return [[record.id for record in drafts] for _, drafts in look.campaigns]

    def _found(self, look: _Look, records: list[Record], like: str) -> Found:
        """It takes a moment for each draft, of which there may be thousands."""
        several = [one for one in look.campaigns if len(one[1]) > 1]
        named = (one for one in look.campaigns if like in one[0].drafts)
        campaign, drafts = next(named, None) or max(several, key=lambda one: len(one[1]), default=(None, []))
        others = [records for one, records in several if one is not campaign]
        grouped = {record.id for some in (drafts, *others) for record in some}
        alone = [record for record in records if record.state == states.PENDING and record.id not in grouped]
        shown = {record.id: self._reading.view(record) for record in drafts}
        if campaign:
            known = {grant_id: values.recipients for grant_id, values in campaign.drafts.items()}
            warn_if_suppressed(self._store, shown.values(), known)
        return Found(
            campaign if drafts else None,
            shown,
            self._headings(others)[:_MAX_NAMED],
            [self._reading.view(record) for record in alone[:_MAX_NAMED]],
            len(alone),
            look.uncompared,
            look.unfinished,
        )

    def drafts(self, call: Call, ids: Sequence[str]) -> Plan[dict[str, Grant]]:
        """Those of these grants that are within reach, in any state and without their emails."""
        call.principal.require(*READERS)
        records = yield from self._reading.current(call, lambda: self._store.grants([*filter(is_grant_id, ids)]))
        return {record.id: self._reading.view(record) for record in records}

    def _rows(self, wanted: list[Query]) -> list[GrantRow]:
        rows: list[GrantRow] = []
        for query in wanted:
            if room := _MAX_LISTED - len(rows):
                rows += self._store.find(query, room)
        return rows

    async def _look(self, call: Call, records: list[Record], like: str = "") -> _Look:
        pending = {record.id: record for record in records if record.state == states.PENDING}
        tasks: defaultdict[tuple[str, str, str], list[Record]] = defaultdict(list)
        for record in records:
            if record.id in pending or record.id == like:
                tasks[record.tenant, record.actor, record.task].append(record)
        found = await self._groupings.sort(call, {Task(*task): some for task, some in tasks.items()})
        campaigns = [
            (campaign, [pending[grant_id] for grant_id in campaign.drafts if grant_id in pending])
            for one in found
            for campaign in one.campaigns
        ]
        return _Look(campaigns, sum(one.uncompared for one in found), any(one.unfinished for one in found))

    def _headings(self, campaigns: list[list[Record]]) -> list[Heading]:
        view = self._reading.view
        headings = [
            Heading(
                len(records),
                view(max(records, key=lambda record: record.id)),
                sum(
                    1
                    for record in records
                    if dangers(Grant(flags=record.flags, possibly_sent=states.possibly_sent(record)))
                ),
                sum(1 for record in records if record.send_at),
            )
            for records in campaigns
        ]
        return sorted(headings, key=lambda heading: heading.newest.id, reverse=True)
