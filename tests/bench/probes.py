"""Single measurements of a sidecar: size, latency and footprint."""

import os
import statistics
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import cycle
from pathlib import Path

import httpx

from sendlatch import Attachment, State
from tests.bench.lives import email
from tests.bench.servers import sidecar
from tests.support import approved, batch, eventually, memory
from tests.support.newsletter import newsletter
from tests.support.smtp import ScriptedSmtp


def milliseconds(call, repeats=1):
    def once():
        started = time.perf_counter()
        call()
        return (time.perf_counter() - started) * 1000

    return statistics.median(once() for _ in range(repeats))


@contextmanager
def signed_in(gate, token=None):
    with httpx.Client(base_url=gate.url, trust_env=False, timeout=120) as http:
        http.post("/login", data={"token": token or gate.tokens["reviewer"]})
        yield http


def inbox(gate):
    """With 200 pending, so that the page is full."""
    gate.reviewer.revoke_all(tenant="default", task="bench")
    if not gate.reviewer.list(states=["pending"], limit=1):
        batch(gate.agent, "request", [{"action": email()} for _ in range(200)])
    with signed_in(gate) as http:
        assert http.get("/").text.count("data-row") == 50
        return {"ms": milliseconds(lambda: http.get("/").raise_for_status(), 30)}


def bodies(gate, emails=60):
    """One caller's Request. Each email differs from the last, so that no cache of whole bodies answers."""
    html = newsletter(75_000)

    def request(**body):
        return milliseconds(partial(gate.agent.request, email(**body)))

    pairs = [(request(), request(text="", html=html.replace("Project", uuid.uuid4().hex[:7]))) for _ in range(emails)]
    text_ms, html_ms = map(statistics.median, zip(*pairs, strict=True))
    return {"text_ms": text_ms, "html_ms": html_ms}


def attachment(megabytes, env):
    """Request, approve and consume it on a fresh sidecar, while another caller consumes small emails."""
    with sidecar(env=env) as gate, ThreadPoolExecutor(1) as pool:
        small = batch(gate.reviewer, "approve", [{"whole": {"action": email(actor="agent")}} for _ in range(600)], 20)
        action = email(attachments=Attachment(filename="big.bin", content=os.urandom(megabytes * 10**6)))
        idle, waits = memory(gate.process.pid), []
        big = pool.submit(milliseconds, lambda: gate.adapter.consume(approved(gate, action).id, action))
        while not big.done():
            grant = small.pop().grant
            waits.append(milliseconds(lambda grant=grant: gate.adapter.consume(grant.id, grant.fingerprint)))
            time.sleep(0.005)
        peak = (memory(gate.process.pid, "VmHWM") - idle) * 2**20 / (megabytes * 10**6)
        return {
            "ms_per_mb": big.result() / megabytes,
            "peak": peak,
            "slowest_small_ms": max(waits),
            "small_ms": statistics.median(waits),
        }


class TimingSmtp(ScriptedSmtp):
    def __init__(self):
        super().__init__()
        self.first_command = None
        self.heard = threading.Event()

    async def handle_MAIL(self, server, session, envelope, address, options):
        self.first_command, envelope.mail_from = time.perf_counter(), address
        self.heard.set()
        return "250 OK"


@contextmanager
def waking(store, across=False, env=None):
    """Gives a function that times from the start of Approve to `wait` returning, and to MAIL FROM at the server."""
    senders = '[tenants.default.mail]\nsenders = ["*@acme.example"]'
    with (
        TimingSmtp() as smtp,
        sidecar(store=store, mail=smtp.url, env=env) as near,
        sidecar(senders, store=store, env=env) as far,
        ThreadPoolExecutor(1) as pool,
    ):
        reviewer = (far if across else near).reviewer
        offsets = cycle(number * 0.003 for number in range(15))  # So that it keeps in step with no poll.

        def once():
            grant, offset = near.agent.request(email()), next(offsets)
            waiting = pool.submit(lambda: (near.agent.wait(grant.id).state, time.perf_counter()))
            time.sleep(0.1 + offset)
            started = time.perf_counter()
            reviewer.approve(grant.id, grant.fingerprint)
            assert waiting.result()[0] is State.APPROVED
            to_agent = waiting.result()[1] - started

            grant = near.agent.request(email(), send=True)
            smtp.heard.clear()
            time.sleep(0.05 + offset)
            started = time.perf_counter()
            reviewer.approve(grant.id, grant.fingerprint)
            assert smtp.heard.wait(10) and near.agent.wait(grant.id, 10).state is State.SENT
            return {"agent_ms": to_agent * 1000, "smtp_ms": (smtp.first_command - started) * 1000}

        yield once


def cpu_seconds(pid):
    return sum(int(task.read_text().split()[0]) for task in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def used(env):
    """After it has served an email and signed a checkpoint, so with all that it loads in ordinary use."""
    with sidecar(env=env | {"SENDLATCH_AUDIT__EVERY": "2s"}) as gate:
        approved(gate)
        eventually(lambda: '"checkpoint"' in gate.log)
        return {"mb": _megabytes(gate)}


def restart(gate):
    gate.stop()
    return {"ms": milliseconds(gate.start)}


def idle(gates, seconds=16):
    """The figures of each, over the same stretch of time."""
    time.sleep(3)
    before = [cpu_seconds(gate.process.pid) for gate in gates]
    time.sleep(seconds)
    return [
        {"mb": _megabytes(gate), "cpu_percent": (cpu_seconds(gate.process.pid) - start) / seconds * 100}
        for gate, start in zip(gates, before, strict=True)
    ]


def _megabytes(gate):
    return memory(gate.process.pid) * 2**20 / 1e6


def importing(modules):
    code = f"import time; t = time.perf_counter(); import {modules}; print(time.perf_counter() - t)"
    return {
        "ms": statistics.median(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(7)) * 1000
    }
