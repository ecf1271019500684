"""What a mail program shows of an email's attachments: attached emails, invitations, text, HTML and SVG."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from sendlatch._message import invitation
from sendlatch._message.invitation import media_type
from sendlatch.errors import Invalid
from sendlatch.v1.action_pb2 import Attachment
from sendlatch_sidecar.screening.parts.content import START_BYTES, Budget, Content, File, check_charset, text_of

MAX_DEPTH = 10
READER_FAILED = "Reading it failed."

_Format = Literal["email", "calendar", "drawing", "html", "text", "closed"]
#: The types and the endings of names by which a mail program knows each.
_FORMATS: dict[_Format, tuple[str, str]] = {
    "email": ("message/rfc822 message/global message/news", ".eml .mht .mhtml"),
    "calendar": (" ".join(invitation.TYPES), " ".join([*invitation.ENDINGS, ".vcs"])),
    "drawing": ("image/svg+xml", ".svg .svgz"),
    "html": ("text/html text/x-amp-html text/watch-html application/xhtml+xml", ".html .htm .xhtml .shtml"),
    "text": ("text/plain text/enriched text/richtext", ""),
    # Mail programs unpack, join or fetch these, and show the result as a message.
    "closed": (
        "application/ms-tnef application/vnd.ms-tnef application/vnd.ms-outlook message/partial message/external-body "
        "application/pkcs7-mime application/x-pkcs7-mime application/pgp-encrypted",
        ".msg winmail.dat",
    ),
}
_BY_TYPE = {kind: form for form, (kinds, _) in _FORMATS.items() for kind in kinds.split()}
_BY_ENDING = {ending: form for form, (_, endings) in _FORMATS.items() for ending in endings.split()}
_CALENDAR = "begin:vcalendar"
_SIGNS = [sign.encode() for sign in ("text/", "message/", _CALENDAR, *_BY_TYPE, *_BY_ENDING)]


def may_hold_readable_file(data: bytes) -> bool:
    """False only if the bytes hold no type, name or start by which `read` knows a file."""
    return any(map(data.lower().__contains__, _SIGNS))


def starts_as_calendar(data: bytes) -> bool:
    return data[:START_BYTES].lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith(_CALENDAR.encode())


class Attached(NamedTuple):
    #: One for each attachment.
    files: list[File]
    #: In order, each attached email before what is attached to it.
    contents: list[Content]


class _Waiting(NamedTuple):
    position: int
    file: Attachment
    start: bytes
    depth: int


def read(attachments: Sequence[Attachment]) -> Attached:
    budget, files = Budget(), [*map(File.of, attachments)]
    found = []
    # A stack, so that an attached email's bytes are let go before those of the one inside it are copied.
    waiting = [_Waiting(at, file, files[at].start.content, 1) for at, file in enumerate(attachments)][::-1]
    while waiting:
        position, file, start, depth = waiting.pop()
        forms = _formats(file, start)
        for content in (one for form in forms for one in _read(file, form, budget, depth)):
            try:
                budget.pages.spend(1 if content.html else 0)
            except Invalid as fault:
                content.html = ""
                content.unread.append(str(fault))
            content.title += " in an attached email" if depth > 1 else ""
            content.position = position
            found.append(content)
            waiting += [
                _Waiting(position, inner, content.files[at].start.content, depth + 1)
                for at, inner in enumerate(content.attached)
            ][::-1]
            content.attached = []
            # The rest of such a message is advice for the sender.
            content.unread = [re.split(r"(?<=\.) (?=Save it|A message is)", cause)[0] for cause in content.unread]
    return Attached(files, found)


def _formats(file: Attachment, start: bytes) -> list[_Format]:
    """Some programs go by the type and others by the name or the first bytes, so a file is read in each way."""
    kind, name = media_type(file), file.filename.lower()
    forms = [form for ending, form in _BY_ENDING.items() if name.endswith(ending)]
    if kind in _BY_TYPE:
        forms.append(_BY_TYPE[kind])
    elif kind.startswith("message/") or (kind.startswith("text/") and _is_in_body(file)):
        forms.append("text")
    if starts_as_calendar(start):
        forms.append("calendar")
    return list(dict.fromkeys(forms))


def _is_in_body(file: Attachment) -> bool:
    return bool(file.inline or file.content_id or not file.filename)


def _read(file: Attachment, form: _Format, budget: Budget, depth: int) -> Iterator[Content]:
    noun = {"email": "Attached email", "calendar": "Invitation", "drawing": "Image"}.get(form, "Attachment")
    content = Content(f"{noun} {file.filename or f'({media_type(file)})'}")
    # Each reader is imported when it is needed, since most mail has none of these.
    try:
        if form == "email":
            from sendlatch_sidecar.screening.parts import emails

            if depth > MAX_DEPTH:
                raise Invalid(f"Emails are attached to each other more than {MAX_DEPTH} deep.")
            emails.read(file.content, content, budget)
        elif form == "calendar":
            from sendlatch_sidecar.screening.parts import calendars

            yield from calendars.read(file, content.title, budget)
            check_charset(file)
        elif form == "drawing":
            from sendlatch_sidecar.screening.parts import drawings

            drawings.read(file.content, content, budget)
        elif form == "html":
            content.html = text_of(file.content, file.content_type, budget.text)
            check_charset(file)
        elif form == "text":
            content.download = media_type(file) == "text/plain" and not _is_in_body(file)
            allowance = budget.downloads if content.download else budget.text
            content.text = text_of(file.content, file.content_type, allowance)
            check_charset(file)
        else:
            raise Invalid("Mail programs open this as a message, in a format that is not read here.")
    except Invalid as fault:
        content.unread.append(str(fault))
    except Exception:  # A stored grant may hold any file, and must still be shown.
        content.unread.append(READER_FAILED)
    if content != Content(content.title, download=content.download):
        yield content
