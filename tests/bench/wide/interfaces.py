"""The calls, commands and bindings that have no size."""

import asyncio
import os
import shutil
import subprocess

from sendlatch import AsyncClient
from sendlatch.integrations.tool import EmailTool
from sendlatch.v1 import gate_pb2
from tests.bench.lives import BODY, email
from tests.bench.servers import HERE, of, sidecar
from tests.bench.wide.meter import Meter
from tests.support import ROOT, approved, environment

_TIMES = 100


def _calls(meter, style, call):
    def each(role, requests):
        name = f"{type(requests[0]).__name__.removesuffix('Request')}, {style}"
        return meter(name, list, (call(role, request) for request in requests))

    def requested():
        return [one.grant for one in each("agent", [gate_pb2.RequestRequest(action=email()) for _ in range(_TIMES)])]

    each("reviewer", [gate_pb2.RejectRequest(grant_id=grant.id) for grant in requested()])
    shown = [{"grant_id": grant.id, "fingerprint": grant.fingerprint} for grant in requested()]
    ids = [one["grant_id"] for one in shown]
    each("reviewer", [gate_pb2.GetRequest(grant_id=one) for one in ids])
    each("reviewer", [gate_pb2.ListRequest(page_size=20)] * _TIMES)
    each("reviewer", [gate_pb2.ApproveRequest(shown=one) for one in shown])
    tokens = [answer.claim.token for answer in each("adapter", [gate_pb2.ConsumeRequest(**one) for one in shown])]
    claims = zip(ids, tokens, strict=True)
    each("adapter", [gate_pb2.ReportRequest(grant_id=a, token=b, outcome="OUTCOME_UNCERTAIN") for a, b in claims])
    again = {"claim": 1, "resolution": "RESOLUTION_SEND_AGAIN"}
    each("reviewer", [gate_pb2.ResolveRequest(grant_id=one, **again) for one in ids])
    assert all(answer.count == 1 for answer in each("agent", [gate_pb2.RevokeRequest(grant_id=one) for one in ids]))


def _both_clients(meter):
    gate = meter.gate
    _calls(meter, "sync", lambda role, request: getattr(gate, role).call(request))
    with asyncio.Runner() as runner:
        clients = {role: AsyncClient(gate.target, token) for role, token in gate.tokens.items()}
        _calls(meter, "async", lambda role, request: runner.get_loop().run_until_complete(clients[role].call(request)))
        for client in clients.values():
            runner.get_loop().run_until_complete(client.close())


def _commands(meter, folder):
    grant, config, examples = approved(meter.gate, email()), ("--config", meter.gate.config), ROOT / "docs/examples"
    for name, *arguments in [
        ("--help",),
        ("health",),
        ("list",),
        ("revoke", grant.id),
        ("login-link",),
        ("token list", *config),
        ("mail test", *config, "--mail", f"maildir:{folder}/mail"),
        ("policy test", examples / "policy-cases.toml", "--policy", examples / "policy.toml"),
        ("audit receipt", grant.id),
    ]:
        meter.command(name, *name.split(), *arguments)
    meter.command("request", "request", examples / "hello.eml", role="agent")


def _bindings(meter, bench):
    gate = meter.gate
    tool = EmailTool(sender="bot@acme.example", client=gate.agent)
    calls = ({"to": "a@x.example", "subject": os.urandom(8).hex(), "body": BODY} for _ in range(200))
    meter("agent tool", list, (tool.send("", arguments) for arguments in calls))
    if bench.load:
        meter("whole life, Go", bench.load, "life", of(gate), callers=1, calls=200)
    if shutil.which("node") and (ROOT / "client/typescript/dist").exists():
        command = ["node", HERE / "life.mjs", gate.tokens["reviewer"], gate.tokens["adapter"]]
        meter("whole life, TypeScript", subprocess.check_output, command, env=environment(gate, "agent"))


def measure(bench, stack, new_store):
    meter = stack.enter_context(Meter(stack.enter_context(sidecar(store=new_store(), web=True))))
    _both_clients(meter)
    yield "calls, one at a time", {_TIMES: meter.take()}
    _commands(meter, bench.folder)
    yield "commands", {1: meter.take()}
    _bindings(meter, bench)
    yield "emails from a binding", {200: meter.take()}
