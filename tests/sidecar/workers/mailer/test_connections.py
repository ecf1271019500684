"""Several connections at once, on a real sidecar."""

import asyncio
import os
import signal
import threading
from contextlib import ExitStack

import pytest

from sendlatch import Attachment, State
from sendlatch.testing import LocalGate
from tests.support import approved_together, events, eventually, flaky, state
from tests.support.distant import DistantSmtp
from tests.support.mailboxes import ended, from_, mailbox, pauses, start

pytestmark = pytest.mark.slow
LIMITED_AT = {
    "greeting": "421 4.7.0 Go away",
    "MAIL": "421 4.7.0 Go away",
    "dot": "432 4.3.2 STOREDRV.ClientSubmit; sender thread limit exceeded",
    "silence": None,
}
STRICT = '[times]\nretry = "50ms"\n[limits]\ntries = 1\n'


@pytest.fixture(scope="module")
def servers():
    with ExitStack() as stack:
        yield {
            name: stack.enter_context(DistantSmtp(verdict=0.02))
            for name in ("stuck", "large", *map(str.lower, LIMITED_AT))
        }


@pytest.fixture(scope="module")
def gate(servers):
    tables = "".join(mailbox(name, server.url, connections=8) for name, server in servers.items())
    with LocalGate(config=STRICT + tables) as running:
        yield running


async def until(event):
    while not event.is_set():  # noqa: ASYNC110
        await asyncio.sleep(0.02)


def test_every_connection_is_used_and_kept_and_a_stuck_email_holds_up_no_other(gate, servers):
    server, go, all_open = servers["stuck"], threading.Event(), threading.Event()
    server.script = lambda step, to, _: until(go if to == "slow@x.example" else all_open) if step == "RCPT" else None
    slow = start(gate, "stuck", "slow@x.example")
    others = approved_together(gate, [from_("stuck") for _ in range(30)])
    eventually(lambda: len(server.sessions) == 8)
    all_open.set()
    assert {ended(gate, grant).state for grant in others} == {State.SENT}
    assert (state(gate, slow), server.connections) == ("CONSUMED", 8)
    go.set()
    assert ended(gate, slow).state is State.SENT


@pytest.mark.parametrize("at", LIMITED_AT)
def test_a_server_that_allows_fewer_connections_pauses_and_fails_nothing(gate, servers, at):
    server, never, turned_away = servers[name := at.lower()], threading.Event(), threading.Event()

    def script(step, _, session):
        if session not in list(server.sessions)[:2] and step == at.replace("silence", "greeting"):
            turned_away.set()
            return LIMITED_AT[at] or until(never)
        return until(turned_away) if step == "dot" else None

    server.script = script
    grants = approved_together(gate, [from_(name, f"p{number}@x.example") for number in range(30)])
    assert {ended(gate, grant).state for grant in grants} == {State.SENT}
    assert len(server.received) == 30 and not pauses(gate, name)


def test_large_emails_wait_for_memory_and_let_a_small_one_pass(gate, servers):
    server, go = servers["large"], threading.Event()
    server.script = lambda step, to, _: until(go) if to == "big@x.example" else None
    file = Attachment(filename="a.bin", content=os.urandom(23_000_000))
    large = [start(gate, "large", "big@x.example", attachments=file) for _ in range(3)]
    eventually(lambda: server.commands.count("RCPT TO:<big@x.example>") == 2)
    assert ended(gate, start(gate, "large")).state is State.SENT
    assert [state(gate, grant) for grant in large].count("CONSUMED") == 2
    for grant in large:
        gate.reviewer.revoke(grant.id)
    go.set()
    eventually(lambda: len(server.received) == 3)


def test_the_rate_holds_across_connections_and_a_crash_and_is_each_mailboxs_own():
    with DistantSmtp() as server:
        tables = mailbox("paced", server.url, connections=8, per_minute=5) + mailbox("free", server.url, per_minute=5)
        with LocalGate(config=tables) as gate:
            first = approved_together(gate, [from_("paced") for _ in range(3)])
            assert {ended(gate, grant).state for grant in first} == {State.SENT}
            gate.stop(signal.SIGKILL)
            gate.start()
            approved_together(gate, [from_("paced") for _ in range(10)])
            eventually(lambda: len(server.received) >= 5)
            assert {ended(gate, start(gate, "free")).state for _ in range(5)} == {State.SENT}
            assert len(gate.agent.list(states=["approved"])) == 8 and len(server.received) == 10


def test_sigterm_before_the_final_dot_is_not_sent_and_costs_no_try():
    with DistantSmtp() as server, LocalGate(config=STRICT + mailbox("bot", server.url, connections=8)) as gate:
        go, waiting = threading.Event(), []

        def script(step, _, session):
            if session.recipients == [f"{step.lower()}@x.example"] and not go.is_set():
                waiting.append(step)
                return until(go)
            return None

        server.script = script
        file = Attachment(filename="a.bin", content=os.urandom(12_000_000))
        grants = [start(gate, "bot", "data@x.example"), start(gate, "bot", "body@x.example", attachments=file)]
        eventually(lambda: len(waiting) == 2)
        gate.stop()
        go.set()
        eventually(lambda: not server.sessions)
        assert (gate.process.returncode, server.received) == (0, [])
        gate.start()
        assert [(one.state, one.claim) for one in (ended(gate, grant) for grant in grants)] == [(State.SENT, 2)] * 2
        assert len(server.received) == 2 and "UNCERTAIN" not in {event.get("state") for event in events(gate.reviewer)}


@pytest.mark.unforked
def test_a_third_partys_transport_runs_in_several_instances_only_if_asked(tmp_path):
    (stuck := tmp_path / "deliver.stuck").touch()
    tables = mailbox("one", f"flaky:{tmp_path}") + mailbox("two", f"flaky:{tmp_path}", connections=2)
    with LocalGate(config=tables, env=flaky.install(tmp_path)) as gate:
        grants = approved_together(gate, [from_(name) for name in ("one", "two") for _ in range(3)])
        eventually(lambda: len(gate.agent.list(states=["consumed"])) >= 3)
        assert sorted(grant.message.mailbox for grant in gate.agent.list(states=["consumed"])) == ["one", "two", "two"]
        stuck.unlink()
        assert {ended(gate, grant).state for grant in grants} == {State.SENT}
