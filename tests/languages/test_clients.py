"""The Go, TypeScript and Java clients, against a real sidecar."""

import json
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
from google.protobuf.json_format import MessageToJson, ParseDict

from sendlatch import Attachment, EmailAction
from sendlatch.testing import LocalGate, free_port
from tests.support import ROOT, approved, email, environment, eventually, state
from tests.support.reading import as_approved, as_received
from tests.support.tls import write_certificates


@pytest.fixture(params=["go", "typescript"])
def language(request):
    """Its folder, the command for its own tests, and its example adapter."""
    tests = {"go": ["go", "test", "-count=1", "."], "typescript": ["node", "--test", "dist/test/client.test.js"]}
    return ROOT / "client" / request.param, tests[request.param], request.getfixturevalue(request.param)["adapter"]


@pytest.mark.parametrize("name", ["go", "typescript", "java"])
def test_the_example_agent_hears_that_a_reviewers_edit_was_sent(gate, smtp, request, name):
    command = request.getfixturevalue(name)["agent"]
    with subprocess.Popen(command, env=environment(gate, "agent"), stdout=subprocess.PIPE, text=True) as agent:
        try:
            (grant,) = eventually(lambda: gate.reviewer.list(task="weekly-summary", states=["pending"]), 60)
            grant.action.text = "Mostly green."
            gate.reviewer.approve(grant.id, grant.fingerprint, edited=grant.action)
            assert "SENT" in agent.communicate(timeout=60)[0].split()[0]
        finally:
            agent.kill()
    assert [mail.message.get_content().strip() for mail in smtp.received] == ["Mostly green."]


def test_the_page_shows_the_typescript_example_as_it_runs():
    example = (ROOT / "client/typescript/example/agent.ts").read_text().partition("\n")[2]
    assert example.replace("../src/index.js", "sendlatch") in (ROOT / "docs/other-languages.md").read_text()


def test_its_own_suite_reproduces_the_vectors_and_refuses_a_field_from_the_future(gate, language):
    folder, tests, _ = language
    plain = json.loads((ROOT / "proto/vectors.json").read_text())["vectors"][1]
    grant = approved(gate, ParseDict(plain["action"], EmailAction()), key=folder.name)
    subprocess.run(tests, cwd=folder, env=environment(gate, "adapter") | {"SENDLATCH_TEST_GRANT": grant.id}, check=True)
    assert state(gate, grant) == "SENT"


def test_its_example_is_denied_a_changed_email_and_delivers_the_approved_one_once(gate, smtp, language):
    def run(grant, action):
        command = [*language[2], f"127.0.0.1:{smtp.port}", grant.id]
        done = subprocess.run(
            command, input=MessageToJson(action), env=environment(gate, "adapter"), capture_output=True, text=True
        )
        return done.stdout + done.stderr

    action = email(
        subject="Grüße",
        text=".\n5 €",
        bcc="jörg@x.example",
        attachments=Attachment(filename="big", content=bytes(5_000_000)),
    )
    grant = approved(gate, action)
    assert "CHANGED" in run(grant, email(task=action.task)) and smtp.received == []
    assert "SENT" in run(grant, action)
    assert "USED" in run(grant, action)
    assert [as_received(mail) for mail in smtp.received] == [as_approved(action)]

    smtp.replies["gone@x.example"] = ["552 5.2.2 Mailbox full"]
    partly = approved(gate, email(cc="gone@x.example"))
    assert "FAILED" in run(partly, partly.action) and len(smtp.received) == 1


def test_it_speaks_mutual_tls(smtp, language, tmp_path, monkeypatch):
    target = f"127.0.0.1:{free_port()}"
    for variable, name in {"CA": "ca", "CERT": "client", "KEY": "client-key"}.items():
        monkeypatch.setenv(f"SENDLATCH_TLS_{variable}", str(tmp_path / name))
    with LocalGate(config=write_certificates(tmp_path, mutual=True), env={"SENDLATCH_LISTEN": target}) as gate:
        gate.target = target
        grant = gate.client(gate.tokens["reviewer"]).approve_action(email(actor="agent"))
        command = [*language[2], f"127.0.0.1:{smtp.port}", grant.id]
        subprocess.run(
            command, input=MessageToJson(grant.action), env=environment(gate, "adapter"), text=True, check=True
        )
    assert len(smtp.received) == 1


def test_it_reports_through_busy_answers_that_outlast_its_timeout(gate, smtp, language):
    class Busy(grpc.GenericRpcHandler):
        """Passes calls on to the sidecar, but is busy for the first Consume and for 12 seconds of Reports."""

        def service(self, details):
            def answer(message, context):
                first = began.setdefault(details.method, now := time.monotonic())
                if now - first <= (12 if details.method.endswith("Report") else 0):
                    context.set_trailing_metadata([("sendlatch-reason", "BUSY")])
                    context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "Busy")
                token = [item for item in details.invocation_metadata if item.key == "authorization"]
                return sidecar.unary_unary(details.method)(message, metadata=token)

            return grpc.unary_unary_rpc_method_handler(answer)

    began, grant, server = {}, approved(gate), grpc.server(ThreadPoolExecutor(2), [Busy()])
    env = environment(gate, "adapter") | {"SENDLATCH_TARGET": f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"}
    with grpc.insecure_channel(gate.target) as sidecar:
        server.start()
        command = [*language[2], f"127.0.0.1:{smtp.port}", grant.id]
        subprocess.run(command, input=MessageToJson(grant.action), env=env, text=True, timeout=100, check=False)
        server.stop(0)
    assert state(gate, grant) == "SENT" and len(smtp.received) == 1


def test_its_watch_fails_once_the_sidecar_stops_answering(language):
    folder, tests, _ = language
    with LocalGate() as gate:
        env = environment(gate, "adapter") | {"SENDLATCH_TEST_PID": str(gate.process.pid)}
        try:
            subprocess.run(tests, cwd=folder, env=env, timeout=200, check=True)
            assert "T (stopped)" in Path(f"/proc/{gate.process.pid}/status").read_text()
        finally:
            gate.process.send_signal(signal.SIGCONT)
