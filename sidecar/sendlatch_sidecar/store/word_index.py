"""The word index in SQL, for both databases. A subclass supplies the full-text index itself.

A request saves a grant's `words`, and a trigger queues it in `unindexed`. Later it moves to `indexed`, with many
others. A search reads the queue first and the index second, so it cannot miss a grant that is moving.

A full-text index cannot give grants in order of id. So they are indexed in blocks, each with a term of its own and
a known range of ids, and a search goes through the blocks only until its page is full.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar

from sendlatch_sidecar.store.connections import Connection
from sendlatch_sidecar.store.interface import GrantRow, Query
from sendlatch_sidecar.store.sql import SqlStore, containing, newest_ids, select_among, where
from sendlatch_sidecar.store.terms import Terms

#: Part of schema 2. Triggers on `searches` do the queueing and the purging.
TABLES = [
    "CREATE TABLE words (grant_id {name} PRIMARY KEY, words TEXT NOT NULL)",
    "CREATE TABLE unindexed (grant_id {name} PRIMARY KEY) {narrow}",
    "CREATE TABLE blocks (block BIGINT PRIMARY KEY, size BIGINT NOT NULL, lowest {name}, highest {name}) {narrow}",
    "CREATE TABLE indexing (digest_key TEXT NOT NULL, unqueued_before {name})",
]
#: Saving a grant's search fields and words fills these again, so a copy of the store leaves them out.
DERIVED_TABLES = frozenset({"unindexed", "blocks", "indexing", "indexed_terms"})
ON_PURGE = " ".join(
    f"DELETE FROM {table} WHERE grant_id = old.grant_id;" for table in ("words", "unindexed", "indexed_terms")
)
#: Takes a random key. The grants that exist are queued later, a few at a time.
START = "INSERT INTO indexing SELECT {}, coalesce(max(grant_id) || '~', '') FROM searches"

BLOCK = 2048
_MAX_BLOCKS_AT_ONCE = 32
_MAX_CHECKED_AT_ONCE = 256
# More than the 10,000 that one agent may have pending by default.
_MAX_IN_RARE_STATES = 12_000
_MAX_LOT = 128
_MAX_LOT_CHARACTERS = 48 * 1024


class SqlWordIndex(ABC):
    #: Ends a SELECT from `searches`, to keep those rows from being purged until the commit.
    keeping: ClassVar[str] = ""

    def __init__(self, store: SqlStore) -> None:
        self._store = store

    @abstractmethod
    def insert(self, db: Connection, rows: Sequence[tuple[str, str]]) -> None:
        """Adds grant ids to `indexed_terms`, each with its terms between spaces."""

    @abstractmethod
    def having(self, db: Connection, needed: Sequence[Sequence[str]], limit: int) -> list[str]:
        """The ids of any grants that have a term of each list. Terms are of ASCII letters and digits."""

    def find(self, query: Query, phrases: Sequence[str], limit: int) -> list[GrantRow]:
        with self._store.reading() as db:
            ((key, unqueued_before),) = db.run("SELECT digest_key, unqueued_before FROM indexing")
        ids = set()
        if unqueued_before:
            unread = replace(query, before=min(query.before or unqueued_before, unqueued_before))
            ids = {row.id for row in self._store.find(unread, limit)}
        with self._store.searching, self._store.reading() as db:
            search = _Search(db, query, phrases, limit, ids)
            search.check_queue()
            self._search_blocks(db, search, Terms(key).of_search(query, phrases))
        return sorted(self._store.grants(search.found), reverse=True)

    def _search_blocks(self, db: Connection, search: "_Search", needed: list[list[str]]) -> None:
        """Asks about more blocks at once while matches are few, and about fewer within a crowded stretch."""
        blocks = db.run("SELECT block, lowest, highest FROM blocks ORDER BY highest DESC")
        at_once, checked, crowded = 1, 0, 0
        while blocks := [block for block in blocks if search.wants(*block[1:])]:
            ids = self.having(db, [*needed, [_block_term(block) for block, *_ in blocks[:at_once]]], BLOCK + 1)
            if len(ids) > BLOCK and at_once > 1:
                crowded, at_once = at_once, max(1, at_once // 4)
                continue
            # The index cannot hold states, which change. Where few grants are in them, it is quicker to check those.
            if checked < BLOCK <= checked + len(ids) and search.check_by_state():
                return
            search.check(ids)
            blocks, checked, crowded = blocks[at_once:], checked + len(ids), crowded - at_once
            if len(ids) < BLOCK // 4 and crowded <= 0:
                at_once = min(at_once * 4, _MAX_BLOCKS_AT_ONCE)

    def backlog(self) -> int:
        with self._store.reading() as db:
            sql = "SELECT (SELECT count(*) FROM unindexed), unqueued_before FROM indexing"
            ((queued, unqueued_before),) = db.run(sql)
        return int(queued) + bool(unqueued_before)

    def prepare(self, read: Callable[[GrantRow], str]) -> Callable[[], None]:
        with self._store.reading() as db:
            ((key,),) = db.run("SELECT digest_key FROM indexing")
            queued = [row[0] for row in db.run("SELECT grant_id FROM unindexed ORDER BY 1 DESC LIMIT ?", (_MAX_LOT,))]
            among, values = db.any_of("grant_id", queued)
            saved = dict(db.run(f"SELECT grant_id, words FROM words WHERE {among}", (values,)))
        if not queued:
            return self._queue_older
        grants = {row.id: row for row in self._store.grants(queued)}
        lot: dict[str, str] = {}
        unsaved: dict[str, str] = {}
        terms, size = Terms(key), 0
        for grant_id in queued:
            lot[grant_id] = ""
            if row := grants.get(grant_id):
                if (words := saved.get(grant_id)) is None:
                    words = unsaved[grant_id] = read(row)
                lot[grant_id] = " ".join(terms.of_grant(row.tenant, row.actor, row.task, words))
                if (size := size + len(words)) >= _MAX_LOT_CHARACTERS:
                    break
        return partial(self._index, lot, unsaved)

    def _queue_older(self) -> None:
        with self._store.transaction(()) as txn:
            older = "SELECT grant_id FROM searches WHERE grant_id < ? ORDER BY 1 DESC LIMIT ?"
            ids = txn.db.run(older, (_lock(txn.db), 4 * _MAX_LOT))
            if ids:
                txn.db.insert("unindexed", ["grant_id"], ids, "ON CONFLICT DO NOTHING")
            txn.db.run("UPDATE indexing SET unqueued_before = ?", (ids[-1][0] if ids else "",))

    def _index(self, lot: Mapping[str, str], unsaved: Mapping[str, str]) -> None:
        with self._store.transaction(()) as txn:
            db = txn.db
            _lock(db)
            # Since the lot was prepared, retention or another sidecar may have taken some of it.
            among, values = db.any_of("grant_id", lot)
            purged = "NOT EXISTS (SELECT 1 FROM searches WHERE grant_id = unindexed.grant_id)"
            db.run(f"DELETE FROM unindexed WHERE {among} AND {purged}", (values,))
            kept = db.run(f"SELECT grant_id FROM searches WHERE {among} {self.keeping}", (values,))
            among, values = db.any_of("grant_id", [row[0] for row in kept])
            ids = [row[0] for row in db.run(f"DELETE FROM unindexed WHERE {among} RETURNING grant_id", (values,))]
            if words := [(grant_id, unsaved[grant_id]) for grant_id in ids if grant_id in unsaved]:
                db.insert("words", ("grant_id", "words"), words)
            if ids:
                self.insert(db, [(one, f"{lot[one]} {_block_term(block)}") for one, block in _place(db, ids)])


class _Search:
    """Checks candidates against their stored words and the query, and keeps a page of the highest ids."""

    def __init__(self, db: Connection, query: Query, phrases: Sequence[str], limit: int, found: set[str]) -> None:
        self._db, self._query, self._limit = db, query, limit
        self._has_words = " AND ".join([r"words LIKE ? ESCAPE '\'"] * len(phrases))
        self._patterns = [containing(f" {phrase}") for phrase in phrases]
        self.found = found
        self._floor = ""

    def wants(self, lowest: str, highest: str) -> bool:
        return highest > self._floor and (not self._query.before or lowest < self._query.before)

    def check_queue(self) -> None:
        matches = (
            f"coalesce((SELECT {self._has_words} FROM words WHERE grant_id = unindexed.grant_id), "
            r"(SELECT search LIKE ? ESCAPE '\' FROM searches WHERE grant_id = unindexed.grant_id))"
        )
        values = (*self._patterns, containing(self._query.search))
        ids = [row[0] for row in self._db.run(f"SELECT grant_id FROM unindexed WHERE {matches}", values)]
        for some in self._in_lots(ids):
            self._keep(some)

    def check_by_state(self) -> bool:
        """Checks the grants in the query's states, and says whether that was all. Of many, it checks the newest."""
        if not self._query.states:
            return False
        in_states = Query(self._query.tenant, states=self._query.states, before=self._query.before)
        conditions, values = where(in_states)
        sql = f"SELECT id FROM grants WHERE {conditions} LIMIT {_MAX_IN_RARE_STATES}"
        if self._db.run(f"SELECT count(*) FROM ({sql}) AS found", values)[0][0] == _MAX_IN_RARE_STATES:
            self.check(newest := newest_ids(self._db, in_states, BLOCK))
            # So any number of newer matches in other states are passed over unread.
            self._query = replace(self._query, before=min(newest, default=self._query.before))
            return False
        self.check([row[0] for row in self._db.run(sql, values)])
        return True

    def check(self, ids: Collection[str]) -> None:
        for some in self._in_lots(ids):
            among, values = self._db.any_of("grant_id", some)
            sql = f"SELECT grant_id FROM words WHERE {among} AND {self._has_words}"
            if matching := [row[0] for row in self._db.run(sql, (values, *self._patterns))]:
                self._keep(matching)

    def _in_lots(self, ids: Collection[str]) -> Iterator[list[str]]:
        wanted = sorted((one for one in ids if self.wants(one, one)), reverse=True)
        for at in range(0, len(wanted), _MAX_CHECKED_AT_ONCE):
            if wanted[at] > self._floor:
                yield wanted[at : at + _MAX_CHECKED_AT_ONCE]

    def _keep(self, ids: Collection[str]) -> None:
        rows = self._db.run(*select_among(self._db, ids, replace(self._query, search="")))
        page = sorted(self.found.union(row[0] for row in rows), reverse=True)[: self._limit]
        self.found = set(page)
        if len(page) == self._limit:
            self._floor = page[-1]


def _lock(db: Connection) -> str:
    """Keeps other sidecars from indexing until the commit, and gives the id below which grants are not yet queued."""
    return str(db.run("UPDATE indexing SET digest_key = digest_key RETURNING unqueued_before")[0][0])


def _place(db: Connection, ids: Collection[str]) -> list[tuple[str, int]]:
    """Gives each grant a block. Those older than all fill blocks of their own, so that ranges of ids stay narrow."""
    ends = "SELECT * FROM blocks WHERE block IN ((SELECT min(block) FROM blocks), (SELECT max(block) FROM blocks))"
    blocks = {block: (size, lowest, highest) for block, size, lowest, highest in db.run(ends)}
    placed = []
    for grant_id in sorted(ids, reverse=True):
        older = bool(blocks) and grant_id < blocks[min(blocks)][1]
        block = min(blocks) if older else max(blocks, default=0)
        if block in blocks and blocks[block][0] >= BLOCK:
            block += -1 if older else 1
        size, lowest, highest = blocks.get(block, (0, grant_id, grant_id))
        blocks[block] = (size + 1, min(lowest, grant_id), max(highest, grant_id))
        placed.append((grant_id, block))
    db.insert(
        "blocks",
        ("block", "size", "lowest", "highest"),
        [(block, *rest) for block, rest in blocks.items()],
        "ON CONFLICT (block) DO UPDATE SET size = excluded.size, lowest = excluded.lowest, highest = excluded.highest",
    )
    return placed


def _block_term(block: int) -> str:
    return f"n{-block}" if block < 0 else f"p{block}"
