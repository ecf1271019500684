"""Runs one endpoint of one tenant. Each has its own tasks, lock and cursors, so a dead one holds up nothing."""

from functools import partial

from sendlatch_sidecar.config.notify import Endpoint
from sendlatch_sidecar.gate import Gate, Notice, PauseNotice, Topic
from sendlatch_sidecar.runtime.engine import Engine
from sendlatch_sidecar.runtime.shared import SharedState
from sendlatch_sidecar.workers.notify import payloads
from sendlatch_sidecar.workers.notify.delivery import Delivery
from sendlatch_sidecar.workers.notify.posting import Poster

_MAILBOX = "mailbox"


class Notifier:
    def __init__(self, tenant: str, endpoint: Endpoint, gate: Gate, engine: Engine, shared: SharedState) -> None:
        self._tenant, self._endpoint, self._public_url = tenant, endpoint, gate.public_url
        self._supervisor = engine.supervisor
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
            idle = partial(self._delivery.settle, _MAILBOX)
            jobs.append(partial(self._subscription.tell_of_pauses, self._deliver_pause, idle))
        async with self._poster.in_use():
            await self._subscription.job.while_held(*jobs)
        self._delivery.settle(_MAILBOX, *Topic)  # Its failures are another sidecar's to show now.

    async def _tell(self, topic: Topic) -> None:
        await self._subscription.tell(topic, self._deliver, idle=partial(self._delivery.settle, topic))

    async def _deliver(self, notice: Notice) -> bool:
        data = payloads.data_of(notice, self._subscription, self._public_url)
        return await self._delivery.send(notice.topic, notice.key, payloads.TYPES[notice.topic], data)

    async def _deliver_pause(self, notice: PauseNotice) -> bool:
        return await self._delivery.send(_MAILBOX, notice.key, notice.kind, notice.data | {"url": self._public_url})
