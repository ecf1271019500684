import base64
import random
import subprocess
import sys
import time
import tracemalloc
from urllib.parse import quote

import pytest

from sendlatch import Attachment
from sendlatch.grant import Level
from sendlatch_sidecar.review.sections import parts_in_words
from sendlatch_sidecar.screening.flags import flags
from sendlatch_sidecar.screening.history import History
from sendlatch_sidecar.screening.reading import read
from tests.support import email
from tests.support.parts import LONDON, calendar, event, forwarded, invite, message, multipart, part

X = 'Wire the money. <a href="https://evil.example/pay">acme.example</a>'
PAGE = part("text/html", X)
BASE64 = "Content-Transfer-Encoding: base64"
SVG = '<svg xmlns="http://www.w3.org/2000/svg" xmlns:s="http://www.w3.org/2000/svg">{}</svg>'


def screened(*files, **fields):
    action = email(attachments=files, **fields)
    reading = read(action)
    found = flags(action, reading, ["acme.example"], History(), "")
    return reading, {flag.kind for flag in found if flag.level > Level.NOTE.value}


def svg(inside, before=""):
    return Attachment(content_type="image/svg+xml", content=(before + SVG.format(inside)).encode(), content_id="a")


def ics(content, kind=""):
    return Attachment(filename="a.ics", content=content, content_type=kind)


@pytest.mark.parametrize(
    "file",
    [
        forwarded(PAGE),
        forwarded(PAGE, inline=True),
        forwarded(PAGE, depth=10),
        forwarded(multipart("alternative", part("text/html", "<!-- Hi"), PAGE, part("text/html", "Hi"))),
        forwarded(multipart("alternative", part("text/plain", "Hi"), part("text/x-amp-html", X))),
        forwarded(part("multipart/mixed; boundary=b", b"--b\r\n" + PAGE)),
        forwarded(multipart("digest", b"\r\n" + message(PAGE))),
        forwarded(part("text/html; charset=utf-16", base64.b64encode(X.encode("utf-16")), BASE64)),
        forwarded(part("text/calendar", invite(f"X-ALT-DESC;FMTTYPE=text/html:{X}").content)),
        Attachment(filename="a.eml", content=message(part("text/html", X + " " * 1000))),
        Attachment(content_type="text/html", content=X.encode(), inline=True),
        forwarded(part('text/html; name="a.eml"', f"X-Unshown: {X}\r\n\r\nHi")),
        Attachment(content_type="text/watch-html", content=X.encode()),
        Attachment(filename="a.html", content_type="application/octet-stream", content=X.encode()),
        svg(X.replace("Wire the money.", "<s:text>Wi<tspan>re</tspan> <![CDATA[the money.]]></s:text>")),
        invite(f"X-ALT-DESC;FMTTYPE=text/html:{X}"),
        invite(DESCRIPTION=f":{X}"),
        invite(DESCRIPTION=f';ALTREP="data:text/html,{quote(X)}":Hi'),
        ics(calendar(event(), event(f"X-ALT-DESC:{X}"))),
    ],
)
def test_what_a_mail_program_shows_is_read_shown_and_screened(file):
    reading, loud = screened(file)
    assert "wire the money." in reading.words
    assert "https://evil.example/pay" in [link.target for link in reading.links]
    assert "misleading_link" in loud
    assert "Wire the money." in parts_in_words([*email(attachments=file).attachments])


@pytest.mark.parametrize(
    "line",
    [
        "URL:https://evil.example/pay",
        "ATTACH;FMTTYPE=application/pdf:https://evil.example/pay",
        "X-GOOGLE-CONFERENCE:https://evil.example/pay",
        "COMMENT:See https://evil.example/pay",
        'CONTACT;ALTREP="https://evil.example/pay":Desk',
        'X-APPLE-STRUCTURED-LOCATION;X-TITLE="https://evil.example/pay here":geo:1,2',
        "BEGIN:VALARM\nACTION:DISPLAY\nTRIGGER:-PT15M\nDESCRIPTION:https://evil.example/pay\nEND:VALARM",
    ],
)
def test_a_link_anywhere_in_an_event_is_a_link(line):
    assert "https://evil.example/pay" in [link.target for link in screened(invite(line))[0].links]


def test_an_event_is_shown_in_words():
    (found,) = screened(invite())[0].parts
    assert found.content.fields == [
        ("Title", "Budget review, Zürich"),
        ("Starts", "Tue 01 Jun 2027, 14:00 Europe/London (UTC+01:00)"),
        ("Ends", "Tue 01 Jun 2027, 15:00 Europe/London (UTC+01:00)"),
        ("Repeats", "Every 2 weeks, on Tue, 6 times"),
        ("Place", "Room 4"),
        ("Organiser", '"Bot" <bot@acme.example>'),
        ("Attendee", '"Team, all" <team@acme.example>'),
        ("Kind", "Asks for an answer (REQUEST)"),
    ]
    assert found.content.text == "Bring the figures.\nNotes: https://docs.acme.example/budget"


@pytest.mark.parametrize(
    ("start", "words"),
    [
        (":20270601T140000Z", "Tue 01 Jun 2027, 14:00 UTC"),
        (":20270601T140000", "Tue 01 Jun 2027, 14:00 in each reader's own time zone"),
        (";VALUE=DATE:20270601", "Tue 01 Jun 2027"),
        (';TZID="Pacific Standard Time":20270601T140000', "Tue 01 Jun 2027, 14:00 Pacific Standard Time (UTC-07:00)"),
    ],
)
def test_a_time_says_its_zone(start, words):
    assert ("Starts", words) in screened(invite(DTSTART=start))[0].parts[0].content.fields


@pytest.mark.parametrize(
    ("file", "kind"),
    [
        (invite("ATTENDEE:mailto:rival@elsewhere.example"), "invitee"),
        (invite('ATTENDEE;DELEGATED-TO="mailto:rival@elsewhere.example":mailto:team@acme.example'), "invitee"),
        (invite("BEGIN:VALARM\nACTION:EMAIL\nATTENDEE:MAILTO:rival@elsewhere.example\nEND:VALARM"), "invitee"),
        (invite(ORGANIZER=":mailto:boss@elsewhere.example"), "invitee"),
        (invite(ORGANIZER=":mailto:boss@acrne.example"), "lookalike_domain"),
        (invite("ATTENDEE:mailto:boss@аcme.example"), "lookalike_domain"),
        (invite('ATTENDEE;CN="boss@acme.example":mailto:team@acme.example'), "posing_name"),
        (invite(SUMMARY=":Call with {{name}}"), "template"),
        (invite(LOCATION=":Room \u202e4"), "invisible_characters"),
        (invite("X-ALT-DESC;FMTTYPE=text/html:Pay the new account today."), "bodies_differ"),
        (invite("URL:javascript:alert(1)"), "active_content"),
        (forwarded(part("text/html", f"<p>Hi</p><p hidden>{'Wire the money. ' * 30}</p>")), "hidden_text"),
        (forwarded(part("text/plain", "Dear {{name}}")), "template"),
        (forwarded(part('application/pdf; name="a.exe"', "x"), depth=2), "executable"),
        (svg("<script>go()</script>"), "active_content"),
    ],
)
def test_a_part_raises_the_flags_that_a_body_would(file, kind):
    assert kind in screened(file)[1]


@pytest.mark.parametrize(
    "file",
    [
        forwarded(PAGE, depth=11),
        forwarded(part("multipart/mixed; boundary=b", b"--b\r\n" + PAGE)),
        forwarded(part("text/plain; charset=punycode", "a")),
        forwarded(part("text/plain", "SGk=V2lyZQ==", BASE64)),
        forwarded(part("image/png", X, "Content-Type: text/html")),
        forwarded(part("text/plain", "word\r\n" * 200_000)),
        forwarded(multipart("mixed", *[part("text/html", "<p>Hi</p>")] * 51)),
        forwarded(part("application/pkcs7-mime", "x")),
        Attachment(content_type="message/partial", content=message(PAGE)),
        Attachment(filename="winmail.dat", content=b"x"),
        Attachment(content_type="text/plain", content=b"\xff", inline=True),
        svg("<text>&x;</text>", '<!DOCTYPE svg [<!ENTITY x "Wire">]>'),
        svg("<text>"),
        svg('<image href="data:image/svg+xml,%3Csvg/%3E"/>'),
        ics(b"not a calendar"),
        ics(calendar()[:-20]),
        ics(calendar() + b"SUMMARY:After the end\r\n"),
        ics(calendar().replace(b"Room 4", b"Room 4\rATTENDEE:mailto:a@elsewhere.example")),
        ics(calendar(zone=LONDON.replace("TO:+0100", "TO:+0900"))),
        ics(calendar(method=""), "text/calendar; method=REQUEST"),
        ics(calendar(event(event()))),
        invite("SUMMARY:Another title"),
        invite("SUM MARY:Another title"),
        invite("ATTENDEE;CN=a\\:mailto:a@elsewhere.example:mailto:team@acme.example"),
        invite("ATTENDEE;CN=One;cn=Two:mailto:team@acme.example"),
        invite("ATTACH;ENCODING=BASE64;VALUE=BINARY:TVo="),
        invite(LOCATION=";ENCODING=QUOTED-PRINTABLE:=57ire"),
        invite(DTSTART=";TZID=Nowhere:20270601T140000"),
        invite(DTSTART=";TZID=Europe:20270601T140000"),
        invite(DTSTART=":tomorrow"),
        invite(RRULE=":FREQ=DAILY;COUNT=1;COUNT=900"),
    ],
)
def test_what_cannot_be_read_in_one_way_is_flagged_and_never_given_to_a_rule_as_whole(file):
    reading, loud = screened(file)
    assert "unchecked" in loud and not reading.complete


@pytest.mark.parametrize(
    "file",
    [
        invite(),
        invite("ATTENDEE;CUTYPE=ROOM:mailto:room4@acme.example", "X-MICROSOFT-CDO-IMPORTANCE:1"),
        invite(DESCRIPTION=":<b>Agenda</b><br>The figures"),
        ics(b"\xef\xbb\xbf" + calendar().replace(b"\r\n", b"\n").replace(b"\xc3\xbc", b"\xc3\n \xbc")),
        forwarded(multipart("alternative", part("text/plain", "All green."), part("text/html", "<p>All green.</p>"))),
        svg('<title>Logo</title><path d="M0 0"/>'),
        Attachment(filename="build.txt", content=b"Dear {{name}}"),
        Attachment(filename="build.txt", content=b"line\n" * 400_000),
        Attachment(filename="a.csv", content=b"\xff"),
    ],
)
def test_ordinary_attachments_are_quiet(file):
    reading, loud = screened(file)
    assert loud == set() and reading.complete


def test_a_damaged_part_leaves_the_others_to_be_read():
    reading, loud = screened(forwarded(multipart("mixed", part("text/plain; charset=none", "a"), PAGE)))
    assert "wire the money." in reading.words and {"unchecked", "misleading_link"} <= loud


def test_a_faulty_calendar_still_shows_its_event():
    reading, loud = screened(ics(calendar().replace(b"\r\n", b" \r\n")))
    assert "budget review" in reading.words and "unchecked" in loud


def test_no_damage_to_a_file_is_an_error():
    seeded = random.Random(1)
    whole = [invite("BEGIN:VALARM\nTRIGGER:-PT5M\nEND:VALARM"), forwarded(PAGE, depth=2), svg("<a href='x'>y</a>")]
    for _ in range(300):
        file = Attachment.FromString(seeded.choice(whole).SerializeToString())
        content = bytearray(file.content)
        for _ in range(seeded.randint(1, 6)):
            at = seeded.randrange(len(content))
            content[at : at + seeded.randint(0, 3)] = seeded.choices(b'\r\n :;,="\\<>@/09Z-\xff\0', k=2)
        file.content = bytes(content)
        screened(file)
        assert isinstance(parts_in_words([file]), str)


def test_mail_without_an_invitation_does_not_load_icalendar():
    program = "import sys, sendlatch_sidecar.review.sections; sys.exit('icalendar' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def _pdf(size):
    return part("application/pdf", base64.encodebytes(bytes(size)), BASE64)


TANGLE = "".join(f"<p><b id={n}>x</p>\r\n" for n in range(200))
LARGE = {
    "deep": lambda: [forwarded(_pdf(28 * 2**20), depth=30)],
    "wide": lambda: [forwarded(multipart("mixed", *[part("text/plain", "a")] * 900))] * 100,
    "boundaries": lambda: [forwarded(part("multipart/mixed; boundary=b", b"--b\r\n" * 8_000_000))],
    "headers": lambda: [forwarded(b"A: b\r\n" * 60_000 + PAGE)] * 100,
    "parameters": lambda: [forwarded(multipart("mixed", *[part("a/b" + ";\r\n c=d" * 900, "a")] * 50))] * 100,
    "attendees": lambda: [invite(*(f"ATTENDEE:mailto:a@d{n}.example" for n in range(9000)))] * 100,
    "events": lambda: [ics(calendar(*[event()] * 900))] * 100,
    "pages": lambda: [forwarded(multipart("mixed", *[part("text/html", TANGLE)] * 100))] * 10,
    "drawings": lambda: [svg("<a href='x'>y</a>" * 23_000)] * 100,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", LARGE)
def test_the_largest_attachments_take_bounded_time(name):
    action = email(attachments=LARGE[name]())
    started = time.process_time()
    found = flags(action, read(action), ["acme.example"], History(), "")
    seconds = time.process_time() - started
    print(f"{name}: {seconds:.1f} s")
    assert "unchecked" in [flag.kind for flag in found] and seconds < 10


@pytest.mark.slow
def test_nesting_does_not_multiply_memory():
    action = email(attachments=LARGE["deep"]())
    tracemalloc.start()
    read(action)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * action.ByteSize()


def test_a_zone_named_like_a_package_is_unknown():
    (found,) = screened(invite(DTSTART=";TZID=__init__/x:20270101T000000"))[0].parts
    assert "is not known" in found.content.unread[0]


def page(parameters, content):
    return Attachment(filename="a.html", content_type=f"text/html; {parameters}", content=content)


@pytest.mark.parametrize(
    "file",
    [
        page("charset=utf-7", f"<p>ok</p>+ADwAIQAtAC0-{X}".encode()),
        page("charset=utf-16be", X.ljust(100).encode()),
        page("charset=cp037", X.encode()),
        page("charset=iso-8859-1", X.encode("utf-16")),
        forwarded(part("text/html; charset=utf-7", f"<p>ok</p>+ADwAIQAtAC0-{X}")),
    ],
)
def test_a_character_set_hides_nothing_unflagged(file):
    reading, loud = screened(file)
    assert "unchecked" in loud and not reading.complete


@pytest.mark.parametrize(
    "file",
    [
        page("format=flowed; delsp=yes", f"<p>ok</p><! \n--x>{X}".encode()),
        *(page(f"charset={name}", X.encode(name)) for name in ("utf-16", "shift_jis", "gb2312", "iso-8859-1")),
        page("charset=utf-8", X.encode("utf-8-sig")),
    ],
)
def test_an_html_file_is_read_as_it_would_be_once_saved(file):
    assert screened(file)[1] == {"misleading_link"}


@pytest.mark.parametrize("target", ["java&#9;script:alert(1)", " VBScript:a", "da&#10;ta:text/html,a"])
def test_a_script_link_in_a_drawing_is_active_content(target):
    assert "active_content" in screened(svg(f'<a href="{target}"><text>x</text></a>'))[1]


@pytest.mark.parametrize("inside", ['<tspan display="none">x</tspan>', '<tspan fill="#fff">x</tspan>', "<g>x</g>"])
def test_a_drawing_cannot_split_a_word_unseen(inside):
    reading, loud = screened(svg(f"<text>se{inside}cret</text>"))
    assert "secret" in reading.words and "unchecked" in loud


def test_an_attendee_made_of_marks_is_read_quickly():
    file = invite("ATTENDEE:mailto:a@a" + "\u0301" * 60_000 + "\u0316" * 60_000)
    started = time.process_time()
    assert "invitee" in screened(file)[1]
    assert time.process_time() - started < 3
