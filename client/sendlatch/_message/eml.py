"""`from_eml`: turns a saved message into an action, or says what it cannot carry."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sendlatch._message.draft import compose
from sendlatch.v1.action_pb2 import EmailAction

if TYPE_CHECKING:
    from email.message import Message
    from pathlib import Path


def from_eml(source: bytes | str | Path | Message, **fields: Any) -> EmailAction:
    """The action for a message. `fields` are as for `compose`, and replace what the message says.

    Transport headers (Received, Date, Message-ID, DKIM-Signature and the like) are dropped. A message
    that would read differently afterwards, such as a signed one, is refused with the cause.
    """
    from sendlatch._message.mime_reader import reading  # Loads the email package, which is slow to import.

    with reading(source) as message:
        return compose(**message.fields(skip=fields) | fields)
