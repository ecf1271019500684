"""How much one actor may leave waiting, and may store."""

from sendlatch_sidecar.core.keys import pending_entry, stored_entry
from sendlatch_sidecar.core.plurals import plural
from sendlatch_sidecar.core.terms import OverQuota
from sendlatch_sidecar.core.unit import Unit


def need_room_to_wait(unit: Unit, actor: str) -> None:
    if unit.counter(pending_entry(actor)).total >= (limit := unit.facts.limits.pending):
        raise OverQuota(f"{actor} has {plural(limit, 'request')} waiting already (limits.pending).")


def charge(unit: Unit, actor: str, size: int) -> None:
    hourly = unit.facts.limits.stored_bytes_per_hour
    if not unit.spend(stored_entry(actor), size, hourly):
        raise OverQuota(f"{actor} may store {hourly:d} bytes an hour (limits.stored_bytes_per_hour).")
