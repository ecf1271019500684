"""The mailer against a real Postfix, which offers PIPELINING, refuses short EHLO names and counts errors."""

import os

import pytest

from sendlatch import Attachment, State
from sendlatch.adapter import EmailAdapter, open_transport
from sendlatch.errors import MailUnavailable
from sendlatch.testing import LocalGate
from sendlatch.v1.audit_pb2 import GetReceiptRequest
from tests.support import approved, approved_together, cli, email, eventually
from tests.support.mailboxes import ended, mailbox, pauses, start
from tests.support.postfix import Postfix

pytestmark = pytest.mark.slow
LISTENERS = {
    "usual": [],
    "two": ["smtpd_client_connection_count_limit=2"],
    "small": ["smtpd_recipient_limit=5", "message_size_limit=100000"],
    "hasty": ["smtpd_timeout=1s"],
    "blocked": ["smtpd_end_of_data_restrictions=reject"],
}


@pytest.fixture(scope="module")
def postfix():
    with Postfix(**LISTENERS) as server:
        yield server


@pytest.fixture(scope="module")
def gate(postfix):
    tables = "".join(mailbox(name, url, connections=8) for name, url in postfix.urls.items())
    with LocalGate(config=f'[times]\nretry = "50ms"\n[limits]\ntries = 3\n{tables}') as running:
        yield running


def users(count, first=0, name="user"):
    return [f"{name}{number}@acme.example" for number in range(first, first + count)]


def test_an_email_arrives_once_for_each_recipient_and_its_copy_matches_the_receipt(gate, postfix, tmp_path):
    file = Attachment(filename="data.bin", content=os.urandom(300_000))
    grant = ended(gate, start(gate, "usual", users(2), text=".\n" * 40_000, attachments=file))
    assert grant.state is State.SENT and "queued as" in grant.reason
    eventually(lambda: len(postfix.copies(grant)) == 2)
    (tmp_path / "copy.eml").write_bytes(postfix.copies(grant)[0].data)
    (tmp_path / "receipt.jws").write_text(gate.reviewer.call(GetReceiptRequest(grant_id=grant.id)).receipt)
    cli(
        "audit",
        "verify",
        tmp_path / "receipt.jws",
        "--action",
        tmp_path / "copy.eml",
        "--key",
        gate.folder / "signing.pub",
    )


@pytest.mark.parametrize("unknown", [1, 25], ids=["one unknown", "so many that Postfix hangs up"])
def test_unknown_recipients_fail_their_email_for_everyone_and_pause_nothing(gate, postfix, unknown):
    bad = [start(gate, "usual", users(1) + users(unknown, 100 * number + unknown, "gone")) for number in range(4)]
    good = start(gate, "usual", users(1))
    assert ended(gate, good).state is State.SENT
    for grant in (ended(gate, one) for one in bad):
        assert (grant.state, grant.claim) == (State.FAILED, 1) and "550 5.1.1" in grant.reason
    eventually(lambda: postfix.copies(good))
    assert not any(map(postfix.copies, bad)) and not pauses(gate, "usual")


def test_relaying_deferred_for_one_recipient_uses_up_that_emails_tries_and_pauses_nothing(gate):
    outside = start(gate, "usual", "ann@elsewhere.example")
    assert ended(gate, start(gate, "usual", users(1))).state is State.SENT
    outside = ended(gate, outside)
    assert (outside.state, outside.claim) == (State.FAILED, 3) and "454 4.7.1" in outside.reason
    assert not pauses(gate, "usual")


def test_a_limit_of_two_connections_pauses_and_fails_nothing(gate, postfix):
    grants = approved_together(gate, [email(sender="two@acme.example", to=to) for to in users(60)])
    assert {(grant.state, grant.claim) for grant in (ended(gate, one) for one in grants)} == {(State.SENT, 1)}
    assert "Connection concurrency limit exceeded" in postfix.log and not pauses(gate, "two")


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"to": users(6)}, "takes only 5 of the recipients"),
        ({"to": users(1), "attachments": Attachment(filename="a.bin", content=bytes(100_000))}, "552 5.3.4"),
    ],
)
def test_an_email_past_the_servers_limits_fails_at_once(gate, fields, said):
    grant = ended(gate, start(gate, "small", **fields))
    assert (grant.state, grant.claim) == (State.FAILED, 1) and said in grant.reason


def test_a_kept_connection_that_postfix_has_timed_out_costs_no_try(gate, postfix):
    assert ended(gate, start(gate, "hasty", users(1))).state is State.SENT
    eventually(lambda: "timeout after END-OF-MESSAGE" in postfix.log)
    grant = ended(gate, start(gate, "hasty", users(1)))
    assert (grant.state, grant.claim) == (State.SENT, 1) and not pauses(gate, "hasty")


def test_a_refusal_of_every_email_pauses_its_mailbox_alone_and_fails_none(gate):
    grants = approved_together(gate, [email(sender="blocked@acme.example", to=to) for to in users(20)])
    eventually(lambda: len(pauses(gate, "blocked")) >= 3)
    assert ended(gate, start(gate, "usual", users(1))).state is State.SENT
    assert {gate.agent.get(grant.id).state for grant in grants} <= {State.APPROVED, State.CONSUMED}


def test_a_machine_with_a_short_name_gives_its_address(gate, postfix, monkeypatch):
    monkeypatch.setattr("socket.gethostname", lambda: "3f9a1c2b7d")
    grant = approved(gate, email(to=users(1)))
    with EmailAdapter(gate.adapter, postfix.urls["usual"]) as adapter:
        assert adapter.send(grant.id, grant.action).state is State.SENT
    assert "from [127.0.0.1]" in eventually(lambda: postfix.copies(grant))[0].message["Received"]


def test_the_envelope_check_finds_what_postfix_keeps_until_rcpt(postfix):
    open_transport(postfix.urls["usual"]).check_envelope("bot@acme.example", "user1@acme.example")
    with pytest.raises(MailUnavailable, match=r"504 5\.5\.2 .*Set ehlo_name"):
        open_transport(postfix.urls["usual"], ehlo_name="box").check_envelope("bot@acme.example", "user1@acme.example")
    with pytest.raises(MailUnavailable, match="Relay access denied"):
        open_transport(postfix.urls["usual"]).check_envelope("bot@acme.example", "ann@elsewhere.example")
