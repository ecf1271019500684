"""When a mailbox pauses, when it does not, and how people hear of it."""

import asyncio
import json
import signal
import sqlite3
import threading
import time
from contextlib import ExitStack, closing
from itertools import count

import grpc
import httpx
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub

from sendlatch import State
from sendlatch.testing import LocalGate
from sendlatch_sidecar.workers.mailer import mailer
from tests.support import approved_together, cli, eventually, state
from tests.support.clock import ClockedGate
from tests.support.distant import DistantSmtp
from tests.support.mailbox_apis import FakeGmail, FakeGraph
from tests.support.mailboxes import ended, from_, mailbox, pauses, start
from tests.support.resend import API_KEY, FakeResend
from tests.support.webhooks import SECRET, Receiver

pytestmark = pytest.mark.slow
QUICK = '[times]\nretry = "50ms"\n[limits]\ntries = 2\n'


@pytest.fixture(scope="module")
def servers():
    with ExitStack() as stack:
        names = ("blocked", "varied", "poison", "spam", "lone", "down")
        yield {name: stack.enter_context(DistantSmtp()) for name in names}


@pytest.fixture(scope="module")
def gate(servers):
    with LocalGate(
        config=QUICK + "".join(mailbox(name, one.url) for name, one in servers.items()), web=True
    ) as running:
        yield running


def inbox(gate):
    with httpx.Client(base_url=gate.url, trust_env=False) as http:
        http.post("/login", data={"token": gate.tokens["reviewer"]})
        return http.get("/").text


def shown(gate, name):
    return f"{name} of tenant default has paused" in inbox(gate)


def is_well(gate, fault):
    with grpc.insecure_channel(gate.target) as channel:
        answer = HealthStub(channel).Check(HealthCheckRequest(service=f"sendlatch.{fault}"))
    return answer.status == answer.SERVING


def refusing(reply, to=""):
    return lambda step, mail, _: reply if step == "dot" and mail.recipients[0].startswith(to) else None


def test_an_unlisted_refusal_of_every_email_pauses_and_loses_none(gate, servers):
    (server := servers["blocked"]).script = refusing("554 5.7.0 Closed for stocktaking")
    grants = approved_together(gate, [from_("blocked", f"p{number}@x.example") for number in range(50)])
    eventually(lambda: len(pauses(gate, "blocked")) >= 2 and shown(gate, "blocked"))
    assert "Closed for stocktaking" in inbox(gate) and server.commands.count("DATA") < 12
    server.reset()
    assert {ended(gate, grant).state for grant in grants} == {State.SENT} and len(server.received) == 50
    eventually(lambda: not shown(gate, "blocked"))


def test_a_refusal_that_is_worded_anew_each_time_pauses_and_loses_none(gate, servers):
    tickets = ("X" * length for length in count(1))
    (server := servers["varied"]).script = lambda step, *_: f"554 Ticket {next(tickets)}" if step == "dot" else None
    grants = approved_together(gate, [from_("varied", f"p{number}@x.example") for number in range(20)])
    eventually(lambda: pauses(gate, "varied"))
    server.reset()
    assert {ended(gate, grant).state for grant in grants} == {State.SENT} and len(server.received) == 20


def test_one_email_that_draws_an_accounts_refusal_holds_up_no_other_and_fails(gate, servers):
    servers["poison"].script = refusing("421 4.3.0 Trouble", "bad")
    poison = start(gate, "poison", "bad@x.example")
    eventually(lambda: pauses(gate, "poison"))
    assert ended(gate, start(gate, "poison")).state is State.SENT
    assert ended(gate, poison).state is State.FAILED
    eventually(lambda: not shown(gate, "poison"))


def test_emails_that_only_looked_like_the_accounts_fault_fail_once_another_gets_through(gate, servers):
    servers["spam"].script = refusing("554 5.7.1 Spam", "spam")
    spam = approved_together(gate, [from_("spam", f"spam{number}@x.example") for number in range(3)])
    eventually(lambda: pauses(gate, "spam"))
    assert ended(gate, start(gate, "spam")).state is State.SENT
    assert {ended(gate, grant).state for grant in spam} == {State.FAILED}
    eventually(lambda: not shown(gate, "spam"))


def test_a_refusal_of_one_email_fails_it_without_a_second_try(gate, servers):
    servers["lone"].script = refusing("554 5.7.1 Spam")
    grant = ended(gate, start(gate, "lone"))
    assert (grant.state, grant.claim, pauses(gate, "lone")) == (State.FAILED, 1, [])


def test_a_pause_lasts_as_long_as_its_cause_with_nothing_to_send(gate, servers):
    (server := servers["down"]).script = lambda *_: "421 4.3.2 Down"
    grant = start(gate, "down")
    eventually(lambda: shown(gate, "down"))
    gate.reviewer.revoke(grant.id)
    seen = server.connections
    eventually(lambda: server.connections > seen)
    assert shown(gate, "down") and not pauses(gate, "down", "resumed")
    server.reset()
    eventually(lambda: not shown(gate, "down"))


def test_a_pause_is_notified_once_through_a_restart_and_ends_with_its_mailbox(tmp_path):
    (tmp_path / "secret").write_text(SECRET)
    with Receiver(tmp_path / "secret") as hook, Receiver(tmp_path / "secret") as slack, DistantSmtp() as server:

        def notices():
            bodies = (json.loads(body) for _, body in hook.posts)
            return [(body["type"], body["data"]["mailbox"]) for body in bodies if "mailbox" in body["data"]]

        server.script = lambda step, to, _: f"550 5.4.5 Too many, so not {to}" if step == "RCPT" else None
        table = mailbox("sales", server.url)
        with LocalGate(config=QUICK + hook.config() + slack.config("slack") + table, web=True) as gate:
            grant = start(gate, "sales", "ann@x.example")
            eventually(lambda: notices() and any(b"has paused" in body for _, body in slack.posts))
            (told,) = [data for data in hook.digests() if "mailbox" in data]
            assert told["tenant"] == "default" and "5.4.5" in told["cause"] and "provider" in told["advice"]
            assert not any(b"ann@" in body for _, body in hook.posts + slack.posts)
            with closing(sqlite3.connect(gate.folder / "sendlatch.db")) as db:  # Until then, a restart may repeat it.
                noted = "SELECT count(*) FROM notes WHERE name LIKE 'notify:%:paused' AND value LIKE '%sales%'"
                eventually(lambda: db.execute(noted).fetchall() == [(2,)])

            gate.stop()
            seen = len(pauses(gate, "sales"))
            gate.start()
            eventually(lambda: len(pauses(gate, "sales")) > seen)
            assert shown(gate, "sales") and state(gate, grant) in ("APPROVED", "CONSUMED")

            gate.stop(signal.SIGKILL)
            gate.config.write_text(gate.config.read_text().replace(table, ""))
            gate.start()
            assert not shown(gate, "sales")
            eventually(lambda: len(notices()) > 1)
            assert notices() == [("mailbox.paused", "sales"), ("mailbox.resumed", "sales")]


def test_an_api_that_refuses_every_email_pauses_too_and_a_revoked_login_says_what_to_do(tmp_path):
    with FakeGmail() as gmail:
        table = f'[[tenants.default.mail]]\nname = "bot"\n{gmail.mail_table(tmp_path)}'
        with LocalGate(config=QUICK + table, web=True) as gate:
            gmail.errors += [(403, "dailyLimitExceeded")] * 100
            grants = approved_together(gate, [from_("bot", f"p{number}@x.example") for number in range(20)])
            eventually(lambda: shown(gate, "bot"))
            gmail.issuer.revoke()
            gmail.errors.clear()
            eventually(lambda: "sendlatch mail login" in inbox(gate))
            (tmp_path / "refresh").write_text(gmail.issuer.sign_in(gmail.SCOPES[0]))
            assert {ended(gate, grant).state for grant in grants} == {State.SENT} and len(gmail.received) == 20


def test_a_domain_that_resend_has_not_verified_pauses_and_loses_none():
    with FakeResend() as resend:
        resend.errors += [(403, "validation_error", "The acme.example domain is not verified.")] * 100
        settings = {"config": QUICK + mailbox("bot", resend.url), "env": {"SENDLATCH_MAIL_PASSWORD": API_KEY}}
        with LocalGate(**settings) as gate:
            grants = approved_together(gate, [from_("bot", f"p{number}@x.example") for number in range(20)])
            eventually(lambda: pauses(gate, "bot"))
            resend.errors.clear()
            assert {ended(gate, grant).state for grant in grants} == {State.SENT}


def test_a_receiver_that_refuses_the_notice_of_a_pause_still_hears_of_drafts(tmp_path):
    (tmp_path / "secret").write_text(SECRET)
    with Receiver(tmp_path / "secret") as hook, DistantSmtp() as server:
        server.script, hook.refuses = lambda *_: "421 4.3.2 Down", b"mailbox.paused"
        with LocalGate(config=hook.config() + mailbox("sales", server.url)) as gate:
            start(gate, "sales")
            eventually(lambda: any("mailbox" in data for data in hook.digests()))
            gate.agent.request(from_("sales", subject="Waiting"))
            eventually(lambda: any(b"Waiting" in body for _, body in hook.posts))


def test_a_wait_that_is_asked_of_one_user_holds_all_of_theirs_and_nobody_elses(tmp_path):
    with FakeGraph() as graph:
        table = f'[[tenants.default.mail]]\nname = "all"\n{graph.mail_table(tmp_path, senders="*@acme.example")}'
        with LocalGate(config=QUICK + table) as gate:
            graph.errors.append((429, "TooManyRequests", "Slow down.", {"Retry-After": "900"}))
            start(gate, "sales")
            eventually(lambda: pauses(gate, "all"))
            start(gate, "sales", "ann@x.example")
            for number in range(2):
                assert gate.agent.wait(start(gate, "bot", f"p{number}@x.example").id, 20).state is State.SENT
            assert [mail.sender for mail in graph.received] == ["bot@acme.example"] * 2


def test_a_pause_that_its_sidecar_left_behind_ends_though_another_lasts(gate, servers):
    servers["lone"].reset()
    assert ended(gate, start(gate, "lone")).state is State.SENT
    left = json.dumps({"lone": ["Gone", "Look.", time.time() - 600, time.time() - 300]})
    with closing(sqlite3.connect(gate.folder / "sendlatch.db")) as db, db:
        row = "pauses:default", left, int(time.time() + 3600) * 10**6
        db.execute("INSERT OR REPLACE INTO notes (name, value, ends_at) VALUES (?, ?, ?)", row)
    seen, servers["down"].script = len(pauses(gate, "lone", "resumed")), lambda *_: "421 4.3.2 Down"
    servers["down"].hang_up()
    grant = start(gate, "down")
    eventually(lambda: len(pauses(gate, "lone", "resumed")) > seen and shown(gate, "down") and not shown(gate, "lone"))
    servers["down"].reset()
    assert ended(gate, grant).state is State.SENT


def test_an_email_that_waits_out_an_unlisted_refusal_does_not_fail_at_a_restart():
    with DistantSmtp() as server, LocalGate(config=QUICK + mailbox("bot", server.url), web=True) as gate:
        server.script = refusing("554 5.7.0 Closed for stocktaking")
        *others, last = approved_together(gate, [from_("bot", f"p{number}@x.example") for number in range(3)])
        eventually(lambda: shown(gate, "bot"))
        for other in others:
            gate.reviewer.revoke(other.id)
        gate.stop()
        seen = len(pauses(gate, "bot"))
        gate.start()
        eventually(lambda: len(pauses(gate, "bot")) > seen or state(gate, last) == "FAILED")
        server.reset()
        assert ended(gate, last).state is State.SENT


def test_a_rolling_limit_that_lets_one_email_through_fails_none_of_the_rest(gate, servers):
    server, seen = servers["blocked"], len(pauses(gate, "blocked", "resumed"))
    server.reset()
    server.script = refusing("554 5.7.0 Enough for now")
    grants = approved_together(gate, [from_("blocked", f"r{number}@x.example") for number in range(4)])
    eventually(lambda: all(gate.reviewer.get(grant.id).claim for grant in grants) and shown(gate, "blocked"))
    before = len(pauses(gate, "blocked"))
    server.script = lambda step, *_: "554 5.7.0 Enough for now" if step == "dot" and server.received else None
    eventually(lambda: len(pauses(gate, "blocked", "resumed")) > seen)
    eventually(lambda: len(pauses(gate, "blocked")) > before or "FAILED" in [state(gate, one) for one in grants])
    server.script = lambda *_: None
    assert {ended(gate, grant).state for grant in grants} == {State.SENT}


def test_two_emails_that_met_a_passing_refusal_go_and_a_lasting_pause_shows_in_health():
    with DistantSmtp() as server, LocalGate(config=QUICK + mailbox("one", server.url, connections=1)) as gate:
        dots = count()
        server.script = lambda step, *_: (
            "554 5.7.0 Closed for stocktaking" if step == "dot" and next(dots) < 2 else None
        )
        grants = approved_together(gate, [from_("one", f"p{number}@x.example") for number in range(3)])
        assert [ended(gate, grant).state for grant in grants] == [State.SENT] * 3 and not pauses(gate, "one")

        server.script = lambda *_: "421 4.3.2 Down"
        waiting = start(gate, "one")
        eventually(lambda: not is_well(gate, "pause"))
        assert "A mailbox has paused" in cli("health", gate=gate, status=1)
        assert "SERVING" in cli("health", "--ready", gate=gate)
        assert "421 4.3.2 Down" in " ".join(cli("show", waiting.id, gate=gate).split())
        assert gate.agent.get(waiting.id).message.pause == gate.reviewer.get(grants[0].id).message.pause == ""
        server.reset()
        gate.reviewer.revoke(waiting.id)
        eventually(lambda: is_well(gate, "pause"), 60)


def test_a_server_that_keeps_every_connection_waiting_shows_in_health_and_hides_no_other_fault(monkeypatch):
    monkeypatch.setattr(mailer, "_MAX_UNREPORTED_PAUSE", 0.1)
    monkeypatch.setattr(mailer, "_MAX_UNREPORTED_STALL", 0.1)
    answer = threading.Event()

    async def hanging(step, *_):
        if step == "dot":
            await asyncio.to_thread(answer.wait, 60)

    with (
        DistantSmtp() as server,
        DistantSmtp() as down,
        ClockedGate(extra=mailbox("one", server.url, connections=1) + mailbox("two", down.url)) as gate,
    ):
        server.script, down.script, health = hanging, lambda *_: "421 4.3.2 Down", ("health", "--target", gate.target)
        first = start(gate, "one")
        time.sleep(1.5)
        assert "SERVING" in cli(*health)  # It holds up nothing yet.
        second = start(gate, "one")
        eventually(lambda: not is_well(gate, "worker"))
        assert "is stuck" in cli(*health, status=1)
        start(gate, "two")
        eventually(lambda: not is_well(gate, "pause"))
        answer.set()
        assert [ended(gate, grant).state for grant in (first, second)] == [State.SENT] * 2
        eventually(lambda: is_well(gate, "worker"))
