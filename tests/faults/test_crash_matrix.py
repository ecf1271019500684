"""SIGKILL and dropped connections at every step from before Consume to after Report, counted at the server."""

import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress

import pytest

from sendlatch import Denied, State
from sendlatch.adapter import EmailAdapter
from sendlatch.testing import LocalGate
from tests.faults import sender
from tests.support import approved, email, environment, eventually
from tests.support.resend import API_KEY, FakeResend
from tests.support.smtp import BreakingRelay

SETTINGS = {"config": '[times]\nlease = "4s"\nretry = "50ms"', "env": {"SENDLATCH_MAIL_PASSWORD": API_KEY}}


@pytest.fixture(params=["smtp", "resend"])
def server(request, smtp):
    with BreakingRelay(smtp) if request.param == "smtp" else FakeResend() as server:
        yield server


def judge(gate, server, smtp, grants):
    after = {step: gate.reviewer.get(grant.id) for step, grant in grants.items()}
    if isinstance(server, FakeResend):
        arrived = Counter(email["headers"]["Message-ID"] for email in server.sent)
        assert {step: (g.state.name, arrived[g.message_id]) for step, g in after.items()} == dict.fromkeys(
            after, ("SENT", 1)
        )
        return
    arrived = Counter(mail.message["Message-ID"] for mail in smtp.received)
    assert arrived.keys() <= {grant.message_id for grant in after.values()}
    for step, grant in after.items():
        assert (grant.state.name, arrived[grant.message_id]) in {("SENT", 1), ("UNCERTAIN", 0), ("UNCERTAIN", 1)}, step
        assert grant.reason


@pytest.mark.parametrize("victim", ["sender", "sidecar", "connection"])
def test_an_adapter_never_sends_twice(server, smtp, victim):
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
            command = [sys.executable, sender.__file__, server.url, grant.id, grant.fingerprint]
            running.append(subprocess.Popen(command, env=environment(gate, "adapter") | SETTINGS["env"] | plan))
            if victim == "sidecar":
                assert gate.process.wait(30) == -signal.SIGKILL
                gate.start()
            running[-1].wait(60)
            assert step in sender.STEPS or server.armed is None
            assert victim != "sender" or step == "replied" or running[-1].returncode == -signal.SIGKILL

        # As a framework would, run every send again: at once, and after the leases have ended.
        with EmailAdapter(gate.adapter, server.url, password=API_KEY) as adapter:
            for _ in range(2):
                time.sleep(0.2)
                for grant in grants.values():
                    with suppress(Denied):
                        adapter.send(grant.id, grant.action)
                eventually(lambda: not gate.reviewer.list(states=["consumed"]))
        judge(gate, server, smtp, grants)
        if victim == "connection" and isinstance(server, BreakingRelay):
            doubtful = {step for step, grant in grants.items() if gate.agent.get(grant.id).state is State.UNCERTAIN}
            assert doubtful - {"body"} == {"dot", "accepted"}  # A short body leaves with its dot close behind.


@pytest.mark.parametrize("victim", ["sidecar", "connection"])
def test_the_mailer_never_sends_twice(server, smtp, victim):
    with LocalGate(mail=server.url, **SETTINGS) as gate:
        grants = {}
        for step in server.STEPS:
            gate.stop()  # So that each email starts with a new connection.
            gate.start()
            grants[step] = grant = gate.agent.request(email(), send=True)
            server.arm(step, (lambda: gate.process.kill() or True) if victim == "sidecar" else lambda: True)
            gate.reviewer.approve(grant.id, grant.fingerprint)
            eventually(lambda: server.armed is None)
            if victim == "sidecar":
                assert gate.process.wait(30) == -signal.SIGKILL
                gate.start()
            eventually(lambda: not gate.reviewer.list(states=["approved"]))
        unsettled = ["approved", "consumed", *["uncertain"] * isinstance(server, FakeResend)]
        eventually(lambda: not gate.reviewer.list(states=unsettled))
        judge(gate, server, smtp, grants)


def test_sigterm_lets_the_email_in_hand_finish(smtp):
    with BreakingRelay(smtp) as relay, LocalGate(mail=relay.url) as gate:
        relay.arm("accepted", lambda: gate.process.terminate() or time.sleep(1))
        grant = approved(gate, send=True)
        assert gate.process.wait(30) == 0
        gate.start()
        assert (gate.agent.get(grant.id).state, len(smtp.received)) == (State.SENT, 1)
