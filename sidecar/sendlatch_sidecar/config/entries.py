"""Changes the [[principals]] of a configuration file, and leaves all else in it as it was written."""

import fcntl
import os
import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import Array, Table

from sendlatch._wire.files import write_whole
from sendlatch_sidecar.config import tomlfile
from sendlatch_sidecar.config.loading import principals_in
from sendlatch_sidecar.config.schema import PrincipalConfig

# From the heading of an entry to the next heading.
_ENTRY = re.compile(r"""(?m)(^[ \t]*\[\[[ \t]*["']?principals["']?[ \t]*\]\].*\n(?:(?![ \t]*\[).*\n)*)""")


class Entry:
    def __init__(self, table: Any) -> None:
        self._table = table
        #: As it was before any change.
        self.was = PrincipalConfig.model_validate(table.unwrap())

    def set(self, key: str, values: str | Sequence[str]) -> None:
        """A value that stays keeps its place and its comment."""
        table, values = self._table, values if isinstance(values, str) else [*dict.fromkeys(values)]
        written = table.get(key)
        if isinstance(written, Array):
            for gone in [value for value in written if value not in values]:
                written.remove(gone)
            written.extend([value for value in values if value not in written])
        elif written is not None:
            table[key] = values[0] if len(values) == 1 else values
        elif isinstance(table, Table):
            # At the table's end it would follow the comments on the next. And if it followed the tokens, a file that
            # is being copied into place would for a moment give them more.
            name = self._table.item("name").trivia
            name.trail += name.indent + tomlkit.dumps({key: values})
        else:
            table[key] = values

    def clear(self, key: str) -> None:
        self._table.pop(key, None)


class Entries:
    def __init__(self, text: str, count: int) -> None:
        # tomlkit gathers entries that stand apart, and leaves their comments behind. So it is given each alone.
        pieces = _ENTRY.split(text)
        self._is_inline = len(pieces) // 2 != count or (not count and "principals" in tomlkit.parse(text))
        pieces = ["", text] if self._is_inline else pieces
        self._pieces: list[Any] = [tomlkit.parse(piece) if at % 2 else piece for at, piece in enumerate(pieces)]
        self.all = [Entry(table) for document in self._pieces[1::2] for table in document["principals"]]

    def add(self, fields: dict[str, Any]) -> None:
        if self._is_inline:
            self._pieces[1]["principals"].append(fields)
        else:
            self._pieces.append("\n" + tomlkit.dumps({"principals": [fields]}))

    def text(self) -> str:
        return "".join(piece if isinstance(piece, str) else piece.as_string() for piece in self._pieces)


@contextmanager
def editing(path: Path) -> Iterator[Entries]:
    """Nothing is written unless the principals are then valid."""
    tomlfile.read_text(path)
    folder = os.open(path.resolve().parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)  # The file itself is replaced, so it cannot hold the lock.
        text, stored = tomlfile.read_text(path).rstrip("\n") + "\n", path.read_bytes()
        yield (entries := Entries(text, len(checked(path, text))))
        checked(path, text := entries.text())
        mark, line_end = "\ufeff" if stored.startswith(BOM_UTF8) else "", "\r\n" if b"\r\n" in stored else "\n"
        write_whole(path, mark + text.replace("\n", line_end), 0o600)
    finally:
        os.close(folder)


def checked(path: Path, text: str) -> Sequence[PrincipalConfig]:
    return principals_in(tomlfile.parse(path, text), path)
