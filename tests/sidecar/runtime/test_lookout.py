import asyncio
from contextlib import closing
from types import SimpleNamespace

import pytest

from sendlatch_sidecar.runtime import lookout
from sendlatch_sidecar.runtime.health import Health
from sendlatch_sidecar.runtime.lookout import Lookout
from sendlatch_sidecar.runtime.supervisor import Supervisor
from sendlatch_sidecar.store.interface import GrantRow, Writes
from sendlatch_sidecar.store.sqlite import SqliteStore
from tests.support.clock import Wrapped


@pytest.fixture
def world(tmp_path, monkeypatch):
    """A lookout that has come to rest, on a clock that the test moves."""
    clock = SimpleNamespace(passed=0.0, skew=0.0)
    clock.monotonic, clock.time = lambda: clock.passed, lambda: clock.passed + clock.skew
    monkeypatch.setattr(lookout, "time", clock)
    with closing(SqliteStore(tmp_path / "store.db")) as store:
        world = SimpleNamespace(clock=clock, store=store, file=tmp_path / "policy.toml", busy=False, woken=0)
        world.supervisor = SimpleNamespace(resting=False, wake=lambda: setattr(world, "woken", world.woken + 1))
        world.lookout = Lookout(world.supervisor, store, [world.file, None], [lambda: world.busy])
        settle(world)
        yield world


def after(world, seconds):
    world.clock.passed += seconds
    world.woken = 0
    world.lookout.look()
    return world.supervisor.resting, world.woken


def settle(world):
    assert [after(world, 1.25) for _ in range(4)][-1] == (True, 0)


def commit_elsewhere(world):
    with closing(SqliteStore(world.store.path)) as other:
        other.put_note("roster", "{}", 10**6)


CHANGES = {
    "a commit by another": commit_elsewhere,
    "a new file": lambda world: world.file.write_text(""),
    "a jump of the clock": lambda world: setattr(world.clock, "skew", 3600),
    "a busy job": lambda world: setattr(world, "busy", True),
    "a removed store": lambda world: world.store.path.unlink(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_any_change_ends_the_rest_at_the_next_look(world, change):
    CHANGES[change](world)
    assert after(world, 0.25) == (False, 1)
    assert after(world, 0.75) == (False, 1)


def test_a_grant_that_falls_due_ends_the_rest(world, monkeypatch):
    due = world.store.now() + 3600 * 10**6
    with world.store.transaction(["default"]) as txn:
        txn.save(Writes(grants={"g": GrantRow("g", "default", "", "", "", 1, due, 0, 0, b"")}))
    settle(world)
    monkeypatch.setattr(world.store, "now", lambda: due)
    assert after(world, 0.25) == (False, 1)


def test_resting_jobs_still_get_a_turn_before_the_roster_would_see_an_outage(world):
    assert 1 in [after(world, 0.25)[1] for _ in range(36)]
    assert world.supervisor.resting


def test_a_store_that_cannot_tell_is_always_polled(world):
    world.lookout = Lookout(world.supervisor, Wrapped(world.store), [], [])
    assert {after(world, 2) for _ in range(4)} == {(False, 1)}


def test_a_fault_in_looking_ends_the_rest(world):
    del world.busy
    with pytest.raises(AttributeError):
        after(world, 0.25)
    assert not world.supervisor.resting


def test_a_wake_during_a_jobs_turn_gives_it_another():
    async def scenario():
        supervisor, turns = Supervisor(Health()), []
        supervisor.resting = True

        async def job():
            turns.append("turn")
            if len(turns) == 1:
                supervisor.wake()

        supervisor.every(0, "job", job, polls=True)
        for _ in range(20):
            await asyncio.sleep(0)
        await supervisor.stop_tasks()
        return len(turns)

    assert asyncio.run(scenario()) == 2
