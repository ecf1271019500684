"""The part of a tenant's chain and grants that one subscriber may hear of."""

from collections.abc import AsyncIterator, Collection, Sequence
from itertools import islice
from typing import NamedTuple

from sendlatch_sidecar.core.principal import EVERY_ACTOR, Actors, matcher
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.states import PENDING, UNCERTAIN
from sendlatch_sidecar.gate.authority import Authority
from sendlatch_sidecar.gate.news.events import Event, event_in, item_of
from sendlatch_sidecar.gate.news.notices import Item
from sendlatch_sidecar.runtime.engine import Engine
from sendlatch_sidecar.runtime.records import record_in
from sendlatch_sidecar.store.interface import GrantRow, Query
from sendlatch_sidecar.store.paging import Pages

PAGE = 1000


class Heard(NamedTuple):
    seq: int
    line: bytes
    event: Event


class Stretch(NamedTuple):
    """A part of the chain."""

    events: Sequence[Heard]
    end: int
    #: More may follow it already.
    is_full: bool


class Audience:
    def __init__(self, tenant: str, actors: Actors, engine: Engine, authority: Authority) -> None:
        self.tenant, self.actors, self.engine = tenant, actors, engine
        self._store, self._authority, self._matches = engine.store, authority, matcher(actors)

    async def head(self) -> int:
        head = (await self.engine.work(self._store.heads)).get(self.tenant)
        return head.seq if head else 0

    async def events(self, after: int, until: int = 0) -> Stretch:
        return await self.engine.work(self._events, after, min(PAGE, until - after) if until else PAGE)

    async def grants(self, ids: Collection[str]) -> AsyncIterator[tuple[GrantRow, Record]]:
        rest = iter(sorted(ids))
        while page := list(islice(rest, PAGE)):
            for found in await self.engine.work(lambda: _parsed(sorted(self._store.grants(page)))):
                yield found

    async def waiting(self) -> AsyncIterator[tuple[GrantRow, Record]]:
        """Those that wait on a person. The store finds them by its index of states, however many others it has."""
        actors = () if self.actors == EVERY_ACTOR else self.actors
        pages = Pages(self._store, Query(self.tenant, actors, states=(PENDING, UNCERTAIN)), PAGE)
        while not pages.ended:
            for found in await self.engine.work(lambda: _parsed(pages.next())):
                yield found

    def item(self, row: GrantRow, record: Record) -> Item:
        return item_of(row, record, self._authority.over(self.tenant).in_force)

    def _events(self, after: int, limit: int) -> Stretch:
        rows = self._store.events(self.tenant, after, limit)
        read = (Heard(row.seq, row.line, event) for row in rows if (event := event_in(row)))
        heard = [one for one in read if self._matches(one.event["actor"])]
        return Stretch(heard, rows[-1].seq if rows else after, len(rows) == PAGE)


def _parsed(rows: Sequence[GrantRow]) -> list[tuple[GrantRow, Record]]:
    return [(row, record_in(row) or _all_that_is_known(row)) for row in rows]


def _all_that_is_known(damaged: GrantRow) -> Record:
    return Record(id=damaged.id, actor=damaged.actor, task=damaged.task, created_at=damaged.changed_at, recovered=True)
