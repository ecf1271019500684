"""What happens to a grant unasked: time passes, a wrong clock is put right, policy tightens, a reviewer leaves.

Every rule gets its grants from `current`, so none acts on a grant that has been overtaken. Nothing here approves.
"""

from sendlatch_sidecar.core.commands import NO_POLICY, InForce, Verdict
from sendlatch_sidecar.core.principal import SYSTEM, Role
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.states import (
    APPROVED,
    CONSUMED,
    EXPIRED,
    LIVE,
    PENDING,
    REJECTED,
    UNCERTAIN,
    claim_number,
    due_at,
    possibly_sent,
)
from sendlatch_sidecar.core.unit import CLOCK_SLACK, Unit


def current(unit: Unit, grant_id: str, *roles: Role) -> Record | None:
    """The grant as of now. What has happened to it is stored, so that nothing later can undo that."""
    record = unit.load(grant_id)
    if record is None or (roles and not unit.by.reaches(record, *roles)):
        return None
    if is_from_the_future(record, unit.now) and not unit.facts.clock.suspect:
        _correct_times(unit, record)
    _pass_time(unit, record)
    if grant_id == unit.command.grant_id:
        reassess(unit, record, unit.command.verdict)
    if grant_id in unit.changes.grants:
        unit.updated_grants.append(grant_id)
    return record


# Time


def _pass_time(unit: Unit, record: Record) -> None:
    due = due_at(record)
    if due is None or unit.now < due:
        return
    if record.state == CONSUMED:
        record.reason = "The sender did not report before its lease ended."
        unit.move(record, UNCERTAIN, "lapsed", by=SYSTEM.name, claim=claim_number(record))
    else:
        unit.move(record, EXPIRED, "expired", by=SYSTEM.name, possibly_sent=possibly_sent(record))


def is_from_the_future(record: Record, now: int) -> bool:
    return 0 < now < record.changed_at - CLOCK_SLACK


def _correct_times(unit: Unit, record: Record) -> None:
    """Moves back the times that a grant got from a clock that was ahead."""
    clock, ahead = unit.facts.clock, record.changed_at - unit.now
    # Only a jump that was seen says how old an approval really is. Without one, a person must give it again.
    explained = ahead <= clock.jump
    if record.state in (APPROVED, CONSUMED) and not (explained or clock.steady):
        return
    shift = clock.jump if explained else ahead
    record.created_at, record.changed_at = min(record.created_at, unit.now), unit.now
    for vote in record.votes:
        vote.at = min(vote.at, unit.now)
    if record.state in LIVE:
        record.expires_at -= shift
        record.not_before, record.approved_at = max(record.not_before - shift, 0), max(record.approved_at - shift, 0)
        for attempt in record.attempts:
            # `at` stays: it is the email's Date, which a replay must repeat.
            attempt.lease_ends_at -= shift
            attempt.replay_until = max(attempt.replay_until - shift, 0) if explained else 0
    if record.state == APPROVED and not explained:
        del record.votes[:]
        reopen(unit, record, "The store's clock was wrong when it was approved.")
    unit.move(
        record, PENDING if record.state == APPROVED and not explained else record.state, "retimed", by=SYSTEM.name
    )


# Policy and reviewers


def needs_verdict(record: Record, in_force: InForce | None) -> bool:
    """Whether the grant may yet be sent, and has not been held to the policies that are now in force."""
    judged_by = record.judged_by or record.policy or NO_POLICY
    return in_force is not None and judged_by != in_force.policy and record.state in LIVE


def reassess(unit: Unit, record: Record, verdict: Verdict | None) -> None:
    """Holds a grant to the stricter of its own terms and today's, and to the votes of today's reviewers."""
    in_force = unit.command.in_force
    if in_force is None or record.state not in (PENDING, APPROVED) or not unit.clock_is_good(record):
        return
    allowed = record.state == APPROVED and len(record.votes) < record.quorum
    tightened = False
    if verdict and needs_verdict(record, in_force):
        record.judged_by = verdict.judged_by
        unit.changes.grants[record.id] = record
        if verdict.denied_by:
            record.rule, record.reason, record.denied_later = verdict.denied_by, verdict.reason, True
            unit.move(
                record,
                REJECTED,
                "rejected",
                by=SYSTEM.name,
                reason=record.reason,
                rule=record.rule,
                policy=verdict.policy,
            )
            return
        allowed &= bool(verdict.allowed_by)
        tightened = _tighten(record, verdict, allowed)

    former = [vote.reviewer for vote in record.votes if not in_force.counts(vote)]
    for index in reversed(range(len(record.votes))):
        if record.votes[index].reviewer in former:
            del record.votes[index]
    short = record.state == APPROVED and not allowed and len(record.votes) < record.quorum
    if short or former:
        why = f"The approval of {', '.join(former)} no longer counts." if former else "Policy now asks for more review."
        record.reason = why
        if short:
            reopen(unit, record, why)
    if short or former or tightened:
        policy = verdict.policy if verdict else ""
        state = PENDING if short else record.state
        unit.move(record, state, "reassessed", by=SYSTEM.name, quorum=record.quorum, former=former, policy=policy)
        _pass_time(unit, record)


def _tighten(record: Record, verdict: Verdict, allowed: bool) -> bool:
    before = (record.quorum, record.lifetime, record.undo)
    if not allowed and verdict.quorum > record.quorum:
        record.quorum, record.rule = verdict.quorum, verdict.reviewed_by or record.rule
    record.lifetime = min(filter(None, [record.lifetime, verdict.lifetime]), default=0)
    longer_undo = max(verdict.undo - record.undo, 0)
    record.undo += longer_undo
    if record.state == APPROVED:
        starts = (record.approved_at or max([record.created_at, *(vote.at for vote in record.votes)])) + record.undo
        if longer_undo:
            record.not_before, record.expires_at = max(record.not_before, starts), record.expires_at + longer_undo
        if record.lifetime:
            record.expires_at = min(record.expires_at, starts + record.lifetime)
    return (record.quorum, record.lifetime, record.undo) != before


def reopen(unit: Unit, record: Record, reason: str) -> None:
    """Readies a grant to go back to review."""
    record.not_before, record.expires_at, record.reason = 0, unit.now + unit.facts.times.request, reason
