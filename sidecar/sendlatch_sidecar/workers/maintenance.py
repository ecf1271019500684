"""Expiry, retention, checkpoints, and finding that a failed store works again. One sidecar of a fleet does each."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress

from sendlatch.errors import Unavailable
from sendlatch_sidecar.audit.signer import Signer
from sendlatch_sidecar.config.schema import Config
from sendlatch_sidecar.core import commands as c
from sendlatch_sidecar.core.principal import SYSTEM
from sendlatch_sidecar.core.spans import FOREVER, HOUR, SECOND
from sendlatch_sidecar.core.states import ENDED
from sendlatch_sidecar.gate import content
from sendlatch_sidecar.logs import failure_of, log
from sendlatch_sidecar.review.faults import Fault
from sendlatch_sidecar.runtime.clock import ticks
from sendlatch_sidecar.runtime.engine import Engine
from sendlatch_sidecar.runtime.shared import SharedState
from sendlatch_sidecar.store.interface import (
    ContentRow,
    EventRow,
    GrantRow,
    Query,
    Writes,
    drop_some_blobs,
    erase_deleted,
)
from sendlatch_sidecar.store.paging import Pages
from sendlatch_sidecar.workers.chores import failures_among

_PAGE = 200
_RETRY_SECONDS = 10
_ERASURE_OVERDUE_SECONDS = 60
_MAX_ERASURE_WAIT_SECONDS = 300
_LAST_PASS = "purge-time"


class _Undo(Exception):
    pass


class Maintenance:
    def __init__(self, config: Config, engine: Engine, shared: SharedState, signer: Signer) -> None:
        self._config, self._engine, self._shared, self._signer = config, engine, shared, signer
        self._store = engine.store
        self._purge_period = min(max(config.retention or HOUR, SECOND), HOUR)
        self._clock_offset: int | None = None
        # The last sidecar may have stopped between purging and erasing.
        self._has_purged, self._must_erase = bool(config.retention), False
        self._unerased_since: float | None = None
        self._erase_at = 0.0
        # Grants that are due and could not be expired, with when to try each again.
        self._stuck: dict[str, float] = {}
        #: Tenants whose audit chain does not extend its last checkpoint.
        self.broken_chains: set[str] = set()

    def start(self) -> None:
        every = self._engine.supervisor.every
        every(1, "expiry", self._expire)
        every(0.5, "store probe", self._probe)
        every(self._purge_period / SECOND, "purge", self._purge)
        every(0.5, "erasure", self._erase)
        every(self._config.audit.every / SECOND, "checkpoint", self._checkpoint_once, at_once=False)

    async def _expire(self) -> None:
        began, more = time.monotonic(), True
        while more:
            # Those that are stuck stay at the head of the queue, so the page reaches past them.
            limit = _PAGE + len(self._stuck)
            due = await self._engine.work(self._store.due, limit)
            if not (due and await self._shared.lock("expiry", 3 * SECOND)):
                self._stuck = {}
                break
            self._stuck = {row.id: self._stuck[row.id] for row in due if self._stuck.get(row.id, began) > began}
            commands = [c.Tick(SYSTEM, row.tenant, row.id) for row in due if row.id not in self._stuck]
            failed = await failures_among(commands, self._engine, "grant not expired")
            self._stuck |= dict.fromkeys(failed, time.monotonic() + _RETRY_SECONDS)
            more = len(due) == limit
        self._engine.health.report(Fault.WORKER, bool(self._stuck), "grants to expire")

    async def _probe(self) -> None:
        if not self._engine.health.store_works:
            filler = os.urandom(2**15)
            await self._engine.committer.write(self._try_writing, filler)
            await self._shared.put("probe", filler.hex(), SECOND)  # A commit can fail where the writes did not.
            self._engine.health.recover()

    def _try_writing(self, filler: bytes) -> None:
        """Takes every lock, writes to every table that a grant needs, and undoes that."""
        rows = Writes(
            grants={"": GrantRow("", "", "", "", "", 0, 0, 0, 0, filler)},
            events=[EventRow("", 0, "", filler)],
            entries={("", ""): b""},
            contents=[ContentRow("", filler, "")],
        )
        with suppress(_Undo), self._store.transaction(self._store.heads()) as txn:
            txn.save(rows)
            raise _Undo

    async def _purge(self) -> None:
        now = await self._cautious_time()
        if not await self._shared.lock("purge", self._purge_period):
            return
        failed: set[str] = set()
        if age := self._config.retention:
            for tenant in await self._engine.work(self._store.heads):
                pages = Pages(self._store, Query(tenant, states=ENDED, unpurged_before=now - age), _PAGE)
                while rows := await self._engine.work(pages.next):
                    self._has_purged = True
                    commands = await self._engine.work(self._purges, rows, age)
                    failed |= await failures_among(commands, self._engine, "grant not purged")
        self._engine.health.report(Fault.WORKER, bool(failed), "grants to purge")
        # A younger hold may belong to a request that is still being stored.
        while await self._engine.committer.write(drop_some_blobs, self._store, now - HOUR):
            pass
        await self._shared.drop()
        if self._has_purged:
            self._has_purged, self._must_erase = False, True
            await self._erase()

    def _purges(self, rows: Sequence[GrantRow], age: int) -> list[c.Purge]:
        return [
            c.Purge(SYSTEM, row.tenant, row.id, age, content.delivered_digests(self._store, row.record)) for row in rows
        ]

    async def _erase(self) -> None:
        """A reader or a full disk can hold this up, so it is tried until it works, ever less often."""
        if not self._must_erase or time.monotonic() < self._erase_at:
            return
        self._must_erase = erased = False
        try:
            erased = await self._engine.committer.write(erase_deleted, self._store)
        finally:
            now = time.monotonic()
            self._must_erase |= not erased
            self._unerased_since = None if erased else self._unerased_since or now
            waited = now - (self._unerased_since or now)
            self._erase_at = now + min(waited / 2, _MAX_ERASURE_WAIT_SECONDS)
            if overdue := waited > _ERASURE_OVERDUE_SECONDS:
                log.error("purged text not erased", problem="A reader holds the store open, or its disk is full.")
            self._engine.health.report(Fault.WORKER, overdue, "text to erase")

    async def _cautious_time(self) -> int:
        """The store's time, without a jump that it has made since the last pass. What is purged cannot come back."""
        now, steady = await self._engine.work(self._store.now), ticks()
        if self._clock_offset is not None:
            believed = min(now, steady + self._clock_offset)
        elif last_pass := await self._shared.get(_LAST_PASS):
            believed, read = map(int, last_pass.split())
            if 0 <= now - read < self._purge_period:
                # Starting again is no second opinion on the clock, and must not put that off either.
                self._clock_offset = now - steady
                return believed + now - read
            believed = min(now, read + self._purge_period)
        else:
            believed = 0
        await self._shared.put(_LAST_PASS, f"{believed} {now}", FOREVER)
        self._clock_offset = now - steady
        return believed

    async def _checkpoint_once(self) -> None:
        if self._config.audit.key and await self._shared.lock("checkpoint", self._config.audit.every * 2):
            await self.checkpoint()

    async def checkpoint(self) -> None:
        for tenant in await self._engine.work(self._signer.unsigned):
            try:
                await self._engine.work(self._signer.checkpoint, tenant)
                self.broken_chains.discard(tenant)
            except Unavailable:
                raise
            except Exception as error:
                self.broken_chains.add(tenant)
                log.error("no checkpoint signed", tenant=tenant, problem=str(failure_of(error)))
        self._engine.health.report(Fault.WORKER, bool(self.broken_chains), "chains to sign")
