"""The whole life of a grant. docs/grants.md has the same rules as a table.

Every grant comes from `find` or `current`, which first apply what has happened to it unasked (circumstances.py).

`decide` is a pure function of the stored facts, one command and the time. Its invariants:

1. Only `_claim` hands out the right to send, and only for the approved fingerprint.
2. A grant that was claimed becomes APPROVED again only when its last claim is known not to have sent, or when a
   reviewer resolves "send again". A Revoke or an "accepted" bars that for good.
3. Every change of state comes with its audit event (`Unit.move`).
4. A refused command changes nothing. `decide` keeps only what happened unasked, and the event of a denial.
5. Every command is safe to repeat. A repeated request finds its grant (repeats.py).
6. A vote or a claim needs the policies in force to have judged the email, and counts today's reviewers once each
   (votes.py).
7. The mailer claims a grant only for the mailbox that it names, and only while its actor may use that (routes.py).
8. Nothing is approved or claimed for a recipient on the suppression list (suppression.py).
9. No claim comes before `send_at`, which never changes (schedule.py).
10. A rule that counts a person's emails is judged on the counts of the moment, at each request and approval (caps.py).
11. A restore sends every live grant back to a person, as possibly sent (restores.py).
"""

from collections.abc import Callable
from itertools import takewhile
from typing import Any, TypeVar

from sendlatch.errors import DenialReason, Denied, Invalid, SendlatchError, Stale, Unavailable
from sendlatch.v1 import gate_pb2, grant_pb2
from sendlatch_sidecar.core import (
    caps,
    copies,
    denials,
    erasure,
    quotas,
    repeats,
    restores,
    schedule,
    suppression,
    suppression_changes,
    warnings,
)
from sendlatch_sidecar.core import commands as c
from sendlatch_sidecar.core.circumstances import current, needs_verdict, reassess, still_approved
from sendlatch_sidecar.core.commands import Claimed, Draft, Settled, Unfinished
from sendlatch_sidecar.core.finding import find, last_edit, no_such_grant
from sendlatch_sidecar.core.principal import Role
from sendlatch_sidecar.core.record_pb2 import Attempt, Record
from sendlatch_sidecar.core.routes import route_of
from sendlatch_sidecar.core.spans import HOUR
from sendlatch_sidecar.core.states import (
    APPROVED,
    CONSUMED,
    ENDED,
    EXPIRED,
    FAILED,
    NAMES,
    PENDING,
    REJECTED,
    REVOKED,
    SENT,
    SUPERSEDED,
    UNCERTAIN,
    claim_number,
    possibly_sent,
)
from sendlatch_sidecar.core.unit import Changes, Facts, Unit
from sendlatch_sidecar.core.votes import add_vote, counted_votes, has_voted, vote_of

# Pauses and replays are not counted as tries, so this bounds the size of a record.
_MAX_ATTEMPTS = 500
_UNCOMPARED = "The checkpoints file cannot be read, so it is not known whether the store was restored from a copy."

Answer = TypeVar("Answer")


def decide(facts: Facts, command: c.Command[Answer], now: int) -> tuple[Changes, Answer | Unfinished | SendlatchError]:
    unit = Unit(facts, command, now)
    try:
        answer: Answer = _RULES[type(command)](unit, command)
    except Unavailable:
        raise  # The facts could not be read, so nothing was decided.
    except SendlatchError as refusal:
        # Whatever the rule did before it refused is dropped with its unit.
        kept = Unit(facts, command, now)
        for grant_id in unit.updated_grants:
            current(kept, grant_id)
        for name in unit.updated_counters:
            kept.last_hour(name)
        if isinstance(refusal, Denied) and isinstance(command, c.Consume):
            denials.audit(kept, command, current(kept, command.grant_id, Role.ADAPTER), refusal)
        return kept.changes, refusal.with_traceback(None)
    if unit.changes.created and unit.changes.created.blobs_first:
        return Changes(), Unfinished.STORE_BLOBS
    return unit.changes, answer


def _stale(record: Record, wanted: str) -> Stale:
    if record.changes_requested:
        return Stale(f"A reviewer has asked for changes to grant {record.id}, so it cannot be {wanted}.", record.id)
    why = f" {record.reason}" if record.denied_later else ""
    return Stale(f"Grant {record.id} is {NAMES[record.state]}, so it cannot be {wanted}.{why}", record.id)


# Making a grant


def _open(unit: Unit, draft: Draft, replacing: Record | None = None, damaged: bool = False) -> Settled:
    """The one way to make a grant. A repeated request finds the grant that it made before, unless that is `damaged`."""
    unit.need_clock()
    earlier = repeats.find_earlier(unit, draft, replacing, damaged)
    if earlier.record:
        reassess(unit, earlier.record, draft.verdict, final=False)
    record = earlier.record or _create(unit, draft, replacing, earlier)
    repeats.bind_key(unit, draft, earlier, record)
    return Settled(record, duplicate=earlier.record is not None)


def _create(unit: Unit, draft: Draft, replacing: Record | None, earlier: repeats.Earlier) -> Record:
    record, verdict = Record(), draft.verdict
    record.CopyFrom(draft.record)
    if not replacing:
        schedule.need_sensible(unit, record)
        quotas.need_room_to_wait(unit, record.actor)
    quotas.charge(unit, record.actor, draft.new_bytes)
    if copies.join_copies(unit, draft, replacing):
        flags, verdict = draft.as_copy
        del record.flags[:]
        record.flags.extend(flags)
    verdict = caps.counted(unit, record, verdict)

    record.created_at, record.expires_at = unit.now, schedule.review_ends(unit, record)
    if _needs_a_person(unit, record, replacing, earlier, verdict) or draft.review:
        verdict = verdict._replace(allowed_by=())
    verdict = suppression.overrule(unit, record, verdict)
    record.policy = verdict.policy
    if verdict.judged_by != (verdict.policy or c.NO_POLICY):
        record.judged_by = verdict.judged_by
    record.quorum, record.lifetime, record.undo = verdict.quorum, verdict.lifetime, verdict.undo
    allowed_by = next((rule for rule, budget in verdict.allowed_by if unit.spend(f"budget:{rule}", 1, budget)), "")
    record.rule = verdict.denied_by or allowed_by or verdict.reviewed_by
    if verdict.allowed_by and not allowed_by:
        record.rule = verdict.allowed_by[0][0]
        record.reason = f"Rule {record.rule} has spent its budget for the hour."
    unit.changes.created = draft
    unit.move(
        record,
        REJECTED if verdict.denied_by else APPROVED if allowed_by else PENDING,
        "requested",
        task=record.task,
        tool=draft.tool,
        send=record.send,
        send_at=schedule.written(record.send_at),
        mailbox=record.mailbox,
        supersedes=record.supersedes,
        revises=record.revises,
        context=record.context_count,
        rule=record.rule,
        policy=record.policy,
    )
    if verdict.denied_by:
        record.reason = verdict.reason
    elif allowed_by:
        schedule.start_approval(unit, record)
    else:
        caps.give_notice(record, verdict)
    return record


def _needs_a_person(
    unit: Unit, record: Record, replacing: Record | None, earlier: repeats.Earlier, verdict: c.Verdict
) -> bool:
    """Notes on a new grant what went before it, and says whether that keeps every rule from allowing it."""
    if replacing:
        record.supersedes, record.recovered = replacing.id, possibly_sent(replacing)
    elif restores.expects_repeats(unit):
        record.recovered = True
        record.reason = "The store was restored from a copy, which may have lost an earlier request for this email."
    elif earlier.overruling:
        record.reason = "A reviewer revoked this same email, and the agent has asked for it again."
    elif unit.facts.uncompared and verdict.allowed_by:
        record.reason = _UNCOMPARED
    elif record.revises and verdict.allowed_by:
        record.reason = "No rule may allow a redraft."
    if earlier.damaged:
        record.recovered, record.reason = True, "An earlier grant for this email is damaged, and may have been sent."
    if record.revises and not replacing:
        _link_redraft(unit, record)
    return bool(record.recovered or earlier.overruling or record.revises or unit.facts.uncompared)


def _link_redraft(unit: Unit, record: Record) -> None:
    """The earlier draft must have ended, or both could be sent."""
    earlier = find(unit, record.revises)
    if earlier.actor != record.actor:
        raise no_such_grant(record.revises)
    if earlier.erased:  # The redraft may carry its context.
        raise Stale(f"Grant {earlier.id} was erased, so it cannot be redrafted.", earlier.id)
    if earlier.state == SENT:
        raise _stale(earlier, "redrafted")
    if earlier.state not in ENDED:
        raise _stale(earlier, "redrafted; revoke it first")
    record.recovered |= possibly_sent(earlier)
    if other := copies.join_redrafts(unit, record, earlier):
        record.reason = f"The agent has another redraft of the same email, grant {other}."
    earlier.revised_by = record.id
    unit.changes.grants[earlier.id] = earlier


def _request(unit: Unit, command: c.Request) -> Settled:
    return _submit(unit, command.draft) if command.draft.deliveries else _open(unit, command.draft)


def _submit(unit: Unit, draft: Draft) -> Settled:
    """One grant at a time carries a message to a recipient, however its retries cut and order the envelope."""
    carried, damaged = repeats.find_carriers(unit, draft)
    if carried:
        return carried
    opened = _open(unit, draft, damaged=damaged)
    unit.changes.entries.update(dict.fromkeys([draft.envelope, *draft.deliveries.values()], opened.record.id.encode()))
    return Settled(last_edit(unit, opened.record), duplicate=True) if opened.duplicate else opened


# Review


def _approve(unit: Unit, command: c.Approve) -> Settled | Unfinished:
    record = _as_shown(unit, command)
    recount = record.state == PENDING and command.in_force is not None and command.in_force.has_caps
    if (
        record.state in (PENDING, APPROVED)
        and not command.verdict
        and (recount or needs_verdict(record, command.in_force))
    ):
        return Unfinished.JUDGE
    return _approve_as_it_is(unit, record, command.ttl)


def _approve_whole(unit: Unit, command: c.ApproveWhole) -> Settled:
    unit.by.require_decider(command.tenant, command.draft.record.actor)
    opened = _open(unit, command.draft)
    # Only a reviewer who has been shown the warning can risk a second copy, or pass a cap.
    return (
        opened if possibly_sent(opened.record) or caps.notice(opened.record) else _vote_for(unit, opened, command.ttl)
    )


def _approve_edit(unit: Unit, command: c.ApproveEdit) -> Settled:
    original, edited = _as_shown(unit, command), command.draft.record.fingerprint
    if edited == original.fingerprint:
        reassess(unit, original, command.draft.verdict, final=False)
        if command.check and original.state == PENDING:
            warnings.need_accepted(command.check, original, original)
        return _approve_as_it_is(unit, original, command.ttl)
    if original.superseded_by:
        successor = find(unit, original.superseded_by)
        if successor.fingerprint == edited:
            return Settled(successor, duplicate=True)
    if original.state != PENDING:
        raise _stale(original, "edited")
    unit.need_clock(original)
    opened = _open(unit, command.draft, replacing=original)
    if opened.record.state == REJECTED:
        if command.check:
            raise Invalid(f"This edit is not allowed, and the draft is still waiting. {opened.record.reason}")
        return opened  # A denied edit replaces nothing.
    copies.move_deliveries(unit, command.draft, original, opened.record)
    if command.check:
        warnings.need_accepted(command.check, original, opened.record)
    warned = possibly_sent(original) and not opened.duplicate
    told = command.check or not caps.notice_for_edit(original, opened.record)
    if told and (warned or not possibly_sent(opened.record)):
        _vote_for(unit, opened, command.ttl)
    original.superseded_by = opened.record.id
    unit.move(original, SUPERSEDED, "edited", superseded_by=opened.record.id)
    return opened


def _as_shown(unit: Unit, command: c.Approve | c.ApproveEdit) -> Record:
    untold = command.verdict is not None and not caps.notice(unit.load(command.grant_id))
    record = find(unit, command.grant_id, Role.REVIEWER)
    if record.fingerprint != command.fingerprint:
        raise Stale(f"That is not the fingerprint of grant {record.id}. Read the grant again.", record.id)
    if command.mailbox not in ("", record.mailbox):
        raise Stale(f"Grant {record.id} now goes by another mailbox, {record.mailbox}. Read it again.", record.id)
    if record.state == PENDING and possibly_sent(record) and not command.warned:
        raise Stale(f"Grant {record.id} may have been sent already. Read it again before you approve it.", record.id)
    if untold and (notice := caps.notice(record)):
        raise Stale(f"Grant {record.id} has reached a cap since it was shown, and still waits. {notice}", record.id)
    return record


def _approve_as_it_is(unit: Unit, record: Record, ttl: int) -> Settled:
    voted = has_voted(unit, record)
    if record.state not in (PENDING, APPROVED) and not (voted and record.state in (CONSUMED, SENT, UNCERTAIN)):
        raise _stale(record, "approved")
    return _vote_for(unit, Settled(record), ttl)


def _vote_for(unit: Unit, settled: Settled, ttl: int) -> Settled:
    record = settled.record
    # A reviewer's own ttl also holds for a draft of theirs that a rule has just allowed.
    just_allowed = record.state == APPROVED and unit.changes.created is not None
    if record.state != PENDING and not just_allowed:
        return settled
    suppression.need_none(unit, record, "approved")
    voting = add_vote(unit, record, ttl)
    # Without a new vote there can be enough if an earlier one was in doubt at the time.
    enough = just_allowed or counted_votes(record, unit.command.in_force) >= record.quorum
    if voting or enough:
        unit.need_clock(record)
        if enough:
            schedule.start_approval(unit, record)
        unit.move(record, APPROVED if enough else PENDING, "approved", send_at=schedule.written(record.send_at))
    return settled


def _reject(unit: Unit, command: c.Reject) -> Settled:
    record = find(unit, command.grant_id, Role.REVIEWER)
    if record.state == PENDING:
        record.reason, record.changes_requested = command.reason, command.request_changes
        unit.move(record, REJECTED, "rejected", reason=command.reason, changes_requested=command.request_changes)
    elif record.changes_requested or command.request_changes:
        # Only a repeat passes, since the agent would never hear of other feedback, or of a refusal.
        if (record.changes_requested, record.reason) != (command.request_changes, command.reason):
            raise _stale(record, "sent back for changes" if command.request_changes else "rejected")
    elif record.state != REJECTED:
        raise _stale(record, "rejected; revoke it instead" if record.state == APPROVED else "rejected")
    return Settled(record)


def _revoke(unit: Unit, command: c.Revoke) -> Settled:
    record = last_edit(unit, find(unit, command.grant_id, Role.AGENT, Role.REVIEWER))
    if record.revoked or record.state in ENDED:
        return Settled(record, duplicate=True)
    # With a claim out, the state cannot change yet. The mark stops whatever would come after it.
    record.revoked = True
    record.revoked_by_reviewer = Role.REVIEWER in unit.by.roles
    in_time = record.state in (PENDING, APPROVED)
    if in_time:
        record.reason = command.reason
    unit.move(record, REVOKED if in_time else record.state, "revoked", reason=command.reason)
    return Settled(record)


def _resolved_before(record: Record, claim: int, resolution: int, needed_state: int) -> bool:
    """Whether this is a repeat. If not, it raises unless the grant is still as the reviewer saw it."""
    if any(a.claim == claim and a.resolution == resolution for a in record.attempts):
        return True
    if record.state != needed_state:
        raise _stale(record, "retried" if resolution == gate_pb2.RESOLUTION_RETRY else "resolved")
    if claim != claim_number(record):
        raise Stale(f"Grant {record.id} is now at claim {claim_number(record)}. Read it again.", record.id)
    return False


def _resolve(unit: Unit, command: c.Resolve) -> Settled:
    record = find(unit, command.grant_id, Role.REVIEWER)
    if _resolved_before(record, command.claim, command.resolution, UNCERTAIN):
        return Settled(record, duplicate=True)
    if command.resolution == gate_pb2.RESOLUTION_SEND_AGAIN and (record.revoked or _worn_out(record)):
        raise Stale(f"Grant {record.id} was revoked or has no tries left, so it cannot be sent again.", record.id)
    unit.need_clock(record)

    record.attempts[-1].resolution = command.resolution
    if command.resolution == gate_pb2.RESOLUTION_ARRIVED:
        state, record.reason = SENT, f"{unit.by.label} found that it arrived."
        _mark_sent(unit, record)
    elif command.resolution == gate_pb2.RESOLUTION_GIVE_UP:
        state, record.reason = FAILED, f"{unit.by.label} gave up on it."
    else:
        suppression.need_none(unit, record, "sent again")
        caps.need_room(unit, record)
        state = APPROVED
        record.resent_by.CopyFrom(vote_of(unit, record))
        schedule.start_approval(unit, record)
    finding = gate_pb2.Resolution.Name(command.resolution).removeprefix("RESOLUTION_")
    unit.move(record, state, "resolved", claim=command.claim, resolution=finding)
    return Settled(find(unit, record.id))


def _retry(unit: Unit, command: c.Retry) -> Settled:
    """The earlier approvals were for a moment that has passed, so the quorum is counted afresh."""
    record = find(unit, command.grant_id, Role.REVIEWER)
    if _resolved_before(record, command.claim, gate_pb2.RESOLUTION_RETRY, FAILED):
        return Settled(record, duplicate=True)
    if obstacle := _obstacle_to_retry(unit, record, command):
        raise Stale(f"Grant {record.id} cannot be sent again. {obstacle}", record.id)
    suppression.need_none(unit, record, "sent again")
    unit.need_clock(record)

    record.attempts[-1].resolution = gate_pb2.RESOLUTION_RETRY
    del record.votes[:]
    record.ClearField("resent_by")
    schedule.reopen(unit, record, f"It failed, and {unit.by.label} wants it sent again.")
    copies.rejoin(unit, record, command)
    unit.move(record, PENDING, "resolved", claim=command.claim, resolution="RETRY")
    mailbox = record.mailbox
    find(unit, record.id)  # Now that it waits again, this holds it to today's policy and mailboxes.
    # Nobody has yet been shown the mailbox that it has moved to, or the cap that it has reached.
    unseen = record.mailbox != mailbox or caps.notice(record)
    return Settled(record) if unseen else _vote_for(unit, Settled(record), 0)


def _obstacle_to_retry(unit: Unit, record: Record, command: c.Retry) -> str | None:
    if possibly_sent(record):
        return "It may have gone."
    if restores.restored_since(unit, record):
        return "The store has been restored from a copy since it failed, so it may have gone."
    if record.revoked or record.purged or _worn_out(record):
        return "It was revoked, its content was removed, or it has no tries left."
    if elsewhere := copies.going_another_way(unit, record, command):
        return elsewhere
    assert command.verdict
    verdict = caps.counted(unit, record, command.verdict)
    if verdict.denied_by:
        return f"The rule {verdict.denied_by} cannot be evaluated." if verdict.unsure else verdict.reason
    return None


# Sending

_NOT_APPROVED = {
    PENDING: (DenialReason.PENDING, "No reviewer has approved this email yet."),
    REJECTED: (DenialReason.REJECTED, "This email was rejected."),
    REVOKED: (DenialReason.REVOKED, "This grant was revoked."),
    SUPERSEDED: (DenialReason.SUPERSEDED, "A reviewer replaced this email with an edit."),
}


def _consume(unit: Unit, command: c.Consume) -> Claimed | Unfinished:
    record = current(unit, command.grant_id, Role.ADAPTER)
    if record is None:
        raise Denied(DenialReason.UNKNOWN, "There is no such grant for this token.")

    state, found, attempts = record.state, command.examination, record.attempts[:]
    # An attempt id claims once. It gets that claim again only while its reply may just have been lost.
    known = next((a for a in attempts if a.token_hash == command.token_hash), None) if attempts else None
    last = attempts[-1] if attempts else None
    holder = last is not None and last.holder == unit.by.name and not record.revoked
    lost_reply = holder and state == CONSUMED and known == last
    replay = (
        holder
        and last is not None
        and state == UNCERTAIN
        and known is None
        and last.scope == command.scope
        and unit.now < last.replay_until
        and not _worn_out(record)
    )
    if (known or state in (CONSUMED, SENT, FAILED, UNCERTAIN)) and not (lost_reply or replay):
        raise Denied(DenialReason.USED, f"This approval has been used. The grant is {NAMES[state]}.")
    if state == EXPIRED:
        raise Denied(DenialReason.EXPIRED, "This grant has expired. Request the email again.")

    same = command.fingerprint == record.fingerprint
    if found is None and not same:
        return Unfinished.EXAMINE
    if found and found.unknown_field:
        raise Denied(DenialReason.SCHEMA, found.unknown_field)
    if not same:
        fields = found.changed_fields if found else ()
        changed = ", ".join(fields) or "its fingerprint"
        raise Denied(DenialReason.CHANGED, f"This is not the approved email. Changed: {changed}.", fields)
    if not unit.clock_is_good(record):
        raise Denied(DenialReason.CLOCK, "The store's clock is invalid or has gone back.")
    suppression.deny_if_covered(unit, record)
    if record.denied_later:
        raise Denied(DenialReason.POLICY, record.reason)
    if record.changes_requested:
        raise Denied(DenialReason.REJECTED, f"A reviewer asked for changes: {record.reason}", changes_requested=True)
    if state in _NOT_APPROVED:
        reason, message = _NOT_APPROVED[state]
        raise Denied(reason, f"{message} {record.reason or record.superseded_by}".strip())
    if record.send != unit.by.mailer:
        raise Denied(DenialReason.POLICY, "This email was requested with send=True, so the mailer sends it.")
    if record.send and (route := route_of(record, command.in_force)).way is not c.Way.OPEN:
        raise Denied(DenialReason.POLICY, route.why or "Another sidecar has its mailbox.")
    # An APPROVED grant has been held to the verdict by now, if that was sure. One with a claim out could not be.
    unjudged = needs_verdict(record, command.in_force)
    if unjudged and command.verdict is None:
        return Unfinished.JUDGE
    verdict = caps.counted(unit, record, command.verdict) if unjudged and command.verdict else None
    if verdict and verdict.unsure and not verdict.denied_by:
        raise Denied(DenialReason.TOO_EARLY, "It is held until a sidecar that denies it is known to have stopped.")
    if verdict and verdict.unsure:
        raise Denied(DenialReason.POLICY, f"It is held until the rule {verdict.denied_by} can be evaluated.")
    if verdict and verdict.denied_by:
        raise Denied(DenialReason.POLICY, verdict.reason)
    if not still_approved(record, command.in_force, verdict):
        if state == APPROVED:
            doubt = "Its reviewers may have changed" if record.votes else "The policy file cannot be loaded"
            raise Denied(DenialReason.TOO_EARLY, f"{doubt}, so it is held. Try again shortly.")
        raise Denied(DenialReason.POLICY, "Its approvals no longer suffice, so a reviewer must settle it.")
    schedule.need_due(unit, record)
    if unit.facts.uncompared:
        raise Denied(DenialReason.TOO_EARLY, _UNCOMPARED)

    attempt = attempts[-1] if lost_reply else _claim(unit, record, command, replay)
    return Claimed(record, attempt.lease_ends_at - unit.now)


def _claim(unit: Unit, record: Record, command: c.Consume, replay: bool) -> Attempt:
    assert replay or record.state == APPROVED
    # The provider's memory of the key starts with the first request that it saw.
    attempts, claim = record.attempts, claim_number(record) + (0 if replay else 1)
    first_at = attempts[0].at if attempts else unit.now
    attempt = attempts.add(
        claim=claim,
        holder=unit.by.name,
        token_hash=command.token_hash,
        at=unit.now,
        lease_ends_at=unit.now + unit.facts.times.lease,
        scope=command.scope,
        replay_until=attempts[-1].replay_until if replay else command.window and first_at + command.window,
        in_doubt=replay,
    )
    unit.move(record, CONSUMED, "replayed" if replay else "consumed", claim=claim)
    return attempt


def _worn_out(record: Record) -> bool:
    return len(record.attempts) >= _MAX_ATTEMPTS


def _report(unit: Unit, command: c.Report) -> Settled:
    record = find(unit, command.grant_id, Role.ADAPTER)
    attempt = next((a for a in record.attempts if a.token_hash == command.token_hash), None)
    if attempt is None:
        raise Invalid(f"That is not the token of any claim on grant {record.id}.")
    outcome = command.outcome

    if outcome == grant_pb2.OUTCOME_ACCEPTED:
        # True whichever claim says it and whatever has happened since, and it bars every later claim.
        if attempt.outcome == outcome:
            return Settled(record, duplicate=True)
        state, record.provider_id = SENT, command.provider_id
        _mark_sent(unit, record)
    elif record.state not in (CONSUMED, UNCERTAIN) or attempt != record.attempts[-1]:
        return Settled(record, duplicate=True)
    elif outcome == grant_pb2.OUTCOME_UNCERTAIN or attempt.in_doubt:
        if attempt.outcome:
            return Settled(record, duplicate=True)
        if outcome == grant_pb2.OUTCOME_REFUSED:
            attempt.replay_until = 0
        state, outcome = UNCERTAIN, grant_pb2.OUTCOME_UNCERTAIN
    elif outcome == grant_pb2.OUTCOME_REFUSED:
        state = FAILED
    else:
        counted = outcome == grant_pb2.OUTCOME_NOT_SENT
        since_retry = takewhile(lambda a: a.resolution != gate_pb2.RESOLUTION_RETRY, reversed(record.attempts))
        tries = [outcome, *(a.outcome for a in since_retry)].count(grant_pb2.OUTCOME_NOT_SENT)
        spent = tries >= unit.facts.limits.tries or _worn_out(record)
        state = REVOKED if record.revoked else FAILED if spent else APPROVED
        backoff = unit.facts.times.retry * (2 ** (tries - 1) if counted else 1)
        record.not_before = unit.now + min(backoff, HOUR)

    attempt.outcome = outcome
    record.reason = command.detail
    said = grant_pb2.Outcome.Name(command.outcome).removeprefix("OUTCOME_")
    unit.move(record, state, "reported", claim=attempt.claim, outcome=said, detail=command.detail)
    if outcome == grant_pb2.OUTCOME_REFUSED:
        suppression_changes.add_bounced(unit, record, command)
    return Settled(find(unit, record.id))  # A retry may already be past the deadline.


def _mark_sent(unit: Unit, record: Record) -> None:
    unit.changes.entries.update(dict.fromkeys(record.marks, b"1"))
    del record.marks[:]


# Housekeeping


def _tick(unit: Unit, command: c.Tick) -> Settled:
    return Settled(find(unit, command.grant_id))


def _erase(unit: Unit, command: c.Erase) -> Settled:
    record = find(unit, command.grant_id, Role.REVIEWER)
    if record.state not in ENDED:
        record = _revoke(unit, c.Revoke(command.by, command.tenant, record.id, erasure.REVOKED_BECAUSE)).record
    return erasure.erase(unit, record, command)


_RULES: dict[type, Callable[[Unit, Any], Any]] = {
    c.Request: _request,
    c.Approve: _approve,
    c.ApproveEdit: _approve_edit,
    c.ApproveWhole: _approve_whole,
    c.Reject: _reject,
    c.Revoke: _revoke,
    c.Resolve: _resolve,
    c.Retry: _retry,
    c.Consume: _consume,
    c.Report: _report,
    c.Suppress: suppression_changes.add,
    c.Unsuppress: suppression_changes.remove,
    c.EraseSuppressions: suppression_changes.erase,
    c.Tick: _tick,
    c.MarkRestored: restores.mark,
    c.EndRecovery: restores.end_recovery,
    c.AuditDenials: denials.audit_the_rest,
    c.Recover: restores.recover,
    c.Purge: erasure.purge,
    c.Erase: _erase,
    c.EraseKeys: erasure.erase_keys,
}
