"""What happens to a grant unasked: time passes, a wrong clock is put right, policy tightens, a reviewer leaves,
a mailbox changes, a recipient is suppressed.

Every rule gets its grants from `current`, so none acts on a grant that has been overtaken. Nothing here approves.
"""

from sendlatch_sidecar.core import caps
from sendlatch_sidecar.core.commands import NO_POLICY, UNSETTLED, InForce, Verdict, Way
from sendlatch_sidecar.core.principal import SYSTEM, Role
from sendlatch_sidecar.core.record_pb2 import Record, Vote
from sendlatch_sidecar.core.routes import needs_rerouting, route_of
from sendlatch_sidecar.core.schedule import approval_starts, review_ends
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
from sendlatch_sidecar.core.suppression import stop_if_covered
from sendlatch_sidecar.core.unit import CLOCK_SLACK, Clock, Unit
from sendlatch_sidecar.core.votes import counted_votes, fallen, voter


def current(unit: Unit, grant_id: str, *roles: Role) -> Record | None:
    """The grant as of now. What has happened to it is stored, so that nothing later can undo that."""
    record = unit.load(grant_id)
    if record is None or (roles and not unit.by.reaches(record, *roles)):
        return None
    if _is_from_the_future(record, unit.now):
        _correct_times(unit, record)
    elif unit.now >= unit.facts.clock.set_back_to and _was_lengthened(record, unit.facts.clock):
        record.expires_at -= unit.facts.clock.set_back
        unit.move(record, APPROVED, "retimed", by=SYSTEM.name)
    _pass_time(unit, record)
    if grant_id == unit.command.grant_id:
        reassess(unit, record, unit.command.verdict)
        if record.send:
            _reroute(unit, record)
        stop_if_covered(unit, record)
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
    for vote in _votes(record):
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


# Policy and reviewers


def needs_verdict(record: Record, in_force: InForce | None) -> bool:
    """Whether the grant may yet be sent, and has not been held to the policies that are now in force."""
    judged_by = record.judged_by or record.policy or NO_POLICY
    return in_force is not None and judged_by != in_force.policy and record.state in LIVE and not record.erased


def reassess(unit: Unit, record: Record, verdict: Verdict | None, final: bool = True) -> None:
    """Holds a grant to the stricter of its own terms and today's, and to the votes of today's reviewers.

    A verdict on a repeat of its request is not `final`, since a repeat need not have the same flags.
    """
    in_force = unit.command.in_force
    if in_force is None or not (verdict or has_void_vote(record, in_force)):
        return
    if record.state not in (PENDING, APPROVED) or not unit.clock_is_good(record):
        return
    allowed = record.state == APPROVED and len(record.votes) < record.quorum  # By a rule.
    tightened = False
    if verdict and verdict.counting and record.state == PENDING and unit.command.approves:
        record.judged_by = UNSETTLED  # The counts have moved since it was requested.
    verdict = caps.counted(unit, record, verdict) if verdict and needs_verdict(record, in_force) else None
    if verdict and not verdict.unsure:
        if final:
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
        if record.state == PENDING:
            record.reason = record.reason or verdict.reason

    dropped = fallen(record, in_force)
    shown = {vote.reviewer: voter(vote) for vote in dropped}
    for vote in dropped:
        record.votes.remove(vote)
    if _resending_is_void(record, in_force):
        shown[record.resent_by.reviewer] = voter(record.resent_by)
        # The other votes were for the first copy.
        allowed = False
        record.ClearField("resent_by")
        del record.votes[:]
    former, names = sorted(shown), [shown[name] for name in sorted(shown)]
    short = record.state == APPROVED and not allowed and len(record.votes) < record.quorum
    if short or former:
        stricter = (verdict.reason if verdict and not verdict.unsure else "") or "Policy now asks for more review."
        why = f"The approval of {', '.join(names)} no longer counts." if former else stricter
        record.reason = why
        if short:
            reopen(unit, record, why)
    if short or former or tightened:
        policy = verdict.policy if verdict else ""
        state = PENDING if short else record.state
        details = {"former": former, "former_names": names if names != former else None, "policy": policy}
        unit.move(record, state, "reassessed", by=SYSTEM.name, quorum=record.quorum, **details)
        _pass_time(unit, record)


def has_void_vote(record: Record, in_force: InForce) -> bool:
    return bool(fallen(record, in_force)) or _resending_is_void(record, in_force)


def _resending_is_void(record: Record, in_force: InForce) -> bool:
    return record.HasField("resent_by") and in_force.voids(record.resent_by, record.actor)


def still_approved(record: Record, in_force: InForce | None, verdict: Verdict | None) -> bool:
    """Whether today's reviewers and policy stand behind a grant that was approved. `verdict` is one not yet applied."""
    if in_force is None:
        return True
    if record.HasField("resent_by") and not in_force.counts(record.resent_by, record.actor):
        return False
    if len(record.votes) < record.quorum and (verdict is None or verdict.allowed_by):
        return in_force.rules_may_allow  # A rule allowed it.
    return counted_votes(record, in_force) >= max(record.quorum, verdict.quorum if verdict else 0)


def _votes(record: Record) -> list[Vote]:
    votes = record.votes[:]  # Twice as fast as iterating over the field.
    return [*votes, record.resent_by] if record.HasField("resent_by") else votes


def _tighten(record: Record, verdict: Verdict, allowed: bool) -> bool:
    before = (record.quorum, record.lifetime, record.undo)
    if not allowed and verdict.quorum > record.quorum:
        record.quorum, record.rule = verdict.quorum, verdict.reviewed_by or record.rule
    record.lifetime = min(filter(None, [record.lifetime, verdict.lifetime]), default=0)
    longer_undo = max(verdict.undo - record.undo, 0)
    started = approval_starts(record)
    record.undo += longer_undo
    if record.state == APPROVED:
        starts = approval_starts(record)
        if longer_undo:
            record.not_before, record.expires_at = max(record.not_before, starts), record.expires_at + starts - started
        if record.lifetime:
            record.expires_at = min(record.expires_at, starts + record.lifetime)
    return (record.quorum, record.lifetime, record.undo) != before


# Mailboxes


def _reroute(unit: Unit, record: Record) -> None:
    """A mailbox that is gone only holds a grant, since a start with the wrong file must not lose a day's approvals."""
    in_force = unit.command.in_force
    route = route_of(record, in_force)
    if not (in_force and needs_rerouting(record, route) and unit.clock_is_good(record)):
        return
    record.held = route.why if route.way is Way.GONE else ""
    if route.way is Way.BARRED:
        record.reason, record.denied_later = route.why, True
        unit.move(record, REJECTED, "rejected", by=SYSTEM.name, reason="Its actor may no longer use its mailbox.")
        return
    state = record.state
    if route.way is Way.MOVED:
        # What only a rule allowed was approved for no mailbox in particular.
        if state == APPROVED and _votes(record):
            state = PENDING
            reopen(unit, record, route.why)
        record.mailbox, record.reason = route.mailbox, route.why
        record.ClearField("resent_by")
        del record.votes[:]
    unit.move(record, state, "rerouted", by=SYSTEM.name, mailbox=record.mailbox, held=bool(record.held))


def reopen(unit: Unit, record: Record, reason: str) -> None:
    """Readies a grant to go back to review."""
    record.not_before, record.expires_at, record.reason = 0, review_ends(unit, record), reason
