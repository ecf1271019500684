"""When grants that wait on a person are due a reminder. Nothing here reads the store or a clock.

Nothing is remembered about any one grant. Two times say what has been told, and each reminder takes in whatever would
be due soon after it, so reminders are as few for ten thousand grants as for one.
"""

from typing import NamedTuple

from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.states import PENDING
from sendlatch_sidecar.core.unit import CLOCK_SLACK
from sendlatch_sidecar.store.interface import GrantRow


class Wait(NamedTuple):
    #: When the grant last came to need a person.
    since: int
    #: Zero for an uncertain grant, which waits for ever.
    expires_at: int = 0


def wait_of(row: GrantRow, record: Record, lifetime: int) -> Wait:
    """A vote changes a pending grant and leaves its deadline, which only a return to review sets anew."""
    if row.state != PENDING or not row.due_at:
        return Wait(row.changed_at)
    return Wait(min(max(row.due_at - lifetime, record.created_at), row.changed_at), row.due_at)


class Schedule(NamedTuple):
    every: int
    #: When the last reminder was delivered.
    reminded_at: int
    #: When it was made. Whatever was about to expire by then has had its warning.
    warned_at: int

    def due(self, wait: Wait, now: int) -> int:
        routine = max(_since(wait, now), self.reminded_at) + self.every
        unwarned = wait.expires_at and not self.is_expiring(wait, self.warned_at)
        return min(routine, wait.expires_at - self._notice(wait)) if unwarned else routine

    def covers(self, wait: Wait, at: int, now: int) -> bool:
        """Whether a reminder that is made `at` a time speaks of the grant."""
        return at - _since(wait, now) >= self.every // 2 or self.is_expiring(wait, at)

    def is_expiring(self, wait: Wait, at: int) -> bool:
        return bool(wait.expires_at) and at >= wait.expires_at - 2 * self._notice(wait)

    def corrected(self, now: int) -> "Schedule":
        """Without times from a clock that was ahead, which would silence it until the clock got there again."""
        if max(self.reminded_at, self.warned_at) <= now + CLOCK_SLACK:
            return self
        return Schedule(self.every, min(self.reminded_at, now), min(self.warned_at, now))

    def _notice(self, wait: Wait) -> int:
        """The least time that a warning leaves."""
        return max(min(self.every // 2, (wait.expires_at - wait.since) // 4), 0)


def _since(wait: Wait, now: int) -> int:
    """A wait that began while the clock was ahead has lasted nobody knows how long."""
    return 0 if wait.since > now + CLOCK_SLACK else wait.since
