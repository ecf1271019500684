"""Audits denials. In a flood, only each grant's first of a kind and every doubling are written, with a count."""

from sendlatch.errors import DenialReason, Denied
from sendlatch_sidecar.core.commands import AuditDenials, Consume, Settled
from sendlatch_sidecar.core.finding import find
from sendlatch_sidecar.core.principal import READERS
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.spans import MINUTE
from sendlatch_sidecar.core.unit import Unit

_DENIALS_A_MINUTE = 20


def audit(unit: Unit, command: Consume, record: Record | None, denied: Denied) -> None:
    """A denial that gets no event is counted with its grant, or for an unknown grant with its caller."""
    name, minute, reason = f"denials:{unit.by.name}", unit.now // MINUTE, denied.reason
    callers = unit.counter(name)
    count = callers.minutes.get(minute, 0) + 1
    callers.minutes.clear()
    callers.minutes[minute] = count

    first = record is not None and reason.value not in record.denials
    unaudited = callers.total if record is None else record.unaudited_denials
    if written := first or count <= _DENIALS_A_MINUTE or count.bit_count() == 1:
        changed, candidate = list(denied.changed_fields), command.fingerprint if reason is DenialReason.CHANGED else ""
        unit.audit("denied", record, reason=reason.name, changed=changed, coalesced=unaudited, candidate=candidate)
    if record is None:
        callers.total = 0 if written else unaudited + 1
    else:
        if first:
            record.denials.append(reason.value)
        unwritten = (0, 0, "") if written else (unaudited + 1, reason.value, unit.by.name)
        record.unaudited_denials, record.last_denial, record.last_denied = unwritten
        unit.changes.grants[record.id] = record
    unit.save_counter(name, callers)


def audit_the_rest(unit: Unit, command: AuditDenials) -> Settled:
    record = find(unit, command.grant_id, *READERS)
    if unaudited := record.unaudited_denials:
        record.unaudited_denials = 0
        unit.save(
            record,
            "denied",
            by=record.last_denied,
            reason=DenialReason(record.last_denial).name,
            coalesced=unaudited - 1,
        )
    return Settled(record)
