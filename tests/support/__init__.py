"""What many tests need."""

import json
import os
import shutil
import time
import uuid
from pathlib import Path
from tempfile import TemporaryFile

import pytest

from sendlatch import Denied, compose
from sendlatch.v1.audit_pb2 import ListEventsRequest
from sendlatch.v1.gate_pb2 import BatchRequest
from tests.support import forked

ROOT = Path(__file__).parents[2]
#: `tests.support.tiers` sets it.
in_quick_test = False


def _only_if_slow(what):
    assert not in_quick_test, f"A test that needs {what} must be marked slow: `make test` needs only Python."


def need(present, what):
    """A newcomer's machine may lack a service. CI's may not."""
    _only_if_slow(what)
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return present


def program(name):
    return need(shutil.which(name, path=f"{ROOT}/.tools/programs/bin:{os.environ['PATH']}:/usr/sbin"), name)


def corpus():
    _only_if_slow("the corpus")
    return Path(os.environ.get("SENDLATCH_CORPUS") or pytest.skip("needs SENDLATCH_CORPUS"))


def email(**fields):
    """An ordinary email that no other test has requested."""
    usual = {"sender": "Bot <bot@acme.example>", "to": "team@acme.example", "subject": "Week 1", "text": "All green."}
    return compose(**usual | {"task": uuid.uuid4().hex} | fields)


def approved(gate, action=None, ttl=None, **options):
    grant = gate.agent.request(action or email(), **options)
    gate.reviewer.approve(grant.id, grant.fingerprint, ttl)
    return grant


def approved_together(gate, actions):
    """For the mailer, which hears of them all at once."""
    grants = [one.grant for one in batch(gate.agent, "request", [{"action": one, "send": True} for one in actions])]
    batch(gate.reviewer, "approve", [{"shown": {"grant_id": g.id, "fingerprint": g.fingerprint}} for g in grants])
    return grants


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


def cli(*arguments, gate=None, role="reviewer", status=0, input="", timeout=200, **options):
    """Runs `sendlatch`, and gives what it printed: its output, and after a failure its errors too."""
    options.setdefault("env", environment(gate, role) if gate else None)
    with TemporaryFile("w+") as stdin, TemporaryFile("w+") as stdout, TemporaryFile("w+") as stderr:
        stdin.write(input)
        stdin.seek(0)
        command = [*forked.COMMAND, *map(str, arguments)]
        process = forked.launch(command, stdin=stdin, stdout=stdout, stderr=stderr, **options)
        try:
            process.wait(timeout)
        finally:
            if process.poll() is None:
                process.kill()
        stdout.seek(0)
        stderr.seek(0)
        output, errors = stdout.read(), stderr.read()
    assert process.returncode == status and "Traceback" not in errors, output + errors
    return output + errors if status else output


def memory(pid, measure="VmRSS"):
    """In MiB."""
    status = Path(f"/proc/{pid}/status")
    need(status.exists(), "Linux")
    return int(status.read_text().split(f"{measure}:")[1].split()[0]) / 1024
