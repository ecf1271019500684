"""The files that hold a client secret or a refresh token."""

import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sendlatch._wire.connection import FilePath, read_secret
from sendlatch._wire.files import writing_whole
from sendlatch.errors import NotConfigured

_LOG_IN = "Run `sendlatch mail login`."


def is_token(value: object) -> bool:
    """Whether it can go in a header. An HTTP library's complaint about one that cannot would quote it."""
    return isinstance(value, str) and re.fullmatch(r"[!-~]+", value) is not None


def read_value(path: FilePath, what: str) -> str:
    if not (value := read_secret(path, what)):
        raise NotConfigured(f"{path} is empty, and should hold the {what}.")
    if not re.fullmatch(r"[ -~]+", value) or re.match(r"""\{\s*"|(["']).*\1$""", value):
        raise NotConfigured(f"{path} must hold the {what} and nothing else: one line of ASCII, with no JSON or quotes.")
    return value


class RefreshTokenFile:
    """An issuer may answer with a new refresh token, and take the old one as stolen if it is used again."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._read = ""
        # For a file that cannot be written: what it holds, and the token that has replaced that.
        self._unsaved: tuple[str, str] | None = None

    @contextmanager
    def using(self) -> Iterator[str]:
        """The newest token. No other process uses the file until the block ends."""
        with self._locked():
            self._read = self._value()
            if self._unsaved and self._unsaved[0] != self._read:
                self._unsaved = None
            yield self._unsaved[1] if self._unsaved else self._read

    def rotate(self, token: str) -> None:
        """Call it within `using`. A token that someone has put in the file meanwhile stays."""
        try:
            if self._value() == self._read:
                self._write(token)
        except (OSError, NotConfigured) as error:
            self._unsaved = self._read, token
            logging.getLogger("sendlatch").warning(
                "The refresh token was replaced, and %s cannot be written (%s). Make it writable, "
                "or a restart may need a new login.",
                self._path,
                getattr(error, "strerror", "it is gone"),
            )

    def save(self, token: str) -> None:
        """For a new login. Raises OSError."""
        with self._locked():
            self._write(token)

    def _value(self) -> str:
        if not os.path.lexists(self._path):
            raise NotConfigured(f"There is no refresh token in {self._path} yet. {_LOG_IN}")
        try:
            return read_value(self._path, "refresh token")
        except NotConfigured as error:
            raise NotConfigured(f"{error} {_LOG_IN}") from None

    def _write(self, token: str) -> None:
        line = f"{token}\n".encode()
        try:
            with writing_whole(self._path, 0o600, keep_mode=False) as file:
                file.write(line)
        except OSError:
            if not self._path.is_file():
                raise
            # A file that is mounted by itself, or is in another's folder, can be written and not replaced.
            with self._path.open("r+b") as file:
                with suppress(OSError):
                    self._path.chmod(0o600)
                file.write(line)
                file.truncate()
                os.fsync(file.fileno())

    @contextmanager
    def _locked(self) -> Iterator[None]:
        descriptor = None
        with suppress(OSError):  # A missing file is reported when it is read, and some file systems have no locks.
            descriptor = _lock(self._path)
        try:
            yield
        finally:
            if descriptor is not None:
                os.close(descriptor)


def _lock(path: Path) -> int | None:
    if sys.platform == "win32":
        return None
    import fcntl

    while True:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            # Whoever held the lock may have put another file in this one's place.
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                return os.dup(file.fileno())
