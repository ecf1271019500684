"""Messages as mail libraries make them, and what `from_eml` does with envelopes and further headers."""

import binascii
import mimetypes
import tracemalloc
from datetime import UTC, datetime
from email import message_from_bytes, policy
from email.header import Header
from email.message import EmailMessage
from email.mime.application import MIMEApplication
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText

import pytest

from sendlatch import Attachment, compose, compose_reply, from_eml
from sendlatch._message import headers
from sendlatch.adapter import render
from sendlatch.errors import Invalid
from sendlatch_sidecar.core.terms import Limits
from sendlatch_sidecar.review import edits
from sendlatch_sidecar.screening.validation import validate

FROM = "From: bot@acme.example\n"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


def people(boxes):
    return [(box.name, box.address) for box in boxes]


def legacy(*parts, **fields):
    message = MIMEMultipart()
    for name, value in {"From": "bot@acme.example", "To": "a@x.example", **fields}.items():
        message[name] = value
    for part in (MIMEText("Hello"), *parts):
        message.attach(part)
    return message


def arrived(action, allow_headers=()):
    action.actor = "agent"
    validate(action, Limits(), allow_headers)
    rendered = render(action, "<marker@acme.example>", datetime(2030, 1, 1, tzinfo=UTC))
    assert rendered.mime.isascii()
    return list(rendered.recipients), message_from_bytes(rendered.mime, policy=policy.default), rendered.mime


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ('"=?utf-8?q?Zo=C3=AB?=" <z@x.example>', [("Zoë", "z@x.example")]),
        ('"=?UTF-8?B?TcO8bGxlciwgSGFucw==?="<h@x.example>', [("Müller, Hans", "h@x.example")]),
        ('"=?utf-8?q?Zo?=\n =?utf-8?q?=C3=AB?= Doe" <z@x.example>', [("Zoë Doe", "z@x.example")]),
        (
            '"Dr. =?iso-8859-1?q?J=F6rg?=" <j@x.example>, b@x.example',
            [("Dr. Jörg", "j@x.example"), ("", "b@x.example")],
        ),
        ('"=?utf-8?q?a=40y.example=2C_B?=" <b@x.example>', [("a@y.example, B", "b@x.example")]),
        ("=?utf-8?q?a=40y.example?= <b@x.example>", [("a@y.example", "b@x.example")]),
        ("b@x.example, =?utf-8?q?Zo=C3=AB_=3Cz=40x.example=3E?=", [("", "b@x.example"), ("Zoë", "z@x.example")]),
    ],
)
def test_an_encoded_name_is_read_as_mail_programs_read_it(header, expected):
    assert people(from_eml(f"{FROM}To: {header}\n\n").to) == expected
    assert people(compose_reply(f"{FROM}Reply-To: {header}\n\n", quote=False).to) == expected


@pytest.mark.parametrize("field", ["To", "Cc", "Bcc", "Reply-To"])
@pytest.mark.parametrize("spelt", [str, lambda text: Header(text, "utf-8")])
def test_people_whom_the_legacy_api_encoded_whole_are_read(field, spelt):
    message = legacy(**{field: spelt('"Müller, Hans" <hans@bücher.example>, Zoë <z@x.example>, ' * 2 + "b@x.example")})
    assert b"@x.example, " not in message.as_bytes()
    expected = [("Müller, Hans", "hans@xn--bcher-kva.example"), ("Zoë", "z@x.example")] * 2 + [("", "b@x.example")]
    for source in (message.as_bytes(), message.as_string(), message):
        assert people(getattr(from_eml(source), field.lower().replace("-", "_"))) == expected


def test_a_sender_encoded_whole_is_read():
    assert people([from_eml(legacy(From="Zoë <z@x.example>").as_bytes()).sender]) == [("Zoë", "z@x.example")]


@pytest.mark.parametrize(
    "header",
    [
        '"=?utf-8?q?a?="@x.example',
        "=?utf-8?q?a=40x.example_=3Cb=40y.example=3E?=",
        "Zoe <=?utf-8?q?z=40x.example?=>",
        '"=?utf-8?q?a=0D=0ABcc:_c?=" <a@x.example>',
    ],
)
def test_an_address_that_encoding_makes_unclear_is_still_refused(header):
    with pytest.raises(Invalid):
        arrived(from_eml(f"{FROM}To: {header}\n\n"))


@pytest.mark.parametrize("name", ["données.xlsx", "Übersicht für " + "März " * 20 + ".xlsx", "報告.xlsx"])
@pytest.mark.parametrize("form", ['attachment; filename="{}"', "attachment; filename={}", "attachment; filename= {}"])
def test_a_disposition_encoded_whole_keeps_its_filename(name, form):
    file = MIMEApplication(b"PK")
    file["Content-Disposition"] = form.format(name)
    message = legacy(file)
    for source in (message.as_bytes(), message.as_string(), message):
        assert [(one.filename, one.content, one.inline) for one in from_eml(source).attachments] == [
            (name, b"PK", False)
        ]


def test_a_type_or_content_id_encoded_whole_is_read():
    file = MIMEText("a,b")
    file.replace_header("Content-Type", 'text/csv; name="données.csv"')
    (read,) = from_eml(legacy(file).as_bytes()).attachments
    assert (read.filename, read.content_type) == ("données.csv", "text/csv")
    message = EmailMessage()
    message["From"] = "bot@acme.example"
    message.add_related(b"PNG", "image", "png", cid=f"<{'c' * 90}@acme.example>")
    assert from_eml(message.as_bytes()).attachments[0].content_id == f"{'c' * 90}@acme.example"


def test_an_encoded_line_break_cannot_add_a_header_to_a_part():
    with pytest.raises(Invalid, match="encoded line break"):
        from_eml(f"{FROM}Content-Disposition: =?utf-8?q?inline=0ATo:_c@y.example?=\n\nHi")


@pytest.mark.parametrize("length", [60, 100, 400])
def test_a_long_unsubscribe_link_arrives_as_a_link(length):
    message = EmailMessage()
    links = f"<https://acme.example/u?t={'a' * length}>, <mailto:leave@acme.example?subject={'b' * length}>"
    message["From"], message["To"], message["List-Unsubscribe"] = "bot@acme.example", "a@x.example", links
    _, _, mime = arrived(from_eml(message.as_bytes()))
    assert " ".join(message_from_bytes(mime)["List-Unsubscribe"].split()) == links


@pytest.mark.parametrize("name", ["Résumé hebdo", "週刊ニュース" * 12, '"Prüfung, wöchentlich"'])
def test_a_list_keeps_its_name_in_any_language_and_its_id_in_ascii(name):
    value, modern = f"{name} <news.acme.example>", EmailMessage()
    modern["From"], modern["To"], modern["List-Id"] = "bot@acme.example", "a@x.example", value
    for source in (modern.as_bytes(), modern.as_bytes(policy=policy.SMTPUTF8), legacy(**{"List-Id": value}).as_bytes()):
        _, message, mime = arrived(from_eml(source))
        assert message["List-Id"] == value and b" <news.acme.example>\r\n" in mime


def test_a_comment_that_nodemailer_encoded_does_not_cost_the_link():
    value = "<https://acme.example/u(1)> (=?UTF-8?Q?D=C3=A9sabonner?=), <mailto:u@acme.example> (Write)"
    (header,) = from_eml(f"{FROM}To: a@x.example\nList-Unsubscribe: {value}\n\n").headers
    assert header.value == "<https://acme.example/u(1)>, <mailto:u@acme.example> (Write)"


def test_an_address_may_be_its_own_name_and_no_others():
    action = from_eml(f'{FROM}To: a@x.example <a@x.example>, "Doe, J" <j@x.example>;B@x.example<b@x.example>\n\n')
    assert [box.address for box in action.to] == ["a@x.example", "j@x.example", "b@x.example"]
    with pytest.raises(Invalid, match="not a clear list"):
        from_eml(f"{FROM}To: a@x.example <b@x.example>\n\n")


def test_a_bad_message_id_is_quoted_as_it_was_written():
    with pytest.raises(Invalid, match="'<1@My Mac>' is not a message id"):
        from_eml(f"{FROM}Message-ID: <1@My Mac>\n\n", envelope="a@x.example")


def test_uuencode_is_read_unless_its_lines_would_multiply_it():
    start = f"{FROM}Content-Type: application/pdf\nContent-Transfer-Encoding: uuencode\n\nbegin 644 a\n"
    whole = from_eml(start + binascii.b2a_uu(b"x" * 45).decode() * 5000 + "`\nend\n")
    assert whole.attachments[0].content == b"x" * 45 * 5000
    with pytest.raises(Invalid, match="cut short"):
        from_eml(start + "M \n" * 5000 + "`\nend\n")


def test_a_link_that_is_not_ascii_is_refused_by_name():
    with pytest.raises(Invalid, match="List-Unsubscribe must be printable ASCII"):
        arrived(from_eml(f"{FROM}To: a@x.example\nList-Unsubscribe: <https://acme.example/é>\n\n"))


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("a.xlsx", XLSX),
        ("A.XLSX", XLSX),
        ("a.docx", "application/vnd.openxmlformats-officedocument.wordprocessingml.document"),
        ("a.ics", "text/calendar"),
        ("a.pdf", "application/pdf"),
        ("a.tar.gz", "application/octet-stream"),
        ("a.local", "application/octet-stream"),
    ],
)
def test_a_files_type_does_not_depend_on_the_machine(name, kind, monkeypatch):
    host = mimetypes.MimeTypes()
    host.add_type("text/x-local", ".local")
    monkeypatch.setattr(mimetypes, "_db", host)
    assert compose(attachments=Attachment(filename=name)).attachments[0].content_type == kind


PATCH = "From {} Mon Sep 17 00:00:00 2001\nFrom: bot@acme.example\nSubject: [PATCH] Fix\n\nFrom now on.\n-- \n2.39\n\n"


@pytest.mark.parametrize("start", ["a" * 40, "-", "bot@acme.example"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_an_mbox_is_read_only_if_it_holds_one_message(start, end):
    one = PATCH.format(start).replace("\n", end)
    assert from_eml(one).text == "From now on.\n-- \n2.39\n\n"
    with pytest.raises(Invalid, match="mbox file with several messages"):
        from_eml(one * 2)
    assert "[PATCH]" in from_eml(f"{FROM}\nPlease apply:\n\n{one}").text


SPLIT = f"{FROM}To: Al <a@x.example>, B@X.example\nCc: c@x.example\nBcc: Dee <d@x.example>\nMessage-ID: <1@app>\n\nHi"


@pytest.mark.parametrize(
    "envelope",
    [["a@x.example", "B@x.example", "c@x.example"], ["b@x.example"], ["d@x.example", "e@x.example", "e@X.example"]],
)
def test_exactly_the_envelope_gets_it_and_the_headers_name_everyone(envelope):
    recipients, message, _ = arrived(from_eml(SPLIT, envelope=envelope))
    assert recipients == list(dict.fromkeys(address.replace("X", "x") for address in envelope))
    assert {box.addr_spec.lower() for box in message["To"].addresses} == {"a@x.example", "b@x.example"}
    assert (message["Cc"], message["Bcc"]) == ("c@x.example", None)
    assert (message["Message-ID"], message["X-Sendlatch-Id"]) == ("<1@app>", "<marker@acme.example>")


def test_a_reviewer_can_give_a_copy_to_someone_who_was_only_named():
    action = edits.edited(from_eml(SPLIT, envelope="a@x.example"), {"cc": "c@x.example"})
    recipients, message, _ = arrived(action)
    assert (recipients, message["Cc"]) == (["a@x.example", "c@x.example"], "c@x.example")


def test_a_reviewer_sees_and_can_take_out_someone_who_is_only_named():
    action = from_eml(f"{FROM}To: a@x.example\nCc: Spy <spy@y.example>\n\n", envelope="a@x.example")
    fields = edits.editable(action)
    assert fields["shown_cc"] == '"Spy" <spy@y.example>' and "shown_to" not in fields
    assert b"spy" not in arrived(edits.edited(action, fields | {"shown_cc": ""}))[2]


def test_without_an_envelope_the_headers_decide_and_the_id_is_dropped():
    recipients, message, _ = arrived(from_eml(SPLIT))
    assert (len(recipients), message["Message-ID"]) == (4, "<marker@acme.example>")


@pytest.mark.parametrize(
    ("saved", "envelope", "cause"),
    [
        (SPLIT, [], "envelope: it is empty"),
        (SPLIT, ["nobody"], "envelope: 'nobody' is not an email address"),
        (SPLIT, [5], "envelope: expected addresses"),
        ("Message-ID: <2@app>\n" + SPLIT, "a@x.example", "two different Message-ID"),
        (SPLIT.replace("<1@app>", "<é@app>"), "a@x.example", "message_id: '<é@app>' is not a message id"),
        ("X-A: b\n" * 1000 + SPLIT, "a@x.example", "1000 headers"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_bad_envelope_or_id_is_refused_by_name(saved, envelope, cause):
    with pytest.raises(Invalid, match=cause):
        arrived(from_eml(saved, envelope=envelope))


def test_an_attached_email_cannot_foresee_the_boundary_from_a_kept_id():
    def boundary(content):
        action = from_eml(SPLIT, envelope="a@x.example", attachments=Attachment(filename="a.eml", content=content))
        return message_from_bytes(render(action, action.message_id, datetime.now(UTC)).mime).get_boundary()

    assert boundary(b"Subject: a\r\n\r\n") != boundary(b"Subject: b\r\n\r\n")


def test_every_header_that_could_matter_is_named_and_none_is_sent():
    named = ["Sender", "Resent-To", "X-SES-CONFIGURATION-SET", "X-Mailgun-Drop-Message", "X-Unheard-Of", "Importance"]
    quiet = ["Received", "Date", "X-Mailer", "User-Agent", "DKIM-Signature", "Return-Path", "X-Sendlatch-Id"]
    head = "".join(f"{name}: value\n" for name in named + quiet)
    action = from_eml(f"Importance: high\n{head}X-Raw: \xff\n{SPLIT}".encode("latin-1"))
    assert headers.dropped_names(action) == [*named, "X-Raw"]
    assert b"value" not in arrived(action)[2]


@pytest.mark.parametrize(
    "name",
    [
        *("To", "bcc", "Sender", "Resent-Bcc", "Return-Path", "Disposition-Notification-To", "X-Envelope-To"),
        *("X-SMTPAPI", "X-MSYS-API", "X-MC-BccAddress", "X-Mailgun-Recipient-Variables", "X-SES-FROM-ARN"),
        *("Content-Type", "MIME-Version", "Message-ID", "Subject", "X-Sendlatch-Id", "X-A: b", "X-\u017f"),
    ],
)
def test_no_pattern_allows_a_header_that_chooses_people_or_structure(name):
    action = compose(sender="bot@acme.example", to="a@x.example", headers={"X-Ticket": "Größe"})
    assert arrived(action, ["*"])[1]["X-Ticket"] == "Größe"
    action.headers.add(name=name, value="b@x.example")
    with pytest.raises(Invalid, match="is not one of"):
        arrived(action, ["*"])


@pytest.mark.parametrize(
    "spelt", [str, lambda people: f"Team: {people};", lambda people: Header(people, "utf-8").encode()]
)
def test_a_long_list_of_people_is_read_whole(spelt):
    expected = [(f"Zoë, {number}", f"p{number}@x.example") for number in range(100)]
    header = spelt(", ".join(f'"{name}" <{address}>' for name, address in expected))
    assert people(from_eml(f"{FROM}To: {header}\n\n").to) == expected


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ("Subject: " + "=?utf-8?q?a?= " * 15_000 + "\n", "more than 32768 characters"),
        ("To: " + "a " * 100_000 + "\n", "too long for a name"),
        ("Content-Type: multipart/mixed; boundary=b\n\n" + f"--b\nX: {'a' * 900_000}\n\n" * 3 + "--b--", "in all"),
        ("Content-Type: a/b" + ";" * 8000 + "\n", "too many parameters"),
    ],
    ids=["subject", "name", "parts", "parameters"],
)
def test_headers_that_would_take_minutes_to_read_are_refused(saved, cause):
    with pytest.raises(Invalid, match=cause):
        from_eml(FROM + saved)


def test_nesting_does_not_multiply_memory():
    saved = "\n" + "x" * 10**6
    for depth in range(20):
        saved = f"Content-Type: multipart/mixed; boundary=b{depth}.\n\n--b{depth}.\n{saved}\n--b{depth}.--"
    source = (FROM + saved).encode()
    tracemalloc.start()
    try:
        assert len(from_eml(source).text) == 10**6
        assert tracemalloc.get_traced_memory()[1] < 8 * 10**6
    finally:
        tracemalloc.stop()
