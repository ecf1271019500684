"""A value that follows the file that it was loaded from."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

from sendlatch.errors import Invalid
from sendlatch_sidecar.logs import log

T = TypeVar("T")


class Reloading(Generic[T]):
    def __init__(self, what: str, path: Path | None, load: Callable[[], T]) -> None:
        """Raises what `load` does. With no path, the value never changes."""
        self._what, self._path, self._load = what, path, load
        self._version: tuple[int, ...] = ()
        self._changed()  # Before loading, so that a change in between is not missed.
        self.current = load()
        #: Told each new value.
        self.listeners: list[Callable[[T], None]] = []

    def refresh(self) -> None:
        """Loads the file again if it has changed. A bad file leaves what was in force."""
        if not self._changed():
            return
        try:
            self.current = self._load()
        except Invalid as error:
            log.error(f"{self._what} not reloaded", problem=str(error))
        else:
            for listener in self.listeners:
                listener(self.current)

    def _changed(self) -> bool:
        before = self._version
        if self._path:
            with suppress(OSError):  # An editor may be between removing and renaming.
                status = self._path.stat()
                self._version = (status.st_ino, status.st_mtime_ns, status.st_size)
        return self._version != before
