"""Where the sidecar is, and how to prove who is calling."""

import os
import re
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import grpc

from sendlatch.errors import Invalid, NotConfigured, Unauthenticated

FilePath = str | os.PathLike[str]
DEFAULT_TIMEOUT = 10.0
_SOCKET_PATH = re.compile(r"[/.]|(?!.*:).*(/|\.sock$)")

_OPTIONS = (
    ("grpc.max_receive_message_length", -1),
    # A proxy variable in the environment would otherwise divert even loopback calls, token and all.
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.keepalive_time_ms", 60_000),
    ("grpc.http2.max_pings_without_data", 0),  # Or an idle watch would soon stop checking its connection.
)


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def is_local(target: str) -> bool:
    return target.startswith("unix:") or is_loopback(target.rpartition(":")[0])


def is_in_the_clear(url: str) -> bool:
    """Whether it is plain HTTP to another machine."""
    parts = urlsplit(url)
    return parts.scheme == "http" and not is_loopback(parts.hostname or "")


def read_secret(path: FilePath, what: str) -> str:
    return read_password(path, what).strip()


def read_password(path: FilePath, what: str) -> str:
    """Spaces at either end are part of it. The line end is not."""
    try:
        return Path(path).read_text("utf-8-sig").rstrip("\n")
    except OSError as error:
        raise NotConfigured(f"Cannot read the {what} in {path}: {error.strerror}.") from error
    except UnicodeError:
        raise NotConfigured(f"The {what} in {path} is not UTF-8. Save the file as UTF-8.") from None


@dataclass(frozen=True)
class Connection:
    target: str
    token: str | None = field(repr=False)
    token_file: str | None
    timeout: float
    tls_ca: FilePath | None
    tls_cert: FilePath | None
    tls_key: FilePath | None

    @classmethod
    def configured(
        cls,
        target: str | None = None,
        token: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        tls_ca: FilePath | None = None,
        tls_cert: FilePath | None = None,
        tls_key: FilePath | None = None,
    ) -> "Connection":
        """The arguments, with the environment for those left out."""
        env = os.environ.get
        target = (target or env("SENDLATCH_TARGET", "")).strip()
        if not target:
            raise NotConfigured("No sidecar is named. Set SENDLATCH_TARGET to the one that `serve` prints.")
        if _SOCKET_PATH.match(target):
            # gRPC reads a target as a URL, in which a path's % or # would mean something else.
            target = "unix:" + re.sub("[%#?]", lambda sign: f"%{ord(sign[0]):02X}", target)
        if re.match("https?://", target):
            raise Invalid(f"The target is unix:PATH or HOST:PORT, and not a URL such as {target}.")
        return cls(
            target,
            (env("SENDLATCH_TOKEN") or None) if token is None else token,
            env("SENDLATCH_TOKEN_FILE"),
            timeout,
            tls_ca or env("SENDLATCH_TLS_CA"),
            tls_cert or env("SENDLATCH_TLS_CERT"),
            tls_key or env("SENDLATCH_TLS_KEY"),
        )

    def metadata(self) -> tuple[tuple[str, str], ...]:
        """A token file is read for each call, so that it can be rotated under a running program."""
        token = self.token
        if token is None and self.token_file:
            token = read_secret(self.token_file, "token")
        token = (token or "").strip()
        if not token:
            raise Unauthenticated("No token. Pass token=, or set SENDLATCH_TOKEN or SENDLATCH_TOKEN_FILE.")
        if not (token.isascii() and token.isprintable()):
            raise Unauthenticated("The token has characters that no token has. Copy it again.")
        return (("authorization", f"Bearer {token}"),)

    def open(self, api: Any) -> Any:
        """A channel of `grpc` or `grpc.aio`. A token leaves this machine only over TLS."""
        ca, key, cert = (
            read_secret(path, "TLS file").encode() if path else None
            for path in (self.tls_ca, self.tls_key, self.tls_cert)
        )
        if bool(key) != bool(cert):
            raise NotConfigured("Mutual TLS needs both tls_cert and tls_key.")
        if self.target.startswith("unix:") or (is_local(self.target) and not ca and not cert):
            return api.insecure_channel(self.target, _OPTIONS)
        return api.secure_channel(self.target, grpc.ssl_channel_credentials(ca, key, cert), _OPTIONS)
