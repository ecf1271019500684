"""Carries out plans: commands go to the committer, and slow or blocking work to threads."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, TypeVarTuple

from sendlatch.errors import SendlatchError, Unavailable
from sendlatch_sidecar.audit.lineage import Recovered
from sendlatch_sidecar.core.commands import Command, Unfinished, WithDraft
from sendlatch_sidecar.core.terms import Limits, Times
from sendlatch_sidecar.logs import failure_of, log_events
from sendlatch_sidecar.runtime import counting
from sendlatch_sidecar.runtime.admission import Ticket
from sendlatch_sidecar.runtime.committer import Committer
from sendlatch_sidecar.runtime.feed import Feed
from sendlatch_sidecar.runtime.health import Health
from sendlatch_sidecar.runtime.plans import Plan, Step, Work, Write
from sendlatch_sidecar.runtime.supervisor import Supervisor
from sendlatch_sidecar.runtime.threads import Threads
from sendlatch_sidecar.runtime.transaction import Events
from sendlatch_sidecar.store.interface import Store, is_in_process

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_MAX_BLOB_BYTES_AT_ONCE = 2**20


class Engine:
    def __init__(self, store: Store, times: Times, limits: Limits) -> None:
        self.store = store
        self.health = Health()
        self.supervisor = Supervisor(self.health)
        self.feed = Feed(store, self.supervisor)
        self._threads = Threads(reads_wait=not is_in_process(store))
        self.committer = Committer(
            store, times, limits, self.committed, self.health.fail, self._threads.will_answer_soon
        )
        self.on_events: list[Callable[[Events], None]] = [log_events]
        #: By tenant. A place in a chain from before one of these may now be another event's, or beyond the end.
        self.recoveries: Mapping[str, Sequence[Recovered]] = {}
        self._committed = False
        self._counting: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def run(self, ticket: Ticket, plan: Plan[T]) -> T:
        value: object = None
        try:
            while True:
                step = plan.throw(value) if isinstance(value, SendlatchError) else plan.send(value)
                del value  # Nothing here may keep a large email alive.
                value = await self._take(ticket, step)
                del step
        except StopIteration as done:
            result: T = done.value
            return result
        except Exception as error:
            value = failure_of(error)
        try:
            raise value
        finally:
            del value  # Or this frame and the traceback would keep each other alive.

    async def run_all(self, ticket: Ticket, plans: Sequence[Plan[T]]) -> list[T | SendlatchError]:
        """Advances the plans in step, so that a batch costs one commit and one change of thread a round."""
        results: list[Any] = [None] * len(plans)
        ready: list[tuple[int, object]] = [(index, None) for index in range(len(plans))]
        while ready:
            commands: dict[int, Command[object]] = {}
            work: dict[int, Work] = {}
            others: dict[int, Write | Sequence[Command[object]]] = {}
            for index, value in ready:
                try:
                    plan = plans[index]
                    step = plan.throw(value) if isinstance(value, SendlatchError) else plan.send(value)
                except StopIteration as done:
                    results[index] = done.value
                except Exception as error:
                    results[index] = failure_of(error)
                else:
                    if isinstance(step, Command):
                        commands[index] = step
                    elif isinstance(step, Work):
                        work[index] = step
                    else:
                        others[index] = step

            ready, value, step = [], None, ()  # Nothing here may keep a large email alive.
            if work:
                ready += zip(work, await self._work_for(ticket, work.values()), strict=True)
            for indexes in _in_lots(commands):
                try:
                    ready += zip(indexes, await self.submit([commands[i] for i in indexes]), strict=True)
                except SendlatchError as error:
                    ready += [(index, failure_of(error)) for index in indexes]
            for index, other in others.items():
                ready.append((index, await self._take(ticket, other)))
        return results

    async def _take(self, ticket: Ticket, step: Step) -> object:
        """The result or SendlatchError of one step."""
        try:
            if isinstance(step, Command):
                return (await self.submit([step]))[0]
            if isinstance(step, Work):
                return (await self._work_for(ticket, [step]))[0]
            return await (self.committer.write(step.function) if isinstance(step, Write) else self.submit(step))
        except SendlatchError as error:
            return failure_of(error)

    async def _work_for(self, ticket: Ticket, work: Iterable[Work]) -> list[object]:
        results = await self._threads.run_for(ticket, (one.function for one in work))
        self.committer.reconsider()
        for result in results:
            if isinstance(result, Unavailable):
                self.health.fail(result)
        return results

    async def submit(self, commands: Sequence[Command[T]]) -> list[T | SendlatchError]:
        """As the committer's. A command that finds the counts for caps far behind waits until they are not."""
        answers = await self.committer.submit(commands)
        while waiting := [at for at, answer in enumerate(answers) if answer is Unfinished.COUNT]:
            try:
                for tenant in {commands[at].tenant for at in waiting}:
                    await self.count(tenant)
                again = await self.committer.submit([commands[at] for at in waiting])
            except SendlatchError as error:  # The others have been decided, and must be answered so.
                again = [failure_of(error) for _ in waiting]
            for at, answer in zip(waiting, again, strict=True):
                answers[at] = answer
        return answers

    async def count(self, tenant: str) -> None:
        """Brings a tenant's counts nearly up to date, in short writes between which other commands are decided."""
        async with self._counting[tenant]:
            start, lots = await self.work(counting.first_steps, self.store, tenant)
            for lot in lots:
                await self.committer.write(counting.note_grants, self.store, tenant, lot)
            while not await self.committer.write(counting.step, self.store, tenant, start):
                pass

    async def work(self, function: Callable[[*Arguments], T], *args: *Arguments) -> T:
        """Runs something slow or blocking in a worker thread. It may read the store, and must not write to it."""
        try:
            return await self._threads.run(function, *args)
        except Unavailable as error:
            self.health.fail(error)
            raise

    async def stop(self) -> None:
        await self.supervisor.stop_tasks()
        await self.feed.stop()
        await self.committer.stop()
        await self._threads.stop()

    def is_busy(self) -> bool:
        """Whether something is wrong, or has been committed here since the last call."""
        committed, self._committed = self._committed, False
        return committed or bool(self.health.faults)

    def learn_of(self, recoveries: Mapping[str, Sequence[Recovered]]) -> None:
        if recoveries != self.recoveries:
            self.recoveries = recoveries
            self.feed.wake_all()

    def committed(self, events: Events) -> None:
        self._committed = True
        self.health.recover()
        for event in events if self.feed.is_watched else ():
            self.feed.wake(event["tenant"], (event.get("grant", ""),))
        for listener in self.on_events:
            listener(events)


def _in_lots(commands: dict[int, Command[object]]) -> Iterator[list[int]]:
    """Their indexes, cut so that others can reach the writer between the lots of a batch that has many blobs."""
    lot: list[int] = []
    size = 0
    for index, command in commands.items():
        lot.append(index)
        if isinstance(command, WithDraft) and not command.draft.blobs_first:
            size += sum(map(len, command.draft.blobs.values()))
            if size >= _MAX_BLOB_BYTES_AT_ONCE:
                yield lot
                lot, size = [], 0
    if lot:
        yield lot
