"""Runs one endpoint of one tenant. Each has its own tasks, lock and cursors, so a dead one holds up nothing."""

import asyncio
import time
from functools import partial

import orjson

from sendlatch_sidecar.config.notify import Endpoint
from sendlatch_sidecar.core.spans import FOREVER, SECOND
from sendlatch_sidecar.gate import Gate, Notice, Topic
from sendlatch_sidecar.gate.pauses import Pauses
from sendlatch_sidecar.runtime.engine import Engine
from sendlatch_sidecar.runtime.shared import SharedState
from sendlatch_sidecar.workers.notify import payloads
from sendlatch_sidecar.workers.notify.delivery import Delivery
from sendlatch_sidecar.workers.notify.pauses import next_notice
from sendlatch_sidecar.workers.notify.posting import Poster

_MAILBOX = "mailbox"
# A pause is no audit event, so nothing wakes those who wait for one.
_PAUSE_POLL_SECONDS = 4


class Notifier:
    def __init__(self, tenant: str, endpoint: Endpoint, gate: Gate, engine: Engine, shared: SharedState) -> None:
        self._tenant, self._endpoint, self._public_url = tenant, endpoint, gate.public_url
        self._supervisor, self._shared = engine.supervisor, shared
        self._poster = Poster(tenant, endpoint, engine)
        self._subscription = gate.news.subscribe(tenant, endpoint, self._poster.url)
        self._delivery = Delivery(self._subscription.name, tenant, self._poster, engine, shared)

    async def begin(self) -> None:
        await self._subscription.begin()

    def start(self) -> None:
        self._supervisor.every(1, f"{self._subscription.name} {self._tenant}", self._run, endless=True)

    async def _run(self) -> None:
        jobs = [partial(self._tell, topic) for topic in self._subscription.topics]
        if _MAILBOX in self._endpoint.events:
            jobs.append(partial(self._tell_of_pauses))
        async with self._poster.in_use():
            await self._subscription.while_held(*jobs)
        self._delivery.settle(_MAILBOX, *Topic)  # Its failures are another sidecar's to show now.

    async def _tell(self, topic: Topic) -> None:
        await self._subscription.tell(topic, self._deliver, idle=partial(self._delivery.settle, topic))

    async def _deliver(self, notice: Notice) -> bool:
        data = payloads.data_of(notice, self._subscription, self._public_url)
        return await self._delivery.send(notice.topic, notice.key, payloads.TYPES[notice.topic], data)

    async def _tell_of_pauses(self) -> None:
        name = f"{self._subscription.name}:paused"
        told = orjson.loads(await self._shared.get(name) or "{}")
        while True:
            pauses = await Pauses(self._shared).of(self._tenant)
            notice = next_notice(self._tenant, pauses, told, time.time() - self._endpoint.gather / SECOND)
            if not notice:
                self._delivery.settle(_MAILBOX)
                await asyncio.sleep(_PAUSE_POLL_SECONDS)
            elif not await self._subscription.hold():
                return
            elif await self._delivery.send(_MAILBOX, notice.key, notice.kind, notice.data | {"url": self._public_url}):
                told = notice.told
                await self._shared.put(name, orjson.dumps(told).decode(), FOREVER)
