"""Chooses a transport by URL."""

import os
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import SplitResult, unquote, urlsplit

from sendlatch._wire.connection import FilePath, is_loopback
from sendlatch.adapter.oauth import OAuth, tokens_for
from sendlatch.adapter.providers import OAUTH_SCHEMES
from sendlatch.adapter.transport import Transport
from sendlatch.errors import Invalid, NotConfigured, missing_extra

_FORMS = "smtp://USER@HOST:PORT, smtps://USER@HOST:PORT, gmail:, graph:, resend: or maildir:PATH"
_SERVERS = {"gmail": "gmail.googleapis.com", "graph": "graph.microsoft.com", "resend": "api.resend.com"}


def open_transport(
    url: str,
    *,
    username: str = "",
    password: str | None = None,
    ca_file: FilePath | None = None,
    oauth: OAuth | None = None,
    ehlo_name: str = "",
) -> Transport:
    """The transport for a mail URL. Nothing is connected yet.

    The password, or Resend's API key, defaults to SENDLATCH_MAIL_PASSWORD. Transports with equal `oauth` share one
    token. Other schemes come from the entry point group `sendlatch.transports`, whose functions take `url`,
    `username`, `password` and `ca_file`.
    """
    password = os.environ.get("SENDLATCH_MAIL_PASSWORD", "") if password is None else password
    scheme, _, rest = url.strip().partition(":")
    if scheme == "maildir" and rest:
        from sendlatch.adapter.maildir import MaildirTransport

        return MaildirTransport(Path(rest).expanduser().absolute())

    parts = _split(url)
    login = username or unquote(parts.username or "")
    if parts.scheme in ("smtp", "smtps") and parts.hostname:
        return _smtp(parts, login, password, ca_file, oauth, ehlo_name)
    if oauth and parts.scheme in OAUTH_SCHEMES:
        return _mailbox_api(parts, login, ca_file, oauth)
    if oauth:
        raise Invalid("oauth: is only for smtp://, smtps://, gmail: and graph:.")
    if parts.scheme == "resend":
        return _resend(parts, password.strip(), ca_file)

    from importlib.metadata import entry_points

    for entry in entry_points(group="sendlatch.transports", name=scheme):
        transport: Transport = entry.load()(url, username=username, password=password, ca_file=ca_file)
        return transport
    if parts.scheme in OAUTH_SCHEMES:
        raise NotConfigured(f"{parts.scheme}: takes no password. It needs oauth; see docs/providers.md.")
    raise Invalid(f"That is not a mail URL. Write {_FORMS}.")


def _split(url: str) -> SplitResult:
    try:
        parts = urlsplit(url.strip())
        _ = parts.port
    except ValueError:
        raise Invalid(f"The mail URL has a bad host or port. Write {_FORMS}.") from None
    if parts.password:
        raise Invalid("Keep the password out of the mail URL. Use password_file or SENDLATCH_MAIL_PASSWORD.")
    return parts


def _smtp(
    url: SplitResult, login: str, password: str, ca_file: FilePath | None, oauth: OAuth | None, ehlo_name: str
) -> Transport:
    from sendlatch.adapter.smtp import SmtpTransport
    from sendlatch.adapter.smtp_per_sender import PerSenderTransport

    if login and not (password or oauth):
        raise NotConfigured(f"No mail password for {login}. Use password_file or SENDLATCH_MAIL_PASSWORD.")
    implicit = url.scheme == "smtps"
    if url.port == 465 and not implicit:
        raise Invalid("Port 465 speaks TLS from the first byte. Write smtps:// in place of smtp://.")
    tokens = tokens_for(oauth.completed(url), ca_file) if oauth else None

    def transport_as(user: str) -> Transport:
        return SmtpTransport(
            url.hostname or "",
            url.port or (465 if implicit else 587),
            implicit_tls=implicit,
            username=user,
            password="" if tokens else password,
            ca_file=ca_file,
            ehlo_name=ehlo_name,
            access_token=partial(tokens.get, user) if tokens else None,
            token_refused=tokens.forget if tokens else None,
        )

    return PerSenderTransport(transport_as, tokens) if tokens and not login else transport_as(login)


def _mailbox_api(url: SplitResult, login: str, ca_file: FilePath | None, oauth: OAuth) -> Transport:
    if url.path.strip("/") and not url.netloc:
        raise Invalid(f"Write {url.scheme}: with nothing after it, and give the mailbox's address as username.")
    base_url, tokens = _base_url(url, ca_file), tokens_for(oauth.completed(url), ca_file)
    from sendlatch.adapter.gmail import GmailTransport
    from sendlatch.adapter.graph import GraphTransport

    return (GmailTransport if url.scheme == "gmail" else GraphTransport)(base_url, tokens, login, ca_file)


def _resend(url: SplitResult, api_key: str, ca_file: FilePath | None) -> Transport:
    if find_spec("httpx") is None:
        raise missing_extra("resend", ImportError(name="httpx"))
    from sendlatch.adapter.resend import ResendTransport

    if not api_key:
        raise NotConfigured("No Resend API key. Use password_file or SENDLATCH_MAIL_PASSWORD.")
    if not (api_key.isascii() and api_key.isprintable()):  # The HTTP library's error would quote it.
        raise Invalid("The Resend API key has a line break or a character that is not ASCII. Copy it again.")
    return ResendTransport(api_key, _base_url(url, ca_file), ca_file)


def _base_url(url: SplitResult, ca_file: FilePath | None) -> str:
    """As with SMTP, only loopback without a `ca_file` goes without TLS."""
    if not url.netloc:
        return f"https://{_SERVERS[url.scheme]}"
    if not url.hostname:
        raise Invalid(f"The mail URL has no host. Write {url.scheme}: or {url.scheme}://HOST:PORT.")
    is_plain = is_loopback(url.hostname) and not ca_file
    return f"{'http' if is_plain else 'https'}://{url.netloc.rpartition('@')[2]}"
