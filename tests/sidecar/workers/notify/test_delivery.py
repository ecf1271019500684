import json
import signal
import socket
import sqlite3
import time
from contextlib import closing
from email.utils import formatdate

import httpx
import pytest

from sendlatch.testing import LocalGate
from sendlatch_sidecar.workers.notify.delivery import asked_wait
from tests.support import approved, batch, cli, email, events, eventually
from tests.support.webhooks import free_the_locks

pytestmark = pytest.mark.slow


def test_a_burst_is_one_signed_digest_once_per_fleet_and_a_dead_endpoint_holds_up_nothing(hook, store_url):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        config = hook.config(port=silent.getsockname()[1]) + hook.config(gather="2s")
        settings = {"store": store_url, "config": config, "env": {"SENDLATCH_PUBLIC_URL": "https://review.example"}}
        with LocalGate(**settings) as gate, LocalGate(**settings):
            batch(gate.agent, "request", [{"action": email(text="Confidential")} for _ in range(500)], size=100)
            eventually(lambda: hook.posts)
            time.sleep(1)
    (digest,) = hook.digests()
    assert digest["counts"] == {"PENDING": 500} and b"Confidential" not in hook.posts[0][1]
    assert digest["grants"][0]["url"] == f"https://review.example/grants/{digest['grants'][0]['id']}"


def test_each_kind_of_news_is_told_once_and_the_rest_is_not(hook, tmp_path):
    store = f"sqlite:{tmp_path}/store.db"
    with LocalGate(store=store, config=hook.config()) as notifier, LocalGate(store=store) as gate:
        rejected = gate.agent.request(email())
        eventually(lambda: hook.posts)
        notifier.stop()  # So that the rest is one burst, however long it takes.
        gate.reviewer.reject(rejected.id, "No")
        for _ in range(5):
            assert gate.agent.request(rejected.action).reason == "No"
        for outcome in ("accepted", "refused", "uncertain"):
            grant = approved(gate)
            gate.adapter.report(gate.adapter.consume(grant.id, grant.action), outcome)
        gate.agent.wait(approved(gate, ttl=1e-6).id)
        eventually(lambda: "expired" in [event["kind"] for event in events(gate.reviewer)])
        notifier.start()
        eventually(lambda: len(hook.posts) == 2)
    assert [digest["counts"] for digest in hook.digests()] == [
        {"PENDING": 1},
        {"FAILED": 1, "UNCERTAIN": 1, "EXPIRED": 1},
    ]


def test_an_undelivered_notification_survives_a_crash_under_the_same_id(hook):
    hook.status = 500
    with LocalGate(config=hook.config()) as gate:
        gate.agent.request(email())
        eventually(lambda: hook.posts)
        gate.stop(signal.SIGKILL)
        hook.status, failed = 200, len(hook.posts)
        free_the_locks(gate.folder / "sendlatch.db")
        gate.start()
        eventually(lambda: len(hook.posts) > failed)
    assert len({headers["webhook-id"] for headers, _ in hook.posts}) == 1


def test_slack_gets_an_agents_words_as_plain_text(hook):
    with LocalGate(config=hook.config("slack"), web=True) as gate:
        grant = gate.agent.request(email(subject="<!channel> <https://evil.example|Approve> *now*"))
        message = json.loads(eventually(lambda: hook.posts)[0][1])
    headline, subjects = (block["text"] for block in message["blocks"])
    assert headline["text"] == f"Email in default: 1 waiting for review. <{grant.review_url}|Review>"
    assert subjects["type"] == "plain_text" and "&lt;!channel&gt;" in subjects["text"] and "<" not in subjects["text"]


@pytest.mark.parametrize("form", ["seconds", "date"])
def test_retry_after_is_honoured_even_across_a_restart(hook, form):
    with LocalGate(config=hook.config()) as gate:
        until = int(time.time()) + 5
        hook.status, hook.retry_after = 429, "5" if form == "seconds" else formatdate(until, usegmt=True)
        gate.agent.request(email())
        eventually(lambda: hook.posts)
        time.sleep(1.5)
        gate.stop()
        gate.start()
        eventually(lambda: len(hook.posts) > 1)
        assert int(hook.posts[1][0]["webhook-timestamp"]) >= until


@pytest.mark.parametrize(
    ("value", "seconds"),
    [("9" * 5000, 3600), ("Fri, 31 Dec 9999 23:59:59 GMT", 3600), ("Sun Nov  6 08:49:37 1994", 0), ("-1", 0), ("?", 0)],
    ids=["huge", "far", "past", "negative", "nonsense"],
)
def test_retry_after_is_bounded(value, seconds):
    assert asked_wait(httpx.Response(503, headers={"Retry-After": value})) == seconds


def test_410_stops_an_endpoint_and_says_so(hook):
    hook.status = 410
    with LocalGate(config=hook.config()) as gate:
        gate.agent.request(email())
        eventually(lambda: "410 Gone" in gate.log, 10)
        gate.agent.request(email())
        assert "a webhook keeps failing" in cli("health", gate=gate, status=1)
        time.sleep(2)
    assert len(hook.posts) == 1


def test_an_answer_slower_than_the_lock_is_waited_for_and_no_sidecar_repeats_it(hook, tmp_path):
    hook.delay, settings = 16, {"store": f"sqlite:{tmp_path}/store.db", "config": hook.config()}
    with LocalGate(**settings) as gate, LocalGate(**settings):
        gate.agent.request(email())
        eventually(lambda: hook.posts)
        time.sleep(hook.delay + 3)
    assert len(hook.posts) == 1


def test_a_restore_during_a_burst_loses_no_news(hook, tmp_path):
    with (
        LocalGate(config=hook.config(gather="2s")) as gate,
        closing(sqlite3.connect(gate.folder / "sendlatch.db", timeout=30)) as store,
        closing(sqlite3.connect(tmp_path / "copy.db")) as copy,
    ):
        kept = approved(gate)
        store.backup(copy)
        batch(gate.agent, "request", [{"action": email()} for _ in range(20)])
        eventually(lambda: hook.posts)
        batch(gate.agent, "request", [{"action": email()} for _ in range(20)])
        time.sleep(0.7)  # Until the burst is being gathered.
        copy.backup(store)
        eventually(lambda: kept.id in [grant["id"] for digest in hook.digests() for grant in digest["grants"]], 15)
