"""The suppression list: the addresses and domains that a tenant never mails. docs/suppression.md is its manual.

1. No grant is made live, voted for or claimed while one of its recipients is covered, whatever policy says.
2. A domain covers its subdomains, and an address its +tags. An address with a tag covers only itself.
3. An entry is named by a digest, so it works without its address, and events hold no address.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from sendlatch.errors import DenialReason, Denied, SendlatchError, Stale
from sendlatch_sidecar.core import commands as c
from sendlatch_sidecar.core.addressing import mailbox_of, spelling_of
from sendlatch_sidecar.core.principal import SYSTEM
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
from sendlatch_sidecar.core.unit import Unit

#: Starts the name of every entry of the list. The value is a serialized Suppression, or empty once it is removed.
PREFIX = "suppressed:"
#: Sorts after every one of those names.
END = f"{PREFIX}~"
#: The name of a number that goes up whenever the list gains entries.
ADDITIONS = "suppression-additions"
#: Stands where a grant or an event names the rule that rejected an email.
RULE = "sendlatch:suppression"
#: Of a domain on the list. It bounds how many entries one recipient makes the writer read.
MAX_LABELS = 6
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
    mailbox, address = mailbox_of(listed), spelling_of(listed)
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


def audited(names: Sequence[str], limit: int = _MAX_DIGESTS_IN_EVENT) -> dict[str, object]:
    digests = sorted(name.removeprefix(PREFIX) for name in names)
    if len(digests) <= limit:
        return {"entries": digests}
    return {"entries_sha256": hashlib.sha256(" ".join(digests).encode()).hexdigest()}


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


def recipients_of(unit: Unit, record: Record) -> c.Recipients:
    command = unit.command
    if isinstance(command, c.WithDraft) and command.draft.record.fingerprint == record.fingerprint:
        return command.draft.recipients
    if command.recipients is not None:
        return command.recipients
    if (few := in_summary(record)) is None:
        raise RecipientsUnread(f"The recipients of grant {record.id} have not been read.")
    return names_for(few)


def additions(unit: Unit) -> int:
    return int(unit.entry(ADDITIONS) or 0)


def _is_still_clear(unit: Unit, record: Record) -> bool:
    """A grant's recipients never change, so they are looked up again only if the list has gained an entry."""
    return additions(unit) == record.clear_after_additions


def _covered(unit: Unit, record: Record) -> Covered:
    if _is_still_clear(unit, record):
        return {}
    recipients = recipients_of(unit, record)
    if not (covered := covered_among(recipients, unit.facts.entries_among(all_names(recipients)))):
        record.clear_after_additions = additions(unit)
    return covered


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
    if not isinstance(command, c.Consume) or _is_still_clear(unit, record):  # As nearly every grant is.
        return
    if record.state != APPROVED or command.fingerprint != record.fingerprint:
        return
    if unit.now < record.not_before or record.send != unit.by.mailer or not unit.clock_is_good(record):
        return
    if covered := _covered(unit, record):
        record.rule, record.reason = RULE, in_words(covered)
        record.suppressed_by[:] = sorted(set(covered.values()))
        said = {"reason": "A recipient is on the suppression list.", **audited(record.suppressed_by)}
        unit.move(record, REJECTED, "rejected", by=SYSTEM.name, rule=RULE, **said)


def deny_if_covered(unit: Unit, record: Record) -> None:
    """Also a claim that is out already. That grant keeps its state, since its email may have gone."""
    if record.state == REJECTED and record.suppressed_by:
        why = f"{record.reason} If that has changed since, request the email again."
    elif record.state in (CONSUMED, UNCERTAIN) and (covered := _covered(unit, record)):
        why = in_words(covered)
    else:
        return
    doubt = " It was handed over before that, and may have been sent." if possibly_sent(record) else ""
    raise Denied(DenialReason.SUPPRESSED, why + doubt)
