"""What is wrong with the sidecar at the moment."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from sendlatch.errors import SendlatchError
from sendlatch_sidecar.logs import frames_of, log
from sendlatch_sidecar.review.faults import Fault

_LOG_AGAIN = 60.0


class Health:
    """Used on the event loop only."""

    def __init__(self) -> None:
        self._present: set[tuple[Fault, str]] = set()
        self.listeners: list[Callable[[], None]] = []

    @property
    def faults(self) -> list[Fault]:
        """Safe to read from any thread."""
        present = {fault for fault, _ in self._present.copy()}
        return [fault for fault in Fault if fault in present]

    @property
    def store_works(self) -> bool:
        return (Fault.STORE, "") not in self._present

    def report(self, fault: Fault, present: bool, source: str = "") -> None:
        """A fault lasts until each source that has reported it says that it is over."""
        if present != ((fault, source) in self._present):
            self._present ^= {(fault, source)}
            for listener in self.listeners:
                listener()

    def fail(self, error: Exception) -> None:
        if self.store_works:
            log.error("store unavailable", problem=str(error))
            self.report(Fault.STORE, True)

    def recover(self) -> None:
        if not self.store_works:
            log.info("store available again")
            self.report(Fault.STORE, False)


class Trouble:
    """One thing that can be wrong with a worker. Make it on the event loop. Any thread may then use it."""

    def __init__(self, health: Health, worker: str) -> None:
        self._health, self._worker, self._loop = health, worker, asyncio.get_running_loop()
        self._problem: str | None = None
        self._logged_at = 0.0

    def show(self, error: BaseException) -> None:
        # Only our own errors are quoted. Any other's text could hold an email or a secret.
        problem = str(error) if isinstance(error, SendlatchError) else type(error).__name__
        if problem != self._problem or time.monotonic() - self._logged_at > _LOG_AGAIN:
            self._problem, self._logged_at = problem, time.monotonic()
            log.error("worker failed", worker=self._worker, problem=problem, frames=frames_of(error))
        self._report(present=True)

    def clear(self) -> None:
        if self._problem is not None:
            self._problem = None
            log.info("worker recovered", worker=self._worker)
            self._report(present=False)

    def _report(self, present: bool) -> None:
        with suppress(RuntimeError):  # A thread that would not stop outlives the loop.
            self._loop.call_soon_threadsafe(self._health.report, Fault.WORKER, present, self._worker)
