"""Runs one endpoint of one tenant. Each has its own tasks, lock and cursors, so a dead one holds up nothing."""

from sendlatch_sidecar.config.notify import Endpoint
from sendlatch_sidecar.gate import MAILBOX, Gate, Notice, PauseNotice, Topic
from sendlatch_sidecar.runtime.engine import Engine
from sendlatch_sidecar.runtime.shared import SharedState
from sendlatch_sidecar.workers.notify import payloads
from sendlatch_sidecar.workers.notify.delivery import Delivery
from sendlatch_sidecar.workers.notify.posting import Poster


class Notifier:
    def __init__(self, tenant: str, endpoint: Endpoint, gate: Gate, engine: Engine, shared: SharedState) -> None:
        self._tenant, self._public_url, self._supervisor = tenant, gate.public_url, engine.supervisor
        self._poster = Poster(tenant, endpoint, engine)
        self._subscription = gate.news.subscribe(tenant, endpoint, self._poster.url)
        self._delivery = Delivery(self._subscription.name, tenant, self._poster, engine, shared)

    async def begin(self) -> None:
        await self._subscription.begin()

    def start(self) -> None:
        self._supervisor.every(1, f"{self._subscription.name} {self._tenant}", self._run, endless=True)

    async def _run(self) -> None:
        works = self._subscription.works(self._deliver, self._deliver_pause, idle=self._delivery.clear)
        async with self._poster.in_use():
            await self._subscription.job.while_held(*works)
        self._delivery.clear(MAILBOX, *Topic)  # Its failures are another sidecar's to show now.

    async def _deliver(self, notice: Notice) -> bool:
        data = payloads.data_of(notice, self._subscription, self._public_url)
        return await self._delivery.send(notice.topic, notice.key, payloads.TYPES[notice.topic], data)

    async def _deliver_pause(self, notice: PauseNotice) -> bool:
        return await self._delivery.send(MAILBOX, notice.key, notice.kind, notice.data | {"url": self._public_url})
