"""The checkpoints file: what has been signed, kept apart from the store so that a fork in the store shows."""

import base64
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import orjson

from sendlatch.errors import NotConfigured
from sendlatch_sidecar.store.interface import Head

# Every checkpoint starts with {"alg":"EdDSA". 0.1.0 wrote the one after a torn write on the same line.
_START = re.compile(r"(?=eyJhbGciOiJFZERTQS)")
# An Ed25519 signature takes 86 characters.
_TORN = re.compile(r"[\w-]*(\.[\w-]*(\.[\w-]{0,85})?)?")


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


def read_signed(path: Path) -> Iterator[Signed]:
    """Each checkpoint whose claims are whole. Raises `NotConfigured` if the file is there and unreadable."""
    try:
        with path.open("rb") as file:
            lines = file if os.fstat(file.fileno()).st_size else ()  # A device has no size, and may have no end.
            for token in tokens(line.decode(errors="replace") for line in lines):
                with suppress(ValueError, IndexError, KeyError, TypeError):
                    claims = orjson.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
                    time = round(datetime.fromisoformat(claims["time"]).timestamp() * 1e6)
                    yield Signed(token, claims["tenant"], Head(claims["seq"], claims["hash"]), time)
    except FileNotFoundError:
        return
    except OSError as error:
        raise NotConfigured(f"Cannot read {path}: {error.strerror}.") from error


class CheckpointFile:
    """Follows the file as it changes, and forgets no head when it is removed or replaced. For one thread at a time."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._version: tuple[int, ...] | None = None
        self._whole: dict[str, Head] = {}
        self._remembered: dict[str, set[Head]] = {}
        self._failed: set[str] = set()

    def heads(self) -> dict[str, Head]:
        self._refresh()
        return {tenant: max(heads) for tenant, heads in self._remembered.items()}

    def anchors(self, tenant: str) -> list[Head]:
        """The heads that the tenant's chain must pass through, in order. A changed file can add one."""
        self._refresh()
        return sorted(self._remembered.get(tenant, {Head()}))

    def forget(self, tenant: str, heads: Iterable[Head]) -> None:
        """For heads that have been taken out of the file."""
        self._version = None
        if kept := self._remembered.pop(tenant, set()).difference(heads):
            self._remembered[tenant] = kept

    def holds(self, tenant: str, head: Head) -> bool:
        self._refresh()
        return tenant not in self._failed and self._whole.get(tenant, Head()) == head

    def append(self, tenant: str, head: Head, token: str) -> None:
        """The caller has checked that `head` extends every anchor."""
        # A write that fails may still have reached the disk, so the head binds from here on.
        self._remembered[tenant] = {head}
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
                _sync_folder(self._path.parent)
        except OSError as error:
            raise NotConfigured(f"Cannot write {self._path}: {error.strerror}.") from error
        self._failed.discard(tenant)
        if self._version == _version(before) and after.st_size == before.st_size + written:
            self._version, self._whole[tenant] = _version(after), head

    def _refresh(self) -> None:
        try:
            version = _version(self._path.stat())
            if version != self._version:
                self._read()
                self._version = version
        except FileNotFoundError:
            self._version, self._whole = None, {}
        except OSError as error:
            raise NotConfigured(f"Cannot read {self._path}: {error.strerror}.") from error

    def _read(self) -> None:
        furthest: dict[str, Head] = {}
        whole: dict[str, Head] = {}
        for token, tenant, head, _ in read_signed(self._path):
            if head.seq >= furthest.get(tenant, head).seq:
                furthest[tenant] = head
                if not is_torn(token):
                    whole[tenant] = head
        self._whole = whole
        for tenant, head in furthest.items():
            self._remembered.setdefault(tenant, set()).add(head)


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
