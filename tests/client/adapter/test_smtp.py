"""What the SMTP transport does on the wire, and what it makes of each refusal."""

import base64
import os
import threading
import time

import pytest

from sendlatch import Attachment, Outcome, State
from sendlatch._wire import dispatchable
from sendlatch.adapter import EmailAdapter, Result, Transport, open_transport, render
from sendlatch.adapter.smtp import SmtpTransport
from sendlatch.adapter.smtp_replies import Reply, recipients_refused, refusal
from sendlatch.errors import MailUnavailable
from tests.support import approved, email, eventually
from tests.support.distant import DistantSmtp

ACCOUNT, EMAIL, UNKNOWN = "the account's", "the email's", "not known"


@pytest.fixture(scope="module")
def module_server():
    with DistantSmtp() as server:
        yield server


@pytest.fixture(params=[True, False], ids=["pipelining", "in step"])
def server(request, module_server):
    module_server.hang_up()
    module_server.reset()
    module_server.pipelining = request.param
    return module_server


@pytest.fixture
def adapter(gate, server):
    with EmailAdapter(gate.adapter, server.url) as adapter:
        yield adapter


def send(gate, adapter, **fields):
    grant = approved(gate, email(**fields))
    return adapter.try_once(grant.id, grant.action)[0]


def reply(line):
    return Reply(int(line[:3]), line[4:])


def whose(result):
    return ACCOUNT if result.outcome is Outcome.PAUSED else EMAIL if result.about_email else UNKNOWN


@pytest.mark.parametrize(
    ("step", "line", "fault"),
    [
        ("DATA", "550 5.2.251 Sender throttled due to continuous mailbox full errors", ACCOUNT),
        ("DATA", "554 5.2.2 mailbox full; STOREDRV.Submission.Exception:QuotaExceededException", ACCOUNT),
        ("DATA", "554 5.2.0 STOREDRV.Submission.Exception:SubmissionQuotaExceededException", ACCOUNT),
        ("DATA", "554 Message rejected: Sending paused for this account.", ACCOUNT),
        ("DATA", "454 Throttling failure: Maximum sending rate exceeded.", ACCOUNT),
        ("DATA", "550 5.7.1 Daily SMTP relay limit exceeded for customer.", ACCOUNT),
        ("DATA", "432 4.3.2 Concurrent connections limit exceeded", ACCOUNT),
        ("MAIL", "550 5.7.30 Basic authentication is not supported for Client Submission", ACCOUNT),
        ("MAIL", "421 4.7.0 Try again later", ACCOUNT),
        ("MAIL", "451 Too many concurrent SMTP connections", ACCOUNT),
        ("RCPT", "504 5.5.2 <box>: Helo command rejected: need fully-qualified hostname", ACCOUNT),
        ("RCPT", "530 5.7.0 Authentication required", ACCOUNT),
        ("RCPT", "552 5.2.2 The recipient's mailbox is full", EMAIL),
        ("RCPT", "550 5.5.0 Requested action not taken: mailbox unavailable", UNKNOWN),
        ("RCPT", "451 4.7.1 Try again later", EMAIL),
        ("MAIL", "552 5.3.4 Message size exceeds fixed limit", EMAIL),
        ("RCPT", "454 4.7.1 <a@x.example>: Relay access denied", UNKNOWN),
        ("RCPT", "421 4.7.0 Error: too many errors", UNKNOWN),
        ("RCPT", "550 5.7.1 <SubmissionQuota@x.example> is blocked", UNKNOWN),
        ("DATA", "554 5.2.252 SendAsDenied; STOREDRV.Submission.Exception:SendAsDeniedException", UNKNOWN),
        ("DATA", "554 5.7.1 Spam", UNKNOWN),
    ],
)
def test_a_refusal_is_put_down_to_the_account_or_the_email_only_where_that_is_known(step, line, fault):
    assert whose(refusal(step, reply(line))) == fault


def test_a_refusal_of_some_recipients_and_not_others_is_the_emails():
    refused = [("a@x.example", reply("454 4.7.1 Relay access denied"))]
    assert [whose(recipients_refused(refused, accepted)) for accepted in (0, 1)] == [UNKNOWN, EMAIL]


def test_emails_share_a_connection_with_nothing_between_them(gate, server, adapter, monkeypatch):
    monkeypatch.setattr("sendlatch.adapter.smtp._JUST_USED", 0)
    grants = [send(gate, adapter) for _ in range(3)]
    assert [command[:4] for command in server.commands] == ["ehlo"] + ["MAIL", "RCPT", "DATA"] * 3
    assert [mail.message["X-Sendlatch-Id"] for mail in server.received] == [grant.message_id for grant in grants]


def test_one_refused_recipient_sends_nothing_even_after_a_354(gate, server, adapter):
    server.script = lambda step, to, _: "552 5.2.2 Full" if to == "gone@x.example" else None
    assert send(gate, adapter, to="ok@x.example, gone@x.example").state is State.FAILED
    eventually(lambda: not server.sessions)
    assert ("DATA" in server.commands, server.received) == (server.pipelining, [])
    assert send(gate, adapter).state is State.SENT


def test_more_recipients_than_are_pipelined_at_once_all_get_it(gate, server, adapter):
    people = [f"p{number}@x.example" for number in range(250)]
    assert send(gate, adapter, to=people).state is State.SENT and server.received[0].recipients == people


@pytest.mark.parametrize("unnoticed", [False, True], ids=["before Consume", "after Consume"])
@pytest.mark.parametrize("last_words", ["", "421 4.4.2 Timeout\r\n", "451 4.4.2 Timeout waiting for data\r\n"])
def test_a_kept_connection_that_the_server_closed_costs_no_try(
    gate, server, adapter, last_words, unnoticed, monkeypatch
):
    monkeypatch.setattr("sendlatch.adapter.smtp._JUST_USED", 600 if unnoticed else 0)
    send(gate, adapter)
    server.hang_up(last_words)
    grant = send(gate, adapter)
    assert (grant.state, grant.claim, len(server.received), server.connections) == (State.SENT, 1, 2, 2)


@pytest.mark.parametrize("at", ["MAIL", "RCPT", "DATA"])
@pytest.mark.parametrize("words", ["421 4.7.0 Too many messages in this session", DistantSmtp.DROP])
def test_a_server_that_takes_one_email_a_connection_costs_no_try(gate, server, adapter, at, words):
    server.script = lambda step, _, session: words if step == at and session.accepted else None
    assert [(grant.state, grant.claim) for grant in (send(gate, adapter), send(gate, adapter))] == [(State.SENT, 1)] * 2


def test_dots_survive_wherever_a_large_email_is_cut(gate, server):
    grant = approved(gate, email(text=".\n..x\n" * 30_000))
    claimed = gate.adapter.consume(grant.id, grant.fingerprint)
    assert open_transport(server.url).send(claimed).outcome is Outcome.ACCEPTED
    assert server.received[0].data == render(claimed.action, claimed.message_id, claimed.date).mime


@pytest.mark.slow
@pytest.mark.parametrize("server", [True], indirect=True)
def test_a_slow_write_may_outlast_the_timeout_while_it_makes_progress(gate, server, adapter, monkeypatch):
    monkeypatch.setattr("sendlatch.adapter.smtp._STEP_TIMEOUT", 2)
    server.bytes_per_second, started = 3_000_000, time.monotonic()
    grant = send(gate, adapter, attachments=Attachment(filename="a.bin", content=os.urandom(9_000_000)))
    assert grant.state is State.SENT and time.monotonic() - started > 4


def test_a_recalled_email_never_gets_its_final_dot(gate, server):
    grant = approved(gate)
    claimed, recalled = gate.adapter.consume(grant.id, grant.fingerprint), threading.Event()
    server.script = lambda step, *_: recalled.set() if step == "DATA" and dispatchable.recall(claimed) else None
    assert open_transport(server.url).send(claimed).outcome is Outcome.NOT_SENT
    eventually(lambda: not server.sessions)
    assert recalled.is_set() and not server.received


def test_an_email_past_its_final_dot_cannot_be_recalled(gate, server):
    grant = approved(gate)
    claimed = gate.adapter.consume(grant.id, grant.fingerprint)
    assert open_transport(server.url).send(claimed).outcome is Outcome.ACCEPTED and not dispatchable.recall(claimed)


@pytest.mark.parametrize(
    ("host", "given", "said"),
    [
        ("3f9a1c", "", "[127.0.0.1]"),
        ("a_b.acme.example", "", "[127.0.0.1]"),
        ("a.acme.example", "", "a.acme.example"),
        ("a", "b.acme.example", "b.acme.example"),
    ],
)
def test_ehlo_gives_a_full_name_or_an_address(module_server, monkeypatch, host, given, said):
    module_server.reset()
    monkeypatch.setattr("socket.gethostname", lambda: host)
    open_transport(module_server.url, ehlo_name=given).open()
    assert module_server.commands == [f"ehlo {said}"]


def test_a_refused_ehlo_is_quoted(server):
    server.script = lambda step, *_: "421 4.7.0 Try again later, closing connection. (EHLO)" if step == "EHLO" else None
    with pytest.raises(MailUnavailable, match=r"421 4\.7\.0 .*ehlo_name"):
        open_transport(server.url).open()


def test_the_envelope_check_stops_before_the_data(server):
    open_transport(server.url).check_envelope("bot@acme.example", "ann@x.example")
    assert [command[:4].upper() for command in server.commands] == ["EHLO", "MAIL", "RCPT", "QUIT"]


def test_a_refused_token_is_replaced_once_and_never_quoted(server):
    tokens, refused = ["stale-" + "s" * 40, "other-" + "o" * 40], []

    def script(step, argument, _):
        return f"535 5.7.8 {base64.b64decode(argument.split()[1])}" if step == "AUTH" else None

    server.script = script
    login = {"username": "bot", "access_token": lambda: tokens[len(refused)], "token_refused": refused.append}
    with pytest.raises(MailUnavailable, match=r"535 5\.7\.8$"):
        SmtpTransport("127.0.0.1", int(server.url.rpartition(":")[2]), **login).open()
    assert refused == tokens[:1] and len(server.commands) == 3


def test_the_providers_id_is_kept_on_the_grant(gate):
    class Own(Transport):
        def deliver(self, email):
            return Result(Outcome.ACCEPTED, "Taken.", provider_id="their-1")

    assert gate.agent.get(send(gate, EmailAdapter(gate.adapter, Own())).id).provider_id == "their-1"
