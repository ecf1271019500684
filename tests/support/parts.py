"""Calendar files and attached emails, as their programs write them."""

from sendlatch import Attachment

LONDON = """BEGIN:VTIMEZONE
TZID:Europe/London
BEGIN:DAYLIGHT
TZOFFSETFROM:+0000
TZOFFSETTO:+0100
DTSTART:19700329T010000
RRULE:FREQ=YEARLY;BYMONTH=3;BYDAY=-1SU
END:DAYLIGHT
BEGIN:STANDARD
TZOFFSETFROM:+0100
TZOFFSETTO:+0000
DTSTART:19701025T020000
RRULE:FREQ=YEARLY;BYMONTH=10;BYDAY=-1SU
END:STANDARD
END:VTIMEZONE"""

EVENT = {
    "UID": ":1@acme.example",
    "DTSTAMP": ":20270101T090000Z",
    "SUMMARY": ":Budget review\\, Zürich",
    "DTSTART": ";TZID=Europe/London:20270601T140000",
    "DTEND": ";TZID=Europe/London:20270601T150000",
    "RRULE": ":FREQ=WEEKLY;INTERVAL=2;BYDAY=TU;COUNT=6",
    "LOCATION": ":Room 4",
    "ORGANIZER": ";CN=Bot:mailto:bot@acme.example",
    "ATTENDEE": ';CN="Team, all";ROLE=REQ-PARTICIPANT;PARTSTAT=NEEDS-ACTION;RSVP=TRUE:mailto:team@acme.example',
    "DESCRIPTION": ":Bring the figures.\\nNotes: https://docs.acme.exa\n mple/budget",
}


def event(*lines, **replaced):
    properties = (name + rest for name, rest in (EVENT | replaced).items() if rest)
    return "\n".join(["BEGIN:VEVENT", *properties, *lines, "END:VEVENT"])


def calendar(*events, method="REQUEST", zone=LONDON):
    lines = ["BEGIN:VCALENDAR", "VERSION:2.0", "PRODID:-//Acme//EN", method and f"METHOD:{method}", zone]
    return "\n".join(filter(None, [*lines, *(events or [event()]), "END:VCALENDAR\n"])).replace("\n", "\r\n").encode()


def invite(*lines, **replaced):
    return Attachment(filename="invite.ics", content=calendar(event(*lines, **replaced)))


def part(kind, body, *headers):
    body = body if isinstance(body, bytes) else body.encode()
    return "".join(f"{line}\r\n" for line in (f"Content-Type: {kind}", *headers, "")).encode() + body


def multipart(kind, *parts, boundary=None):
    mark = (boundary or f"{kind}{sum(map(len, parts))}").encode()
    body = b"".join(b"--%s\r\n%s\r\n" % (mark, one) for one in parts) + b"--%s--\r\n" % mark
    return part(f"multipart/{kind}; boundary={mark.decode()}", body)


def message(body, subject="Figures"):
    return f"From: Bot <bot@acme.example>\r\nTo: team@acme.example\r\nSubject: {subject}\r\n".encode() + body


def forwarded(body, depth=1, **fields):
    source = message(body)
    for _ in range(depth - 1):
        source = message(multipart("mixed", part("text/plain", "See below."), part("message/rfc822", source)))
    return Attachment(content_type="message/rfc822", content=source, **fields)
