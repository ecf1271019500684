"""What a viewer, and someone who is limited to some actors, gets where many grants are read at once."""

import json
import subprocess
import sys

import pytest

from sendlatch import Denied, State
from sendlatch.errors import Forbidden, NotFound, Stale
from sendlatch.testing import LocalGate
from sendlatch.v1 import gate_pb2 as pb
from sendlatch.v1.audit_pb2 import GetReceiptRequest
from sendlatch_sidecar.gate import Pause, Token, events_in_reach
from sendlatch_sidecar.gate.pauses import Pauses
from sendlatch_sidecar.review.presentation import state_in_words
from sendlatch_sidecar.runtime.shared import SharedState
from sendlatch_sidecar.store.interface import EventRow, Head
from tests.support import approved, batch, cli, email, environment, events, people
from tests.support.inprocess import asynchronous, bare_gate
from tests.support.policy import rule
from tests.support.sso import Visitor


class Chain:
    """Events of these actors, which counts how many are read. None is an event about no grant."""

    def __init__(self, actors):
        lines = (json.dumps({"actor": actor} if actor else {}).encode() for actor in actors)
        self.rows = [EventRow("t", seq, "g" if b"actor" in line else "", line) for seq, line in enumerate(lines, 1)]
        self.read = 0

    def events(self, tenant, after, limit):
        self.read += len(rows := self.rows[after : after + limit])
        return rows


@pytest.mark.parametrize("size", [1, 2, 7, 5000])
def test_pages_give_each_event_in_reach_once_and_each_reads_a_bounded_number(size, monkeypatch):
    monkeypatch.setattr(events_in_reach, "MAX_EXAMINED", 50)
    monkeypatch.setattr(events_in_reach, "_AT_ONCE", 20)
    chain = Chain(["a1", "a2", None, *["b"] * 300, "a1", "b", *["a3"] * 9, *["b"] * 120])
    chain.rows[1] = chain.rows[1]._replace(line=b"damaged")
    after, found = 0, []
    while True:
        chain.read = 0
        rows, after = events_in_reach.page(chain, "t", ("a*",), after, size)
        assert len(rows) <= size and chain.read <= 70
        found += (row.seq for row in rows)
        if not after:
            break
    assert found == [1, 304, *range(306, 315)]


def test_a_revision_moves_with_ones_own_grants_and_the_tenant_and_seldom_with_others():
    chain = Chain(["a", *["b"] * 250, None, "b", "a", *["b"] * 900])
    revisions = events_in_reach.Revisions(chain)
    seen = [revisions.at("t", Head(seq, ""), ("a",)) for seq in (0, 1, 251, 252, 253, 254, 999, 1154)]
    assert seen == [0, 1, 1, 252, 252, 254, 254, 1000]


MAILBOXES = """
[[tenants.default.mail]]
name = "ours"
senders = ["bot@acme.example"]
actors = ["*ent"]
[[tenants.default.mail]]
name = "theirs"
senders = ["sales@acme.example"]
actors = ["sec*"]
"""


@asynchronous
async def test_counts_revisions_and_pauses_leave_out_what_is_other_actors(tmp_path):
    async with bare_gate(tmp_path, extra=people.entries() + MAILBOXES) as bare:
        gate, own, whole = bare.gate, Token(people.TOKENS["own viewer"]), Token(people.TOKENS["viewer"])

        async def after_a_request_by(agent):
            await gate.request(agent, pb.RequestRequest(action=email()))
            return await gate.count(own, pb.Filter()), await gate.revision(own, None)

        assert await after_a_request_by(bare.agent) == (1, 1)
        assert await after_a_request_by(Token(people.TOKENS["other agent"])) == (1, 1)
        assert await after_a_request_by(bare.agent) == (2, 3)
        paused = {name: Pause("default", name, "550 Acme's merger", "Look.", 0) for name in ("ours", "theirs")}
        await Pauses(SharedState(bare.engine)).change("default", paused)
        assert ["merger" in str(pause) for pause in await gate.pauses(whole, None)] == [True, True]
        assert [(one.mailbox, "merger" in str(one)) for one in await gate.pauses(own, None)] == [("ours", False)]


@pytest.fixture(scope="module")
def gate():
    with LocalGate(
        web=True, config=people.entries(), policy=rule("three", 'subject == "Three"', "review", quorum=3)
    ) as gate:
        gate.tokens |= people.TOKENS
        gate.own, gate.viewer, gate.second = (
            gate.client(gate.tokens[caller]) for caller in ("own reviewer", "viewer", "other agent")
        )
        yield gate


@pytest.mark.slow
def test_search_and_paging_find_ones_own_among_many_of_others(store_url):
    with LocalGate(store=store_url, config=people.entries()) as gate:
        own, other = (gate.client(people.TOKENS[f"{which} viewer"]) for which in ("own", "other"))
        second, mine = gate.client(people.TOKENS["other agent"]), []
        for _ in range(3):
            mine.insert(0, gate.agent.request(email(text="A quarterly invoice.")).id)
            batch(second, "request", [{"action": email(text="A quarterly invoice.")} for _ in range(40)])
        for search in ("", "quarterly invoice", "@"):
            first = own.call(pb.ListRequest(search=search, page_size=2))
            rest = own.call(pb.ListRequest(search=search, page_size=2, page_token=first.next_page_token))
            assert ([grant.id for grant in (*first.grants, *rest.grants)], rest.next_page_token) == (mine, "")
            # Its patterns nearly match `agent`, and a store that let those through would give a short page.
            assert len(other.call(pb.ListRequest(search=search, page_size=100)).grants) == 100
        assert [event["grant"] for event in events(own)] == mine[::-1]


@pytest.mark.slow
def test_a_refused_retry_names_no_grant_of_another_actor(gate):
    failed = approved(gate, email(subject="Twice"))
    gate.adapter.report(gate.adapter.consume(failed.id, failed.fingerprint), "refused")
    copy = gate.second.request(email(subject="Twice"))
    with pytest.raises(Stale, match="requested again, by an agent outside your reach"):
        gate.own.resolve(failed.id, "retry", 1)
    with pytest.raises(Stale, match=copy.id):
        gate.reviewer.resolve(failed.id, "retry", 1)


@pytest.mark.slow
def test_a_quorum_that_too_few_can_meet_says_so(gate):
    grant = gate.agent.request(email(subject="Three"))
    for shown in (gate.own.approve(grant.id, grant.fingerprint), gate.viewer.get(grant.id)):
        assert "needs 2 more. Only 2 reviewers may decide for agent" in state_in_words(shown.message)
    assert not gate.agent.get(gate.agent.request(email()).id).message.reviewers_lacking


@pytest.mark.slow
def test_a_watch_follows_its_reach_as_that_shrinks_and_grows(gate):
    client, task = gate.client(gate.add_token("moving", "reviewer", actors=["agent"])), "moving"
    first, theirs = gate.agent.request(email(task=task)), gate.second.request(email(task=task))
    many = client.watch(task=task)
    assert next(many).id == first.id
    gate.client(gate.add_token("moving", actors=["second"])).list()
    gate.agent.revoke(first.id)
    gate.agent.request(email(task=task, text="More."))
    assert next(many).id == theirs.id
    later = gate.second.request(email(task=task, text="More."))
    assert next(many).id == later.id
    with pytest.raises(NotFound):
        client.wait(first.id, 5)


@pytest.mark.slow
def test_stopping_everything_stops_ones_own_and_says_where_that_ends(gate):
    mine, theirs = gate.agent.request(email()), gate.second.request(email())
    env = environment(gate, "own reviewer")
    command = [sys.executable, "-m", "sendlatch_sidecar", "revoke", "--tenant", "default"]
    assert (
        "limited to the emails of ag*, billing"
        in subprocess.run(command, env=env, capture_output=True, text=True, check=True).stderr
    )
    assert [gate.viewer.get(grant.id).state for grant in (mine, theirs)] == [State.REVOKED, State.PENDING]
    with pytest.raises(Forbidden, match="reviews only"):
        gate.own.revoke_all(actor="second")


@pytest.mark.slow
def test_a_viewers_receipt_counts_the_denials_that_a_flood_left_unwritten(gate):
    grant = gate.agent.request(email())
    for _ in range(50):
        with pytest.raises(Denied):
            gate.adapter.consume(grant.id, grant.fingerprint)
    assert gate.viewer.call(GetReceiptRequest(grant_id=grant.id)).receipt
    denied = [event for event in events(gate.viewer, grant.id) if event["kind"] == "denied"]
    assert sum(1 + event.get("coalesced", 0) for event in denied) == 50


@pytest.mark.slow
def test_an_auditor_takes_evidence_from_the_terminal_and_the_page_and_can_decide_in_neither(gate, tmp_path):
    grant, viewer = approved(gate), {"gate": gate, "role": "viewer"}
    cli("audit", "export", "-o", tmp_path / "export", **viewer)
    cli("audit", "receipt", grant.id[-8:], "-o", tmp_path / "receipt", **viewer)
    with Visitor(gate.url) as page:
        page.post(cli("login-link", **viewer).strip())
        assert "You are a viewer" in page.get("/").text
        (tmp_path / "page export").write_bytes(page.get("/export").content)
        (tmp_path / "page receipt").write_bytes(page.get(f"/grants/{grant.id}/receipt").content)
    for file in tmp_path.iterdir():
        said = cli("audit", "verify", file, "--key", gate.folder / "signing.pub")
        assert said.startswith("Intact" if "export" in file.name else "The receipt is genuine")
    for command in (["review", "--task", "none"], ["approve", grant.id], ["retry", "--task", "none"]):
        assert "viewer is a viewer, who can read but change nothing" in cli(*command, status=1, **viewer)
    refusal = cli("audit", "export", "-o", tmp_path / "part", gate=gate, role="own viewer", status=1)
    assert "whole chain" in refusal and "limited to ag*, billing" in refusal and not (tmp_path / "part").exists()


def test_in_a_full_batch_another_tenants_grant_still_looks_like_none():
    with LocalGate(config="[limits]\naction_bytes = 100_000") as gate:
        stranger = gate.client(gate.add_token("stranger", "agent", tenants=["other"]))
        grants = gate.agent.request(email(text="x " * 49_500)), stranger.request(email(text="secret " * 400))
        items = [{"consume": {"grant_id": one.id, "fingerprint": one.fingerprint}} for one in grants]
        reasons = [item.consume.denial.reason for item in gate.adapter.call(pb.BatchRequest(items=items)).items]
    assert reasons == [pb.DENIAL_REASON_PENDING, pb.DENIAL_REASON_UNKNOWN]
