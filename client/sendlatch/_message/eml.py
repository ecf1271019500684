"""`from_eml`: turns a saved message into an action, or says what it cannot carry."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from sendlatch._message import envelope as envelopes
from sendlatch._message.draft import compose
from sendlatch.v1.action_pb2 import EmailAction, Mailbox

if TYPE_CHECKING:
    from email.message import Message
    from pathlib import Path


def from_eml(
    source: bytes | str | Path | Message, *, envelope: str | Iterable[str | Mailbox] | None = None, **fields: Any
) -> EmailAction:
    """The action for a message. `fields` are as for `compose`, and replace what the message says.

    Transport headers (Received, Date, Message-ID, DKIM-Signature and the like) are dropped. Any other header that is
    not allowed goes into `dropped_headers`, so that `request` can name it. A message that would read differently
    afterwards, such as a signed one, is refused with the cause.

    With `envelope`, the message is taken as a mail server would take it: exactly those addresses get it,
    and it keeps its Message-ID.
    """
    return read_message(source, envelope, fields)


def read_message(
    source: bytes | str | Path | Message,
    envelope: str | Iterable[str | Mailbox] | None,
    fields: dict[str, Any],
    allow_headers: Sequence[str] = (),
    mail_from: str | None = None,
    max_header_bytes: int = 2 * 2**20,
    max_recipients: int | None = None,
) -> EmailAction:
    """As `from_eml`, for a caller that may know the tenant's `allow_headers`, its limits and the envelope's sender."""
    # These load the email package, which is slow to import.
    from sendlatch._message.mime_reader import refusing_malformed
    from sendlatch._message.outgoing import HeaderBudget, Outgoing

    with refusing_malformed():
        message = Outgoing(source, HeaderBudget(max_header_bytes, max_recipients))
        found = message.fields(fields, allow_headers, mail_from)
        if envelope is not None and "message_id" not in fields:
            found["message_id"] = message.own_id()
        action = compose(**found | fields)
        if envelope is not None:
            envelopes.deliver_only_to(action, envelopes.parse(envelope))
        return action
