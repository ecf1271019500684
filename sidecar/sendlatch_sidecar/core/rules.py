"""The whole life of a grant. docs/grants.md has the same rules as a table.

`decide` is a pure function of the stored facts, one command and the time. Its invariants:

1. Only `_claim` hands out the right to send, and only for the approved fingerprint.
2. A grant becomes APPROVED a second time only when its last claim is known not to have sent, or when a
   reviewer resolves "send again". A Revoke or an "accepted" bars that for good.
3. Every change of state comes with its audit event (`Turn.move`).
4. A command is refused before it changes anything, except for what time has done, which is kept.
5. Every command is safe to repeat.
"""

from collections.abc import Callable
from typing import Any

from sendlatch.errors import (
    BadClock,
    Conflict,
    DenialReason,
    Denied,
    Invalid,
    LimitExceeded,
    NotFound,
    SendlatchError,
    Stale,
    Unavailable,
    quoted,
)
from sendlatch.v1 import gate_pb2, grant_pb2
from sendlatch_sidecar.core import commands as c
from sendlatch_sidecar.core.commands import Claimed, Draft, Settled, Unfinished
from sendlatch_sidecar.core.principal import SYSTEM, Role
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.states import (
    APPROVED,
    CONSUMED,
    ENDED,
    EXPIRED,
    FAILED,
    LIVE,
    NAMES,
    PENDING,
    REJECTED,
    REVOKED,
    SENT,
    SUPERSEDED,
    UNCERTAIN,
    claim_number,
    due_at,
    possibly_sent,
    replays_until,
)
from sendlatch_sidecar.core.terms import HOUR, MINUTE
from sendlatch_sidecar.core.turn import Changes, Facts, Turn

# Pauses and replays are not counted as tries, so this bounds the size of a record.
_MOST_ATTEMPTS = 500
_DENIALS_A_MINUTE = 20


def decide(facts: Facts, command: c.Command, now: int) -> tuple[Changes, c.Answer]:
    turn = Turn(facts, command, now)
    try:
        answer = _RULES[type(command)](turn, command)
    except Unavailable:
        raise  # The facts could not be read, so nothing was decided.
    except SendlatchError as refusal:
        answer = refusal.with_traceback(None)
    if turn.changes.created and not turn.changes.created.blobs_stored:
        return Changes(), Unfinished.STORE_BLOBS
    return turn.changes, answer


def entries_read_by(draft: Draft) -> list[str]:
    """Most of the entries that making a grant reads, so that they can be fetched together."""
    actor = draft.record.actor
    return [f"pending:{actor}", f"stored:{actor}", *filter(None, [key_entry(actor, draft.key)])]


def no_such_grant(grant_id: str) -> NotFound:
    return NotFound(f"There is no grant {quoted(grant_id)} that this token may see.")


# Time


def _current(turn: Turn, grant_id: str, *roles: Role) -> Record | None:
    """The grant as of now. What time has done is stored, so that a clock going back cannot undo it."""
    record = turn.load(grant_id)
    if record is None or (roles and not turn.by.reaches(record, *roles)):
        return None
    due = due_at(record)
    if due is not None and turn.now >= due:
        if record.state == CONSUMED:
            record.reason = "The sender did not report before its lease ended."
            turn.move(record, UNCERTAIN, "lapsed", by=SYSTEM.name, claim=claim_number(record))
        else:
            turn.move(record, EXPIRED, "expired", by=SYSTEM.name, possibly_sent=possibly_sent(record))
    return record


def _find(turn: Turn, grant_id: str, *roles: Role) -> Record:
    record = _current(turn, grant_id, *roles)
    if record is None:
        raise no_such_grant(grant_id)
    return record


def _last_edit(turn: Turn, record: Record) -> Record:
    while record.superseded_by:
        record = _find(turn, record.superseded_by)
    return record


def _need_clock(turn: Turn, record: Record | None = None) -> None:
    if not turn.clock_is_good(record):
        raise BadClock("The store's clock is invalid or has gone back. Set it right, and try again.")


def _stale(record: Record, wanted: str) -> Stale:
    return Stale(f"Grant {record.id} is {NAMES[record.state]}, so it cannot be {wanted}.", record.id)


# Making a grant


def _open(turn: Turn, draft: Draft, replacing: str = "") -> Settled:
    """The one way to make a grant. A replay finds the grant that it made before."""
    _need_clock(turn)
    new = draft.record
    key = key_entry(new.actor, draft.key)

    keyed = turn.entry(key) if key else None
    record = _find(turn, keyed.decode()) if keyed else None
    if record and not replays_until(_last_edit(turn, record)):
        record = None  # It expired certainly unsent, which frees its key.
    if record and record.fingerprint != new.fingerprint:
        raise Conflict(f"The key {quoted(draft.key)} was used for another email, grant {record.id}.", record.id)

    if record is None and (draft.merge or not key):
        for twin_id in turn.facts.twins(new.fingerprint):
            twin = _find(turn, twin_id)
            last = _last_edit(turn, twin)
            # An edit must not become a second copy, and must not be lost to a grant that will never send it.
            may_send = twin.state in LIVE or twin.state == SENT or possibly_sent(twin)
            if turn.now < replays_until(last) and (not replacing or (may_send and twin is last)):
                record = twin
                break

    if record and record.send != new.send:
        raise Conflict(f"This email is already grant {record.id}, with send={record.send}.", record.id)
    duplicate = record is not None
    record = record or _create(turn, draft, replacing)
    if key and keyed != record.id.encode():
        if duplicate:
            _charge(turn, new.actor, 1024)
        turn.changes.entries[key] = record.id.encode()
    return Settled(record, duplicate)


def key_entry(actor: str, key: str) -> str:
    return key and f"key:{actor}:{key}"


def _create(turn: Turn, draft: Draft, replacing: str) -> Record:
    record, verdict, limits = Record(), draft.verdict, turn.facts.limits
    record.CopyFrom(draft.record)
    if not replacing and turn.counter(f"pending:{record.actor}").total >= limits.pending:
        raise LimitExceeded(f"{record.actor} has {limits.pending} requests waiting already (limits.pending).")
    _charge(turn, record.actor, draft.new_bytes)

    record.created_at = turn.now
    record.expires_at = turn.now + turn.facts.times.request
    record.supersedes = replacing
    record.policy = verdict.policy
    record.quorum, record.lifetime, record.undo = verdict.quorum, verdict.lifetime, verdict.undo
    allowed_by = next((rule for rule, budget in verdict.allowed_by if turn.spend(f"budget:{rule}", 1, budget)), "")
    record.rule = verdict.denied_by or allowed_by or verdict.reviewed_by
    if verdict.allowed_by and not allowed_by:
        record.rule = verdict.allowed_by[0][0]
        record.reason = f"Rule {record.rule} has spent its budget for the hour."
    turn.changes.created = draft
    turn.move(
        record,
        REJECTED if verdict.denied_by else APPROVED if allowed_by else PENDING,
        "requested",
        task=record.task,
        tool=draft.tool,
        send=record.send,
        supersedes=replacing,
        rule=record.rule,
        policy=record.policy,
    )
    if verdict.denied_by:
        record.reason = verdict.reason
    elif allowed_by:
        _start_approval(turn, record)
    return record


def _charge(turn: Turn, actor: str, size: int) -> None:
    hourly = turn.facts.limits.stored_bytes_per_hour
    if not turn.spend(f"stored:{actor}", size, hourly):
        raise LimitExceeded(f"{actor} may store {hourly:d} bytes an hour (limits.stored_bytes_per_hour).")


def _request(turn: Turn, command: c.Request) -> Settled:
    return _open(turn, command.draft)


# Review


def _approve(turn: Turn, command: c.Approve) -> Settled:
    draft = command.draft
    if draft and not command.grant_id:
        return _vote_for(turn, _open(turn, draft), command.ttl)

    record = _find(turn, command.grant_id, Role.REVIEWER)
    if record.fingerprint != command.fingerprint:
        raise Stale(f"That is not the fingerprint of grant {record.id}. Read the grant again.", record.id)
    if draft and draft.record.fingerprint != record.fingerprint:
        return _edit(turn, record, draft, command.ttl)

    voted = any(vote.reviewer == turn.by.name for vote in record.votes)
    if record.state not in (PENDING, APPROVED) and not (voted and record.state in (CONSUMED, SENT, UNCERTAIN)):
        raise _stale(record, "approved")
    return _vote_for(turn, Settled(record), command.ttl)


def _edit(turn: Turn, original: Record, draft: Draft, ttl: int) -> Settled:
    if original.superseded_by:
        successor = _find(turn, original.superseded_by)
        if successor.fingerprint == draft.record.fingerprint:
            return Settled(successor, duplicate=True)
    if original.state != PENDING:
        raise _stale(original, "edited")
    _need_clock(turn, original)
    draft.record.recovered = original.recovered
    opened = _vote_for(turn, _open(turn, draft, replacing=original.id), ttl)
    original.superseded_by = opened.record.id
    turn.move(original, SUPERSEDED, "edited", superseded_by=opened.record.id)
    return opened


def _vote_for(turn: Turn, settled: Settled, ttl: int) -> Settled:
    record = settled.record
    if settled.duplicate and possibly_sent(record):
        return settled  # Only a reviewer who has been shown that grant can risk a second copy.
    # A reviewer's own ttl also holds for a draft of theirs that a rule has just allowed.
    just_allowed = record.state == APPROVED and turn.changes.created is not None
    if (record.state == PENDING or just_allowed) and all(v.reviewer != turn.by.name for v in record.votes):
        _need_clock(turn, record)
        record.votes.add(reviewer=turn.by.name, at=turn.now, ttl=ttl)
        enough = just_allowed or len(record.votes) >= record.quorum
        if enough:
            _start_approval(turn, record)
        turn.move(record, APPROVED if enough else PENDING, "approved")
    return settled


def _start_approval(turn: Turn, record: Record) -> None:
    times = turn.facts.times
    usual = record.lifetime or (times.mailer_approval if record.send else times.approval)
    lifetime = min((vote.ttl for vote in record.votes if vote.ttl), default=usual)
    record.not_before = turn.now + record.undo if record.undo else 0
    record.expires_at = turn.now + record.undo + min(lifetime, record.lifetime or lifetime)
    record.reason = ""


def _reject(turn: Turn, command: c.Reject) -> Settled:
    record = _find(turn, command.grant_id, Role.REVIEWER)
    if record.state == PENDING:
        record.reason = command.reason
        turn.move(record, REJECTED, "rejected", reason=command.reason)
    elif record.state != REJECTED:
        raise _stale(record, "rejected" + "; revoke it instead" * (record.state == APPROVED))
    return Settled(record)


def _revoke(turn: Turn, command: c.Revoke) -> Settled:
    record = _last_edit(turn, _find(turn, command.grant_id, Role.AGENT, Role.REVIEWER))
    if record.revoked or record.state in ENDED:
        return Settled(record, duplicate=True)
    # With a claim out, the state cannot change yet. The mark stops whatever would come after it.
    record.revoked = True
    in_time = record.state in (PENDING, APPROVED)
    if in_time:
        record.reason = command.reason
    turn.move(record, REVOKED if in_time else record.state, "revoked", reason=command.reason)
    return Settled(record)


def _resolve(turn: Turn, command: c.Resolve) -> Settled:
    record = _find(turn, command.grant_id, Role.REVIEWER)
    if any(a.claim == command.claim and a.resolution == command.resolution for a in record.attempts):
        return Settled(record, duplicate=True)
    if record.state != UNCERTAIN:
        raise _stale(record, "resolved")
    if command.claim != claim_number(record):
        raise Stale(f"Grant {record.id} is now at claim {claim_number(record)}. Read it again.", record.id)
    if command.resolution == gate_pb2.RESOLUTION_SEND_AGAIN and (record.revoked or _worn_out(record)):
        raise Stale(f"Grant {record.id} was revoked or has no tries left, so it cannot be sent again.", record.id)
    _need_clock(turn, record)

    record.attempts[-1].resolution = command.resolution
    if command.resolution == gate_pb2.RESOLUTION_ARRIVED:
        state, record.reason = SENT, f"{turn.by.name} found that it arrived."
        _mark_sent(turn, record)
    elif command.resolution == gate_pb2.RESOLUTION_GIVE_UP:
        state, record.reason = FAILED, f"{turn.by.name} gave up on it."
    else:
        state = APPROVED
        _start_approval(turn, record)
    finding = gate_pb2.Resolution.Name(command.resolution).removeprefix("RESOLUTION_")
    turn.move(record, state, "resolved", claim=command.claim, resolution=finding)
    return Settled(record)


# Sending

_NOT_APPROVED = {
    PENDING: (DenialReason.PENDING, "No reviewer has approved this email yet."),
    REJECTED: (DenialReason.REJECTED, "This email was rejected."),
    REVOKED: (DenialReason.REVOKED, "This grant was revoked."),
    SUPERSEDED: (DenialReason.SUPERSEDED, "A reviewer replaced this email with an edit."),
}


def _consume(turn: Turn, command: c.Consume) -> Claimed | Denied | Unfinished:
    record = _current(turn, command.grant_id, Role.ADAPTER)
    if record is None:
        return _deny(turn, None, command, DenialReason.UNKNOWN, "There is no such grant for this token.")

    def deny(reason: DenialReason, message: str) -> Denied:
        return _deny(turn, record, command, reason, message)

    state, found = record.state, command.examination
    # An attempt id claims once. It gets that claim again only while its reply may just have been lost.
    known = next((a for a in record.attempts if a.token_hash == command.token_hash), None)
    last = record.attempts[-1] if record.attempts else None
    holder = last is not None and last.holder == turn.by.name and not record.revoked
    lost_reply = holder and state == CONSUMED and known == last
    replay = (
        holder
        and last is not None
        and state == UNCERTAIN
        and known is None
        and last.scope == command.scope
        and turn.now < last.replay_until
        and not _worn_out(record)
    )
    if (known or state in (CONSUMED, SENT, FAILED, UNCERTAIN)) and not (lost_reply or replay):
        return deny(DenialReason.USED, f"This approval has been used. The grant is {NAMES[state]}.")
    if state == EXPIRED:
        return deny(DenialReason.EXPIRED, "This grant has expired. Request the email again.")

    same = command.fingerprint == record.fingerprint
    if found is None and (not same or command.policy not in ("", record.policy)):
        return Unfinished.EXAMINE
    if found and found.unknown_field:
        return deny(DenialReason.SCHEMA, found.unknown_field)
    if not same:
        fields = ", ".join(found.changed_fields) if found else ""
        return deny(DenialReason.CHANGED, f"This is not the approved email. Changed: {fields or 'its fingerprint'}.")
    if not turn.clock_is_good(record):
        return deny(DenialReason.CLOCK, "The store's clock is invalid or has gone back.")
    if state in _NOT_APPROVED:
        reason, message = _NOT_APPROVED[state]
        return deny(reason, f"{message} {record.reason or record.superseded_by}".strip())
    if record.send != turn.by.mailer:
        return deny(DenialReason.POLICY, "This email was requested with send=True, so the mailer sends it.")
    if found and found.denied_by:
        return deny(DenialReason.POLICY, f"The rule {found.denied_by} denies this email.")
    if turn.now < record.not_before:
        return deny(DenialReason.TOO_EARLY, f"Try again in {(record.not_before - turn.now) / 1e6:.1f} s.")

    if not lost_reply:
        _claim(turn, record, command, replay)
    return Claimed(record, record.attempts[-1].lease_ends_at - turn.now)


def _claim(turn: Turn, record: Record, command: c.Consume, replay: bool) -> None:
    assert replay or record.state == APPROVED
    # The provider's memory of the key starts with the first request that it saw.
    first_at = record.attempts[0].at if record.attempts else turn.now
    attempt = record.attempts.add(
        claim=claim_number(record) + (not replay),
        holder=turn.by.name,
        token_hash=command.token_hash,
        at=turn.now,
        lease_ends_at=turn.now + turn.facts.times.lease,
        scope=command.scope,
        replay_until=record.attempts[-1].replay_until if replay else command.window and first_at + command.window,
        in_doubt=replay,
    )
    turn.move(record, CONSUMED, "replayed" if replay else "consumed", claim=attempt.claim)


def _worn_out(record: Record) -> bool:
    return len(record.attempts) >= _MOST_ATTEMPTS


def _deny(turn: Turn, record: Record | None, command: c.Consume, reason: DenialReason, message: str) -> Denied:
    """Audits a denial. In a flood, only each grant's first of a kind and every doubling are written."""
    changed = command.examination.changed_fields if command.examination and reason.name == "CHANGED" else ()
    name, minute = f"denials:{turn.by.name}", turn.now // MINUTE
    counter = turn.counter(name)
    count = counter.minutes.get(minute, 0) + 1
    counter.minutes.clear()
    counter.minutes[minute] = count

    details: dict[str, Any] = {"reason": reason.name, "changed": list(changed), "coalesced": counter.total}
    if reason is DenialReason.CHANGED:
        details["candidate"] = command.fingerprint
    counter.total = 0
    if record is not None and reason.value not in record.denials:
        record.denials.append(reason.value)
        turn.save(record, "denied", **details)
    elif count <= _DENIALS_A_MINUTE or count.bit_count() == 1:
        turn.tell("denied", record, **details)
    else:
        counter.total = details["coalesced"] + 1
    turn.keep(name, counter)
    return Denied(reason, message, changed)


def _report(turn: Turn, command: c.Report) -> Settled:
    record = _find(turn, command.grant_id, Role.ADAPTER)
    attempt = next((a for a in record.attempts if a.token_hash == command.token_hash), None)
    if attempt is None:
        raise Invalid(f"That is not the token of any claim on grant {record.id}.")
    outcome = command.outcome

    if outcome == grant_pb2.OUTCOME_ACCEPTED:
        # True whichever claim says it and whatever has happened since, and it bars every later claim.
        if attempt.outcome == outcome:
            return Settled(record, duplicate=True)
        state = SENT
        _mark_sent(turn, record)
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
        tries = counted + sum(a.outcome == grant_pb2.OUTCOME_NOT_SENT for a in record.attempts)
        spent = tries >= turn.facts.limits.tries or _worn_out(record)
        state = REVOKED if record.revoked else FAILED if spent else APPROVED
        backoff = turn.facts.times.retry * (2 ** (tries - 1) if counted else 1)
        record.not_before = turn.now + min(backoff, HOUR)

    attempt.outcome = outcome
    record.reason = command.detail
    said = grant_pb2.Outcome.Name(command.outcome).removeprefix("OUTCOME_")
    turn.move(record, state, "reported", claim=attempt.claim, outcome=said, detail=command.detail)
    return Settled(_find(turn, record.id))  # A retry may already be past the deadline.


def _mark_sent(turn: Turn, record: Record) -> None:
    turn.changes.entries.update(dict.fromkeys(record.marks, b"1"))
    del record.marks[:]


# Housekeeping


def _tick(turn: Turn, command: c.Tick) -> Settled:
    return Settled(_find(turn, command.grant_id))


def _recover(turn: Turn, command: c.Recover) -> Settled:
    """After the copy was made, any live grant may have been approved, sent or revoked."""
    if not command.grant_id:
        turn.tell("restored", None)
        return Settled(Record())
    record = turn.load(command.grant_id)  # Not `_find`: an expiry now would call it certainly unsent.
    if record is None or record.state in ENDED:
        raise no_such_grant(command.grant_id)
    record.recovered = True
    record.reason = "The store was restored from a copy."
    if record.state in (PENDING, APPROVED):
        del record.votes[:]
        record.not_before, record.expires_at = 0, turn.now + turn.facts.times.request
        turn.move(record, PENDING, "recovered")
    else:
        record.attempts[-1].in_doubt = True
        record.attempts[-1].replay_until = 0
        turn.move(record, UNCERTAIN, "recovered")
    return Settled(record)


def _purge(turn: Turn, command: c.Purge) -> Settled:
    record = _find(turn, command.grant_id)
    if record.state in ENDED and not record.purged and turn.now - record.changed_at >= command.age:
        record.purged = True
        record.note = ""
        record.ClearField("summary")
        for flag in record.flags:
            flag.detail = ""
        turn.changes.purged = record.id
        turn.save(record, "purged")
    return Settled(record)


_RULES: dict[type, Callable[[Turn, Any], c.Answer]] = {
    c.Request: _request,
    c.Approve: _approve,
    c.Reject: _reject,
    c.Revoke: _revoke,
    c.Resolve: _resolve,
    c.Consume: _consume,
    c.Report: _report,
    c.Tick: _tick,
    c.Recover: _recover,
    c.Purge: _purge,
}
