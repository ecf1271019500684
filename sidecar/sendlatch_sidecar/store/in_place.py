"""Asks whether a file is still in its place only when its folder has changed.

Linux stamps a file afresh at the first write after each stat of it. For a store's files, that can cost every commit a
further write to the disk. A stat of the folder costs nothing of the kind, and no file leaves it without changing it.
"""

import os
from pathlib import Path
from time import monotonic

# Two changes this close together can get one timestamp. The second figure is for file systems that keep whole seconds.
_TICK_SECONDS, _COARSE_TICK_SECONDS = 0.05, 2.05


def file_id(path_or_descriptor: Path | int) -> tuple[int, int] | None:
    try:
        status = os.stat(path_or_descriptor)  # noqa: PTH116 (it is called for each use of a connection)
    except OSError:
        return None
    return status.st_dev, status.st_ino


class InPlace:
    """Calling it says whether `path` still names the file with that `file_id`. Any thread may."""

    def __init__(self, path: Path, file: tuple[int, int] | None) -> None:
        self._path, self._file, self._folder = path, file, os.fspath(path.parent)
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
        elif passed and now > settles and not self._path.is_symlink():  # A link's file may be in another folder.
            self._passed = stamp
        return passed

    def _check(self) -> bool:
        return file_id(self._path) == self._file
