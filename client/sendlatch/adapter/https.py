"""The one way that a provider is reached over HTTP."""

import ssl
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
