import asyncio
import socket
import sqlite3
import threading
import time
import urllib.request
from contextlib import closing

import httpx
import pytest
import uvicorn

from sendlatch.errors import NotFound, SendlatchError
from sendlatch.testing import LocalGate, free_port
from sendlatch.v1.gate_pb2 import RequestRequest
from sendlatch_sidecar.review.faults import Fault
from sendlatch_sidecar.runtime import supervisor as supervision
from sendlatch_sidecar.runtime.health import Health
from tests.support import approved, batch, cli, email, events, eventually, flaky, state
from tests.support.clock import ClockedGate
from tests.support.inprocess import asynchronous, bare_gate

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def third_party(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flaky")
    mail = f'[tenants.default.mail]\nurl = "flaky:{folder}"\nsenders = ["*@acme.example"]'
    with LocalGate(config=mail, env=flaky.install(folder)) as gate:
        yield gate, folder
        assert flaky.QUOTED not in gate.log and "x.example" not in gate.log


def becomes(gate, grant, wanted):
    eventually(lambda: state(gate, grant) == wanted, 20)


def sql(gate, statement, *values):
    with closing(sqlite3.connect(gate.folder / "sendlatch.db", timeout=30)) as db, db:
        return db.execute(statement, values).fetchall()


@pytest.mark.unforked
@pytest.mark.parametrize("kind", ["RuntimeError", "SystemExit"])
@pytest.mark.parametrize("step", ["open", "idempotency", "make", "close"])
def test_a_transport_that_raises_once_loses_no_email(third_party, step, kind):
    gate, folder = third_party
    if step in ("make", "close"):  # They follow a pause.
        (folder / "open.once").write_text("MailUnavailable")
    (order := folder / f"{step}.once").write_text(kind)
    becomes(gate, approved(gate, send=True), "SENT")
    assert not order.exists()


@pytest.mark.unforked
@pytest.mark.parametrize(("step", "meanwhile"), [("open", "APPROVED"), ("deliver", "UNCERTAIN")])
def test_a_transport_that_keeps_raising_shows_in_health_until_it_works(third_party, step, meanwhile):
    gate, folder = third_party
    (order := folder / f"{step}.always").write_text("ZeroDivisionError")
    grant = approved(gate, send=True)
    eventually(lambda: f"{step} raised ZeroDivisionError" in gate.log, 10)
    assert "Background work" in cli("health", gate=gate, status=1) and state(gate, grant) == meanwhile
    order.unlink()
    becomes(gate, grant if step == "open" else approved(gate, send=True), "SENT")
    assert "SERVING" in cli("health", gate=gate)


@pytest.mark.parametrize("kind", [ValueError, SystemExit, asyncio.CancelledError])
@pytest.mark.parametrize("threaded", [False, True])
@asynchronous
async def test_a_worker_is_at_fault_from_its_failure_until_it_has_settled(kind, threaded, monkeypatch):
    monkeypatch.setattr(supervision, "_SETTLED", 0.05)
    health, seen, stopping, errors = Health(), asyncio.Queue(), threading.Event(), [kind()]
    health.listeners.append(lambda: seen.put_nowait(health.faults))
    supervisor = supervision.Supervisor(health)

    def fail_once():
        if errors:
            raise errors.pop()

    async def task():
        fail_once()
        await asyncio.Event().wait()

    if threaded:
        supervisor.thread("one", lambda: fail_once() or stopping.wait(), stopping, endless=True)
    else:
        supervisor.every(0, "one", task, endless=True)
    assert [await seen.get(), await seen.get()] == [[Fault.WORKER], []]
    stopping.set()
    await supervisor.stop_tasks()
    assert seen.empty()


@asynchronous
async def test_the_feed_outlives_a_bug_in_the_store(tmp_path):
    async with bare_gate(tmp_path) as bare:
        store = bare.engine.store
        await bare.gate.request(bare.agent, RequestRequest(action=email()))

        def heads():
            del store.heads
            raise KeyError

        store.heads = heads
        with bare.engine.feed.subscribe(["default"], "another") as changed:
            await changed.wait()
        assert "heads" not in vars(store)


def test_the_page_comes_back_after_its_server_fails(monkeypatch):
    tick, failed = uvicorn.Server.on_tick, threading.Event()

    async def on_tick(server, counter):
        if not failed.is_set():
            failed.set()
            raise RuntimeError
        back.set()
        return await tick(server, counter)

    back, address = threading.Event(), f"127.0.0.1:{free_port()}"
    monkeypatch.setattr(uvicorn.Server, "on_tick", on_tick)
    monkeypatch.setenv("SENDLATCH_WEB", address)
    with ClockedGate():
        assert back.wait(20)
        with urllib.request.urlopen(f"http://{address}/static/page.js", timeout=20) as page:
            assert page.status == 200


def test_more_than_a_page_of_damaged_grants_is_logged_and_shown_and_the_rest_expire():
    with LocalGate() as gate:
        batch(gate.agent, "request", [{"action": email(text="Damaged")} for _ in range(201)])
        ((damaged,), *_) = sql(gate, "UPDATE grants SET record = x'ff', due_at = 1 RETURNING id")
        approved(gate, ttl=0.1)
        eventually(lambda: "expired" in [event["kind"] for event in events(gate.reviewer)], 20)
        assert [line for line in gate.log.splitlines() if "not expired" in line and damaged in line]
        assert "Background work" in cli("health", gate=gate, status=1)


@pytest.mark.parametrize("damage", [b"\xff", b""], ids=["garbled", "emptied"])
def test_a_damaged_grant_stops_neither_the_mailer_nor_the_inbox_nor_revoking_all(smtp, damage):
    with LocalGate(mail=smtp.url, web=True) as gate:
        damaged = gate.agent.request(email(text="Damaged"), send=True)
        gate.stop()
        sql(gate, "UPDATE grants SET record = ?", damage)
        gate.start()
        whole = gate.agent.request(email(text="Whole"))
        assert [grant.id for grant in gate.reviewer.list()] == [whole.id]
        with httpx.Client(base_url=gate.url, trust_env=False) as page:
            page.post("/login", data={"token": gate.tokens["reviewer"]})
            assert whole.id in page.get("/").text
        with pytest.raises(SendlatchError, match="is damaged in the store"):
            gate.agent.get(damaged.id)
        with pytest.raises(NotFound):
            gate.client(gate.add_token("another", "agent")).get(damaged.id)
        assert gate.reviewer.revoke_all(tenant="default").revoked == 1
        becomes(gate, approved(gate, send=True), "SENT")
        assert [line for line in gate.log.splitlines() if "left out" in line and damaged.id in line]


@pytest.mark.parametrize("damage", ["garbled", "emptied", "another id"])
def test_a_damaged_grant_is_never_claimed_or_changed_and_each_call_says_why(damage):
    with LocalGate() as gate:
        action = email()
        grant = approved(gate, action)
        ((record,),) = sql(gate, "SELECT record FROM grants")
        other_id = record.replace(grant.id.encode(), grant.id[::-1].encode())
        sql(gate, "UPDATE grants SET record = ?", {"garbled": b"\xff", "emptied": b"", "another id": other_id}[damage])
        for call in (
            lambda: gate.adapter.consume(grant.id, action),
            lambda: gate.adapter.consume(grant.id, grant.fingerprint),
            lambda: gate.reviewer.approve(grant.id, grant.fingerprint),
            lambda: gate.reviewer.revoke(grant.id),
        ):
            with pytest.raises(SendlatchError, match="is damaged in the store"):
                call()
        assert sql(gate, "SELECT id FROM grants") == [(grant.id,)]
        assert [event["kind"] for event in events(gate.reviewer)] == ["requested", "approved"]


def test_a_clean_stop_and_a_failed_start_leave_no_lock():
    def locks():
        held = sql(gate, "SELECT name FROM notes WHERE name LIKE 'lease:%' AND ends_at > ?", time.time() * 1e6)
        return {name.split(":")[1] for (name,) in held}

    hook = f'[[tenants.default.notify]]\nformat = "slack"\nurl = "http://127.0.0.1:{free_port()}"'
    with LocalGate(config=hook, env={"SENDLATCH_AUDIT__EVERY": "1s"}) as gate:
        approved(gate, ttl=0.1)
        seen = set()
        eventually(lambda: seen.update(locks()) or seen >= {"expiry", "purge", "checkpoint", "notify"})
        gate.stop()
        assert not locks()
        with socket.create_server(("127.0.0.1", 0)) as taken:
            gate.env["SENDLATCH_METRICS"] = f"127.0.0.1:{taken.getsockname()[1]}"
            with pytest.raises(SendlatchError, match="Cannot serve metrics"):
                gate.start()
        assert not locks()
