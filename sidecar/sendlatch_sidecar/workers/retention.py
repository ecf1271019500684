"""Purges the emails of grants that ended long enough ago, and then clears their text from the store's files."""

import asyncio
import time
from collections.abc import Iterator, Sequence

from sendlatch_sidecar.config.schema import Config
from sendlatch_sidecar.core import commands as c
from sendlatch_sidecar.core.principal import SYSTEM
from sendlatch_sidecar.core.spans import FOREVER, HOUR, SECOND
from sendlatch_sidecar.core.states import ENDED
from sendlatch_sidecar.gate import content
from sendlatch_sidecar.logs import log
from sendlatch_sidecar.review.faults import Fault
from sendlatch_sidecar.runtime.engine import Engine
from sendlatch_sidecar.runtime.shared import SharedState
from sendlatch_sidecar.store.interface import (
    GrantRow,
    Query,
    drop_some_blobs,
    erase_deleted,
)
from sendlatch_sidecar.store.paging import Pages
from sendlatch_sidecar.workers.chores import failures_among

_PAGE = 200
_ERASURE_OVERDUE_SECONDS = 60
_MAX_ERASURE_WAIT_SECONDS = 300
_LAST_PASS = "purge-time"


class Retention:
    def __init__(self, config: Config, engine: Engine, shared: SharedState) -> None:
        self._config, self._engine, self._shared, self._store = config, engine, shared, engine.store
        self._purge_period = min(max(config.retention or HOUR, SECOND), HOUR)
        self._last_pass: int | None = None
        # The last sidecar may have stopped between purging and erasing.
        self._has_purged, self._must_erase = bool(config.retention), False
        self._erasing: Iterator[bool] | None = None
        self._unerased_since: float | None = None
        self._erase_at = 0.0

    def start(self) -> None:
        every = self._engine.supervisor.every
        every(self._purge_period / SECOND, "purge", self._purge)
        every(0.5, "erasure", self._erase, polls=True)

    def is_busy(self) -> bool:
        return self._must_erase or self._erasing is not None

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

    def _purges(self, rows: Sequence[GrantRow], age: int) -> list[c.Purge]:
        return [
            c.Purge(SYSTEM, row.tenant, row.id, age, content.delivered_digests(self._store, row.record)) for row in rows
        ]

    async def _erase(self) -> None:
        """A reader or a full disk can hold this up, so it is tried until it works, ever less often."""
        if time.monotonic() < self._erase_at:
            return
        if self._must_erase and not self._erasing:
            self._erasing, self._must_erase = erase_deleted(self._store), False
        if not (steps := self._erasing):
            return
        advanced: bool | None = False
        try:
            while advanced := await self._erase_some(steps):
                self._unerased_since = None
        except Exception:
            self._erasing, self._must_erase = None, True
            raise
        finally:
            now = time.monotonic()
            self._unerased_since = self._unerased_since or now
            if advanced is None:
                self._erasing = self._unerased_since = None
            waited = now - (self._unerased_since or now)
            self._erase_at = now + min(waited / 2, _MAX_ERASURE_WAIT_SECONDS)
            if overdue := waited > _ERASURE_OVERDUE_SECONDS:
                log.error("purged text not erased", problem="A reader holds the store open, or its disk is full.")
            self._engine.health.report(Fault.WORKER, overdue, "text to erase")

    async def _erase_some(self, steps: Iterator[bool]) -> bool | None:
        """Rests for as long as it took. Other processes poll for SQLite's write lock, and would seldom find it free."""
        began = time.monotonic()
        advanced = await self._engine.committer.write(lambda: next(steps, None))
        if advanced:
            await asyncio.sleep(time.monotonic() - began)
        return advanced

    async def _cautious_time(self) -> int:
        """The store's time, but at most a period past the last pass's. What is purged cannot come back."""
        now = await self._engine.work(self._store.now)
        last, self._last_pass = self._last_pass, now
        if last is None:
            believed, last = map(int, (await self._shared.get(_LAST_PASS) or "0 0").split())
            if 0 <= now - last < self._purge_period:
                # A restart must neither confirm a jump of the clock nor put off the pass that would.
                return believed + now - last
        believed = min(now, last + self._purge_period)
        await self._shared.put(_LAST_PASS, f"{believed} {now}", FOREVER)
        return believed
