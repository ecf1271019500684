"""Expiry, checkpoints, and finding that a failed store works again. One sidecar of a fleet does each."""

import os
import time
from contextlib import suppress

from sendlatch.errors import Unavailable
from sendlatch_sidecar.audit.signer import Signer
from sendlatch_sidecar.config.schema import Config
from sendlatch_sidecar.core import commands as c
from sendlatch_sidecar.core.principal import SYSTEM
from sendlatch_sidecar.core.spans import SECOND
from sendlatch_sidecar.logs import failure_of, log
from sendlatch_sidecar.review.faults import Fault
from sendlatch_sidecar.runtime.engine import Engine
from sendlatch_sidecar.runtime.shared import SharedState
from sendlatch_sidecar.store.interface import (
    ContentRow,
    EventRow,
    GrantRow,
    Writes,
)
from sendlatch_sidecar.workers.chores import failures_among

_PAGE = 200
_RETRY_SECONDS = 10


class _Undo(Exception):
    pass


class Maintenance:
    def __init__(self, config: Config, engine: Engine, shared: SharedState, signer: Signer) -> None:
        self._config, self._engine, self._shared, self._signer = config, engine, shared, signer
        self._store = engine.store
        # Grants that are due and could not be expired, with when to try each again.
        self._stuck: dict[str, float] = {}
        #: Tenants whose audit chain does not extend its last checkpoint.
        self.broken_chains: set[str] = set()

    def start(self) -> None:
        every = self._engine.supervisor.every
        every(1, "expiry", self._expire, polls=True)
        every(0.5, "store probe", self._probe, polls=True)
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
