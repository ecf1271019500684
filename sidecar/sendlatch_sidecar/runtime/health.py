"""Whether the store is working."""

from collections.abc import Callable

from sendlatch_sidecar.logs import log


class Health:
    """Used on the event loop only."""

    def __init__(self) -> None:
        self.store_works = True
        self.listeners: list[Callable[[], None]] = []

    def fail(self, error: Exception) -> None:
        if self.store_works:
            log.error("store unavailable", problem=str(error))
            self._set(False)

    def recover(self) -> None:
        if not self.store_works:
            log.info("store available again")
            self._set(True)

    def _set(self, store_works: bool) -> None:
        self.store_works = store_works
        for listener in self.listeners:
            listener()
