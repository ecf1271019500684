"""Carries out the gate's plans: commands go to the committer, and slow or blocking work to threads."""

import asyncio
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

from sendlatch.errors import SendlatchError, Unavailable
from sendlatch_sidecar.admission import Caller
from sendlatch_sidecar.committer import Committer, Events
from sendlatch_sidecar.config import Config
from sendlatch_sidecar.core.commands import Command
from sendlatch_sidecar.feed import Feed
from sendlatch_sidecar.health import Health
from sendlatch_sidecar.logs import internal_error, log_events
from sendlatch_sidecar.store.interface import Store

T = TypeVar("T")


class Work(NamedTuple):
    """Run this off the event loop."""

    function: Callable[[], Any]


class Write(NamedTuple):
    """Run this in the writer's thread."""

    function: Callable[[], Any]


#: Yields steps and is sent their results. A step's error is raised at its yield, except within a list.
Plan = Generator[Command | Sequence[Command] | Work | Write, Any, T]


class Engine:
    def __init__(self, store: Store, config: Config) -> None:
        self.store = store
        self.health = Health()
        self.feed = Feed(store)
        self.committer = Committer(store, config.times, config.limits, self._committed, self.health.fail)
        self.on_events: list[Callable[[Events], None]] = [log_events]
        self._threads = ThreadPoolExecutor(8, "work")

    async def run(self, caller: Caller, plan: Plan[T]) -> T:
        (result,) = await self.run_all(caller, [plan])
        if isinstance(result, SendlatchError):
            try:
                raise result
            finally:
                del result  # Or this frame and the traceback would keep a large email alive between them.
        return result

    async def run_all(self, caller: Caller, plans: Sequence[Plan[T]]) -> list[T | SendlatchError]:
        """Advances the plans in step, so that a batch costs one commit and one change of thread a round."""
        results: list[Any] = [None] * len(plans)
        ready: list[tuple[int, Any]] = [(index, None) for index in range(len(plans))]
        while ready:
            commands: dict[int, Command] = {}
            work: dict[int, Work] = {}
            others: dict[int, Write | Sequence[Command]] = {}
            for index, value in ready:
                try:
                    plan = plans[index]
                    step = plan.throw(value) if isinstance(value, SendlatchError) else plan.send(value)
                except StopIteration as done:
                    results[index] = done.value
                except SendlatchError as error:
                    results[index] = _bare(error)
                except Exception as error:
                    results[index] = internal_error(error)
                else:
                    if isinstance(step, Command):
                        commands[index] = step
                    elif isinstance(step, Work):
                        work[index] = step
                    else:
                        others[index] = step

            ready, value, step = [], None, ()  # Nothing here may keep a large email alive.
            if work:
                ready += zip(work, await self.work_for(caller, _attempt_each, work.values()), strict=True)
                for _, value in ready:
                    if isinstance(value, Unavailable):
                        self.health.fail(value)
            if commands:
                try:
                    ready += zip(commands, await self.committer.submit(list(commands.values())), strict=True)
                except SendlatchError as error:
                    ready += [(index, _bare(error)) for index in commands]
            for index, other in others.items():
                try:
                    waited = (
                        self.committer.write(other.function)
                        if isinstance(other, Write)
                        else self.committer.submit(other)
                    )
                    ready.append((index, await waited))
                except SendlatchError as error:
                    ready.append((index, _bare(error)))
        return results

    async def work_for(self, caller: Caller, function: Callable[..., T], *args: Any) -> T:
        """No principal can occupy more than its share of the threads."""
        async with caller.share.working:
            return await self.work(function, *args)

    async def work(self, function: Callable[..., T], *args: Any) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, function, *args)
        except Unavailable as error:
            self.health.fail(error)
            raise

    async def stop(self) -> None:
        await self.committer.stop()
        await asyncio.to_thread(self._threads.shutdown)

    def _committed(self, events: Events) -> None:
        self.health.recover()
        for event in events:
            self.feed.wake(event["tenant"], (event.get("grant", ""),))
        for listener in self.on_events:
            listener(events)


def _attempt_each(steps: Sequence[Work]) -> list[Any]:
    results = []
    for step in steps:
        try:
            results.append(step.function())
        except SendlatchError as error:
            results.append(_bare(error))
        except Exception as error:
            results.append(internal_error(error))
    return results


def _bare(error: SendlatchError) -> SendlatchError:
    """Without the frames that it passed through, which may hold a large email."""
    error.__context__ = error.__cause__ = None
    return error.with_traceback(None)
