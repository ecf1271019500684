"""What is found in an attachment, and how much may be read to find it."""

from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from sendlatch._message.html import Link
from sendlatch.errors import Invalid
from sendlatch.v1.action_pb2 import Attachment, Mailbox

#: As much as any check of what a file is looks at.
START_BYTES = 100
# Each limit is for all the attachments of one email together.
MAX_TEXT_BYTES = 1_000_000
#: Of plain text files that are only downloads. They are counted apart, so that a log cannot crowd out an invitation.
MAX_DOWNLOAD_BYTES = 200_000
MAX_PIECES = 1000
#: However short it is, each may take the reader of HTML a fifth of a second.
MAX_PAGES = 50
MAX_HEADER_BYTES = 2_000_000
#: Bytes count again at each level of nesting, where they are searched and copied again.
MAX_OPENED_BYTES = 256 * 2**20
# ASCII, with what starts other characters in UTF-7, HZ and ISO 2022.
_ASCII_SAMPLE = "<a>+AGE-~{AA~}\x1b$BAA\x1b(B\x1b$)C\x0eAA\x0f."
_MARKS = {BOM_UTF8: "utf-8", BOM_UTF16_LE: "utf-16-le", BOM_UTF16_BE: "utf-16-be"}


class Field(NamedTuple):
    label: str
    value: str


class File(NamedTuple):
    """What most checks need of an attachment. Each use of the attachment's own `content` would copy all of it."""

    #: With only the first bytes of its content.
    start: Attachment
    size: int

    @classmethod
    def of(cls, file: Attachment) -> Self:
        data = file.content
        start = Attachment(filename=file.filename, content_type=file.content_type, inline=file.inline)
        start.content = data[:START_BYTES]
        return cls(start, len(data))


@dataclass
class Content:
    title: str
    subject: str = ""
    #: An attached email's people and date, or an event's time, place and people.
    fields: list[Field] = field(default_factory=list)
    text: str = ""
    html: str = ""
    #: Those that are in neither `text` nor `html`.
    links: list[Link] = field(default_factory=list)
    files: list[File] = field(default_factory=list)
    #: Whom a calendar program may write to: those who get the answers, and the others.
    organisers: list[Mailbox] = field(default_factory=list)
    attendees: list[Mailbox] = field(default_factory=list)
    #: What it holds that can run.
    active: list[str] = field(default_factory=list)
    #: Why some of it was not read, or could be read in another way. Each is a sentence.
    unread: list[str] = field(default_factory=list)
    #: True of a named plain text file, which most mail programs only offer to open.
    download: bool = False
    #: Which of the action's attachments holds it.
    position: int = 0
    #: Its `files` whole, until they have been read in their turn.
    attached: list[Attachment] = field(default_factory=list)


class Allowance:
    def __init__(self, limit: int, of: str) -> None:
        self._left = limit
        self._refusal = f"An email's attachments are read up to {limit:,} {of}."

    def spend(self, amount: int) -> None:
        """What does not fit spends nothing, so that smaller things after it are still read."""
        if amount > self._left:
            raise Invalid(self._refusal)
        self._left -= amount


class Budget:
    def __init__(self) -> None:
        self.text = Allowance(MAX_TEXT_BYTES, "bytes of text")
        self.downloads = Allowance(MAX_DOWNLOAD_BYTES, "bytes of text files")
        self.pieces = Allowance(MAX_PIECES, "parts and events")
        self.pages = Allowance(MAX_PAGES, "HTML documents")
        self.headers = Allowance(MAX_HEADER_BYTES, "bytes of headers")
        self.opened = Allowance(MAX_OPENED_BYTES, "bytes, counted at each level of nesting")


def text_of(content: bytes, content_type: str, allowance: Allowance) -> str:
    """In the character set that its type names."""
    allowance.spend(len(content))
    return _decoded(content, content_type)


def check_charset(file: Attachment) -> None:
    """A saved file has no type. It is then read by its byte order mark, or with its ASCII as ASCII."""
    mark = next(filter(file.content.startswith, _MARKS), b"")
    text = _ASCII_SAMPLE + ("\xe9" if mark else "")
    with suppress(Invalid):
        if _decoded(mark + text.encode(_MARKS.get(mark, "ascii")), file.content_type) == text:
            return
    raise Invalid("It says something else in a program that ignores the character set of its type.")


def _decoded(content: bytes, content_type: str) -> str:
    from sendlatch._message.mime_reader import reading  # Loads the email package, which is slow to import.

    with reading(f"Content-Type: {content_type}\r\n\r\n".encode() + content) as message:
        return message.text().removeprefix("\ufeff")
