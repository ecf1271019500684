"""An allowance that holds for every stretch of an hour, counted by the minute."""

from sendlatch_sidecar.core.record_pb2 import Counter
from sendlatch_sidecar.core.spans import MINUTE


def keep_last_hour(counter: Counter, now: int) -> bool:
    """Drops what is older. True if the counter had to be corrected, and so must be saved."""
    minute, minutes = now // MINUTE, list(counter.minutes)
    for old in (old for old in minutes if old < minute - 60):
        counter.total -= counter.minutes.pop(old)
    # What was spent while the clock was ahead counts from now, and so for one more hour and no longer.
    if ahead := [later for later in minutes if later > minute + 1]:
        counter.minutes[minute] += sum([counter.minutes.pop(later) for later in ahead])
    return bool(ahead)


def spend(counter: Counter, amount: int, hourly: int, now: int) -> bool:
    """Adds the amount to a counter of the last hour, if it fits."""
    if counter.total + amount > hourly:
        return False
    counter.total += amount
    counter.minutes[now // MINUTE] += amount
    return True
