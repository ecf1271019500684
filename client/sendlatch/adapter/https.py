"""The one way that a provider is reached over HTTP."""

import math
import ssl
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache

import httpx

from sendlatch._wire.connection import FilePath
from sendlatch.errors import MailUnavailable

# httpx's 5 seconds would cost a handshake for each email of a slow campaign.
_IDLE_SECONDS = 25


def client_for(url: str, ca_file: FilePath | None, timeout: httpx.Timeout) -> httpx.Client:
    """It follows no redirect and repeats no request. An `http:` URL is on loopback, where no proxy belongs."""
    secure = url.startswith("https:")
    return httpx.Client(
        headers={"User-Agent": "sendlatch"},
        timeout=timeout,
        verify=_trusting(ca_file) if ca_file else _public_roots(),
        trust_env=secure,
        follow_redirects=False,
        limits=httpx.Limits(keepalive_expiry=_IDLE_SECONDS),
    )


def cause_of(error: Exception) -> str:
    """Only the system's own errors are quoted. The library's may repeat a header, or the server's words."""
    is_systems = isinstance(error, httpx.NetworkError | httpx.TimeoutException) and str(error)
    return str(error) if is_systems else type(error).__name__


def seconds_until(time: datetime) -> float:
    return max((time.replace(tzinfo=time.tzinfo or UTC) - datetime.now(UTC)).total_seconds(), 0)


def retry_after(headers: httpx.Headers) -> float:
    """The seconds that an answer asks for, as a number or a date. 0 if it asks for none, or makes no sense."""
    value = headers.get("Retry-After", "")
    with suppress(ValueError):
        return 0 if math.isnan(seconds := float(value)) else max(seconds, 0)
    with suppress(ValueError, OverflowError):
        return seconds_until(parsedate_to_datetime(value))
    return 0


@cache
def _public_roots() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def _trusting(ca_file: FilePath) -> ssl.SSLContext:
    """Besides the public roots, since a private mail server may take the tokens of a public issuer."""
    context = httpx.create_ssl_context()
    try:
        context.load_verify_locations(ca_file)
    except OSError as error:
        raise MailUnavailable(f"Cannot use the ca_file {ca_file}: {error.strerror}.") from None
    return context
