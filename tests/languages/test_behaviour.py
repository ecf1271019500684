"""Runs the table in behaviour.toml on each client, through a small driver in its language."""

import json
import re
import signal as signals
import subprocess
import tomllib
import uuid
from datetime import date, timedelta
from pathlib import Path

import pytest

from tests.languages.relay import Relay
from tests.support import cli, eventually

TABLE = tomllib.loads(Path(__file__).with_name("behaviour.toml").read_text())
EMAIL = {"sender": "Bot <bot@acme.example>", "to": ["team@acme.example"], "subject": "Week 1", "text": "All green."}


class Driver(subprocess.Popen):
    owes_reply = False

    def say(self, do, **arguments):
        assert not self.owes_reply, "an earlier case failed in the middle of a wait"
        self.owes_reply = True
        print(json.dumps({"do": do} | arguments), file=self.stdin, flush=True)

    def hear(self):
        reply, self.owes_reply = json.loads(self.stdout.readline()), False
        return reply

    def ask(self, do, **arguments):
        self.say(do, **arguments)
        return self.hear()


@pytest.fixture(scope="module")
def relay(gate):
    path = gate.folder / "gate.sock"
    (gate.folder / "run").mkdir()
    (gate.folder / "run/a 100%41 #1?").symlink_to(path)
    with Relay(path, gate.target.removeprefix("unix:")) as running:
        yield running


@pytest.fixture(scope="module", params=["python", "go", "typescript"])
def driver(request, gate):
    command = request.getfixturevalue(request.param)["driver"]
    with Driver(command, cwd=gate.folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as running:
        yield running
        running.kill()


class Scene:
    """The steps of a case. Those of the client give its reply; the others act on the latest grant."""

    def __init__(self, gate, smtp, relay, driver):
        self.gate, self.smtp, self.relay, self.driver = gate, smtp, relay, driver
        self.task, self.token_file = uuid.uuid4().hex, gate.folder / "agent-token"
        self.latest, self.named = None, {}
        self.write_token("{token}")
        assert self.connect() == {}

    def play(self, do, name=None, same=None, about=None, gives=None, **arguments):
        reply = getattr(self, do)(**arguments)
        if reply is None:
            return
        gives = gives or {}
        if "error" in reply:
            assert gives.keys() & {"error", "says"}, reply
            assert gives.get("says", "") in reply["error"] and gives.get("error") in (None, reply.get("reason")), reply
            assert not about or reply["about"] == self.named[about]
        elif "grant" in reply:
            grant = self.latest = reply["grant"]
            self.named[name] = grant["id"]
            seen = {"changesRequested": False, "duplicate": reply.get("duplicate")} | grant
            seen |= {"state": grant["state"].removeprefix("STATE_"), "text": grant["action"]["text"]}
            assert {field: seen.get(field) for field in gives} == {f: self.named.get(v, v) for f, v in gives.items()}
            assert not same or grant["id"] == self.named[same]
        else:
            assert not gives, reply

    def connect(self, target="unix:{folder}/gate.sock", timeout=20):
        env = {"SENDLATCH_TARGET": target.format(folder=self.gate.folder), "SENDLATCH_TOKEN_FILE": str(self.token_file)}
        return self.driver.ask("connect", env=env, timeout=timeout)

    def request(self, email=(), context=(), **options):
        if "key" in options:
            options["key"] += self.task
        if "sendAt" in options:
            options["sendAt"] = (date.today() + timedelta(days=options["sendAt"])).isoformat() + "T09:00:00+01:00"
        if "revises" in options:
            options["revises"] = self.latest["id"]
        email = EMAIL | {"task": self.task} | dict(email)
        reply = self.driver.ask("request", email=email, options=options, context=context)
        assert self.relay.lose is None, "no reply was lost"
        return reply

    def wait(self, grant=None, **options):
        return self.driver.ask("wait", grant=self.named.get(grant, grant) if grant else self.latest["id"], **options)

    def start_wait(self):
        self.relay.replies.clear()
        self.driver.say("wait", grant=self.latest["id"])
        self._until_the_client_has_seen_it(2)  # Once by Get, and once as its watch begins.

    def end_wait(self):
        return self.driver.hear()

    def approve(self, text=None):
        grant = self.gate.reviewer.get(self.latest["id"])
        grant.action.text = text or grant.action.text
        self.gate.reviewer.approve(grant.id, grant.fingerprint, edited=grant.action if text else None)

    def reject(self, reason):
        self.gate.reviewer.reject(self.latest["id"], reason)

    def request_changes(self, feedback):
        self.gate.reviewer.request_changes(self.latest["id"], feedback)

    def count(self, grants, delivered=0):
        assert (len(self.gate.reviewer.list(task=self.task)), len(self.smtp.received)) == (grants, delivered)

    def lose_next_reply(self):
        self.relay.lose = self.task.encode()

    def restart(self, signal):
        self.gate.stop(signals.Signals[signal])
        self.relay.replies.clear()
        self.gate.start()
        self._until_the_client_has_seen_it(1)

    def write_token(self, text):
        self.token_file.write_text(text.format(token=self.gate.tokens["agent"]))

    def new_token(self):
        self.write_token(self.gate.add_token(f"a{self.task}", "agent"))

    def remove_oldest_token(self):
        rows = [row for row in cli("token", "list", "--config", self.gate.config).splitlines() if self.task in row]
        reloads = self.gate.log.count("principals reloaded")
        cli("token", "remove", f"a{self.task}", rows[0].split()[3], "--config", self.gate.config)
        eventually(lambda: self.gate.log.count("principals reloaded") > reloads)

    def _until_the_client_has_seen_it(self, times):
        eventually(lambda: self.relay.replies.count(self.latest["fingerprint"].encode()) >= times)


@pytest.mark.parametrize("row", TABLE["addresses"], ids=lambda row: " ".join(row["typed"]))
def test_addresses_are_read_as_people_type_them(driver, row):
    reply = driver.ask("compose", email=EMAIL | {"to": row["typed"]})
    if "error" in row:
        assert re.search(row["error"], reply.get("error", "")), reply
    else:
        assert "error" not in reply, reply
        assert [[box.get("name", ""), box["address"]] for box in reply["action"]["to"]] == row["gives"]


@pytest.mark.parametrize("case", TABLE["case"], ids=lambda case: case["name"])
def test_every_client_behaves_alike(gate, smtp, relay, driver, case):
    scene = Scene(gate, smtp, relay, driver)
    for step in case["steps"]:
        scene.play(**step)
