"""The files that a model may attach by name."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from sendlatch.errors import Invalid, LimitExceeded, NotConfigured, quoted
from sendlatch.v1.action_pb2 import Attachment

Source = str | os.PathLike[str] | Mapping[str, bytes]

_MAX_FILE_BYTES = 40 * 2**20
_MAX_NAMES_TOLD = 20


class NoSuchFile(Invalid):
    pass


class Files:
    def __init__(self, sources: Source | Iterable[Source]) -> None:
        """A mapping is read at each call, so that the program can add to it as it runs."""
        listed: Any = [sources] if isinstance(sources, str | os.PathLike | Mapping) else list(sources)
        self._in_memory: list[Mapping[str, bytes]] = [one for one in listed if isinstance(one, Mapping)]
        self._folders = [_folder(one) for one in listed if not isinstance(one, Mapping)]

    def __bool__(self) -> bool:
        return bool(self._in_memory or self._folders)

    def names(self) -> str:
        """A sentence for the model about those in memory, if there are any."""
        names = [name for files in self._in_memory for name in files]
        more = ", and more" if len(names) > _MAX_NAMES_TOLD else ""
        return f" You may attach: {', '.join(map(quoted, names[:_MAX_NAMES_TOLD]))}{more}." if names else ""

    def find(self, name: str) -> Path | Attachment:
        for files in self._in_memory:
            if name in files:
                if not isinstance(content := files[name], bytes | bytearray | memoryview):
                    raise NotConfigured(f"attachments_from: {quoted(name)} is {type(content).__name__}, and not bytes.")
                return Attachment(filename=name, content=bytes(content))
        for folder in self._folders:
            try:
                path = (folder / name).resolve()  # So that a link or .. cannot lead out of the folder.
                if path.is_relative_to(folder) and path.is_file():
                    if path.stat().st_size > _MAX_FILE_BYTES:
                        raise LimitExceeded(f"attachments: {quoted(path.name)} is over 40 MiB.")
                    return path
            except (OSError, ValueError, RuntimeError):
                continue
        where = " in the folders that you may attach from" if self._folders else ""
        raise NoSuchFile(f"attachments: there is no file {quoted(name)}{where}.{self.names()}")


def _folder(source: object) -> Path:
    if not isinstance(source, str | os.PathLike):
        raise Invalid(f"attachments_from: give folders, or a dict of names and bytes, and not {type(source).__name__}.")
    folder = Path(source).expanduser().resolve()
    if not folder.is_dir():
        raise Invalid(f"attachments_from: {folder} is not a folder.")
    return folder
