"""A mailbox's `per_minute`. Times are by the monotonic clock."""

from collections import deque
from collections.abc import Callable, Iterable
from datetime import datetime

import orjson

from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.spans import SECOND
from sendlatch_sidecar.runtime.records import records_in
from sendlatch_sidecar.store.interface import Store

_MINUTE = 60.0
_PAGE = 500


class Rate:
    """A try counts from its start until a minute after its end, so no minute at the server holds more."""

    def __init__(self, per_minute: int) -> None:
        self._per_minute = per_minute
        self._ended: deque[float] = deque()

    def count(self, ended: float) -> None:
        self._ended.append(ended)

    def room(self, in_hand: int, now: float) -> int:
        while self._ended and self._ended[0] + _MINUTE <= now:
            self._ended.popleft()
        return max(self._per_minute - len(self._ended) - in_hand, 0)


def recent_tries(store: Store, tenant: str, by: str, wanted: Callable[[Record], bool]) -> list[float]:
    """How many seconds ago each try of the last minute ended, oldest first. The audit trail outlasts any crash."""
    now, head = store.now() / SECOND, store.heads().get(tenant)
    ages: dict[tuple[str, int], float] = {}
    for end in range(head.seq if head else 0, 0, -_PAGE):
        age = 0.0
        for row in reversed(store.events(tenant, max(end - _PAGE, 0), min(end, _PAGE))):
            event = orjson.loads(row.line)
            if not abs(age := now - datetime.fromisoformat(event["time"]).timestamp()) < _MINUTE:
                break
            if event["by"] == by and event["kind"] in ("consumed", "replayed", "reported"):
                ages.setdefault((row.grant_id, event["claim"]), max(age, 0))
        if abs(age) >= _MINUTE:
            break
    ours = {record.id for record in _records(store, list({grant_id for grant_id, _ in ages})) if wanted(record)}
    return sorted((age for (grant_id, _), age in ages.items() if grant_id in ours), reverse=True)


def _records(store: Store, ids: list[str]) -> Iterable[Record]:
    for at in range(0, len(ids), _PAGE):
        yield from records_in(store.grants(ids[at : at + _PAGE]))
