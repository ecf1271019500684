import asyncio
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from sendlatch import AsyncClient, Client, Denied, SendlatchError, State
from sendlatch.errors import Invalid, Unauthenticated, Unavailable
from sendlatch.testing import LocalGate
from tests.support import approved, email, events


def test_the_async_client_does_the_whole_life(gate):
    async def life():
        agent, reviewer, adapter = (AsyncClient(gate.target, gate.tokens[r]) for r in ("agent", "reviewer", "adapter"))
        async with agent, reviewer, adapter:
            grant = await agent.request(email())
            waiting = asyncio.create_task(agent.wait(grant.id))
            await reviewer.approve(grant.id, fingerprint=grant.fingerprint)
            assert (await waiting).state is State.APPROVED
            assert (await anext(adapter.watch(task=grant.task))).id == grant.id
            dispatchable = await adapter.consume(grant.id, grant.action)
            with pytest.raises(Denied, match="USED"):
                await adapter.consume(grant.id, grant.action)
            return await adapter.report(dispatchable, "accepted")

    assert asyncio.run(life()).state is State.SENT
    assert {n for n in dir(Client) if n[0] != "_"} == {n for n in dir(AsyncClient) if n[0] != "_"}


def test_closing_a_client_ends_its_watch(gate):
    grant, client = approved(gate), gate.client(gate.tokens["adapter"])
    watch = client.watch(task=grant.task)
    assert next(watch).id == grant.id
    threading.Timer(0.05, client.close).start()
    assert list(watch) == []


@pytest.mark.parametrize("while_reading", [True, False])
def test_closing_an_async_client_ends_its_watch(gate, while_reading):
    async def watch_and_close():
        client = AsyncClient(gate.target, gate.tokens["adapter"])
        watch = client.watch(task=grant.task)
        assert (await anext(watch)).id == grant.id
        reading = asyncio.ensure_future(anext(watch, "ended")) if while_reading else None
        await asyncio.sleep(0.05)
        await client.close()
        return await asyncio.wait_for(reading or anext(watch, "ended"), 10)

    grant = approved(gate)
    assert asyncio.run(watch_and_close()) == "ended"


@pytest.mark.parametrize("also_close", [True, False])
def test_a_cancelled_async_watch_is_cancelled(gate, also_close):
    async def watch_and_cancel():
        async with AsyncClient(gate.target, gate.tokens["adapter"]) as client:
            reading = asyncio.ensure_future(anext(client.watch(task="nobody's")))
            await asyncio.sleep(0.05)
            reading.cancel()
            if also_close:
                await client.close()
            with pytest.raises(asyncio.CancelledError):
                await reading

    asyncio.run(watch_and_cancel())


def test_a_timeout_is_no_rejection(gate):
    grant = gate.agent.request(email())
    assert gate.agent.wait(grant.id, timeout=0.1).state is State.PENDING


def test_wait_follows_an_edit(gate):
    grant = gate.agent.request(email())
    threading.Timer(0.1, gate.reviewer.approve, [grant.id, grant.fingerprint, None, email(text="Better.")]).start()
    decided = gate.agent.wait(grant.id, timeout=20)
    assert (decided.state, decided.supersedes, decided.action.text) == (State.APPROVED, grant.id, "Better.")


def test_a_listed_grant_fetches_its_email_when_asked(gate):
    grant = gate.agent.request(email())
    assert [listed.action for listed in gate.reviewer.list(task=grant.task)] == [grant.action]


def test_settings_come_from_the_environment_and_ignore_a_proxy(gate, tmp_path, monkeypatch):
    (tmp_path / "token").write_text(gate.tokens["agent"] + "\r\n", "utf-8-sig")
    monkeypatch.setenv("SENDLATCH_TARGET", gate.target)
    monkeypatch.setenv("SENDLATCH_TOKEN_FILE", str(tmp_path / "token"))
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:9")
    assert Client().request(email()).actor == "agent"


def test_a_trace_reaches_the_log_and_the_audit_trail(gate):
    trace = f"00-{'a' * 32}-{'b' * 16}-01"
    grant = gate.client(gate.tokens["agent"], traceparent=lambda: trace).request(email())
    assert events(gate.reviewer, grant.id)[0]["traceparent"] == trace
    assert trace in gate.log


def test_mistakes_get_errors_that_say_what_to_do(gate, tmp_path):
    with pytest.raises(Unavailable, match="Is `sendlatch serve` running"):
        Client(f"unix:{tmp_path}/none", "token", timeout=0.1).wait("g")
    with pytest.raises(Unauthenticated, match="sendlatch token add"):
        gate.client("wrong").request(email())
    with pytest.raises(SendlatchError, match="SENDLATCH_TARGET"):
        Client()
    for call in (
        lambda: gate.agent.request({"to": "a"}),
        lambda: gate.agent.get(5),
        lambda: gate.agent.list(states=["x"]),
    ):
        with pytest.raises(Invalid):
            call()


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_calls_waiters_and_watchers_ride_out_a_restart(how):
    with LocalGate() as gate, ThreadPoolExecutor() as pool:
        pending, ready, used = gate.agent.request(email()), approved(gate), approved(gate)
        claim = gate.adapter.consume(used.id, used.action)
        watch = gate.adapter.watch(states=["approved"])
        assert next(watch).id == ready.id
        waiting = pool.submit(gate.agent.wait, pending.id, 60)
        time.sleep(0.2)
        gate.stop(how)
        deciding = pool.submit(gate.reviewer.approve, pending.id, pending.fingerprint)
        gate.start()
        assert deciding.result().state is waiting.result().state is State.APPROVED
        assert next(grant for grant in watch if grant.id != ready.id).id == pending.id
        assert gate.adapter.report(claim, "accepted").state is State.SENT


@pytest.mark.slow
@pytest.mark.unforked
def test_the_pytest_plugin_gives_a_gate_that_sends(sendlatch_gate, sendlatch_smtp):
    grant = approved(sendlatch_gate, send=True)
    assert sendlatch_gate.agent.wait(grant.id, 20).state is State.SENT
    assert sendlatch_smtp.received[0].message["Subject"] == "Week 1"
