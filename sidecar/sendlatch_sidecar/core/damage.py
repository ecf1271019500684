"""Reads a stored record, unless it is damaged."""

from google.protobuf.message import DecodeError

from sendlatch.errors import SendlatchError
from sendlatch_sidecar.core.record_pb2 import Record


class Damaged(SendlatchError):
    """The bytes in a grant's row are not its record."""


def record_of(grant_id: str, stored: bytes) -> Record:
    """One with another id would be saved under that, and so leave its own row unspent."""
    try:
        if (record := Record.FromString(stored)).id == grant_id:
            return record
    except DecodeError:
        pass
    raise Damaged(f"Grant {grant_id} is damaged in the store, so it cannot be read or sent.")
