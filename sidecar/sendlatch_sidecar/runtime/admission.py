"""Bounds what each principal has in flight, so that none can starve the others or fill the memory."""

import asyncio
import threading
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


class TenantShare:
    """The threads that a tenant's principals have between them."""

    def __init__(self) -> None:
        # More than one principal can take, and more than large messages can.
        self.working = asyncio.Semaphore(3)
        # Python runs one thread at a time, so a second would finish nothing sooner and would slow every other call.
        self.working_on_large = asyncio.Semaphore(1)


class Share:
    """What one principal has in flight."""

    def __init__(self, tenant: TenantShare) -> None:
        self.tenant = tenant
        self.calls = self.watches = self.bytes = 0
        # A message's size is unknown until it has been read, so only a few are read at once.
        self.reading = asyncio.Semaphore(4)
        self.working = asyncio.Semaphore(2)
        self.batching = asyncio.Semaphore(4)
        self._cooling_until = 0.0

    def refused(self, size: int) -> None:
        """Reading a large message only to refuse it costs everyone time, so the next few are refused unread."""
        if size > _LARGE:
            self._cooling_until = time.monotonic() + _COOL_OFF

    def check_cooled(self) -> None:
        if self._cooling_until and time.monotonic() < self._cooling_until:
            raise Busy("A large message of this principal's was over a limit a moment ago. Try again shortly.")


class Ticket:
    """One call's part of its principal's share. It is given back when its last user has released it.

    `hold` and `load` may be called from a worker thread. The rest belongs to the event loop.
    """

    __slots__ = ("_admission", "_loaded", "_users", "_watch", "abandoned", "bytes", "share")

    def __init__(self, admission: "Admission", share: Share, watch: bool) -> None:
        self._admission, self._watch, self.share = admission, watch, share
        self._users = 1
        self.bytes = self._loaded = 0
        #: Whether the caller has gone, so that work for it can stop.
        self.abandoned = False

    @property
    def heavy(self) -> bool:
        """Whether work on its message belongs off the event loop."""
        return self.bytes > QUICK

    @property
    def thread_slots(self) -> tuple[asyncio.Semaphore, ...]:
        """What it needs for a worker thread, in the order in which every call takes them."""
        own, tenant = self.share.working, self.share.tenant
        return (tenant.working_on_large, own, tenant.working) if self.heavy else (own, tenant.working)

    def hold(self, size: int) -> None:
        """Counts large content against the limits. A lone call always fits, so every email can be served."""
        if size <= SMALL:
            return
        admission, limits = self._admission, self._admission.limits
        with admission.counting_bytes:
            if self.share.bytes > self.bytes and self.share.bytes + size > limits.bytes_in_flight:
                raise Busy("This principal has too much in flight (limits.bytes_in_flight). Try again shortly.")
            if admission.bytes > self.bytes and admission.bytes + size > limits.total_bytes_in_flight:
                raise Busy("The sidecar has too much in flight (limits.total_bytes_in_flight). Try again shortly.")
            self._count(size)

    def load(self, size: int) -> None:
        """Counts an email that is about to be read from the store."""
        if self._loaded and self._loaded + size > self._admission.limits.action_bytes:
            raise LimitExceeded("The emails of one batch may total limits.action_bytes. Send this item in another.")
        self.hold(size)
        self._loaded += size

    def retain(self) -> None:
        """Adds a user that may outlast the call, such as a thread or a reply that is still being sent."""
        self._users += 1

    def release(self) -> None:
        self._users -= 1
        if self._users:
            return
        if self._watch:
            self.share.watches -= 1
        else:
            self.share.calls -= 1
        if self.bytes:
            with self._admission.counting_bytes:
                self._count(-self.bytes)

    def _count(self, size: int) -> None:
        self.bytes += size
        self.share.bytes += size
        self._admission.bytes += size


class Admission:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.bytes = 0
        self.counting_bytes = threading.Lock()
        self._shares: dict[tuple[str, tuple[str, ...]], Share] = {}
        self._tenants: defaultdict[tuple[str, ...], TenantShare] = defaultdict(TenantShare)

    def admit(self, principal: Principal, watch: bool = False) -> Ticket:
        if (share := self._shares.get(key := (principal.name, principal.tenants))) is None:
            share = self._shares[key] = Share(self._tenants[principal.tenants])
        if watch:
            if share.watches >= self.limits.watches:
                raise LimitExceeded(f"A principal may have {self.limits.watches} watches open (limits.watches).")
            share.watches += 1
        else:
            if share.calls >= self.limits.calls_in_flight:
                raise Busy("This principal has too many calls in flight (limits.calls_in_flight). Try again shortly.")
            share.calls += 1
        return Ticket(self, share, watch)
