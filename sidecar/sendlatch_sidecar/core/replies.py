"""What a mail server said, in the form that may outlive the email."""

import re

from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.states import marker

_WORD = re.compile(r"[^\s<>\"(),;:\[\]]+")
# A shorter subject may be the server's own words.
_MIN_QUOTED_SUBJECT = 8


def lasting(reply: str, record: Record) -> str:
    """Without the addresses and the subject that servers quote when they refuse an email."""
    if len(record.summary.subject) >= _MIN_QUOTED_SUBJECT:
        reply = reply.replace(record.summary.subject, "[subject]")
    own_id = marker(record).strip("<>")  # One that a program chose could be an address.
    return _WORD.sub(lambda word: "[address]" if "@" in word[0][1:] and word[0] != own_id else word[0], reply)
