"""A draft as text, field by field, so that drafts can be compared. Every field of an email is in it."""

import hashlib
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

from sendlatch._message.addresses import recipients
from sendlatch.v1.action_pb2 import Attachment, EmailAction, Header, Mailbox, Tool
from sendlatch_sidecar.review.presentation import PEOPLE, attachment_in_words, label, mailbox_in_words
from sendlatch_sidecar.review.sections import parts_in_words

#: The labels of `Draft.bodies`. The last is what a mail program shows of the attachments.
BODIES = _, HTML, PARTS = ("Text", "HTML", "In the attachments")
TO, SUBJECT, ATTACHMENTS, IN_REPLY_TO = "To", "Subject", "Attachments", "In-Reply-To"
#: A draft with more in one body, or in all its other fields, is reviewed alone.
MAX_CHARACTERS = 200_000

# The same for all the drafts that are compared, or else in `Draft.bodies`.
_NOT_FIELDS = ("tenant", "actor", "task", "text", "html")
# Enough that nobody can make two files that look the same.
_DIGEST_DIGITS = 32
_SIZE_AND_DIGEST = re.compile(r", [\d.]+ \w+, SHA-256 [0-9a-f]+")


class Draft(NamedTuple):
    id: str
    #: What no row of a table could show, so that it must be the same throughout a campaign: who sends it, which
    #: bodies it has, and the pictures in them.
    frame: tuple[object, ...]
    #: By label. Several people or files stand on a line each.
    fields: dict[str, str]
    bodies: tuple[str, str, str]
    #: The addresses of To, Cc and Bcc.
    recipients: Sequence[str]


class Requested(Protocol):
    """A grant, or the store's record of one."""

    id: str
    send: bool
    revises: str


class DraftReader:
    """Reads attachments once for a run of drafts that have the same."""

    def __init__(self) -> None:
        self._attachments = self._parts = ""

    def read(self, grant: Requested, action: EmailAction) -> Draft | None:
        """None for a draft that must be reviewed alone."""
        text, html = action.text, action.html
        if grant.revises or max(len(text), len(html)) > MAX_CHARACTERS:
            return None
        fields, pictures = dict[str, str](), []
        for field, value in action.ListFields():
            if field.name == "headers":
                fields |= {f"Header {header.name}": header.value or "(empty)" for header in value}
            elif field.name not in _NOT_FIELDS:
                fields[_label(field.name)] = _in_words(value)
        if (attachments := fields.get(ATTACHMENTS, "")) != self._attachments:
            self._attachments, self._parts = attachments, parts_in_words(list(action.attachments))
        for file in action.attachments:
            if file.inline or file.content_id:
                pictures.append(hashlib.sha256(file.SerializeToString()).digest())
        if max(len(self._parts), sum(map(len, fields.values()))) > MAX_CHARACTERS:
            return None
        frame = (grant.send, bool(text), bool(html), *pictures)
        return Draft(grant.id, frame, fields, (text, html, self._parts), recipients(action))


@lru_cache
def _label(field: str) -> str:
    return IN_REPLY_TO if field == "in_reply_to" else label(field)


_IN_WORDS: dict[type, Callable[[Any], str]] = {
    str: str,
    bool: lambda _: "yes",
    Mailbox: mailbox_in_words,
    Attachment: lambda file: attachment_in_words(file, _DIGEST_DIGITS),
    Header: lambda header: header.name,
    Tool: lambda tool: f"{tool.name} {tool.version}".strip(),
}


def _in_words(value: Any) -> str:
    if in_words := _IN_WORDS.get(type(value)):
        return in_words(value)
    return "\n".join([_IN_WORDS[type(item)](item) for item in value])


def names_and_types(attachments: str) -> str:
    return _SIZE_AND_DIGEST.sub("", attachments)


def in_order(labels: set[str]) -> list[str]:
    """As on a draft's own page."""
    known = [*PEOPLE.values(), SUBJECT, ATTACHMENTS]
    return [*(one for one in known if one in labels), *sorted(labels.difference(known))]
