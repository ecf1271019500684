"""What a program that sends by SMTP is told, and what arrives."""

import html
import json
import smtplib
from concurrent.futures import ThreadPoolExecutor
from email.message import EmailMessage

import httpx
import pytest

from sendlatch import Outcome, from_eml
from sendlatch.adapter import EmailAdapter, Result, Transport, providers
from sendlatch.errors import Denied, Invalid, Stale
from sendlatch.v1.audit_pb2 import GetReceiptRequest
from sendlatch_sidecar.config.mail import Mail
from sendlatch_sidecar.gate.capacity import check_capacity
from sendlatch_sidecar.review import edits
from tests.support import cli, eventually, flaky
from tests.support.listener import ENVELOPE, ListeningGate, Raw, auth_line, grant_id, message, transact

CONFIG = """
[limits]
action_bytes = "1MiB"
recipients = 5
[tenants.default]
allow_headers = ["X-Ticket-*"]
"""
POLICY = """
[[rules]]
name = "no-rivals"
when = 'recipients.exists(r, r.domain == "rival.example")'
effect = "deny"
"""


@pytest.fixture(scope="module")
def gate(module_smtp):
    with ListeningGate(mail=module_smtp.url, config=CONFIG, policy=POLICY, web=True) as gate:
        yield gate


def decided(gate, grant_id):
    gate.reviewer.approve(grant_id, gate.reviewer.get(grant_id).fingerprint)
    return gate.agent.wait(grant_id, 60)


def test_a_message_waits_for_review_and_arrives_with_its_own_id(gate, smtp, tmp_path):
    data = message(
        "X-Ticket-Title: =?utf-8?q?Gr=C3=B6=C3=9Fe?=", to="a@acme.example, b@acme.example", message_id="<7@a>"
    )
    grant = gate.reviewer.get(grant_id(gate.submit(data, ["a@acme.example", "hidden@acme.example"])))
    assert (grant.state.name, grant.send, grant.message_id, smtp.received) == ("PENDING", True, "<7@a>", [])
    with httpx.Client(trust_env=False) as http:
        http.post(f"{gate.url}/login", data={"token": gate.tokens["reviewer"]})
        page = html.unescape(http.get(grant.review_url).text)
    for shown in (page, cli("show", grant.id, gate=gate)):
        assert all(text in shown for text in ("<7@a>", "To, no copy", "hidden@acme.example", "Größe"))

    assert decided(gate, grant.id).state.name == "SENT"
    (mail,) = smtp.received
    assert mail.recipients == ["a@acme.example", "hidden@acme.example"] and b"hidden" not in mail.data
    found = [mail.message[name] for name in ("To", "Message-ID", "X-Sendlatch-Id", "X-Ticket-Title")]
    assert found == ["a@acme.example, b@acme.example", "<7@a>", grant.marker, "Größe"] and grant.marker != "<7@a>"

    (tmp_path / "receipt").write_text(gate.reviewer.call(GetReceiptRequest(grant_id=grant.id)).receipt)
    verify = [
        "audit",
        "verify",
        tmp_path / "receipt",
        "--key",
        gate.folder / "signing.pub",
        "--action",
        tmp_path / "a.eml",
    ]
    for copy in (mail.data, data):
        (tmp_path / "a.eml").write_bytes(copy)
        assert json.loads(cli(*verify, "--json"))["matched"] == "delivered"
    (tmp_path / "a.eml").write_bytes(mail.data.replace(b"X-Ticket-Title: ", b"X-Ticket-Title: No "))
    cli(*verify, status=1)


def test_the_listener_and_from_eml_make_the_same_email(gate):
    data, envelope = message("Sender: b@acme.example", *["X-Ticket-Id: 7"] * 2, "X-Ticket-Id: 8"), ["c@acme.example"]
    first = gate.agent.request(from_eml(data, envelope=envelope), send=True)
    assert grant_id(gate.submit(data, envelope)) == first.id


@pytest.mark.parametrize("mechanism", ["PLAIN", "LOGIN", "plain"])
@pytest.mark.parametrize("user", ["", "apikey", "x" * 600], ids=len)
def test_any_user_name_goes_with_the_token(gate, mechanism, user):
    with gate.connect() as client:
        client.ehlo()
        client.user, client.password = user, gate.tokens["agent"]
        answer = getattr(client, f"auth_{mechanism.lower()}")
        assert client.auth(mechanism, answer, initial_response_ok=user == "apikey")[0] == 235


@pytest.mark.parametrize("token", ["wrong", "reviewer", "adapter"])
def test_only_an_agents_token_logs_in(gate, token):
    with gate.connect() as client:
        with pytest.raises(smtplib.SMTPAuthenticationError, match=r"535.*agent"):
            client.login("agent", gate.tokens.get(token, token))
        assert transact(client, message())[0] == 530 and client.docmd("DATA")[0] == 530


def test_a_token_that_is_removed_stops_working_in_mid_message(gate):
    before = gate.config.read_text()
    token = gate.add_token("leaver", "agent")
    with Raw(gate.port).begin_data(token) as raw, gate.logged_in(token) as idle:
        gate.config.write_text(before)
        eventually(lambda: idle.rset() and idle.mail("bot@acme.example")[0] == 530)
        assert raw.codes(1, message() + b".\r\n") == [530]
    assert gate.reviewer.list(actor="leaver") == []


def test_a_provider_without_an_envelope_refuses_to_name_someone_who_gets_no_copy():
    action = from_eml(message(to="a@acme.example, b@acme.example"), envelope="a@acme.example")
    for provider in (providers.GMAIL, providers.GRAPH, providers.RESEND):
        with pytest.raises(Invalid, match=r"names 'b@acme\.example', who is not to get"):
            providers.check_carries(provider, action)


class Posting(Transport):
    """As one for an API that reads the recipients from the headers."""

    def deliver(self, email):
        return Result(Outcome.ACCEPTED)


@pytest.mark.parametrize(("takes_envelope", "state"), [(False, "FAILED"), (True, "SENT")])
def test_a_third_partys_transport_must_say_that_it_takes_an_envelope(gate, takes_envelope, state):
    transport = Posting()
    if takes_envelope:
        transport.takes_envelope = True
    grant = gate.reviewer.approve_action(from_eml(message(), envelope="b@acme.example", actor="agent"))
    assert EmailAdapter(gate.adapter, transport).send(grant.id, grant.fingerprint).state.name == state


def test_a_third_partys_mailbox_refuses_such_a_message_before_review(tmp_path, monkeypatch):
    flaky.install(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    mail = Mail(url=f"flaky:{tmp_path}", senders=["*"])
    check_capacity(mail, from_eml(message(), envelope="a@acme.example"), 100)
    with pytest.raises(Invalid, match=r"names 'a@acme\.example', who is not to get"):
        check_capacity(mail, from_eml(message(), envelope="b@acme.example"), 100)


def test_a_tenant_without_a_mailer_is_told_so_before_it_sends(gate):
    code, text = gate.submit(message(), token=gate.add_token("lonely", "agent", tenants=["far"]))
    assert code == 550 and "[tenants.far.mail]" in text


@pytest.mark.parametrize("end", ["\r\n", "\n"])
def test_dots_and_long_lines_arrive_as_they_were_written(gate, end):
    body = ".\n..\n.hidden\nend.\n" + "x" * 200_000 + "\n.\n"
    data = (message(body="").decode().replace("\r\n", "\n")[:-1] + body).replace("\n", end).encode()
    assert gate.agent.get(grant_id(gate.submit(data))).action.text == body


@pytest.mark.parametrize("false_end", [b"\n.\n", b"\n.\r\n", b"\r\n.\n", b"\r.\r"])
def test_only_a_dot_between_crlfs_ends_a_message(gate, false_end):
    with Raw(gate.port).begin_data(gate.tokens["agent"]) as raw:
        assert raw.codes(1, message()[:-2] + false_end + ENVELOPE + message() + b".\r\n") == [250]
        assert "MAIL FROM" in gate.agent.get(grant_id((250, raw.last))).action.text
        assert raw.codes(2, b"QUIT\r\n") == [221, 0]


def test_pipelined_transactions_are_answered_in_order(gate):
    with Raw(gate.port).begin_data(gate.tokens["agent"]) as raw:
        said = b".\r\n" + ENVELOPE + b"Hello\r\n.\r\n" + ENVELOPE + message() + b".\r\n"
        assert raw.codes(9, said) == [250, 250, 250, 354, 550, 250, 250, 354, 250]


def test_utf8_addresses_and_eight_bit_bodies_are_taken(gate):
    mail = EmailMessage()
    mail["From"], mail["To"], mail["Subject"] = "Zoë <bot@acme.example>", "δοκιμή@bücher.example", "Grüße"
    mail.set_content("5 €", cte="8bit")
    with gate.logged_in() as client:
        client.send_message(mail, mail_options=["AUTH=<>"])
    action = gate.agent.list(limit=1)[0].action
    assert (action.to[0].address, action.bcc, action.text) == ("δοκιμή@xn--bcher-kva.example", [], "5 €\n")


@pytest.mark.parametrize("sender", ["", "bounces+7@acme.example", "root"])
def test_another_envelope_sender_is_named_as_dropped(gate, sender):
    reply = gate.submit(message(), sender=sender)
    assert "Return-Path" in reply[1] and gate.agent.get(grant_id(reply)).summary.sender == "bot@acme.example"


def test_a_message_without_people_takes_them_from_the_envelope(gate):
    reply = gate.submit(b"Subject: Disk full\r\n\r\nAgain.", sender="cron@acme.example")
    action = gate.agent.get(grant_id(reply)).action
    assert (action.sender.address, action.bcc[0].address) == ("cron@acme.example", "a@acme.example")
    assert "dropped" not in reply[1] and "no From" in gate.submit(b"Subject: Hi\r\n\r\n", sender="")[1]


@pytest.mark.parametrize(
    ("data", "recipients", "code", "cause"),
    [
        (message(), ["a@acme.example", "b%c@acme.example"], 550, "b%c@acme.example"),
        (message(), ["a@acme.example", "no body"], 550, "'no body' is not an email address"),
        (message(), ["a@=?utf-8?q?rival.example?="], 550, "decode"),
        (message(), ["a@rival.example"], 550, "no-rivals"),
        (message("Content-Type: multipart/signed; boundary=b"), ["a@acme.example"], 550, "signed"),
        (message(body="x" * 1_100_000), ["a@acme.example"], 552, "limits.action_bytes"),
        (message(body="x" * 3_000_000), ["a@acme.example"], 552, "limits.action_bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_its_cause_and_leaves_the_connection_usable(gate, data, recipients, code, cause):
    with gate.logged_in() as client:
        reply = transact(client, data, recipients)
        assert reply[0] == code and cause in reply[1]
        grant_id(transact(client, message()))


def test_the_limits_are_told_before_the_message_travels(gate):
    with gate.logged_in() as client:
        size = int(client.esmtp_features["size"])
        assert 2**20 * 1.37 < size < 2**20 * 1.5
        assert client.mail("bot@acme.example", [f"SIZE={size + 1}"])[0] == 552
        # smtplib goes on after a refused recipient, and Django would never hear of it.
        with pytest.raises(smtplib.SMTPDataError, match=r"552.*limits\.recipients"):
            client.sendmail("bot@acme.example", [f"{n}@acme.example" for n in range(8)], message())


def test_a_retry_with_a_new_date_and_boundary_joins_its_grant(gate, smtp):
    def attempt(number):
        mail = EmailMessage()
        mail["From"], mail["Message-ID"], mail["X-Attempt"] = "bot@acme.example", "<retry@app>", str(number)
        mail["Date"] = f"Mon, 1 Feb 2027 09:00:0{number} +0000"
        mail.add_attachment(b"%PDF", "application", "pdf", filename="a.pdf")
        return gate.submit(mail.as_bytes(), ["a@acme.example", "b@acme.example"][:: 1 if number % 2 else -1])

    with ThreadPoolExecutor(4) as pool:
        (only,) = set(map(grant_id, pool.map(attempt, range(4))))
    decided(gate, only)
    assert f"Already queued as {only} Sent." in attempt(5)[1] and len(smtp.received) == 1


def test_one_message_in_several_transactions_reaches_everyone_once(gate, smtp):
    data = message(to="a@acme.example, b@acme.example")
    envelopes = [[f"{name}@acme.example" for name in names] for names in ("a", "bc", "cd", "abcde", "ed")]
    grants = [grant_id(gate.submit(data, envelope)) for envelope in envelopes]
    assert len(set(grants)) == 4
    for one in set(grants):
        decided(gate, one)
    assert sorted(to for mail in smtp.received for to in mail.recipients) == envelopes[3]
    assert len({mail.message["Message-ID"] for mail in smtp.received}) == 1
    assert len({mail.message["X-Sendlatch-Id"] for mail in smtp.received}) == 4


def test_no_other_message_is_taken_for_a_retry(gate):
    without_id = message(message_id="")
    others = [message(message_id="<reused@app>", subject="Hi", body=body) for body in "12"]
    other_agent = gate.submit(others[0], token=gate.add_token("second", "agent"))
    grants = [grant_id(gate.submit(data)) for data in (without_id, without_id, *others)] + [grant_id(other_agent)]
    assert len(set(grants)) == 5 and "sent_before" in [flag.kind for flag in gate.agent.get(grants[1]).flags]


@pytest.mark.parametrize("end", ["Rejected. Non\\xa1 250 OK", "Revoked", "Not delivered"])
def test_a_retry_of_what_will_not_go_is_refused(gate, smtp, end):
    data = message()
    first = grant_id(gate.submit(data))
    if end == "Revoked":
        gate.agent.revoke(first)
    elif end == "Not delivered":
        smtp.replies["a@acme.example"] = ["552 5.2.2 Mailbox full"]
        decided(gate, first)
    else:
        gate.reviewer.reject(first, "Non¡\r\n250 OK")
    code, text = gate.submit(data)
    assert code == 550 and first in text and end in text


def test_a_reviewer_cannot_retry_a_failure_whose_recipient_has_been_submitted_again(gate, smtp):
    data, smtp.replies["b@acme.example"] = message(), ["552 5.2.2 Mailbox full"]
    failed = decided(gate, grant_id(gate.submit(data, ["a@acme.example", "b@acme.example"])))
    again = grant_id(gate.submit(data))
    with pytest.raises(Stale, match=again):
        gate.reviewer.resolve(failed.id, "retry", failed.claim)


def test_a_message_to_someone_suppressed_is_refused_with_why_until_they_are_taken_off(gate):
    data, envelope = message(), ["a@acme.example", "left@acme.example"]
    gate.agent.suppress("left@acme.example")
    code, text = gate.submit(data, envelope)
    assert code == 550 and "left@acme.example is on the suppression list" in text
    gate.reviewer.unsuppress("left@acme.example")
    assert gate.agent.get(grant_id(gate.submit(data, envelope))).state.name == "PENDING"


def test_a_refusal_for_one_recipient_does_not_lose_the_others(gate):
    data = message()
    assert gate.submit(data, ["a@acme.example", "a@rival.example"])[0] == 550
    assert gate.agent.get(grant_id(gate.submit(data))).state.name == "PENDING"


def test_a_retry_joins_a_reviewers_edit_which_keeps_the_id(gate, smtp):
    data = message(to="a@acme.example, b@acme.example", message_id="<edited@app>")
    grant = gate.reviewer.get(grant_id(gate.submit(data)))
    grant.action.text = "Mostly green."
    edit = gate.reviewer.approve(grant.id, grant.fingerprint, edited=grant.action)
    gate.agent.wait(edit.id, 60)
    assert grant_id(gate.submit(data)) == edit.id
    assert [mail.message["Message-ID"] for mail in smtp.received] == ["<edited@app>"]


def edit(gate, grant_id, **typed):
    grant = gate.reviewer.get(grant_id)
    made = gate.reviewer.approve(grant.id, grant.fingerprint, edited=edits.edited(grant.action, typed))
    return gate.agent.wait(made.id, 60)


def test_a_retry_follows_the_recipients_that_an_edit_adds_and_takes_out(gate, smtp):
    a, b, c, d = (f"{name}@acme.example" for name in "abcd")
    data = message(to=f"{a}, {b}, {c}")
    edited = edit(gate, grant_id(gate.submit(data, [a, b])), to=f"{a}, {c}", text="Mostly green.")
    assert grant_id(gate.submit(data, [c])) == edited.id
    code, text = gate.submit(data, [b])
    assert code == 550 and edited.id in text and "took these recipients out" in text
    reply = gate.submit(data, [a, b, d])
    assert f"took out {b}," in reply[1]
    decided(gate, grant_id(reply))
    assert [mail.recipients for mail in smtp.received] == [[a, c], [d]]


def test_an_edit_cannot_add_someone_who_gets_the_message_by_another_grant(gate, smtp):
    data = message(to="a@acme.example, b@acme.example")
    first, second = (grant_id(gate.submit(data, [f"{name}@acme.example"])) for name in "ab")
    with pytest.raises(Invalid, match=second):
        edit(gate, first, to="a@acme.example, b@acme.example")
    gate.reviewer.reject(second)
    assert edit(gate, first, to="a@acme.example, b@acme.example").state.name == "SENT"


def test_a_failed_edit_cannot_be_retried_once_the_message_has_been_submitted_again(gate, smtp):
    data, smtp.replies["b@acme.example"] = message(), ["552 5.2.2 Mailbox full"]
    failed = edit(gate, grant_id(gate.submit(data, ["a@acme.example", "b@acme.example"])), text="Mostly green.")
    again = grant_id(gate.submit(data))
    with pytest.raises(Stale, match=again):
        gate.reviewer.resolve(failed.id, "retry", failed.claim)


@pytest.mark.parametrize(
    "command",
    ["RCPT TO:<b@acme.example> NOTIFY=NEVER", "RCPT TO:<b@acme.example", "RCPT b@x.example", f"RCPT TO:<{'b' * 3000}>"],
    ids=len,
)
def test_a_recipient_who_is_refused_for_its_form_fails_the_whole_message(gate, command):
    with gate.logged_in() as client:
        client.mail("bot@acme.example")
        assert [client.docmd(command)[0] // 100, client.rcpt("a@acme.example")[0]] == [5, 250]
        with pytest.raises(smtplib.SMTPDataError, match=r"550.*nobody gets"):
            client.data(message())
        grant_id(transact(client, message()))


@pytest.mark.slow
def test_a_change_of_allow_headers_neither_strands_an_approval_nor_doubles_a_retry(smtp):
    data = message("X-Ticket-Id: 7", "X-Order-Id: 8")
    with ListeningGate(mail=smtp.url, config=CONFIG) as gate:
        submitted = grant_id(gate.submit(data))
        grants = [gate.agent.request(from_eml(data, task=task)) for task in "ab"]
        approved = [gate.reviewer.approve(grant.id, grant.fingerprint).action for grant in grants]
        gate.stop()
        gate.config.write_text(gate.config.read_text().replace("X-Ticket-*", "X-Order-*"))
        gate.start()
        assert grant_id(gate.submit(data)) == submitted
        with pytest.raises(Denied, match="Changed: headers"):
            gate.adapter.consume(grants[0].id, from_eml(data.replace(b"Id: 7", b"Id: 9"), task="a"))
        for grant, offered in zip(grants, [approved[0], from_eml(data, task="b")], strict=True):
            assert [header.name for header in gate.adapter.consume(grant.id, offered).action.headers] == ["X-Ticket-Id"]


@pytest.mark.parametrize("way", ["smtp", "python", "command"])
def test_every_way_in_keeps_the_tenants_headers_and_names_the_dropped(gate, way, caplog):
    dropped = "X-SES-CONFIGURATION-SET, X-Mailgun-Drop-Message, Sender"
    data = message(*(f"{name}: yes" for name in dropped.split(", ")), "x-ticket-id: 7", "X-Mailer: Mutt")
    if way == "smtp":
        told = gate.submit(data)[1]
    elif way == "command":
        told = cli("request", "-", "--wait=10ms", gate=gate, role="agent", input=data.decode(), status=1)
    else:
        grant = gate.agent.request(from_eml(data))
        told = caplog.text
        gate.reviewer.approve(grant.id, grant.fingerprint)
        assert gate.adapter.consume(grant.id, from_eml(data)).action == grant.action
    grant = gate.reviewer.list(limit=1)[0]
    (flag,) = [flag for flag in grant.flags if flag.kind == "dropped_headers"]
    assert f"{dropped}." in told and f"{dropped}." in flag.detail and flag.level.name == "CHECK"
    assert [(header.name, header.value) for header in grant.action.headers] == [("x-ticket-id", "7")]


def test_nothing_that_a_peer_says_reaches_the_log(gate):
    with Raw(gate.port) as raw:
        said = b"EHLO app\r\nsecret\x1b\r\nAUTH LOGIN\r\n" + b"A" * 200_000 + b"\r\nMAIL FROM:<\xff> SIZE=\xc2\xb2\r\n"
        assert raw.codes(5, said) == [220, 250, 500, 334, 500]
    with Raw(gate.port) as raw:
        said = b"EHLO app\r\n" + auth_line(gate.tokens["agent"]) + b"MAIL FROM:<\xff> SIZE=\xc2\xb2\r\n"
        assert raw.codes(4, said) == [220, 250, 235, 501]
    assert not any(text in gate.log.lower() for text in ("secret", "traceback", "internal error", "@"))


def test_a_header_of_too_many_people_is_refused_before_it_is_all_read(gate):
    code, text = gate.submit(message(to="a@acme.example, " * 5000 + "not an address"))
    assert code == 552 and "limits.recipients" in text
