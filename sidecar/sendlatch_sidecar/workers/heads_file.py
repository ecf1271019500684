"""Keeps, beside a SQLite store, the heads that its sidecars have seen. They all append to the one file."""

import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Self

import orjson

from sendlatch._wire.files import writing_whole
from sendlatch_sidecar.store.in_place import InPlace, file_id
from sendlatch_sidecar.store.interface import Head
from sendlatch_sidecar.workers.evidence import Sighting

_MAX_GROWTH = 2**18


class HeadsFile:
    """It raises no fault: it only adds to the other evidence, and the store on the same disk reports its own.

    `keep_for`, `append`, `note_recovery` and `shorten` are for the writer's thread.
    """

    def __init__(self, store: Path) -> None:
        """Its name is one that a pattern for the store's own files does not copy or remove."""
        self._store, self._path = store, store.with_name(f".{store.name}.heads")
        self._descriptor: int | None = None
        self._shortened_size = 0
        self._heading = b""
        self._all_seen: Callable[[], Iterable[Sighting]] = tuple

    @classmethod
    def beside(cls, store_url: str) -> Self | None:
        scheme, _, rest = store_url.partition(":")
        return cls(Path(rest).resolve()) if scheme == "sqlite" else None

    def is_kept_for(self, store_id: str) -> bool:
        """Another store at this path, such as an empty one, leaves a file that says nothing of this one's claims."""
        with suppress(OSError):
            return _heading(store_id) in self._path.read_bytes()
        return False

    def keep_for(self, store_id: str, all_seen: Callable[[], Iterable[Sighting]]) -> None:
        """The name is never written without all the heads, since such a file would agree with every copy."""
        self._heading, self._all_seen = _heading(store_id), all_seen
        self.close()
        self.append([])

    def note_recovery(self, number: int) -> None:
        self._write(_recovery(number))

    def shows_recovery(self, number: int) -> bool:
        """Whether it was begun here, or the store has been used here since."""
        with suppress(OSError):
            lines = self._path.read_bytes()
            return _recovery(number) in lines or any((one.number or 0) >= number for one in _latest(lines))
        return False

    def read(self) -> list[Sighting]:
        with suppress(OSError):
            return _latest(self._path.read_bytes())
        return []

    def append(self, sightings: Iterable[Sighting]) -> None:
        """What it writes outlives the process at once, and a power cut after `sync`."""
        self._write(_lines(sightings))

    def _write(self, lines: bytes) -> None:
        with suppress(OSError):
            while True:
                if self._descriptor is None:
                    self._descriptor = self._open()
                    self._is_in_place = InPlace(self._path, file_id(self._descriptor))
                    lines = self._heading + _lines(self._all_seen()) + lines
                os.write(self._descriptor, lines)
                if self._is_in_place():
                    return
                self.close()  # The file has been shortened, moved or removed.

    def _open(self) -> int:
        try:
            descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_EXCL, 0o600)
        except FileExistsError:
            return os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        with suppress(OSError):  # Or a command run with sudo would leave a file that the sidecar cannot use.
            store = self._store.stat()
            os.fchown(descriptor, store.st_uid, store.st_gid)
        return descriptor

    def mark_moved(self, tenants: Iterable[str]) -> None:
        """The chains now go on in another store. So any copy of the old one that is put here has lost commits."""
        seen = self.read()
        heads = dict.fromkeys(tenants, Head()) | {one.tenant: one.head for one in seen}
        number = max([time.time_ns() // 1000, *(one.number or 0 for one in seen)])
        self.append(Sighting(tenant, Head(head.seq + 1, "moved"), number) for tenant, head in heads.items())
        self.sync()
        self.close()

    def sync(self) -> None:
        with suppress(OSError), self._path.open("rb") as file:
            os.fsync(file.fileno())

    def shorten(self) -> None:
        """Once the file has grown, leaves one line for each tenant."""
        with suppress(OSError), self._path.open("rb") as old:
            if old.seek(0, os.SEEK_END) > 2 * self._shortened_size + _MAX_GROWTH:
                old.seek(0)
                with writing_whole(self._path, 0o600) as new:
                    self._shortened_size = new.write(self._heading + _lines(_latest(old.read())))
                self.close()
                self.append(_latest(old.read()))  # What other sidecars have added meanwhile.

    def close(self) -> None:
        if self._descriptor is not None:
            descriptor, self._descriptor = self._descriptor, None
            os.close(descriptor)


def _heading(store_id: str) -> bytes:
    return f"\n# store {store_id}".encode()


def _recovery(number: int) -> bytes:
    return f"\n# recovery {number}.".encode()


def _lines(sightings: Iterable[Sighting]) -> bytes:
    """Each starts a line, so that a torn write spoils no other."""
    return b"".join(b"\n" + orjson.dumps([one.tenant, one.number, *one.head]) for one in sightings)


def _latest(lines: bytes) -> list[Sighting]:
    found: dict[str, tuple[int, Head]] = {}
    for line in lines.splitlines():
        with suppress(ValueError, TypeError):
            tenant, number, seq, digest = orjson.loads(line)
            seen = int(number), Head(int(seq), digest)
            found[tenant] = max(seen, found.get(tenant, seen))
    return [Sighting(tenant, head, number) for tenant, (number, head) in found.items()]
