"""Moves a SQLite store to PostgreSQL. It may be killed at any point, and run again.

1. The file is locked against every other process, to the end.
2. The target is claimed, with a schema version that every release refuses.
3. The rows are copied, read back and compared, in one transaction. Until (4) the file can serve again, so a second
   run copies afresh.
4. The file is retired, with the id of that copy.
5. The target gets its true version, if it holds the copy with that id.

So only the file can serve before (4), neither before (5), and only the target after it.
"""

import hashlib
import marshal
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import psycopg
from psycopg.sql import SQL, Identifier

from sendlatch.errors import Invalid, NotConfigured, Unavailable
from sendlatch_sidecar.store import postgres, sqlite
from sendlatch_sidecar.store.postgres import PostgresConnection, PostgresStore
from sendlatch_sidecar.store.sql import MIGRATIONS, MOVING, PUT_NOTE
from sendlatch_sidecar.store.sqlite import SqliteConnection
from sendlatch_sidecar.store.word_index import DERIVED_TABLES

#: Given what is being done, how many rows are done, and how many there are.
Progress = Callable[[str, int, int], None]
Row = tuple[Any, ...]

# In both stores: a digest of the file's path, a space, and the id of the copy.
_NOTE = "moved"
_FOREVER = 2**62
_BYTES_AT_ONCE = 4 * 2**20
_ROWS_A_REPORT = 1000
_MAX_CLOCK_LAG = 5_000_000


class Moved(NamedTuple):
    #: The target's URL, without secrets.
    url: str
    had_secrets: bool
    #: By table. Empty if an earlier run copied them.
    rows: dict[str, int]


class _Table(NamedTuple):
    name: str
    columns: list[str]
    types: list[int]


class _Tally:
    """The same for the same rows in any order."""

    def __init__(self) -> None:
        self.rows = self.digest = 0

    def add(self, row: Row) -> int:
        """Gives the row's size."""
        data = marshal.dumps(row, 2)  # Later versions write equal values differently if they are one object.
        self.rows += 1
        self.digest += int.from_bytes(hashlib.sha256(data).digest())
        return len(data)


def move(
    path: Path, url: str, recover: Callable[[], object], progress: Progress, durable_without_fsync: bool = False
) -> Moved:
    """`recover` opens the store, and acts on the evidence of a restore that lies beside it and would stay behind."""
    options, path = postgres.options_of(url), path.resolve()
    place, had_secrets = postgres.without_secrets(url)
    origin = hashlib.sha256(os.fsencode(path)).hexdigest()[:16]
    with _naming_faults(path, place), closing(PostgresConnection(options)) as target:
        with _alone(path) as source:
            if moved_to := sqlite.moved_to(source):
                _release(target, _note(source), path, moved_to)
                return Moved(place, had_secrets, {})
            _claim(target, origin, place, durable_without_fsync)
            has_evidence = sqlite.version_of(source, path) > 1
        if has_evidence:
            recover()
        with _alone(path) as source:
            source.run("BEGIN IMMEDIATE")
            sqlite.migrate(source, sqlite.version_of(source, path))  # Undone, unless the file is retired.
            mark = f"{origin} {os.urandom(16).hex()}"
            source.run(PUT_NOTE, (_NOTE, mark, _FOREVER))
            rows = _copy(source, target, origin, place, progress)
            sqlite.retire(source, place)
            _release(target, mark, path, place)
    return Moved(place, had_secrets, rows)


@contextmanager
def _naming_faults(path: Path, place: str) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, psycopg.Error) as error:
        # The later lines may quote a row.
        where, cause = path if isinstance(error, sqlite3.Error) else place, str(error).partition("\n")[0]
        raise Unavailable(
            f"Cannot use {where}: {cause.rstrip('.')}. Nothing is lost. Put that right, and run this again."
        ) from None


@contextmanager
def _alone(path: Path) -> Iterator[SqliteConnection]:
    with closing(SqliteConnection(path)) as source:
        if not source.lock_others_out():
            raise Invalid(f"A sidecar or another program has {path} open. Stop it first.")
        yield source


def _note(db: SqliteConnection | PostgresConnection) -> str:
    return str(next((value for (value,) in db.run("SELECT value FROM notes WHERE name = ?", (_NOTE,))), ""))


def _begin(target: PostgresConnection) -> int:
    """Locks the schema, and gives its version."""
    version = postgres.lock_schema(target)
    target.run("SET LOCAL statement_timeout = 0")
    target.run("SET LOCAL idle_in_transaction_session_timeout = 0")
    return version


def _refuse_if_taken(target: PostgresConnection, version: int, origin: str, place: str) -> None:
    if version > MOVING and (mark := _note(target)) and not mark.startswith(origin):
        raise Invalid(f"{place} holds an unfinished copy of another store. Finish that, or give an empty database.")
    relations = "SELECT relname::text FROM pg_class WHERE relnamespace = to_regnamespace(quote_ident(current_schema))"
    others = target.run(f"{relations} AND relkind IN ('r', 'p', 'f') AND relname != 'sendlatch_schema' ORDER BY 1")
    if version < MOVING and others:
        what = "a sendlatch store" if version else f"the table {others[0][0]}"
        raise Invalid(f"{place} is not empty: it has {what}. Give a new database or schema, where no sidecar has run.")


def _claim(target: PostgresConnection, origin: str, place: str, durable_without_fsync: bool) -> None:
    version = _begin(target)
    _refuse_if_taken(target, version, origin, place)
    postgres.refuse_unless_durable(target, durable_without_fsync)
    if (encoding := target.run("SELECT current_setting('server_encoding')")[0][0]) != "UTF8":
        raise Invalid(f"{place} has the encoding {encoding}. Create the database with ENCODING 'UTF8'.")
    target.run("UPDATE sendlatch_schema SET version = ?", (max(version, MOVING),))
    target.run("COMMIT")


def _copy(
    source: SqliteConnection, target: PostgresConnection, origin: str, place: str, progress: Progress
) -> dict[str, int]:
    progress("Checking the file", 0, 0)
    if (damage := source.run("PRAGMA quick_check(1)")[0][0]) != "ok":
        raise NotConfigured(f"The store's file is damaged, so rows could be missed ({damage}). Restore a backup.")
    version = _begin(target)
    _refuse_if_taken(target, version, origin, place)
    if (lag := source.run("SELECT coalesce(max(changed_at), 0) FROM grants")[0][0] - target.now()) > _MAX_CLOCK_LAG:
        raise NotConfigured(
            f"The clock of {place} is {lag // 10**6} s before the store's last change, which would end approvals. "
            "Set right whichever clock is wrong."
        )
    PostgresStore.migrate(target, max(version - MOVING, 0))
    tables = _tables(target)
    emptied = [*(table.name for table in tables), *(DERIVED_TABLES - {"indexing"})]
    target.raw.execute(SQL("TRUNCATE {}").format(SQL(", ").join(map(Identifier, emptied))))
    counts = {table.name: int(source.run(f"SELECT count(*) FROM {table.name}")[0][0]) for table in tables}

    def counting(step: str) -> Callable[[Iterable[Row]], Iterator[Row]]:
        done, total = 0, sum(counts.values())

        def counted(rows: Iterable[Row]) -> Iterator[Row]:
            nonlocal done
            for row in rows:
                if done % _ROWS_A_REPORT == 0:
                    progress(step, done, total)
                done += 1
                yield row

        return counted

    copied, verified = counting("Copying"), counting("Verifying")
    sent = [
        _write(target, table, copied(source.raw.execute(f"SELECT {', '.join(table.columns)} FROM {table.name}")))
        for table in tables
    ]
    for table, expected in zip(tables, sent, strict=True):
        found = _Tally()
        for row in verified(_read(target, table)):
            found.add(row)
        if (found.rows, found.digest) != (counts[table.name], expected.digest):
            raise Unavailable(f"The table {table.name} did not read back as it was written. The old store still works.")
        target.raw.execute(SQL("ANALYZE {}").format(Identifier(table.name)))
    target.run("UPDATE sendlatch_schema SET version = ?", (MOVING + len(MIGRATIONS),))
    target.run("COMMIT")
    return counts


def _tables(target: PostgresConnection) -> list[_Table]:
    """All that the migrations made, in that order, so that a row comes after any that it refers to."""
    found = target.run(
        """SELECT relname::text, array_agg(attname::text ORDER BY attnum), array_agg(atttypid ORDER BY attnum)
        FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid AND attnum > 0 AND NOT attisdropped
        WHERE relnamespace = to_regnamespace(quote_ident(current_schema)) AND relkind = 'r'
        GROUP BY pg_class.oid, relname ORDER BY pg_class.oid"""
    )
    return [table for table in map(_Table._make, found) if table.name not in {*DERIVED_TABLES, "sendlatch_schema"}]


def _write(target: PostgresConnection, table: _Table, rows: Iterator[Row]) -> _Tally:
    """In lots, since the client library holds whatever the server has not yet taken."""
    tally, size = _Tally(), _BYTES_AT_ONCE
    while size >= _BYTES_AT_ONCE:
        size = 0
        with target.raw.cursor().copy(SQL("COPY {} FROM STDIN (FORMAT BINARY)").format(Identifier(table.name))) as copy:
            copy.set_types(table.types)
            while size < _BYTES_AT_ONCE and (row := next(rows, None)):
                try:
                    copy.write_row(row)
                except TypeError:
                    raise NotConfigured(f"The table {table.name} has a value of the wrong type.") from None
                size += tally.add(row)
    return tally


def _read(target: PostgresConnection, table: _Table) -> Iterator[Row]:
    with target.raw.cursor().copy(SQL("COPY {} TO STDOUT (FORMAT BINARY)").format(Identifier(table.name))) as copy:
        copy.set_types(table.types)
        yield from copy.rows()


def _release(target: PostgresConnection, mark: str, path: Path, moved_to: str) -> None:
    version = _begin(target)
    if version in (0, MOVING) or _note(target) != mark:
        raise Invalid(f"The store {path} has moved to {moved_to}, and the database that you gave does not hold it.")
    target.run("UPDATE sendlatch_schema SET version = ?", (version % MOVING,))
    target.run("COMMIT")
