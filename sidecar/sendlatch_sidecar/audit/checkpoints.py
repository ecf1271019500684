"""The checkpoints file: what has been signed, kept apart from the store so that a fork in the store shows."""

import base64
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import orjson

from sendlatch._wire.files import sync_folder
from sendlatch.errors import NotConfigured
from sendlatch_sidecar.store.interface import Head

# Every checkpoint starts with {"alg":"EdDSA". 0.1.0 wrote the one after a torn write on the same line.
_START = re.compile(r"(?=eyJhbGciOiJFZERTQS)")
# An Ed25519 signature takes 86 characters.
_TORN = re.compile(r"[\w-]*(\.[\w-]*(\.[\w-]{0,85})?)?")
# Longer than a checkpoint, so that one that was still being written is read again from its start.
_END_BYTES = 2048


def tokens(lines: Iterable[str]) -> Iterator[str]:
    """Each checkpoint, whole or torn. A crash can leave zeros in place of what was being written."""
    for line in lines:
        yield from filter(None, _START.split(line.replace("\0", "").strip()))


def is_torn(token: str) -> bool:
    return _TORN.fullmatch(token) is not None


class Signed(NamedTuple):
    token: str
    tenant: str
    head: Head
    #: By the store's clock.
    time: int
    #: The id of the store. 0.1.0 gave none.
    store: str
    #: Goes up when a restore has lost checkpoints, since the new ones may then have lower numbers.
    branch: int

    @property
    def rank(self) -> tuple[int, int]:
        return self.branch, self.head.seq


def read_signed(path: Path, start: int = 0) -> Iterator[Signed]:
    """Each checkpoint whose claims are whole. Raises `NotConfigured` if the file is there and unreadable."""
    with _reading(path), path.open("rb") as file:
        file.seek(start)
        lines = file if os.fstat(file.fileno()).st_size else ()  # A device has no size, and may have no end.
        for token in tokens(line.decode(errors="replace") for line in lines):
            with suppress(ValueError, IndexError, KeyError, TypeError):
                claims = orjson.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
                time = round(datetime.fromisoformat(claims["time"]).timestamp() * 1e6)
                head = Head(claims["seq"], claims["hash"])
                yield Signed(token, claims["tenant"], head, time, claims.get("store", ""), claims.get("branch", 0))


class End(NamedTuple):
    """A file's last bytes, and where they start. A file that still has them there has only been appended to."""

    start: int = 0
    last: bytes = b""


def end_of(path: Path, earlier: End) -> tuple[End, bool]:
    """Gives the file's end, and whether it still holds the earlier one. Raises as `read_signed` does."""
    with _reading(path), path.open("rb") as file:
        descriptor = file.fileno()
        size = os.fstat(descriptor).st_size
        start = max(size - _END_BYTES, 0)
        kept = bool(earlier.last) and os.pread(descriptor, len(earlier.last), earlier.start) == earlier.last
        return End(start, os.pread(descriptor, size - start, start)), kept
    return End(), False


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        return
    except OSError as error:
        raise NotConfigured(f"Cannot read {path}: {error.strerror}.") from error


def latest(path: Path, store: str) -> dict[str, Signed]:
    """Each tenant's. Once this store has been signed for, what was signed for another says nothing about it."""
    of_any: dict[str, Signed] = {}
    of_this: dict[str, Signed] = {}
    is_known = False
    for one in read_signed(path):
        is_known |= bool(store) and one.store == store
        for found in (of_any, of_this) if one.store in (store, "") else (of_any,):
            if one.rank >= found.get(one.tenant, one).rank:
                found[one.tenant] = one
    return of_this if is_known else of_any


class CheckpointFile:
    """Follows the file as it changes, and forgets no head when it is removed or replaced. For one thread at a time.

    It only ever appends: other sidecars may share the file, and even a damaged line is evidence.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._store = path, ""
        self._version: tuple[int, ...] | None = None
        self._whole: dict[str, Head] = {}
        self._remembered: dict[str, dict[Head, int]] = {}
        self._failed: set[str] = set()

    def refresh(self, store: str) -> None:
        """Call it before the others, with the store's id."""
        try:
            version = _version(self._path.stat())
            if (version, store) != (self._version, self._store):
                self._read(store)
                self._version, self._store = version, store
        except FileNotFoundError:
            self._version, self._whole = None, {}
        except OSError as error:
            raise NotConfigured(f"Cannot read {self._path}: {error.strerror}.") from error

    def heads(self) -> dict[str, Head]:
        return {tenant: max(heads) for tenant, heads in self._remembered.items()}

    def anchors(self, tenant: str) -> dict[Head, int]:
        """The heads that the tenant's chain must pass through, with their branches. A changed file can add one."""
        return self._remembered.get(tenant, {})

    def holds(self, tenant: str, head: Head) -> bool:
        return tenant not in self._failed and self._whole.get(tenant, Head()) == head

    def append(self, tenant: str, head: Head, branch: int, token: str) -> None:
        """The caller has checked that `head` extends every anchor that no restore has lost."""
        # A write that fails may still have reached the disk, so the head binds from here on.
        self._remembered[tenant] = {head: branch}
        self._failed.add(tenant)
        try:
            with self._path.open("a+b") as file:
                before = os.fstat(file.fileno())
                torn = before.st_size > 0 and os.pread(file.fileno(), 1, before.st_size - 1) != b"\n"
                written = file.write((b"\n" if torn else b"") + token.encode() + b"\n")
                file.flush()
                os.fsync(file.fileno())
                after = os.fstat(file.fileno())
            if not before.st_size:
                sync_folder(self._path.parent)
        except OSError as error:
            raise NotConfigured(f"Cannot write {self._path}: {error.strerror}.") from error
        self._failed.discard(tenant)
        if self._version == _version(before) and after.st_size == before.st_size + written:
            self._version, self._whole[tenant] = _version(after), head

    def _read(self, store: str) -> None:
        found = latest(self._path, store)
        self._whole = {
            tenant: one.head for tenant, one in found.items() if one.store == store and not is_torn(one.token)
        }
        for tenant, one in found.items():
            self._remembered.setdefault(tenant, {})[one.head] = one.branch


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns
