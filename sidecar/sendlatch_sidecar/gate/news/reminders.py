"""When grants that wait on a person are due a reminder. Nothing here reads the store or a clock.

Nothing is remembered about any one grant. Two times say what has been told, and each reminder takes in whatever would
be due soon after it, so reminders are as few for ten thousand grants as for one.
"""

from typing import NamedTuple

from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.spans import MINUTE
from sendlatch_sidecar.core.states import PENDING
from sendlatch_sidecar.core.unit import CLOCK_SLACK
from sendlatch_sidecar.store.interface import GrantRow

# A draft that is requested any nearer to its time has only just been announced.
_MIN_LEAD = 10 * MINUTE


class Wait(NamedTuple):
    #: When the grant last came to need a person.
    since: int
    #: Zero for an uncertain grant, which waits for ever.
    expires_at: int = 0
    #: Zero unless it is a scheduled draft.
    send_at: int = 0


def wait_of(row: GrantRow, record: Record, lifetime: int) -> Wait:
    """A vote changes a pending grant and leaves its deadline, which only a return to review sets anew."""
    if row.state != PENDING or not row.due_at:
        return Wait(row.changed_at)
    began = row.due_at - lifetime
    if began <= record.send_at and not record.approved_at:  # Its lifetime runs from its time, and not its request.
        began = record.created_at
    return Wait(min(max(began, record.created_at), row.changed_at), row.due_at, record.send_at)


class Schedule(NamedTuple):
    every: int
    #: When the last reminder was delivered.
    reminded_at: int
    #: When it was made. Whatever was near a deadline by then has had its warning.
    warned_at: int

    def due(self, wait: Wait, now: int) -> int:
        routine = max(_since(wait, now), self.reminded_at) + self.every
        has_lead = wait.send_at - wait.since >= min(self.every, _MIN_LEAD)
        deadlines = filter(None, (wait.expires_at, wait.send_at if has_lead else 0))
        unwarned = (one for one in deadlines if not self._is_near(wait, one, self.warned_at))
        return min([routine, *(one - self._notice(wait, one) for one in unwarned)])

    def covers(self, wait: Wait, at: int, now: int) -> bool:
        """Whether a reminder that is made `at` a time speaks of the grant."""
        return at - _since(wait, now) >= self.every // 2 or self.is_expiring(wait, at) or self.is_due_to_go(wait, at)

    def is_expiring(self, wait: Wait, at: int) -> bool:
        return self._is_near(wait, wait.expires_at, at)

    def is_due_to_go(self, wait: Wait, at: int) -> bool:
        return self._is_near(wait, wait.send_at, at)

    def corrected(self, now: int) -> "Schedule":
        """Without times from a clock that was ahead, which would silence it until the clock got there again."""
        if max(self.reminded_at, self.warned_at) <= now + CLOCK_SLACK:
            return self
        return Schedule(self.every, min(self.reminded_at, now), min(self.warned_at, now))

    def _is_near(self, wait: Wait, deadline: int, at: int) -> bool:
        return bool(deadline) and at >= deadline - 2 * self._notice(wait, deadline)

    def _notice(self, wait: Wait, deadline: int) -> int:
        """The least time that a warning leaves."""
        return max(min(self.every // 2, (deadline - wait.since) // 4), 0)


def _since(wait: Wait, now: int) -> int:
    """A wait that began while the clock was ahead has lasted nobody knows how long."""
    return 0 if wait.since > now + CLOCK_SLACK else wait.since
