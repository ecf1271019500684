"""What is known, outside a store, of how far its chains had come."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from sendlatch_sidecar.audit.checkpoints import End, end_of, latest, read_signed
from sendlatch_sidecar.audit.lineage import Recovered, holds, store_id
from sendlatch_sidecar.store.interface import Head, Store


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


def from_checkpoints(path: Path, store: Store, read_to: End) -> tuple[list[Sighting], End]:
    """Gives none if the file has only grown since `read_to`, by checkpoints that the store holds."""
    end, grown = end_of(path, read_to)
    if end == read_to or (
        grown and all(holds(store, one.tenant, one.head) for one in read_signed(path, read_to.start))
    ):
        return [], end
    return [Sighting(one.tenant, one.head, time=one.time) for one in latest(path, store_id(store)).values()], end
