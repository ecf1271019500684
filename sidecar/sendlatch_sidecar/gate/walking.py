"""Walks back through the grants that may have to do with a period, in steps short enough to hold up nobody."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from sendlatch.errors import Invalid
from sendlatch.v1 import gate_pb2 as pb
from sendlatch_sidecar.core.spans import FOREVER, HOUR
from sendlatch_sidecar.gate import searching
from sendlatch_sidecar.gate.ids import END_OF_TIME, id_at, time_of
from sendlatch_sidecar.runtime.records import record_in
from sendlatch_sidecar.store.interface import GrantRow, Query, Store


class Period(NamedTuple):
    since: int
    until: int

    @classmethod
    def of(cls, message: pb.Period) -> "Period":
        try:
            since = message.since.ToMicroseconds()
            until = message.until.ToMicroseconds() if message.HasField("until") else FOREVER
        except ValueError as error:
            raise Invalid(f"period: {error}") from None
        if message.HasField("since") and until < since:
            raise Invalid("period: `until` is before `since`.")
        return cls(max(since, 0), max(until, 0))

    def holds(self, time: int) -> bool:
        return self.since <= time < self.until


class Walk:
    """Passes over what was requested after the period, or last changed before it. The caller checks the rest."""

    def __init__(self, store: Store, queries: Sequence[Query], period: Period, before: str, search: str = "") -> None:
        self._store, self._queries, self._period, self._search = store, queries, period, search
        #: Where the next step starts, as a page token.
        self.before = before
        self.ended = not queries

    def step(self, size: int) -> list[GrantRow]:
        """Blocks to read up to `size` more grants, newest first."""
        since = self._period.since
        if not self.before and self._period.until < END_OF_TIME:
            self.before = max(map(self._past_the_period, self._queries))
        # Of the grants from before the period, few were still under way in it, and the store finds those faster.
        changed_since = since if "" < self.before <= id_at(since) else 0
        queries = (replace(query, before=self.before, changed_since=changed_since) for query in self._queries)
        found = [row for query in queries for row in searching.find(self._store, query, self._search, size)]
        rows = sorted(found, reverse=True)[:size]
        self.ended = len(rows) < size
        if rows:
            self.before = rows[-1].id
        return [row for row in rows if row.changed_at >= since]

    def _past_the_period(self, query: Query) -> str:
        """An id above all that were requested by its end.

        Ids go by a sidecar's clock and times by the store's, so a bound is taken only once a grant bears it out.
        """
        until = self._period.until

        def newest_below(time: int) -> GrantRow | None:
            return next(iter(self._store.find(Query(query.tenant, before=id_at(time)), 1)), None)

        def is_past(time: int) -> bool:
            record = (row := newest_below(time)) and record_in(row)
            return bool(record and record.created_at >= until)

        newest = newest_below(END_OF_TIME)
        end = time_of(newest.id) + 1 if newest else 0
        times = range(until + HOUR, end, HOUR)
        at = bisect_left(times, True, key=is_past)
        return id_at(times[at] if at < len(times) else end)
