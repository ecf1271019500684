"""A chain as someone sees it who is limited to some actors. A store knows an event's actor only from its line.

Events that are about no grant belong to the whole tenant, so they are for those who see all of it.
"""

from collections.abc import Iterator
from functools import lru_cache

import orjson

from sendlatch_sidecar.core.principal import Actors, matcher
from sendlatch_sidecar.store.interface import EventRow, Head, Store

#: How many events one page may look through. It bounds a call's time where nearly all are out of reach.
MAX_EXAMINED = 50_000
_AT_ONCE = 2000
# How far back a revision looks, and so how many of others' events change it once.
_STRETCH, _STEP_BACK = 1000, 100


def page(store: Store, tenant: str, actors: Actors, after: int, size: int) -> tuple[list[EventRow], int]:
    """Blocks. With the `after` of the next page, or 0 at the chain's end. A short page need not be the last."""
    found, matches = list[EventRow](), matcher(actors)
    for examined, row in enumerate(_following(store, tenant, after, size), 1):
        if (actor := _actor_of(row)) and matches(actor):
            found.append(row)
        if len(found) == size or examined == MAX_EXAMINED:
            return found, row.seq
    return found, 0


class Revisions:
    """Numbers that stand still while only others' grants change, and that are the same at every sidecar."""

    def __init__(self, store: Store) -> None:
        self._store = store
        #: Blocks.
        self.at = lru_cache(maxsize=1024)(self._last_change)

    def _last_change(self, tenant: str, head: Head, actors: Actors) -> int:
        start, matches = head.seq - head.seq % _STRETCH, matcher(actors)
        for end in range(head.seq, start, -_STEP_BACK):
            after = max(end - _STEP_BACK, start)
            for row in reversed(self._store.events(tenant, after, end - after)):
                # What happens to the whole tenant, such as a restore, may change any page.
                if not (actor := _actor_of(row)) or matches(actor):
                    return row.seq
        return start


def _following(store: Store, tenant: str, after: int, wanted: int) -> Iterator[EventRow]:
    limit = min(wanted, _AT_ONCE)
    while rows := store.events(tenant, after, limit):
        yield from rows
        if len(rows) < limit:
            return
        after, limit = rows[-1].seq, min(4 * limit, _AT_ONCE)


def _actor_of(row: EventRow) -> str | None:
    """Nothing says whose a damaged event is."""
    try:
        actor = orjson.loads(row.line)["actor"] if row.grant_id else None
    except (ValueError, KeyError, TypeError):
        return None
    return actor if isinstance(actor, str) else None
