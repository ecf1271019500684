import base64
import mimetypes
from datetime import UTC, datetime
from email import message_from_bytes, policy

import pytest

from sendlatch import Attachment, from_eml
from sendlatch.adapter import EmailAdapter, open_transport
from sendlatch.adapter.mime import render
from sendlatch.errors import Invalid
from tests.support import approved, email
from tests.support.parts import calendar, event, message, multipart, part
from tests.support.resend import API_KEY, FakeResend

ICS = calendar()
TYPE = "text/calendar; charset=utf-8; method=REQUEST; component=VEVENT"
TEXT, HTML = part("text/plain", "Come."), part("text/html", "<p>Come.</p>")


def rendered(action):
    return render(action, "<1@acme.example>", datetime(2027, 1, 1, tzinfo=UTC)).mime


def structure(source):
    return [one.get_content_type() for one in message_from_bytes(source, policy=policy.default).walk()]


def assert_is_an_invitation(source):
    body, attached = message_from_bytes(source, policy=policy.default).iter_parts()
    *_, beside = body.iter_parts()
    assert (body.get_content_type(), attached.get_filename()) == ("multipart/alternative", "invite.ics")
    for one in (beside, attached):
        assert (one.get_content_type(), one.get_param("method")) == ("text/calendar", "REQUEST")
        assert one.get_payload(decode=True) == ICS


def test_a_path_is_an_invitation_with_no_table_of_types(tmp_path, monkeypatch):
    monkeypatch.setattr(mimetypes, "guess_type", lambda name: (None, None))
    (tmp_path / "invite.ics").write_bytes(ICS)
    assert_is_an_invitation(rendered(email(attachments=tmp_path / "invite.ics")))


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"filename": "invite.ics", "content_type": "application/octet-stream"},
        {"content_type": "application/ics"},
        {"content_type": "text/calendar", "inline": True},
        {"content_type": 'TEXT/Calendar; METHOD="publish"'},
    ],
)
def test_the_type_takes_the_files_method(fields):
    action = email(attachments=Attachment(content=ICS, **fields))
    assert_is_an_invitation(rendered(action))
    assert email(attachments=action.attachments).attachments == action.attachments


@pytest.mark.parametrize(
    ("method", "kind"), [("", "text/calendar"), ("PUBLISH", "text/calendar; charset=utf-8; method=PUBLISH")]
)
def test_a_calendar_that_invites_nobody_is_only_a_file(method, kind):
    action = email(attachments=Attachment(filename="a.ics", content=calendar(method=method)))
    assert action.attachments[0].content_type == kind
    assert structure(rendered(action)) == ["multipart/mixed", "text/plain", "text/calendar"]


def test_a_stored_calendar_attachment_is_rendered_as_it_was_approved():
    action = email()
    action.attachments.add(filename="a.ics", content_type="text/calendar; method=REQUEST", content=ICS)
    assert structure(rendered(action)) == ["multipart/mixed", "text/plain", "text/calendar"]


BESIDE = multipart("alternative", TEXT, HTML, part("text/calendar; charset=utf-8; method=REQUEST", ICS))
NAMED = part('application/ics; name="invite.ics"', base64.encodebytes(ICS), "Content-Transfer-Encoding: base64")


@pytest.mark.parametrize("body", [BESIDE, multipart("mixed", BESIDE, NAMED), part("text/calendar", ICS)])
def test_a_saved_invitation_is_one_invitation_and_stays_one(body):
    action = from_eml(message(body))
    assert list(action.attachments) == [Attachment(filename="invite.ics", content_type=TYPE, content=ICS)]
    assert_is_an_invitation(rendered(action))
    assert from_eml(rendered(action)).attachments == action.attachments


def test_a_named_calendar_that_differs_from_the_alternative_is_kept_too():
    other = part('text/calendar; name="other.ics"', calendar(event(SUMMARY=":Other")))
    assert len(from_eml(message(multipart("mixed", BESIDE, other))).attachments) == 2


def test_each_transport_delivers_an_invitation(gate, smtp, tmp_path):
    with FakeResend() as resend:
        for transport in (smtp.url, f"maildir:{tmp_path}", open_transport(resend.url, password=API_KEY)):
            grant = approved(gate, email(attachments=Attachment(content=ICS)))
            with EmailAdapter(gate.adapter, transport) as adapter:
                assert adapter.send(grant.id, grant.action).state.name == "SENT"
    assert_is_an_invitation(smtp.received[0].data)
    assert_is_an_invitation(next((tmp_path / "new").iterdir()).read_bytes())
    content = base64.b64encode(ICS).decode()
    assert resend.sent[0]["attachments"] == [{"filename": "invite.ics", "content_type": TYPE, "content": content}]


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        *((part(kind, "Pay."), kind) for kind in ("text/x-amp-html", "text/watch-html", "text/enriched", "image/png")),
        (multipart("related", part("text/x-amp-html", "Pay.")), "text/x-amp-html"),
        (part("text/plain", "Pay."), "two different text/plain"),
        (multipart("related", part("text/html", "Pay.")), "two different text/html"),
        (part("text/plain", "Pay.", "Content-Type: text/html"), "two different Content-Type"),
    ],
)
def test_an_alternative_that_would_be_lost_is_refused_by_name(other, cause):
    with pytest.raises(Invalid, match=cause):
        from_eml(message(multipart("alternative", TEXT, other, HTML)))


def test_a_repeated_or_empty_alternative_and_a_named_file_lose_nothing():
    others = [TEXT, part("text/plain", " "), part('application/pdf; name="a.pdf"', "%PDF")]
    action = from_eml(message(multipart("alternative", TEXT, HTML, *others)))
    assert (action.text, action.html, action.attachments[0].filename) == ("Come.", "<p>Come.</p>", "a.pdf")
