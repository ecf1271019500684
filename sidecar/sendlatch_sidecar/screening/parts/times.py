"""An event's times and repeats in words. A time stays in the zone that it was written in."""

from functools import lru_cache
from typing import Any

from icalendar import vDDDTypes, vRecur
from icalendar.timezone import tzp

#: For each zone that a file defines, its offsets from UTC, such as +0100.
Zones = dict[str, set[str]]

ZONE_PROPERTIES = {"DTSTART", "RRULE", "RDATE", "TZOFFSETFROM", "TZNAME", "TZURL", "X-LIC-LOCATION", "X-TZINFO"}
_UNITS = {"SECONDLY": "second", "MINUTELY": "minute", "HOURLY": "hour", "DAILY": "day", "WEEKLY": "week"}
_UNITS |= {"MONTHLY": "month", "YEARLY": "year"}
_DAYS = {"MO": "Mon", "TU": "Tue", "WE": "Wed", "TH": "Thu", "FR": "Fri", "SA": "Sat", "SU": "Sun"}
_MAX_VALUE = 20_000


def in_words(value: str, zone: str, zones: Zones) -> str:
    """Of dates, times, periods or a duration. Raises `ValueError` where programs could differ."""
    if len(value) > _MAX_VALUE or len(zone) > 200:
        raise ValueError("it is too long")
    periods = (period.split("/") for period in value.strip().split(","))
    return "; ".join(" to ".join(_one(end, zone, zones) for end in period) for period in periods)


def _one(value: str, zone: str, zones: Zones) -> str:
    try:
        moment: Any = vDDDTypes.from_ical(value)
    except OverflowError as error:
        raise ValueError(error) from None
    if hasattr(moment, "total_seconds"):
        minutes = abs(moment.total_seconds()) / 60
        length = f"{minutes / 60:g} h" if minutes >= 60 and not minutes % 30 else f"{minutes:g} min"
        return f"{length} before" if value.startswith("-") else length
    if not hasattr(moment, "year") or len(value.removesuffix("Z")) not in (8, 15):
        raise ValueError("it is not a date")
    if not hasattr(moment, "hour"):
        return f"{moment:%a %d %b %Y}"
    clock = f"{moment:%a %d %b %Y, %H:%M}"
    if value.endswith("Z"):
        if zone not in ("", "UTC", "Etc/UTC", "GMT"):
            raise ValueError("it is in both UTC and another zone")
        return f"{clock} UTC"
    if not zone:
        return f"{clock} in each reader's own time zone"
    offsets = sorted(zones.get(zone, ()))
    if known := _known(zone):
        offset = f"{moment.replace(tzinfo=known):%z}"
        # Google goes by a zone's name, and Outlook by the file's definition of it.
        if offsets and offset not in offsets:
            raise ValueError(f"the file gives {zone} another offset than its real one, {offset}")
        offsets = [offset]
    if not 0 < len(offsets) <= 4:
        raise ValueError(f"the time zone {zone} is not known, or not clearly defined")
    return f"{clock} {zone} ({' or '.join(f'UTC{offset[:3]}:{offset[3:5]}' for offset in offsets)})"


@lru_cache(256)
def _known(zone: str) -> Any:
    try:
        return tzp.timezone(zone)
    except (OSError, ValueError, TypeError):  # The name is looked up as a file, and as a package.
        return None


def rule_in_words(value: str) -> str:
    names = [pair.partition("=")[0].upper() for pair in value.split(";") if pair]
    rule: dict[str, list[Any]] = dict(vRecur.from_ical(value[:_MAX_VALUE]))
    if len(rule) != len(names) or len(value) > _MAX_VALUE or "FREQ" not in rule:
        raise ValueError("it is not one rule")
    given = {name: ", ".join(map(str, values)) for name, values in rule.items() if name != "WKST"}
    unit, every = _UNITS.get(frequency := given.pop("FREQ"), frequency), given.pop("INTERVAL", "1")
    words = [f"Every {unit}" if every == "1" else f"Every {every} {unit}s"]
    if given.pop("BYDAY", ""):
        words.append("on " + ", ".join(map(_day, rule["BYDAY"])))
    count, until = given.pop("COUNT", ""), given.pop("UNTIL", "")
    words += [f"{name}={values}" for name, values in given.items()]
    words += filter(None, [count and f"{count} times", until and f"until {until.replace('+00:00', ' UTC')}"])
    return ", ".join(words if count or until else [*words, "with no end"])


def _day(day: str) -> str:
    name, number = _DAYS.get(day[-2:].upper(), day[-2:]), day[:-2]
    return f"the last {name}" if number == "-1" else f"{name} no. {number}" if number else name
