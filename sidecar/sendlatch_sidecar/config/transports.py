"""Makes the transport that a mailbox's table describes."""

from sendlatch._wire.connection import read_password
from sendlatch.adapter import Transport, open_transport
from sendlatch_sidecar.config.mail import Mail


def transport_for(mail: Mail) -> Transport:
    """One connection's worth, not connected yet. It reads the password afresh, and shares the mailbox's token."""
    return open_transport(
        mail.url,
        username=mail.login if mail.oauth else mail.username,
        password=read_password(mail.password_file, "mail password") if mail.password_file else None,
        ca_file=mail.ca_file,
        oauth=mail.oauth_settings,
        ehlo_name=mail.ehlo_name,
    )
