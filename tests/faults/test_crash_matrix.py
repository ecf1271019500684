"""SIGKILL and dropped connections at every step from before Consume to after Report, counted at the server."""

import asyncio
import json
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict
from types import SimpleNamespace

import pytest

from sendlatch import Denied, State
from sendlatch._message.headers import MARKER
from sendlatch.adapter import EmailAdapter
from sendlatch.testing import LocalGate, Received
from tests.faults import sender
from tests.support import approved, approved_together, email, environment, eventually
from tests.support.distant import DistantSmtp
from tests.support.mailbox_apis import FakeGmail, FakeGraph
from tests.support.resend import API_KEY, FakeResend
from tests.support.smtp import BreakingRelay, Tripwire

SETTINGS = {"config": '[times]\nlease = "4s"\nretry = "50ms"', "env": {"SENDLATCH_MAIL_PASSWORD": API_KEY}}
CONNECTIONS = 8


class Pipelining(DistantSmtp, Tripwire):
    STEPS = ("greeting", "EHLO", "MAIL", "RCPT", "DATA", "body", "dot", "accepted")
    threads = ThreadPoolExecutor(2 * CONNECTIONS)

    def reset(self):
        super().reset()
        self.script = self._step

    async def _step(self, step, argument, _):
        if await asyncio.get_running_loop().run_in_executor(self.threads, self.at, step):
            return self.DROP
        if step == "dot" and self.at("accepted"):
            self.received.append(argument)
            return self.DROP
        return None


class Muster:
    """Keeps emails waiting at the server until there are enough at once."""

    def __init__(self, count):
        self._count, self._come = count, []

    def complete(self):
        return len(self._come) >= self._count

    def __call__(self, step):
        if step in ("dot", "received"):
            self._come.append(step)
            eventually(self.complete)


@pytest.fixture
def server(request, smtp):
    servers = {"pipelining": Pipelining, "resend": FakeResend, "gmail": FakeGmail, "graph": FakeGraph}
    with servers.get(request.param, lambda: BreakingRelay(smtp))() as server:
        yield server


def judge(gate, server, smtp, grants):
    """Gives the names of the grants that are uncertain."""
    after = {name: gate.reviewer.get(grant.id) for name, grant in grants.items()}
    allowed = {("SENT", 1), ("UNCERTAIN", 0), ("UNCERTAIN", 1)}
    if isinstance(server, FakeResend):
        arrived, allowed = Counter(email["headers"][MARKER] for email in server.sent), {("SENT", 1)}
    else:
        arrived = Counter(mail.message[MARKER] for mail in getattr(server, "received", smtp.received))
    assert arrived.keys() <= {grant.message_id for grant in after.values()}
    for name, grant in after.items():
        assert (grant.state.name, arrived[grant.message_id]) in allowed and grant.reason, name
    return {name for name, grant in after.items() if grant.state is State.UNCERTAIN}


@pytest.mark.parametrize("server", ["smtp", "resend", "gmail", "graph"], indirect=True)
@pytest.mark.parametrize("victim", ["sender", "sidecar", "connection"])
def test_an_adapter_never_sends_twice(server, smtp, victim, tmp_path):
    oauth = server.oauth(tmp_path) if hasattr(server, "issuer") else None
    with LocalGate(**SETTINGS) as gate:
        grants, running = {}, []
        for step in server.STEPS + sender.STEPS * (victim != "connection"):
            grants[step] = grant = approved(gate)
            faults = {
                "sender": lambda: running[-1].kill() or running[-1].wait(),
                "sidecar": gate.process.kill,
                "connection": lambda: True,
            }
            server.arm(step, faults[victim])
            plan = {"STEP": step, "VICTIM": str(gate.process.pid if victim == "sidecar" else 0)}
            plan |= {"OAUTH": json.dumps(asdict(oauth))} if oauth else {}
            command = [sys.executable, sender.__file__, server.url, grant.id, grant.fingerprint]
            running.append(subprocess.Popen(command, env=environment(gate, "adapter") | SETTINGS["env"] | plan))
            if victim == "sidecar":
                assert gate.process.wait(30) == -signal.SIGKILL
                gate.start()
            running[-1].wait(60)
            assert step in sender.STEPS or server.armed is None
            assert victim != "sender" or step == "replied" or running[-1].returncode == -signal.SIGKILL

        # As a framework would, run every send again: at once, and after the leases have ended.
        with EmailAdapter(gate.adapter, server.url, password=API_KEY, oauth=oauth) as adapter:
            for _ in range(2):
                time.sleep(0.2)
                for grant in grants.values():
                    with suppress(Denied):
                        adapter.send(grant.id, grant.action)
                eventually(lambda: not gate.reviewer.list(states=["consumed"]))
        doubtful = judge(gate, server, smtp, grants)
        if victim == "connection" and isinstance(server, BreakingRelay):
            assert doubtful - {"body"} == {"dot", "accepted"}  # A short body leaves with its dot close behind.


@pytest.mark.parametrize("server", ["smtp", "pipelining", "resend", "gmail", "graph"], indirect=True)
@pytest.mark.parametrize("victim", ["sidecar", "connection"])
def test_the_mailer_never_sends_twice_on_eight_connections(server, smtp, victim, tmp_path):
    table = server.mail_table(tmp_path) if hasattr(server, "issuer") else f'url = "{server.url}"\n'
    config = f"{SETTINGS['config']}\n[tenants.default.mail]\n{table}connections = {CONNECTIONS}"
    with LocalGate(config=config, env=SETTINGS["env"]) as gate:
        grants, connecting = {}, ("greeting", "EHLO")
        fault = (lambda: gate.process.kill() or True) if victim == "sidecar" else lambda: True
        for step in server.STEPS:
            if step in connecting:
                gate.stop()
                gate.start()
            # The first connection opens alone. Before any later fault, no email ends until all eight have one.
            server.dwell = muster = Muster(0 if step in connecting else CONNECTIONS)
            server.arm(step, fault, muster.complete)
            grants |= {
                (step, number): g
                for number, g in enumerate(approved_together(gate, [email() for _ in range(2 * CONNECTIONS)]))
            }
            eventually(lambda: server.armed is None)
            if victim == "sidecar":
                assert gate.process.wait(30) == -signal.SIGKILL
                gate.start()
            eventually(lambda: not gate.reviewer.list(states=["approved"]))
        unsettled = ["approved", "consumed", *["uncertain"] * isinstance(server, FakeResend)]
        eventually(lambda: not gate.reviewer.list(states=unsettled))
        doubtful = Counter(step for step, _ in judge(gate, server, smtp, grants))
    if victim == "connection":
        assert doubtful.keys() <= {"body", "dot", "received", "accepted", "replied"}


def test_a_killed_mailer_writes_no_email_to_a_maildir_twice(tmp_path):
    config = f'{SETTINGS["config"]}\n[tenants.default.mail]\nurl = "maildir:{tmp_path}"\nconnections = {CONNECTIONS}'
    with LocalGate(config=config) as gate:
        grants = dict(enumerate(approved_together(gate, [email() for _ in range(300)])))
        for written in (1, 100):
            eventually(lambda written=written: len(list(tmp_path.glob("new/*"))) >= written)
            gate.stop(signal.SIGKILL)
            gate.start()
        eventually(lambda: not gate.reviewer.list(states=["approved", "consumed"]))
        files = SimpleNamespace(received=[Received("", [], file.read_bytes()) for file in tmp_path.glob("new/*")])
        judge(gate, files, files, grants)


def test_sigterm_lets_the_email_in_hand_finish(smtp):
    with BreakingRelay(smtp) as relay, LocalGate(mail=relay.url) as gate:
        relay.arm("accepted", lambda: gate.process.terminate() or time.sleep(1))
        grant = approved(gate, send=True)
        assert gate.process.wait(30) == 0
        gate.start()
        assert (gate.agent.get(grant.id).state, len(smtp.received)) == (State.SENT, 1)
