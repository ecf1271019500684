"""Whether the store is working."""

from collections.abc import Callable

from sendlatch_sidecar.logs import log


class Health:
    """Used on the event loop only."""

    def __init__(self) -> None:
        #: Why the sidecar cannot serve, or nothing.
        self.problem = ""
        self.listeners: list[Callable[[], None]] = []

    def fail(self, error: Exception) -> None:
        if not self.problem:
            log.error("store unavailable", problem=str(error))
            self._set(str(error))

    def recover(self) -> None:
        if self.problem:
            log.info("store available again")
            self._set("")

    def _set(self, problem: str) -> None:
        self.problem = problem
        for listener in self.listeners:
            listener()
