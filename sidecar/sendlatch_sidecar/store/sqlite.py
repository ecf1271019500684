"""The default store: one file, in WAL mode, synced at every commit."""

import math
import os
import sqlite3
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, cast
from weakref import WeakSet

import orjson

from sendlatch.errors import Invalid, NotConfigured
from sendlatch_sidecar.store.connections import Connection
from sendlatch_sidecar.store.in_place import InPlace, file_id
from sendlatch_sidecar.store.interface import RESTORED
from sendlatch_sidecar.store.sql import MAX_SAVED_BLOB_BYTES, MIGRATIONS, MOVING, Schema, SqlStore, refuse_newer
from sendlatch_sidecar.store.sqlite_gaps import zero_gaps
from sendlatch_sidecar.store.word_index import ON_PURGE, START, TABLES, SqlWordIndex

_APPLICATION_ID = int.from_bytes(b"SNDL")
_ROWS_A_STATEMENT = 256
_POLL = 0.025
_LOCK_WAIT_SECONDS = 5
_ERASE_WAIT_MILLISECONDS = 25
_BYTES_ERASED_AT_ONCE = 4 * 2**20
_PAGES_MERGED_AT_ONCE = 200
_MIN_VERSION = (3, 35)
_EXTENSIONS = {"FTS5": "CREATE VIRTUAL TABLE probe USING fts5 (text)", "JSON": "SELECT * FROM json_each('[]')"}
_WORD_INDEX = [
    *TABLES,
    "CREATE TABLE indexed_terms (number INTEGER PRIMARY KEY, grant_id {name} UNIQUE, terms TEXT NOT NULL)",
    """CREATE VIRTUAL TABLE full_text USING fts5 (
        terms, content = indexed_terms, content_rowid = number, tokenize = ascii, detail = none, columnsize = 0)""",
    """CREATE TRIGGER on_index AFTER INSERT ON indexed_terms BEGIN
        INSERT INTO full_text (rowid, terms) VALUES (new.number, new.terms); END""",
    """CREATE TRIGGER on_unindex AFTER DELETE ON indexed_terms BEGIN
        INSERT INTO full_text (full_text, rowid, terms) VALUES ('delete', old.number, old.terms); END""",
    "CREATE TRIGGER on_save AFTER INSERT ON searches BEGIN INSERT INTO unindexed VALUES (new.grant_id); END",
    f"CREATE TRIGGER on_purge AFTER DELETE ON searches BEGIN {ON_PURGE} END",
    START.format("hex(randomblob(16))"),
]


def _is_store(path: Path) -> bool:
    """Reads the file alone, because the WAL beside it may be another's, which SQLite would apply or delete."""
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable=1", uri=True)) as db:
        return db.execute("SELECT * FROM pragma_application_id").fetchall() == [(_APPLICATION_ID,)]


def _refuse_unfit_library() -> None:
    advice = "Use a Python that is built with a newer or fuller SQLite, or use PostgreSQL."
    if sqlite3.sqlite_version_info < _MIN_VERSION:
        found = ".".join(map(str, sqlite3.sqlite_version_info))
        raise NotConfigured(f"This Python has SQLite {found}, and the store needs 3.35 or later. {advice}")
    with closing(sqlite3.connect(":memory:")) as db:
        for name, probe in _EXTENSIONS.items():
            try:
                db.execute(probe)
            except sqlite3.OperationalError:
                raise NotConfigured(f"This Python's SQLite lacks {name}, which the store needs. {advice}") from None


@lru_cache(512)
def _insertion(table: str, columns: Sequence[str], rows: int, tail: str) -> str:
    row = f"({','.join('?' * len(columns))})"
    return f"INSERT INTO {table} ({','.join(columns)}) VALUES {','.join([row] * rows)} {tail}"


class SqliteConnection:
    def __init__(self, path: Path, generation: int = 0) -> None:
        self.generation, self.is_open = generation, True
        #: Read first, so that a file that is replaced at this moment counts as outdated.
        self.file = file_id(path)
        # mode=rw: a store that has been deleted must not come back empty under a running sidecar.
        self.raw = sqlite3.connect(
            f"{path.as_uri()}?mode=rw",
            uri=True,
            timeout=_LOCK_WAIT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=512,
        )
        self.raw.executescript(
            """
            PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON;
            PRAGMA secure_delete = ON; PRAGMA case_sensitive_like = ON; PRAGMA temp_store = MEMORY;
            PRAGMA journal_size_limit = 33554432; PRAGMA wal_autocheckpoint = 4000; PRAGMA cache_size = -8000;
            """
        )

    def run(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        return self.raw.execute(sql, parameters).fetchall()

    def any_of(self, column: str, values: Collection[str]) -> tuple[str, Any]:
        if len(values) == 1:
            return f"{column} = ?", next(iter(values))
        return f"{column} IN (SELECT value FROM json_each(?))", orjson.dumps(list(values)).decode()

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[Any]], tail: str = "") -> None:
        # Many rows to a statement, because each step of one gives up the GIL and waits to get it back.
        for at in range(0, len(rows), _ROWS_A_STATEMENT):
            some = rows[at : at + _ROWS_A_STATEMENT]
            self.raw.execute(_insertion(table, tuple(columns), len(some), tail), [*chain(*some)])

    def begin(self, tenants: Sequence[str] = ()) -> tuple[int, list[tuple[str, int, str]]]:
        self.raw.execute("BEGIN IMMEDIATE")  # Locks the whole file.
        among, values = self.any_of("tenant", tenants)
        return self.now(), self.run(f"SELECT * FROM heads WHERE {among}", (values,)) if tenants else []

    def now(self) -> int:
        return time.time_ns() // 1000

    def lock_others_out(self) -> bool:
        """Until it closes. It fails if any other connection is open, since in WAL mode even an idle one has a lock."""
        self.raw.executescript("PRAGMA busy_timeout = 200; PRAGMA locking_mode = EXCLUSIVE")
        try:
            self.raw.executescript("BEGIN EXCLUSIVE; COMMIT")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                raise
            return False
        return True

    def close(self) -> None:
        self.raw.close()
        self.is_open = False


def version_of(db: SqliteConnection, path: Path) -> int:
    """Raises unless this release may serve the file."""
    if place := moved_to(db):
        raise NotConfigured(
            f'The store {path} has moved. Set store = "{place}" in the configuration. '
            "If `sendlatch store copy` did not finish, first run it again."
        )
    about = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ((application, version, tables),) = db.run(about)
    if tables and application != _APPLICATION_ID:
        raise NotConfigured(f"{path} is another program's database. It was left untouched.")
    refuse_newer(version)
    return int(version)


def migrate(db: SqliteConnection, version: int) -> None:
    """Within a transaction."""
    SqliteStore.migrate(db, version)
    db.run(f"PRAGMA application_id = {_APPLICATION_ID}")
    db.run(f"PRAGMA user_version = {len(MIGRATIONS)}")


def schema_at(path: Path) -> Schema | None:
    with suppress(sqlite3.Error), closing(SqliteConnection(path.absolute())) as db:  # Opening the store says why.
        return Schema.of(version_of(db, path), is_in_use=lambda: not db.lock_others_out())
    return None


def retire(db: SqliteConnection, place: str) -> None:
    """Commits the transaction, and leaves a file that no release will serve."""
    db.run("CREATE TABLE moved_to AS SELECT ? AS place", (place,))
    db.run(f"PRAGMA user_version = {MOVING + len(MIGRATIONS)}")
    # 0.1.0 reads the version from a table of this name, and prints the error that it gets.
    missing = f"grants: the store has moved to {place}".replace('"', '""')
    db.run(f'CREATE VIEW pragma_user_version AS SELECT * FROM "{missing}"')
    db.run("COMMIT")
    db.run("PRAGMA wal_checkpoint(TRUNCATE)")  # Or the file without its log would be the store as it was.


def moved_to(db: SqliteConnection) -> str | None:
    is_retired = db.run("PRAGMA user_version")[0][0] > MOVING and db.run("PRAGMA table_info(moved_to)")
    return str(db.run("SELECT place FROM moved_to")[0][0]) if is_retired else None


class SqliteWordIndex(SqlWordIndex):
    def insert(self, db: Connection, rows: Sequence[tuple[str, str]]) -> None:
        db.insert("indexed_terms", ("grant_id", "terms"), rows)

    def having(self, db: Connection, needed: Sequence[Sequence[str]], limit: int) -> list[str]:
        match = " AND ".join(f"({' OR '.join(terms)})" for terms in needed)
        numbers = "SELECT rowid FROM full_text WHERE full_text MATCH ? LIMIT ?"
        # As one row, because each row gives up the GIL and waits to get it back.
        sql = f"SELECT json_group_array(grant_id) FROM indexed_terms WHERE number IN ({numbers})"
        return list(orjson.loads(db.run(sql, (match, limit))[0][0]))


class SqliteStore(SqlStore):
    faults = sqlite3.Error
    max_saved_blob_bytes = MAX_SAVED_BLOB_BYTES
    contents = SqlStore.contents
    entries_between = SqlStore.entries_between
    reads_under_lock = in_process = True
    own_migrations: ClassVar[Mapping[int, Sequence[str]]] = {2: _WORD_INDEX}
    types: ClassVar[Mapping[str, str]] = {"name": "TEXT NOT NULL", "bytes": "BLOB NOT NULL", "narrow": "WITHOUT ROWID"}

    def __init__(self, path: Path, upgrade: bool = True) -> None:
        """Without `upgrade`, an older store stays as it is, and can only be backed up and surveyed."""
        super().__init__()
        self._upgrade = upgrade
        _refuse_unfit_library()
        self.path = path.absolute()
        self._opening = threading.Lock()
        #: Goes up when the store lets go of its files. The same file may come back, but not with the same WAL.
        self._generation = 0
        self._connections: WeakSet[SqliteConnection] = WeakSet()
        #: Open until the store closes, since closing any descriptor of a file drops the process's locks on it.
        self._descriptors: dict[tuple[int, int] | None, int] = {}
        try:
            self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
            if not self.path.exists():
                self.path.touch(0o600)  # SQLite gives its other files the same mode.
            self._open()
        except (OSError, sqlite3.Error) as error:
            raise NotConfigured(f"Cannot open the store {self.path}: {error}") from error
        self._version_seen = -1
        #: The version that `is_still` last saw, and when a grant was next due then.
        self._still: tuple[int, int | None] = -1, None

    @property
    def word_index(self) -> SqliteWordIndex:
        return SqliteWordIndex(self)

    def connect(self) -> SqliteConnection:
        with self._opening:
            if self._has_moved():
                file = file_id(self.path)
                # An empty file may be a copy that is still being written.
                if file != self._watcher.file and not _is_store(self.path):
                    raise sqlite3.OperationalError("the file has been replaced by one that is not a store")
                self._leave_files()
                # A process's connections to one file share an index of the WAL, and theirs is of the old one.
                if any(db.is_open and db.file == file for db in self._connections):
                    raise sqlite3.OperationalError("the file is being opened again")
                self._open()
            db = SqliteConnection(self.path, self._generation)
            self._connections.add(db)
            return db

    def is_outdated(self, db: Connection) -> bool:
        return self._has_moved() or cast(SqliteConnection, db).generation != self._generation

    def _has_moved(self) -> bool:
        # Another process may have removed the WAL while the file was away.
        watcher = self._watcher
        return not watcher.is_open or file_id(self.path) != watcher.file or not self._wal_is_in_place()

    def _open(self) -> None:
        db = SqliteConnection(self.path)
        try:
            self._prepare(db)
            db.run("SELECT 1 FROM heads LIMIT 1")  # Makes the WAL, and keeps it open.
            db.run("PRAGMA busy_timeout = 0")
        except BaseException:
            db.close()
            raise
        logs = [Path(f"{self.path.resolve()}-{suffix}") for suffix in ("wal", "shm")]
        self._logs = [(log, file_id(log)) for log in logs]
        self._wal_is_in_place = InPlace(*self._logs[0])
        self._watcher = db

    def _leave_files(self) -> None:
        """SQLite finds a WAL by name, and would apply the old file's pages to the new one."""
        if self._watcher.is_open:
            with suppress(sqlite3.Error):
                self._watcher.run(f"PRAGMA busy_timeout = {_LOCK_WAIT_SECONDS * 1000}")
                self._watcher.run("PRAGMA wal_checkpoint(TRUNCATE)")  # The old file may have been kept.
            self._generation, self._still = self._generation + 1, (-1, None)
            for log, file in self._logs:
                if file_id(log) == file:
                    with suppress(OSError):
                        log.unlink()
            self._watcher.close()
        super().close()

    def _prepare(self, db: SqliteConnection) -> None:
        version = version_of(db, self.path)
        for tries_left in reversed(range(100)):
            try:
                db.run("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError as error:
                # This pragma does not wait for a lock, and another sidecar may be starting too.
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or not tries_left:
                    raise
                time.sleep(0.05)
        if not self._upgrade:
            self.stay_at(version)
        elif version < len(MIGRATIONS):
            db.begin()
            migrate(db, version_of(db, self.path))
            db.run("COMMIT")

    def now(self) -> int:
        return self._watcher.now()

    def wait_for_commit(self, timeout: float) -> bool:
        for _ in range(max(1, round(timeout / _POLL))):
            time.sleep(_POLL)
            try:
                with self._opening:
                    version = self._watcher.run("PRAGMA data_version")[0][0]
            except sqlite3.Error:
                return True
            if version != self._version_seen:
                self._version_seen = version
                return True
        return False

    def is_still(self) -> bool:
        if not self._opening.acquire(blocking=False):
            return False
        try:
            ((version,),) = self._watcher.run("PRAGMA data_version")
            if version != self._still[0]:
                self._still = (
                    version,
                    self._watcher.run("SELECT min(due_at) FROM grants WHERE due_at IS NOT NULL")[0][0],
                )
                return False
            return self.now() < (self._still[1] or math.inf) and not self._has_moved()
        except sqlite3.Error:
            return False
        finally:
            self._opening.release()

    def compact(self) -> list[str]:
        """The full-text index keeps a deleted email's terms until all its parts are merged into one."""
        pages = -_PAGES_MERGED_AT_ONCE  # Negative, to begin a merge of everything.
        while True:
            began = time.monotonic()
            with self.transaction(()) as txn:
                ((before,),) = txn.db.run("SELECT total_changes()")
                txn.db.run("INSERT INTO full_text (full_text, rank) VALUES ('merge', ?)", (pages,))
                if txn.db.run("SELECT total_changes()")[0][0] - before < 2:
                    return []
            pages = _PAGES_MERGED_AT_ONCE
            time.sleep(time.monotonic() - began)  # Other processes poll for the write lock.

    def erase_deleted(self) -> Iterator[bool]:
        """`secure_delete` zeroes a row, but not the log's earlier pages, nor the place that a row was moved from."""
        page: int | None = 0
        while page is not None:
            before, page = page, self._erase_from(page)
            yield page != before

    def _erase_from(self, first: int) -> int | None:
        """Gives the page to carry on from, or None after the last."""
        with self.writing() as db:
            ((usual_wait,),) = db.run("PRAGMA busy_timeout")
            db.run(f"PRAGMA busy_timeout = {_ERASE_WAIT_MILLISECONDS}")
            try:
                ((busy, _, _),) = db.run("PRAGMA wal_checkpoint(TRUNCATE)")
                if busy:
                    return first
                db.run("BEGIN IMMEDIATE")
                return self._zero_gaps(cast(SqliteConnection, db), first)
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL):
                    raise
                return first
            finally:
                cast(SqliteConnection, db).raw.rollback()
                db.run("PRAGMA shrink_memory")  # Or a cached page would bring its gap back when it is next written.
                db.run(f"PRAGMA busy_timeout = {usual_wait}")

    def _zero_gaps(self, db: SqliteConnection, first: int) -> int | None:
        ((size, count, auto_vacuum),) = db.run("SELECT * FROM pragma_page_size, pragma_page_count, pragma_auto_vacuum")
        pages = range(first, min(first + _BYTES_ERASED_AT_ONCE // size, count))
        if db.file not in self._descriptors:
            status = os.fstat(descriptor := os.open(self.path, os.O_RDWR))
            self._descriptors[status.st_dev, status.st_ino] = descriptor
        # Another process may have committed since the log was emptied, and could copy that into the file at any time.
        if self.is_outdated(db) or self._logs[0][0].stat().st_size:
            return first
        if zero_gaps(self._descriptors[db.file], pages, size, count, bool(auto_vacuum)):
            # Any commit makes other processes drop their cached pages, which still have the gaps.
            db.run(f"PRAGMA application_id = {_APPLICATION_ID}")
            db.run("COMMIT")
        return pages.stop if pages.stop < count else None

    def backup(self, target: Path) -> None:
        """Copies the store while it is in use. The copy is marked, so that it is recovered when first opened."""
        if target.exists():
            raise Invalid(f"{target} exists already. Choose another name, or remove it first.")
        # Until it is marked, the copy has a name that nobody would restore from.
        partial = target.absolute().with_name(f".{target.name}.{os.getpid()}.partial")
        try:
            partial.touch(0o600, exist_ok=False)
            with closing(self.connect()) as source, closing(SqliteConnection(partial)) as copy:
                source.raw.backup(copy.raw)
                copy.run("PRAGMA journal_mode = DELETE")
                copy.run("INSERT OR REPLACE INTO notes VALUES (?, 'backup', ?)", (RESTORED, 2**62))
            partial.rename(target)
        except (OSError, sqlite3.Error) as error:
            cause = error.strerror if isinstance(error, OSError) else error  # Its text names the partial file.
            raise NotConfigured(f"Cannot write the backup {target}: {cause}") from error
        finally:
            partial.unlink(missing_ok=True)

    def close(self) -> None:
        self._watcher.close()
        super().close()
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])
