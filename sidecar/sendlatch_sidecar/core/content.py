"""Cuts an action's canonical bytes into what is kept with the grant and blobs that are kept once."""

import hashlib
from collections.abc import Iterable

from sendlatch_sidecar.core.record_pb2 import Content

_SMALLEST_BLOB = 8 * 1024
# A blob is written in a transaction of its own, so this bounds how long other callers wait for one.
_LARGEST_BLOB = 1024 * 1024


def split(chunks: Iterable[bytes]) -> tuple[Content, dict[str, memoryview]]:
    """Joined in order, the pieces are the chunks again. A large value starts a blob, so equal files share them."""
    content, blobs = Content(), {}
    small: list[bytes] = []
    for chunk in chunks:
        if len(chunk) < _SMALLEST_BLOB:
            small.append(chunk)
            continue
        content.pieces.add(data=b"".join(small))
        small.clear()
        for at in range(0, len(chunk), _LARGEST_BLOB):
            blob = memoryview(chunk)[at : at + _LARGEST_BLOB]
            name = hashlib.sha256(blob).hexdigest()
            blobs[name] = blob
            content.pieces.add(blob=name)
    content.pieces.add(data=b"".join(small))
    return content, blobs
