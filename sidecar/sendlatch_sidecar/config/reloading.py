"""A value that follows the file that it was loaded from."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from sendlatch.errors import Invalid
from sendlatch_sidecar.logs import log

T = TypeVar("T")

# The cause may not be in the file, and an editor may be between removing it and renaming another.
_RETRY_SECONDS = 1.0


class Reloading(Generic[T]):
    def __init__(self, what: str, path: Path | None, load: Callable[[], T]) -> None:
        """Raises what `load` does. With no path, the value never changes."""
        self._what, self.path, self._load = what, path, load
        self._version = version_of(path)  # Before loading, so that a change in between is not missed.
        self._retry_at: float | None = None
        #: The last value that could be loaded.
        self.current = load()
        #: Why the file, as it is now, cannot be.
        self.problem: str | None = None
        #: Called after each try at loading it.
        self.listeners: list[Callable[[], None]] = []
        #: Called after those, if the try succeeded.
        self.on_loaded: list[Callable[[], None]] = []

    def will_retry(self) -> bool:
        return self._retry_at is not None

    def refresh(self) -> None:
        """Loads the file again if it has changed, or could not be loaded a while ago."""
        before, self._version = self._version, version_of(self.path)
        if before and self._version is None:
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            return
        if self._version == before and (self._retry_at is None or time.monotonic() < self._retry_at):
            return
        try:
            self.current, self.problem, self._retry_at = self._load(), None, None
        except Invalid as error:
            if str(error) != self.problem:
                log.error(f"{self._what} not reloaded", problem=str(error))
            self.problem, self._retry_at = str(error), time.monotonic() + _RETRY_SECONDS
        for listener in [*self.listeners, *(self.on_loaded if self.problem is None else ())]:
            listener()


def version_of(path: Path | None) -> tuple[int, ...] | None:
    """Differs whenever the file does. None if there is none."""
    try:
        status = path.stat() if path else None
    except OSError:
        return None
    return status and (status.st_ino, status.st_mtime_ns, status.st_ctime_ns, status.st_size)
