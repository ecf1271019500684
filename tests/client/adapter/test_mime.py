"""What the SMTP server receives is what was approved."""

import json
from contextlib import nullcontext
from datetime import UTC, datetime
from xml.etree import ElementTree

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from sendlatch import Attachment, EmailAction, SendlatchError, from_eml
from sendlatch._message.headers import ALLOWED_HEADERS
from sendlatch.adapter import EmailAdapter, render
from sendlatch.errors import Invalid
from sendlatch.testing import Received
from sendlatch.v1.gate_pb2 import ConsumeRequest
from sendlatch_sidecar.core.terms import Limits
from sendlatch_sidecar.screening.validation import check_address, validate
from tests.support import approved, corpus, email
from tests.support.mailpit import mailpit
from tests.support.reading import as_approved, as_received

DATE = datetime(2027, 2, 1, tzinfo=UTC)
LONG_ID = f"<{'x' * 90}@mail.example.com>"
PNG = Attachment(filename="logo.png", content=b"\x89PNG", content_id="<logo>", inline=True)
ORDINARY = {
    "a name with a comma": {"to": '"Doe, Jane" <jane@example.com>'},
    "a long name with a comma": {"to": f'"{"Department of Very Long Names " * 4}, Jane" <jane@example.com>'},
    "a long name in another script": {"to": f'"{"株式会社、営業部" * 8}, 山田" <yamada@example.com>'},
    "several in one string": {"to": " a@example.com, b@example.com; c@example.com "},
    "tags, case and apostrophes": {"to": ["User+tag@Example.COM", "o'brien@example.com"]},
    "one recipient in To and Cc": {"to": "a@example.com", "cc": "a@example.com"},
    "Bcc": {"bcc": "secret@example.com"},
    "Bcc only": {"to": (), "bcc": "secret@example.com"},
    "an empty subject": {"subject": ""},
    "a CJK and emoji subject": {"subject": "週次レポート 🎉 " * 8 + "終"},
    "a euro sign": {"text": "That is 5 €."},
    "a long paragraph": {"text": "word " * 600 + "x" * 3000},
    "a line of one dot": {"text": ".\n..\n.end\n."},
    "a line starting From": {"text": "Hello\nFrom here on\n"},
    "a filename with an umlaut": {"attachments": Attachment(filename="Prüfbericht Q1.pdf", content=b"%PDF\r\n\0")},
    "an empty attachment": {"attachments": Attachment(filename="empty.bin")},
    "a text attachment": {"attachments": Attachment(filename="a.csv", content=b"a\nb\r\nc\r\xe9")},
    "an attached email": {"attachments": Attachment(filename="m.eml", content="Subject: é\n\n.\nFrom x\n".encode())},
    "a message id without brackets": {"in_reply_to": "1@example.com", "references": "0@example.com 1@example.com"},
    "HTML only": {"text": "", "html": "<p>Hello</p>"},
    "inline images": {"html": '<img src="cid:logo">', "attachments": [PNG, Attachment(filename="a.pdf", content=b"1")]},
}
TRAPS = {
    "an encoded word in the subject": {"subject": "=?utf-8?q?Hi=0D=0ABcc:_x@evil.example?="},
    "tabs and spaces in the subject": {"subject": " a\tb  c "},
    "a sharp s in the domain": {"to": "a@faß.example"},
    "a non-ASCII local part": {"to": "jörg@example.com"},
    "a non-ASCII local part in Bcc": {"bcc": "jörg@example.com"},
    "joiners and direction marks": {"subject": "می\u200cخواهم 👩\u200d💻 \u202eabc", "text": "a\u200bb\U000e0041"},
    "bare CR and LF": {"text": "a\rb\nc\r\n.\rd\0"},
    "long message ids": {"in_reply_to": LONG_ID, "references": [LONG_ID] * 12},
    "hidden text and remote images": {"html": '<p hidden>x</p><img src="https://example.com/p.gif">'},
    "unsubscribe headers": {
        "headers": {
            "List-Unsubscribe": f"<https://example.com/{'u' * 200}>, <mailto:u@example.com>",
            "List-Unsubscribe-Post": "List-Unsubscribe=One-Click",
        }
    },
    "a long filename with quotes": {"attachments": Attachment(filename='é"\\; ' * 40 + ".txt", content=b"1")},
}
REFUSED = [
    *(
        ({"subject": f"Hi{c}"}, "subject: .*control")
        for c in ("\r\n", "\n", "\r", "\v", "\f", "\x85", "\u2028", "\u2029", "\0", "\x1b")
    ),
    ({"to": {"name": "A\nBcc: x@evil.example", "address": "a@example.com"}}, r"to\[0\].name: .*control"),
    ({"to": '"=?utf-8?q?Boss?=" <a@example.com>'}, r"to\[0\].name: .*encoded word"),
    ({"attachments": Attachment(filename="=?utf-8?q?a.exe?=")}, "filename: .*encoded word"),
    ({"attachments": Attachment(filename="a", content_type="text/plain\r\nX: y")}, "content_type"),
    ({"attachments": Attachment(filename="a", content_type='text/plain; name="a.exe"')}, "content_type"),
    ({"to": "=?utf-8?q?x?=@example.com"}, "decode"),
    *(({"to": {"address": f"a{c}evil.example@example.com"}}, "relay") for c in "%!@"),
    ({"to": {"address": '"a@evil.example"@example.com'}}, "relay"),
    *(({"to": f"a{c}b@example.com"}, "invisible") for c in "\u202e\u200b\u200d\U000e0041"),
    *(({"headers": {name: "x@evil.example"}}, "headers: .*not one of") for name in ("Resent-To", "Sender", "Bcc")),
    ({"headers": {"List-Id": "a\r\nBcc: x@evil.example"}}, "control"),
    ({"to": ()}, "needs a recipient"),
    ({"sender": ""}, "needs a sender"),
]


def deliver(gate, url, action):
    grant = approved(gate, action)
    with EmailAdapter(gate.adapter, url) as adapter:
        assert adapter.send(grant.id, action).state.name == "SENT"


def assert_fit_for_smtp(data):
    lines = data.split(b"\r\n")
    assert max(map(len, lines)) <= 998 and not any(b"\r" in line or b"\n" in line or b"\0" in line for line in lines)


@pytest.mark.parametrize("case", ORDINARY | TRAPS)
def test_it_arrives_as_approved(gate, smtp, case):
    action = email(**(ORDINARY | TRAPS)[case])
    deliver(gate, smtp.url, action)
    (mail,) = smtp.received
    assert as_received(mail) == as_approved(action)
    assert_fit_for_smtp(mail.data)
    assert b"secret@" not in mail.data


@pytest.mark.parametrize(("fields", "cause"), REFUSED)
def test_what_could_arrive_otherwise_is_refused_before_review(gate, smtp, fields, cause):
    action = email(**fields)
    with pytest.raises(Invalid, match=cause):
        gate.agent.request(action, send=True)
    assert gate.reviewer.list(task=action.task) == smtp.received == []


def test_headers_that_would_read_back_differently_are_not_rendered():
    action = email()
    action.to[0].address = "a@example.com, b@evil.example"
    with pytest.raises(Invalid, match="To header"):
        render(action, "<1@x>", DATE)


PLAIN = st.text("aZ0'-+_. ,<>@", max_size=6) | st.text("aZ0'-", min_size=1, max_size=4)


@settings(max_examples=300)
@given(st.lists(st.tuples(PLAIN, PLAIN), min_size=1, max_size=3))
def test_plain_people_are_rendered_as_the_full_parser_reads_them_or_are_invalid(people):
    action = email(actor="agent")
    del action.to[:]
    for name, local in people:
        action.to.add(name=name.strip(), address=f"{local}@example.com")
    try:
        read = Received("", [], render(action, "<1@x>", DATE).mime).message["To"].addresses
    except Invalid:
        with pytest.raises(Invalid):
            validate(action, Limits())
    else:
        found = [(one.display_name.split(), f"{one.username}@{one.domain}") for one in read]
        assert found == [(box.name.split(), box.address) for box in action.to]


def test_consume_renders_what_the_adapter_would_send(gate, smtp):
    grant = approved(gate, email(**ORDINARY["inline images"], bcc="b@example.com"))
    claim = gate.adapter.call(ConsumeRequest(grant_id=grant.id, fingerprint=grant.fingerprint, render=True)).claim
    assert claim.rendered == render(grant.action, grant.message_id, claim.date.ToDatetime(UTC))
    assert claim.rendered.recipients == ["team@acme.example", "b@example.com"]


AWKWARD = st.sampled_from([*" \t\"\\,;:<>()@.=?%'*é\xa0\u3000", "=?", "?=", "utf-8?q?", "a", "word" * 20])
LINE = st.lists(AWKWARD | st.characters(exclude_categories=["Cs", "Cc", "Zl", "Zp"]), max_size=25).map("".join)
ATOM = st.text("az09'+/=#$&*^_`{|}~-é山", min_size=1, max_size=9)
MAILBOX = st.fixed_dictionaries({"name": LINE.map(str.strip), "address": ATOM.map("{}@example.com".format)})
WORD = st.text(st.characters(min_codepoint=33, max_codepoint=126, exclude_characters="<>"), min_size=1, max_size=90)
BODY = st.lists(AWKWARD | st.sampled_from(["\r", "\n", "\r\n", "--=_", "From "]) | st.text(max_size=90)).map("".join)
FILE = st.fixed_dictionaries(
    {"filename": LINE.map(str.strip), "content_type": st.sampled_from(["text/plain; charset=utf-8", "image/png"])},
    optional={"content": st.binary(), "content_id": ATOM.filter(str.isascii), "inline": st.booleans()},
)
HEADER = st.fixed_dictionaries(
    {"name": st.sampled_from(ALLOWED_HEADERS), "value": st.lists(WORD, min_size=1, max_size=4).map(" ".join)}
)
ACTION = st.fixed_dictionaries(
    {"sender": MAILBOX, "to": st.lists(MAILBOX, min_size=1, max_size=3), "subject": LINE, "text": BODY},
    optional={
        **dict.fromkeys(["cc", "bcc", "reply_to"], st.lists(MAILBOX, max_size=2)),
        "html": BODY,
        "attachments": st.lists(FILE, max_size=3),
        "in_reply_to": WORD.map("<{}>".format),
        "references": st.lists(WORD.map("<{}>".format), max_size=3),
        "headers": st.lists(HEADER, max_size=2),
    },
)


@pytest.mark.slow
@settings(max_examples=400)
@given(ACTION)
def test_any_action_that_the_gate_accepts_parses_back_as_itself(fields):
    action = EmailAction(actor="agent", **fields)
    try:
        validate(action, Limits())
    except SendlatchError:
        assume(False)
    rendered = render(action, "<1@example.com>", DATE)
    assert as_received(Received(rendered.sender, rendered.recipients, rendered.mime)) == as_approved(action)
    assert_fit_for_smtp(rendered.mime)


CORPUS_REFUSALS = {
    "attachment_with_encoded_name": "name .* not valid in the character set",
    "raw_email8": "name .* not valid in the character set",
    "example13": "not an email header",
    "mix_caps_content_type": "From: .* not a clear list",
    "raw_email11": "To: .* not a clear list",
    "raw_email_with_at_display_name": "To: .* not a clear list",
    "raw_email4": "cut short",
    "raw_email_with_binary_encoded": "two different Subject",
    "raw_email_with_multipart_mixed_quoted_boundary": "two different Subject",
    "raw_email_with_mimepart_without_content_type": "delivery report",
    "raw_email_with_nested_attachment": "signed",
    "sig_only_email": "signed",
}


@pytest.mark.slow
def test_each_corpus_message_arrives_faithfully_or_is_refused_with_its_cause(gate, smtp):
    paths = sorted((corpus() / "eml").glob("*.eml"))
    for path in paths:
        if path.stem in CORPUS_REFUSALS:
            with pytest.raises(Invalid, match=CORPUS_REFUSALS[path.stem]):
                from_eml(path.read_bytes())
            continue
        action = from_eml(path.read_bytes(), task=path.stem)
        deliver(gate, smtp.url, action)
        assert as_received(smtp.received[-1]) == as_approved(action), path.name

        original, arrived = Received("", [], path.read_bytes()).message, smtp.received[-1].message
        assert str(arrived["Subject"]) == str(original["Subject"] or ""), path.name
        assert len(arrived["To"].addresses) == len(original["To"].addresses), path.name
        files = [
            {
                part.get_payload(decode=True)
                for part in m.walk()
                if part.get_content_maintype() in ("application", "image")
            }
            for m in (original, arrived)
        ]
        assert files[0] == files[1], path.name
    assert len(smtp.received) == len(paths) - len(CORPUS_REFUSALS) > 40


@pytest.mark.slow
def test_the_address_list_gives_its_stated_results():
    checked = 0
    for case in ElementTree.parse(corpus() / "isemail-tests.xml").iter("test"):
        address = (case.findtext("address") or "").translate({0x2400 + code: code for code in range(32)})
        if (category := case.findtext("category")) in ("ISEMAIL_VALID_CATEGORY", "ISEMAIL_ERR"):
            acceptable = category == "ISEMAIL_VALID_CATEGORY" and not set("%!") & set(address)
            with nullcontext() if acceptable else pytest.raises(Invalid):
                check_address(address)
            checked += 1
    assert checked > 70


@pytest.mark.slow
def test_mailpit_shows_the_same_people_subject_and_attachments(gate, tmp_path):
    with mailpit(tmp_path) as (url, fetch):
        for case, fields in ORDINARY.items():
            action = email(**fields)
            deliver(gate, url, action)
            seen = json.loads(fetch("message/latest"))
            for header, boxes in (("To", action.to), ("Cc", action.cc), ("Bcc", action.bcc)):
                assert [(p["Name"], p["Address"]) for p in seen[header] or ()] == [
                    (b.name, b.address) for b in boxes
                ], case
            assert (seen["From"], seen["Subject"]) == (
                {"Name": "Bot", "Address": "bot@acme.example"},
                action.subject,
            ), case
            files = {
                f["FileName"]: fetch(f"message/{seen['ID']}/part/{f['PartID']}")
                for f in seen["Inline"] + seen["Attachments"]
            }
            assert files == {file.filename: file.content for file in action.attachments}, case
