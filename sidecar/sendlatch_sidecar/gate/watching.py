"""Watch: grants as they change. A cursor is each tenant's place in its audit chain, which has no gaps."""

import asyncio
import zlib
from collections.abc import AsyncGenerator, Callable, Sequence
from urllib.parse import parse_qsl, urlencode

import orjson

from sendlatch.errors import Invalid, Unavailable
from sendlatch.v1.gate_pb2 import Filter, WatchRequest, WatchResponse
from sendlatch.v1.grant_pb2 import Grant
from sendlatch_sidecar.core.principal import READERS, Principal
from sendlatch_sidecar.gate.calls import Call
from sendlatch_sidecar.gate.reach import matches, queries
from sendlatch_sidecar.gate.reading import Reading
from sendlatch_sidecar.identity.directory import Directory
from sendlatch_sidecar.runtime.engine import Engine
from sendlatch_sidecar.store.interface import GrantRow, Store
from sendlatch_sidecar.store.paging import Pages

_PAGE = 200
# Lets changes gather, so that a busy tenant costs a watcher a read for many and not for each.
_PAUSE = 0.005
# In a cursor, beside the tenants. No tenant has this name.
_REACH = "_reach"


class Watching:
    def __init__(self, engine: Engine, reading: Reading, directory: Directory) -> None:
        self._directory = directory
        directory.listeners.append(engine.feed.wake_all)
        self._engine, self._store, self._reading = engine, engine.store, reading

    def responses(self, call: Call, message: WatchRequest) -> AsyncGenerator[WatchResponse, None]:
        """Ends only with an error. The next response is not read until the last has been sent."""
        return self._of_one(call, message.grant_id) if message.grant_id else self._of_many(call, message)

    async def _of_one(self, call: Call, grant_id: str) -> AsyncGenerator[WatchResponse, None]:
        with self._engine.feed.subscribe(call.principal.tenants, grant_id) as changed:
            last = None
            while True:
                record = await self._engine.run(call.ticket, self._reading.record(call, grant_id))
                if record != last:
                    yield WatchResponse(grants=[self._reading.view(record)])
                last = record
                await self._wait(call, changed)

    async def _of_many(self, call: Call, message: WatchRequest) -> AsyncGenerator[WatchResponse, None]:
        tenants = [query.tenant for query in queries(call.principal, message.filter)]
        with self._engine.feed.subscribe(tenants) as changed:
            known = self._engine.recoveries
            heads = await self._engine.work(self._store.heads)
            latest = {tenant: heads[tenant].seq if tenant in heads else 0 for tenant in tenants}
            places, numbers = _places(message.cursor)
            reach = _reach_of(call.principal)
            # A wider reach brings grants that have not changed since the cursor.
            from_the_start, resume = places.pop(_REACH, None) != reach.get(_REACH), message.cursor
            self._rewind(places, numbers)
            # A cursor from beyond the head is from before a restore, and says nothing about this store.
            if places.keys() != latest.keys() or any(places[tenant] > latest[tenant] for tenant in tenants):
                places, numbers = latest, {tenant: known[tenant][-1].number for tenant in tenants if tenant in known}
                from_the_start, resume = True, ""
            if from_the_start:
                for query in queries(call.principal, message.filter, only_live=True):
                    pages = Pages(self._store, query, _PAGE)
                    while not pages.ended:
                        if grants := await self._matching(call, message.filter, pages.next):
                            yield WatchResponse(grants=grants, cursor=resume)
            yield WatchResponse(cursor=_cursor(places | reach, numbers))

            while True:
                self._rewind(places, numbers)
                for tenant in tenants:
                    changes = _Changes(self._store, tenant, places[tenant])
                    while not changes.ended:
                        grants = await self._matching(call, message.filter, changes.next)
                        places[tenant] = changes.place
                        if grants:
                            yield WatchResponse(grants=grants, cursor=_cursor(places | reach, numbers))
                await asyncio.sleep(_PAUSE)
                await self._wait(call, changed)

    def _rewind(self, places: dict[str, int], numbers: dict[str, int]) -> None:
        """Goes back to the start of each recovery since the last that these places allow for."""
        for tenant in places:
            for recovered in self._engine.recoveries.get(tenant, ()):
                if recovered.number > numbers.get(tenant, 0):
                    places[tenant], numbers[tenant] = min(places[tenant], recovered.seq), recovered.number

    async def _matching(self, call: Call, wanted: Filter, read: Callable[[], Sequence[GrantRow]]) -> list[Grant]:
        records = await self._engine.run(call.ticket, self._reading.current(call, read))
        return [self._reading.view(record) for record in records if matches(wanted, record)]

    async def _wait(self, call: Call, changed: asyncio.Event) -> None:
        if not self._engine.feed.stopped:
            await changed.wait()
            changed.clear()
        if self._engine.feed.stopped:
            raise Unavailable("The sidecar is stopping. Watch again from your cursor.")
        self.check_rights(call)

    def check_rights(self, call: Call) -> None:
        """A watch lasts only as long as the rights that it began with."""
        if self._directory.identify(call.proof).principal != call.principal:
            raise Unavailable("This token's rights have changed. Watch again.")


class _Changes:
    """The grants that a tenant's events have changed since a place in its chain, a page at a time."""

    def __init__(self, store: Store, tenant: str, place: int) -> None:
        self._store, self._tenant, self.place = store, tenant, place
        self.ended = False

    def next(self) -> list[GrantRow]:
        events = self._store.events(self._tenant, self.place, _PAGE)
        self.place, self.ended = events[-1].seq if events else self.place, len(events) < _PAGE
        # A denial changes nothing, and would set a worker that consumes what it sees going round.
        order = {event.grant_id: event.seq for event in events if orjson.loads(event.line)["kind"] != "denied"}
        return sorted(self._store.grants(order), key=lambda row: order[row.id]) if order else []


def _reach_of(who: Principal) -> dict[str, int]:
    limits = who.limits(*READERS)
    return {_REACH: zlib.crc32(repr(sorted(limits.items())).encode())} if limits else {}


def _cursor(places: dict[str, int], numbers: dict[str, int]) -> str:
    return urlencode(places | {tenant: f"{places[tenant]}.{number}" for tenant, number in numbers.items()})


def _places(cursor: str) -> tuple[dict[str, int], dict[str, int]]:
    """Each tenant's place, and the number of the last recovery before it if there was one."""
    try:
        parts = {tenant: value.partition(".") for tenant, value in parse_qsl(cursor, strict_parsing=True)}
        places = {tenant: abs(int(seq)) for tenant, (seq, _, _) in parts.items()}
        return places, {tenant: int(number) for tenant, (_, dot, number) in parts.items() if dot}
    except ValueError:
        raise Invalid("cursor: pass the cursor of an earlier response.") from None
