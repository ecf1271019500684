"""What is wrong with the sidecar at the moment."""

from collections.abc import Callable

from sendlatch.errors import SendlatchError
from sendlatch_sidecar.logs import frames_of, log
from sendlatch_sidecar.review.faults import Fault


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
    """One thing that can be wrong with a worker that goes on running. It is logged when it changes."""

    def __init__(self, health: Health, worker: str) -> None:
        self._health, self._worker, self._problem = health, worker, ""

    def show(self, error: SendlatchError) -> None:
        if str(error) != self._problem:
            self._problem = str(error)
            log.error("worker failed", worker=self._worker, problem=self._problem, frames=frames_of(error))
            self._health.report(Fault.WORKER, True, self._worker)

    def clear(self) -> None:
        if self._problem:
            self._problem = ""
            log.info("worker recovered", worker=self._worker)
            self._health.report(Fault.WORKER, False, self._worker)
