"""The store for a fleet. It keeps no session state, so it works behind PgBouncer in transaction mode."""

import re
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing, suppress
from functools import lru_cache
from typing import Any, ClassVar, cast
from urllib.parse import quote, urlencode

import psycopg
from psycopg import sql as composed
from psycopg.conninfo import conninfo_to_dict

from sendlatch.errors import Invalid, NotConfigured
from sendlatch_sidecar.store.connections import Connection
from sendlatch_sidecar.store.postgres_vacuum import vacuum
from sendlatch_sidecar.store.sql import MAX_SAVED_BLOB_BYTES, MIGRATIONS, MOVING, Schema, SqlStore
from sendlatch_sidecar.store.word_index import ON_PURGE, START, TABLES, SqlWordIndex

_DEFAULTS = {
    "application_name": "sendlatch",
    "client_encoding": "UTF8",
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "tcp_user_timeout": "15000",
}
# The commit is durable whatever the server's default, and a stricter default is kept. A holder that
# stalls is cut off before those who wait for its lock give up.
_BEGIN = """
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SELECT set_config('synchronous_commit', CASE current_setting('synchronous_commit')
            WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, true),
        set_config('idle_in_transaction_session_timeout', '5s', true),
        set_config('lock_timeout', '8s', true), set_config('statement_timeout', '30s', true);
"""
# Not now(), which is from before the wait for the lock.
_NOW = "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint"
# A copy that pg_restore or CREATE DATABASE makes has new object ids, even in the same cluster. The timeline is that of
# the WAL being written, since pg_control has the old one until the first checkpoint after a promotion.
_IDENTITY = {
    "system": "(pg_control_system()).system_identifier",
    "timeline": "left(pg_walfile_name(pg_current_wal_lsn()), 8)",
    "database": "(SELECT oid FROM pg_database WHERE datname = current_database())",
    "table": "'heads'::regclass::oid",
}
_ESCAPES = "In a password, write @ as %40, / as %2F and % as %25."
_CHANNEL = "sendlatch"
_SCHEMA_LOCK = int.from_bytes(b"sendlat")
_ARRAYS: dict[type, str] = {bytes: "bytea[]", memoryview: "bytea[]", str: "text[]"}
_POLL = 0.025
_WORD_INDEX = [
    *TABLES,
    "CREATE TABLE indexed_terms (grant_id {name} PRIMARY KEY, terms TSVECTOR NOT NULL)",
    # Digests do not compress, and statistics would keep those of purged emails.
    "ALTER TABLE indexed_terms ALTER terms SET STORAGE EXTERNAL, ALTER terms SET STATISTICS 0",
    "CREATE INDEX full_text ON indexed_terms USING gin (terms)",
    """CREATE FUNCTION on_save() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO unindexed SELECT grant_id FROM saved; RETURN NULL; END $$""",
    "CREATE TRIGGER on_save AFTER INSERT ON searches REFERENCING NEW TABLE AS saved EXECUTE FUNCTION on_save()",
    f"CREATE FUNCTION on_purge() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {ON_PURGE} RETURN NULL; END $$",
    "CREATE TRIGGER on_purge AFTER DELETE ON searches FOR EACH ROW EXECUTE FUNCTION on_purge()",
    START.format("replace(gen_random_uuid()::text, '-', '')"),
]


@lru_cache(256)
def _translated(sql: str) -> bytes:
    return sql.replace("?", "%s").encode()


class PostgresConnection:
    def __init__(self, options: dict[str, Any], parts: Sequence[str] = ()) -> None:
        """`parts` are those of the server's identity that it reads."""
        self.made_at = time.monotonic()
        self.raw = psycopg.connect(autocommit=True, prepare_threshold=None, **options)
        self._cursor = self.raw.cursor(binary=True)
        self._known: set[str] = set()
        self._parts = parts
        self._now_and_identity = ", ".join([_NOW, *(f"({_IDENTITY[part]})::text" for part in parts)])
        #: As last read. Behind a pooler, the next transaction may be on another.
        self.server: dict[str, str] = {}

    def run(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        cursor = self._cursor.execute(_translated(sql), parameters)
        result = cursor.pgresult
        return cursor.fetchall() if result and result.nfields else []

    def any_of(self, column: str, values: Collection[str]) -> tuple[str, Any]:
        if len(values) == 1:
            return f"{column} = ?", next(iter(values))
        return f"{column} = ANY(%b::text[])", list(values)

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[Any]], tail: str = "") -> None:
        arrays = ", ".join(f"%b::{_ARRAYS.get(type(value), 'bigint[]')}" for value in rows[0])
        sql = f"INSERT INTO {table} ({', '.join(columns)}) SELECT * FROM unnest({arrays}) {tail}"
        if table == "heads":
            sql += f" RETURNING pg_notify('{_CHANNEL}', '')::text"
        self.run(sql, [list(column) for column in zip(*rows, strict=True)])

    def begin(self, tenants: Sequence[str] = ()) -> tuple[int, list[tuple[str, int, str]]]:
        names = [composed.Literal(tenant).as_string(self.raw) for tenant in tenants]
        # A missing row cannot be locked, so a tenant's head is made before its first use.
        for tenant in set(tenants) - self._known:
            if not self.run("SELECT 1 FROM heads WHERE tenant = ?", (tenant,)):
                self.run("INSERT INTO heads VALUES (?, 0, repeat('0', 64)) ON CONFLICT DO NOTHING", (tenant,))
            self._known.add(tenant)
        lock = f"SELECT * FROM heads WHERE tenant IN ({', '.join(names)}) ORDER BY tenant FOR UPDATE;"
        cursor = self.raw.execute(f"{_BEGIN} {lock + self._now_and_identity if tenants else _NOW}".encode())
        cursor.nextset()
        heads = cursor.fetchall() if tenants and cursor.nextset() else []
        if len(heads) != len(tenants):
            raise psycopg.OperationalError("a tenant's head row has gone")
        cursor.nextset()
        now, *identity = cursor.fetchall()[0]
        if tenants:
            self.server = dict(zip(self._parts, identity, strict=True))
        return now, heads

    def identify(self) -> dict[str, str]:
        self.server = dict(zip(self._parts, self.run(self._now_and_identity)[0][1:], strict=True))
        return self.server

    def now(self) -> int:
        return int(self.run(_NOW)[0][0])

    def close(self) -> None:
        self.raw.close()


def options_of(url: str) -> dict[str, Any]:
    try:
        return _DEFAULTS | conninfo_to_dict(url)
    except psycopg.Error as error:
        # The library's message goes on to quote the URL, password and all.
        cause = str(error).partition('"')[0].strip(": \n")
        raise Invalid(f"store: that is not a valid PostgreSQL URL ({cause}). {_ESCAPES}") from None


def without_secrets(url: str) -> tuple[str, bool]:
    """The URL as it may be shown or kept, and whether anything was left out."""
    given = dict(options_of(url).items() - _DEFAULTS.items())
    # A part of the password would be taken for the host or the database.
    if re.match(r"[^/]*//(?:[^@/]*@|[^?]*/)[^?]*@", url):
        raise Invalid(f"store: that is not a valid PostgreSQL URL. {_ESCAPES}")
    rest = {name: str(value) for name, value in sorted(given.items()) if not re.search("password|secret|scram", name)}
    had_secrets = len(rest) < len(given)
    user, database = quote(rest.pop("user", ""), safe=""), quote(rest.pop("dbname", ""), safe="")
    server = ""
    if re.fullmatch(r"[\w.-]+", rest.get("host", "")):
        server = ":".join(filter(None, [rest.pop("host"), rest.pop("port", "")]))
    query = urlencode(rest, safe="/", quote_via=quote)
    return f"postgresql://{user and user + '@'}{server}/{database}{query and '?' + query}", had_secrets


def _version(db: Connection) -> int | None:
    if not db.run("SELECT 1 FROM pg_tables WHERE tablename = 'sendlatch_schema' AND schemaname = current_schema"):
        return None
    return int(db.run("SELECT version FROM sendlatch_schema")[0][0])


def lock_schema(db: Connection) -> int:
    """Begins a transaction in which nobody else changes the schema, and gives its version."""
    db.begin()
    db.run("SELECT pg_advisory_xact_lock(?)::text", (_SCHEMA_LOCK,))
    if (version := _version(db)) is None:
        db.run("CREATE TABLE sendlatch_schema AS SELECT 0 AS version")
    return version or 0


def refuse_unless_durable(db: Connection, durable_without_fsync: bool) -> None:
    if db.run("SELECT current_setting('fsync')")[0][0] == "off" and not durable_without_fsync:
        raise NotConfigured(
            "PostgreSQL runs with fsync off, so a crash could bring a spent grant back. If its storage is "
            "durable in another way, as Neon's is, set postgres.durable_without_fsync = true."
        )


def schema_at(url: str) -> Schema | None:
    others = "datname = current_database() AND application_name = 'sendlatch' AND pid != pg_backend_pid()"
    with suppress(psycopg.Error), closing(PostgresConnection(options_of(url))) as db:  # Opening the store says why.
        return Schema.of(_version(db) or 0, lambda: bool(db.run(f"SELECT 1 FROM pg_stat_activity WHERE {others}")))
    return None


def _can_read(db: Connection, part: str) -> bool:
    try:
        db.run(f"SELECT ({_IDENTITY[part]})::text")
    except (psycopg.ProgrammingError, psycopg.NotSupportedError, psycopg.errors.ObjectNotInPrerequisiteState) as error:
        if part == "timeline":
            raise NotConfigured(
                f"PostgreSQL does not give its timeline ({error.diag.message_primary}), so a failover could bring a "
                "spent grant back. Grant that, or if no failover can lose a commit, set "
                "postgres.synchronous_replication = true."
            ) from None
        return False
    return True


class PostgresWordIndex(SqlWordIndex):
    keeping = "FOR KEY SHARE SKIP LOCKED"

    def insert(self, db: Connection, rows: Sequence[tuple[str, str]]) -> None:
        # A cast takes the terms as they are, with no parser or dictionary.
        sql = "SELECT id, terms::tsvector FROM unnest(%b::text[], %b::text[]) AS lot (id, terms)"
        db.run(f"INSERT INTO indexed_terms {sql}", [list(column) for column in zip(*rows, strict=True)])
        db.run("SELECT gin_clean_pending_list('full_text')")  # Or every search would read that list.

    def having(self, db: Connection, needed: Sequence[Sequence[str]], limit: int) -> list[str]:
        match = " & ".join(f"({' | '.join(terms)})" for terms in needed)
        db.run("BEGIN")
        # The planner does not count the cost of fetching each row's terms, and would often read them all.
        db.run("SELECT set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true)")
        rows = db.run("SELECT grant_id FROM indexed_terms WHERE terms @@ ?::tsquery LIMIT ?", (match, limit))
        db.run("COMMIT")
        return [grant_id for (grant_id,) in rows]


class PostgresStore(SqlStore):
    faults = psycopg.Error
    max_saved_blob_bytes = MAX_SAVED_BLOB_BYTES
    contents = SqlStore.contents
    entries_between = SqlStore.entries_between
    reads_under_lock = True
    own_migrations: ClassVar[Mapping[int, Sequence[str]]] = {2: _WORD_INDEX}
    types: ClassVar[Mapping[str, str]] = {"name": 'TEXT COLLATE "C" NOT NULL', "bytes": "BYTEA NOT NULL", "narrow": ""}

    def __init__(
        self, url: str, synchronous_replication: bool = False, durable_without_fsync: bool = False, upgrade: bool = True
    ) -> None:
        """Without `upgrade`, an older store stays as it is, and can only be surveyed."""
        super().__init__()
        self._parts: list[str] = []
        self._server: Mapping[str, str] = {}
        self._moved_at = 0.0
        self._options = options_of(url)
        self._listener: PostgresConnection | None = None
        self._poll_until = 0.0
        with self.writing() as db:
            version = lock_schema(db)
            refuse_unless_durable(db, durable_without_fsync)
            if version >= MOVING:
                raise NotConfigured(
                    "A store is being moved into this database. If `sendlatch store copy URL` has stopped, "
                    "run it again, with --store sqlite:PATH if the configuration no longer names the old store."
                )
            if upgrade:
                self._upgrade(db, version)
            else:
                self.stay_at(version)
            db.run("COMMIT")
            wanted = [part for part in _IDENTITY if not (synchronous_replication and part == "timeline")]
            self._parts = [part for part in wanted if _can_read(db, part)]
        super().close()  # That connection was made before the parts were known.

    def _upgrade(self, db: Connection, version: int) -> None:
        if 0 < version < len(MIGRATIONS):
            # Running sidecars lock this first. Any other order could deadlock with them.
            db.run("LOCK TABLE heads IN EXCLUSIVE MODE")
        self.migrate(db, version)
        db.run("UPDATE sendlatch_schema SET version = ? WHERE version < ?", (len(MIGRATIONS),) * 2)

    @property
    def word_index(self) -> PostgresWordIndex:
        return PostgresWordIndex(self)

    def connect(self) -> PostgresConnection:
        return PostgresConnection(self._options, self._parts)

    def server_identity(self) -> Mapping[str, str]:
        with self.reading() as db:
            return self._saw(cast(PostgresConnection, db).identify())

    def server_at_begin(self, db: Connection) -> Mapping[str, str]:
        return self._saw(cast(PostgresConnection, db).server or self._server)

    def _saw(self, server: Mapping[str, str]) -> Mapping[str, str]:
        if self._server and server != self._server:
            self._moved_at = time.monotonic()
        self._server = server
        return server

    def is_outdated(self, db: Connection) -> bool:
        # A server that has been replaced may still be up, and answer those who stay connected to it. Only a new
        # connection shows which of two is at the address now.
        return cast(PostgresConnection, db).made_at < self._moved_at

    def compact(self) -> list[str]:
        with self.writing() as db:
            return vacuum(db)

    def wait_for_commit(self, timeout: float) -> bool:
        try:
            if self._listener and self.is_outdated(self._listener):
                self._stop_listening()
            if self._listener:
                return bool(list(self._listener.raw.notifies(timeout=timeout, stop_after=1)))
            if time.monotonic() >= self._poll_until:
                self._listen()
        except psycopg.Error:
            self._stop_listening(retry_in=1)
        time.sleep(_POLL)
        return True

    def _listen(self) -> None:
        """A pooler accepts LISTEN and then delivers nothing. If a test goes unheard, poll instead."""
        self._listener = self.connect()
        self._listener.run(f"LISTEN {_CHANNEL}")
        with self.connect().raw as other:
            other.execute(f"NOTIFY {_CHANNEL}")
        if not list(self._listener.raw.notifies(timeout=0.25, stop_after=1)):
            self._listener.run("UNLISTEN *")
            self._stop_listening(retry_in=3600)

    def _stop_listening(self, retry_in: float = 0) -> None:
        if self._listener:
            with suppress(psycopg.Error):
                self._listener.close()
        self._listener, self._poll_until = None, time.monotonic() + retry_in

    def close(self) -> None:
        self._stop_listening()
        super().close()
