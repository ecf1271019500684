"""When a grant may be claimed, and until when. `send_at` is fixed when the grant is made, and nothing moves it."""

from google.protobuf.timestamp_pb2 import Timestamp

from sendlatch.errors import Conflict, DenialReason, Denied, Invalid
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.spans import DAY, HOUR, SECOND
from sendlatch_sidecar.core.states import APPROVED, LIVE, may_arrive
from sendlatch_sidecar.core.unit import Unit

MAX_AHEAD = 366 * DAY
# No longer than a sent email is a duplicate, so that a late repeat never becomes a second copy.
MAX_PAST = HOUR
LIMITS = "It may be at most 366 days ahead, and an hour ago. To send on approval, give no time."
# A clock that has stood this long after a jump was put right by it, or woke from sleep.
_JUMP_BELIEVED_AFTER = HOUR


def written(time: int) -> str:
    """In RFC 3339, or nothing for no time."""
    return Timestamp(seconds=time // SECOND, nanos=time % SECOND * 1000).ToJsonString() if time else ""


def need_sensible(unit: Unit, record: Record) -> None:
    if record.send_at and not unit.now - MAX_PAST < record.send_at <= unit.now + MAX_AHEAD:
        raise Invalid(f"send_at: {written(record.send_at)} cannot be used at {written(unit.now)}. {LIMITS}")


def bars_another_time(unit: Unit, record: Record) -> bool:
    """Whether the same email at another time would be a copy that nobody meant."""
    return record.state in LIVE or (may_arrive(record) and unit.now < record.changed_at + HOUR)


def need_same_time(record: Record, new: Record) -> None:
    if record.send_at != new.send_at:
        its = f"send_at={written(record.send_at)}" if record.send_at else "no send_at"
        advice = "To change the time, revoke that and ask again, with a new key if it had one."
        raise Conflict(f"This email is already grant {record.id}, with {its}. {advice}", record.id)


def review_ends(unit: Unit, record: Record) -> int:
    """Nobody expects a draft for next month to expire this week."""
    return max(unit.now, record.send_at) + unit.facts.times.request


def reopen(unit: Unit, record: Record, reason: str) -> None:
    """Readies a grant to go back to review."""
    record.not_before, record.expires_at, record.reason = 0, review_ends(unit, record), reason


def start_approval(unit: Unit, record: Record) -> None:
    times = unit.facts.times
    usual = record.lifetime or (times.mailer_approval if record.send else times.approval)
    lifetime = min((vote.ttl for vote in record.votes if vote.ttl), default=usual)
    record.approved_at = unit.now
    starts = approval_starts(record)
    record.not_before = starts if starts > unit.now else 0
    record.expires_at = starts + min(lifetime, record.lifetime or lifetime)
    record.reason = ""


def approval_starts(record: Record) -> int:
    """When the approval's lifetime begins. An undo window runs while the email waits for its time."""
    approved_at = record.approved_at or max([record.created_at, *(vote.at for vote in record.votes)])
    return max(approved_at + record.undo, record.send_at)


def need_due(unit: Unit, record: Record) -> None:
    if (seconds := (_claimable_from(unit, record) - unit.now) / SECOND) > 0:
        scheduled = f"It is scheduled for {written(record.send_at)}. " if unit.now < record.send_at else ""
        raise Denied(DenialReason.TOO_EARLY, f"{scheduled}Try again in {seconds:.1f} s.", retry_after=seconds)


def _claimable_from(unit: Unit, record: Record) -> int:
    """Time that the clock has jumped over gave nobody a chance to undo, and brought `send_at` no nearer."""
    clock, starts = unit.facts.clock, max(record.not_before, record.send_at)
    if record.state != APPROVED or not clock.steps:
        return starts
    if record.undo and record.approved_at:
        starts = max(starts, record.approved_at + record.undo + clock.skipped_since(record.approved_at))
    if record.send_at:
        believed_at = clock.steps[-1][1] + _JUMP_BELIEVED_AFTER
        starts = max(starts, min(record.send_at + clock.skipped_since(record.created_at), believed_at))
    return starts
