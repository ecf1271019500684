"""What is fuzzed, and the inputs that it starts from."""

import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from sendlatch import Attachment, SendlatchError, from_eml
from sendlatch._message.html import properties, read
from sendlatch.adapter.mime import render
from sendlatch_sidecar.review.preview import rewritten
from sendlatch_sidecar.screening.parts import READER_FAILED
from tests.fuzz import smtp
from tests.sidecar.frontends.web.browser.differential import constructs
from tests.sidecar.frontends.web.browser.differential.documents import generated
from tests.support import email
from tests.support.screening import screened

TOKENS = [*constructs.NOISE, *constructs.HIDING, *constructs.COLOURS, "1e999", "calc(", "var(--a)", "cid:", "xn--"]
TOKENS += [
    *properties.RANGES,
    *properties.NARROWING,
    "color:",
    "background:",
    "font:",
    "content:",
    "float:left",
    "\\d801",
]
TOKENS += [
    f"{name}(" for name in ("color", "rgb", "hsl", "hwb", "lab", "image", "src", "url", "clamp", "linear-gradient")
]
TOKENS += [":not(", ":nth-child(", "::before", "@media ", "@supports ", "@import ", "@font-face", "()", "((((", "none"]
TOKENS += ["\r\n", "=?utf-8?b?", "?=", "charset=", "boundary=", "filename*=", "message/rfc822", "base64", "TZID="]
TOKENS += smtp.TOKENS

_INVITATION = b"""BEGIN:VCALENDAR
METHOD:REQUEST
BEGIN:VEVENT
SUMMARY:Review
DTSTART;TZID=Europe/Berlin:20300107T100000
DURATION:PT1H
RRULE:FREQ=WEEKLY;COUNT=3
ORGANIZER;CN=Bot:mailto:bot@acme.example
ATTENDEE;CN="Ruiz, Ana":mailto:ana@customer.example
DESCRIPTION:Join at https://meet.example/a
END:VEVENT
END:VCALENDAR
""".replace(b"\n", b"\r\n")


def _examine(action):
    """The sidecar turns a reader's exception into a flag, so this looks behind that."""
    reading = screened(action).reading
    reading.words.encode()
    rewritten(action).encode()
    for part in reading.parts:
        assert READER_FAILED not in part.content.unread
        read(part.content.html)


def html(data):
    """No HTML is refused, so nothing may be raised."""
    action = email()
    action.html = data.decode(errors="replace")
    _examine(action)


def eml(data):
    with suppress(SendlatchError):
        _examine(from_eml(data))


def _html_seeds():
    return [document.html.encode() for document in generated(600, seed=1)]


def _rendered(**fields):
    return render(email(**fields), "<1@acme.example>", datetime(2030, 1, 1, tzinfo=UTC)).mime


def _eml_seeds():
    plain = _rendered(cc='"Ruiz, Ana" <ana@bücher.example>', subject="Prüfbericht", in_reply_to="<0@acme.example>")
    files = [
        Attachment(filename="Prüfbericht Q1.pdf", content=b"%PDF"),
        Attachment(content_type="image/png", content=b"\x89PNG", content_id="logo", inline=True),
        Attachment(content_type="message/rfc822", content=plain, inline=True),
        Attachment(filename="invite.ics", content_type="text/calendar", content=_INVITATION),
    ]
    yield plain
    yield from (_rendered(html='<p>All green.<img src="cid:logo">', attachments=file) for file in files)
    # Unencoded, so that a mutation reaches what the part says.
    for kind, body in [(b"calendar; method=REQUEST", _INVITATION), (b"html", b"<a href=//acme.example>Pay</a>")]:
        head = b"From: a@acme.example\r\nTo: b@acme.example\r\nContent-Type: multipart/alternative; boundary=b\r\n"
        yield head + b"\r\n--b\r\n\r\nHi\r\n--b\r\nContent-Type: text/%s\r\n\r\n%s\r\n--b--\r\n" % (kind, body)
    if corpus := os.environ.get("SENDLATCH_CORPUS"):
        yield from (path.read_bytes() for path in sorted(Path(corpus).glob("eml/*.eml")))


TARGETS = {"html": (html, _html_seeds), "eml": (eml, _eml_seeds), "smtp": (smtp.smtp, lambda: smtp.seeds(_eml_seeds()))}
