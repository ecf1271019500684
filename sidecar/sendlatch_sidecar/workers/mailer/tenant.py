"""One tenant's mailers. They share one watch, and one record of their pauses."""

import asyncio
import time
from contextlib import suppress
from functools import partial

from sendlatch.errors import Forbidden
from sendlatch.v1.gate_pb2 import WatchResponse
from sendlatch_sidecar.config.schema import Tenant
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.spans import SECOND
from sendlatch_sidecar.core.terms import Times
from sendlatch_sidecar.gate import Gate
from sendlatch_sidecar.gate.pauses import Pause, Pauses
from sendlatch_sidecar.identity.directory import Directory
from sendlatch_sidecar.runtime.engine import Engine
from sendlatch_sidecar.workers.mailer.gate_client import NAME, GateClient
from sendlatch_sidecar.workers.mailer.mailer import Mailer
from sendlatch_sidecar.workers.mailer.rate import recent_tries

_RENEW_SECONDS = 15
_ABANDONED_SECONDS = 3 * _RENEW_SECONDS
# A mailer with emails waiting is in no hurry for news, and a watch that reads many changes at once costs far less.
_GATHER_SECONDS, _MANY = 0.1, 100


class TenantMailers:
    def __init__(
        self, name: str, tenant: Tenant, times: Times, gate: Gate, directory: Directory, engine: Engine, pauses: Pauses
    ) -> None:
        self.name, self._mailboxes, self._engine, self._pauses = name, tenant.mailboxes, engine, pauses
        self._client = GateClient(name, gate, directory, times.lease / SECOND)
        self._mailers = {
            mail.label: Mailer(name, mail, self._client, engine.health, self._on_pause, self._now)
            for mail in tenant.mail
            if mail.url
        }
        self._unrecorded: dict[str, Pause | None] = {}
        self._changed = asyncio.Event()
        self._restored = self._caught_up = False

    @property
    def paused(self) -> bool:
        return any(mailer.pause for mailer in self._mailers.values())

    def _now(self) -> float:
        return self._engine.committer.clock.estimate() / SECOND

    def start(self) -> None:
        supervisor = self._engine.supervisor
        supervisor.every(0.05, f"mailer {self.name} watcher", self._watch, endless=True)
        supervisor.every(0, f"mailer {self.name} pauses", self._keep_recorded)
        supervisor.every(1, f"mailer {self.name} check", self._check)

    def finish(self) -> None:
        for mailer in self._mailers.values():
            mailer.finish()

    async def stop(self, recall_after: float, timeout: float) -> None:
        await asyncio.gather(*(mailer.stop(recall_after, timeout) for mailer in self._mailers.values()))

    async def _watch(self) -> None:
        if not self._restored:
            await self._restore()
        await self._client.watch(self._on_response)

    async def _restore(self) -> None:
        """Takes up what a restart must not forget: the pauses, and the tries of the last minute."""
        pauses, ages = await self._pauses.of(self.name), {}
        for label, mailer in self._mailers.items():
            if mailer.rate:
                wanted = partial(self._is_for, mailer)
                ages[mailer.rate] = await self._engine.work(recent_tries, self._engine.store, self.name, NAME, wanted)
            if label in pauses:
                mailer.inherit(pauses[label])
        for rate, found in ages.items():
            for age in found:
                rate.count(time.monotonic() - age)
        self._restored = True

    def _is_for(self, mailer: Mailer, record: Record) -> bool:
        return self._mailboxes.sends(mailer.mail, record.summary.sender, record.actor)

    async def _on_response(self, response: WatchResponse) -> None:
        for grant in response.grants:
            with suppress(Forbidden):
                if mailer := self._mailers.get(self._mailboxes.choose(grant.summary.sender, grant.actor).label):
                    mailer.track(grant)
        # Not before all the live grants are known, so that the oldest goes first.
        self._caught_up |= bool(response.cursor)
        self._dispatch()
        if self._caught_up and len(response.grants) < _MANY and any(mailer.busy for mailer in self._mailers.values()):
            await asyncio.sleep(_GATHER_SECONDS)

    def _dispatch(self) -> None:
        for mailer in self._mailers.values() if self._caught_up else ():
            mailer.dispatch()

    async def _check(self) -> None:
        self._dispatch()
        for mailer in self._mailers.values():
            mailer.check()

    def _on_pause(self, mailer: Mailer) -> None:
        self._unrecorded[mailer.mail.label] = mailer.pause
        self._changed.set()

    async def _keep_recorded(self) -> None:
        if not self._unrecorded:
            with suppress(TimeoutError):
                async with asyncio.timeout(_RENEW_SECONDS):
                    await self._changed.wait()
        self._changed.clear()
        await self._adopt_abandoned()
        lasting = {label: mailer.pause for label, mailer in self._mailers.items() if mailer.pause}
        if changes := self._unrecorded | lasting:
            await self._pauses.change(self.name, changes)
            self._unrecorded = {label: now for label, now in self._unrecorded.items() if changes.get(label, 0) != now}
            self._engine.feed.wake(self.name, ())  # For the notifiers.

    async def _adopt_abandoned(self) -> None:
        """Nobody else would end the pause of a sidecar that has stopped for good."""
        for label, pause in (await self._pauses.of(self.name)).items():
            mailer, is_abandoned = self._mailers.get(label), time.time() - pause.renewed > _ABANDONED_SECONDS
            if is_abandoned and mailer and not mailer.pause and label not in self._unrecorded:
                mailer.inherit(pause)
