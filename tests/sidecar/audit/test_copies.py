"""What arrived verifies against its receipt, and nothing else does."""

import json
import re
from contextlib import suppress
from email import message_from_bytes, policy

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from sendlatch import Attachment, EmailAction, SendlatchError, fingerprint
from sendlatch.adapter import EmailAdapter, render
from sendlatch.errors import Invalid
from sendlatch.testing import LocalGate, LocalSmtp
from sendlatch_sidecar.audit.delivered import digests
from sendlatch_sidecar.audit.matching import match
from sendlatch_sidecar.core.terms import Limits
from sendlatch_sidecar.screening.validation import validate
from tests.client.adapter.test_mime import ACTION, DATE, FILE, ORDINARY, PNG, TRAPS
from tests.support import cli, email, events, eventually

ADDED = b"Return-Path: <b@mx.example>\r\nReceived: from a by b;\r\n\tMon, 1 Feb 2027\r\nDKIM-Signature: v=1\r\n"
CALENDAR = b"BEGIN:VCALENDAR\r\nMETHOD:REQUEST\r\nBEGIN:VEVENT\r\nUID:1\r\nEND:VEVENT\r\nEND:VCALENDAR\r\n"
PDF, INVITATION = Attachment(filename="a.pdf", content=b"%PDF"), Attachment(filename="i.ics", content=CALENDAR)
EVERYTHING = {
    "to": "Ann Lee <ann@example.com>",
    "cc": "ann@example.com",
    "bcc": "secret@example.com",
    "subject": "Quarterly figures",
    "text": "Pay ten\r\npounds",
    "html": '<img src="cid:logo">Pay eleven',
    "attachments": [PDF, PNG, INVITATION, Attachment(filename="m.eml", content=b"Subject: inner\n\nforwarded")],
    "headers": {"precedence": "bulk", "List-Id": "<a.example>"},
}
CASES = (
    ORDINARY
    | TRAPS
    | {
        "everything": EVERYTHING,
        "an empty body": {"text": ""},
        "a damaged name": {
            "to": "J\ufffdrg <j@example.com>",
            "subject": "\ufffd",
            "attachments": Attachment(filename="\ufffd"),
        },
        "nameless inline text": {
            "text": "",
            "html": "a",
            "attachments": Attachment(content_type="text/plain", inline=True),
        },
    }
)
SPECIAL_FILE = st.sampled_from(
    [
        {"content_type": "text/calendar; method=REQUEST; component=VEVENT", "content": CALENDAR},
        {"content_type": "message/rfc822", "content": b"Subject: a\r\n\r\nb\r\n\r\n"},
        {"content_type": "Message/RFC822", "content": b"Subject: a\r\n\r\nb", "filename": "a.eml"},
        {"content_type": 'Text/HTML; Charset="UTF-8"; x="a; b"', "content": b"a\n", "inline": True},
        {"content_type": "text/html", "inline": True, "content_id": "part"},
    ]
)


def arrived(action):
    return ADDED + render(action, "<1@example.com>", DATE).mime


def as_saved(copy):
    unix = copy.replace(b"\r\n", b"\n")
    return copy, unix, b"From b@mx.example Mon Feb  1 00:00:00 2027\n" + unix + b"\n"


def released_claims(action):
    origin = {name: getattr(action, name) for name in ("tenant", "actor", "task")}
    return origin | {"tool": [action.tool.name, action.tool.version], "fingerprint": fingerprint(action)}


def claims(action):
    return released_claims(action) | digests(action)


@pytest.mark.parametrize("case", CASES)
def test_a_copy_matches_however_it_is_saved(case):
    action = email(**CASES[case])
    assert all(match(copy, claims(action)) for copy in as_saved(arrived(action)))


@pytest.mark.slow
@settings(max_examples=200)
@given(ACTION, st.lists(FILE | SPECIAL_FILE, max_size=4), st.sampled_from(["subject", "text", "html", "to", "file"]))
def test_any_accepted_email_matches_its_copy_and_no_changed_one(fields, files, changed):
    action = EmailAction(actor="agent", **fields | {"attachments": files})
    try:
        validate(action, Limits())
    except SendlatchError:
        assume(False)
    signed = claims(action)
    assert all(match(copy, signed) for copy in as_saved(arrived(action)))
    if changed == "to":
        action.to.add(address="further@example.com")
    elif changed == "file":
        (action.attachments[-1] if files else action.attachments.add(content_type="a/b")).content += b"x"
    else:
        setattr(action, changed, getattr(action, changed) + "x")
    assert not match(arrived(action), signed)


def test_a_copy_matches_once_a_mail_program_has_rewritten_its_headers():
    action = email(**EVERYTHING)
    message = message_from_bytes(arrived(action), policy=policy.default)
    for name, value in reversed(message.items()):
        del message[name]
        message[name.upper()] = value
    assert match(message.as_bytes(), claims(action)) == "delivered"


def test_a_receipt_with_only_the_fingerprint_matches_headers_in_another_order_and_case():
    action = email(headers={"Precedence": "bulk", "List-Id": "<a.example>"})
    copy = b"LIST-ID: <a.example>\r\n" + arrived(action).replace(b"List-Id: <a.example>\r\n", b"")
    assert match(copy, released_claims(action)) == "rebuilt"


def matches(copy, signed):
    """A copy that is refused as ambiguous does not match either."""
    with suppress(Invalid):
        return match(copy, signed)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"Pay ten", b"Pay two"),
        (b"eleven", b"twelve"),
        (b"Quarterly", b"Yearly"),
        (b"Ann Lee", b"Ann Lea"),
        (b"Cc: ann", b"Cc: bob"),
        (b"Cc:", b"Reply-To:"),
        (b"Cc:", b"To: bob@example.com\r\nCc:"),
        (b"Cc:", b"Bcc: bob@example.com\r\nCc:"),
        (b"a.pdf", b"a.exe"),
        (b"JVBERg==", b"JVBERw=="),
        (b"forwarded", b"forged"),
        (b"bulk", b"list"),
        (b"QkVHSU46", b"QkVHSU47"),  # Only the invitation that is shown beside the bodies.
        (rb"(\r\n--\S+alternative)--", rb"\1\r\nContent-Type: text/plain\r\n\r\nPay more\1--"),
    ],
)
def test_a_changed_copy_does_not_match(old, new):
    action = email(**EVERYTHING)
    copy = b"X-Envelope-To: secret@example.com\r\n" + arrived(action)
    for signed in (claims(action), released_claims(action)):
        assert match(copy, signed) and not matches(re.sub(old, new, copy, count=1), signed)


@pytest.mark.parametrize("case", [*ORDINARY, "everything", "an empty body"])
def test_a_receipt_with_only_the_fingerprint_matches_a_maildir_copy(case):
    action = email(**CASES[case])
    envelope = "".join(f"X-Envelope-To: {one}\r\n" for one in render(action, "<1@x>", DATE).recipients)
    assert all(match(copy, released_claims(action)) for copy in as_saved(envelope.encode() + arrived(action))[:2])


def test_the_digests_never_change():
    assert digests(email(**EVERYTHING, sender="a@example.com")) == {
        "delivered": "e86989f229a905743c947fb174a0a8424ee587da0ad65bfbc33a7f63437817d8",
        "delivered_with_bcc": "beb55595f485e4ece536c55aeabaa73e619e3d46f17e301ccd3299e914b3ea76",
    }


@pytest.mark.slow
def test_delivered_copies_of_an_edit_verify_before_and_after_retention(tmp_path, monkeypatch):
    monkeypatch.setenv("SENDLATCH_RETENTION", "3s")
    receipt, copy = tmp_path / "receipt", tmp_path / "copy.eml"
    with LocalGate() as gate, LocalSmtp() as smtp:
        draft = gate.agent.request(email(**EVERYTHING))
        edit = EmailAction()
        edit.CopyFrom(draft.action)
        edit.text = "Pay nine"
        grant = gate.reviewer.approve(draft.id, draft.fingerprint, edited=edit)
        with EmailAdapter(gate.adapter, smtp.url) as adapter:
            adapter.send(grant.id, edit)
        verify = ("audit", "verify", receipt, "--key", gate.folder / "signing.pub", "--action", copy)
        for _ in range(2):
            cli("audit", "receipt", grant.id, "-o", receipt, gate=gate)
            copy.write_bytes(ADDED + smtp.received[0].data)
            assert "Bcc, which a delivered copy cannot show" in cli(*verify)
            eventually(lambda: gate.reviewer.get(grant.id).purged)
        said = cli(*verify, "--json")
        assert json.loads(said)["matched"] == "delivered"
        assert not re.search("Pay|Quarterly|example.com", said + str(events(gate.reviewer)))
        copy.write_bytes(arrived(draft.action))
        assert "another email" in cli(*verify, status=1)


@pytest.mark.parametrize(
    "rest",
    [
        'Content-Type: multipart/mixed; boundary="A"; x-boundary=B\n\n--A\n\nPay 999\n--A--\n--B\n\nPay 111\n\n--B--\n',
        'Content-Type: multipart/mixed; boundary="A"; boundary=B\n\n--A\n\nPay 999\n--A--\n--B\n\nPay 111\n\n--B--\n',
        "Content-Type: multipart/mixed (; boundary=B ); boundary=A\n\n--A\n\nPay 9\n--A--\n--B\n\nPay 111\n\n--B--\n",
        "Content-Type: multipart/alternative; boundary=A\n\n--A\n\nPay 111\n\n"
        "--A\nContent-Type: text/html\n\n\n--A--\n",
        "Cc: Legal has approved this:;\n\nPay 111\n",
    ],
)
def test_a_copy_that_a_reader_would_see_otherwise_does_not_match(rest):
    action = email(sender="a@ex.example", to="b@ex.example", subject="Hi", text="Pay 111", tenant="t", actor="a")
    claims = {"tenant": "t", "actor": "a", "task": action.task, "tool": "", "fingerprint": fingerprint(action)}
    head = "From: a@ex.example\nTo: b@ex.example\nSubject: Hi\n"
    assert match(f"{head}\nPay 111\n".encode(), claims | digests(action))
    assert not matches((head + rest).encode(), claims | digests(action))
