"""Finds the grant that a request has made before, so that asking again never makes a second."""

from typing import NamedTuple

from sendlatch.errors import Conflict, quoted
from sendlatch_sidecar.core import quotas, schedule, suppression
from sendlatch_sidecar.core.commands import Draft, Settled
from sendlatch_sidecar.core.copies import carriers_of, is_left_out, named_by
from sendlatch_sidecar.core.finding import find, is_damaged, last_edit
from sendlatch_sidecar.core.keys import erased_entry, key_entry, merged_entry
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.states import ENDED, FAILED, REVOKED, may_arrive, possibly_sent
from sendlatch_sidecar.core.unit import Unit

# About what the entries of one more key take.
_KEY_BYTES = 1024


class Earlier(NamedTuple):
    #: None if the request is a new one.
    record: Record | None
    #: The id that its key is bound to.
    keyed: bytes | None
    #: A reviewer has just revoked the same email.
    overruling: bool
    #: A grant for the same email cannot be read.
    damaged: bool


def find_earlier(unit: Unit, draft: Draft, replacing: Record | None, damaged: bool) -> Earlier:
    """It raises if the draft is at odds with the grant that it finds."""
    new = draft.record
    key = key_entry(new.actor, draft.key)
    if new.revises and not replacing:
        new.revises = last_edit(unit, find(unit, new.revises)).id

    keyed = unit.entry(key) or unit.entry(erased_entry(key)) if key else None
    damaged |= keyed is not None and is_damaged(unit, keyed.decode())
    record = find(unit, keyed.decode()) if keyed and not damaged else None
    if record and not suppression.found_until(unit, last_edit(unit, record)):
        record = None
    if record and record.fingerprint != new.fingerprint:
        raise Conflict(f"The key {quoted(draft.key)} was used for another email, grant {record.id}.", record.id)

    overruling = False
    if record is None and (draft.merge or not key):
        for same_id in unit.facts.duplicates(new.fingerprint):
            if is_damaged(unit, same_id):
                damaged = True
                continue
            same = find(unit, same_id)
            last = last_edit(unit, same)
            if key and _passes_over(draft, last):
                overruling |= last.revoked_by_reviewer
                continue
            if unit.now < suppression.found_until(unit, last) and _joins(draft, replacing, same, last):
                if same.send_at == new.send_at:
                    record = same
                    break
                record = record or (same if schedule.bars_another_time(unit, last) else None)
                overruling |= last.revoked_by_reviewer

    if record:
        if record.send != new.send:
            raise Conflict(f"This email is already grant {record.id}, with send={record.send}.", record.id)
        schedule.need_same_time(record, new)
    return Earlier(record, keyed, overruling, damaged)


def _joins(draft: Draft, replacing: Record | None, same: Record, last: Record) -> bool:
    """Whether the draft is a repeat of `same`, a grant for the same email, whose last edit is `last`."""
    if replacing:
        # An edit must not become a second copy, and must not be lost to a grant that will never send it.
        denied_before = bool(draft.verdict.denied_by or same.suppressed_by) and same.supersedes == replacing.id
        return denied_before or (may_arrive(same) and same is last)
    # A redraft may bring back an earlier wording, or the same one with an answer to the feedback in its note.
    revises = draft.record.revises
    return not (revises and last.changes_requested and same.revises != revises)


def _passes_over(draft: Draft, earlier: Record) -> bool:
    """Only for a draft with a key, which is what makes a repeat of this request find the grant that it makes."""
    if draft.review:
        return earlier.state in ENDED
    return draft.retry and earlier.state in (FAILED, REVOKED) and not possibly_sent(earlier)


def bind_key(unit: Unit, draft: Draft, earlier: Earlier, record: Record) -> None:
    if draft.key and earlier.keyed != record.id.encode():
        key = key_entry(draft.record.actor, draft.key)
        if earlier.record:
            quotas.charge(unit, draft.record.actor, _KEY_BYTES)
            unit.changes.entries[merged_entry(key)] = record.id.encode()
        unit.changes.entries[key] = record.id.encode()


def find_carriers(unit: Unit, draft: Draft) -> tuple[Settled | None, bool]:
    """For a submitted message: the answer if it has grants already, or else whether one of them is damaged."""
    named = named_by(unit, [draft.envelope, *draft.deliveries.values()])
    damaged = {grant_id for grant_id in set(named.values()) if is_damaged(unit, grant_id)}
    carriers = carriers_of(unit, (entry for entry, grant_id in named.items() if grant_id not in damaged))
    going = {entry for entry, record in carriers.items() if may_arrive(record)}
    if covered := {address: carriers[entry] for address, entry in draft.deliveries.items() if entry in going}:
        left_out = [address for address in covered if is_left_out(unit, draft.deliveries[address])]
        return Settled(next(iter(covered.values())), duplicate=True, covered=covered, left_out=left_out), False
    # A refusal holds for the same envelope only, since one recipient may have been the cause.
    if (earlier := carriers.get(draft.envelope)) and suppression.found_until(unit, earlier):
        return Settled(earlier, duplicate=True), False
    return None, bool(damaged)
