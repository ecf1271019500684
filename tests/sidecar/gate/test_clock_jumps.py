"""Nothing stays stuck after the store's clock has been ahead, and no approval is lengthened by it."""

import time
from contextlib import closing

import pytest

from sendlatch import State
from sendlatch.errors import BadClock, LimitExceeded
from sendlatch.v1 import gate_pb2 as pb
from sendlatch_sidecar.config.schema import Config
from sendlatch_sidecar.core.commands import Verdict
from sendlatch_sidecar.core.spans import DAY, HOUR, MINUTE, SECOND
from sendlatch_sidecar.core.terms import Limits
from sendlatch_sidecar.core.unit import Clock
from sendlatch_sidecar.runtime import clock
from sendlatch_sidecar.runtime.shared import SharedState
from sendlatch_sidecar.store import open_store, sqlite
from sendlatch_sidecar.workers.reassessment import Reassessment
from sendlatch_sidecar.workers.retention import Retention
from tests.support import approved, denial, email, events, eventually, state
from tests.support import clock as clocks
from tests.support.clock import ClockedGate
from tests.support.inprocess import asynchronous, bare_gate
from tests.support.policy import rule
from tests.support.rules import Rules

JUMP = 30 * DAY


def test_all_that_was_done_during_a_jump_carries_on_after_it():
    with ClockedGate(policy=rule("quick", 'subject == "Quick"', "allow", budget=1, undo="10s")) as gate:
        gate.clock.skew = JUMP
        waiting, ready, late, out, rejected = (gate.agent.request(email()) for _ in range(5))
        for grant in (ready, late, out):
            gate.reviewer.approve(grant.id, grant.fingerprint)
        gate.adapter.consume(out.id, out.action)
        gate.reviewer.reject(rejected.id)
        allowed = gate.agent.request(email(subject="Quick"))
        gate.clock.skew = 0

        assert gate.reviewer.approve(waiting.id, waiting.fingerprint).state is State.APPROVED
        for grant in (waiting, ready):
            gate.adapter.consume(grant.id, grant.action)
        assert denial(gate.adapter, allowed) == "TOO_EARLY"
        assert gate.agent.request(rejected.action).duplicate
        assert gate.agent.request(email(subject="Quick")).state is State.PENDING  # It was spent within the hour.
        eventually(lambda: all(events(gate.reviewer, grant.id)[-1]["kind"] == "retimed" for grant in (late, out)))

        gate.clock.advance(3700)
        assert (state(gate, late), state(gate, out)) == ("EXPIRED", "UNCERTAIN")
        assert not gate.agent.request(rejected.action).duplicate
        assert gate.agent.request(email(subject="Quick")).state is State.APPROVED


def test_a_clock_that_goes_back_is_not_believed_at_once_and_then_approvals_are_asked_for_again(monkeypatch):
    with ClockedGate() as gate:
        grant = approved(gate)
        gate.clock.skew = -HOUR
        assert denial(gate.adapter, grant) == "CLOCK"
        monkeypatch.setattr(clock, "_STEADY_AFTER", 0)
        eventually(lambda: state(gate, grant) == "PENDING")
        gate.reviewer.approve(grant.id, grant.fingerprint)
        gate.adapter.consume(grant.id, grant.action)


def test_a_grant_that_nobody_touches_is_retimed_once_the_clock_is_believed(monkeypatch):
    with ClockedGate() as gate:
        grant, sweeps = approved(gate), sweeps_from_now(monkeypatch)
        gate.clock.skew = -HOUR
        gate.agent.request(email())
        eventually(lambda: sweeps)
        time.sleep(1)
        assert events(gate.reviewer, grant.id)[-1]["kind"] == "approved"
        monkeypatch.setattr(clock, "_STEADY_AFTER", 0)
        gate.agent.request(email())
        eventually(lambda: events(gate.reviewer, grant.id)[-1]["kind"] == "retimed")


def test_a_clock_that_has_always_been_right_has_no_grant_read_again_when_it_is_believed(monkeypatch):
    sweeps = sweeps_from_now(monkeypatch)
    with ClockedGate() as gate:
        approved(gate)
        eventually(lambda: sweeps)
        time.sleep(0.6)
        sweeps.clear()
        monkeypatch.setattr(clock, "_STEADY_AFTER", 0)
        approved(gate)
        time.sleep(0.6)
        assert not sweeps


def sweeps_from_now(monkeypatch):
    ended, sweep = [], Reassessment._sweep

    async def noted(self, tenant, *lots):
        left_out = await sweep(self, tenant, *lots)
        ended.append(tenant)
        return left_out

    monkeypatch.setattr(Reassessment, "_sweep", noted)
    return ended


def test_after_a_restart_the_clock_is_believed_only_once_it_has_been_steady():
    rules = Rules()
    rules.skew = JUMP
    waiting, ready, ended = rules.request(), rules.approve(rules.request()), rules.reject(rules.request())
    rules.skew, rules.clock = 0, Clock()
    with pytest.raises(BadClock):
        rules.approve(waiting)
    assert (rules.denial(ready), rules.get(ended.id).changed_at) == ("CLOCK", ended.changed_at)
    rules.clock = Clock(steady=True)
    assert rules.approve(waiting).expires_at == rules.now + rules.times.approval
    assert rules.denial(ready) == "PENDING"


def test_a_step_back_does_not_lengthen_an_approval():
    with ClockedGate() as gate:
        in_time, late = approved(gate), approved(gate)
        gate.clock.advance(14 * 60)
        gate.agent.request(email())
        gate.clock.advance(-13 * 60)
        gate.adapter.consume(in_time.id, in_time.action)
        eventually(lambda: events(gate.reviewer, late.id)[-1]["kind"] == "retimed")
        assert state(gate, late) == "APPROVED"
        gate.clock.advance(61)
        assert denial(gate.adapter, late) == "EXPIRED"


def test_a_jump_skips_no_undo_window_even_for_a_sidecar_that_starts_later(tmp_path):
    store, policy = f"sqlite:{tmp_path}/store.db", rule("slow", "true", "review", undo="5m", lifetime="1d")
    with ClockedGate(store, policy) as gate:
        undone, kept = approved(gate), approved(gate)
        gate.clock.skew = HOUR
        assert denial(gate.adapter, undone) == "TOO_EARLY"
    later = ClockedGate(store, policy)
    later.clock.skew = HOUR
    with later:
        assert denial(later.adapter, kept) == "TOO_EARLY"
        assert later.reviewer.revoke(undone.id).state is State.REVOKED
        later.clock.advance(310)
        later.adapter.consume(kept.id, kept.action)


def test_a_clock_that_comes_back_from_behind_has_skipped_time_only_for_what_was_done_meanwhile():
    now = Rules().now
    state = Clock(steps=((now, now - HOUR), (now - HOUR + MINUTE, now + MINUTE)))
    assert [state.skipped_since(now - ago) for ago in (DAY, HOUR - SECOND, MINUTE)] == [0, HOUR, 0]


@pytest.mark.parametrize("comes_back", ["while it is down", "after the restart"])
def test_a_jump_that_ends_around_a_restart_leaves_no_time_skipped(monkeypatch, comes_back):
    start, first, second = Rules().now, clock.ClockWatch(), clock.ClockWatch()
    monkeypatch.setattr(clock, "ticks", lambda: 0)
    first.observe(start)
    first.observe(start + JUMP)
    second.resume(first.history(), start if comes_back == "while it is down" else start + JUMP)
    state = second.observe(start)
    assert [state.skipped_since(time) for time in (start - HOUR, start + HOUR)] == [0, 0]
    assert (state.jump, state.suspect) == (0 if comes_back == "while it is down" else JUMP, False)


def test_no_correction_shortens_an_undo_window_or_lengthens_a_replay():
    rules = Rules()
    rules.skew = 2 * MINUTE
    undoable = rules.request(verdict=Verdict(allowed_by=(("all", 9),), undo=10 * MINUTE))
    rules.skew, rules.clock = 0, Clock(jump=12 * MINUTE)
    rules.advance(2)
    assert rules.denial(undoable) == "TOO_EARLY"

    rules.skew, provider = JUMP, {"scope": "provider", "window": DAY}
    grant = rules.approve(rules.request(), ttl=7 * 24 * 3600)
    rules.report(rules.consume(grant, **provider), "not_sent")
    date, rules.skew, rules.clock = rules.now, 0, Clock(jump=JUMP)
    rules.get(grant.id)
    rules.advance(60)
    assert rules.report(rules.consume(grant, **provider), "uncertain").date == date
    rules.advance(24 * 3600)
    assert rules.denial(grant, **provider) == "USED"


def test_bytes_stored_during_a_jump_count_for_one_hour():
    rules = Rules(Limits(stored_bytes_per_hour=3000))
    rules.skew = JUMP
    rules.request()
    rules.skew = 0
    with pytest.raises(LimitExceeded, match="stored_bytes_per_hour"):
        rules.request()
    rules.advance(3700)
    assert rules.request().state == "PENDING"


def test_a_lock_taken_during_a_jump_is_taken_over(tmp_path, monkeypatch):
    with closing(open_store(f"sqlite:{tmp_path}/store.db")) as store:
        with monkeypatch.context() as ahead:
            ahead.setattr(sqlite.SqliteConnection, "now", lambda _: time.time_ns() // 1000 + JUMP)
            assert store.lease("expiry", "one", 3 * SECOND)
        assert store.lease("expiry", "other", 3 * SECOND)
        assert not store.lease("expiry", "one", 3 * SECOND)


@asynchronous
async def test_retention_believes_a_jump_only_at_its_second_pass(tmp_path):
    async with bare_gate(tmp_path, clocks.Clock) as bare:
        grant = (await bare.gate.request(bare.agent, pb.RequestRequest(action=email()))).grant
        await bare.gate.reject(bare.reviewer, pb.RejectRequest(grant_id=grant.id))
        retention = Retention(Config(retention="7d"), bare.engine, SharedState(bare.engine))
        purged = []
        for skew in (0, JUMP, JUMP):
            bare.engine.store.skew = skew
            await retention._purge()
            purged.append((await bare.gate.get(bare.agent, pb.GetRequest(grant_id=grant.id))).grant.purged)
        assert purged == [False, False, True]


@asynchronous
async def test_retention_believes_no_jump_at_a_start_and_goes_on_through_restarts(tmp_path):
    async with bare_gate(tmp_path, clocks.Clock) as bare:
        grant = (await bare.gate.request(bare.agent, pb.RequestRequest(action=email()))).grant
        await bare.gate.reject(bare.reviewer, pb.RejectRequest(grant_id=grant.id))
        shared, purged = SharedState(bare.engine), []
        for skew in (JUMP, 0, JUMP, JUMP, JUMP + 40 * MINUTE, JUMP + 80 * MINUTE):
            bare.engine.store.skew = skew
            await Retention(Config(retention="7d"), bare.engine, shared)._purge()
            purged.append((await bare.gate.get(bare.agent, pb.GetRequest(grant_id=grant.id))).grant.purged)
        assert purged == [False] * 5 + [True]
