"""The suppression list through a real sidecar, store and mail server."""

import asyncio
import hashlib
import json
import uuid

import pytest

from sendlatch import AsyncClient, State
from sendlatch.adapter import EmailAdapter, Result, Transport
from sendlatch.errors import Forbidden, Invalid, NotConfigured, Stale
from sendlatch.grant import Outcome
from sendlatch.integrations.tool import EmailTool
from sendlatch.testing import LocalGate
from sendlatch.v1 import gate_pb2 as pb
from sendlatch.v1 import suppression_pb2
from sendlatch_sidecar.store.sqlite import SqliteConnection
from tests.support import approved, cli, denial, email, events, state
from tests.support.clock import Wrapped
from tests.support.inprocess import asynchronous, bare_gate

OTHERS = [f"{name}@acme.example" for name in "abcd"]


@pytest.fixture
def jane():
    return f"{uuid.uuid4().hex}@example.com"


@pytest.mark.parametrize("others", [OTHERS[:1], OTHERS], ids=["named in the record", "only in the email"])
def test_a_hidden_recipient_who_unsubscribes_stops_every_way_to_send(gate, jane, others):
    by_action, by_fingerprint = (approved(gate, email(to=others, bcc=jane.upper())) for _ in range(2))
    waiting = gate.agent.request(email(to=others, cc=jane))
    gate.agent.suppress(f"Jane <{jane}>")
    assert denial(gate.adapter, by_action, by_action.action) == denial(gate.adapter, by_fingerprint) == "SUPPRESSED"
    stopped = gate.agent.get(by_action.id)
    assert (stopped.state, stopped.suppressed, jane in stopped.reason.lower()) == (State.REJECTED, True, True)
    assert gate.reviewer.get(waiting.id).flags[0].kind == "suppressed"
    with pytest.raises(Stale, match=jane):
        gate.reviewer.approve(waiting.id, waiting.fingerprint)
    assert gate.agent.request(email(to=others, bcc=jane)).suppressed

    assert gate.reviewer.unsuppress(jane) == 1
    assert gate.reviewer.approve(waiting.id, waiting.fingerprint).state is State.APPROVED
    assert gate.agent.request(by_action.action).state is State.PENDING
    trail = json.dumps(events(gate.reviewer))
    assert jane not in trail.lower() and hashlib.sha256(jane.encode()).hexdigest()[:32] in trail


def test_the_mailer_suppresses_only_the_unknown_recipient_and_the_tool_says_why(gate, smtp, jane):
    smtp.replies |= {jane: ["550 5.1.1 No such user"], OTHERS[0]: ["552 5.2.2 Mailbox full"]}
    grant = gate.agent.wait(approved(gate, email(to=[*OTHERS, jane]), send=True).id, 30)
    ((entry,), full) = gate.reviewer.suppressions(jane), list(gate.reviewer.suppressions(OTHERS[0]))
    assert (grant.state, entry.source, entry.grant_id, full) == (State.FAILED, "bounce", grant.id, [])
    answer = EmailTool(client=gate.agent, sender="bot@acme.example").send(
        jane, {"to": [jane], "subject": "Hi", "body": "Hi"}
    )
    assert answer.text.startswith("REJECTED") and "suppression list" in answer.text
    gate.reviewer.unsuppress(jane)
    gate.reviewer.resolve(grant.id, "retry", grant.claim)
    assert gate.agent.wait(grant.id, 30).state is State.SENT


def test_a_users_adapter_can_name_only_the_grants_recipients(gate, jane):
    class Overreaching(Transport):
        def deliver(self, _):
            return Result(Outcome.REFUSED, "Unknown", unknown_recipients=(jane, "boss@example.net"))

    grant = approved(gate, email(to=[*OTHERS, jane]))
    claim = gate.adapter.consume(grant.id, grant.fingerprint)
    for outcome, named in (("refused", "boss@example.net"), ("not_sent", jane)):
        with pytest.raises(Invalid, match="unknown_recipients"):
            gate.adapter.report(claim, outcome, unknown_recipients=[named])
    assert state(gate, grant) == "CONSUMED"
    other = approved(gate, email(to=jane))
    assert EmailAdapter(gate.adapter, Overreaching()).send(other.id, other.fingerprint).suppressed
    assert list(gate.reviewer.suppressions("boss@example.net")) == []


def test_the_async_client_adds_lists_and_removes(gate, jane):
    async def run():
        async with AsyncClient(gate.target, gate.tokens["reviewer"]) as client:
            with pytest.raises(Invalid, match="nobody"):
                await client.suppress([jane, "nobody"])
            added = await client.suppress([jane, jane.upper()], "Asked")
            return added, [entry.note async for entry in client.suppressions(jane)], await client.unsuppress(jane)

    assert asyncio.run(run()) == (1, ["Asked"], 1)


@asynchronous
async def test_the_list_adds_no_query_to_a_request_or_a_consume(tmp_path, monkeypatch):
    reads, run = [], SqliteConnection.run
    monkeypatch.setattr(SqliteConnection, "run", lambda db, sql, *given: reads.append(sql) or run(db, sql, *given))
    async with bare_gate(tmp_path) as bare:
        grant = (await bare.gate.request(bare.agent, pb.RequestRequest(action=(action := email())))).grant
        assert sum("FROM entries" in sql for sql in reads) == 2  # The history, and all that the rules read.
        shown = {"grant_id": grant.id, "fingerprint": grant.fingerprint}
        await bare.gate.approve(bare.reviewer, pb.ApproveRequest(shown=shown))
        reads.clear()
        assert (await bare.gate.consume(bare.adapter, pb.ConsumeRequest(grant_id=grant.id, action=action))).claim.token
        assert ["FROM grants" in sql for sql in reads if "FROM entries" in sql] == [True]


@asynchronous
async def test_a_store_of_the_released_interface_suppresses_and_says_that_it_cannot_list(tmp_path):
    async with bare_gate(tmp_path, Wrapped) as bare:
        await bare.gate.add_suppressions(
            bare.reviewer, suppression_pb2.AddSuppressionsRequest(addresses=["acme.example"])
        )
        assert (await bare.gate.request(bare.agent, pb.RequestRequest(action=email()))).grant.suppressed
        one = suppression_pb2.ListSuppressionsRequest(address="team@acme.example")
        assert len((await bare.gate.list_suppressions(bare.reviewer, one)).suppressions) == 1
        with pytest.raises(NotConfigured, match="entries_between"):
            await bare.gate.list_suppressions(bare.reviewer, suppression_pb2.ListSuppressionsRequest())


@pytest.mark.slow
def test_an_import_holds_for_its_tenant_alone_through_a_restart_and_can_be_repeated(store_url, tmp_path):
    people = {f"p{number}@example.org" for number in range(5200)}
    file = tmp_path / "list.csv"
    file.write_text("Name;Email\n" + "".join(f"Zoë;{one}\n" for one in people) + "Bo;bo@\nAll;@corp.lan\n", "utf-16")
    with LocalGate(store=store_url) as gate:
        gate.tokens |= {
            "far": gate.add_token("far", "agent", tenants=["far"]),
            "lead": gate.add_token("lead", "reviewer", actors=["sales-*"]),
        }
        grant = approved(gate, email(to="p7+x@example.org"))
        assert "Entries: 5,201" in cli("suppress", "import", file, "--dry-run", gate=gate, status=1)
        assert cli("suppress", "list", "--json", gate=gate) == "[]\n"
        said = cli("suppress", "import", file, "--note", "From the CRM", gate=gate, status=1)
        assert all(part in said for part in ("Added: 5,201", "line 5202: 'bo@'", "(corp.lan)"))
        gate.stop()
        gate.start()
        assert "Added: 0. On the list already: 5,201" in cli("suppress", "import", file, gate=gate, status=1)
        assert [event["count"] for event in events(gate.reviewer) if "count" in event] == [1000] * 5 + [201]
        listed = json.loads(cli("suppress", "list", "--json", gate=gate))
        assert sorted(entry["address"] for entry in listed) == sorted({*people, "corp.lan"})
        assert denial(gate.adapter, grant) == "SUPPRESSED"
        assert gate.client(gate.tokens["far"]).request(email(to="p7@example.org")).state is State.PENDING

        lead = gate.client(gate.tokens["lead"])
        assert [(entry.note, entry.added_by) for entry in lead.suppressions("p7@example.org")] == [("", "")]
        with pytest.raises(Forbidden):
            next(lead.suppressions())
        assert "whole domain" in cli("suppress", "add", "example.org", gate=gate, role="agent", status=1)
        cli("suppress", "add", "*@example.org", gate=gate)
        assert "because of example.org" in cli("suppress", "remove", "p7@example.org", gate=gate, status=1)
        cli("suppress", "remove", "example.org", "@corp.lan", gate=gate)
        assert cli("suppress", "list", "p7@example.org", gate=gate) == ""
        assert "From the CRM" in cli("suppress", "list", "p8@example.org", gate=gate)
