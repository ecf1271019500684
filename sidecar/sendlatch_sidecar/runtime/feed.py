"""Wakes those who wait for a change. It carries no data: whoever is woken reads the store."""

import asyncio
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from sendlatch.errors import Unavailable
from sendlatch_sidecar.runtime.supervisor import Supervisor
from sendlatch_sidecar.store.interface import Store

_MAX_EVENTS = 2000
_PAUSE = 0.01
_TURN = 0.25


class Feed:
    def __init__(self, store: Store, supervisor: Supervisor) -> None:
        self._store, self._supervisor = store, supervisor
        self._loop = asyncio.get_running_loop()
        # By tenant and then grant id, where "" stands for any grant.
        self._waiting: dict[str, dict[str, set[asyncio.Event]]] = {}
        self._wanted = threading.Event()
        self._stopping = threading.Event()
        self._thread = supervisor.thread("feed", self._follow_others, self._stopping, endless=True)

    @property
    def stopped(self) -> bool:
        return self._stopping.is_set()

    @property
    def is_watched(self) -> bool:
        return bool(self._waiting)

    @contextmanager
    def subscribe(self, tenants: Iterable[str], grant_id: str = "") -> Iterator[asyncio.Event]:
        """Subscribe first and read the store after, so that no change falls between."""
        changed = asyncio.Event()
        for tenant in tenants:
            self._waiting.setdefault(tenant, {}).setdefault(grant_id, set()).add(changed)
        self._wanted.set()
        try:
            yield changed
        finally:
            for tenant in tenants:
                self._waiting[tenant][grant_id].discard(changed)
                if not self._waiting[tenant][grant_id]:
                    del self._waiting[tenant][grant_id]
                if not self._waiting[tenant]:
                    del self._waiting[tenant]
            if not self._waiting and not self.stopped:
                self._wanted.clear()

    def wake(self, tenant: str, grant_ids: Iterable[str] | None = None) -> None:
        """Without ids, any grant may have changed."""
        if waiting := self._waiting.get(tenant):
            for grant_id in waiting if grant_ids is None else ("", *grant_ids):
                for changed in waiting.get(grant_id, ()):
                    changed.set()

    def wake_all(self) -> None:
        for tenant in self._waiting:
            self.wake(tenant)

    async def stop(self) -> None:
        self._stopping.set()
        self._wanted.set()
        self.wake_all()
        await asyncio.to_thread(self._thread.join, 5)

    def _follow_others(self) -> None:
        """Finds what other sidecars have committed. It sleeps while nobody is waiting."""
        seen: dict[str, int] = {}
        behind = True
        while self._wanted.wait() and not self.stopped:
            try:
                if self._supervisor.resting and not behind:
                    time.sleep(_TURN)  # There is no other sidecar, and the lookout would notice a commit.
                    continue
                if not (behind or self._store.wait_for_commit(_TURN)):
                    continue
                for tenant, head in self._store.heads().items():
                    if (last := seen.get(tenant)) != head.seq:
                        self._loop.call_soon_threadsafe(self.wake, tenant, self._changed(tenant, last, head.seq))
                        seen[tenant] = head.seq
                behind = False
                time.sleep(_PAUSE)
            except Unavailable:
                behind = True
                time.sleep(_TURN)

    def _changed(self, tenant: str, after: int | None, until: int) -> set[str] | None:
        if len(self._waiting.get(tenant, ())) <= 1 or after is None or not 0 < until - after <= _MAX_EVENTS:
            return None
        return {event.grant_id for event in self._store.events(tenant, after, until - after)}
