"""What a front end needs to keep messages about grants true. It reads as a viewer of one subscription's actors."""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, Collection, Sequence
from typing import NamedTuple

import orjson

from sendlatch.errors import Busy, NotFound, SendlatchError, Unavailable
from sendlatch.v1.gate_pb2 import Filter
from sendlatch.v1.grant_pb2 import Grant
from sendlatch_sidecar.core import states
from sendlatch_sidecar.core.principal import Principal, Right, Role
from sendlatch_sidecar.core.spans import SECOND
from sendlatch_sidecar.gate.calls import Call, Calls
from sendlatch_sidecar.gate.campaigns import Campaigns
from sendlatch_sidecar.gate.news.audience import PAGE
from sendlatch_sidecar.gate.news.events import Event, event_in, news_of
from sendlatch_sidecar.gate.news.subscription import Subscription
from sendlatch_sidecar.gate.pressing import place_note
from sendlatch_sidecar.gate.reading import Reading
from sendlatch_sidecar.identity.credentials import Token
from sendlatch_sidecar.identity.directory import Directory
from sendlatch_sidecar.review import brief
from sendlatch_sidecar.review.meanwhile import NEEDS_EVENTS
from sendlatch_sidecar.runtime.plans import Plan, work
from sendlatch_sidecar.store.interface import GrantRow, Query
from sendlatch_sidecar.store.paging import Pages

# After a change, so that a busy tenant wakes a mirror only a few times a second.
_SETTLE_SECONDS = 0.2
# It outlasts a hand-over between sidecars, and ends soon after the last of them has stopped showing grants there.
_PLACE_SECONDS = 60


class Waiting(NamedTuple):
    id: str
    actor: str
    task: str


class Changes(NamedTuple):
    #: Any grant may have changed, and `waiting` has all that are pending.
    is_fresh_start: bool
    #: The actor of each grant that an event has named, by id.
    touched: dict[str, str]
    #: Those of them that are pending now.
    waiting: list[Waiting]
    #: The suppression list has changed. That can flag or clear any draft, and no event names those.
    is_list_changed: bool = False


class Shown(NamedTuple):
    grant: Grant
    brief: brief.Brief
    standing: str
    #: The last of the edits that have replaced it, without its email.
    edit: Grant | None


class Mirror:
    def __init__(
        self, subscription: Subscription, directory: Directory, calls: Calls, reading: Reading, campaigns: Campaigns
    ) -> None:
        audience = subscription.audience
        self._audience, self._calls, self._reading, self._campaigns = audience, calls, reading, campaigns
        self._engine, self._store, self._tenant = audience.engine, reading.store, audience.tenant
        self._viewer = Principal("sendlatch:mirror", (Right(Role.VIEWER, (self._tenant,), audience.actors),))
        self._token = Token(directory.issue(self._viewer))
        #: The place in the audit chain that `changes` has reached.
        self.seq = 0

    async def show_in(self, place: str) -> None:
        """Lets presses from there decide its grants for a while. Repeat it after a restore, which can undo it."""
        note, actors = place_note(self._tenant, place), orjson.dumps(self._audience.actors).decode()
        await self._engine.committer.write(self._store.put_note, note, actors, _PLACE_SECONDS * SECOND)

    async def keep_showing_in(self, place: str) -> None:
        while True:
            await asyncio.sleep(_PLACE_SECONDS / 6)
            await self.show_in(place)

    async def changes(self) -> AsyncGenerator[Changes, None]:
        """Starts afresh at first and after each restore, so there is no cursor to keep."""
        with self._engine.feed.subscribe([self._tenant]) as changed:
            while True:
                recoveries = self._engine.recoveries.get(self._tenant)
                self.seq = await self._audience.head()
                yield Changes(True, {}, _pending([row async for row, _ in self._audience.waiting()]))
                while self._engine.recoveries.get(self._tenant) == recoveries:
                    changed.clear()
                    heard, self.seq, is_full = await self._audience.events(after := self.seq)
                    if self.seq > after and await self._engine.work(self._is_list_changed, after):
                        yield Changes(False, {}, [], is_list_changed=True)
                    if events := {one.event["grant"]: one.event for one in heard}:
                        pending = [grant for grant, event in events.items() if event.get("state") == "PENDING"]
                        rows = [row async for row, _ in self._audience.grants(pending)]
                        yield Changes(False, {grant: event["actor"] for grant, event in events.items()}, _pending(rows))
                    if not is_full:
                        await changed.wait()
                        await asyncio.sleep(_SETTLE_SECONDS)

    async def grants(self, ids: Collection[str]) -> dict[str, Grant]:
        """Without their emails. One that is gone, damaged or out of reach is left out."""
        found = self._audience.grants(ids)
        return {row.id: self._reading.view(record) async for row, record in found if self._viewer.reaches(record)}

    async def show(self, grant_id: str) -> Shown | None:
        if not (grant := (await self.grants([grant_id])).get(grant_id)):
            return None
        with self._calls.admitted("Mirror", self._token) as call:
            if not (shown := await self._engine.run(call.ticket, self._show(call, grant))):
                return None
        while (edit := (shown.edit or shown.grant).superseded_by) and (found := await self.grants([edit])):
            shown = shown._replace(edit=found[edit])
        return shown

    async def campaigns(self, actor: str, task: str) -> list[list[str]]:
        """The pending drafts of each of a task's campaigns, as the page groups them."""
        wanted = Filter(tenant=self._tenant, actor=actor, task=task, states=[states.PENDING])
        with self._calls.admitted("Mirror", self._token) as call:
            return await self._campaigns.members(call, wanted)

    async def tally(self, wanted: Filter, first: str, last: str, besides: Collection[str]) -> Counter[int]:
        """By state, the grants that match and have ids from `first` to `last`."""
        query = Query(self._tenant, (), wanted.actor, wanted.task, states=[*wanted.states], before=f"{last}0")
        pages, counts = Pages(self._store, query, PAGE), Counter[int]()
        while rows := await self._engine.work(pages.next):
            counts.update(row.state for row in rows if row.id >= first and row.id not in besides)
            if rows[-1].id <= first:
                break
        return counts

    async def returns(self, ids: Collection[str]) -> dict[str, int]:
        """For those that have come back to review since they were requested, the `seq` at which they last did."""
        changed = [grant.id for grant in (await self.grants(ids)).values() if grant.update_time != grant.create_time]

        def read() -> dict[str, int]:
            histories = ((grant_id, event) for grant_id in changed for event in self._events(grant_id))
            later = ((grant_id, event) for grant_id, event in histories if event["kind"] != "requested")
            return {grant_id: event["seq"] for grant_id, event in later if news_of(event) == "PENDING"}

        return await self._engine.work(read)

    def _is_list_changed(self, after: int) -> bool:
        """An event that only quotes the word costs no more than a needless look at the messages."""
        return any(b'suppressed"' in row.line for row in self._store.events(self._tenant, after, self.seq - after))

    def _show(self, call: Call, grant: Grant) -> Plan[Shown | None]:
        try:
            grant = yield from self._reading.show(call, grant.id)
            shown = yield from work(brief.brief, grant)
        except (Unavailable, Busy):
            raise
        except NotFound:
            return None
        except SendlatchError:  # One damaged email must not hold up the rest.
            shown = brief.Brief([], ["It cannot be read here."])
        grant.ClearField("action")
        events = (yield from work(self._events, grant.id)) if grant.state in NEEDS_EVENTS else []
        return Shown(grant, shown, brief.standing(grant, [dict(event) for event in events]), None)

    def _events(self, grant_id: str) -> list[Event]:
        return [*filter(None, map(event_in, self._store.events(self._tenant, 0, 5000, grant_id)))]


def _pending(rows: Sequence[GrantRow]) -> list[Waiting]:
    return sorted(Waiting(row.id, row.actor, row.task) for row in rows if row.state == states.PENDING)
