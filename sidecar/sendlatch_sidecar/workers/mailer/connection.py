"""One of a mailbox's connections: a transport, and the one thread that ever calls it. Use it on the event loop."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from typing import TypeVar

from sendlatch._wire import dispatchable
from sendlatch._wire.dispatchable import DispatchableAction
from sendlatch.adapter import Idempotency, Result
from sendlatch.errors import SendlatchError
from sendlatch.grant import Outcome
from sendlatch_sidecar.config.mail import Mail
from sendlatch_sidecar.logs import log
from sendlatch_sidecar.runtime.lane import Lane
from sendlatch_sidecar.workers.mailer.guarded import GuardedTransport, TransportFailed

T = TypeVar("T")

#: PAUSED, since a stop must not cost the email a try.
STOPPED = Result(Outcome.PAUSED, "Not sent: the sidecar stopped before the end of the data.")
# A `concurrent` transport that worked this recently is not opened again, which spares two changes of thread.
_JUST_READY = 0.1


class Use(Enum):
    CLOSED = auto()
    OPENING = auto()
    IDLE = auto()
    SENDING = auto()
    CLOSING = auto()


class Connection:
    def __init__(self, mail: Mail, name: str) -> None:
        self._mail, self._name = mail, name
        self.transport = GuardedTransport(mail)
        self.use, self.since = Use.CLOSED, time.monotonic()
        #: Whether to make the transport afresh before it opens. The password may have been put right meanwhile.
        self.renew = False
        self._idempotency: Idempotency | None = None
        self._ready_at = 0.0
        self._lane = Lane(name)
        self._in_hand: tuple[DispatchableAction, asyncio.Future[Result]] | None = None

    def become(self, use: Use) -> None:
        self.use, self.since = use, time.monotonic()

    async def open(self) -> Idempotency | None:
        """Raises MailUnavailable or TransportFailed."""
        if self.use is Use.SENDING and self.transport.concurrent and time.monotonic() - self._ready_at < _JUST_READY:
            return self._idempotency
        renew = self.renew and self.use is Use.OPENING
        self.renew &= not renew

        def in_thread() -> Idempotency | None:
            if renew:
                with suppress(SendlatchError):
                    self.transport = GuardedTransport(self._mail)
            self.transport.open()
            return self.transport.idempotency

        self._idempotency = await self._call(in_thread)
        self._ready_at = time.monotonic()
        return self._idempotency

    async def send(self, email: DispatchableAction) -> Result:
        self.transport.failure = None
        sending = self._call(lambda: self.transport.send(email))
        self._in_hand = email, sending
        try:
            return await sending
        finally:
            self._in_hand, self._ready_at = None, time.monotonic()

    def recall(self) -> None:
        """Keeps the email in hand from going, if it is not too late. `send` then returns at once where that is sure."""
        if self._in_hand:
            email, sending = self._in_hand
            if dispatchable.recall(email) and self.transport.recallable and not sending.done():
                sending.set_result(STOPPED)

    async def close(self) -> None:
        try:
            await self._call(lambda: self.transport.close())
        except TransportFailed as error:  # Nothing is lost by it.
            log.warning("transport not closed", worker=self._name, problem=str(error))

    def end(self) -> None:
        self._lane.end()

    def _call(self, function: Callable[[], T]) -> "asyncio.Future[T]":
        return self._lane.call(function, asyncio.get_running_loop().create_future())
