"""Reads a time to send at, as a person or a model writes it."""

import re
from contextlib import suppress
from datetime import datetime

from sendlatch.errors import Invalid, quoted

# `fromisoformat` alone would read 09.30 as nine o'clock, and 09:00p as the morning.
_TIME = re.compile(r"[\dW-]{8,10}[T ]\d\d(?::?\d\d(?::?\d\d(?:[.,]\d+)?)?)? ?(?:Z|[+-]\d\d(?::?[0-5]\d)?)")


def parse(text: str, field: str) -> datetime:
    """No zone is assumed, since the writer's and this machine's may differ."""
    if found := _TIME.fullmatch(text.strip().upper().replace(" UTC", "Z")):
        with suppress(ValueError):
            return datetime.fromisoformat(found[0])
    raise Invalid(
        f"{field}: {quoted(text)} is not a date and time with its offset from UTC. "
        "Write it as 2030-01-07T09:00+01:00, or as 2030-01-07T08:00Z."
    )
