"""Spans of time, in microseconds."""

import re

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
FOREVER = 2**62
_UNITS = {"ms": 1000, "s": SECOND, "m": MINUTE, "h": HOUR, "d": DAY}


def parse_span(value: object) -> int:
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?(ms|s|m|h|d|)", str(value).strip().lower())
    span = round(float(match[1]) * _UNITS[match[2] or "s"]) if match else 0
    if not 0 < span <= 36_500 * DAY:
        raise ValueError(f'{value!r} is not a span of time such as "30s", "15m", "24h" or "90d"')
    return span


def parse_long_span(value: object) -> int:
    """For one that people count in hours, where a small number with no unit is a slip."""
    if (span := parse_span(value)) < HOUR and str(value).strip()[-1].isdigit():
        raise ValueError(f'{value} would be seconds. Give its unit, as in "{value}s" or "{value}h"')
    return span
