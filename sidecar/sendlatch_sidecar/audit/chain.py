"""A tenant's events form a chain: each is a line of JSON that holds the SHA-256 of the line before."""

import hashlib
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import orjson

from sendlatch.errors import SendlatchError
from sendlatch_sidecar.store.interface import Head


class Broken(SendlatchError):
    """The audit trail is not as it was written. `seq` is where that shows first."""

    def __init__(self, seq: int, message: str) -> None:
        super().__init__(message)
        self.seq = seq


def timestamp(time: int) -> str:
    return f"{_to_the_second(time // 10**6)}.{time % 10**6:06}Z"


@lru_cache(1)
def _to_the_second(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat().removesuffix("+00:00")


def append(head: Head, tenant: str, time: str, event: dict[str, Any]) -> tuple[Head, bytes]:
    line = orjson.dumps({"seq": head.seq + 1, "time": time, "tenant": tenant, **event, "prev": head.hash})
    return Head(head.seq + 1, hashlib.sha256(line).hexdigest()), line


def follow(head: Head, line: bytes) -> Head:
    """The head after this line, if it is the next event."""
    seq = head.seq + 1
    try:
        event = orjson.loads(line)
        found, prev = event["seq"], event["prev"]
    except (ValueError, KeyError, TypeError):
        raise Broken(seq, f"Event {seq} is damaged: it is not an event's JSON.") from None
    if found != seq:
        raise Broken(seq, f"Event {found!r} stands where event {seq} should: one was removed, added or moved.")
    if prev != head.hash:
        raise Broken(max(head.seq, 1), f"Event {seq} does not follow from event {head.seq}: one of them was changed.")
    return Head(seq, hashlib.sha256(line).hexdigest())
