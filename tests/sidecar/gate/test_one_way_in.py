"""Every part of a running sidecar writes through the committer, and every front end calls through the gate."""

import hashlib
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
from prometheus_client.parser import text_string_to_metric_families

from sendlatch.testing import LocalGate, free_port
from sendlatch_sidecar.core.commands import Request
from sendlatch_sidecar.core.terms import Limits, Times
from sendlatch_sidecar.runtime.clock import ClockWatch
from sendlatch_sidecar.runtime.transaction import transact
from sendlatch_sidecar.store import open_store
from sendlatch_sidecar.store.interface import RESTORED
from tests.support import email, events, eventually, state
from tests.support.clock import ClockedGate
from tests.support.inprocess import record_transactions
from tests.support.rules import AGENT, TENANT, draft
from tests.support.smtp import Served


class Hook(Served, ThreadingHTTPServer):
    called = False


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response_only(200)
        self.end_headers()
        self.server.called = True


def test_every_write_comes_from_the_committers_thread(tmp_path, smtp, monkeypatch):
    url, page, text = f"sqlite:{tmp_path}/store.db", f"127.0.0.1:{free_port()}", "All green.\n" * 30_000
    restored = draft()
    with closing(open_store(url)) as copy:
        transact(copy, [Request(AGENT, TENANT, "", restored)], Times(), Limits(), ClockWatch())
        copy.put_note(RESTORED, "a copy", 10**12)
    monkeypatch.setenv("SENDLATCH_RETENTION", "1s")
    monkeypatch.setenv("SENDLATCH_WEB", page)
    with Hook(("127.0.0.1", 0), Handler) as hook:
        extra = f"""
            [tenants.default]
            mail = {{ url = "{smtp.url}" }}
            notify = [{{ format = "slack", url = "http://127.0.0.1:{hook.server_port}/", gather = "10ms" }}]
        """
        gate = ClockedGate(url, extra=extra)
        store, writers = gate.clock, record_transactions(gate.clock.store)
        with gate:
            assert events(gate.reviewer, restored.record.id)[-1]["kind"] == "recovered"
            signed_in = httpx.post(f"http://{page}/login", data={"token": gate.tokens["reviewer"]}, trust_env=False)
            assert signed_in.cookies

            smtp.replies["DATA"] = ["550 5.4.5 Daily user sending limit exceeded"]
            paused = gate.agent.request(email(), send=True)
            gate.reviewer.approve(paused.id, paused.fingerprint, possibly_sent=True)
            eventually(lambda: store.note("pauses:default"))
            gate.reviewer.revoke(paused.id)

            large, blob = gate.agent.request(email(text=text)), hashlib.sha256(text.encode()).hexdigest()
            assert store.blob("default", blob)
            eventually(lambda: hook.called)
            store.advance(100 * 3600)
            assert state(gate, large) == "EXPIRED"
            store.advance(2)
            eventually(lambda: store.blob("default", blob) is None)
    assert [thread.name for thread in set(writers)] == ["committer"]


def test_the_pages_calls_are_measured_as_those_over_grpc_are():
    address = f"127.0.0.1:{free_port()}"
    with LocalGate(web=True, env={"SENDLATCH_METRICS": address}) as gate, httpx.Client(trust_env=False) as http:
        grant = gate.agent.request(email())
        http.post(f"{gate.url}/login", data={"token": gate.tokens["reviewer"]})
        assert [http.get(f"{gate.url}/grants/{one}").status_code for one in (grant.id, "missing")] == [200, 404]
        families = text_string_to_metric_families(http.get(f"http://{address}/metrics").text)
    found = {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}
    for method, result in [("Request", "OK"), ("Show", "OK"), ("Show", "NOT_FOUND")]:
        assert found["sendlatch_calls_total", method, result] == 1
    assert [found["sendlatch_call_seconds_count", method] for method in ("Request", "Show")] == [1, 2]
