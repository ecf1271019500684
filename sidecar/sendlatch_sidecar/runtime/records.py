"""Reads grants from stored rows. One that is damaged must not end a list, a watch or a walk through all the others."""

from collections.abc import Iterable, Iterator

from sendlatch_sidecar.core.damage import Damaged, record_of
from sendlatch_sidecar.core.record_pb2 import Content, Record
from sendlatch_sidecar.logs import log
from sendlatch_sidecar.store.interface import GrantRow, Store


def record_in(row: GrantRow) -> Record | None:
    """None if it is damaged."""
    try:
        return record_of(row.id, row.record)
    except Damaged:
        log.error("damaged grant left out", tenant=row.tenant, grant=row.id)
        return None


def records_in(rows: Iterable[GrantRow]) -> Iterator[Record]:
    return (record for row in rows if (record := record_in(row)))


def parts_of(store: Store, record: Record, pieces: Iterable[Content.Piece]) -> list[bytes]:
    """Blocks to read the blobs. Unchecked: one that is gone is left out."""
    return [(store.blob(record.tenant, piece.blob) or b"") if piece.blob else piece.data for piece in pieces]
