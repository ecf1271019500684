"""A grant's id starts with the time at which it was made, by the sidecar's clock, so ids sort by age."""

import os
from time import time_ns

_DIGITS = 13
#: The first time that no id can hold.
END_OF_TIME = 16**_DIGITS


def id_at(time: int, random: bytes = bytes(16)) -> str:
    """Without `random`, it sorts before every id that is made at that time or later."""
    return f"g{min(max(time, 0), END_OF_TIME - 1):0{_DIGITS}x}{random.hex()}"


def time_of(grant_id: str) -> int:
    return int(grant_id[1 : 1 + _DIGITS], 16)


def new_grant_id() -> str:
    """New rows go to the end of an index, and 128 random bits follow the time."""
    return id_at(time_ns() // 1000, os.urandom(16))
