"""What caps would have counted at each moment of a history that is replayed in order."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from itertools import count

from sendlatch.v1 import history_pb2 as pb
from sendlatch_sidecar.core.frequency import Booking, Counts, Mailings
from sendlatch_sidecar.core.spans import FOREVER

#: When, in what order, for which people of which tenant, and the bookings that then end and begin.
_Change = tuple[int, int, str, Sequence[int], Booking | None, Booking | None]


class PastMailings:
    def __init__(self) -> None:
        self._people: defaultdict[tuple[str, int], Mailings] = defaultdict(Mailings)
        self._changes: list[_Change] = []
        self._order = count()

    def counts(self, past: pb.PastGrant, people: Sequence[int]) -> dict[int, Counts]:
        """As they stood when it was requested."""
        now = past.requested_at
        while self._changes and self._changes[0][0] <= now:
            _, _, tenant, changed, ending, beginning = heapq.heappop(self._changes)
            for mailings in (self._people[tenant, person] for person in changed):
                if ending:
                    mailings.remove(ending)
                if beginning:
                    mailings.add(beginning)
        known = (person for person in people if (past.tenant, person) in self._people)
        return {person: self._people[past.tenant, person].around(max(now, past.send_at), now) for person in known}

    def add(self, past: pb.PastGrant, people: Sequence[int], allowed: bool) -> None:
        """An email that was approved fares as it did. Any other goes only if it is now `allowed`, and then on time."""
        was_approved = past.decision in (pb.DECISION_ALLOWED, pb.DECISION_APPROVED)
        if not (allowed or was_approved):
            return
        approved_at = past.requested_at if allowed else past.decided_at
        booked = Booking(max(approved_at, past.send_at), FOREVER)
        sent_at, dropped_at = (past.sent_at, past.dropped_at) if was_approved else (booked.at, 0)
        changes = [(approved_at, None, booked), (sent_at or dropped_at, booked, Booking(sent_at) if sent_at else None)]
        for time, ending, beginning in changes:
            if time:
                change = (max(time, approved_at), next(self._order), past.tenant, people, ending, beginning)
                heapq.heappush(self._changes, change)
