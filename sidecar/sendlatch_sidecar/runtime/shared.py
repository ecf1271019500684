"""The small, expiring values that the sidecars on one store share: sign-ins, cursors and locks."""

import os

from sendlatch_sidecar.runtime.engine import Engine


class SharedState:
    """Lifetimes are microseconds by the store's clock."""

    def __init__(self, engine: Engine) -> None:
        self._store, self._read, self._write = engine.store, engine.work, engine.committer.write
        self._holder = os.urandom(16).hex()
        self._locks: set[str] = set()

    async def get(self, name: str) -> str | None:
        return await self._read(self._store.note, name)

    async def put(self, name: str, value: str, lifetime: int) -> None:
        await self._write(self._store.put_note, name, value, lifetime)

    async def take(self, name: str) -> str | None:
        """Deletes a value. Of callers that race, one gets it."""
        return await self._write(self._store.take_note, name)

    async def drop(self, prefix: str | None = None) -> None:
        """Deletes the expired values, and those whose names have this prefix."""
        await self._write(self._store.drop_notes, prefix)

    async def reserve(self, name: str, value: str, lifetime: int) -> bool:
        """Sets a value, unless another is there."""
        return await self._write(self._store.lease, name, value, lifetime)

    async def lock(self, name: str, lifetime: int) -> bool:
        """Takes or renews a lock on a job that one sidecar does for the fleet, unless another sidecar has it."""
        self._locks.add(name)  # First, since a write goes ahead even if the wait for it is cancelled.
        return await self.reserve(f"lease:{name}", self._holder, lifetime)

    async def unlock(self, name: str) -> None:
        """Leaves the lock alone if it is another sidecar's."""
        await self.lock(name, 0)
        self._locks.discard(name)

    async def unlock_all(self) -> None:
        for name in sorted(self._locks):
            await self.unlock(name)
