"""The worker threads. A principal's calls queue for them together, so that a thread goes from one straight to the next.

Handing each call to a thread by itself costs a third as much again as screening a small email.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar, TypeVarTuple

from sendlatch_sidecar.logs import attempt
from sendlatch_sidecar.runtime.admission import Ticket
from sendlatch_sidecar.runtime.lane import Lane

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


class Threads:
    def __init__(self, reads_wait: bool) -> None:
        """`reads_wait` says that a step which reads the store leaves time for another."""
        self._reads_wait = reads_wait
        self._loop = asyncio.get_running_loop()
        self._lanes: list[Lane] = []
        # The last to be free is the first to be used, since its memory is still in the processor's cache.
        self._free: list[Lane] = []
        self._waiting: deque[tuple[Callable[[], Any], asyncio.Future[Any]]] = deque()
        self._freed = asyncio.Event()
        self._queues: dict[Slots, _Queue] = {}
        self._runners: set[asyncio.Task[None]] = set()
        #: When each was queued, oldest first.
        self._unanswered: dict[asyncio.Future[list[object]], float] = {}

    def will_answer_soon(self) -> bool:
        """Whether some call is waiting for its steps, and they are not yet known to be slow."""
        newest = next(reversed(self._unanswered.values()), None)
        return newest is not None and time.monotonic() - newest < _SLOW_STEP_SECONDS

    def run(self, function: Callable[[*Arguments], T], *args: *Arguments) -> "asyncio.Future[T]":
        """For the sidecar's own work, which counts against nobody."""
        call, answer = partial(function, *args), self._loop.create_future()
        if self._free:
            return self._free.pop().call(call, answer)
        if len(self._lanes) < _MAX_THREADS:
            try:
                (lane := Lane("work", self._on_free)).call(call, answer)
                self._lanes.append(lane)
                return answer
            except RuntimeError:  # The system allows no more threads, so the call waits for one that there is.
                if not self._lanes:
                    raise
        self._waiting.append((call, answer))
        return answer

    def _on_free(self, lane: Lane) -> None:
        while self._waiting:
            call, answer = self._waiting.popleft()
            if not answer.cancelled():
                lane.call(call, answer)
                return
        self._free.append(lane)
        self._freed.set()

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
        self._unanswered[answer] = time.monotonic()
        try:
            results: list[object] = await answer
        except asyncio.CancelledError:
            ticket.abandoned = True
            raise
        finally:
            del self._unanswered[answer]
        return results

    async def stop(self) -> None:
        await asyncio.gather(*self._runners)
        while len(self._free) < len(self._lanes):
            self._freed.clear()
            await self._freed.wait()
        for lane in self._lanes:
            lane.end()
        self._free, self._lanes = [], []

    async def _serve(self, queue: _Queue, slots: Slots) -> None:
        try:
            while queue.jobs:
                if queue.working and not self._reads_wait and await _keeps_moving(queue):
                    continue
                held = []
                queue.working += 1
                try:
                    for slot in slots:
                        await slot.acquire()
                        held.append(slot)
                    if queue.jobs:
                        await self.run(self._work_through, queue)
                finally:
                    queue.working -= 1
                    for slot in held:
                        slot.release()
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
