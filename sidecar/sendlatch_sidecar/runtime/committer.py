"""The one thread that writes. It decides whatever has queued in one transaction, and answers after the commit."""

import asyncio
import queue
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar, TypeVarTuple

from sendlatch.errors import SendlatchError, Unavailable
from sendlatch_sidecar.core.commands import Command
from sendlatch_sidecar.core.terms import Limits, Times
from sendlatch_sidecar.logs import attempt
from sendlatch_sidecar.runtime.clock import ClockWatch
from sendlatch_sidecar.runtime.transaction import Events, Guard, transact
from sendlatch_sidecar.store.interface import Store

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_MAX_GROUP = 512
_MAX_GATHERED = 28
_BUSY_GROUP = 6
# A gathering ends after this long without a command, and after this long in all.
_LULL, _MAX_WAIT = 0.004, 0.02


class _Job(NamedTuple):
    future: "asyncio.Future[Any]"
    commands: Sequence[Command[object]] = ()
    write: Callable[[], object] | None = None


class Committer:
    def __init__(
        self,
        store: Store,
        times: Times,
        limits: Limits,
        on_commit: Callable[[Events], None],
        on_fault: Callable[[Unavailable], None],
        more_coming: Callable[[], bool],
    ) -> None:
        """The callbacks run on the event loop. `more_coming` says whether another call may soon have a command."""
        self._store, self._times, self._limits = store, times, limits
        self._on_commit, self._on_fault, self._more_coming = on_commit, on_fault, more_coming
        self.clock = ClockWatch()
        self.guard: Guard | None = None
        self._loop = asyncio.get_running_loop()
        # Its length is bounded by what the gate lets each principal have in flight.
        self._queue: queue.SimpleQueue[list[_Job] | None] = queue.SimpleQueue()
        self._gathered: list[_Job] = []
        self._deadline: asyncio.TimerHandle | None = None
        self._gathering_ends = 0.0
        self._commands_gathered = self._callers_in_last_group = 0
        self._thread = threading.Thread(target=self._run, name="committer", daemon=True)
        self._thread.start()

    def submit(self, commands: Sequence[Command[T]]) -> "asyncio.Future[list[T | SendlatchError]]":
        """A command that is refused, or meets a bug, fails alone. Cancelling the wait does not cancel the commit."""
        future = self._loop.create_future()
        if not commands:
            future.set_result([])
            return future
        self._gathered.append(_Job(future, commands))
        self._commands_gathered += len(commands)
        self._hand_over_if_enough()
        if self._gathered:
            now = self._loop.time()
            if self._deadline:
                self._deadline.cancel()
            else:
                self._gathering_ends = now + _MAX_WAIT
            if now < self._gathering_ends:
                self._deadline = self._loop.call_later(min(_LULL, self._gathering_ends - now), self._hand_over)
            else:  # On a busy loop, a timer that is set again at each turn never runs.
                self._hand_over()
        return future

    def reconsider(self) -> None:
        """Call it when `more_coming` may have become false. The caller has this turn to submit a command."""
        if self._gathered and not self._more_coming():
            self._loop.call_soon(self._hand_over_if_enough)

    def write(self, function: Callable[[*Arguments], T], *args: *Arguments) -> "asyncio.Future[T]":
        """Queues a write that is no command. Keep it short, since commands wait behind it."""
        future = self._loop.create_future()
        self._queue.put([_Job(future, write=partial(function, *args))])
        return future

    async def stop(self) -> None:
        self._hand_over()
        self._queue.put(None)
        await asyncio.to_thread(self._thread.join)

    def _hand_over_if_enough(self) -> None:
        """A commit costs several times what a command does. So commands are gathered while more are coming, and under
        load until as many callers have come as the last group had. A lone caller never waits."""
        expected = self._callers_in_last_group if self._callers_in_last_group >= _BUSY_GROUP else 0
        if self._commands_gathered >= _MAX_GATHERED or (len(self._gathered) >= expected and not self._more_coming()):
            self._hand_over()

    def _hand_over(self) -> None:
        if self._deadline:
            self._deadline.cancel()
        if self._gathered:
            self._queue.put(self._gathered)
        self._gathered, self._commands_gathered, self._deadline = [], 0, None

    def _run(self) -> None:
        while jobs := self._next_group():
            self._serve(jobs)
            del jobs  # They may hold a large email.

    def _next_group(self) -> list[_Job]:
        jobs = self._queue.get() or []
        size = sum(len(job.commands) for job in jobs)
        while jobs and size < _MAX_GROUP and not self._queue.empty():
            if (more := self._queue.get()) is None:
                self._queue.put(None)
                break
            jobs += more
            size += sum(len(job.commands) for job in more)
        return jobs

    def _serve(self, jobs: list[_Job]) -> None:
        if deciding := [job for job in jobs if job.commands]:
            self._callers_in_last_group = len(deciding)
            self._loop.call_soon_threadsafe(self._answer, deciding, *self._decide(deciding))
        for job in jobs:
            if job.write:
                self._loop.call_soon_threadsafe(self._answer, [job], [attempt(job.write)], [])

    def _decide(self, jobs: list[_Job]) -> tuple[Sequence[object], Events]:
        commands = [command for job in jobs for command in job.commands]
        together = self._transact(commands)
        if isinstance(together, Unavailable):
            return [together] * len(jobs), []
        answers, events = self._one_by_one(commands) if isinstance(together, SendlatchError) else together
        answers_left = iter(answers)
        return [[next(answers_left) for _ in job.commands] for job in jobs], events

    def _one_by_one(self, commands: list[Command[object]]) -> tuple[list[object], Events]:
        """After a bug has undone a whole group, so that only the command at fault fails."""
        answers: list[object] = []
        events: Events = []
        for command in commands:
            alone = self._transact([command])
            if isinstance(alone, SendlatchError):
                answers.append(alone)
            else:
                answers += alone[0]
                events += alone[1]
        return answers, events

    def _transact(self, commands: list[Command[object]]) -> tuple[list[object], Events] | SendlatchError:
        return attempt(partial(transact, self._store, commands, self._times, self._limits, self.clock, self.guard))

    def _answer(self, jobs: list[_Job], results: Sequence[object], events: Events) -> None:
        for job, result in zip(jobs, results, strict=True):
            if job.future.cancelled():
                continue
            if isinstance(result, SendlatchError):
                job.future.set_exception(type(result)(str(result)))  # Its own copy, with its own traceback.
            else:
                job.future.set_result(result)
        if isinstance(results[0], Unavailable):
            self._on_fault(results[0])
        elif events:
            self._loop.call_soon(self._on_commit, events)  # After the callers have been answered.
