"""Writes a file so that a reader sees the old or the new, and never a part."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO


def write_whole(path: Path, text: str, mode: int) -> None:
    with writing_whole(path, mode) as file:
        file.write(text.encode())


@contextmanager
def writing_whole(path: Path, mode: int, keep_mode: bool = True) -> Iterator[IO[bytes]]:
    """A file that exists keeps its owner and mode. If the block raises, it keeps its content too."""
    path = path.resolve()
    with tempfile.NamedTemporaryFile("wb", dir=path.parent, prefix=f".{path.name}.", delete=False) as file:
        try:
            yield file
            file.flush()
            with suppress(FileNotFoundError, PermissionError):
                status = path.stat()
                mode = status.st_mode if keep_mode else mode
                os.fchown(file.fileno(), status.st_uid, status.st_gid)
            os.fchmod(file.fileno(), mode)
            os.fsync(file.fileno())
            Path(file.name).replace(path)
        finally:
            Path(file.name).unlink(missing_ok=True)
    with suppress(OSError):  # Not every system can, and the file is in place.
        sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """Until then, a power cut can undo the making or renaming of a file in it."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
