"""What happens to a grant unasked: time passes, a wrong clock is put right, policy tightens, a reviewer leaves,
a mailbox changes, a recipient is suppressed.

Every rule gets its grants from `current`, so none acts on a grant that has been overtaken. Nothing here approves.
"""

from sendlatch_sidecar.core import caps
from sendlatch_sidecar.core.commands import NO_POLICY, UNSETTLED, InForce, Verdict
from sendlatch_sidecar.core.principal import SYSTEM, Role
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.retiming import retime
from sendlatch_sidecar.core.routes import reroute
from sendlatch_sidecar.core.schedule import approval_starts, reopen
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
from sendlatch_sidecar.core.unit import Unit
from sendlatch_sidecar.core.votes import counted_votes, fallen, is_void, stands, voter


def current(unit: Unit, grant_id: str, *roles: Role) -> Record | None:
    """The grant as of now. What has happened to it is stored, so that nothing later can undo that."""
    record = unit.load(grant_id)
    if record is None or (roles and not unit.by.reaches(record, *roles)):
        return None
    retime(unit, record)
    _pass_time(unit, record)
    if grant_id == unit.command.grant_id:
        reassess(unit, record, unit.command.verdict)
        if record.send:
            reroute(unit, record)
        stop_if_covered(unit, record)
    if grant_id in unit.changes.grants:
        unit.updated_grants.append(grant_id)
    return record


def _pass_time(unit: Unit, record: Record) -> None:
    due = due_at(record)
    if due is None or unit.now < due:
        return
    if record.state == CONSUMED:
        record.reason = "The sender did not report before its lease ended."
        unit.move(record, UNCERTAIN, "lapsed", by=SYSTEM.name, claim=claim_number(record))
    else:
        unit.move(record, EXPIRED, "expired", by=SYSTEM.name, possibly_sent=possibly_sent(record))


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
    if verdict and not verdict.unsure:
        caps.give_notice(record, verdict)
    if short or former or tightened:
        policy = verdict.policy if verdict else ""
        state = PENDING if short else record.state
        details = {"former": former, "former_names": names if names != former else None, "policy": policy}
        unit.move(record, state, "reassessed", by=SYSTEM.name, quorum=record.quorum, **details)
        _pass_time(unit, record)


def has_void_vote(record: Record, in_force: InForce) -> bool:
    return bool(fallen(record, in_force)) or _resending_is_void(record, in_force)


def _resending_is_void(record: Record, in_force: InForce) -> bool:
    return record.HasField("resent_by") and is_void(in_force, record.resent_by, record.actor)


def still_approved(record: Record, in_force: InForce | None, verdict: Verdict | None) -> bool:
    """Whether today's reviewers and policy stand behind a grant that was approved. `verdict` is one not yet applied."""
    if in_force is None:
        return True
    if record.HasField("resent_by") and not stands(in_force, record.resent_by, record.actor):
        return False
    if len(record.votes) < record.quorum and (verdict is None or verdict.allowed_by):
        return in_force.rules_may_allow  # A rule allowed it.
    return counted_votes(record, in_force) >= max(record.quorum, verdict.quorum if verdict else 0)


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
