"""An email and its context in the store: pieces that are kept with the grant, and blobs that are kept once."""

import hashlib
from collections.abc import Iterable, Sequence

from google.protobuf.message import DecodeError

from sendlatch import canonical
from sendlatch.errors import NotFound, SendlatchError, Unavailable
from sendlatch.v1.action_pb2 import EmailAction
from sendlatch.v1.grant_pb2 import Context
from sendlatch_sidecar.audit import delivered
from sendlatch_sidecar.core.record_pb2 import Content, Record
from sendlatch_sidecar.runtime.admission import SMALL, Ticket
from sendlatch_sidecar.runtime.records import parts_of
from sendlatch_sidecar.store.interface import Store

_MIN_BLOB = 8 * 1024
# A large blob is written in a transaction of its own, so this bounds how long other callers wait for one.
_MAX_BLOB = 1024 * 1024
# For more, hashlib gives up the GIL, and getting that back from the writer takes longer than hashing a small email.
_HASHED_AT_ONCE = 2047


def digest_of(email: bytes) -> str:
    step = _HASHED_AT_ONCE if len(email) <= SMALL else len(email)
    return canonical.digest([email[at : at + step] for at in range(0, len(email), step)])


def split(chunks: Iterable[bytes], context: Iterable[Context] = ()) -> tuple[Content, dict[str, memoryview]]:
    blobs: dict[str, memoryview] = {}
    content = Content(pieces=_pieces(chunks, blobs))
    for item in context:
        is_email = item.HasField("email")
        content.context.add(is_email=is_email, pieces=_pieces([item.email if is_email else item.text.encode()], blobs))
    return content, blobs


def _pieces(chunks: Iterable[bytes], blobs: dict[str, memoryview]) -> list[Content.Piece]:
    """Joined in order, the pieces are the chunks again. A large value starts a blob, so equal files share them."""
    pieces = []
    small: list[bytes] = []
    for chunk in chunks:
        if len(chunk) < _MIN_BLOB:
            small.append(chunk)
            continue
        pieces.append(Content.Piece(data=b"".join(small)))
        small.clear()
        for at in range(0, len(chunk), _MAX_BLOB):
            blob = memoryview(chunk)[at : at + _MAX_BLOB]
            name = hashlib.sha256(blob).hexdigest()
            blobs[name] = blob
            pieces.append(Content.Piece(blob=name))
    return [*pieces, Content.Piece(data=b"".join(small))]


def load(store: Store, record: Record, ticket: Ticket | None = None) -> bytes:
    """As `read`, within the caller's limits."""
    if record.purged:
        raise NotFound(f"Retention or an erasure has removed the content of grant {record.id}.")
    if ticket:
        ticket.load(record.summary.size)
    return read(store, record)


def read(store: Store, record: Record) -> bytes:
    """Blocks to read a grant's canonical bytes, and checks them against its fingerprint."""
    if email := if_whole(store, record, store.content(record.id) or b""):
        return email
    raise SendlatchError(f"The stored email of grant {record.id} is gone or does not match its fingerprint.")


def if_whole(store: Store, record: Record, content: bytes) -> bytes:
    """As `read`, for content that has been read already. Empty if the email is gone or damaged."""
    try:
        email = joined(store, record, Content.FromString(content).pieces)
    except DecodeError:
        return b""
    return email if digest_of(email) == record.fingerprint else b""


def load_with_context(store: Store, record: Record, ticket: Ticket) -> tuple[bytes, list[Context]]:
    ticket.load(record.summary.size + record.context_size)
    return load(store, record), read_context(store, record)


def read_context(store: Store, record: Record) -> list[Context]:
    """Blocks, unless the grant has none."""
    if not record.context_count:
        return []
    context = context_in(store, record, Content.FromString(store.content(record.id) or b""))
    if context_size(context) != record.context_size:
        raise SendlatchError(f"The stored context of grant {record.id} is gone or damaged.")
    return context


def context_in(store: Store, record: Record, content: Content) -> list[Context]:
    items = ((item.is_email, joined(store, record, item.pieces)) for item in content.context)
    return [
        Context(email=data) if is_email else Context(text=data.decode(errors="replace")) for is_email, data in items
    ]


def joined(store: Store, record: Record, pieces: Iterable[Content.Piece]) -> bytes:
    """Unchecked: a blob that is gone is left out."""
    return b"".join(parts_of(store, record, pieces))


def context_size(context: Sequence[Context]) -> int:
    return sum(item.ByteSize() for item in context)


def delivered_digests(store: Store, stored_record: bytes) -> dict[str, str]:
    """Blocks. There are none for an email that is gone or damaged, which must stop neither a receipt nor a purge."""
    try:
        return delivered.digests(EmailAction.FromString(read(store, Record.FromString(stored_record))))
    except Unavailable:
        raise
    except (SendlatchError, DecodeError):
        return {}
