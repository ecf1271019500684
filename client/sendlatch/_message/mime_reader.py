"""Reads a MIME message's people, bodies and files, on top of the email package."""

import binascii
import codecs
import email.errors
import email.policy
import re
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from email.generator import BytesGenerator
from email.header import Header
from email.message import Message
from email.parser import BytesParser
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any

from sendlatch._message import invitation
from sendlatch._message.addresses import QUOTED_STRING
from sendlatch._message.flowed import unflowed
from sendlatch._message.header_people import in_pieces, people_in
from sendlatch._message.header_text import SUPERSETS, decoded, require_decoded, unfolded
from sendlatch.errors import Invalid, quoted
from sendlatch.v1.action_pb2 import Attachment, Mailbox

#: Text, HTML and attachments.
Content = tuple[str, str, list[Attachment]]

_UNSUPPORTED_TYPES = {
    "multipart/signed": "is signed, and the signature would not survive",
    "multipart/encrypted": "is encrypted, so nobody could review it",
    "application/pkcs7-mime": "is signed or encrypted with S/MIME",
    "application/x-pkcs7-mime": "is signed or encrypted with S/MIME",
    "multipart/report": "is a delivery report, whose structure an action cannot hold",
}
_BOUNDARY = rf'(?i){QUOTED_STRING}|\([^()]*+\)|;\s*+(?P<name>boundary[*\d]*+)\s*+=\s*+(?P<unquoted>[^";\s(]*+)'
_UNQUOTED_NAME = rf'(?i)({QUOTED_STRING})|(\b(?:file)?name=)([^";]+)(?=;|$)'
# Python has these codecs, but they are no character sets, and some take quadratic time.
_NOT_CHARSETS = ("idna", "punycode", "unicode-escape", "raw-unicode-escape")
_CONTENT_HEADER = re.compile(rb"(?im)^content-(type|disposition|transfer-encoding)[ \t]*:(.*(?:\n[ \t].*)*+)")
_BASE64_DIGIT = re.compile(rb"[A-Za-z0-9+/]")
_MAX_DEPTH = 20
MAX_PARTS = 1000
# The email package takes quadratic time over one header.
_MAX_HEAD_BYTES = 2**20
MAX_CONTENT_HEADER_BYTES = 8192
_MAX_CONTENT_HEADER_MARKS = 500
# A line of uuencode has 61 bytes. One that is cut short is filled up with zeros.
_MIN_UUENCODED_LINE = 30


class _Verbatim(BytesGenerator):
    """Writes each part's payload as it is. The usual generator changes line ends, and fails on Unicode."""

    def write(self, s: str) -> None:
        self._fp.write(s.encode("utf-8", "surrogateescape"))  # type: ignore[attr-defined]

    _write_lines = write

    def _write_headers(self, msg: Message) -> None:
        assert self.policy
        for name, value in msg.raw_items():
            # Only the legacy policy knows the legacy API's Header.
            text = value.encode() if isinstance(value, Header) else value
            self._fp.write(self.policy.fold_binary(name, text))  # type: ignore[attr-defined]
        self.write(self.policy.linesep)


@contextmanager
def reading(source: bytes | str | Path | Message, depth: int = 0) -> Iterator["SavedMessage"]:
    with refusing_malformed():
        yield SavedMessage(source, depth)


@contextmanager
def refusing_malformed() -> Iterator[None]:
    """Within the block, the assorted errors that the email package raises become `Invalid`."""
    try:
        yield
    except Invalid:
        raise
    except (ValueError, LookupError, AttributeError, TypeError, RecursionError) as error:
        raise Invalid("The message has a malformed header or is not valid Unicode. Save it again as .eml.") from error


class SavedMessage:
    """One message or part. Parts are cut from the source bytes, so an attached email stays as it was."""

    def __init__(self, source: bytes | str | Path | Message, depth: int = 0) -> None:
        if isinstance(source, Message):
            saved = BytesIO()
            _Verbatim(saved, policy=email.policy.default.clone(utf8=True, max_line_length=0)).flatten(source)
            source = saved.getvalue()
        elif isinstance(source, str):
            source = source.encode("utf-8", "surrogateescape")
        elif isinstance(source, Path):
            try:
                source = source.read_bytes()
            except OSError as error:
                raise Invalid(f"Cannot read {error.filename}: {error.strerror}.") from error
        elif not isinstance(source, bytes):
            raise Invalid(f"Expected a message's bytes, a Path or an EmailMessage, and got {type(source).__name__}.")
        if depth > _MAX_DEPTH:
            raise Invalid(f"The message has parts nested more than {_MAX_DEPTH} deep.")
        if depth == 0:
            source = self._from_the_start(source.removeprefix(b"\xef\xbb\xbf"))
            if b"\n" not in source:
                source = source.replace(b"\r", b"\n")
        self._depth = depth
        head_end, body_start = gap(source)
        head, self._body = self._mended(source[:head_end]), source[body_start:]
        _check_head(head)
        # The email package parses a header anew at each look.
        self._parsed: Any = cache(email.policy.default.header_factory)
        policy = email.policy.default.clone(header_factory=self._parsed)
        self._message = BytesParser(policy=policy).parsebytes(head, headersonly=True)
        self.kind = self._message.get_content_type()
        if stray := self._message.get_payload(decode=True):
            assert isinstance(stray, bytes)
            raise Invalid(
                f"This is not an email header: {quoted(stray.splitlines()[0].decode(errors='replace'))}. A message "
                "is lines of `Name: value`, an empty line and the body, saved as .eml in UTF-8 or ASCII."
            )

    def _from_the_start(self, source: bytes) -> bytes:
        return source.lstrip()

    def _mended(self, head: bytes) -> bytes:
        return head

    def header(self, name: str) -> str:
        """A header's first value, unfolded and not decoded."""
        return next(iter(self.values(name)), "")

    def subject(self) -> str:
        if len(set(self.values("Subject"))) > 1:
            raise Invalid("The message has two different Subject headers. Remove one.")
        return decoded("Subject", self.header("Subject"))

    def message_ids(self, name: str) -> list[str]:
        value = decoded(name, self.header(name))
        return re.findall(r"<[^<>\s]+>", value) or [word for word in value.split() if "@" in word]

    def people(self, name: str) -> list[Mailbox]:
        return list(self._each_person(name))

    def _each_person(self, name: str) -> Iterator[Mailbox]:
        for whole in self.values(name):
            for piece in in_pieces(name, whole):
                yield from self._people_in(name, piece)

    def _people_in(self, name: str, value: str) -> list[Mailbox]:
        return people_in(name, value)

    def content(self, strict: bool = True) -> Content:
        """The text, the HTML and the attachments. Unless strict, a signed message gives what it signs."""
        kind = self.kind
        if strict and kind in _UNSUPPORTED_TYPES:
            raise Invalid(f"The message {_UNSUPPORTED_TYPES[kind]} ({kind}). Attach it as a file instead.")
        if kind.startswith("multipart/"):
            pieces = deque(self.pieces())
            if self._depth:
                self._body = b""  # Or each level of nesting would hold a copy of what is inside it.
            parts = [self._part(pieces.popleft()).content(strict) for _ in range(len(pieces))]
            if strict and kind == "multipart/alternative":
                _refuse_lost_alternatives(parts)
            return _combined(kind, parts)
        if self.is_body():
            return (self.text(), "", []) if kind == "text/plain" else ("", self.text(), [])
        return "", "", [self.file()]

    def _part(self, source: bytes) -> "SavedMessage":
        return SavedMessage(source, self._depth + 1)

    def is_body(self) -> bool:
        return self.kind in ("text/plain", "text/html") and not self._filename() and self._disposition() != "attachment"

    def file(self) -> Attachment:
        parameters = "".join(
            f"; {key}={value}"
            for key in ("charset", "method")
            if isinstance(value := self._message.get_param(key), str) and value
        )
        content_id = self.header("Content-ID")
        return Attachment(
            filename=self._filename(),
            content_type=self.kind + parameters,
            content=self._bytes(),
            content_id=content_id,
            inline=self._disposition() == "inline" or (not self._disposition() and bool(content_id)),
        )

    def values(self, name: str) -> list[str]:
        """Each value of a header, unfolded and not decoded."""
        return [unfolded(name, value) for key, value in self._message.raw_items() if key.lower() == name.lower()]

    def _disposition(self) -> str | None:
        return self._message.get_content_disposition()

    def _filename(self) -> str:
        for header, key in (("Content-Disposition", "filename"), ("Content-Type", "name")):
            # Some programs leave a name unquoted although it has spaces or is an encoded word.
            value = re.sub(_UNQUOTED_NAME, lambda m: m[1] or f'{m[2]}"{m[3]}"', self.header(header))
            if name := self._parsed(header, value).params.get(key):
                return require_decoded("attachment's name in the " + header, name)
        return ""

    def pieces(self) -> Iterator[bytes]:
        """The source of each part of a multipart. One that is cut short gives what it has, and then raises."""
        boundary = self._boundary()
        delimiter = re.escape(boundary.encode("utf-8", "surrogateescape"))
        body, start = b"\n" + self._body, None
        lines = re.finditer(rb"\n--" + delimiter + rb"(--)?[ \t]*(?=(\r?\n|\Z))", body)
        for count, line in enumerate(lines if boundary else ()):
            if start is not None:
                yield body[start : line.start() - (body[line.start() - 1] == ord("\r"))]
            if line[1]:
                return
            if count == MAX_PARTS:
                raise Invalid(f"The message has more than {MAX_PARTS} parts.")
            start = line.end(2)
        if start is not None:
            yield body[start:]
        raise Invalid(
            f"The message is cut short or damaged: its parts do not end with the boundary {quoted(boundary)}."
        )

    def _boundary(self) -> str:
        given = [found for found in re.finditer(_BOUNDARY, self.header("Content-Type")) if found["name"]]
        whole = [found for found in given if not re.search(r"\d", found["name"])]
        if whole and len(given) > 1:
            raise Invalid("A part names two boundaries, so mail programs would read it in different ways.")
        # The email package cuts an unquoted one short at an equals sign, and mail programs do not.
        if whole and "*" not in whole[0]["name"] and whole[0]["unquoted"]:
            return whole[0]["unquoted"]
        return self._message.get_boundary() or ""

    def _bytes(self) -> bytes:
        encoding = self.header("Content-Transfer-Encoding").lower()
        if encoding in ("", "7bit", "8bit", "binary"):
            return self._body
        if encoding not in ("base64", "quoted-printable", "uuencode", "x-uuencode"):
            raise Invalid(f"A part has the unknown Content-Transfer-Encoding {quoted(encoding)}.")
        if encoding == "base64":
            return _from_base64(self._body)
        if encoding.endswith("uuencode"):
            _check_uuencoded(self._body)
        carrier = Message()
        carrier["Content-Transfer-Encoding"] = encoding
        carrier.set_payload(self._body.decode("ascii", "surrogateescape"))
        content = carrier.get_payload(decode=True)
        assert isinstance(content, bytes)
        return content

    def text(self) -> str:
        charset = self._message.get_content_charset() or "utf-8"
        content = self._bytes()
        try:
            codec = codecs.lookup(SUPERSETS.get(charset, charset)).name
            if codec in _NOT_CHARSETS:
                raise LookupError(codec)
            text = content.decode(codec)
            text.encode()  # UTF-7 can spell a lone surrogate.
        except (LookupError, UnicodeError):
            raise Invalid(
                f"The body cannot be read in its character set, {quoted(charset)}. "
                "Save it as UTF-8, with `charset=utf-8` in its Content-Type."
            ) from None
        text = text.replace("\r\n", "\n")
        if self.kind == "text/plain" and str(self._message.get_param("format")).lower() == "flowed":
            return unflowed(text, str(self._message.get_param("delsp")).lower() == "yes")
        return text


def gap(source: bytes) -> tuple[int, int]:
    """Where the headers end and the body starts."""
    found = re.search(rb"(?:\A|\r?\n)\r?\n", source[: _MAX_HEAD_BYTES + 4])
    return found.span() if found else (len(source), len(source))


def content_headers(head: bytes) -> list[tuple[bytes, bytes]]:
    """Those that say how a part is read, by the end of their name."""
    return _CONTENT_HEADER.findall(head.replace(b"\r\n", b"\n").replace(b"\r", b"\n"))


def _from_base64(body: bytes) -> bytes:
    # Some programs stop at the padding, and others read on.
    if (padding := body.find(b"=")) >= 0 and _BASE64_DIGIT.search(body, padding):
        raise Invalid("A part's base64 goes on after its end.")
    try:
        return binascii.a2b_base64(body + b"==")
    except binascii.Error:
        raise Invalid("A part's base64 is cut short or damaged.") from None


def _check_uuencoded(body: bytes) -> None:
    """Short lines would make the decoder take a hundred times the body's size in memory."""
    if max(body.count(b"\n"), body.count(b"\r")) > 1000 + len(body) // _MIN_UUENCODED_LINE:
        raise Invalid("A part's uuencode has lines that are cut short. Encode it in base64.")


def _check_head(head: bytes) -> None:
    if len(head) > _MAX_HEAD_BYTES:
        raise Invalid(f"The message's headers do not end with an empty line within {_MAX_HEAD_BYTES} bytes.")
    seen: dict[bytes, list[bytes]] = {}
    for name, value in content_headers(head):
        header = f"Content-{name.decode().title()}"
        if len(value) > MAX_CONTENT_HEADER_BYTES:
            raise Invalid(f"A {header} header is longer than {MAX_CONTENT_HEADER_BYTES} bytes.")
        if sum(map(value.count, b';("')) > _MAX_CONTENT_HEADER_MARKS:
            raise Invalid(f"A {header} header has too many parameters or comments.")
        if seen.setdefault(name.lower(), value.split()) != value.split():
            raise Invalid(f"A part has two different {header} headers, and mail programs differ on which counts.")


def _refuse_lost_alternatives(parts: list[Content]) -> None:
    for kind, bodies in (("text/plain", {part[0] for part in parts}), ("text/html", {part[1] for part in parts})):
        if len({body.strip() for body in bodies} - {""}) > 1:
            raise Invalid(f"The message has two different {kind} alternatives, and an action holds one. Remove one.")
    for text, html, files in parts:
        for file in files:
            # Many programs put named files and inline images here, and mean them as attachments.
            attached = file.filename or file.content_id or invitation.is_calendar(file)
            if not attached and (file.content_type.startswith("text/") or not (text or html)):
                raise Invalid(
                    f"The message has a {quoted(invitation.media_type(file))} alternative, and an action holds only "
                    "text, HTML and an invitation. Remove it, or attach it as a named file."
                )


def _combined(kind: str, parts: list[Content]) -> Content:
    texts = [text for text, _, _ in parts if text]
    pages = [html for _, html, _ in parts if html]
    files = _without_repeated_calendars([file for _, _, attached in parts for file in attached])
    if kind == "multipart/alternative":
        return _preferred(texts), _preferred(pages), files
    if pages and any(text.strip() and not html for text, html, _ in parts):
        raise Invalid(
            "The message shows plain text and HTML one after the other. An action holds them only "
            "as alternatives, so a reader would miss one."
        )
    # Readers show the text parts of a mixed message one after another.
    return "\n".join(texts), "\n".join(pages), files


def _preferred(bodies: list[str]) -> str:
    return "".join(([body for body in bodies if body.strip()] or bodies)[-1:])


def _without_repeated_calendars(files: list[Attachment]) -> list[Attachment]:
    """An invitation usually comes twice, as an alternative and as a named file. The renderer makes both from one."""

    def lines(file: Attachment) -> bytes:
        return invitation.unfolded(file.content).strip()

    named = {lines(file): file for file in files if file.filename and invitation.is_calendar(file)}
    kept = []
    for file in files:
        if not file.filename and invitation.is_calendar(file) and (copy := named.get(lines(file))):
            copy.content_type = file.content_type
        else:
            kept.append(file)
    return kept
