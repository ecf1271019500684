"""Takes an email out of its grant, for retention or to erase a person. docs/privacy.md is the manual.

1. An erased grant has ended or is revoked, so it is never claimed again. Its state stays true: a claim that is out
   may still be reported, and an uncertain send resolved.
2. It takes no more free text, since what is said of it later may quote it (`Unit.save`).
3. Its fingerprint and a digest of its key stay, so a repeat of its request finds it.
"""

from sendlatch_sidecar.core import caps
from sendlatch_sidecar.core import commands as c
from sendlatch_sidecar.core.finding import find
from sendlatch_sidecar.core.keys import erased_entry
from sendlatch_sidecar.core.masking import lasting, without_addresses
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.states import ENDED
from sendlatch_sidecar.core.unit import Unit

REVOKED_BECAUSE = "A person in it is being erased."


def _remove_content(unit: Unit, record: Record) -> None:
    record.purged = True
    record.note, record.reason = "", lasting(record.reason, record)
    record.ClearField("summary")
    caps.forget_people(unit, record)
    if record.marker:
        record.message_id = ""  # A program chose it, and some put an address in it.
    record.context_count = record.context_size = 0
    for flag in record.flags:
        flag.detail = ""
    unit.changes.purged = record.id


def purge(unit: Unit, command: c.Purge) -> c.Settled:
    record = find(unit, command.grant_id)
    if record.state in ENDED and not record.purged and unit.now - record.changed_at >= command.age:
        _remove_content(unit, record)
        unit.save(record, "purged", **command.digests)
    return c.Settled(record)


def erase(unit: Unit, record: Record, command: c.Erase) -> c.Settled:
    assert record.revoked or record.state in ENDED
    if record.erased:
        return c.Settled(record, duplicate=True)
    _remove_content(unit, record)
    record.erased, record.held = True, ""
    if (task := without_addresses(record.task)) != record.task:
        record.task, unit.changes.renamed = task, record.id
    unit.save(record, "erased", **command.digests)
    return c.Settled(record)


def erase_keys(unit: Unit, command: c.EraseKeys) -> None:
    for name, grant_id in unit.facts.entries_among(command.names).items():
        if grant_id:
            unit.changes.entries[erased_entry(name)] = grant_id
            unit.changes.dropped += (name,)
