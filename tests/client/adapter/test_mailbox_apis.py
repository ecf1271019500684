"""Gmail and Microsoft Graph, and the HTTP layer that they share with Resend."""

import json
import os
import time
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from importlib.metadata import distribution

import pytest

from sendlatch import Attachment, Outcome
from sendlatch.adapter import EmailAdapter, api, open_transport, providers, urls
from sendlatch.errors import MailUnavailable, NotConfigured
from tests.support import approved, email
from tests.support.mailbox_apis import FakeGmail, FakeGraph
from tests.support.resend import API_KEY, FakeResend


@pytest.fixture(scope="module")
def servers():
    with FakeGmail() as gmail, FakeGraph() as graph:
        yield {"gmail": gmail, "graph": graph}


@pytest.fixture(params=["gmail", "graph"])
def server(request, servers):
    server = servers[request.param]
    for kept in (server.received, server.requests, server.errors, server.issuer.requests):
        kept.clear()
    return server


def only(name):
    return pytest.mark.parametrize("server", [name], indirect=True)


@pytest.fixture
def adapter(gate, server, tmp_path):
    with EmailAdapter(gate.adapter, server.url, oauth=server.oauth(tmp_path)) as adapter:
        yield adapter


def once(gate, adapter, action=None):
    grant = approved(gate, action)
    return adapter.try_once(grant.id, grant.fingerprint)


def file_of(size):
    return Attachment(filename="a.bin", content=os.urandom(size))


def test_bcc_arrives_once_and_is_not_disclosed(gate, server, adapter):
    hidden = [f"hidden{number}@example.com" for number in range(40)]
    grant, _ = once(gate, adapter, email(cc="cc@example.com", bcc=[*hidden, "cc@example.com"], text="€?>>>~~~"))
    (mail,) = server.received
    assert mail.recipients == ["team@acme.example", "cc@example.com", *hidden]
    assert b"hidden" not in mail.data and mail.message.get_content().strip() == "€?>>>~~~"
    assert mail.message["X-Sendlatch-Id"] == grant.message_id
    assert (grant.state.name, grant.provider_id) in {("SENT", f"{1:016x}"), ("SENT", "request-1")}


def test_emails_share_a_connection_and_a_token(gate, server, adapter):
    assert [once(gate, adapter)[0].state.name for _ in range(3)] == ["SENT"] * 3
    assert len(set(server.requests)) == len(server.issuer.requests) == 1


@only("gmail")
def test_a_large_email_is_uploaded(gate, server, adapter):
    file = file_of(2_500_000)
    assert once(gate, adapter, email(attachments=file))[0].state.name == "SENT"
    assert server.requests[0][0].startswith("/upload/") and len(server.received[0].data) > 3_400_000


@pytest.mark.parametrize(
    ("server", "error", "outcome"),
    [
        ("gmail", (400, "invalidArgument"), "REFUSED"),
        ("gmail", (400, "failedPrecondition"), "PAUSED"),
        ("gmail", (403, "dailyLimitExceeded"), "PAUSED"),
        ("gmail", (429, "rateLimitExceeded"), "PAUSED"),
        ("gmail", (500, "backendError"), "UNCERTAIN"),
        ("gmail", (200, "noId"), "UNCERTAIN"),
        ("gmail", (307, "moved", "", {"Location": "/gmail/v1/users/me/messages/send"}), "UNCERTAIN"),
        ("graph", (400, "ErrorInvalidRecipients"), "REFUSED"),
        ("graph", (403, "ErrorSendAsDenied"), "REFUSED"),
        ("graph", (404, "ErrorInvalidUser"), "REFUSED"),
        ("graph", (413, ""), "REFUSED"),
        ("graph", (403, "ErrorAccessDenied"), "PAUSED"),
        ("graph", (400, "ErrorExceededMessageLimit"), "PAUSED"),
        ("graph", (429, "TooManyRequests"), "PAUSED"),
        ("graph", (503, "ServiceUnavailable", "", {"Retry-After": "0"}), "UNCERTAIN"),
        ("graph", (408, "RequestTimeout"), "UNCERTAIN"),
    ],
    indirect=["server"],
)
def test_errors_are_told_apart_and_none_repeats_the_request(gate, server, adapter, error, outcome):
    server.errors.append(error)
    _, result = once(gate, adapter)
    assert (result.outcome.name, len(server.requests), server.received) == (outcome, 1, [])
    assert f"answered {error[0]}" in result.detail


@only("gmail")
@pytest.mark.parametrize("form", ["seconds", "date", "words", "nan"])
def test_the_wait_that_a_provider_asks_for_is_passed_on(gate, server, adapter, form):
    then = datetime.now(UTC) + timedelta(seconds=900)
    header = {"seconds": "899.5", "date": format_datetime(then, usegmt=True), "words": "", "nan": "nan"}[form]
    words = f"Retry after {then:%Y-%m-%dT%H:%M:%S}.000Z (Mail sending)" if form == "words" else "Slow down."
    server.errors.append((429, "rateLimitExceeded", words, {"Retry-After": header}))
    assert once(gate, adapter)[1].retry_after == (0 if form == "nan" else pytest.approx(900, abs=60))


def test_a_token_that_ended_early_is_replaced_without_a_pause(gate, server, adapter):
    once(gate, adapter)
    server.issuer.access_tokens.clear()
    assert (once(gate, adapter)[0].state.name, len(server.received)) == ("SENT", 2)


@only("gmail")
def test_a_token_without_the_scope_pauses_unquoted_until_a_new_login(gate, server, adapter, tmp_path):
    (tmp_path / "refresh").write_text(server.issuer.sign_in("openid"))
    _, result = once(gate, adapter)
    assert result.outcome is Outcome.PAUSED and "mail login" in result.detail and "access-" not in result.detail
    (tmp_path / "refresh").write_text(server.issuer.sign_in(server.SCOPES[0]))
    assert once(gate, adapter)[0].state.name == "SENT"


@pytest.mark.parametrize(("step", "arrived"), [("received", 0), ("accepted", 1)])
def test_a_lost_answer_is_uncertain_and_never_repeated(gate, server, adapter, step, arrived):
    once(gate, adapter)  # A library is likeliest to try again on a connection that it has used before.
    server.arm(step, lambda: True)
    grant = approved(gate)
    assert adapter.send(grant.id, grant.fingerprint).state.name == "UNCERTAIN"
    assert (len(server.requests), len(server.received)) == (2, 1 + arrived)


@only("graph")
def test_a_connection_that_the_server_has_closed_is_not_used(gate, server, adapter):
    server.arm("replied", lambda: True)
    assert [once(gate, adapter)[0].state.name for _ in range(2)] == ["SENT"] * 2


def test_a_server_that_is_down_certainly_got_nothing(gate, tmp_path):
    with (
        FakeGraph() as graph,
        EmailAdapter(gate.adapter, "graph://127.0.0.1:1", oauth=graph.oauth(tmp_path)) as adapter,
    ):
        grant, result = once(gate, adapter)
        assert (result.outcome, grant.possibly_sent) == (Outcome.PAUSED, False)
        with pytest.raises(MailUnavailable, match="Cannot reach"):
            open_transport("graph://127.0.0.1:1", oauth=graph.oauth(tmp_path)).check_envelope("a@b.c", "a@b.c")


@only("gmail")
def test_a_service_account_sends_as_each_sender_and_fails_only_a_stranger(gate, server, tmp_path):
    with EmailAdapter(gate.adapter, server.url, oauth=server.oauth(tmp_path, "service")) as adapter:
        senders = ["bot@acme.example", "nobody@acme.example", "sales@acme.example", "Bot@acme.example"]
        grants, results = zip(*(once(gate, adapter, email(sender=sender)) for sender in senders), strict=True)
    assert [grant.state.name for grant in grants] == ["SENT", "FAILED", "SENT", "SENT"]
    assert not results[1].about_email and len(server.issuer.requests) == 3
    assert [mail.sender for mail in server.received] == ["bot@acme.example", "sales@acme.example", "bot@acme.example"]
    assert {scope for scope, _ in server.issuer.access_tokens.values()} <= {server.SCOPES[0], "openid"}


@pytest.mark.slow
@only("gmail")
def test_a_break_within_a_large_upload_is_certainly_not_sent(gate, server, adapter):
    server.arm("headers", lambda: True)
    grant, result = once(gate, adapter, email(attachments=file_of(15_000_000)))
    assert (result.outcome, grant.possibly_sent) == (Outcome.NOT_SENT, False)


@pytest.mark.slow
@only("gmail")
def test_a_slow_upload_is_timed_by_its_progress(gate, server, adapter, monkeypatch):
    def slowly(handler):
        pieces, left = [], int(handler.headers["Content-Length"])
        while left:
            time.sleep(0.15)
            pieces.append(handler.rfile.read(min(left, 1_000_000)))
            left -= len(pieces[-1]) or left
        return b"".join(pieces)

    monkeypatch.setattr(api, "_STEP_TIMEOUT", 1.5)
    monkeypatch.setattr(server.RequestHandlerClass, "body", slowly)
    assert once(gate, adapter, email(attachments=file_of(15_000_000)))[0].state.name == "SENT"


def test_resends_validation_error_is_left_open_unless_it_is_plainly_the_emails_or_the_keys(gate):
    cases = {
        (403, "The acme.example domain is not verified."): ("REFUSED", False),
        (422, "Invalid `from` field."): ("REFUSED", False),
        (422, "Invalid `to` field."): ("REFUSED", True),
        (401, "API key is invalid"): ("PAUSED", False),
    }
    with FakeResend() as resend, EmailAdapter(gate.adapter, resend.url, password=API_KEY) as adapter:
        resend.errors += [(status, "validation_error", message) for status, message in cases]
        results = [once(gate, adapter)[1] for _ in cases]
    assert [(result.outcome.name, result.about_email) for result in results] == list(cases.values())


@pytest.mark.parametrize(
    ("server", "error", "about_email"),
    [
        ("gmail", (400, "invalidArgument", "Invalid To header"), True),
        ("gmail", (400, "badRequest", "Bad Request"), False),
        ("graph", (400, "ErrorInvalidRecipients"), True),
        ("graph", (403, "ErrorSendAsDenied"), False),
    ],
    indirect=["server"],
)
def test_a_refusal_that_every_email_could_meet_is_not_put_down_to_one(gate, server, adapter, error, about_email):
    server.errors.append(error)
    _, result = once(gate, adapter)
    assert (result.outcome, result.about_email) == (Outcome.REFUSED, about_email)


def test_a_sign_in_as_someone_else_sends_nothing_until_it_is_put_right(gate, server, tmp_path):
    with EmailAdapter(gate.adapter, server.url, oauth=server.oauth(tmp_path, "refresh")) as adapter:
        grant, _ = once(gate, adapter, email(sender="sales@acme.example"))
        assert (grant.state.name, server.received) == ("FAILED", []) and "mail login" in grant.reason
        (tmp_path / "refresh").write_text(server.issuer.sign_in(server.SCOPES[0], "sales@acme.example"))
        once(gate, adapter, email(sender="Sales@acme.example"))
    assert [mail.message["From"] for mail in server.received] == ["Sales@acme.example"]


@only("gmail")
@pytest.mark.parametrize(("user", "outcome"), [("bot@acme.example", "ACCEPTED"), ("sales@acme.example", "PAUSED")])
def test_an_alias_goes_only_from_the_account_that_is_named(gate, server, tmp_path, user, outcome):
    with EmailAdapter(gate.adapter, server.url, username=user, oauth=server.oauth(tmp_path)) as adapter:
        assert once(gate, adapter, email(sender=server.ALIAS))[1].outcome.name == outcome
    assert [mail.message["From"] for mail in server.received] == ([server.ALIAS] if outcome == "ACCEPTED" else [])


@pytest.mark.parametrize("scheme", ["gmail", "graph"])
def test_a_third_partys_transport_keeps_its_scheme_where_there_is_no_oauth(scheme, tmp_path, monkeypatch):
    with pytest.raises(NotConfigured, match="needs oauth"):
        open_transport(f"{scheme}://127.0.0.1:1")
    (about := tmp_path / "theirs-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    (about / "entry_points.txt").write_text(f"[sendlatch.transports]\n{scheme} = {__name__}:theirs\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert open_transport(f"{scheme}:bot@acme.example") == f"{scheme}:bot@acme.example"


def theirs(url, *, username, password, ca_file):
    return url


@pytest.mark.slow
def test_the_gmail_stand_in_agrees_with_googles_discovery_document():
    file = distribution("google-api-python-client").locate_file("googleapiclient/discovery_cache/documents")
    document = json.loads((file / "gmail.v1.json").read_text())
    send = document["resources"]["users"]["resources"]["messages"]["methods"]["send"]
    upload = send["mediaUpload"]
    assert document["rootUrl"] == f"https://{urls._SERVERS['gmail']}/"
    assert (send["httpMethod"], document["servicePath"] + send["path"]) == ("POST", FakeGmail.PATH)
    assert (upload["protocols"]["simple"]["path"], upload["accept"]) == (FakeGmail.UPLOAD_PATH, [FakeGmail.UPLOAD_TYPE])
    assert int(upload["maxSize"]) == FakeGmail.MAX_UPLOAD == providers.GMAIL.max_bytes
    assert set(FakeGmail.SCOPES) <= set(send["scopes"]) and "uploadType" in document["parameters"]
    assert send["request"] == send["response"] == {"$ref": "Message"}
    assert {*FakeGmail.REQUEST_FIELDS, *FakeGmail.RESPONSE_FIELDS} <= document["schemas"]["Message"][
        "properties"
    ].keys()


def test_someone_who_is_only_named_in_a_header_gets_no_copy(gate, server, adapter):
    action = email()
    action.shown_cc.add(address="named@example.com")
    grant, _ = once(gate, adapter, action)
    assert (grant.state.name, server.requests) == ("FAILED", []) and "named@example.com" in grant.reason
