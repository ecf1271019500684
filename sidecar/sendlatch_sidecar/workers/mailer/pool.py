"""A mailbox's connections: which to use, open or close, within what the server allows."""

import time
from collections.abc import Callable, Coroutine

from sendlatch_sidecar.config.mail import Mail
from sendlatch_sidecar.workers.mailer.connection import Connection, Use
from sendlatch_sidecar.workers.mailer.connection_limit import ConnectionLimit

_IDLE_SECONDS = 30.0
#: A server may still count a connection for this long after it was closed.
LINGER_SECONDS = 0.25


class Pool:
    def __init__(self, mail: Mail, name: str, spawn: Callable[[Coroutine[None, None, None]], None]) -> None:
        first = Connection(mail, name)
        several = first.transport.concurrent or "connections" in mail.model_fields_set
        self.all = [first, *(Connection(mail, name) for _ in range(mail.connections - 1 if several else 0))]
        self.limit = ConnectionLimit(len(self.all))
        self._spawn = spawn
        self._left_at = float("-inf")

    def with_use(self, *uses: Use) -> list[Connection]:
        return [connection for connection in self.all if connection.use in uses]

    def to_open(self, wanted: int, now: float) -> list[Connection]:
        """Closed connections, enough that `wanted` are opening."""
        closed, opening = self.with_use(Use.CLOSED), len(self.with_use(Use.OPENING))
        # One goes first, so that a wrong password is not tried many times over.
        allowed = self.limit.allowed(now) if self.with_use(Use.IDLE, Use.SENDING) else 1
        return closed[: max(min(wanted - opening, allowed - (len(self.all) - len(closed))), 0)]

    def crowded(self, connection: Connection) -> bool:
        """Whether the server may have counted another connection against this one, since its present use began."""
        others = any(other.use is not Use.CLOSED for other in self.all if other is not connection)
        return others or self._left_at > connection.since - LINGER_SECONDS

    def close(self, connection: Connection) -> None:
        """It is free again when its transport has closed."""
        was_open = connection.use is not Use.OPENING
        connection.become(Use.CLOSING)

        async def closing() -> None:
            await connection.close()
            connection.become(Use.CLOSED)
            if was_open:
                self._left_at = time.monotonic()

        self._spawn(closing())

    def close_spare(self, now: float, keep: int | None = None) -> None:
        """Closes those that have been idle for long, or are more than the server allows."""
        idle = self.with_use(Use.IDLE)
        keep = self.limit.allowed(now) - len(self.with_use(Use.SENDING)) if keep is None else keep
        for place, connection in enumerate(idle):
            if place >= keep or now - connection.since > _IDLE_SECONDS:
                self.close(connection)
