"""Reminders, and the notice of a quorum that needs one more."""

import asyncio
import json
import signal
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import pairwise

import pytest

from sendlatch.testing import LocalGate
from sendlatch.v1.gate_pb2 import RequestRequest
from sendlatch_sidecar.config.notify import Endpoint
from sendlatch_sidecar.gate import Topic
from tests.support import approved, batch, email, eventually, state
from tests.support.clock import ClockedGate, Wrapped
from tests.support.inprocess import asynchronous, bare_gate
from tests.support.webhooks import Receiver, free_the_locks

pytestmark = pytest.mark.slow

HOUR = 3600


def quorum(size):
    return f'[[rules]]\nname = "several"\nwhen = "true"\neffect = "review"\nquorum = {size}\n'


def reminder(hook, number):
    eventually(lambda: len(hook.told("reminder")) >= number)
    return hook.told("reminder")[number - 1]


def named(digest):
    return {grant["id"]: grant["expiring"] for grant in digest["grants"]}


def saved(gate):
    """When the last reminder was delivered, once that is in the store. A test must not move the clock before."""

    def settled():
        with gate.clock.reading() as db:
            ((value,),) = db.run("SELECT value FROM notes WHERE name LIKE ?", ["notify:%:reminder"])
        return value.endswith(" 0") and int(value.split()[0])

    return eventually(settled)


def pass_hours(gate, hours):
    """With a change to wake the sidecar, whose timers know nothing of the test's clock."""
    gate.clock.advance(hours * HOUR)
    gate.agent.revoke(gate.agent.request(email()).id)


def test_what_waits_is_one_digest_and_what_was_decided_is_in_none(hook, store_url):
    config = "[times]\nrequest = '11h'\n" + hook.config(remind="4h", events=[])
    with ClockedGate(store_url, extra=config) as gate:
        unsure, rejected = approved(gate), gate.agent.request(email())
        gate.adapter.report(gate.adapter.consume(unsure.id, unsure.action), "uncertain")
        batch(gate.agent, "request", [{"action": email()} for _ in range(1200)])
        gate.reviewer.reject(rejected.id, "No")
        pass_hours(gate, 4)
        assert reminder(hook, 1)["counts"] == {"PENDING": 1200, "UNCERTAIN": 1} and not reminder(hook, 1)["expiring"]
        saved(gate)
        gate.reviewer.resolve(unsure.id, "arrived", 1)
        pass_hours(gate, 4)
        assert reminder(hook, 2)["counts"] == {"PENDING": 1200} and reminder(hook, 2)["expiring"] == 1200
        saved(gate)
        gate.reviewer.revoke_all(tenant="default")
        last = gate.agent.request(email())
        pass_hours(gate, 4)
        assert named(reminder(hook, 3)) == {last.id: False}
    assert len(hook.posts) == 3


def test_a_draft_that_is_unapproved_as_its_time_nears_is_named_before_any_routine_reminder(hook, tmp_path):
    with Receiver(tmp_path / "secret") as slack:
        config = hook.config(remind="4h", events=[]) + slack.config("slack", events=[])
        with ClockedGate(extra=config) as gate:
            send_at = datetime.fromtimestamp(gate.clock.time // 10**6, UTC) + timedelta(hours=2)
            grant, _ = gate.agent.request(email(subject="Launch"), send_at=send_at), gate.agent.request(email())
            pass_hours(gate, 1.6)
            (told,) = reminder(hook, 1)["grants"]
            eventually(lambda: slack.posts)
    assert (told["id"], told["due"], datetime.fromisoformat(told["send_at"])) == (grant.id, True, send_at)
    assert [block["text"]["text"] for block in json.loads(slack.posts[0][1])["blocks"]] == [
        "Email in default: still 1 waiting for review. 1 due to be sent.",
        "agent, due to be sent: Launch",
    ]


def test_a_grant_that_returns_to_review_is_warned_of_afresh(hook):
    config = "[times]\nrequest = '4h'\n" + hook.config(remind="7d", events=[])
    with ClockedGate(policy=quorum(1), extra=config) as gate:
        grant = gate.agent.request(email())
        pass_hours(gate, 3)
        assert named(reminder(hook, 1)) == {grant.id: True}
        saved(gate)
        gate.reviewer.approve(grant.id, grant.fingerprint)
        (gate.config.parent / "policy.toml").write_text(quorum(2))
        eventually(lambda: state(gate, grant) == "PENDING")
        pass_hours(gate, 3)
        (again,) = reminder(hook, 2)["grants"]
        assert (again["id"], again["expiring"], again["approved_by"]) == (grant.id, True, ["reviewer"])
    assert len(hook.posts) == 2


def test_a_clock_that_jumps_ahead_and_back_makes_one_reminder_and_silences_none(hook):
    with ClockedGate(extra=hook.config(remind="4h", events=[])) as gate:
        unsure = approved(gate)
        gate.adapter.report(gate.adapter.consume(unsure.id, unsure.action), "uncertain")
        gate.clock.skew = 400 * 24 * HOUR * 10**6
        meanwhile = gate.agent.request(email(subject="Made while it was ahead"))
        assert named(reminder(hook, 1)) == {unsure.id: False}
        saved(gate)
        gate.clock.skew = 0
        pass_hours(gate, 0)
        eventually(lambda: saved(gate) <= gate.clock.time)
        pass_hours(gate, 4)
        assert named(reminder(hook, 2)) == {unsure.id: False, meanwhile.id: False}
    assert len(hook.posts) == 2


def test_a_failing_endpoint_a_crash_and_a_hand_over_lose_and_double_no_reminder(hook, tmp_path):
    settings = {"store": f"sqlite:{tmp_path}/store.db", "config": hook.config(remind="1s", events=[])}
    hook.status = 500
    with LocalGate(**settings) as first:
        waiting, decided = first.agent.request(email()), first.agent.request(email())
        eventually(lambda: hook.posts)
        first.reviewer.reject(decided.id, "No")
        first.stop(signal.SIGKILL)
        hook.status = 200
        free_the_locks(tmp_path / "store.db")
        with LocalGate(**settings) as second:
            assert named(reminder(hook, 1)) == {waiting.id: False}
            assert hook.taken[0][0]["webhook-id"] == hook.posts[0][0]["webhook-id"]
            first.start()
            reminder(hook, 2)
            second.stop()
            reminder(hook, 4)
    made = sorted({int(headers["webhook-id"].rpartition("_")[2]) for headers, _ in hook.taken})
    assert all(later - earlier >= 1e6 for earlier, later in pairwise(made))


@asynchronous
async def test_following_the_news_reads_nothing_while_idle_and_only_what_changes_otherwise(tmp_path):
    calls, told = [], asyncio.Queue()

    class Counting(Wrapped):
        def __getattr__(self, name):
            calls.append(name)
            return getattr(self.store, name)

    async def deliver(notice):
        told.put_nowait(notice)
        return True

    async with bare_gate(tmp_path, Counting) as bare:
        keys = {"url": "x", "secret_file": "x", "gather": "1ms", "remind": "4h", "events": "attention,quorum,outcomes"}
        news, idle = bare.gate.news.subscribe("default", Endpoint(**keys), "x"), asyncio.Queue()
        await news.begin()
        jobs = [partial(news.tell, topic, deliver, partial(idle.put_nowait, topic)) for topic in news.topics]
        following = asyncio.create_task(news.job.while_held(*jobs))
        assert {await idle.get() for _ in Topic} == set(Topic)
        await asyncio.sleep(3)  # The feed begins by waking everyone.
        calls.clear()
        await asyncio.sleep(1)
        assert not {"events", "find", "grants", "note", "put_note"}.intersection(calls)
        await bare.gate.request(bare.agent, RequestRequest(action=email()))
        assert (await told.get()).topic is Topic.ATTENTION
        await asyncio.sleep(1.5)
        assert "events" in calls and "find" not in calls
        following.cancel()
        await asyncio.wait([following])


@asynchronous
async def test_reminding_stops_even_if_a_change_comes_at_the_same_moment(tmp_path):
    async with bare_gate(tmp_path) as bare:
        news = bare.gate.news.subscribe("default", Endpoint(url="x", secret_file="x", remind="4h"), "x")
        await bare.gate.request(bare.agent, RequestRequest(action=email()))
        await asyncio.sleep(0.5)  # The feed begins by waking everyone.
        for turns in range(5):
            idle = asyncio.Event()
            reminding = asyncio.create_task(news.tell(Topic.REMINDER, None, idle.set))
            await idle.wait()
            news.audience.engine.feed.wake("default")
            for _ in range(turns):
                await asyncio.sleep(0)
            reminding.cancel()
            await asyncio.wait([reminding], timeout=2)
            assert reminding.cancelled()


def test_a_quorum_that_needs_one_more_is_told_once_with_who_has_approved(hook, tmp_path):
    hook.refuses = b"grants.attention"  # So that this is seen to hold up no other type.
    with (
        Receiver(tmp_path / "secret") as slack,
        LocalGate(policy=quorum(3), config=hook.config() + slack.config("slack", events=["quorum"])) as gate,
    ):
        ana, ben = (gate.client(gate.add_token(name, "reviewer")) for name in ("ana", "ben"))
        grant, later = gate.agent.request(email(subject="Offer")), gate.agent.request(email())
        for reviewer in (ana, ben, ben):
            reviewer.approve(grant.id, grant.fingerprint)
        eventually(lambda: hook.told("quorum") and slack.posts)
        gate.reviewer.approve(grant.id, grant.fingerprint)
        for reviewer in (ben, ana):
            reviewer.approve(later.id, later.fingerprint)
        eventually(lambda: len(hook.told("quorum")) == 2)
    told = [(one["id"], one["approved_by"], one["needs"]) for data in hook.told("quorum") for one in data["grants"]]
    assert told == [(grant.id, ["ana", "ben"], 1), (later.id, ["ben", "ana"], 1)]
    assert [block["text"]["text"] for block in json.loads(slack.posts[0][1])["blocks"]] == [
        "Email in default: 1 waiting for one more approval.",
        "agent, waiting for review, approved by ana and ben: Offer",
    ]
