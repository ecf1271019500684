"""Makes the transport that a mailbox's table describes."""

from sendlatch._wire.connection import read_password
from sendlatch.adapter import Transport, open_transport
from sendlatch_sidecar.config.mail import Mail


def transport_for(mail: Mail) -> Transport:
    """One connection's worth, not connected yet. It reads the password afresh."""
    password = read_password(mail.password_file, "mail password") if mail.password_file else None
    return open_transport(mail.url, username=mail.username, password=password, ca_file=mail.ca_file)
