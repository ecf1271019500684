"""What became of a request: its first answer, and whether a reviewer stopped it.

A record usually tells, and is far quicker to read than events. Where it does, the events say the same.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from google.protobuf.timestamp_pb2 import Timestamp

from sendlatch.v1 import history_pb2 as pb
from sendlatch_sidecar.core import states
from sendlatch_sidecar.core.record_pb2 import Record

Event = Mapping[str, Any]

_OBJECTIONS = (pb.DECISION_EDITED, pb.DECISION_REJECTED, pb.DECISION_CHANGES_REQUESTED)
#: A person's answers.
REVIEWED = (pb.DECISION_APPROVED, *_OBJECTIONS)
NAMES: dict[int, str] = {number: name.removeprefix("DECISION_").lower() for name, number in pb.Decision.items()}


class Answer(NamedTuple):
    decision: pb.Decision.ValueType
    at: int = 0
    stopped: bool = False
    #: It was live in a restored store, so being `recovered` says nothing of how it was requested.
    outlived_restore: bool = False


def from_record(record: Record) -> Answer | None:
    """None if the record has lost, or never had, what would tell."""
    state, votes, created = record.state, record.votes, record.created_at
    stopped = record.revoked_by_reviewer
    overtaken = record.recovered or record.denied_later or record.suppressed_by
    # An erasure revokes as a reviewer does, and 0.1.0 did not note who had.
    revoker_unknown = record.revoked and (record.erased or not stopped)
    came_back = record.approved_at and state in (states.REJECTED, states.SUPERSEDED)
    if overtaken or revoker_unknown or came_back or any(attempt.resolution for attempt in record.attempts):
        return None
    if len(votes) >= record.quorum:
        unsure = not votes or state == states.PENDING or (record.rule and votes[-1].at == created)
        return None if unsure else Answer(pb.DECISION_APPROVED, votes[-1].at, stopped)
    if record.approved_at or record.attempts or state == states.APPROVED:
        by_rule = not votes and record.approved_at in (0, created)
        return Answer(pb.DECISION_ALLOWED, created, stopped) if by_rule else None
    if state == states.PENDING:
        return Answer(pb.DECISION_WAITING)
    if state == states.SUPERSEDED:
        return Answer(pb.DECISION_EDITED, record.changed_at)
    if state == states.REJECTED and record.changed_at > created:
        return Answer(
            pb.DECISION_CHANGES_REQUESTED if record.changes_requested else pb.DECISION_REJECTED, record.changed_at
        )
    # With a rule, a record of 0.1.0 that has expired does not say whether the rule had allowed it.
    return None if record.rule or state == states.REJECTED else Answer(pb.DECISION_UNANSWERED, 0, stopped)


def from_events(record: Record, events: Sequence[Event]) -> Answer:
    answers = [(decision, event) for event in events if (decision := decision_in(event))]
    stopped = any(event["kind"] == "revoked" and _by_a_reviewer(event) for event in events)
    # An approved email comes back to review with a stricter policy, a restore, or the loss of an approval.
    stopped |= any(decision in _OBJECTIONS for decision, _ in answers[1:])
    outlived_restore = any(event["kind"] == "recovered" for event in events)
    for decision, event in answers:
        time = Timestamp()
        time.FromJsonString(event["time"])
        return Answer(decision, time.ToMicroseconds(), stopped, outlived_restore)
    undecided = pb.DECISION_WAITING if record.state == states.PENDING else pb.DECISION_UNANSWERED
    return Answer(undecided, 0, stopped, outlived_restore)


def decision_in(event: Event) -> pb.Decision.ValueType | None:
    match event["kind"], event.get("state"):
        case "requested", "APPROVED":
            return pb.DECISION_ALLOWED
        case "requested", "REJECTED":
            return pb.DECISION_DENIED
        case "approved", "APPROVED":
            return pb.DECISION_APPROVED
        case "edited", _:
            return pb.DECISION_EDITED
        case "rejected", _ if _by_a_person(event):
            return pb.DECISION_CHANGES_REQUESTED if event.get("changes_requested") else pb.DECISION_REJECTED
    return None


def _by_a_person(event: Event) -> bool:
    return not event["by"].startswith("sendlatch:")


def _by_a_reviewer(event: Event) -> bool:
    """An agent may withdraw its own grant."""
    return _by_a_person(event) and event["by"] != event["actor"]


def objection(past: pb.PastGrant) -> str | None:
    """How a person said that the email should not go as it was, if one did."""
    if past.decision in _OBJECTIONS:
        return NAMES[past.decision].replace("_", " ")
    return "stopped" if past.stopped else None


def describe(past: pb.PastGrant, record: Record, answer: Answer) -> None:
    past.id, past.tenant, past.actor, past.rule = record.id, record.tenant, record.actor, record.rule
    past.requested_at, (past.decision, past.decided_at, past.stopped, outlived_restore) = record.created_at, answer
    past.flags.extend(kinds := [flag.kind for flag in record.flags])
    past.needs_person = bool(record.revises) or (record.recovered and not outlived_restore) or "asked_again" in kinds
    past.supersedes, past.send_at = record.supersedes, record.send_at
    past.sent = record.state == states.SENT
    past.suppressed = answer.decision == pb.DECISION_DENIED and bool(record.suppressed_by)
    past.people.extend(record.people)
    if record.attempts:
        past.sent_at = states.sent_at(record)
    if not states.may_arrive(record):
        past.dropped_at = record.changed_at
