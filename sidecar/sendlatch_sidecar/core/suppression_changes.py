"""Changes the suppression list. Only a reviewer of every actor removes an entry, changes one, or adds a domain."""

from collections.abc import Mapping

from sendlatch._message import bounces
from sendlatch.errors import Forbidden, Invalid, quoted
from sendlatch.v1 import suppression_pb2 as pb
from sendlatch.v1.suppression_pb2 import Suppression
from sendlatch_sidecar.core import commands as c
from sendlatch_sidecar.core import masking
from sendlatch_sidecar.core.addressing import spelling_of
from sendlatch_sidecar.core.principal import Role
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.suppression import ADDITIONS, additions, audited, entry_name, recipients_of
from sendlatch_sidecar.core.terms import OverQuota
from sendlatch_sidecar.core.unit import Unit

MAX_NOTE_BYTES = 500


def _put(unit: Unit, listed: Mapping[str, str], entry: Suppression, record: Record | None = None) -> None:
    """`listed` has the addresses and domains, by name."""
    if not listed:
        return
    unit.changes.entries[ADDITIONS] = b"%d" % (additions(unit) + 1)
    entry.added_by = unit.by.label
    entry.create_time.FromMicroseconds(unit.now)
    for name, entry.address in listed.items():
        unit.changes.entries[name] = entry.SerializeToString()
    source = pb.SuppressionSource.Name(entry.source).removeprefix("SUPPRESSION_SOURCE_")
    unit.audit("suppressed", record, source=source, count=len(listed), **audited(list(listed)))


def add(unit: Unit, command: c.Suppress) -> int:
    """Gives how many were new. It works whatever the clock says, since it only takes a right away."""
    by, tenant, listed = unit.by, command.tenant, command.listed
    trusted = by.sees_all(tenant, Role.REVIEWER)
    if not trusted:
        if domain := next((one for one in listed.values() if "@" not in one), None):
            raise Forbidden(f"{domain} is a whole domain, which only a reviewer of every actor may suppress.")
        # Those that are there already count too, or the quota would tell which they are.
        hourly = unit.facts.limits.suppressions_per_hour
        if not unit.spend(f"suppressions:{by.name}", len(listed), hourly):
            raise OverQuota(f"{by.label} may suppress {hourly} addresses an hour (limits.suppressions_per_hour).")
    found = unit.facts.entries_among(listed)
    new = {name: one for name, one in listed.items() if not found.get(name)}
    # Or someone who asked to be left alone would be taken off as a bounce that has mended.
    bounced = {name: listed[name] for name, value in found.items() if trusted and _is_bounce(value)}
    source = pb.SUPPRESSION_SOURCE_REVIEWER if by.actors_in(tenant, Role.REVIEWER) else pb.SUPPRESSION_SOURCE_AGENT
    _put(unit, new | bounced, Suppression(source=source, note=command.note))
    return len(new if by.sees_all(tenant) else listed)


def _is_bounce(stored: bytes) -> bool:
    entry = Suppression.FromString(stored)
    return entry.source == pb.SUPPRESSION_SOURCE_BOUNCE and not entry.erased


def add_bounced(unit: Unit, record: Record, command: c.Report) -> None:
    """For a grant that a refusal has just failed."""
    if record.purged:
        return  # Its people have been erased, and must not come back.
    recipients = {address.lower(): address for address in recipients_of(unit, record)}
    for named in command.unknown_recipients:
        if named.lower() not in recipients:
            raise Invalid(f"unknown_recipients: {quoted(named)} is not a recipient of grant {record.id}.")
    unknown = command.unknown_recipients or bounces.unknown_in(command.detail, recipients.values())
    # The curl of an apostrophe may be all that was wrong, and its entry would stop the right address too.
    listed = {entry_name(one): one.lower() for one in unknown if spelling_of(one) == one.lower()}
    record.suppressed_by[:] = sorted(listed)
    found = unit.facts.entries_among(listed)
    note = masking.lasting(command.detail, record).encode()[:MAX_NOTE_BYTES].decode(errors="ignore")
    entry = Suppression(source=pb.SUPPRESSION_SOURCE_BOUNCE, note=note, grant_id=record.id)
    _put(unit, {name: address for name, address in listed.items() if not found.get(name)}, entry, record)


def remove(unit: Unit, command: c.Unsuppress) -> int:
    """Gives how many were there."""
    unit.by.require_all(command.tenant, "Taking someone off the suppression list", Role.REVIEWER)
    if there := [name for name, value in unit.facts.entries_among(command.names).items() if value]:
        unit.changes.entries.update(dict.fromkeys(there, b""))
        unit.audit("unsuppressed", None, count=len(there), **audited(there, len(there)))
    return len(there)


def erase(unit: Unit, command: c.EraseSuppressions) -> int:
    """Leaves only the digest of each entry, which still suppresses. Gives how many had more than that."""
    erased, found = [], unit.facts.entries_among([*command.names, *command.adding])
    missing = {name: "" for name in command.adding if not found.get(name)}
    _put(unit, missing, Suppression(erased=True, source=pb.SUPPRESSION_SOURCE_REVIEWER))
    for name, stored in found.items():
        if stored and not (entry := Suppression.FromString(stored)).erased:
            bare = Suppression(erased=True, source=entry.source, added_by=entry.added_by, create_time=entry.create_time)
            unit.changes.entries[name] = bare.SerializeToString()
            erased.append(name)
    if erased:
        unit.audit("suppression_erased", None, count=len(erased))
    return len(erased)
