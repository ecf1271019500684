import asyncio
import threading

import pytest

from sendlatch_sidecar.core.principal import Principal, Right, Role
from sendlatch_sidecar.core.terms import Limits
from sendlatch_sidecar.runtime.admission import Admission
from sendlatch_sidecar.runtime.threads import Threads

AGENT = Principal("agent", (Right(Role.AGENT, ("default",), ("agent",)),))


@pytest.mark.parametrize("reads_wait", [False, True])
def test_a_slow_step_does_not_hold_up_the_same_principals_next_call(reads_wait):
    async def scenario():
        threads, admission, release = Threads(reads_wait), Admission(Limits()), threading.Event()
        slow = asyncio.create_task(threads.run_for(admission.admit(AGENT), [lambda: release.wait(30)]))
        await asyncio.sleep(0)
        try:
            async with asyncio.timeout(10):
                quick = [await threads.run_for(admission.admit(AGENT), [lambda n=n: n]) for n in range(3)]
        finally:
            release.set()
        return quick, await slow, await threads.stop()

    assert asyncio.run(scenario()) == ([[0], [1], [2]], [True], None)


def test_calls_beyond_the_threads_wait_their_turn_and_one_given_up_is_never_made(monkeypatch):
    monkeypatch.setattr("sendlatch_sidecar.runtime.threads._MAX_THREADS", 1)

    async def scenario():
        threads, release, made = Threads(False), threading.Event(), []
        threads.run(release.wait, 30).cancel()
        given_up, failing, last = (threads.run(*call) for call in [(made.append, 1), (int, "x"), (made.append, 3)])
        given_up.cancel()
        release.set()
        await threads.stop()
        return made, type(failing.exception()), last.done()

    assert asyncio.run(scenario()) == ([3], ValueError, True)


def test_a_call_waits_for_a_busy_thread_when_the_system_allows_no_other(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    async def scenario():
        threads, release = Threads(False), threading.Event()
        threads.run(release.wait, 30)
        with monkeypatch.context() as patch:
            patch.setattr(threading.Thread, "start", refuse)
            second = threads.run(int, "2")
        release.set()
        async with asyncio.timeout(10):
            return await second, await threads.stop()

    assert asyncio.run(scenario()) == (2, None)
