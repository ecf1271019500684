"""The dates in a page's address, read in the browser's time zone, which zone.js puts there."""

from datetime import UTC, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from sendlatch._wire.periods import period
from sendlatch.errors import Invalid, quoted
from sendlatch.v1.gate_pb2 import Period
from sendlatch_sidecar.frontends.web.exchange import Exchange


def typed(exchange: Exchange, *more: str) -> dict[str, str]:
    """The fields of the form, to fill it in again and to make links with."""
    return {name: exchange.query(name).strip() for name in ("since", "until", "zone", *more)}


def read(fields: dict[str, str]) -> tuple[Period | None, tzinfo]:
    try:
        zone = ZoneInfo(fields["zone"]) if fields["zone"] else UTC
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise Invalid(f"The time zone {quoted(fields['zone'])} is not known.") from None
    return period(fields["since"], fields["until"], zone), zone
