"""Finds one person in an email, by their address in any spelling, and tells what part they have in it."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from enum import Enum, auto

import idna
from google.protobuf.message import Message

from sendlatch.v1.action_pb2 import Attachment, EmailAction
from sendlatch.v1.grant_pb2 import Context
from sendlatch_sidecar.core.addressing import mailbox_of
from sendlatch_sidecar.screening import parts
from sendlatch_sidecar.screening.characters import normalised
from sendlatch_sidecar.screening.parts.content import Content

_TAG = r"(?:(?:\+|%2b)[\w.+=-]{0,64}+)?"
_AT = r'"?(?:@|\uff20|%40|&commat;| ?[\[(]at[\])] ?)'
# Not those of scripts without spaces, where an address stands right against the words around it.
_LETTER = "[0-9a-z\u00c0-\u052f]"
# Markdown's converters write an address in these, to hide it from harvesters.
_REFERENCE = r"&#(?:[0-9]{2,7}|[xX][0-9a-fA-F]{2,6});"
_REFERENCE_IN_TEXT, _REFERENCE_IN_BYTES = re.compile(_REFERENCE), re.compile(_REFERENCE.encode())
# More than a local part with its tag, and than what shows where a domain ends.
_BYTES_BEFORE, _BYTES_AFTER = 512, 16


class Part(Enum):
    #: They get it or its answers, are shown as getting it, are in its context, or wrote or got an email attached to it.
    PARTY = auto()
    #: It is an edit or redraft of such an email, or the other way round.
    VERSION = auto()
    #: It is from them, to others.
    SENDER = auto()
    #: Their address is somewhere else in it.
    MENTIONED = auto()


class Person:
    """As on the suppression list, an address stands for its +tags too, and one with a tag only for itself."""

    def __init__(self, address: str) -> None:
        """Its domain is in lowercase A-labels."""
        self.address = _lower(address)
        local, _, domain = self.address.rpartition("@")
        forms = {domain}
        with suppress(UnicodeError):
            forms.add(idna.decode(domain))
        self._domain_in_bytes = re.compile(b"|".join(b"".join(map(_spellings, form)) for form in forms))
        tag = _TAG if mailbox_of(self.address) == self.address else ""
        domains = "|".join(map(re.escape, forms))
        spelt = re.escape(local).replace(r"\+", r"(?:\+|%2b)")
        self._pattern = re.compile(rf"{spelt}{tag}{_AT}(?:{domains})(?!(?:\.|-{{0,3}}){_LETTER})")
        letter = _LETTER if local.isascii() else r"[^\W_]"
        self._runs_on = re.compile(rf"{letter}(?<!%[0-9a-f]{{2}})\Z")
        self._is_joined = re.compile(rf"{letter}(?:[.']|[_+-]+)\Z")

    def has(self, address: str) -> bool:
        return self.address in (address.lower(), mailbox_of(address))

    def may_be_in(self, data: bytes) -> bool:
        """A quick look, which is false only if the bytes do not spell the domain, nor hide letters as HTML can."""
        return bool(self._domain_in_bytes.search(data.lower()) or _REFERENCE_IN_BYTES.search(data))

    def is_in(self, texts: Iterable[str | bytes], loosely: bool = False) -> bool:
        """Loosely, zoe@ is also in `welcome-zoe@`, which could be someone else's address."""
        pieces = (piece for one in texts for piece in ([one] if isinstance(one, str) else self._around_domain(one)))
        for text in (_lower(_REFERENCE_IN_TEXT.sub(lambda found: html.unescape(found[0]), piece)) for piece in pieces):
            for found in self._pattern.finditer(text):
                before = text[max(found.start() - 4, 0) : found.start()]
                if not (self._runs_on.search(before) or (self._is_joined.search(before) and not loosely)):
                    return True
        return False

    def _around_domain(self, data: bytes) -> Iterator[str]:
        """Normalising all of a binary file would take a hundred times as long."""
        for found in self._domain_in_bytes.finditer(data.lower()):
            yield data[max(found.start() - _BYTES_BEFORE, 0) : found.end() + _BYTES_AFTER].decode(errors="replace")

    def part_in(self, action: EmailAction, context: Sequence[Context]) -> Part | None:
        if any(self.has(box.address) for box in (*action.to, *action.cc, *action.shown_to, *action.shown_cc)):
            return Part.PARTY
        # Before the rest, since a shared mailbox is also in the Bcc, Reply-To and context of all that it sends.
        if self.has(action.sender.address):
            return Part.SENDER
        if any(self.has(box.address) for box in (*action.bcc, *action.reply_to)):
            return Part.PARTY
        if self.is_in(item.email or item.text for item in context):
            return Part.PARTY
        for email in (Attachment(content_type="message/rfc822", content=item.email) for item in context if item.email):
            if self.is_in(_read(parts.read([email]).contents)):
                return Part.PARTY
        attached = parts.read(action.attachments).contents
        if self.is_in(field.value for part in attached for field in part.fields):
            return Part.PARTY
        return Part.MENTIONED if self.is_in(_values(action)) or self.is_in(_read(attached)) else None


def _spellings(character: str) -> bytes:
    """A pattern for it in UTF-8 whose ASCII is in lower case."""
    cases = (character, character.upper())
    forms = {normalised(form, one).encode().lower() for form in ("NFC", "NFD") for one in cases}
    return b"(?:%s)" % b"|".join(map(re.escape, sorted(forms))) if len(forms) > 1 else re.escape(forms.pop())


def _lower(text: str) -> str:
    return normalised("NFC", text.lower())


def _read(found: Iterable[Content]) -> Iterator[str]:
    for part in found:
        yield from (part.subject, part.text, part.html, *(field.value for field in part.fields))


def _values(message: Message) -> Iterator[str | bytes]:
    """Every text and file, at any depth, but not an address, of which another may be a part."""
    for field, value in message.ListFields():
        for one in [value] if isinstance(value, str | bytes | int | Message) else value:
            if isinstance(one, Message):
                yield from _values(one)
            elif isinstance(one, str | bytes) and field.name not in ("address", "actor"):
                yield one
