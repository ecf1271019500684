import base64
import ssl
import time
from contextlib import closing

import pytest
import trustme
from aiosmtpd.smtp import AuthResult

from sendlatch import Attachment, Outcome
from sendlatch.adapter import EmailAdapter, Result, Transport, open_transport
from sendlatch.errors import Invalid, MailUnavailable
from tests.support import approved, denial, email, state
from tests.support.clock import ClockedGate
from tests.support.resend import API_KEY, FakeResend
from tests.support.smtp import BreakingRelay, ScriptedSmtp


def send(gate, url, action=None, **options):
    grant = approved(gate, action)
    with EmailAdapter(gate.adapter, url, **options) as adapter:
        return adapter.send(grant.id, grant.action)


def test_if_one_recipient_is_refused_nobody_gets_it(gate, smtp):
    smtp.replies["gone@example.com"] = ["550 5.1.1 No such user"]
    grant = send(gate, smtp.url, email(to="ok@example.com, gone@example.com"))
    assert (grant.state.name, smtp.received) == ("FAILED", [])
    assert "gone@example.com: 550 5.1.1 No such user" in grant.reason


@pytest.mark.parametrize(
    ("reply", "outcome", "then"),
    [
        ("451 4.7.1 Greylisted", Outcome.NOT_SENT, "APPROVED"),
        ("554 5.7.1 Spam", Outcome.REFUSED, "FAILED"),
        ("550 5.4.5 Daily user sending limit exceeded", Outcome.PAUSED, "APPROVED"),
        ("421 4.3.2 Going down", Outcome.PAUSED, "APPROVED"),
        ("what?", Outcome.UNCERTAIN, "UNCERTAIN"),
    ],
)
def test_replies_are_told_apart(gate, smtp, reply, outcome, then):
    smtp.replies["DATA"] = [reply]
    grant = approved(gate)
    with EmailAdapter(gate.adapter, smtp.url) as adapter:
        after, result = adapter.try_once(grant.id, grant.action)
    assert (result.outcome, after.state.name) == (outcome, then)


def test_a_connection_is_reused_and_an_error_on_quit_is_still_sent(gate, smtp):
    with BreakingRelay(smtp) as relay, EmailAdapter(gate.adapter, relay.url) as adapter:
        relay.arm("QUIT", lambda: True)
        grants = [adapter.send(grant.id, grant.action) for grant in (approved(gate), approved(gate))]
    assert [state(gate, grant) for grant in grants] == ["SENT", "SENT"]
    assert (len(smtp.peers), relay.armed) == (1, None)


def test_without_smtputf8_a_non_ascii_address_is_certainly_not_sent(gate):
    with ScriptedSmtp(enable_SMTPUTF8=False) as smtp:
        grant = send(gate, smtp.url, email(to="jörg@example.com"))
    assert (grant.state.name, grant.possibly_sent, smtp.received) == ("FAILED", False, [])
    assert "SMTPUTF8" in grant.reason


def test_the_holder_stops_before_the_final_dot_when_its_lease_is_short(smtp):
    # The store's clock stands still, so the lease cannot lapse before the report, however busy the machine.
    with ClockedGate(extra='\n[times]\nlease = "2s"') as gate, BreakingRelay(smtp) as relay:
        relay.arm("DATA", lambda: time.sleep(1.6))
        grant = send(gate, relay.url)
    assert (grant.state.name, grant.possibly_sent, smtp.received) == ("APPROVED", False, [])


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("scheme", ["smtp", "smtps"])
def test_tls_is_verified_and_a_failed_login_spends_nothing(gate, tmp_path, scheme):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(good := tmp_path / "good.pem")
    trustme.CA().cert_pem.write_to_path(other := tmp_path / "other.pem")
    tls = {"tls_context": context} if scheme == "smtp" else {"ssl_context": context, "auth_require_tls": False}

    def check(server, session, envelope, mechanism, login):
        return AuthResult(success=tuple(login) == (b"bot@acme.example", b"secret"), handled=False)

    with ScriptedSmtp(authenticator=check, auth_required=True, **tls) as smtp:
        url, grant = f"{scheme}://bot%40acme.example@127.0.0.1:{smtp.port}", approved(gate)
        for at, ca_file, password, cause in [
            (url, other, "secret", "CERTIFICATE_VERIFY_FAILED"),
            (url.replace("127.0.0.1", "localhost"), good, "secret", "mismatch"),
            (url, good, "wrong", "log in .* 535"),
        ]:
            with pytest.raises(MailUnavailable, match=cause):
                EmailAdapter(gate.adapter, at, password=password, ca_file=ca_file).send(grant.id, grant.action)
        assert gate.agent.get(grant.id).claim == 0
        assert send(gate, url, password="secret", ca_file=good).state.name == "SENT"


def test_a_server_without_starttls_is_not_used_where_tls_is_needed(smtp, monkeypatch):
    monkeypatch.setattr("sendlatch.adapter.smtp.is_loopback", lambda host: False)
    with pytest.raises(MailUnavailable, match="STARTTLS"):
        open_transport(smtp.url).open()


@pytest.mark.parametrize(
    "url", ["smtp://bot:hunter2@host", "http://host", "smtp://host:x", "smtp://host:465", "maildir:"]
)
def test_a_bad_mail_url_is_refused_without_repeating_it(url):
    with pytest.raises(Invalid) as caught:
        open_transport(url)
    assert "hunter2" not in str(caught.value)


def test_maildir_keeps_the_message_and_its_envelope(gate, tmp_path):
    assert send(gate, f"maildir:{tmp_path}", email(bcc="b@example.com")).state.name == "SENT"
    (file,) = (tmp_path / "new").iterdir()
    assert b"X-Envelope-To: b@example.com" in file.read_bytes() and b"All green." in file.read_bytes()


def test_a_users_transport_that_raises_leaves_the_grant_uncertain(gate):
    class Own(Transport):
        def deliver(self, email):
            return Result(Outcome.ACCEPTED, str(1 / len(email.cc)))

    assert send(gate, Own(), email(cc="c@example.com")).state.name == "SENT"
    assert send(gate, Own()).state.name == "UNCERTAIN"


@pytest.fixture
def resend():
    with FakeResend() as server:
        yield server


def test_resend_gets_every_field_and_invents_no_text(gate, resend):
    file = Attachment(filename="a.png", content=b"\0", content_id="a", inline=True)
    action = email(
        to='"Doe, J" <j@x.example>', bcc="b@x.example", text="", html="<p>Hi</p>", attachments=file, in_reply_to="1@x"
    )
    grant = send(gate, resend.url, action, password=API_KEY)
    assert resend.sent == [
        {
            "from": '"Bot" <bot@acme.example>',
            "to": ['"Doe, J" <j@x.example>'],
            "bcc": ["b@x.example"],
            "subject": "Week 1",
            "text": "",
            "html": "<p>Hi</p>",
            "headers": {"Message-ID": grant.message_id, "X-Sendlatch-Id": grant.message_id, "In-Reply-To": "<1@x>"},
            "attachments": [
                {
                    "filename": "a.png",
                    "content_type": "image/png",
                    "content_id": "a",
                    "content": base64.b64encode(b"\0").decode(),
                }
            ],
        }
    ]


@pytest.mark.parametrize(
    ("error", "then"),
    [
        ((422, "validation_error"), "FAILED"),
        ((429, "daily_quota_exceeded"), "APPROVED"),
        ((500, "application_error"), "SENT"),
        ((409, "concurrent_idempotent_requests"), "SENT"),
    ],
)
def test_resends_errors_are_told_apart(gate, resend, error, then):
    resend.errors.append(error)
    assert send(gate, resend.url, password=API_KEY).state.name == then
    assert len(resend.sent) == (then == "SENT")


def test_a_lost_reply_is_settled_by_the_identical_request_under_the_same_claim(gate, resend):
    resend.arm("accepted", lambda: True)
    grant = send(gate, resend.url, password=API_KEY)
    assert (grant.state.name, grant.claim, len(resend.sent)) == ("SENT", 1, 1)
    assert len(resend.requests) == 2 and len(set(resend.requests)) == 1


def test_nothing_is_replayed_after_a_revoke(gate, resend):
    grant = approved(gate)
    resend.arm("received", lambda: gate.reviewer.revoke(grant.id))
    transport = open_transport(resend.url, password=API_KEY)
    assert EmailAdapter(gate.adapter, transport).send(grant.id, grant.action).state.name == "UNCERTAIN"
    assert (len(resend.requests), resend.sent) == (1, [])
    assert denial(gate.adapter, grant, idempotency=transport.idempotency) == "USED"


def test_a_wrong_api_key_is_found_before_consume(resend):
    with pytest.raises(MailUnavailable, match="400"):
        open_transport(resend.url, password="re_wrong").open()


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("without", ["PLAIN", "LOGIN"])
@pytest.mark.parametrize(("username", "password"), [("bot", "pässwörd€"), ("jörg", "hunter22")])
def test_a_login_may_be_utf8_and_a_refusal_repeats_none_of_it(without, username, password):
    def check(server, session, envelope, mechanism, login):
        if tuple(login) == (username.encode(), password.encode()):
            return AuthResult(success=True)
        return AuthResult(success=False, handled=False, message=f"535 5.7.8 {base64.b64encode(login.password)}")

    with ScriptedSmtp(authenticator=check, auth_require_tls=False, auth_exclude_mechanism=[without]) as smtp:
        with closing(open_transport(smtp.url, username=username, password=password)) as transport:
            transport.open()
        with pytest.raises(MailUnavailable, match=r"log in .*: 535 5\.7\.8$"):
            open_transport(smtp.url, username=username, password=password + "x").open()


@pytest.mark.parametrize(
    ("url", "secret"),
    [("smtp://bot@127.0.0.1:1", "k\udce4y"), ("resend://127.0.0.1:1", "käy"), ("resend://127.0.0.1:1", "k\ny")],
)
def test_a_secret_that_cannot_be_sent_is_refused_unquoted(url, secret):
    with pytest.raises(Invalid, match=r"must be UTF-8|not ASCII") as caught:
        open_transport(url, password=secret)
    assert secret[1] not in str(caught.value)
