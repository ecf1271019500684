"""Paces the posts to one endpoint by its answers, and shows in health when they keep failing."""

import asyncio
from collections import Counter
from typing import Any

import httpx

from sendlatch.adapter.https import retry_after
from sendlatch_sidecar.core.spans import SECOND
from sendlatch_sidecar.logs import log
from sendlatch_sidecar.review.faults import Fault
from sendlatch_sidecar.runtime.engine import Engine
from sendlatch_sidecar.runtime.shared import SharedState
from sendlatch_sidecar.workers.notify.posting import Poster

_MAX_PAUSE = 300
_MAX_RETRY_AFTER = 3600
# Health shows an endpoint that has failed this many times in a row.
_MAX_QUIET_FAILURES = 5


class Delivery:
    """Each topic backs off alone, so none waits behind a type that its receiver will never take.

    Retry-After and 410 speak for the whole endpoint.
    """

    def __init__(self, name: str, tenant: str, poster: Poster, engine: Engine, shared: SharedState) -> None:
        self._name, self._tenant, self._poster, self._engine, self._shared = name, tenant, poster, engine, shared
        self._failures = Counter[str]()
        self._gone = False
        self._posting = asyncio.Lock()

    async def send(self, topic: str, key: str, kind: str, data: dict[str, Any]) -> bool:
        """Whether it was taken. If not, it returns when the next try is due, for the caller to make it afresh."""
        async with self._posting:
            if self._gone:
                await asyncio.Event().wait()  # The lock is kept, so that the rest of the fleet stops too.
            if await self._wait_as_asked():
                return False
            response = await self._poster.post(f"msg_{self._name[-16:]}_{key}", kind, data)
            if response and response.is_success:
                self.clear(topic)
                return True
            self._failures[topic] += 1
            if response:
                await self._heed(response)
            self._report()
        await asyncio.sleep(min(2.0 ** min(self._failures[topic] - 1, 16), _MAX_PAUSE))
        return False

    def clear(self, *topics: str) -> None:
        """Nothing is owed on these topics."""
        if sum(self._failures.pop(topic, 0) for topic in topics):
            self._report()

    async def _heed(self, response: httpx.Response) -> None:
        if response.status_code == httpx.codes.GONE:
            problem = "The endpoint answered 410 Gone. Take it out of the configuration or mend it, and restart."
            log.error("notifications stopped", tenant=self._tenant, host=self._poster.host, problem=problem)
            self._gone = True
        elif asked := int(asked_wait(response) * SECOND):
            # In the store, so that it also binds whoever has the lock next.
            until = await self._engine.work(self._engine.store.now) + asked
            await self._shared.put(f"{self._name}:retry", str(until), asked)

    async def _wait_as_asked(self) -> bool:
        """Whether there was a wait."""
        if until := await self._shared.get(f"{self._name}:retry"):
            left = (int(until) - await self._engine.work(self._engine.store.now)) / SECOND
            if 0 < left <= _MAX_RETRY_AFTER:  # A longer one was written while the clock was ahead.
                await asyncio.sleep(left)
                return True
        return False

    def _report(self) -> None:
        failing = self._gone or max(self._failures.values(), default=0) >= _MAX_QUIET_FAILURES
        self._engine.health.report(Fault.NOTIFICATION, failing, self._name)


def asked_wait(response: httpx.Response) -> float:
    return min(retry_after(response.headers), _MAX_RETRY_AFTER)
