"""Walks through all the grants that match a query."""

from dataclasses import replace

from sendlatch_sidecar.store.interface import GrantRow, Query, Store


class Pages:
    """Newest first. Grants may change between pages: each is seen at most once, and no older one is skipped."""

    def __init__(self, store: Store, query: Query, size: int) -> None:
        self._store, self._query, self._size = store, query, size
        self.ended = False

    def next(self) -> list[GrantRow]:
        """Blocks to read the next page, which is empty after the last."""
        rows = [] if self.ended else self._store.find(self._query, self._size)
        self.ended = len(rows) < self._size
        if rows:
            self._query = replace(self._query, before=rows[-1].id)
        return rows
