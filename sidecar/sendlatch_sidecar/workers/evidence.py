"""What is known, outside a store, of how far its chains had come."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import orjson

from sendlatch_sidecar.audit.checkpoints import latest
from sendlatch_sidecar.audit.lineage import Recovered
from sendlatch_sidecar.config.files import write_whole
from sendlatch_sidecar.store.interface import Head


class Sighting(NamedTuple):
    """A head that a tenant's chain once had."""

    tenant: str
    head: Head
    #: The number of the store's last recovery at the time. A checkpoint has only its time.
    number: int | None = None
    time: int = 0

    def is_before(self, recoveries: Iterable[Recovered], now: int) -> bool:
        """If so, its loss has been dealt with."""
        if self.number is None:
            return any(recovered.follows(self.head, self.time, now) for recovered in recoveries)
        return any(recovered.number > self.number for recovered in recoveries)


class Seen(NamedTuple):
    """A sidecar's last sighting of each chain."""

    heads: Mapping[str, Head]
    number: int

    def sightings(self) -> list[Sighting]:
        return [Sighting(tenant, head, self.number) for tenant, head in self.heads.items() if head.seq]


def from_checkpoints(path: Path, store: str) -> list[Sighting]:
    return [Sighting(one.tenant, one.head, time=one.time) for one in latest(path, store).values()]


def heads_file(store_url: str) -> Path | None:
    """Beside a SQLite store, under a name that a pattern for the store's own files does not copy or remove."""
    scheme, _, rest = store_url.partition(":")
    return Path(rest).with_name(f".{Path(rest).name}.heads") if scheme == "sqlite" else None


def from_heads_file(path: Path) -> list[Sighting]:
    with suppress(OSError, ValueError, TypeError):  # It only adds to the other evidence, and is soon written again.
        heads, number = orjson.loads(path.read_bytes())
        return Seen({tenant: Head(*head) for tenant, head in dict(heads).items()}, number).sightings()
    return []


def save_heads_file(path: Path, seen: Seen) -> None:
    with suppress(OSError):  # The store is on the same disk, and reports its faults.
        write_whole(path, orjson.dumps(seen, default=list).decode(), 0o600)
