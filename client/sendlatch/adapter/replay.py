"""When to replay: to repeat an uncertain send to a provider that sends only once for each idempotency key."""

_FIRST_DELAY = 0.5
_MAX_DELAY = 900.0
_MAX_DOUBLINGS = 11  # Enough to pass the longest delay, and keeps the power from overflowing.


def replay_delay(replays: int) -> float:
    """Seconds to wait before the next replay of a send that has had `replays` already."""
    return min(_FIRST_DELAY * 2.0 ** min(replays, _MAX_DOUBLINGS), _MAX_DELAY)
