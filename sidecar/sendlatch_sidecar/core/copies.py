"""Keeps track of the grants that could give someone the same email twice. It changes no grant."""

from collections.abc import Iterable, Iterator

from sendlatch.errors import Invalid, quoted
from sendlatch_sidecar.core.commands import Draft, Retry
from sendlatch_sidecar.core.finding import find, is_damaged, last_edit, whose
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.states import may_arrive
from sendlatch_sidecar.core.unit import Unit

# Before a grant's id in a delivery's entry: that edit took the recipient out.
_LEFT_OUT = b"-"


def _linked(unit: Unit, latest: str, link: str) -> Iterator[str]:
    """The ids in a list of grants, from the one in the entry `latest` back."""
    earlier = unit.entry(latest)
    while earlier:
        yield earlier.decode()
        earlier = unit.entry(f"{link}:{earlier.decode()}")


# Copies of the same email


def copies_entry(digest_as_seen: str) -> str:
    return f"copies:{digest_as_seen}"


def _copies_that_may_arrive(unit: Unit, digest_as_seen: str) -> Iterator[str]:
    for copy_id in _linked(unit, copies_entry(digest_as_seen), "copy-before"):
        if is_damaged(unit, copy_id) or may_arrive(find(unit, copy_id)):
            yield copy_id


def join_copies(unit: Unit, draft: Draft, replacing: Record | None) -> bool:
    """Adds the draft to the list of grants for the same email, and says whether one of them may reach its recipients.

    The list is linked from the latest back. Those that ended unsent drop out, so none is passed over twice.
    """
    copies = _copies_that_may_arrive(unit, draft.digest_as_seen)
    earlier = next((copy for copy in copies if not (replacing and replacing.id == copy)), None)
    if earlier:
        unit.changes.entries[f"copy-before:{draft.record.id}"] = earlier.encode()
    unit.changes.entries[copies_entry(draft.digest_as_seen)] = draft.record.id.encode()
    return bool(earlier)


def _copy_since(unit: Unit, record: Record, digest_as_seen: str) -> str | None:
    """A copy that may arrive, other than the one that there was at the time, of which its reviewers were warned."""
    other = next(_copies_that_may_arrive(unit, digest_as_seen), None)
    return other if other and other.encode() != unit.entry(f"copy-before:{record.id}") else None


# Redrafts of the same draft


def _redrafts_entry(first: str) -> str:
    return f"redrafts:{first}"


def _first_draft(unit: Unit, record: Record) -> str:
    """The id of the draft that it comes from, through any number of redrafts."""
    if not record.revises:
        return record.id
    return (unit.entry(f"first-draft:{record.revises}") or b"").decode() or record.revises


def _redraft_that_may_arrive(unit: Unit, record: Record) -> str | None:
    """All the redrafts that come from the record's first draft are in a list, kept as that of copies is."""
    for redraft_id in _linked(unit, _redrafts_entry(_first_draft(unit, record)), "redraft-before"):
        if is_damaged(unit, redraft_id) or may_arrive(last_edit(unit, find(unit, redraft_id))):
            return redraft_id
    return None


def join_redrafts(unit: Unit, redraft: Record, earlier: Record) -> str | None:
    """Adds a redraft of `earlier` to their list, and gives another in it that may reach its recipients."""
    first = _first_draft(unit, earlier)
    if other := _redraft_that_may_arrive(unit, earlier):
        unit.changes.entries[f"redraft-before:{redraft.id}"] = other.encode()
    unit.changes.entries[f"first-draft:{earlier.id}"] = first.encode()
    unit.changes.entries[_redrafts_entry(first)] = redraft.id.encode()
    return other


# Deliveries of the same message to the same recipient


def named_by(unit: Unit, entries: Iterable[str]) -> dict[str, str]:
    return {entry: value.removeprefix(_LEFT_OUT).decode() for entry in entries if (value := unit.entry(entry))}


def carriers_of(unit: Unit, entries: Iterable[str]) -> dict[str, Record]:
    """By entry, the grant that it names, or that grant's last edit."""
    named = named_by(unit, entries)
    found = {grant_id: last_edit(unit, find(unit, grant_id)) for grant_id in dict.fromkeys(named.values())}
    return {entry: found[grant_id] for entry, grant_id in named.items()}


def is_left_out(unit: Unit, entry: str) -> bool:
    return (unit.entry(entry) or b"").startswith(_LEFT_OUT)


def _still_going(unit: Unit, entries: Iterable[str]) -> dict[str, Record]:
    """By entry, the grant that has sent the message to its recipient, or still may."""
    carriers = carriers_of(unit, (entry for entry in entries if not is_left_out(unit, entry)))
    return {entry: record for entry, record in carriers.items() if may_arrive(record)}


def move_deliveries(unit: Unit, edit: Draft, original: Record, record: Record) -> None:
    """A retry of a submitted message sends nothing more to those whom an edit adds, or takes out."""
    delivering = _still_going(unit, [*edit.deliveries.values(), *edit.left_out])
    others = {entry: other.id for entry, other in delivering.items() if other.id not in (original.id, record.id)}
    for address, entry in edit.deliveries.items():
        if entry in others:
            raise Invalid(f"{quoted(address)} gets this message by grant {others[entry]}. Leave them out of this one.")
        unit.changes.entries[entry] = record.id.encode()
    for entry in edit.left_out:
        if entry not in others:
            unit.changes.entries[entry] = _LEFT_OUT + record.id.encode()


# Retries of a grant that failed


def going_another_way(unit: Unit, record: Record, command: Retry) -> str | None:
    """In words, what else has carried its email since, or still may."""
    if record.revised_by:
        return f"The agent has redrafted it, as grant {record.revised_by}."
    if record.revises and (redraft := _redraft_that_may_arrive(unit, record)):
        return f"The agent has another redraft of the same email, grant {redraft}."
    if other := _copy_since(unit, record, command.digest_as_seen):
        return f"The same email was requested again, {whose(unit, other)}."
    for carrier in _still_going(unit, command.deliveries).values():
        return f"The same message was submitted again for some of its recipients, as grant {carrier.id}."
    if command.mailed_since:
        return "The same email has been sent since."
    return None


def rejoin(unit: Unit, record: Record, command: Retry) -> None:
    for entry in (copies_entry(command.digest_as_seen), *command.deliveries):
        unit.changes.entries[entry] = record.id.encode()
    if record.revises:
        unit.changes.entries[_redrafts_entry(_first_draft(unit, record))] = record.id.encode()
