"""The worker threads. A principal's calls queue for them together, so that a thread goes from one straight to the next.

Handing each call to a thread by itself costs a third as much again as screening a small email.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import TypeVar, TypeVarTuple

from sendlatch_sidecar.logs import attempt
from sendlatch_sidecar.runtime.admission import Ticket

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")
Slots = tuple[asyncio.Semaphore, ...]

# Threads start only when needed. What bounds them is each tenant's share, so that none waits for another's.
_MAX_THREADS = 64
_THREADS_A_QUEUE = 2
# A queue gives its thread up this often, and waits for one again. A long batch goes to the back of it then.
_SLICE_SECONDS = 0.05
# Two threads that only compute take turns, and are slower than one. So the second then waits for a step this slow.
_SLOW_STEP_SECONDS = 0.01


@dataclass(slots=True)
class _Job:
    ticket: Ticket
    steps: deque[Callable[[], object]]
    answer: "asyncio.Future[list[object]]"
    results: list[object] = field(default_factory=list)


@dataclass(slots=True)
class _Queue:
    jobs: deque[_Job] = field(default_factory=deque)
    runners: int = 0
    #: The runners that have a thread, or are waiting for one.
    working: int = 0
    #: Changes whenever a thread takes a job.
    taken: int = 0

    def stop_working(self) -> None:
        self.working -= 1


class Threads:
    def __init__(self, reads_wait: bool) -> None:
        """`reads_wait` says that a step which reads the store leaves time for another."""
        self._reads_wait = reads_wait
        self._loop = asyncio.get_running_loop()
        self._pool = ThreadPoolExecutor(_MAX_THREADS, "work")
        self._queues: dict[Slots, _Queue] = {}
        self._runners: set[asyncio.Task[None]] = set()

    def run(self, function: Callable[[*Arguments], T], *args: *Arguments) -> "asyncio.Future[T]":
        """For the sidecar's own work, which counts against nobody."""
        return self._loop.run_in_executor(self._pool, function, *args)

    async def run_for(self, ticket: Ticket, steps: Iterable[Callable[[], object]]) -> list[object]:
        """Each step's result or SendlatchError, within the principal's and the tenant's shares of the threads."""
        slots, answer = ticket.thread_slots, self._loop.create_future()
        queue = self._queues.get(slots) or self._queues.setdefault(slots, _Queue())
        ticket.retain()  # A thread cannot be cancelled, so the call counts against its principal until its step ends.
        queue.jobs.append(_Job(ticket, deque(steps), answer))
        if queue.runners < _THREADS_A_QUEUE:
            queue.runners += 1
            self._runners.add(runner := self._loop.create_task(self._serve(queue, slots)))
            runner.add_done_callback(self._runners.discard)
        try:
            results: list[object] = await answer
        except asyncio.CancelledError:
            ticket.abandoned = True
            raise
        return results

    async def stop(self) -> None:
        await asyncio.gather(*self._runners)
        await asyncio.to_thread(self._pool.shutdown)

    async def _serve(self, queue: _Queue, slots: Slots) -> None:
        try:
            while queue.jobs:
                if queue.working and not self._reads_wait and await _keeps_moving(queue):
                    continue
                async with AsyncExitStack() as held:
                    queue.working += 1
                    held.callback(queue.stop_working)
                    for slot in slots:
                        await held.enter_async_context(slot)
                    if queue.jobs:
                        await self.run(self._work_through, queue)
        finally:
            queue.runners -= 1

    def _work_through(self, queue: _Queue) -> None:
        jobs, until = queue.jobs, time.monotonic() + _SLICE_SECONDS
        while time.monotonic() < until:
            try:
                job = jobs.popleft()
            except IndexError:  # Asking first would race with the queue's other thread.
                return
            queue.taken += 1
            while job.steps and not job.ticket.abandoned:
                job.results.append(attempt(job.steps.popleft()))
                if time.monotonic() >= until:
                    break
            if job.steps and not job.ticket.abandoned:
                jobs.append(job)
            else:
                self._loop.call_soon_threadsafe(_finish, job)
            del job  # It may hold a large email.


async def _keeps_moving(queue: _Queue) -> bool:
    taken = queue.taken
    await asyncio.sleep(_SLOW_STEP_SECONDS)
    return queue.taken != taken


def _finish(job: _Job) -> None:
    job.ticket.release()
    if not job.answer.cancelled():
        job.answer.set_result(job.results)
