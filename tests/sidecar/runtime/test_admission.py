import asyncio
import threading
import time
from contextlib import closing
from dataclasses import replace

import pytest

from sendlatch.errors import Busy, LimitExceeded
from sendlatch_sidecar.core.terms import Limits, Times
from sendlatch_sidecar.runtime import admission as module
from sendlatch_sidecar.runtime.admission import SMALL, Admission
from sendlatch_sidecar.runtime.engine import Engine
from sendlatch_sidecar.runtime.plans import work
from sendlatch_sidecar.store import open_store
from tests.support.inprocess import asynchronous, bare_gate
from tests.support.rules import ADAPTER, AGENT

MIB = 2**20


@pytest.mark.parametrize(
    ("limit", "watch", "refusal"), [("calls_in_flight", False, Busy), ("watches", True, LimitExceeded)]
)
def test_each_principal_has_its_own_number_of_calls_and_of_watches(limit, watch, refusal):
    admission = Admission(Limits(**{limit: 2}))
    first, _ = admission.admit(AGENT, watch), admission.admit(AGENT, watch)
    admission.admit(ADAPTER, watch)
    admission.admit(AGENT, not watch).release()
    for _ in range(2):
        with pytest.raises(refusal, match=f"limits.{limit}"):
            admission.admit(AGENT, watch)
        first.release()
        first = admission.admit(AGENT, watch)


@pytest.mark.parametrize(("limit", "other"), [("bytes_in_flight", AGENT), ("total_bytes_in_flight", ADAPTER)])
def test_bytes_fit_up_to_the_limit_and_a_refusal_holds_none(limit, other):
    admission = Admission(Limits(**{limit: 2 * MIB}))
    admission.admit(AGENT).hold(MIB)
    second = admission.admit(other)
    with pytest.raises(Busy, match=f"limits.{limit}"):
        second.hold(MIB + 1)
    second.hold(MIB)
    assert admission.bytes == 2 * MIB


def test_a_lone_call_fits_whatever_its_size_and_small_ones_fit_beside_it():
    admission = Admission(Limits(bytes_in_flight=MIB, total_bytes_in_flight=MIB))
    lone = admission.admit(AGENT)
    lone.hold(5 * MIB)
    lone.hold(5 * MIB)
    admission.admit(AGENT).hold(SMALL)
    assert admission.bytes == 10 * MIB
    with pytest.raises(Busy):
        admission.admit(AGENT).hold(SMALL + 1)


def test_one_principal_at_its_limit_leaves_room_for_another():
    admission = Admission(Limits(bytes_in_flight=2 * MIB))
    for who in (AGENT, AGENT, ADAPTER, ADAPTER):
        admission.admit(who).hold(MIB)
    assert admission.bytes == 4 * MIB


def test_a_call_may_load_one_email_of_any_size_or_several_within_the_limit():
    admission = Admission(Limits(action_bytes=100))
    admission.admit(AGENT).load(101)
    batch = admission.admit(AGENT)
    batch.load(50)
    batch.load(50)
    with pytest.raises(LimitExceeded, match="action_bytes"):
        batch.load(1)


def test_the_last_user_of_a_ticket_gives_it_back():
    admission = Admission(Limits())
    ticket = admission.admit(AGENT)
    ticket.hold(MIB)
    ticket.retain()
    ticket.release()
    assert (ticket.share.calls, ticket.share.bytes, admission.bytes) == (1, MIB, MIB)
    ticket.release()
    assert (ticket.share.calls, ticket.share.bytes, admission.bytes) == (0, 0, 0)


def test_only_a_large_refusal_stops_reading_and_only_for_a_moment(monkeypatch):
    share, now = Admission(Limits()).admit(AGENT).share, 100.0
    monkeypatch.setattr(module, "time", type("Clock", (), {"monotonic": lambda: now}))
    share.refused(4 * MIB)
    share.check_cooled()
    share.refused(4 * MIB + 1)
    with pytest.raises(Busy, match="a moment ago"):
        share.check_cooled()
    now += 0.5
    share.check_cooled()


@asynchronous
async def test_a_cancelled_call_keeps_its_share_until_its_thread_ends_and_its_other_work_is_skipped(tmp_path):
    started, finish, done = threading.Event(), threading.Event(), []

    def slow():
        started.set()
        finish.wait(30)
        done.append("first")

    admission = Admission(Limits(calls_in_flight=1))
    with closing(open_store(f"sqlite:{tmp_path}/store.db")) as store:
        engine, ticket = Engine(store, Times(), admission.limits), admission.admit(AGENT)
        try:
            ticket.hold(MIB)
            call = asyncio.create_task(engine.run_all(ticket, [work(slow), work(done.append, "second")]))
            await asyncio.to_thread(started.wait, 30)
            call.cancel()
            with pytest.raises(asyncio.CancelledError):
                await call
            ticket.release()
            assert admission.bytes == MIB
            with pytest.raises(Busy):
                admission.admit(AGENT)
        finally:
            finish.set()
            await engine.stop()
    assert (done, admission.bytes, ticket.share.calls) == (["first"], 0, 0)


@pytest.mark.parametrize("size", [0, MIB])
@asynchronous
async def test_many_principals_of_one_tenant_leave_threads_for_others(tmp_path, size):
    finish, admission = threading.Event(), Admission(Limits(total_bytes_in_flight=500 * MIB))
    async with bare_gate(tmp_path) as bare:
        tickets = [admission.admit(replace(AGENT, name=str(number))) for number in range(100)]
        for ticket in tickets:
            ticket.hold(size)
        calls = [asyncio.create_task(bare.engine.run(ticket, work(finish.wait, 70))) for ticket in tickets]
        await asyncio.sleep(0)
        try:
            # Large messages leave room even for their own tenant's small ones.
            other = AGENT if size else replace(AGENT, rights=(AGENT.rights[0]._replace(tenants=("other",)),))
            assert await asyncio.wait_for(bare.engine.run(admission.admit(other), work(int, "7")), 20) == 7
        finally:
            finish.set()
            await asyncio.gather(*calls)


@asynchronous
async def test_a_long_batch_takes_turns_with_another_large_call(tmp_path):
    admission, done = Admission(Limits()), []

    def step(name):
        time.sleep(0.06)
        done.append(name)

    async with bare_gate(tmp_path) as bare:
        first, second = admission.admit(AGENT), admission.admit(ADAPTER)
        for ticket in (first, second):
            ticket.hold(MIB)
        batch = bare.engine.run_all(first, [work(step, number) for number in range(3)])
        await asyncio.gather(batch, bare.engine.run(second, work(step, "other")))
    assert done == [0, "other", 1, 2]
