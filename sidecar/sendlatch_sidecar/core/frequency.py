"""How often a person is mailed: which emails count, at what time, and how many fall in one day or week."""

import hashlib
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable
from typing import NamedTuple

from sendlatch_sidecar.core.addressing import mailbox_of
from sendlatch_sidecar.core.record_pb2 import MailTimes, Record
from sendlatch_sidecar.core.spans import DAY, WEEK
from sendlatch_sidecar.core.states import APPROVED, SENT, possibly_sent, sent_at

#: Of the emails that one person has had, only the latest so many are counted.
MAX_GONE = 10_000
# These are kept however old they seem, in case it is the clock that is ahead.
_MIN_GONE = 16
# Past this many later emails, neighbours are taken together. That bounds the work, and can only count too many.
_MAX_WINDOWS = 64


class Counts(NamedTuple):
    day: int = 0
    week: int = 0


class Booking(NamedTuple):
    """When an email went, or from when it may."""

    at: int
    #: For one that has yet to go, the end of its approval.
    until: int = 0


def person(address: str) -> int:
    return int.from_bytes(hashlib.blake2s(mailbox_of(address).encode(), digest_size=8).digest())


def people_of(addresses: Iterable[str]) -> list[int]:
    return list(dict.fromkeys(map(person, addresses)))


def booking_of(record: Record) -> Booking | None:
    """None unless its email has gone, may have, or is approved to."""
    if record.state == APPROVED:
        return Booking(min(max(record.approved_at, record.not_before, 1), record.expires_at), record.expires_at)
    if record.state != SENT and not possibly_sent(record):
        return None
    if at := sent_at(record):
        return Booking(at)
    # A restored store has lost any claim, which cannot have come before its time.
    return Booking(record.changed_at) if record.send_at <= record.changed_at else None


class Mailings:
    """One person's emails."""

    def __init__(self, stored: bytes = b"") -> None:
        times = MailTimes.FromString(stored)
        self._gone, self._starts, self._ends = times.gone[:], times.starts[:], times.ends[:]

    def serialized(self, now: int) -> bytes:
        old = min(bisect_right(self._gone, now - WEEK), len(self._gone) - _MIN_GONE)
        gone = self._gone[max(old, len(self._gone) - MAX_GONE, 0) :]
        return MailTimes(gone=gone, starts=self._starts, ends=self._ends).SerializeToString()

    def add(self, booking: Booking) -> None:
        for times, time in self._places(booking):
            insort(times, time)

    def remove(self, booking: Booking) -> bool:
        """Whether it was there."""
        found = False
        for times, time in self._places(booking):
            at = bisect_left(times, time)
            if found := times[at : at + 1] == [time]:
                del times[at]
        return found

    def around(self, time: int, now: int) -> Counts:
        """The most in any day, and any week, that holds `time`, which is `now` or later."""
        return Counts(self._fullest(DAY, time, now), self._fullest(WEEK, time, now))

    def _places(self, booking: Booking) -> list[tuple[list[int], int]]:
        if booking.until:
            return [(self._starts, booking.at), (self._ends, booking.until)]
        return [(self._gone, booking.at)]

    def _fullest(self, span: int, time: int, now: int) -> int:
        """A window that is fullest ends at `time`, or at an email that is booked for later."""
        starts = self._starts
        first, end = bisect_right(starts, time), bisect_left(starts, time + span)
        step = (end - first) // _MAX_WINDOWS + 1
        ends = [(time, time), *((starts[at], starts[min(at + step, end) - 1]) for at in range(first, end, step))]
        return max(self._up_to(latest, now) - self._up_to(earliest - span, now) for earliest, latest in ends)

    def _up_to(self, time: int, now: int) -> int:
        """An approval that has begun may be claimed at any moment, so it counts as now, until it ends.

        So does an email that went at a time still to come, by a clock that was ahead.
        """
        if time < now:
            return bisect_right(self._gone, time)
        return len(self._gone) + bisect_right(self._starts, time) - bisect_right(self._ends, now)
