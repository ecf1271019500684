"""Asks whether a file is still in its place only when its folder has changed.

Linux stamps a file afresh at the first write after each stat of it. For a store's files, that can cost every commit a
further write to the disk. A stat of the folder costs nothing of the kind, and no file leaves it without changing it.
"""

import os
from collections.abc import Callable
from pathlib import Path
from time import monotonic

# Two changes this close together can get one timestamp. The second figure is for file systems that keep whole seconds.
_TICK_SECONDS, _COARSE_TICK_SECONDS = 0.05, 2.05


class InPlace:
    """Calling it gives what `check` would give. Any thread may."""

    def __init__(self, file: Path, check: Callable[[], bool]) -> None:
        self._folder, self._check = os.fspath(file.resolve().parent), check
        #: A stamp of the folder, and the time after which any change must give another.
        self._seen: tuple[object, float] = None, 0
        self._passed: object = None

    def __call__(self) -> bool:
        try:
            folder = os.stat(self._folder)  # noqa: PTH116 (it is called for each use of a connection)
        except OSError:
            return self._check()
        stamp = folder.st_dev, folder.st_ino, folder.st_ctime_ns
        if stamp == self._passed:
            return True
        now, (seen, settles) = monotonic(), self._seen
        passed = self._check()
        if stamp != seen:
            self._seen = stamp, now + (_TICK_SECONDS if folder.st_ctime_ns % 10**9 else _COARSE_TICK_SECONDS)
        elif passed and now > settles:
            self._passed = stamp
        return passed
