"""A store that was restored from a copy has lost what happened since, so any email in it may have been sent."""

from sendlatch_sidecar.core import commands as c
from sendlatch_sidecar.core.commands import Settled
from sendlatch_sidecar.core.finding import is_damaged, no_such_grant
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.schedule import reopen
from sendlatch_sidecar.core.states import APPROVED, ENDED, PENDING, UNCERTAIN
from sendlatch_sidecar.core.unit import Unit

RESTORED_AT = "restored-at"
# Unlike that one, it outlasts the end of a recovery.
_LAST_RESTORE = "last-restore"


def mark(unit: Unit, command: c.MarkRestored) -> None:
    unit.need_clock()
    unit.changes.entries[RESTORED_AT] = unit.changes.entries[_LAST_RESTORE] = b"%d" % unit.now
    lost_seq, lost_hash = command.lost or (0, "")
    unit.audit("restored", None, cause=command.cause, lost_seq=lost_seq, lost_hash=lost_hash)


def recover(unit: Unit, command: c.Recover) -> Settled:
    """After the copy was made, any live grant may have been approved, sent or revoked."""
    # Not `find`: an expiry now would call it certainly unsent.
    record = None if is_damaged(unit, command.grant_id) else unit.load(command.grant_id)
    if record is None or record.state in ENDED:
        raise no_such_grant(command.grant_id)
    record.recovered = True
    record.reason = "The store was restored from a copy."
    if record.state in (PENDING, APPROVED):
        del record.votes[:]
        reopen(unit, record, record.reason)
        unit.move(record, PENDING, "recovered")
    else:
        record.attempts[-1].in_doubt = True
        record.attempts[-1].replay_until = 0
        unit.move(record, UNCERTAIN, "recovered")
    return Settled(record)


def expects_repeats(unit: Unit) -> bool:
    """Whether a request may be an agent's repeat of one that was made, and sent, after the restored copy was."""
    restored_at = int(unit.entry(RESTORED_AT) or 0)
    if not restored_at:
        return False
    return unit.now - unit.facts.clock.skipped_since(restored_at) < restored_at + unit.facts.times.after_restore


def end_recovery(unit: Unit, _: c.EndRecovery) -> bool:
    if expected := expects_repeats(unit):
        unit.changes.entries[RESTORED_AT] = b"0"
        unit.audit("trusted", None)
    return expected


def restored_since(unit: Unit, record: Record) -> bool:
    return record.changed_at <= int(unit.entry(_LAST_RESTORE) or 0)
