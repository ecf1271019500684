"""Follows the audit chain from a cursor in the store, and makes notices of what it finds."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import NamedTuple, Protocol

import orjson

from sendlatch_sidecar.audit.lineage import Recovered
from sendlatch_sidecar.core.spans import FOREVER, SECOND
from sendlatch_sidecar.core.states import NAMES
from sendlatch_sidecar.gate.news import events
from sendlatch_sidecar.gate.news.audience import PAGE, Audience
from sendlatch_sidecar.gate.news.notices import Item, Notice, Outcome, Topic
from sendlatch_sidecar.runtime.shared import SharedState

#: Gives False if the notice was not taken. It is then offered again at once, so wait before you say that.
Deliver = Callable[[Notice], Awaitable[bool]]

MAX_OUTCOMES = 100
MAX_OUTCOME_BYTES = 40 * 1024
_MAX_BURST_SECONDS = 60
# After a change, so that a busy tenant wakes a follower only a few times a second.
_SETTLE_SECONDS = 0.25


class Cursor(NamedTuple):
    #: All up to here has been told.
    seq: int
    #: The end of a notice that may have been delivered. A repeat covers the same events, under the same key.
    sending: int = 0
    #: The number of the last recovery that it was saved after. None if that is not known.
    recovery: int | None = None

    @classmethod
    def parse(cls, stored: str) -> "Cursor":
        return cls(*map(int, stored.split()))

    def __str__(self) -> str:
        return " ".join(str(part) for part in self if part is not None)

    def after(self, recoveries: Sequence[Recovered]) -> "Cursor":
        """It may have been saved from a part of the chain that a recovery has since found gone."""
        if self.recovery is None:
            return self._replace(recovery=recoveries[-1].number if recoveries else 0)
        missed = [one for one in recoveries if one.number > self.recovery]
        return Cursor(min(self.seq, *(one.seq for one in missed)), 0, missed[-1].number) if missed else self

    @property
    def key(self) -> str:
        """After a recovery, the same numbers are those of other events."""
        return "_".join(str(part) for part in (self.seq, self.sending, self.recovery or None) if part is not None)


class Found(NamedTuple):
    end: int
    items: Sequence[Item] = ()
    outcomes: Sequence[Outcome] = ()
    #: It stopped short of the end of the chain.
    more: bool = False


class Reader(Protocol):
    async def read(self, after: int, until: int) -> Found:
        """What there is to tell, up to `until`, or else up to where one notice should end."""


class Digests:
    """Reads until a burst is over, and leaves out what has been dealt with meanwhile."""

    def __init__(self, topic: Topic, audience: Audience, gather: int) -> None:
        self._audience, self._gather, self._is_quorum = audience, gather / SECOND, topic is Topic.QUORUM

    async def read(self, after: int, until: int) -> Found:
        end, news = await self._burst(after, until)
        items = []
        async for row, record in self._audience.grants(news):
            if NAMES[row.state] == news[row.id]["state"]:
                item = self._audience.item(row, record)
                if not self._is_quorum or events.needs_one_more(news[row.id], record, item):
                    items.append(item)
        return Found(end, items)

    async def _burst(self, seq: int, until: int) -> tuple[int, dict[str, events.Event]]:
        is_news = events.is_vote_short_of_quorum if self._is_quorum else events.news_of
        news: dict[str, events.Event] = {}
        began = latest = time.monotonic()
        while True:
            heard, seq, is_full = await self._audience.events(seq, until)
            if found := {one.event["grant"]: one.event for one in heard if is_news(one.event)}:
                news |= {grant: {"state": event["state"], "by": event["by"]} for grant, event in found.items()}
                latest = time.monotonic()
            if not is_full:
                left = min(latest + self._gather, began + _MAX_BURST_SECONDS) - time.monotonic()
                if until or not news or left <= 0:
                    return seq, news
                await asyncio.sleep(left)


class Outcomes:
    """Reads as many as one notice may hold, and leaves out none."""

    def __init__(self, audience: Audience, wanted: Collection[str]) -> None:
        self._audience, self._wanted = audience, wanted

    async def read(self, after: int, until: int) -> Found:
        while True:
            heard, end, is_full = await self._audience.events(after, until)
            wanted = [one for one in heard if events.outcome_of(one.event) in self._wanted]
            if wanted or not is_full:
                break
            after = end
        if len(wanted) > MAX_OUTCOMES:
            wanted, end, is_full = wanted[:MAX_OUTCOMES], wanted[MAX_OUTCOMES].seq - 1, True
        records = {row.id: one async for row, one in self._audience.grants({one.event["grant"] for one in wanted})}
        outcomes: list[Outcome] = []
        size = 0
        for seq, line, event in wanted:
            if event["grant"] in records and (outcome := events.outcome_in(line, event, records[event["grant"]])):
                size += len(orjson.dumps(outcome._asdict()))
                if outcomes and size > MAX_OUTCOME_BYTES:
                    return Found(seq - 1, outcomes=outcomes)
                outcomes.append(outcome)
        return Found(end, outcomes=outcomes, more=is_full)


class Follower:
    def __init__(self, topic: Topic, name: str, reader: Reader, audience: Audience, shared: SharedState) -> None:
        self._topic, self._name, self._reader = topic, name, reader
        self._engine, self._tenant, self._shared = audience.engine, audience.tenant, shared
        self._prefix = "" if topic is Topic.ATTENTION else f"{topic}_"

    async def run(self, deliver: Deliver, idle: Callable[[], None]) -> None:
        cursor = saved = Cursor.parse(await self._shared.get(self._name) or "0")
        with self._engine.feed.subscribe([self._tenant]) as changed:
            while True:
                changed.clear()
                cursor = self._checked(cursor)
                found = await self._reader.read(cursor.seq, cursor.sending)
                if self._checked(cursor) != cursor:
                    continue
                was_repeat, has_news = bool(cursor.sending), bool(found.items or found.outcomes)
                if has_news:
                    cursor = cursor._replace(sending=found.end)
                    if cursor != saved:
                        saved = await self._save(cursor)
                    if not await deliver(Notice(self._topic, self._prefix + cursor.key, found.items, found.outcomes)):
                        continue
                cursor = cursor._replace(seq=found.end, sending=0)
                # Reading again what held no news costs less than a write for each change.
                if saved.sending or cursor.recovery != saved.recovery or cursor.seq - saved.seq >= PAGE:
                    saved = await self._save(cursor)
                if not (has_news or was_repeat or found.more):
                    idle()
                    await changed.wait()
                    await asyncio.sleep(_SETTLE_SECONDS)

    def _checked(self, cursor: Cursor) -> Cursor:
        return cursor.after(self._engine.recoveries.get(self._tenant, ()))

    async def _save(self, cursor: Cursor) -> Cursor:
        await self._shared.put(self._name, str(cursor), FOREVER)
        return cursor
