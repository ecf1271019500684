"""Background work on the store. Each job runs under a lease, so once per fleet."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from sendlatch.errors import SendlatchError, Unavailable
from sendlatch_sidecar.audit.notary import Notary
from sendlatch_sidecar.config import Config
from sendlatch_sidecar.core import commands as c
from sendlatch_sidecar.core.principal import SYSTEM
from sendlatch_sidecar.core.states import ENDED
from sendlatch_sidecar.core.terms import HOUR, SECOND
from sendlatch_sidecar.engine import Engine
from sendlatch_sidecar.logs import internal_error, log
from sendlatch_sidecar.store.interface import ContentRow, EventRow, GrantRow, Query, Writes

_PAGE = 200


class _Undo(Exception):
    pass


async def every(seconds: float, job: Callable[[], Awaitable[object]], at_once: bool = True) -> None:
    await asyncio.sleep(0 if at_once else seconds)
    while True:
        try:
            await job()
        except Unavailable:
            pass  # Health has been told, and says so once.
        except SendlatchError as error:
            log.error("background work failed", problem=str(error))
        except Exception as error:
            internal_error(error)
        await asyncio.sleep(seconds)


class Leases:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._holder = os.urandom(16).hex()

    async def hold(self, name: str, lifetime: int) -> bool:
        return await self._engine.committer.write(
            partial(self._engine.store.lease, f"lease:{name}", self._holder, lifetime)
        )


class Upkeep:
    def __init__(self, config: Config, engine: Engine, notary: Notary, leases: Leases) -> None:
        self._config, self._engine, self._notary, self._leases = config, engine, notary, leases
        self._store = engine.store
        self._purge_period = min(max(config.retention or HOUR, SECOND), HOUR)
        #: Tenants whose audit chain does not extend its last checkpoint.
        self.broken_chains: set[str] = set()

    def jobs(self) -> Sequence[Awaitable[None]]:
        return [
            every(1, self._expire),
            every(0.5, self._probe),
            every(self._purge_period / SECOND, self._purge),
            every(self._config.audit.every / SECOND, self._checkpoint_once, at_once=False),
        ]

    async def _expire(self) -> None:
        while (rows := await self._engine.work(self._store.due, _PAGE)) and await self._leases.hold(
            "expiry", 3 * SECOND
        ):
            await self._engine.committer.submit([c.Tick(SYSTEM, row.tenant, row.id) for row in rows])
            if len(rows) < _PAGE:
                break

    async def _probe(self) -> None:
        if self._engine.health.problem:
            await self._engine.committer.write(self._try_writing)
            self._engine.health.recover()

    def _try_writing(self) -> None:
        """Takes every lock and writes to every table that a grant needs, undoes that, and commits a note."""
        filler = os.urandom(2**15)
        rows = Writes(
            grants={"": GrantRow("", "", "", "", "", 0, 0, 0, 0, filler)},
            events=[EventRow("", 0, "", filler)],
            entries={("", ""): b""},
            contents=[ContentRow("", filler, "")],
        )
        with suppress(_Undo), self._store.transaction(self._store.heads()) as txn:
            txn.save(rows)
            raise _Undo
        self._store.put_note("probe", filler.hex(), SECOND)

    async def _purge(self) -> None:
        if not await self._leases.hold("purge", self._purge_period):
            return
        now = await self._engine.work(self._store.now)
        if age := self._config.retention:
            for tenant in await self._engine.work(self._store.heads):
                query = Query(tenant, states=ENDED, unpurged_before=now - age)
                while rows := await self._engine.work(self._store.find, query, _PAGE):
                    await self._engine.committer.submit([c.Purge(SYSTEM, tenant, row.id, age) for row in rows])
                    query = replace(query, before=rows[-1].id)
        # A younger hold may belong to a request that is still being stored.
        await self._engine.work(self._store.drop_blobs, now - HOUR)
        await self._engine.committer.write(self._store.drop_notes)

    async def _checkpoint_once(self) -> None:
        if self._config.audit.key and await self._leases.hold("checkpoint", self._config.audit.every * 2):
            await self.checkpoint()

    async def checkpoint(self) -> None:
        for tenant in await self._engine.work(self._notary.unsigned):
            try:
                await self._engine.work(self._notary.checkpoint, tenant)
                self.broken_chains.discard(tenant)
            except Unavailable:
                raise
            except SendlatchError as error:
                self.broken_chains.add(tenant)
                log.error("no checkpoint signed", tenant=tenant, problem=str(error))
