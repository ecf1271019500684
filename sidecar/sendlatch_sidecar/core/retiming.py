"""Puts right the times that a grant got from a wrong clock."""

from sendlatch_sidecar.core.principal import SYSTEM
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.schedule import approval_starts, reopen, review_ends
from sendlatch_sidecar.core.states import APPROVED, LIVE, PENDING
from sendlatch_sidecar.core.unit import CLOCK_SLACK, Clock, Unit
from sendlatch_sidecar.core.votes import all_votes


def retime(unit: Unit, record: Record) -> None:
    if _is_from_the_future(record, unit.now):
        _correct_times(unit, record)
    elif 0 < unit.facts.clock.set_back_to <= unit.now and _was_lengthened(record, unit.facts.clock):
        record.expires_at -= unit.facts.clock.set_back
        unit.move(record, APPROVED, "retimed", by=SYSTEM.name)


def is_mistimed(record: Record, now: int, clock: Clock) -> bool:
    """A waiting draft is left for its reviewer to touch. If the clock is the one that is behind, it is right."""
    return record.state != PENDING and (_is_from_the_future(record, now) or _was_lengthened(record, clock))


def _is_from_the_future(record: Record, now: int) -> bool:
    return 0 < now < record.changed_at - CLOCK_SLACK


def _was_lengthened(record: Record, clock: Clock) -> bool:
    """Whether the clock has gone back since the approval was last touched, though not as far as that.

    A lifetime that runs from `send_at` is the same by any clock.
    """
    from_send_at = record.send_at > 0 and approval_starts(record) == record.send_at
    return record.state == APPROVED and record.changed_at < clock.set_back_to and not from_send_at


def _correct_times(unit: Unit, record: Record) -> None:
    """Moves back the times that a grant got from a clock that was ahead, once it is known which clock was wrong."""
    clock, now, ahead = unit.facts.clock, unit.now, record.changed_at - unit.now
    seen = 0 < clock.jump >= ahead - CLOCK_SLACK
    if not (seen or clock.steady):
        return
    shift = max(clock.jump, ahead) if seen else ahead
    started = approval_starts(record)

    def corrected(time: int) -> int:
        return time - shift if time > now else time

    record.created_at, record.approved_at, record.changed_at = (
        corrected(record.created_at),
        corrected(record.approved_at),
        now,
    )
    for vote in all_votes(record):
        vote.at = corrected(vote.at)
    for attempt in record.attempts:
        record.date = record.date or attempt.at  # A replay must repeat the email's Date.
        if attempt.at > now:
            attempt.at, attempt.lease_ends_at = attempt.at - shift, attempt.lease_ends_at - shift
            attempt.replay_until = max(attempt.replay_until - shift, 0) if seen else 0
    state = record.state
    if state == PENDING:
        record.expires_at = min(record.expires_at, review_ends(unit, record))
    elif state == APPROVED and not seen:
        # Only a jump that was seen says how old an approval really is.
        del record.votes[:]
        state = PENDING
        reopen(unit, record, "The store's clock was wrong when it was approved.")
    elif state in LIVE:
        # Each errs on its safe side: the approval ends no later than it should, and starts no sooner.
        record.expires_at -= started - approval_starts(record) if record.send_at else shift
        record.not_before = max(record.not_before - ahead, record.send_at)
    unit.move(record, state, "retimed", by=SYSTEM.name)
