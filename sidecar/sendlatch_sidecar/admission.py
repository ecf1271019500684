"""Bounds what each principal has in flight, so that none can starve the others or fill the memory."""

import asyncio
import time
from collections import defaultdict

from sendlatch.errors import Busy, LimitExceeded
from sendlatch_sidecar.core.principal import Principal
from sendlatch_sidecar.core.terms import Limits

#: Up to this size, messages are bounded by the number of calls alone.
SMALL = 64 * 1024
#: Up to this size, parsing or hashing a message takes less time than handing it to a thread.
QUICK = 256 * 1024
_LARGE = 4 * 2**20
_COOL_OFF = 0.5


class Share:
    """What one principal has in flight."""

    def __init__(self) -> None:
        self.calls = self.watches = self.bytes = 0
        # A message's size is unknown until it has been read, so only a few are read at once.
        self.reading = asyncio.Semaphore(4)
        self.working = asyncio.Semaphore(2)
        self.batching = asyncio.Semaphore(4)
        self._deaf_until = 0.0

    def refused(self, size: int) -> None:
        """Reading a large message only to refuse it costs everyone time, so the next few are refused unread."""
        if size > _LARGE:
            self._deaf_until = time.monotonic() + _COOL_OFF

    def check_cooled(self) -> None:
        if self._deaf_until and time.monotonic() < self._deaf_until:
            raise Busy("A large message of this principal's was over a limit a moment ago. Try again shortly.")


class Caller:
    """One call of an authenticated principal. `leave` gives back what it holds."""

    __slots__ = ("_admission", "_watch", "bytes", "principal", "received", "returned", "share", "trace")

    def __init__(self, admission: "Admission", share: Share, principal: Principal, trace: str, watch: bool) -> None:
        self._admission, self._watch = admission, watch
        self.share, self.principal, self.trace = share, principal, trace
        self.bytes = self.received = self.returned = 0

    @property
    def heavy(self) -> bool:
        """Whether work on its message belongs off the event loop."""
        return self.bytes > QUICK

    def hold(self, size: int) -> None:
        """Counts large content against the limits. A lone call always fits, so every email can be served."""
        if size <= SMALL:
            return
        admission, limits = self._admission, self._admission.limits
        if self.share.bytes > self.bytes and self.share.bytes + size > limits.bytes_in_flight:
            raise Busy("This principal has too much in flight (limits.bytes_in_flight). Try again shortly.")
        if admission.bytes > self.bytes and admission.bytes + size > limits.total_bytes_in_flight:
            raise Busy("The sidecar has too much in flight (limits.total_bytes_in_flight). Try again shortly.")
        self.bytes += size
        self.share.bytes += size
        admission.bytes += size

    def load(self, size: int) -> None:
        """Counts an email that is about to be read from the store."""
        if self.returned and self.returned + size > self._admission.limits.action_bytes:
            raise LimitExceeded("The emails of one batch may total limits.action_bytes. Send this item in another.")
        self.hold(size)
        self.returned += size

    def leave(self, *_: object) -> None:
        self.share.watches -= self._watch
        self.share.calls -= not self._watch
        self.share.bytes -= self.bytes
        self._admission.bytes -= self.bytes

    def __enter__(self) -> "Caller":
        return self

    __exit__ = leave


class Admission:
    """Used on the event loop only."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.bytes = 0
        self._shares: defaultdict[tuple[str, tuple[str, ...]], Share] = defaultdict(Share)

    def enter(self, principal: Principal, trace: str = "", watch: bool = False) -> Caller:
        share = self._shares[principal.name, principal.tenants]
        if watch and share.watches >= self.limits.watches:
            raise LimitExceeded(f"A principal may have {self.limits.watches} watches open (limits.watches).")
        if not watch and share.calls >= self.limits.calls_in_flight:
            raise Busy("This principal has too many calls in flight (limits.calls_in_flight). Try again shortly.")
        share.watches += watch
        share.calls += not watch
        return Caller(self, share, principal, trace, watch)
