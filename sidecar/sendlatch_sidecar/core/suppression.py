"""The suppression list: the addresses and domains that a tenant never mails. docs/suppression.md is its manual.

1. No grant is made live, voted for or claimed while one of its recipients is covered, whatever policy says.
2. A domain covers its subdomains, and an address its +tags. An address with a tag covers only itself.
3. Only a reviewer of every actor removes an entry, changes one, or adds a domain.
4. An entry is named by a digest, so it works without its address, and events hold no address.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from sendlatch._message import bounces
from sendlatch.errors import DenialReason, Denied, Forbidden, Invalid, SendlatchError, Stale, quoted
from sendlatch.v1 import suppression_pb2 as pb
from sendlatch.v1.suppression_pb2 import Suppression
from sendlatch_sidecar.core import commands as c
from sendlatch_sidecar.core import masking
from sendlatch_sidecar.core.addressing import mailbox_of
from sendlatch_sidecar.core.principal import SYSTEM, Role
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.states import (
    APPROVED,
    CONSUMED,
    FAILED,
    REJECTED,
    UNCERTAIN,
    duplicate_until,
    possibly_sent,
)
from sendlatch_sidecar.core.terms import OverQuota
from sendlatch_sidecar.core.unit import Unit

#: Starts the name of every entry of the list. The value is a serialized Suppression, or empty once it is removed.
PREFIX = "suppressed:"
#: Sorts after every one of those names.
END = f"{PREFIX}~"
#: Stands where a grant or an event names the rule that rejected an email.
RULE = "sendlatch:suppression"
#: Of a domain on the list. It bounds how many entries one recipient makes the writer read.
MAX_LABELS = 6
MAX_NOTE_BYTES = 500
_MAX_NAMED = 3
_MAX_DIGESTS_IN_EVENT = 10

#: By recipient, the name of an entry that covers them.
Covered = Mapping[str, str]


class RecipientsUnread(SendlatchError):
    """The record names only its first recipients. The gate must read them all, and repeat the command with them."""


# Names


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def entry_name(listed: str) -> str:
    """For an address or a domain. The name for an address with a tag starts with the name for it without."""
    if "@" not in listed:
        return PREFIX + _digest(listed)
    mailbox, address = mailbox_of(listed), listed.lower()
    return PREFIX + _digest(mailbox) + ("" if address == mailbox else f"+{_digest(address)[:16]}")


@lru_cache(4096)
def _domain_names(domain: str) -> tuple[str, ...]:
    labels = domain.rsplit(".", MAX_LABELS)[-MAX_LABELS:]
    return tuple(entry_name(".".join(labels[first:])) for first in range(len(labels) - 1))


@lru_cache(4096)  # A Request, its Approve and its Consume often follow closely.
def names_covering(listed: str) -> tuple[str, ...]:
    """Of every entry that would cover this address or domain, the narrowest first."""
    _, at, domain = listed.rpartition("@")
    if not at:
        return _domain_names(domain)
    exact = entry_name(listed)
    untagged, tagged, _ = exact.partition("+")
    return (exact, untagged, *_domain_names(domain)) if tagged else (exact, *_domain_names(domain))


def names_for(recipients: Iterable[str]) -> dict[str, tuple[str, ...]]:
    return {address: names_covering(address) for address in recipients}


def all_names(recipients: c.Recipients | None) -> list[str]:
    return [name for names in (recipients or {}).values() for name in names]


def in_summary(record: Record) -> Sequence[str] | None:
    """All of a grant's recipients, unless they are more than its record names."""
    summary = record.summary
    return summary.recipients if len(summary.recipients) >= summary.recipient_count else None


# Checking an email


def covered_among(recipients: c.Recipients, found: Mapping[str, bytes]) -> Covered:
    if not found:
        return {}
    first = {address: next(filter(found.get, names), None) for address, names in recipients.items()}
    return {address: name for address, name in first.items() if name}


def in_words(covered: Covered) -> str:
    named = [
        address if entry_name(address).startswith(name) else f"{address} (by its domain)"
        for address, name in list(covered.items())[:_MAX_NAMED]
    ]
    more = f" and {len(covered) - len(named)} more" if len(covered) > len(named) else ""
    return f"{', '.join(named)}{more} {'is' if len(covered) == 1 else 'are'} on the suppression list."


def _recipients(unit: Unit, record: Record) -> c.Recipients:
    command = unit.command
    if isinstance(command, c.WithDraft) and command.draft.record.fingerprint == record.fingerprint:
        return command.draft.recipients
    if command.recipients is not None:
        return command.recipients
    if (few := in_summary(record)) is None:
        raise RecipientsUnread(f"The recipients of grant {record.id} have not been read.")
    return names_for(few)


def _covered(unit: Unit, record: Record) -> Covered:
    recipients = _recipients(unit, record)
    return covered_among(recipients, unit.facts.entries_among(all_names(recipients)))


def overrule(unit: Unit, record: Record, verdict: c.Verdict) -> c.Verdict:
    """The verdict on a new grant: policy's own, unless the list rejects it."""
    if verdict.denied_by or not (covered := _covered(unit, record)):
        return verdict
    record.suppressed_by.extend(sorted(set(covered.values())))
    return verdict._replace(denied_by=RULE, allowed_by=(), reason=in_words(covered))


def found_until(unit: Unit, record: Record) -> int:
    """As `duplicate_until`, but zero, which frees its key too, if only an entry that is now gone kept it unsent."""
    if record.suppressed_by and record.state in (REJECTED, FAILED) and not (record.revoked or possibly_sent(record)):
        found = unit.facts.entries_among(record.suppressed_by)
        if not all(map(found.get, record.suppressed_by)):
            return 0
    return duplicate_until(record)


def need_none(unit: Unit, record: Record, wanted: str) -> None:
    """For a reviewer's yes. The grant is left as it is, so that they can edit it, or take the entry off."""
    if covered := _covered(unit, record):
        raise Stale(f"Grant {record.id} cannot be {wanted}: {in_words(covered)}", record.id)
    del record.suppressed_by[:]


def stop_if_covered(unit: Unit, record: Record) -> None:
    """Ends an approved grant at the moment when it could be claimed. Until then its entry may yet be removed."""
    command = unit.command
    if not (isinstance(command, c.Consume) and record.state == APPROVED and command.fingerprint == record.fingerprint):
        return
    if unit.now < record.not_before or record.send != unit.by.mailer or not unit.clock_is_good(record):
        return
    if covered := _covered(unit, record):
        record.rule, record.reason = RULE, in_words(covered)
        record.suppressed_by[:] = sorted(set(covered.values()))
        said = {"reason": "A recipient is on the suppression list.", **_audited(record.suppressed_by)}
        unit.move(record, REJECTED, "rejected", by=SYSTEM.name, rule=RULE, **said)


def deny_if_covered(unit: Unit, record: Record) -> None:
    """Also a claim that is out already. That grant keeps its state, since its email may have gone."""
    if record.state == REJECTED and record.suppressed_by:
        why = record.reason
    elif record.state in (CONSUMED, UNCERTAIN) and (covered := _covered(unit, record)):
        why = in_words(covered)
    else:
        return
    doubt = " It was handed over before that, and may have been sent." if possibly_sent(record) else ""
    raise Denied(DenialReason.SUPPRESSED, why + doubt)


# Changing the list


def _audited(names: Sequence[str], limit: int = _MAX_DIGESTS_IN_EVENT) -> dict[str, object]:
    digests = sorted(name.removeprefix(PREFIX) for name in names)
    if len(digests) <= limit:
        return {"entries": digests}
    return {"entries_sha256": hashlib.sha256(" ".join(digests).encode()).hexdigest()}


def _put(unit: Unit, listed: Mapping[str, str], entry: Suppression, record: Record | None = None) -> None:
    """`listed` has the addresses and domains, by name."""
    if not listed:
        return
    entry.added_by = unit.by.label
    entry.create_time.FromMicroseconds(unit.now)
    for name, entry.address in listed.items():
        unit.changes.entries[name] = entry.SerializeToString()
    source = pb.SuppressionSource.Name(entry.source).removeprefix("SUPPRESSION_SOURCE_")
    unit.audit("suppressed", record, source=source, count=len(listed), **_audited(list(listed)))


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
    recipients = {address.lower(): address for address in _recipients(unit, record)}
    for named in command.unknown_recipients:
        if named.lower() not in recipients:
            raise Invalid(f"unknown_recipients: {quoted(named)} is not a recipient of grant {record.id}.")
    unknown = command.unknown_recipients or bounces.unknown_in(command.detail, recipients.values())
    listed = {entry_name(address): address.lower() for address in unknown}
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
        unit.audit("unsuppressed", None, count=len(there), **_audited(there, len(there)))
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
