"""Finds a grant for the rules, as it is now."""

from sendlatch.errors import NotFound, quoted
from sendlatch_sidecar.core.circumstances import current
from sendlatch_sidecar.core.damage import Damaged
from sendlatch_sidecar.core.principal import Role
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.unit import Unit


def no_such_grant(grant_id: str) -> NotFound:
    return NotFound(f"There is no grant {quoted(grant_id)} that this token may see.")


def find(unit: Unit, grant_id: str, *roles: Role) -> Record:
    record = current(unit, grant_id, *roles)
    if record is None:
        # Someone who may read it is told why not. Anyone else learns nothing of it.
        if (seen := unit.load(grant_id)) and unit.by.reaches(seen, Role.VIEWER):
            unit.by.require_decider(seen.tenant, seen.actor)
        raise no_such_grant(grant_id)
    return record


def last_edit(unit: Unit, record: Record) -> Record:
    while record.superseded_by:
        record = find(unit, record.superseded_by)
    return record


def whose(unit: Unit, grant_id: str) -> str:
    """Names a grant that may be any actor's, unless the caller may not know of it."""
    record = None if is_damaged(unit, grant_id) else unit.load(grant_id)
    known = unit.by.reaches(record) if record else unit.by.sees_all(unit.command.tenant)
    return f"as grant {grant_id}" if known else "by an agent outside your reach"


def is_damaged(unit: Unit, grant_id: str) -> bool:
    """Whether it, or an edit of it, cannot be read. Nothing then says that it was not sent."""
    while grant_id:
        try:
            record = unit.load(grant_id)
        except Damaged:
            return True
        if record is None:
            return True
        grant_id = record.superseded_by
    return False
