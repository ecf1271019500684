"""Watches the store's clock against this machine's monotonic one, to tell a jump from the end of one."""

import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

from sendlatch_sidecar.core.spans import MINUTE, SECOND
from sendlatch_sidecar.core.unit import Clock, plausible

# A reading may be this late, and a clock that is put right may land this far from where it was.
_TOLERANCE = 4 * SECOND
_STEADY_AFTER = 30 * SECOND
_MAX_JUMPS = 8
_MAX_STEPS = 64


class History(NamedTuple):
    """What a watch has seen, in terms that hold on any machine."""

    #: As `Clock.steps`.
    steps: Sequence[tuple[int, int]]
    #: How far ahead the clock is of where it was before each jump that it has not come back from.
    ahead: Sequence[int]
    time: int


class ClockWatch:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        #: The store's time less the monotonic time, which a clock that runs evenly keeps the same.
        self._offset: int | None = None
        self._since = 0
        self._before_jumps: list[int] = []
        self.state = Clock()

    def observe(self, now: int) -> Clock:
        """Takes a reading of the store's clock that has just been made."""
        with self._lock:
            if plausible(now):
                steady = self._ticks()
                if self._offset is None or abs(now - steady - self._offset) > _TOLERANCE:
                    step = [] if self._offset is None else [(steady + self._offset, now)]
                    steps = (*self.state.steps, *step)
                    self._since = steady
                    self.state = self._after_step(now - steady, now)._replace(steps=steps[-_MAX_STEPS:])
                elif steady - self._since >= _STEADY_AFTER and not self.state.steady:
                    self.state = self.state._replace(suspect=False, steady=True)
                self._offset = now - steady
            return self.state

    def estimate(self) -> int:
        """The store's time, without asking it."""
        return self._ticks() + (self._offset or 0)

    def history(self) -> History:
        with self._lock:
            ahead = [(self._offset or 0) - before for before in self._before_jumps]
            return History(self.state.steps, ahead, self.estimate())

    def resume(self, history: History, now: int) -> None:
        """Takes the first reading, and carries on from what another watch saw."""
        self.observe(now)
        with self._lock:
            steps = [(before, after) for before, after in history.steps]
            if self._offset is None or now < history.time - _TOLERANCE:
                # It went back unwatched. Without this step, the jump would seem to lie ahead.
                steps.append((history.time, plausible(now)))
            else:
                self._before_jumps = [self._offset - ahead for ahead in history.ahead]
            self.state = Clock(steps=tuple(steps[-_MAX_STEPS:]))

    def _ticks(self) -> int:
        return ticks()

    def _after_step(self, offset: int, now: int) -> Clock:
        if self._offset is None:
            return Clock()
        if offset > self._offset:
            if offset - self._offset >= MINUTE and not self.state.suspect:
                self._before_jumps = [*self._before_jumps, self._offset][-_MAX_JUMPS:]
            return Clock()
        for index, before in enumerate(self._before_jumps):
            if abs(offset - before) <= _TOLERANCE:
                furthest = max([self._offset, *self._before_jumps[index:]])
                del self._before_jumps[index:]
                return Clock(jump=furthest - offset)
        return Clock(suspect=True, set_back=self._offset - offset, set_back_to=now)


def ticks() -> int:
    """Microseconds by this machine's monotonic clock."""
    return time.monotonic_ns() // 1000
