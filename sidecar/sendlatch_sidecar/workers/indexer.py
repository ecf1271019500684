"""Indexes grants for search, when calls leave time for it. One sidecar of a fleet does so."""

import time

from sendlatch.errors import SendlatchError, Unavailable
from sendlatch.v1.action_pb2 import EmailAction
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.spans import SECOND
from sendlatch_sidecar.gate import content, searching
from sendlatch_sidecar.logs import attempt, log
from sendlatch_sidecar.runtime.engine import Engine
from sendlatch_sidecar.runtime.shared import SharedState
from sendlatch_sidecar.runtime.transaction import Events
from sendlatch_sidecar.screening import reading, search
from sendlatch_sidecar.store.interface import GrantRow, WordIndex

# A search reads every grant that waits. Past this many, even a busy sidecar indexes while more keep coming.
_MAX_BACKLOG = 10_000
_BUSY_EVENTS_A_SECOND = 25
_MAX_RUN_SECONDS = 4
# With nothing requested here, it only looks for what a sidecar that has stopped left behind.
_IDLE_SECONDS = 10


class Indexer:
    def __init__(self, index: WordIndex, engine: Engine, shared: SharedState) -> None:
        self._index, self._engine, self._shared = index, engine, shared
        self._events, self._since = 0, time.monotonic()
        self._requested = False
        self._rest_until = 0.0
        engine.on_events.append(self._count)

    async def run(self) -> None:
        if not self._requested and time.monotonic() < self._rest_until:
            return
        if not (await self._is_due() and await self._shared.lock("indexing", (_MAX_RUN_SECONDS + 2) * SECOND)):
            return
        until = time.monotonic() + _MAX_RUN_SECONDS
        while True:
            await self._engine.committer.write(await self._engine.work(self._index.prepare, self._words))
            if time.monotonic() > until or not await self._is_due():
                return

    def is_busy(self) -> bool:
        return self._requested or not self._rest_until

    def _count(self, events: Events) -> None:
        self._events += len(events)
        self._requested = self._requested or any(event["kind"] == "requested" for event in events)

    async def _is_due(self) -> bool:
        growing, self._requested = self._requested, False
        backlog, now = await self._engine.work(self._index.backlog), time.monotonic()
        self._rest_until = 0 if backlog else now + _IDLE_SECONDS
        busy = self._events > _BUSY_EVENTS_A_SECOND * max(now - self._since, 1)
        if now - self._since >= 1:
            self._events, self._since = 0, now
        return backlog > (_MAX_BACKLOG if busy else 0) and (growing or not busy)

    def _words(self, row: GrantRow) -> str:
        """Of a grant that was stored without them. One that cannot be read must not hold up the rest."""
        record, action = Record(), EmailAction(task=row.task, actor=row.actor)

        def body() -> str:
            record.ParseFromString(row.record)
            action.ParseFromString(content.read(self._engine.store, record))
            return reading.read(action).searchable

        words = attempt(body)
        if isinstance(words, Unavailable):
            raise words
        if isinstance(words, SendlatchError):
            log.warning("email not indexed", grant=row.id, problem=words.reason.name)
            words = ""
        return search.words(searching.fields(record, action), words)
