"""An email goes by the mailbox that was shown, through edits and changes of the configuration."""

import json
import subprocess
import sys
import tomllib

import grpc
import httpx
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from sendlatch import State
from sendlatch.errors import Forbidden, LimitExceeded, Stale, Unconfirmed
from sendlatch.testing import LocalGate
from sendlatch_sidecar.config.schema import Tenant
from sendlatch_sidecar.core.commands import Way
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.gate.routing import Router
from sendlatch_sidecar.review.faults import Fault
from sendlatch_sidecar.workers import reassessment
from tests.support import approved, cli, email, events, eventually
from tests.support.clock import ClockedGate
from tests.support.mailbox_apis import FakeGmail
from tests.support.smtp import ScriptedSmtp

SALES, CEO = "sales@acme.example", "ceo@acme.example"
DOWN = "smtp://127.0.0.1:1"


def table(name, url, senders, more=""):
    return f'[[tenants.default.mail]]\nname = "{name}"\nurl = "{url}"\nsenders = "{senders}"\n{more}\n'


@pytest.fixture(scope="module")
def sales():
    with ScriptedSmtp() as server:
        yield server


@pytest.fixture(scope="module")
def gate(module_smtp, sales):
    config = (
        table("Company", module_smtp.url, "*@acme.example")
        + table("Sales", sales.url, SALES, "max_recipients = 2")
        + table("Chief", sales.url, CEO, 'actors = ["assistant"]')
    )
    with LocalGate(config=config) as gate:
        yield gate


def test_each_email_goes_by_the_mailbox_that_its_grant_names(gate, smtp, sales):
    grants = [approved(gate, email(sender=sender), send=True) for sender in ("Sales@acme.example", "bot@acme.example")]
    assert [gate.agent.wait(grant.id, 30).mailbox for grant in grants] == ["Sales", "Company"]
    assert [[mail.sender for mail in one.received] for one in (sales, smtp)] == [
        ["Sales@acme.example"],
        ["bot@acme.example"],
    ]
    assert "Mailbox      Sales" in cli("show", grants[0].id, gate=gate)


def test_no_edit_or_whole_approval_gets_round_a_bar_or_a_limit(gate):
    grant = gate.agent.request(email(), send=True)
    crowded = email(sender=SALES, cc="a@b.example, b@b.example", actor="agent")
    for action, error in ((email(sender=CEO, actor="agent"), Forbidden), (crowded, LimitExceeded)):
        with pytest.raises(error):
            gate.agent.request(action, send=True)
        with pytest.raises(error):
            gate.reviewer.approve(grant.id, grant.fingerprint, edited=action)
        with pytest.raises(error):
            gate.reviewer.approve_action(action, send=True)
    assert gate.agent.get(grant.id).state is State.PENDING


def test_an_edit_that_changes_the_mailbox_says_so_first(gate):
    grant = gate.agent.request(email(), send=True)
    with pytest.raises(Unconfirmed) as caught:
        gate.reviewer.approve(grant.id, grant.fingerprint, edited=email(sender=SALES), confirmation="")
    assert [flag.detail for flag in caught.value.warnings] == ["Another mailbox will send it: Sales"]


def test_mail_test_tries_each_mailbox_as_far_as_rcpt(gate, smtp, sales):
    before = len(sales.received)
    sales.replies[CEO] = ["554 5.7.1 Relay access denied"]
    results = json.loads(cli("mail", "test", "--json", "--config", gate.config, status=1))
    assert [(one["mailbox"], one["ok"]) for one in results] == [("Company", True), ("Sales", True), ("Chief", False)]
    assert "Relay access denied" in results[2]["detail"] and (smtp.received, len(sales.received)) == ([], before)


def test_mail_test_takes_a_mailboxs_name_in_any_case(gate):
    (result,) = json.loads(cli("mail", "test", "sALES", "--json", "--config", gate.config))
    assert result["mailbox"] == "Sales"
    assert "are: Company; Sales; Chief." in cli("mail", "test", "Sale", "--config", gate.config, status=1)


@pytest.mark.parametrize(
    ("here", "elsewhere", "shown", "way"),
    [
        ("", {"Sales"}, "Sales", Way.ELSEWHERE),
        ("", {"Company"}, "Sales", Way.GONE),
        ("", {"Company"}, "", Way.ELSEWHERE),
        ("", set(), "", Way.GONE),
        (table("Company", DOWN, "*@acme.example"), {"Sales"}, "Sales", Way.ELSEWHERE),
        (table("Company", DOWN, "*@acme.example"), set(), "", Way.OPEN),
        (table("", "", SALES), set(), "Sales", Way.ELSEWHERE),
        (table("Sales", "", SALES, 'actors = "other"'), {"Sales"}, "Sales", Way.BARRED),
    ],
)
def test_a_sidecar_leaves_alone_a_grant_whose_mailbox_another_has(here, elsewhere, shown, way):
    tenant = Tenant(**tomllib.loads(here).get("tenants", {}).get("default", {}))
    record = Record(actor="agent", mailbox=shown, summary={"sender": SALES})
    assert Router(tenant, frozenset(elsewhere))(record).way is way


@pytest.mark.slow
def test_a_change_of_configuration_sends_nothing_by_a_mailbox_that_was_not_shown(smtp):
    gone = table("Shop", DOWN, "*@shop.example")
    before = table("Sales", DOWN, SALES) + table("Chief", DOWN, CEO) + gone
    after = table("Company", smtp.url, "*@acme.example") + table("Chief", smtp.url, CEO, 'actors = "assistant"')
    with LocalGate(config=before) as gate:

        def restart(old, new):
            gate.stop()
            gate.config.write_text(gate.config.read_text().replace(old, new))
            gate.start()

        moved, barred, held = (approved(gate, email(sender=one), send=True) for one in (SALES, CEO, "a@shop.example"))
        waiting = gate.reviewer.get(gate.agent.request(email(sender=SALES), send=True).id)
        restart(before, after)
        eventually(lambda: gate.agent.get(waiting.id).mailbox == "Company")
        moved, barred, held = (gate.agent.get(grant.id) for grant in (moved, barred, held))
        assert (moved.state, moved.approvals) == (State.PENDING, ()) and "was Sales, and is now Company" in moved.reason
        assert barred.state is State.REJECTED and "not among the actors" in barred.reason
        assert held.state is State.APPROVED and "Shop no longer sends" in held.reason
        assert "no mailbox" in cli("health", gate=gate, status=1) and smtp.received == []
        with pytest.raises(Stale, match="another mailbox"):
            gate.reviewer.approve(waiting.id, waiting.fingerprint)

        gate.reviewer.approve(moved.id, moved.fingerprint)
        assert gate.agent.wait(moved.id, 30).state is State.SENT
        restart(after, after + gone.replace(DOWN, smtp.url))
        assert gate.agent.wait(held.id, 30).state is State.SENT
        assert [event["kind"] for event in events(gate.reviewer, held.id)].count("rerouted") == 2
        assert [mail.sender for mail in smtp.received] == [SALES, "a@shop.example"]


@pytest.mark.slow
def test_a_revoked_login_pauses_only_its_mailbox_until_mail_login(smtp, tmp_path):
    with FakeGmail() as gmail:
        google = f"[[tenants.default.mail]]\n{gmail.mail_table(tmp_path)}"
        with LocalGate(config=google + table("Sales", smtp.url, SALES), web=True) as gate:
            assert gate.agent.wait(approved(gate, send=True).id, 30).state is State.SENT
            gmail.issuer.revoke()
            grant = approved(gate, send=True)
            eventually(lambda: "paused" in gate.log)
            assert gate.agent.wait(approved(gate, email(sender=SALES), send=True).id, 30).state is State.SENT
            assert "sendlatch mail login" in cli("mail", "test", "--config", gate.config, status=1)

            command = [sys.executable, "-m", "sendlatch_sidecar", "mail", "login", "--no-browser", "--config"]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            with subprocess.Popen([*command, gate.config], **pipes) as login:
                try:
                    url = next(line for line in login.stdout if line.startswith("http")).strip()
                    # As from a browser on another machine.
                    print(httpx.get(url, trust_env=False).headers["Location"], file=login.stdin, flush=True)
                    assert login.wait(30) == 0
                finally:
                    login.kill()
            assert gate.agent.wait(grant.id, 60).state is State.SENT and len(gmail.received) == 2
            said = gate.log + json.dumps(events(gate.reviewer))
            assert not [secret for secret in ("access-", "refresh-", "client~") if secret in said]


@pytest.mark.slow
def test_an_email_approved_elsewhere_that_no_mailbox_takes_says_so_until_it_is_withdrawn(smtp, tmp_path, monkeypatch):
    monkeypatch.setattr(reassessment, "_MAILBOX_SECONDS", 0.1)
    store = f"sqlite:{tmp_path}/store.db"
    with (
        ClockedGate(store, extra=table("Company", smtp.url, "*@acme.example")) as central,
        LocalGate(store=store, config='[tenants.default.mail]\nsenders = "*@shop.example"') as edge,
    ):
        grant = approved(edge, email(sender="a@shop.example"), send=True)
        eventually(lambda: "No mailbox sends" in edge.agent.get(grant.id).reason)
        assert "no mailbox" in cli("health", gate=central, status=1) and smtp.received == []
        edge.agent.revoke(grant.id)
        with grpc.insecure_channel(central.target) as channel:
            request = health_pb2.HealthCheckRequest(service=Fault.MAILBOX.check)
            check = health_pb2_grpc.HealthStub(channel).Check
            eventually(lambda: check(request).status == health_pb2.HealthCheckResponse.SERVING)
