"""Reads a message that is to be sent into the fields of an action, mending what mail libraries get wrong.

An attached or delivered email is never mended, since its reader's program would not mend it either.
"""

import re
from collections.abc import Container, Iterator, Sequence
from difflib import SequenceMatcher
from email.message import Message
from itertools import islice
from pathlib import Path
from typing import Any

from sendlatch._message import addresses, headers
from sendlatch._message.header_text import ENCODED_WORD, decoded, unfolded
from sendlatch._message.media_types import type_of
from sendlatch._message.mime_reader import MAX_CONTENT_HEADER_BYTES, SavedMessage, gap
from sendlatch.errors import Invalid, LimitExceeded, quoted
from sendlatch.v1.action_pb2 import Attachment, Mailbox

_PEOPLE = {"to": "To", "cc": "Cc", "bcc": "Bcc", "reply_to": "Reply-To"}
_TYPED_BY_HAND = ("from", "to", "cc", "bcc", "reply-to", "subject")
_MIN_PART_BYTES = 200
# Longer than any that can be allowed, so one that is cut short is always dropped.
_MAX_NAME = 100
# Python's email package encodes the whole of a value that is long, or under its legacy API not ASCII.
_ENCODED_WHOLE = re.compile(
    rf"(?im)^(content-(?:type|disposition|id))[ \t]*:((?:\s++{ENCODED_WORD}|{ENCODED_WORD})++)[ \t]*(?=\r?$)".encode()
)
_TYPED_HEADER = re.compile(
    rf"(?im)^(?P<indent>[ \t]*+)(?:{'|'.join(_TYPED_BY_HAND)}|content-type|mime-version)[ \t]*+:".encode()
)
_NOBODY = re.compile(r"""(?i)(?:["<]?undisclosed[ -]recipients?(?::;)?[">]?)? ?(?:<>)?""")
_NAME_ALONE = re.compile(r'"(?P<quoted>[^"\\@]++)"|(?P<bare>[^"@<>]++)')
_UNQUOTED_SENDER = re.compile(r'(?P<name>[^"@<>]++)<(?P<address>[^\s"<>]++)>')
_UNTYPED_DISPOSITION = re.compile(rb"(?im)^(content-disposition[ \t]*+:)(?=[ \t]*+filename\*?=)")
_COMMENT = re.compile(r"(?P<link><[^<>]*+>)| ?\([^()]*+\)")
_MBOX_SEPARATOR = re.compile(rb"\nFrom \S{1,256} +(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? [^\n]{10,60}\n>?[!-9;-~]{1,76}[: ]")


class HeaderBudget:
    """What the headers of a message and all its parts may hold, which is what reading it mostly costs."""

    def __init__(self, max_bytes: int, max_recipients: int | None = None) -> None:
        self._max_bytes = self._left = max_bytes
        self._max_recipients = max_recipients

    def take(self, people: Iterator[Mailbox]) -> list[Mailbox]:
        if self._max_recipients is None:
            return list(people)
        # As many again may be named and get no copy.
        taken = list(islice(people, 2 * self._max_recipients))
        if next(people, None) is not None:
            raise LimitExceeded(f"An email may have {self._max_recipients} recipients (limits.recipients).")
        return taken

    def spend(self, head: bytes) -> None:
        self._left -= max(len(head), _MIN_PART_BYTES)
        if self._left < 0:
            raise Invalid(f"The message has too many parts, or more than {self._max_bytes} bytes of headers in all.")


class Outgoing(SavedMessage):
    def __init__(self, source: bytes | str | Path | Message, budget: HeaderBudget, depth: int = 0) -> None:
        self._budget = budget
        super().__init__(source, depth)
        if not depth and self._message.get_unixfrom() and _MBOX_SEPARATOR.search(b"\n" + self._body):
            raise Invalid("This is an mbox file with several messages. Split it, and give one message at a time.")

    def _part(self, source: bytes) -> "Outgoing":
        return Outgoing(source, self._budget, self._depth + 1)

    def _from_the_start(self, source: bytes) -> bytes:
        """A string in a program often has an empty line or an indent before its first header."""
        stripped = source.lstrip()
        lead = source[: len(source) - len(stripped)]
        found = list(_TYPED_HEADER.finditer(stripped, 0, gap(stripped)[0])) if lead else []
        if b"\n" in lead and stripped and not found:
            return source  # It has no headers, and a first line such as `Alert: disk full` is its body.
        if lead.endswith((b" ", b"\t")) and any(one["indent"] for one in found):
            raise Invalid("The message's headers are indented, so they would be read as one. Remove the indent.")
        return stripped

    def people(self, name: str) -> list[Mailbox]:
        return self._budget.take(self._each_person(name))

    def _people_in(self, name: str, value: str) -> list[Mailbox]:
        if _NOBODY.fullmatch(value):
            return []
        try:
            return super()._people_in(name, value)
        except Invalid:
            # An email has one sender, so a comma or colon before its only address is part of the name.
            if name == "From" and (found := _UNQUOTED_SENDER.fullmatch(value)):
                shown = addresses.quote(decoded(name, found["name"]).strip())
                return super()._people_in(name, f"{shown} <{found['address']}>")
            raise

    def _sender(self, mail_from: str | None) -> list[Mailbox]:
        """Mail providers fill in the address, so programs leave it out."""
        if mail_from and len(self.values("From")) == 1 and (found := _NAME_ALONE.fullmatch(self.header("From"))):
            shown = decoded("From", found["quoted"] or found["bare"])
            if "@" not in shown:
                return [Mailbox(name=shown, address=mail_from)]
        if people := self.people("From"):
            return people
        if not mail_from:
            raise Invalid("The message has no From header. Add one, or give a sender.")
        return [Mailbox(address=mail_from)]

    def file(self) -> Attachment:
        file = super().file()
        written = self.header("Content-Type").partition(";")[0].strip()
        if written and written.count("/") != 1:  # The email package takes a type such as `pdf` for plain text.
            file.content_type = type_of(file.filename)
        return file

    def _mended(self, head: bytes) -> bytes:
        self._budget.spend(head)
        head = _UNTYPED_DISPOSITION.sub(rb"\1 attachment;", head)
        return _ENCODED_WHOLE.sub(_written_out, head) if b"=?" in head else head

    def fields(self, skip: Container[str], allow_headers: Sequence[str], mail_from: str | None) -> dict[str, Any]:
        """Keywords for `compose`. People in `skip` are not read, so a caller can replace a bad header."""
        kept, dropped = self._further_headers(allow_headers)
        self._refuse_misspelt_headers()
        fields: dict[str, Any] = {} if "sender" in skip else {"sender": self._sender(mail_from)}
        fields |= {name: self.people(header) for name, header in _PEOPLE.items() if name not in skip}
        if mail_from is not None and not any(_is_same(box.address, mail_from) for box in fields.get("sender", ())):
            # Bounces always go to the From address.
            dropped.append(("Return-Path", f"<{mail_from}>"))
        text, html, attachments = self.content()
        return fields | {
            "subject": self.subject(),
            "text": text,
            "html": html,
            "attachments": attachments,
            "in_reply_to": self.message_ids("In-Reply-To"),
            "references": self.message_ids("References"),
            "headers": kept,
            "dropped_headers": dropped,
        }

    def own_id(self) -> str:
        if len(set(self.values("Message-ID"))) > 1:
            raise Invalid("The message has two different Message-ID headers. Remove one.")
        value = decoded("Message-ID", self.header("Message-ID")).strip()
        if value.startswith("<") and not re.search(r"<[^<>\s]*>", value):
            raise Invalid(f"message_id: {quoted(value)} is not a message id, such as <id@example.com>.")
        return next(iter(self.message_ids("Message-ID")), "" if value == "<>" else value)

    def _further_headers(self, allow_headers: Sequence[str]) -> tuple[list[tuple[str, str]], list[tuple[str, str]]]:
        """Those that are kept, and those whose loss must be named. A header is kept once."""
        usual = {name.lower(): name for name in headers.ALLOWED_HEADERS}
        kept: dict[str, tuple[str, str]] = {}
        dropped: list[tuple[str, str]] = []
        items = list(self._message.raw_items())
        if len(items) >= headers.MAX_HEADERS:
            raise Invalid(f"The message has {headers.MAX_HEADERS} headers or more.")
        for name, raw in items:
            name = name[:_MAX_NAME]
            key, allowed = name.lower(), headers.is_allowed(name, allow_headers)
            if key in _TYPED_BY_HAND or not raw.strip() or (headers.goes_unsaid(name) and not allowed):
                continue
            value = _text_of(name, raw, allowed)
            if allowed and key not in kept:
                kept[key] = (usual.get(key, name), value)
            elif not allowed or kept[key][1] != value:
                dropped.append((name, value))
        first = [kept.pop(key) for key in usual if key in kept]
        return [*first, *kept.values()], dropped

    def _refuse_misspelt_headers(self) -> None:
        """Unknown headers are dropped, which for one of these would lose a recipient or the subject."""
        for name in {name.lower() for name, _ in self._message.raw_items()} - {*_TYPED_BY_HAND, "fcc", "gcc", "dcc"}:
            for meant in _TYPED_BY_HAND if name.isalpha() and len(name) <= _MAX_NAME else ():
                if sorted(name) == sorted(meant) or SequenceMatcher(None, name[:20], meant).ratio() >= 0.8:
                    raise Invalid(f"The header {name.title()} would be dropped. Did you mean {meant.title()}?")


def _is_same(address: str, other: str) -> bool:
    return "@" in other[1:-1] and addresses.tidy(address, "sender").lower() == addresses.tidy(other, "sender").lower()


def _text_of(name: str, raw: str, allowed: bool) -> str:
    """A header that is dropped cannot have the message refused. One that cannot be read is dropped without a value."""
    try:
        text = decoded(name, unfolded(name, raw)).strip()
    except Invalid:
        if allowed:
            raise
        return ""
    if text.isascii() or headers.is_free_text(name):
        return text
    # No program shows a comment, and only ASCII can go beside a link or a keyword.
    return _COMMENT.sub(lambda found: found[0] if found[0].isascii() or found["link"] else "", text).strip()


def _written_out(header: re.Match[bytes]) -> bytes:
    name = header[1].decode()
    if len(header[2]) > MAX_CONTENT_HEADER_BYTES:
        raise Invalid(f"A {name} header is longer than {MAX_CONTENT_HEADER_BYTES} bytes.")
    value = decoded(name, unfolded(name, header[2].decode("ascii", "surrogateescape")))
    if re.search(r"[\0\r\n]", value):
        raise Invalid(f"A {name} header has an encoded line break.")
    return f"{name}: {value}".encode()
