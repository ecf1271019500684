"""Sorts a task's pending drafts into campaigns when a reviewer looks, and remembers that for the next look."""

import asyncio
import time
from bisect import bisect
from collections import OrderedDict, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from sendlatch.v1.action_pb2 import EmailAction
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.gate import content
from sendlatch_sidecar.gate.calls import Call
from sendlatch_sidecar.review.campaigns import MAX_KEPT, Campaign, Grouping, Task
from sendlatch_sidecar.review.drafts import Draft, DraftReader
from sendlatch_sidecar.runtime.engine import Engine
from sendlatch_sidecar.runtime.plans import work
from sendlatch_sidecar.store.interface import contents

#: The processor time that one look may spend on drafts that are new to it. The next look goes on from there.
MAX_SECONDS = 2.0
_MAX_REMEMBERED = 3 * MAX_KEPT
_AT_ONCE, _BYTES_AT_ONCE = 250, 4 * 2**20


class Sorted(NamedTuple):
    campaigns: list[Campaign]
    #: How many drafts there was no time or no room for.
    uncompared: int
    #: Whether another look would get further.
    unfinished: bool


class Groupings:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        #: The least recently used first.
        self._remembered: OrderedDict[Task, Grouping] = OrderedDict()
        self._size = 0
        # Reviewers wait here, where they hold no worker thread.
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def sort(self, call: Call, tasks: dict[Task, list[Record]]) -> list[Sorted]:
        """The records of a task are all its pending drafts."""
        found, seconds, forgot = [], MAX_SECONDS, False
        for task, records in tasks.items():
            async with self._turns[task.tenant]:
                # Taken out meanwhile, so that work which fails or is abandoned leaves nothing half done.
                grouping = self._take(task)
                plan = work(self._sort, grouping, records, seconds)
                one, seconds = await self._engine.run(call.ticket, plan)
                found.append(one)
                self._remembered[task] = grouping
            self._size += grouping.size
            while self._size > _MAX_REMEMBERED:
                oldest = next(iter(self._remembered))
                self._take(oldest)
                forgot |= oldest in tasks
        # What was forgotten would be compared again at each look, which would then never finish.
        return [one._replace(unfinished=False) for one in found] if forgot else found

    def _take(self, task: Task) -> Grouping:
        grouping = self._remembered.pop(task, None) or Grouping()
        self._size -= grouping.size
        return grouping

    def _sort(self, grouping: Grouping, records: Sequence[Record], seconds: float) -> tuple[Sorted, float]:
        until, reader = time.thread_time() + seconds, DraftReader()
        grouping.keep_only({record.id for record in records})
        new = sorted((record for record in records if record.id not in grouping), key=lambda record: record.id)
        uncompared = len(new)
        for record, stored in self._contents(new if seconds > 0 else []):
            if grouping.full or time.thread_time() > until:
                break
            grouping.add(record.id, self._read(record, stored, reader))
            uncompared -= 1
        campaigns = grouping.campaigns()
        return Sorted(campaigns, uncompared, bool(uncompared) and not grouping.full), until - time.thread_time()

    def _contents(self, records: list[Record]) -> Iterator[tuple[Record, bytes]]:
        at = 0
        while at < len(records):
            sizes = accumulate(record.summary.size + record.context_size for record in records[at : at + _AT_ONCE])
            lot = records[at : at + max(1, bisect([*sizes], _BYTES_AT_ONCE))]
            found = contents(self._engine.store, [record.id for record in lot])
            yield from ((record, found.get(record.id, b"")) for record in lot)
            at += len(lot)

    def _read(self, record: Record, stored: bytes, reader: DraftReader) -> Draft | None:
        """A draft that is damaged, or has a field of a later release, is left to its own page, which says so."""
        email = content.if_whole(self._engine.store, record, stored)
        action = EmailAction.FromString(email)
        action.DiscardUnknownFields()
        if not email or action.ByteSize() != len(email):
            return None
        return reader.read(record, action)
