"""Refuses an email that its mailbox cannot carry, before anyone spends time on it."""

from datetime import UTC, datetime

from sendlatch._message import addresses, invitation
from sendlatch.errors import LimitExceeded
from sendlatch.v1.action_pb2 import Attachment, EmailAction
from sendlatch_sidecar.config.mail import Mail

# Encoding makes nothing more than this many times larger, and adds less than this for each part.
_MAX_GROWTH = 4
_MAX_PART_BYTES = 2048
_BASE64_LINE = 76
# A third party's transport has to be asked.
_TAKING_AN_ENVELOPE = ("smtp:", "smtps:", "maildir:")


def check_capacity(mail: Mail, action: EmailAction, size: int) -> None:
    """`size` is that of the canonical encoding. It spares most emails from being rendered."""
    max_recipients, max_bytes = mail.capacity
    if max_recipients and (count := len(addresses.recipients(action))) > max_recipients:
        raise LimitExceeded(
            f"The email has {count} recipients, and the mailbox {mail.label} takes {max_recipients} "
            "(max_recipients). Send it as several."
        )
    may_exceed = max_bytes and _MAX_GROWTH * size + _MAX_PART_BYTES * (len(action.attachments) + 1) > max_bytes
    if may_exceed and (encoded := encoded_size(action)) > (max_bytes or 0):
        raise LimitExceeded(
            f"The email has {encoded} bytes once it is encoded, and the mailbox {mail.label} takes {max_bytes:d} "
            "(max_bytes). Attach less, or link to the files."
        )
    if mail.url and mail.provider.api_name:
        from sendlatch.adapter.providers import check_carries

        check_carries(mail.provider, action)
    elif (action.shown_to or action.shown_cc) and mail.url and not mail.url.startswith(_TAKING_AN_ENVELOPE):
        from sendlatch.adapter.transport import check_needs_no_envelope
        from sendlatch_sidecar.config.transports import transport_for

        if not transport_for(mail).takes_envelope:
            check_needs_no_envelope(action, f"the mailbox {mail.label}")


def encoded_size(action: EmailAction) -> int:
    """Of the rendered message with a Bcc header. Files are measured without being encoded."""
    from sendlatch.adapter.mime import bcc_header, render

    hollow = EmailAction(**{field.name: value for field, value in action.ListFields() if field.name != "attachments"})
    files = 0
    for file in action.attachments:
        if invitation.is_invitation(file) or file.content_type.lower().startswith("message/"):
            hollow.attachments.append(file)
            continue
        fields = {field.name: value for field, value in file.ListFields()}
        characters = -(-len(fields.pop("content", b"")) // 3) * 4
        files += characters + 2 * -(-characters // _BASE64_LINE)
        hollow.attachments.append(Attachment(**fields))
    message_id = f"<{'0' * 32}@{addresses.domain_of(action.sender.address)}>"
    return files + len(bcc_header(action)) + len(render(hollow, message_id, datetime.fromtimestamp(0, UTC)).mime)
