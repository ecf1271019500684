"""Bounds the connections, so that neither strangers nor one agent can keep the others out."""

from collections import Counter
from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Connections(Generic[T]):
    def __init__(self, limit: int) -> None:
        self._limit = limit
        #: Oldest first, each with who has logged in on it.
        self.open: dict[T, Hashable | None] = {}
        self._counts = Counter[Hashable]()

    def add(self, connection: T) -> T | None:
        """Gives the one that must go to make room: the oldest that has not logged in, which may be the new one."""
        self.open[connection] = None
        if len(self.open) <= self._limit:
            return None
        return next(one for one, who in self.open.items() if who is None)

    def log_in(self, connection: T, who: Hashable) -> bool:
        """One principal may have half of them."""
        self.log_out(connection)
        if connection not in self.open or 2 * self._counts[who] >= self._limit:
            return False
        self.open[connection] = who
        self._counts[who] += 1
        return True

    def log_out(self, connection: T) -> None:
        if (who := self.open.get(connection)) is not None:
            self.open[connection] = None
            self._counts -= Counter([who])

    def remove(self, connection: T) -> None:
        self.log_out(connection)
        self.open.pop(connection, None)
