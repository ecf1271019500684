"""Work that one sidecar does for its fleet: the lock on it, and what it remembers for whoever does it next."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any

from sendlatch_sidecar.core.spans import FOREVER, SECOND
from sendlatch_sidecar.review.faults import Fault
from sendlatch_sidecar.runtime.engine import Engine
from sendlatch_sidecar.runtime.shared import SharedState

Work = Callable[[], Coroutine[Any, Any, None]]

_LOCK_SECONDS = 12


class _LockLost(Exception):
    """Another sidecar may have taken over, so what this one remembers is out of date."""


class Job:
    def __init__(self, name: str, engine: Engine, shared: SharedState) -> None:
        self.name, self._engine, self._shared = name, engine, shared
        self._held_until = 0.0
        self._activities: set[str] = set()

    def start(self, run: Work) -> None:
        """Runs it again whenever it ends, until the sidecar stops. A failure is logged, and shows in health."""
        self._engine.supervisor.every(_LOCK_SECONDS / 6, self.name, run, endless=True)

    async def while_held(self, *works: Work) -> None:
        """Runs them all if this sidecar gets the lock, until one of them ends or the lock is lost."""
        if not await self._lock():
            return None
        tasks = [asyncio.create_task(work()) for work in works]
        try:
            with suppress(_LockLost):
                while True:
                    ended, _ = await asyncio.wait(tasks, timeout=_LOCK_SECONDS / 3, return_when=asyncio.FIRST_COMPLETED)
                    if ended:
                        return ended.pop().result()
                    await self.confirm()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            for activity in list(self._activities):  # Its failures are another sidecar's to show now.
                self.report(activity, failing=False)

    async def confirm(self) -> None:
        """Renews the lock, or ends `while_held`. One that has lapsed may have had another holder meanwhile."""
        if time.monotonic() > self._held_until or not await self._lock():
            raise _LockLost

    async def recall(self, keys: Sequence[str]) -> list[str | None]:
        note = self._engine.store.note
        return await self._engine.work(lambda: [note(f"{self.name}:{key}") for key in keys])

    async def remember(self, key: str, value: str) -> None:
        """Values are kept in the order of these calls."""
        if time.monotonic() > self._held_until:
            raise _LockLost
        await self._shared.put(f"{self.name}:{key}", value, FOREVER)

    def report(self, activity: str, failing: bool) -> None:
        """Shows in health whether those whom it tells can be reached."""
        self._activities.add(activity)
        self._engine.health.report(Fault.NOTIFICATION, failing, f"{self.name} {activity}")

    async def _lock(self) -> bool:
        asked = time.monotonic()
        held = await self._shared.lock(self.name, _LOCK_SECONDS * SECOND)
        self._held_until = max(self._held_until, asked + _LOCK_SECONDS) if held else 0
        return held
