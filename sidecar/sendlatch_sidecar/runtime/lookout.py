"""Lets the jobs that poll for changes rest while there are none, so that an idle sidecar costs almost nothing."""

import asyncio
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from sendlatch_sidecar.config.reloading import version_of
from sendlatch_sidecar.runtime.supervisor import Supervisor, until_next
from sendlatch_sidecar.store.interface import Store, is_still

# A saved file must apply within a second.
_LOOK_SECONDS = 0.5
# What one job finds can give another work.
_SETTLING_SECONDS = 1.0
# They still take a turn this often, for what only time changes. The roster takes a gap of ten seconds for an outage.
_MAX_REST_SECONDS = 8.0


class Lookout:
    def __init__(
        self, supervisor: Supervisor, store: Store, files: Sequence[Path | None], busy: Sequence[Callable[[], bool]]
    ) -> None:
        """Nothing rests while the store, one of the files or the clock changes, or any of `busy` is true."""
        self._supervisor, self._store, self._files, self._busy = supervisor, store, files, busy
        self._seen: object = None
        self._rest_from = 0.0

    async def run(self) -> None:
        while True:
            self.look()
            await asyncio.sleep(until_next(_LOOK_SECONDS))

    def look(self) -> None:
        now, still = time.monotonic(), False
        try:
            before, self._seen = self._seen, [round(time.time() - now), *map(version_of, self._files)]
            still = before == self._seen and not any(busy() for busy in self._busy) and is_still(self._store)
        finally:
            if not still:
                self._rest_from = now + _SETTLING_SECONDS
            self._supervisor.resting = now >= self._rest_from
            if not self._rest_from <= now < self._rest_from + _MAX_REST_SECONDS:
                self._rest_from = max(self._rest_from, now)
                self._supervisor.wake()
