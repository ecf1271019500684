"""Calendar files as attachments: which are invitations, and the type that makes mail programs treat them so."""

import re

from sendlatch.v1.action_pb2 import Attachment

TYPES = ("text/calendar", "application/ics", "text/x-vcalendar")
ENDINGS = (".ics", ".ical", ".icalendar")
_PARAMETER = re.compile(r';\s*([^\s=;]+)=("[^"]*"|[^;]*)')


def media_type(file: Attachment) -> str:
    return file.content_type.partition(";")[0].strip().lower()


def parameters(file: Attachment) -> dict[str, str]:
    return {name.lower(): value for name, value in _PARAMETER.findall(file.content_type)}


def is_calendar(file: Attachment) -> bool:
    return media_type(file) in TYPES or file.filename.lower().endswith(ENDINGS)


def is_invitation(file: Attachment) -> bool:
    """Whether it also goes beside the bodies. A type with `method` alone is an attachment and no more."""
    return media_type(file) == "text/calendar" and {"method", "component"} <= parameters(file).keys()


def unfolded(content: bytes) -> bytes:
    """Done on bytes, since a fold may fall inside a character."""
    return content.replace(b"\r\n", b"\n").replace(b"\n ", b"").replace(b"\n\t", b"")


def label(file: Attachment) -> None:
    """Names a calendar file, and types it after its METHOD: Outlook refuses a type that names another."""
    file.filename = file.filename or "invite.ics"
    lines = unfolded(file.content)
    found = re.search(rb"(?i)\nMETHOD(?:;[^:\n]*)?:([a-z-]{1,40})[ \t]*\n", lines)
    if not found or media_type(file) not in (*TYPES, "application/octet-stream"):
        return
    given = parameters(file)
    given.setdefault("charset", "utf-8")
    given["method"] = found[1].decode().upper()
    # A published calendar asks for no answer, and Outlook would show it in place of the body.
    if given["method"] != "PUBLISH" and (entry := re.search(rb"(?i)\nBEGIN:(VEVENT|VTODO)\b", lines)):
        given["component"] = entry[1].decode().upper()
        file.inline = False
    file.content_type = "text/calendar" + "".join(f"; {name}={value}" for name, value in given.items())
