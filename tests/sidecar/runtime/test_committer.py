import asyncio
import json
import sys
import threading
import time
from contextlib import asynccontextmanager, closing, contextmanager
from types import SimpleNamespace

import pytest

from sendlatch.errors import NotFound, SendlatchError, Unavailable
from sendlatch_sidecar.core import commands as c
from sendlatch_sidecar.core.terms import Limits, Times
from sendlatch_sidecar.runtime import committer as module
from sendlatch_sidecar.runtime import threads
from sendlatch_sidecar.runtime.admission import Admission
from sendlatch_sidecar.runtime.engine import Engine
from sendlatch_sidecar.runtime.plans import commit_each, work
from sendlatch_sidecar.store import open_store
from tests.support.clock import Wrapped
from tests.support.inprocess import asynchronous, record_transactions
from tests.support.rules import AGENT, REVIEWER, TENANT, draft


class Failing(Wrapped):
    full = False

    @contextmanager
    def transaction(self, tenants):
        with self.store.transaction(tenants) as txn:
            yield txn
            if self.full:
                raise Unavailable("The disk is full.")


@pytest.fixture
def store(tmp_path):
    with closing(open_store(f"sqlite:{tmp_path}/store.db")) as real:
        failing = Failing(real)
        failing.transactions = record_transactions(real)
        yield failing


@asynccontextmanager
async def started(store):
    engine = Engine(store, Times(), Limits())
    try:
        yield engine
    finally:
        await engine.stop()


@asynccontextmanager
async def held_up(committer):
    """What is submitted within queues behind a write, and so makes one group."""
    begun, go = threading.Event(), threading.Event()
    write = committer.write(lambda: begun.set() or go.wait(30))
    await asyncio.to_thread(begun.wait, 30)
    try:
        yield
    finally:
        go.set()
    await write


@pytest.fixture
def endless_lull(monkeypatch):
    """Commands that are gathered then stay so, until something other than time hands them over."""
    monkeypatch.setattr(module, "_LULL", 3600)
    monkeypatch.setattr(module, "_MAX_WAIT", 3600)


@pytest.fixture
def no_step_is_slow(monkeypatch):
    monkeypatch.setattr(threads, "_SLOW_STEP_SECONDS", 0.5)
    monkeypatch.setattr(threads, "time", SimpleNamespace(monotonic=lambda: 0))


@asynccontextmanager
async def another_call_at_work(engine, *then):
    """Its step in a worker thread lasts as long as the block, and its commands follow."""
    go = threading.Event()

    def plan():
        yield from work(go.wait, 30)
        yield from commit_each(then)

    call = asyncio.create_task(engine.run(Admission(Limits()).admit(AGENT), plan()))
    await asyncio.sleep(0)
    try:
        yield call
    finally:
        go.set()


async def is_gathered(committer, wait):
    await committer.write(int)  # Had the command been queued, it would have been answered first.
    return not wait.done()


def request(text=None):
    return c.Request(AGENT, TENANT, "", draft(text))


def ids(commands):
    return [command.draft.record.id for command in commands]


def audited(store):
    return [json.loads(row.line)["grant"] for row in store.events(TENANT, 0, 1000)]


async def as_one_group(committer, commands):
    async with held_up(committer):
        waits = [committer.submit([command]) for command in commands]
    return await asyncio.gather(*waits, return_exceptions=True)


@asynchronous
async def test_what_has_queued_is_one_transaction_and_each_caller_gets_their_own_answer(store):
    commands = [request() for _ in range(20)]
    async with started(store) as engine:
        answers = await as_one_group(engine.committer, commands)
        assert [settled.record.id for (settled,) in answers] == ids(commands) == audited(store)
    assert len(store.transactions) == 1


@asynchronous
async def test_a_command_sees_those_before_it_in_its_group_and_a_refusal_undoes_none(store):
    commands = [request("Same"), c.Reject(REVIEWER, TENANT, "missing", ""), request("Same")]
    async with started(store) as engine:
        (first,), (refusal,), (again,) = await as_one_group(engine.committer, commands)
    assert isinstance(refusal, NotFound) and (again.record.id, again.duplicate) == (first.record.id, True)
    assert (audited(store), len(store.transactions)) == ([first.record.id], 1)


@asynchronous
async def test_a_command_that_meets_a_bug_fails_alone(store):
    good, told = [request(), request()], []
    buggy = c.Request(AGENT, TENANT, "", draft(verdict=None))
    async with started(store) as engine:
        engine.on_events.append(told.extend)
        (first,), (failure,), (last,) = await as_one_group(engine.committer, [good[0], buggy, good[1]])
    assert type(failure) is SendlatchError and "internal error (AttributeError)" in str(failure)
    assert [first.record.id, last.record.id] == ids(good) == audited(store) == [event["grant"] for event in told]
    assert not first.duplicate and engine.health.store_works


@asynchronous
async def test_an_unavailable_store_fails_the_whole_group_and_health_until_a_commit_works(store):
    commands, told = [request() for _ in range(3)], []
    async with started(store) as engine:
        engine.on_events.append(told.extend)
        store.full = True
        failures = await as_one_group(engine.committer, commands)
        assert [type(failure) for failure in failures] == [Unavailable] * 3
        assert (engine.health.store_works, len(store.transactions), audited(store), told) == (False, 1, [], [])
        store.full = False
        await engine.committer.submit(commands)
    assert engine.health.store_works and audited(store) == ids(commands)


@asynchronous
async def test_a_plain_write_that_fails_tells_its_caller_and_health(store):
    def write():
        raise Unavailable("The disk is full.")

    async with started(store) as engine:
        with pytest.raises(Unavailable, match="full"):
            await engine.committer.write(write)
        assert not engine.health.store_works


@asynchronous
async def test_cancelling_the_wait_cancels_neither_the_commit_nor_its_group(store):
    commands, told = [request(), request()], []
    async with started(store) as engine:
        engine.on_events.append(told.extend)
        async with held_up(engine.committer):
            gone, waiting = (engine.committer.submit([command]) for command in commands)
            gone.cancel()
        await waiting
    assert audited(store) == ids(commands) == [event["grant"] for event in told]


@asynchronous
async def test_stop_finishes_what_is_queued_or_gathered(store, endless_lull):
    queued, gathered = [request(), request()], request()
    async with started(store) as engine:
        committer = engine.committer
        await as_one_group(committer, [request() for _ in range(6)])
        async with held_up(committer):
            waits = [committer.submit(queued), committer.write(store.put_note, "name", "value", 10**9)]
            waits.append(committer.submit([gathered]))
            stopping = asyncio.create_task(committer.stop())
            await asyncio.sleep(0)
        await stopping
        assert all(wait.done() for wait in waits)
        assert (audited(store)[6:], store.note("name")) == (ids([*queued, gathered]), "value")


@pytest.mark.parametrize(("callers", "enough"), [(6, 6), (16, 16), (40, 28)])
@asynchronous
async def test_after_a_busy_group_commands_are_gathered_until_there_are_enough(store, endless_lull, callers, enough):
    async with started(store) as engine:
        committer = engine.committer
        await as_one_group(committer, [request() for _ in range(callers)])
        waits = [committer.submit([request()]) for _ in range(enough - 1)]
        assert await is_gathered(committer, waits[0])
        await asyncio.gather(*waits, committer.submit([request()]))
    assert len(store.transactions) == 2


@pytest.mark.parametrize("commands", [0, 1], ids=["it only reads", "it has a command"])
@asynchronous
async def test_a_command_waits_for_another_calls_quick_step_and_no_longer(
    store, endless_lull, no_step_is_slow, commands
):
    async with started(store) as engine:
        async with another_call_at_work(engine, *(request() for _ in range(commands))) as other:
            wait = engine.committer.submit([request()])
            assert await is_gathered(engine.committer, wait)
        await asyncio.wait_for(asyncio.gather(wait, other), 10)
    assert (len(store.transactions), len(audited(store))) == (1, 1 + commands)


@asynchronous
async def test_a_command_does_not_wait_for_a_slow_step(store, endless_lull):
    async with started(store) as engine, another_call_at_work(engine):
        await asyncio.sleep(0.02)
        assert not await is_gathered(engine.committer, engine.committer.submit([request()]))
        async with another_call_at_work(engine, request()) as quick:
            pass
        await asyncio.wait_for(quick, 10)


@asynchronous
async def test_a_call_that_was_given_up_is_not_waited_for(store, endless_lull, no_step_is_slow):
    async with started(store) as engine, another_call_at_work(engine) as other:
        other.cancel()
        await asyncio.sleep(0)
        assert not await is_gathered(engine.committer, engine.committer.submit([request()]))


async def busy():
    time.sleep(0.003)  # noqa: ASYNC251


@pytest.mark.parametrize("between", [lambda: asyncio.sleep(0.003), busy], ids=["idle loop", "busy loop"])
@asynchronous
async def test_a_trickle_of_commands_cannot_keep_the_first_waiting(store, no_step_is_slow, monkeypatch, between):
    monkeypatch.setattr(module, "_LULL", 3600)
    async with started(store) as engine, another_call_at_work(engine):
        waits = []
        for _ in range(20):
            waits.append(engine.committer.submit([request()]))
            await between()
        assert not await is_gathered(engine.committer, waits[0])


@asynchronous
async def test_a_lull_ends_the_gathering(store):
    async with started(store) as engine:
        await as_one_group(engine.committer, [request() for _ in range(6)])
        (settled,) = await engine.committer.submit([request()])
        assert audited(store)[6:] == [settled.record.id]


@asynchronous
async def test_plain_writes_and_a_few_callers_start_no_gathering(store, endless_lull):
    async with started(store) as engine:
        committer = engine.committer
        async with held_up(committer):
            waits = [committer.write(store.put_note, f"name {n}", "value", 10**9) for n in range(10)]
            waits += [committer.submit([request(), request()]) for _ in range(5)]
        await asyncio.gather(*waits)
        lone = committer.submit([request()])
        await committer.write(int)
        assert lone.done()


@asynchronous
async def test_a_library_that_exits_fails_its_call_and_not_the_writer(store):
    async with started(store) as engine:
        with pytest.raises(SendlatchError, match="SystemExit"):
            await engine.committer.write(sys.exit)
        assert await engine.committer.write(lambda: "written") == "written"
