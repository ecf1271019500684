"""How many connections the mail server is found to allow. Times are by the monotonic clock."""

_FIRST_WAIT, _MAX_WAIT = 1.0, 60.0


class ConnectionLimit:
    """It falls when the server turns a connection away. A higher one is then tried, after ever longer waits."""

    def __init__(self, configured: int) -> None:
        self._configured = self._allowed = configured
        self._narrowed_at, self._widen_at = float("-inf"), 0.0
        self._wait, self._step = _FIRST_WAIT, 1

    def allowed(self, now: float) -> int:
        if self._allowed < self._configured and now >= self._widen_at:
            self._allowed = min(self._allowed + self._step, self._configured)
            self._step, self._widen_at = self._step * 2, now + _FIRST_WAIT
        return self._allowed

    def narrow(self, working: int, now: float) -> None:
        """`working` is how many connections the server has not turned away."""
        if now - self._narrowed_at > 2 * _MAX_WAIT:
            self._wait = _FIRST_WAIT
        elif now >= self._narrowed_at + self._wait:  # Several that were turned away together count once.
            self._wait = min(self._wait * 2, _MAX_WAIT)
        self._allowed = max(min(working, self._allowed), 1)
        self._step, self._narrowed_at, self._widen_at = 1, now, now + self._wait

    def reset(self) -> None:
        self._allowed = self._configured
