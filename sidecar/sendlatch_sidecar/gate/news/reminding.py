"""Sleeps until a reminder is due, and makes it of what is still waiting then."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from sendlatch_sidecar.core.spans import FOREVER, HOUR, SECOND
from sendlatch_sidecar.core.states import PENDING, UNCERTAIN
from sendlatch_sidecar.core.unit import plausible
from sendlatch_sidecar.gate.news.audience import Audience
from sendlatch_sidecar.gate.news.following import Deliver
from sendlatch_sidecar.gate.news.notices import Item, Notice, Topic
from sendlatch_sidecar.gate.news.reminders import Schedule, wait_of
from sendlatch_sidecar.runtime.shared import SharedState

# Timers know nothing of a jump of the store's clock, so this often it is looked at, from memory.
_GLANCE_SECONDS = 4
_SETTLE_SECONDS = 1
# Of all that waits, in the time from one reminder to the next, or in an hour.
_MAX_SURVEYS = 50


class Reminding:
    """The store holds the schedule's two times, and when a reminder was made that may have been delivered."""

    def __init__(self, name: str, every: int, lifetime: int, audience: Audience, shared: SharedState) -> None:
        self._name, self._every, self._lifetime = name, every, lifetime
        self._audience, self._engine, self._shared = audience, audience.engine, shared

    async def run(self, deliver: Deliver, idle: Callable[[], None]) -> None:
        with self._engine.feed.subscribe([self._audience.tenant]) as changed:
            while True:
                await self._round(deliver, idle, changed)

    async def _round(self, deliver: Deliver, idle: Callable[[], None], changed: asyncio.Event) -> None:
        reminded_at, warned_at, sending = map(int, (await self._shared.get(self._name) or "0 0 0").split())
        stored, seq = Schedule(self._every, reminded_at, warned_at), await self._audience.head()
        if not (now := await self._now()):
            await asyncio.sleep(_GLANCE_SECONDS)
            return
        upsets = self._upsets()
        schedule, made_at = stored.corrected(now), min(sending, now) or now
        due, items = await self._survey(schedule, made_at, now)
        if items and (sending or due <= now):
            if not sending or schedule != stored:
                await self._save(schedule, sending or now)
            if await deliver(Notice(Topic.REMINDER, f"reminder_{sending or now}", items)):
                await self._save(Schedule(self._every, await self._now() or now, made_at))
        elif sending or schedule != stored:
            await self._save(schedule)
        else:
            idle()
            # Or each grant that is decided just before it is due would cost a survey of all the rest.
            earliest = now + min(self._every, self._lifetime, HOUR) // _MAX_SURVEYS
            while self._upsets() == upsets and (left := self._seconds_until(max(due, earliest))) > 0:
                with suppress(TimeoutError):
                    async with asyncio.timeout(None if due == FOREVER else min(left, _GLANCE_SECONDS)):
                        await changed.wait()
                    await asyncio.sleep(min(left, self._every / SECOND / 8, _SETTLE_SECONDS))
                    changed.clear()
                    seq, sooner = await self._first_due_after(seq, schedule)
                    due = min(due, sooner)

    def _seconds_until(self, time: int) -> float:
        return (time - self._engine.committer.clock.estimate()) / SECOND

    def _upsets(self) -> object:
        """It changes when the clock jumps or the store is restored, after which all must be read again."""
        return self._engine.committer.clock.state.steps, self._engine.recoveries

    async def _survey(self, schedule: Schedule, made_at: int, now: int) -> tuple[int, list[Item]]:
        """When the first grant is due, and those that a reminder would name, the most pressing first."""
        due, items = FOREVER, []
        async for row, record in self._audience.waiting():
            wait = wait_of(row, record, self._lifetime)
            if 0 < wait.expires_at <= now:
                continue
            due = min(due, schedule.due(wait, now))
            if schedule.covers(wait, made_at, now):
                expiring, due_to_go = schedule.is_expiring(wait, made_at), schedule.is_due_to_go(wait, made_at)
                items.append(self._audience.item(row, record)._replace(expiring=expiring, due=due_to_go))
        return due, sorted(items, key=lambda item: (not item.expiring, not item.due, item.expires_at, item.id))

    async def _first_due_after(self, seq: int, schedule: Schedule) -> tuple[int, int]:
        """Reads only what has changed. Gives where the chain now ends, and when the first of those grants is due."""
        due, is_full = FOREVER, True
        while is_full:
            heard, seq, is_full = await self._audience.events(seq)
            ids = {one.event["grant"] for one in heard if one.event.get("state") in ("PENDING", "UNCERTAIN")}
            now = self._engine.committer.clock.estimate()
            async for row, record in self._audience.grants(ids):
                if row.state in (PENDING, UNCERTAIN):
                    due = min(due, schedule.due(wait_of(row, record, self._lifetime), now))
        return seq, due

    async def _now(self) -> int:
        """Zero while the clock cannot be right."""
        return await self._engine.work(self._read_clock)

    def _read_clock(self) -> int:
        self._engine.committer.clock.observe(now := self._engine.store.now())
        return plausible(now)

    async def _save(self, schedule: Schedule, sending: int = 0) -> None:
        await self._shared.put(self._name, f"{schedule.reminded_at} {schedule.warned_at} {sending}", FOREVER)
