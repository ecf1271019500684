"""What many tests need."""

import json
import os
import shutil
import subprocess
import sys
import time
import uuid
from pathlib import Path

import pytest

from sendlatch import Denied, compose
from sendlatch.v1.audit_pb2 import ListEventsRequest
from sendlatch.v1.gate_pb2 import BatchRequest

ROOT = Path(__file__).parents[2]


def need(present, what):
    """A newcomer's machine may lack a service. CI's may not."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return present


def program(name):
    return need(shutil.which(name, path=f"{ROOT}/.tools/programs/bin:{os.environ['PATH']}:/usr/sbin"), name)


def corpus():
    return Path(os.environ.get("SENDLATCH_CORPUS") or pytest.skip("needs SENDLATCH_CORPUS"))


def email(**fields):
    """An ordinary email that no other test has requested."""
    usual = {"sender": "Bot <bot@acme.example>", "to": "team@acme.example", "subject": "Week 1", "text": "All green."}
    return compose(**usual | {"task": uuid.uuid4().hex} | fields)


def approved(gate, action=None, ttl=None, **options):
    grant = gate.agent.request(action or email(), **options)
    gate.reviewer.approve(grant.id, grant.fingerprint, ttl)
    return grant


def denial(client, grant, candidate=None, **options):
    with pytest.raises(Denied) as caught:
        client.consume(grant.id, candidate or grant.fingerprint, **options)
    return caught.value.reason.name


def state(gate, grant):
    return gate.reviewer.get(grant.id).state.name


def events(client, grant_id=""):
    request, found = ListEventsRequest(grant_id=grant_id, page_size=5000), []
    while True:
        page = client.call(request)
        found += map(json.loads, page.events)
        if not page.next_after:
            return found
        request.after = page.next_after


def batch(client, call, items, size=500):
    items = [{call: item} for item in items]
    replies = (client.call(BatchRequest(items=items[at : at + size])) for at in range(0, len(items), size))
    results = [item for reply in replies for item in reply.items]
    assert not [item.error for item in results if item.HasField("error")]
    return [getattr(item, call) for item in results]


def eventually(condition, seconds=30):
    give_up = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < give_up, "it did not happen in time"
        time.sleep(0.02)
    return result


def environment(gate, role):
    return os.environ | {"SENDLATCH_TARGET": gate.target, "SENDLATCH_TOKEN": gate.tokens.get(role, role)}


def cli(*arguments, gate=None, role="reviewer", status=0, **options):
    """Runs `sendlatch`, and gives what it printed: its output, and after a failure its errors too."""
    options = {"env": environment(gate, role) if gate else None, "input": "", "timeout": 200} | options
    done = subprocess.run(
        [sys.executable, "-m", "sendlatch_sidecar", *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert done.returncode == status and "Traceback" not in done.stderr, done.stdout + done.stderr
    return done.stdout + done.stderr * bool(status)


def memory(pid, measure="VmRSS"):
    """In MiB."""
    status = Path(f"/proc/{pid}/status")
    need(status.exists(), "Linux")
    return int(status.read_text().split(f"{measure}:")[1].split()[0]) / 1024
