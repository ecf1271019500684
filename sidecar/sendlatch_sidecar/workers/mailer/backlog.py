"""The emails that a mailbox has yet to send, and which may go next.

Large ones wait in a lane of their own. So do scheduled ones, or thousands for one minute would hold up the rest.
"""

import heapq
from collections import OrderedDict
from collections.abc import Collection, Iterator
from itertools import chain, count, islice

from sendlatch.v1.grant_pb2 import Grant

_LARGE_BYTES, _MANY_RECIPIENTS = 2**20, 50
_CLOCK_SLACK = 5
#: Of the large emails that a mailbox has in hand. Each takes several times its size while it is rendered.
MAX_BYTES_IN_HAND = 64 * 2**20


def is_large(grant: Grant) -> bool:
    return grant.summary.size > _LARGE_BYTES or grant.summary.recipient_count > _MANY_RECIPIENTS


class Backlog:
    """Times are seconds since the epoch, by the store's clock."""

    def __init__(self) -> None:
        self._later: dict[str, tuple[Grant, int]] = {}
        self._heap: list[tuple[float, int, int, str]] = []
        self._numbers = count()
        self._small: OrderedDict[str, Grant] = OrderedDict()
        self._large: OrderedDict[str, Grant] = OrderedDict()
        self._scheduled: OrderedDict[str, Grant] = OrderedDict()
        self._senders_held: dict[str, float] = {}
        self._advanced_to = 0.0

    def __iter__(self) -> Iterator[Grant]:
        return chain(self._due(), (grant for grant, _ in self._later.values()))

    def _due(self) -> Iterator[Grant]:
        return chain(self._small.values(), self._large.values(), self._scheduled.values())

    @property
    def any_due(self) -> bool:
        return bool(self._small or self._large or self._scheduled)

    @property
    def next_due(self) -> float | None:
        return self._heap[0][0] if self._later else None

    def put(self, grant: Grant, when: float) -> None:
        self.drop(grant.id)
        self._later[grant.id] = grant, (number := next(self._numbers))
        heapq.heappush(self._heap, (when, grant.create_time.ToMicroseconds(), number, grant.id))

    def hold_sender(self, like: Grant, now: float, seconds: float) -> None:
        """No email from this one's sender is due for so long."""
        held = self._senders_held = {sender: until for sender, until in self._senders_held.items() if until > now}
        held[_sender(like)] = max(now + seconds, held.get(_sender(like), 0))
        for grant in list(self._due()):
            if _sender(grant) == _sender(like):
                self.put(grant, now)

    def drop(self, grant_id: str) -> None:
        for place in (self._later, self._small, self._large, self._scheduled):
            place.pop(grant_id, None)

    def advance(self, now: float) -> None:
        """Puts those whose time has come in their lanes."""
        if now < self._advanced_to - _CLOCK_SLACK:
            # Whatever was put off while the clock was ahead would wait for it to get there again.
            for grant in [grant for grant in self if grant.HasField("send_at")]:
                self.put(grant, grant.not_before.ToMicroseconds() / 1e6)
        self._advanced_to = now
        while self._heap and (self._heap[0][0] <= now or not self._later):
            *_, number, grant_id = heapq.heappop(self._heap)
            if grant_id in self._later and self._later[grant_id][1] == number:
                grant, _ = self._later.pop(grant_id)
                if self._senders_held and (until := self._senders_held.get(_sender(grant), now)) > now:
                    self.put(grant, until)
                else:
                    lane = self._scheduled if grant.HasField("send_at") else self._small
                    (self._large if is_large(grant) else lane)[grant_id] = grant

    def startable(self, connections: int, in_hand: Collection[Grant], limit: int | None = None) -> list[Grant]:
        """Those that may all start beside the emails in hand. One connection is always left for small ones."""
        sizes = [grant.summary.size for grant in in_hand if is_large(grant)] if self._large else []
        large: list[Grant] = []
        # In order, so that smaller ones cannot keep the largest waiting for ever.
        for grant in islice(self._large.values(), max(max(connections - 1, 1) - len(sizes), 0)):
            if sizes and sum(sizes) + grant.summary.size > MAX_BYTES_IN_HAND:
                break
            sizes.append(grant.summary.size)
            large.append(grant)
        small = islice(chain(self._small.values(), self._scheduled.values()), limit)
        return list(islice(heapq.merge(large, small, key=_age) if large else small, limit))


def _age(grant: Grant) -> int:
    return max(grant.update_time.ToMicroseconds(), grant.send_at.ToMicroseconds())


def _sender(grant: Grant) -> str:
    return grant.summary.sender.lower()
