"""What a store says of its own past, for each tenant: the server that it was on, and its recoveries."""

import hashlib
import os
from collections.abc import Mapping
from typing import NamedTuple, Self

import orjson

from sendlatch_sidecar.core.spans import DAY
from sendlatch_sidecar.core.unit import CLOCK_SLACK
from sendlatch_sidecar.store.interface import Head, Store

#: The name of the tenant's entry.
ENTRY = "lineage"
_STORE_ID = "store-id"
# A store doubles a lease's lifetime, which would take FOREVER past 64 bits.
_ID_LIFETIME = 36500 * DAY


class Recovered(NamedTuple):
    #: The same for all tenants, and higher than that of any earlier recovery.
    number: int
    time: int
    #: Of the tenant's `restored` event.
    seq: int
    #: The hashes of the heads that were found to be gone.
    lost: list[str]

    def follows(self, checkpoint: Head, signed_at: int, now: int) -> bool:
        """Whether this came after the checkpoint. A time from a clock that was ahead proves nothing."""
        return checkpoint.hash in self.lost or signed_at < self.time <= now + CLOCK_SLACK


class Lineage(NamedTuple):
    server: Mapping[str, str]
    #: The number of the store's last recovery when `server` was written.
    since: int
    recoveries: tuple[Recovered, ...]
    #: While a recovery is under way, the id that it has come down to, and at first empty. Nothing else is decided then.
    unfinished: str | None
    #: Whether the last recovery was made only for an erasure, so that the store may still be a copy on the shelf.
    provisional: bool

    @classmethod
    def parse(cls, entry: bytes | None) -> Self:
        stored = orjson.loads(entry or b"{}")
        recoveries = tuple(Recovered(*one) for one in stored.get("recoveries", ()))
        progress = stored.get("unfinished"), stored.get("provisional", False)
        return cls(stored.get("server", {}), stored.get("since", 0), recoveries, *progress)

    @classmethod
    def read(cls, store: Store, tenant: str) -> Self:
        return cls.parse(store.entries(tenant, [ENTRY]).get(ENTRY))

    def serialize(self) -> bytes:
        return orjson.dumps(self._asdict(), default=list)

    @property
    def number(self) -> int:
        return self.recoveries[-1].number if self.recoveries else 0


def store_id(store: Store) -> str:
    """What a store and its copies have in common. Empty until `give_id`."""
    return store.note(_STORE_ID) or ""


def give_id(store: Store) -> None:
    if not store_id(store):
        # From the oldest event, so that copies of a store that 0.1.0 wrote agree.
        firsts = filter(None, (line_at(store, tenant, 1) for tenant in store.heads()))
        store.lease(_STORE_ID, hashlib.sha256(min(firsts, default=os.urandom(16))).hexdigest()[:32], _ID_LIFETIME)


def changed_parts(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """Of a server's identity. A part that either side lacks is not compared."""
    return [part for part, value in new.items() if old.get(part, value) != value]


def is_event(head: Head, line: bytes | None) -> bool:
    return not head.seq or (line is not None and hashlib.sha256(line).hexdigest() == head.hash)


def line_at(store: Store, tenant: str, seq: int) -> bytes | None:
    return next((row.line for row in store.events(tenant, seq - 1, 1)), None) if seq else None


def holds(store: Store, tenant: str, head: Head) -> bool:
    """Whether the tenant's chain passes through this head."""
    return is_event(head, line_at(store, tenant, head.seq))
