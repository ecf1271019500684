"""Short names for the states and outcomes, and what follows from a record alone."""

from sendlatch.v1 import grant_pb2 as pb
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.spans import FOREVER, HOUR, WEEK

State = pb.State
PENDING = pb.STATE_PENDING
APPROVED = pb.STATE_APPROVED
CONSUMED = pb.STATE_CONSUMED
SENT = pb.STATE_SENT
FAILED = pb.STATE_FAILED
UNCERTAIN = pb.STATE_UNCERTAIN
REJECTED = pb.STATE_REJECTED
REVOKED = pb.STATE_REVOKED
EXPIRED = pb.STATE_EXPIRED
SUPERSEDED = pb.STATE_SUPERSEDED

LIVE = (PENDING, APPROVED, CONSUMED, UNCERTAIN)
ENDED = (SENT, FAILED, REJECTED, REVOKED, EXPIRED, SUPERSEDED)
NAMES: dict[int, str] = {number: name.removeprefix("STATE_") for name, number in pb.State.items()}

CERTAINLY_UNSENT = (pb.OUTCOME_REFUSED, pb.OUTCOME_NOT_SENT, pb.OUTCOME_PAUSED)


def possibly_sent(record: Record) -> bool:
    return record.state != SENT and (
        record.recovered or any(attempt.outcome not in CERTAINLY_UNSENT for attempt in record.attempts[:])
    )


def sent_at(record: Record) -> int:
    """When it was last handed over in an attempt that sent it, or may have. Zero if it never was."""
    return max((attempt.at for attempt in record.attempts[:] if attempt.outcome not in CERTAINLY_UNSENT), default=0)


def date(record: Record) -> int:
    """The email's Date, which every attempt repeats. Zero before the first."""
    return record.date or (attempts[0].at if (attempts := record.attempts) else 0)


def may_arrive(record: Record) -> bool:
    """Whether its email has gone out, may have, or still may."""
    return record.state in LIVE or record.state == SENT or possibly_sent(record)


def due_at(record: Record) -> int | None:
    """When time alone will change the grant."""
    state = record.state
    if state == CONSUMED:
        return record.attempts[-1].lease_ends_at
    return record.expires_at if state in (PENDING, APPROVED) else None


def duplicate_until(record: Record) -> int:
    """Until when asking for the same email finds this grant. For one that was edited, ask its successor."""
    state = record.state
    if state in LIVE or state == SUPERSEDED:
        return FOREVER
    if state == EXPIRED:
        return record.expires_at + HOUR if possibly_sent(record) else 0
    if record.send_at and (state in (SENT, FAILED) or record.revoked_by_reviewer):
        return max(record.changed_at, record.send_at) + WEEK  # A request with the same time can only be a repeat.
    return record.changed_at + HOUR


def claim_number(record: Record) -> int:
    return attempts[-1].claim if (attempts := record.attempts) else 0


def marker(record: Record) -> str:
    """The sidecar's own id for the email. It is the Message-ID too, unless a program chose that."""
    return record.marker or record.message_id
