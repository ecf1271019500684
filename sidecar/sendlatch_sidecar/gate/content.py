"""An email's canonical bytes in the store: pieces that are kept with the grant, and blobs that are kept once."""

import hashlib
from collections.abc import Iterable

from google.protobuf.message import DecodeError

from sendlatch import canonical
from sendlatch.errors import NotFound, SendlatchError, Unavailable
from sendlatch.v1.action_pb2 import EmailAction
from sendlatch_sidecar.audit import delivered
from sendlatch_sidecar.core.record_pb2 import Content, Record
from sendlatch_sidecar.runtime.admission import Ticket
from sendlatch_sidecar.store.interface import Store

_MIN_BLOB = 8 * 1024
# A large blob is written in a transaction of its own, so this bounds how long other callers wait for one.
_MAX_BLOB = 1024 * 1024


def split(chunks: Iterable[bytes]) -> tuple[Content, dict[str, memoryview]]:
    """Joined in order, the pieces are the chunks again. A large value starts a blob, so equal files share them."""
    content, blobs = Content(), {}
    small: list[bytes] = []
    for chunk in chunks:
        if len(chunk) < _MIN_BLOB:
            small.append(chunk)
            continue
        content.pieces.add(data=b"".join(small))
        small.clear()
        for at in range(0, len(chunk), _MAX_BLOB):
            blob = memoryview(chunk)[at : at + _MAX_BLOB]
            name = hashlib.sha256(blob).hexdigest()
            blobs[name] = blob
            content.pieces.add(blob=name)
    content.pieces.add(data=b"".join(small))
    return content, blobs


def load(store: Store, record: Record, ticket: Ticket | None = None) -> bytes:
    """As `read`, within the caller's limits."""
    if record.purged:
        raise NotFound(f"Retention has removed the content of grant {record.id}.")
    if ticket:
        ticket.load(record.summary.size)
    return read(store, record)


def read(store: Store, record: Record) -> bytes:
    """Blocks to read a grant's canonical bytes, and checks them against its fingerprint.

    Give the ticket of a call that will keep them.
    """
    pieces = Content.FromString(store.content(record.id) or b"").pieces
    parts = [(store.blob(record.tenant, piece.blob) or b"") if piece.blob else piece.data for piece in pieces]
    if canonical.digest(parts) != record.fingerprint:
        raise SendlatchError(f"The stored email of grant {record.id} is gone or does not match its fingerprint.")
    return b"".join(parts)


def delivered_digests(store: Store, stored_record: bytes) -> dict[str, str]:
    """Blocks. There are none for an email that is gone or damaged, which must stop neither a receipt nor a purge."""
    try:
        return delivered.digests(EmailAction.FromString(read(store, Record.FromString(stored_record))))
    except Unavailable:
        raise
    except (SendlatchError, DecodeError):
        return {}
