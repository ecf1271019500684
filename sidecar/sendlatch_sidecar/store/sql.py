"""The store in SQL, for both databases. A subclass supplies connections, locking, a clock and its dialect."""

import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cache
from typing import Any, ClassVar, TypeVar

from sendlatch.errors import NotConfigured
from sendlatch_sidecar.store.connections import Connection, Loan, Pool
from sendlatch_sidecar.store.interface import BlobRow, EventRow, GrantRow, Head, Query, Writes

T = TypeVar("T")

# Each item takes the schema from one version to the next. Never edit one that has been released.
MIGRATIONS = [
    """
    CREATE TABLE heads (tenant {name} PRIMARY KEY, seq BIGINT NOT NULL, hash TEXT NOT NULL) {narrow};
    CREATE TABLE events (
        tenant {name}, seq BIGINT NOT NULL, grant_id {name}, line {bytes}, PRIMARY KEY (tenant, seq)) {narrow};
    CREATE INDEX events_by_grant ON events (grant_id, seq);
    CREATE TABLE grants (
        id {name} PRIMARY KEY, tenant {name}, actor {name}, task {name}, fingerprint {name},
        state BIGINT NOT NULL, due_at BIGINT, replays_until BIGINT NOT NULL, changed_at BIGINT NOT NULL,
        record {bytes});
    CREATE INDEX grants_by_state ON grants (tenant, state, id);
    CREATE INDEX grants_by_task ON grants (tenant, task, id);
    CREATE INDEX grants_by_actor ON grants (tenant, actor, id);
    CREATE INDEX grants_by_fingerprint ON grants (fingerprint);
    CREATE INDEX grants_by_due ON grants (due_at) WHERE due_at IS NOT NULL;
    CREATE TABLE entries (tenant {name}, name {name}, value {bytes}, PRIMARY KEY (tenant, name)) {narrow};
    CREATE TABLE contents (grant_id {name} PRIMARY KEY, content {bytes});
    CREATE TABLE searches (grant_id {name} PRIMARY KEY, search TEXT NOT NULL) {narrow};
    CREATE TABLE blobs (tenant {name}, name {name}, data {bytes}, PRIMARY KEY (tenant, name));
    CREATE TABLE holds (
        tenant {name}, name {name}, grant_id {name}, held_at BIGINT NOT NULL,
        PRIMARY KEY (tenant, name, grant_id), FOREIGN KEY (tenant, name) REFERENCES blobs) {narrow};
    CREATE TABLE notes (name {name} PRIMARY KEY, value TEXT NOT NULL, expires_at BIGINT NOT NULL) {narrow}
    """,
    "",  # The word index, which is all in the dialects' `own_migrations`.
    # A sidecar looks at the version only when it starts. Without these names, one that is running can no longer read
    # or decide a grant by its older rules, or keep a lock. Any release that adds a safeguard needs such a step.
    """
    ALTER TABLE grants RENAME COLUMN replays_until TO duplicate_until;
    ALTER TABLE notes RENAME COLUMN expires_at TO ends_at
    """,
]

#: Added to the version of a store that has moved, or is still being moved in, so that every release refuses it.
MOVING = 1_000_000

_RENAMED_IN = 3
_GRANT_COLUMNS = tuple("duplicate_until" if name == "replays_until" else name for name in GrantRow._fields)
_GRANT = ", ".join(_GRANT_COLUMNS)
_GRANT_CHANGES = "ON CONFLICT (id) DO UPDATE SET " + ", ".join(f"{one} = excluded.{one}" for one in _GRANT_COLUMNS[5:])
_ENTRY_CHANGES = "ON CONFLICT (tenant, name) DO UPDATE SET value = excluded.value"
_HEAD_CHANGES = "ON CONFLICT (tenant) DO UPDATE SET seq = excluded.seq, hash = excluded.hash"
_STATES = range(1, 11)
_FEW = 8
_FEW_OF_ACTORS = 500
_READERS = 2
_LEASE_SLACK = 5_000_000
MAX_SAVED_BLOB_BYTES = 256 * 1024
_NO_EVENTS = Head()
_FIRST_HOLD = ("", "", "")
_HOLDS_READ_AT_ONCE = 1000
_HOLDS_ENDED_AT_ONCE = 16


class Schema(Enum):
    """What a command would find, and so what opening the store would do to it."""

    MISSING = auto()
    OLDER = auto()
    OLDER_AND_SERVED = auto()
    NOT_OLDER = auto()

    @classmethod
    def of(cls, version: int, is_in_use: Callable[[], bool]) -> "Schema":
        if version >= len(MIGRATIONS):
            return cls.NOT_OLDER
        if not version:
            return cls.MISSING
        return cls.OLDER_AND_SERVED if is_in_use() else cls.OLDER


class SqlStore(ABC):
    faults: ClassVar[type[Exception]]
    #: Statements that only this database needs, by the version that they lead to.
    own_migrations: ClassVar[Mapping[int, Sequence[str]]] = {}
    #: This database's words for the migrations' `name`, `bytes` and `narrow`.
    types: ClassVar[Mapping[str, str]] = {}

    def __init__(self) -> None:
        self._grant = _GRANT
        self._writer, self._readers = Pool(1), Pool(_READERS)
        self.searching = threading.Lock()
        self._swept_to = _FIRST_HOLD

    @abstractmethod
    def connect(self) -> Connection: ...

    def is_outdated(self, db: Connection) -> bool:
        """Whether the store has moved to another file or server since this connection was made."""
        return False

    def server_at_begin(self, db: Connection) -> Mapping[str, str]:
        return {}

    def reading(self) -> AbstractContextManager[Connection]:
        return Loan(self._readers, self)

    def writing(self) -> AbstractContextManager[Connection]:
        return Loan(self._writer, self)

    def _read(self, sql: str, *parameters: Any) -> list[Any]:
        with self.reading() as db:
            return db.run(sql, parameters)

    @contextmanager
    def transaction(self, tenants: Collection[str]) -> Iterator["SqlTransaction"]:
        with self.writing() as db:
            now, locked = db.begin(sorted(tenants))  # One order everywhere, so no deadlock.
            heads = dict.fromkeys(tenants, _NO_EVENTS)
            for tenant, seq, digest in locked:
                heads[tenant] = Head(seq, digest)
            yield SqlTransaction(db, now, heads, self.server_at_begin(db))
            db.run("COMMIT")

    @classmethod
    def migrate(cls, db: Connection, version: int, **types: str) -> None:
        """Brings the schema up to date. The caller holds a lock, and records the new version."""
        refuse_newer(version)
        for reached, migration in enumerate(MIGRATIONS[version:], version + 1):
            for statement in filter(None, [*migration.split(";"), *cls.own_migrations.get(reached, ())]):
                db.run(statement.format(**{**cls.types, **types}))

    def stay_at(self, version: int) -> None:
        """In place of `migrate`, for a store that will only be read."""
        refuse_newer(version)
        if version < _RENAMED_IN:
            self._grant = ", ".join(GrantRow._fields)

    def now(self) -> int:
        with self.reading() as db:
            return db.now()

    def heads(self) -> dict[str, Head]:
        rows = self._read("SELECT tenant, seq, hash FROM heads WHERE seq > 0")
        return {tenant: Head(seq, hash) for tenant, seq, hash in rows}

    def grants(self, ids: Collection[str]) -> list[GrantRow]:
        with self.reading() as db:
            return _grants(db, ids, self._grant)

    def entries(self, tenant: str, names: Collection[str]) -> dict[str, bytes]:
        with self.reading() as db:
            return _entries(db, tenant, names)

    def entries_between(self, tenant: str, after: str, before: str, limit: int) -> list[tuple[str, bytes]]:
        sql = "SELECT name, value FROM entries WHERE tenant = ? AND name > ? AND name < ? AND length(value) > 0"
        return self._read(f"{sql} ORDER BY name LIMIT ?", tenant, after, before, limit)

    def find(self, query: Query, limit: int) -> list[GrantRow]:
        # A search may read the whole store, so they go one at a time and leave a connection for the rest.
        long = query.search or query.short_id or query.changed_since
        with self.searching if long else nullcontext(), self.reading() as db:
            return _find(db, query, limit, self._grant)

    def count(self, query: Query) -> int:
        conditions, values = where(query)
        return int(self._read(f"SELECT count(*) FROM grants WHERE {conditions}", *values)[0][0])

    def tasks(self, query: Query, limit: int) -> list[tuple[str, int, str]]:
        conditions, values = where(query)
        # The concatenation keeps the planner on the index of states, and off that of every task there ever was.
        named = f"SELECT task || '' AS name, count(*), max(id) FROM grants WHERE {conditions} AND task || '' != ''"
        return self._read(f"{named} GROUP BY name HAVING count(*) > 1 ORDER BY 3 DESC LIMIT ?", *values, limit)

    def oldest(self, query: Query) -> GrantRow | None:
        conditions, values = where(query)
        rows = self._read(f"SELECT {_GRANT} FROM grants WHERE {conditions} ORDER BY id LIMIT 1", *values)
        return GrantRow._make(rows[0]) if rows else None

    def due(self, limit: int) -> list[GrantRow]:
        with self.reading() as db:
            rows = db.run(f"SELECT {_GRANT} FROM grants WHERE due_at <= ? ORDER BY due_at LIMIT ?", (db.now(), limit))
        return list(map(GrantRow._make, rows))

    def events(self, tenant: str, after: int, limit: int, grant_id: str = "") -> list[EventRow]:
        # The concatenation keeps the planner from walking the tenant's whole chain for one grant.
        conditions = "tenant || '' = ? AND grant_id = ?" if grant_id else "tenant = ?"
        sql = f"SELECT tenant, seq, grant_id, line FROM events WHERE {conditions} AND seq > ? ORDER BY seq LIMIT ?"
        return list(map(EventRow._make, self._read(sql, tenant, *filter(None, [grant_id]), after, limit)))

    def content(self, grant_id: str) -> bytes | None:
        return _first(self._read("SELECT content FROM contents WHERE grant_id = ?", grant_id))

    def contents(self, ids: Collection[str]) -> dict[str, bytes]:
        with self.reading() as db:
            among, values = db.any_of("grant_id", ids)
            return dict(db.run(f"SELECT grant_id, content FROM contents WHERE {among}", (values,)))

    def missing_blobs(self, tenant: str, names: Collection[str]) -> set[str]:
        with self.reading() as db:
            return _missing_blobs(db, tenant, names)

    def put_blob(self, tenant: str, name: str, data: memoryview, grant_id: str) -> None:
        with self.transaction(()) as txn:
            txn.hold([BlobRow(tenant, name, data, grant_id)])

    def blob(self, tenant: str, name: str) -> bytes | None:
        return _first(self._read("SELECT data FROM blobs WHERE tenant = ? AND name = ?", tenant, name))

    def drop_blobs(self, held_before: int) -> None:
        self._swept_to = _FIRST_HOLD
        while self.drop_some_blobs(held_before):
            pass

    def drop_some_blobs(self, held_before: int) -> bool:
        # A grant is saved with its content, so one that has none was purged, however young its holds are.
        is_over = (
            "NOT EXISTS (SELECT 1 FROM contents WHERE contents.grant_id = holds.grant_id) "
            "AND (held_at < ? OR EXISTS (SELECT 1 FROM grants WHERE grants.id = holds.grant_id))"
        )
        sql = f"SELECT tenant, name, grant_id, {is_over} FROM holds WHERE (tenant, name, grant_id) > (?, ?, ?)"
        with self.writing() as db:  # Not a reader, since writes wait for this and readers may be busy.
            holds = db.run(f"{sql} ORDER BY 1, 2, 3 LIMIT ?", (held_before, *self._swept_to, _HOLDS_READ_AT_ONCE))
        if ended := [hold[:3] for hold in holds if hold[3]][:_HOLDS_ENDED_AT_ONCE]:
            with self.transaction({tenant for tenant, _, _ in ended}) as txn:
                for hold in ended:
                    txn.db.run("DELETE FROM holds WHERE tenant = ? AND name = ? AND grant_id = ?", hold)
                    if not txn.db.run("SELECT 1 FROM holds WHERE tenant = ? AND name = ? LIMIT 1", hold[:2]):
                        txn.db.run("DELETE FROM blobs WHERE tenant = ? AND name = ?", hold[:2])
        if len(ended) == _HOLDS_ENDED_AT_ONCE:
            self._swept_to = ended[-1]
        else:
            self._swept_to = holds[-1][:3] if len(holds) == _HOLDS_READ_AT_ONCE else _FIRST_HOLD
        return self._swept_to != _FIRST_HOLD

    def put_note(self, name: str, value: str, lifetime: int) -> None:
        with self.transaction(()) as txn:
            txn.db.run(PUT_NOTE, (name, value, txn.now + lifetime))

    def note(self, name: str) -> str | None:
        with self.reading() as db:
            return _first(db.run("SELECT value FROM notes WHERE name = ? AND ends_at > ?", (name, db.now())))

    def take_note(self, name: str) -> str | None:
        with self.transaction(()) as txn:
            sql = "DELETE FROM notes WHERE name = ? AND ends_at > ? RETURNING value"
            return _first(txn.db.run(sql, (name, txn.now)))

    def lease(self, name: str, holder: str, lifetime: int) -> bool:
        with self.transaction(()) as txn:
            # One that ends much later than anyone asks for was taken while the clock was ahead.
            latest = txn.now + 2 * lifetime + _LEASE_SLACK if lifetime else 2**62
            free = "notes.value = excluded.value OR notes.ends_at <= ? OR notes.ends_at > ?"
            sql = f"{PUT_NOTE} WHERE {free} RETURNING 1"
            return bool(txn.db.run(sql, (name, holder, txn.now + lifetime, txn.now, latest)))

    def drop_notes(self, prefix: str | None = None) -> None:
        with self.transaction(()) as txn:
            sql = r"DELETE FROM notes WHERE ends_at <= ? OR name LIKE ? ESCAPE '\'"
            txn.db.run(sql, (txn.now, "" if prefix is None else _literal(prefix) + "%"))

    def close(self) -> None:
        self._readers.close_idle()
        self._writer.close_idle()


PUT_NOTE = (
    "INSERT INTO notes VALUES (?, ?, ?) "
    "ON CONFLICT (name) DO UPDATE SET value = excluded.value, ends_at = excluded.ends_at"
)


@dataclass
class SqlTransaction:
    db: Connection
    now: int
    heads: Mapping[str, Head]
    identity: Mapping[str, str] = field(default_factory=dict)

    def server_identity(self) -> Mapping[str, str]:
        return self.identity

    def event_and_entry(self, tenant: str, seq: int, name: str) -> tuple[bytes | None, bytes | None]:
        event = "SELECT line FROM events WHERE tenant = ? AND seq = ?"
        entry = "SELECT value FROM entries WHERE tenant = ? AND name = ?"
        ((line, value),) = self.db.run(f"SELECT ({event}), ({entry})", (tenant, seq, tenant, name))
        return line, value

    def find(self, query: Query, limit: int) -> list[GrantRow]:
        return _find(self.db, query, limit)

    def grants(self, ids: Collection[str]) -> list[GrantRow]:
        return _grants(self.db, ids)

    def entries(self, tenant: str, names: Collection[str]) -> dict[str, bytes]:
        return _entries(self.db, tenant, names)

    def records_and_entries(
        self, tenant: str, ids: Collection[str], names: Collection[str]
    ) -> tuple[dict[str, bytes], dict[str, bytes]]:
        of_ids, id_values = self.db.any_of("id", ids)
        if len(names) <= _FEW:  # Every Consume comes here, and a list as one parameter costs more than the lookups.
            of_names, name_values = f"name IN ({','.join('?' * len(names))})", [*names]
        else:
            of_names, *name_values = self.db.any_of("name", names)
        found: tuple[dict[str, bytes], dict[str, bytes]] = {}, {}
        both = self.db.run(_select_both(of_ids, of_names), (id_values, tenant, tenant, *name_values))
        for kind, key, value in both:
            found[kind][key] = value
        return found

    def twins(self, fingerprints: Collection[str]) -> list[tuple[str, str]]:
        among, values = self.db.any_of("fingerprint", fingerprints)
        sql = f"SELECT fingerprint, id FROM grants WHERE {among} AND duplicate_until > ?"
        return self.db.run(f"{sql} ORDER BY duplicate_until DESC, id DESC", (values, self.now))

    def save(self, writes: Writes) -> None:
        insert = self.db.insert
        if writes.grants:
            insert("grants", _GRANT_COLUMNS, [*writes.grants.values()], _GRANT_CHANGES)
        if writes.contents:
            insert("contents", ("grant_id", "content"), [(row.grant_id, row.content) for row in writes.contents])
            # Apart from the contents, so that a search reads no bodies.
            insert("searches", ("grant_id", "search"), [(row.grant_id, row.search) for row in writes.contents])
        if writes.words:
            insert("words", ("grant_id", "words"), [*writes.words.items()])
        if writes.events:
            insert("events", EventRow._fields, writes.events)
        if writes.entries:
            entries = [(*key, value) for key, value in writes.entries.items()]
            insert("entries", ("tenant", "name", "value"), entries, _ENTRY_CHANGES)
        if writes.heads:
            heads = [(tenant, *head) for tenant, head in writes.heads.items()]
            insert("heads", ("tenant", "seq", "hash"), heads, _HEAD_CHANGES)
        if writes.blobs:
            self.hold(writes.blobs)
        if writes.purged:
            among, values = self.db.any_of("grant_id", writes.purged)
            for table in ("contents", "searches"):
                self.db.run(f"DELETE FROM {table} WHERE {among}", (values,))
        for grant_id in writes.renamed:
            self.db.run("UPDATE grants SET task = ? WHERE id = ?", (writes.grants[grant_id].task, grant_id))
        for entry in writes.dropped:
            self.db.run("DELETE FROM entries WHERE tenant = ? AND name = ?", entry)

    def hold(self, blobs: Sequence[BlobRow]) -> None:
        # drop_blobs locks the tenant, and put_blob does not. If it loses a blob between these statements, the
        # foreign key fails one of the two callers.
        for tenant in {blob.tenant for blob in blobs}:
            data = {blob.name: blob.data for blob in blobs if blob.tenant == tenant}
            if missing := [(tenant, name, data[name]) for name in sorted(_missing_blobs(self.db, tenant, data))]:
                self.db.insert("blobs", ("tenant", "name", "data"), missing, "ON CONFLICT DO NOTHING")
        holds = [(blob.tenant, blob.name, blob.grant_id, self.now) for blob in blobs]
        self.db.insert("holds", ("tenant", "name", "grant_id", "held_at"), holds, "ON CONFLICT DO NOTHING")


def refuse_newer(version: int) -> None:
    if version > len(MIGRATIONS):
        raise NotConfigured(
            f"The store has schema version {version}, from a newer sendlatch; this release knows "
            f"{len(MIGRATIONS)}. It was left untouched. Upgrade sendlatch."
        )


@cache
def _select_both(of_ids: str, of_names: str) -> str:
    # The concatenation keeps the planner on the primary key.
    records = f"SELECT 0, id, record FROM grants WHERE {of_ids} AND tenant || '' = ?"
    return f"{records} UNION ALL SELECT 1, name, value FROM entries WHERE tenant = ? AND {of_names}"


def _find(db: Connection, query: Query, limit: int, columns: str = _GRANT) -> list[GrantRow]:
    # Where the actors have few grants, a walk would pass everyone else's before its page was full.
    if query.actors and len(ids := _some_of_actors(db, query)) < _FEW_OF_ACTORS:
        found, values = select_among(db, ids, query)
    else:
        found, values = _walks(query, limit)
    sql = f"SELECT {columns} FROM grants WHERE id IN ({found} ORDER BY id DESC LIMIT {limit:d}) ORDER BY id DESC"
    return list(map(GrantRow._make, db.run(sql, values)))


def newest_ids(db: Connection, query: Query, limit: int) -> list[str]:
    found, values = _walks(query, limit)
    return [row[0] for row in db.run(f"{found} ORDER BY id DESC LIMIT {limit:d}", values)]


def _walks(query: Query, limit: int) -> tuple[str, list[Any]]:
    """One ordered walk of the index for each state, merged, so the cost follows the page and not the store."""
    walks = [where(replace(query, states=[state])) for state in query.states or _STATES]
    if query.task or (query.actor and not query.states):
        walks = [where(query)]
    elif query.changed_since and len(walks) > 1:
        # A state with no match would be walked to its end for every page, so this goes by id alone.
        conditions, values = where(query)
        walks = [(conditions.replace("tenant = ?", "tenant || '' = ?"), values)]
    union = " UNION ALL ".join(
        f"SELECT id FROM (SELECT id FROM grants WHERE {conditions} ORDER BY id DESC LIMIT {limit:d}) AS walk"
        for conditions, _ in walks
    )
    return union, [value for _, values in walks for value in values]


def _some_of_actors(db: Connection, query: Query) -> list[str]:
    """Up to `_FEW_OF_ACTORS` ids of grants whose actor starts as one of the patterns does."""
    sql = "SELECT id FROM grants WHERE tenant = ? AND actor >= ? AND actor < ? ORDER BY actor, id LIMIT ?"
    ids: list[str] = []
    for start in {re.split("[*?]", pattern)[0] for pattern in query.actors}:
        if room := _FEW_OF_ACTORS - len(ids):
            ids += (row[0] for row in db.run(sql, (query.tenant, start, f"{start}\U0010ffff", room)))
    return ids


def _grants(db: Connection, ids: Collection[str], columns: str = _GRANT) -> list[GrantRow]:
    among, values = db.any_of("id", ids)
    return list(map(GrantRow._make, db.run(f"SELECT {columns} FROM grants WHERE {among}", (values,))))


def _entries(db: Connection, tenant: str, names: Collection[str]) -> dict[str, bytes]:
    among, values = db.any_of("name", names)
    return dict(db.run(f"SELECT name, value FROM entries WHERE tenant = ? AND {among}", (tenant, values)))


def _missing_blobs(db: Connection, tenant: str, names: Collection[str]) -> set[str]:
    among, values = db.any_of("name", names)
    rows = db.run(f"SELECT name FROM blobs WHERE tenant = ? AND {among}", (tenant, values))
    return set(names) - {name for (name,) in rows}


def where(query: Query) -> tuple[str, list[Any]]:
    content = "EXISTS (SELECT 1 FROM searches WHERE grant_id = grants.id{})"
    patterns = [_literal(actor).replace("*", "%").replace("?", "_") for actor in query.actors]
    conditions: list[tuple[str, Sequence[Any]]] = [
        ("tenant = ?", [query.tenant]),
        # The concatenations keep the planner off the index of all that an actor ever sent.
        ("(" + " OR ".join([r"actor || '' LIKE ? ESCAPE '\'"] * len(patterns)) + ")", patterns),
        ("actor || '' = ?" if query.states or query.task else "actor = ?", query.actor and [query.actor]),
        ("task = ?", query.task and [query.task]),
        (f"task NOT IN ({', '.join('?' * len(query.except_tasks))})", query.except_tasks),
        (f"state IN ({', '.join('?' * len(query.states))})", query.states),
        ("id < ?", query.before and [query.before]),
        ("changed_at >= ?", [query.changed_since] if query.changed_since else []),
        ("id LIKE ?", query.short_id and [f"{query.short_id}%" if query.short_id[0] == "g" else f"%{query.short_id}"]),
        (content.format(r" AND search LIKE ? ESCAPE '\'"), query.search and [containing(query.search)]),
        (
            f"changed_at < ? AND {content.format('')}",
            [query.unpurged_before] if query.unpurged_before else [],
        ),
    ]
    return " AND ".join(sql for sql, values in conditions if values), [v for _, vs in conditions for v in vs]


def select_among(db: Connection, ids: Collection[str], query: Query) -> tuple[str, list[Any]]:
    """A statement for those of these ids that the query finds, and its parameters."""
    (among, listed), (conditions, values) = db.any_of("id", ids), where(query)
    # The LIMIT keeps the planner on these ids, and off the indexes of the tenant's grants.
    these = f"SELECT id, tenant, actor, task, state, changed_at FROM grants WHERE {among} LIMIT ?"
    return f"SELECT id FROM ({these}) AS grants WHERE {conditions}", [listed, len(ids), *values]


def containing(text: str) -> str:
    """A pattern for LIKE."""
    return f"%{_literal(text)}%"


def _literal(text: str) -> str:
    return text.replace("\\", "\\\\").replace("%", r"\%").replace("_", r"\_")


def _first(rows: list[tuple[T]]) -> T | None:
    return rows[0][0] if rows else None
