"""Chooses a transport by URL."""

import os
from pathlib import Path
from urllib.parse import unquote, urlsplit

from sendlatch._wire.connection import FilePath, is_loopback
from sendlatch.adapter.transport import Transport
from sendlatch.errors import Invalid, NotConfigured

_FORMS = "smtp://USER@HOST:PORT, smtps://USER@HOST:PORT, resend: or maildir:PATH"


def open_transport(
    url: str, *, username: str = "", password: str | None = None, ca_file: FilePath | None = None
) -> Transport:
    """The transport for a mail URL. Nothing is connected yet.

    The password, or Resend's API key, defaults to SENDLATCH_MAIL_PASSWORD. Other schemes come from
    the entry point group `sendlatch.transports`, whose functions take these same arguments.
    """
    password = os.environ.get("SENDLATCH_MAIL_PASSWORD", "") if password is None else password
    scheme, _, rest = url.strip().partition(":")
    if scheme == "maildir" and rest:
        from sendlatch.adapter.maildir import MaildirTransport

        return MaildirTransport(Path(rest).expanduser().absolute())

    try:
        parts = urlsplit(url.strip())
        host, port = parts.hostname or "", parts.port
    except ValueError:
        raise Invalid(f"The mail URL has a bad host or port. Write {_FORMS}.") from None
    if parts.password:
        raise Invalid("Keep the password out of the mail URL. Use password_file or SENDLATCH_MAIL_PASSWORD.")

    if parts.scheme in ("smtp", "smtps") and host:
        from sendlatch.adapter.smtp import SmtpTransport

        username = username or unquote(parts.username or "")
        if username and not password:
            raise NotConfigured(f"No mail password for {username}. Use password_file or SENDLATCH_MAIL_PASSWORD.")
        implicit = parts.scheme == "smtps"
        if port == 465 and not implicit:
            raise Invalid("Port 465 speaks TLS from the first byte. Write smtps:// in place of smtp://.")
        return SmtpTransport(
            host,
            port or (465 if implicit else 587),
            implicit_tls=implicit,
            username=username,
            password=password,
            ca_file=ca_file,
        )

    if parts.scheme == "resend":
        from sendlatch.adapter.resend import ResendTransport

        password = password.strip()
        if not password:
            raise NotConfigured("No Resend API key. Use password_file or SENDLATCH_MAIL_PASSWORD.")
        if not (password.isascii() and password.isprintable()):  # The HTTP library's error would quote it.
            raise Invalid("The Resend API key has a line break or a character that is not ASCII. Copy it again.")
        if not host:
            return ResendTransport(password)
        return ResendTransport(password, f"{'http' if is_loopback(host) else 'https'}://{parts.netloc}")

    from importlib.metadata import entry_points

    for entry in entry_points(group="sendlatch.transports", name=scheme):
        transport: Transport = entry.load()(url, username=username, password=password, ca_file=ca_file)
        return transport
    raise Invalid(f"That is not a mail URL. Write {_FORMS}.")
