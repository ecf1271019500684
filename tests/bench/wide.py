"""`make bench ARGS=--wide`: every interface on both stores, at a usual size and at ten times it."""

import asyncio
import json
import os
import shutil
import subprocess
import time
from contextlib import ExitStack
from functools import partial

from sendlatch import AsyncClient, Attachment, State, from_eml
from sendlatch.adapter import EmailAdapter, render
from sendlatch.integrations.tool import EmailTool
from sendlatch.v1 import audit_pb2, gate_pb2
from tests.bench.lives import BODY, email
from tests.bench.probes import milliseconds, signed_in
from tests.bench.servers import HERE, of, sidecar
from tests.support import ROOT, approved, batch, cli, environment
from tests.support.resend import API_KEY, FakeResend
from tests.support.smtp import ScriptedSmtp

ROW = '<tr><td style="color:#333"><a href="https://shop.example/item/{0}">Item {0}</a> is back in stock.</td></tr>\n'
SHAPES = {
    "text": (lambda n: {"text": BODY * n}, 1),
    "HTML rows": (lambda n: {"text": "", "html": f"<table>{''.join(map(ROW.format, range(n)))}</table>"}, 700),
    "recipients": (lambda n: {"to": [f"Person {i} <{os.urandom(5).hex()}@d{i % 50}.example>" for i in range(n)]}, 100),
    "attachments": (
        lambda n: {"attachments": [Attachment(filename=f"{i}.pdf", content=os.urandom(100_000)) for i in range(n)]},
        10,
    ),
}


def by_size(gate, http, transports, fields):
    """Each step that handles a whole email."""
    found = {"compose": milliseconds(lambda: email(**fields))}
    made = []
    found["request"] = milliseconds(lambda: made.append(gate.agent.request(email(**fields)))) - found["compose"]
    (grant,) = made
    found["get"] = milliseconds(lambda: gate.reviewer.get(grant.id))
    for page in ("", "/preview", "/edit"):
        found[f"page{page}"] = milliseconds(lambda page=page: http.get(f"/grants/{grant.id}{page}").raise_for_status())
    found["show"] = milliseconds(lambda: cli("show", grant.id, gate=gate))
    edit = email(**fields)
    found["edit"] = milliseconds(lambda: made.append(gate.reviewer.approve(grant.id, grant.fingerprint, edited=edit)))
    found["consume"] = milliseconds(lambda: made.append(gate.adapter.consume(made[1].id, edit)))
    found["report"] = milliseconds(lambda: gate.adapter.report(made[2], "accepted"))
    found["render"] = milliseconds(lambda: made.append(render(edit, made[2].message_id, made[2].date)))
    found["from_eml"] = milliseconds(lambda: from_eml(made[3].mime))
    for name, adapter in transports.items():
        if name != "resend" or len(edit.to) <= 50:
            ready = approved(gate, email(**fields))
            found[name] = milliseconds(
                lambda adapter=adapter, ready=ready: made.append(adapter.send(ready.id, ready.action))
            )
            assert made[-1].state is State.SENT, made[-1].reason
    return found


def by_count(gate, http, count):
    """Each step that handles many grants."""
    task = f"campaign-{count}"
    found = {}
    drafts = [{"action": email(task=task, text=f"Dear {n}, {BODY}")} for n in range(count)]
    found["batch request"] = milliseconds(lambda: batch(gate.agent, "request", drafts))
    found["list"] = milliseconds(lambda: gate.reviewer.list(task=task))
    found["inbox"] = milliseconds(lambda: http.get("/").raise_for_status())
    found["task page"] = milliseconds(lambda: http.get(f"/task?task={task}").raise_for_status())
    found["review"] = milliseconds(lambda: cli("review", "--task", task, gate=gate, input="s\n"))

    async def waiters(grants):
        async with AsyncClient(gate.target, gate.tokens["agent"]) as agent:
            waiting = asyncio.gather(*(agent.wait(grant.id) for grant in grants))
            await asyncio.sleep(1 + count / 400)
            shown = [{"shown": {"grant_id": grant.id, "fingerprint": grant.fingerprint}} for grant in grants]
            started = time.perf_counter()
            await asyncio.to_thread(batch, gate.reviewer, "approve", shown)
            assert {grant.state for grant in await waiting} == {State.APPROVED}
            return (time.perf_counter() - started) * 1000

    found["wake all waiters"] = asyncio.run(waiters(gate.reviewer.list(task=task)))
    found["revoke all"] = milliseconds(lambda: gate.reviewer.revoke_all(task=task))
    return found


#: For the words that seed.py plants.
SEARCHES = {
    "common": {"search": "all green this week"},
    "rare": {"search": "order77x"},
    "miss": {"search": "no such words"},
    "short": {"search": "g"},
    "address": {"search": "Bot <user77@customer.example>"},
    "old": {"search": "earliest"},
    "never_together": {"search": "parity0 parity1"},
    "state": {"search": "green", "states": ["sent"]},
    "rare_state": {"search": "green", "states": ["failed"]},
    "actor": {"search": "green", "actor": "newcomer"},
}


def reads(gate):
    """Reads that could grow with the store."""
    grant, list_ = approved(gate, email()), gate.reviewer.list
    return {
        "list_ms": milliseconds(lambda: list_(limit=100)),
        "list_task_ms": milliseconds(lambda: list_(task="task-0", limit=100)[99]),
        "list_actor_ms": milliseconds(lambda: list_(actor="newcomer", limit=100)),
        **{
            f"search_{name}_ms": milliseconds(lambda asked=asked: list_(**asked, limit=100))
            for name, asked in SEARCHES.items()
        },
        "history_ms": milliseconds(lambda: gate.reviewer.call(audit_pb2.ListEventsRequest(grant_id=grant.id))),
        "receipt_ms": milliseconds(lambda: gate.reviewer.call(audit_pb2.GetReceiptRequest(grant_id=grant.id))),
    }


def calls(gate):
    """One RPC of each kind at a time, through both Python clients."""
    loop, found = asyncio.new_event_loop(), {}
    others = {role: AsyncClient(gate.target, token) for role, token in gate.tokens.items()}
    styles = {
        "sync": lambda role, request: getattr(gate, role).call(request),
        "async": lambda role, request: loop.run_until_complete(others[role].call(request)),
    }
    for style, call in styles.items():
        took = {}

        def timed(role, request, call=call, took=took):
            started = time.perf_counter()
            response = call(role, request)
            took.setdefault(type(request).__name__[:-7], []).append((time.perf_counter() - started) * 1000)
            return response

        for _ in range(41):
            grant, other = (timed("agent", gate_pb2.RequestRequest(action=email())).grant for _ in range(2))
            about = {"grant_id": grant.id, "fingerprint": grant.fingerprint}
            timed("reviewer", gate_pb2.RejectRequest(grant_id=other.id))
            timed("reviewer", gate_pb2.GetRequest(grant_id=grant.id))
            timed("reviewer", gate_pb2.ListRequest(page_size=20))
            timed("reviewer", gate_pb2.ApproveRequest(shown=about))
            token = timed("adapter", gate_pb2.ConsumeRequest(**about)).claim.token
            timed("adapter", gate_pb2.ReportRequest(grant_id=grant.id, token=token, outcome="OUTCOME_UNCERTAIN"))
            timed("reviewer", gate_pb2.ResolveRequest(grant_id=grant.id, claim=1, resolution="RESOLUTION_SEND_AGAIN"))
            assert timed("agent", gate_pb2.RevokeRequest(grant_id=grant.id)).count == 1
        found |= {f"{name}, {style}": sorted(times)[len(times) // 2] for name, times in took.items()}
    for client in others.values():
        loop.run_until_complete(client.close())
    return found


def commands(gate, folder):
    grant, config, examples = approved(gate, email()), ("--config", gate.config), ROOT / "docs/examples"
    lines = [
        ("--help",),
        ("health",),
        ("list",),
        ("revoke", grant.id),
        ("login-link",),
        ("token", "list", *config),
        ("mail", "test", *config, "--mail", f"maildir:{folder}/mail"),
        ("policy", "test", examples / "policy-cases.toml", "--policy", examples / "policy.toml"),
        ("audit", "receipt", grant.id),
        ("audit", "export", "-o", gate.folder / "export"),
        ("audit", "verify", gate.folder / "export", "--key", gate.folder / "signing.pub"),
    ]
    found = {
        " ".join(word for word in map(str, line[:2]) if word != grant.id): milliseconds(
            partial(cli, *line, gate=gate), 3
        )
        for line in lines
    }
    return found | {
        "request": milliseconds(partial(cli, "request", examples / "hello.eml", gate=gate, role="agent"), 3)
    }


def bindings(gate, bench):
    tool = EmailTool(sender="bot@acme.example", client=gate.agent)
    found = {
        "agent tool": milliseconds(
            lambda: tool.send("", {"to": "a@x.example", "subject": os.urandom(8).hex(), "body": BODY}), 21
        )
    }
    if bench.load:
        found["whole life, Go"] = bench.load("life", of(gate), callers=1, calls=200)["p50_ms"]
    if shutil.which("node") and (ROOT / "client/typescript/dist").exists():
        command = ["node", HERE / "life.mjs", gate.tokens["reviewer"], gate.tokens["adapter"]]
        found["whole life, TypeScript"] = float(subprocess.check_output(command, env=environment(gate, "agent")))
    return found


def main(bench, as_json):
    tables = {}
    with ExitStack() as stack:
        smtp, resend = stack.enter_context(ScriptedSmtp()), stack.enter_context(FakeResend())
        for store, url in (("SQLite", f"sqlite:{bench.folder}/wide.db"), ("PostgreSQL", bench.postgres(stack))):
            if not url:
                continue
            gate = stack.enter_context(sidecar(store=url, web=True, mail=smtp.url))
            http = stack.enter_context(signed_in(gate))
            urls = {"smtp": smtp.url, "maildir": f"maildir:{bench.folder}/mail", "resend": resend.url}
            transports = {
                name: stack.enter_context(EmailAdapter(gate.adapter, to, password=API_KEY)) for name, to in urls.items()
            }
            by_size(gate, http, transports, {})  # Loads what is loaded at first use.
            for shape, (fields, usual) in SHAPES.items():
                for size in (usual, usual * 10):
                    tables[f"{store}, {shape} x{size}"] = by_size(gate, http, transports, fields(size))
            for count in (100, 1000):
                tables[f"{store}, {count} grants"] = by_count(gate, http, count)
            tables[f"{store}, RPCs"] = calls(gate)
            tables[f"{store}, commands"] = commands(gate, bench.folder)
            tables[f"{store}, bindings"] = bindings(gate, bench)
    if as_json:
        print(json.dumps(tables, indent=2))
    else:
        for title, figures in tables.items():
            print(f"{title} (ms):", "; ".join(f"{name} {value:.1f}" for name, value in figures.items()))
