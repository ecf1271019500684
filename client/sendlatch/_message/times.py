"""Reads a time to send at, as a person or a model writes it."""

from contextlib import suppress
from datetime import datetime

from sendlatch.errors import Invalid, quoted


def parse(text: str, field: str) -> datetime:
    """No zone is assumed, since the writer's and this machine's may differ."""
    with suppress(ValueError):
        if (moment := datetime.fromisoformat(text.strip().upper().replace(" UTC", "Z"))).tzinfo:
            return moment
    raise Invalid(
        f"{field}: {quoted(text)} is not a date and time with its offset from UTC. "
        "Write it as 2030-01-07T09:00+01:00, or as 2030-01-07T08:00Z."
    )
