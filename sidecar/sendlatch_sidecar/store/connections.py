"""Connections to a SQL database, and the pools that lend each to one thread at a time."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, ClassVar, Protocol

from sendlatch.errors import Unavailable

_WAIT_SECONDS = 10.0


class Connection(Protocol):
    """A connection in autocommit mode. Statements use ? for parameters."""

    def run(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]: ...

    def any_of(self, column: str, values: Collection[str]) -> tuple[str, Any]:
        """A condition and its one parameter."""

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[Any]], tail: str = "") -> None: ...

    def begin(self, tenants: Sequence[str] = ()) -> tuple[int, list[tuple[str, int, str]]]:
        """Starts a durable write transaction, locks the heads, and then gives the time and those heads."""

    def now(self) -> int: ...

    def close(self) -> None: ...


class Database(Protocol):
    faults: ClassVar[type[Exception]]

    def connect(self) -> Connection: ...

    def is_outdated(self, db: Connection) -> bool: ...


class Pool:
    def __init__(self, size: int) -> None:
        #: One for each connection that is idle, or yet to be made.
        self.turns: SimpleQueue[None] = SimpleQueue()
        #: The last is used first, so that a second connection is made only if needed.
        self.idle: list[Connection] = []
        for _ in range(size):
            self.turns.put(None)

    def take_idle(self) -> Connection | None:
        try:
            return self.idle.pop()
        except IndexError:  # Asking first would race with another thread.
            return None

    def close_idle(self) -> None:
        while db := self.take_idle():
            db.close()


class Loan:
    """A connection for one `with` block. The database's faults come out of it as Unavailable."""

    __slots__ = ("_database", "_db", "_pool")

    def __init__(self, pool: Pool, database: Database) -> None:
        self._pool, self._database = pool, database
        self._db: Connection | None = None

    def __enter__(self) -> Connection:
        try:
            self._pool.turns.get(timeout=_WAIT_SECONDS)
        except Empty:
            raise Unavailable("The store is not answering. Try again shortly.") from None
        try:
            self._db = db = self._pool.take_idle()
            if db and self._database.is_outdated(db):
                db.close()
                self._db = db = None
            self._db = db = db or self._database.connect()
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        return db

    def __exit__(self, kind: object, error: BaseException | None, frames: object) -> None:
        try:
            if self._db and error is None:
                self._pool.idle.append(self._db)
            elif self._db:
                # Closing rolls back, and leaves no doubt about the connection's state.
                with suppress(self._database.faults):
                    self._db.close()
        finally:
            self._pool.turns.put(None)
        if isinstance(error, self._database.faults):
            with suppress(self._database.faults):
                self._pool.close_idle()  # What broke this one, such as a restart, has probably broken those too.
            cause = str(error).partition("\n")[0]
            raise Unavailable(f"The store cannot be used now ({cause}). Try again shortly.") from error
