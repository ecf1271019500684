"""Keeps every background worker going. One that fails is logged, shown in health, and run again after a backoff."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from sendlatch.errors import Unavailable
from sendlatch_sidecar.runtime.health import Health, Trouble

_MIN_BACKOFF, _MAX_BACKOFF = 0.25, 10.0
# A worker that never returns counts as well again once it has run for this long.
_SETTLED = 3.0
# A timer may go off this early.
_TIMER_SLACK = 0.002


def until_next(period: float) -> float:
    """The wait for a job's next turn. Frequent jobs keep to one beat, since waking costs more than most of them do."""
    if not 0 < period <= 1:
        return period
    return period - (time.monotonic() + _TIMER_SLACK) % period + _TIMER_SLACK


class Supervisor:
    """Use it on the event loop. `endless` marks a job that is not expected to return."""

    def __init__(self, health: Health) -> None:
        self._health = health
        self._tasks: list[asyncio.Task[None]] = []
        #: While it is true, a job that polls runs once for each `wake`.
        self.resting = False
        self._woken: list[asyncio.Event] = []

    def wake(self) -> None:
        for woken in self._woken:
            woken.set()

    def every(
        self,
        seconds: float,
        name: str,
        job: Callable[[], Awaitable[object]],
        *,
        at_once: bool = True,
        endless: bool = False,
        polls: bool = False,
    ) -> None:
        """Repeats a job in a task, until `stop_tasks`. One that `polls` has work only after a change."""
        worker = _Worker(name, self._health, endless)
        self._woken.append(woken := asyncio.Event())

        async def repeat() -> None:
            await asyncio.sleep(0 if at_once else seconds)
            while not task.cancelling():
                with worker.run(stopping=task.cancelling):
                    await job()
                if not task.cancelling():
                    await asyncio.sleep(max(until_next(seconds), worker.backoff))
                    if polls and self.resting and not worker.backoff:
                        await woken.wait()
                    woken.clear()

        task = asyncio.create_task(repeat(), name=name)
        self._tasks.append(task)

    def thread(
        self, name: str, job: Callable[[], object], stopping: threading.Event, *, endless: bool = False
    ) -> threading.Thread:
        """Repeats a job that blocks in a thread of its own, until `stopping` is set."""
        worker = _Worker(name, self._health, endless)

        def repeat() -> None:
            while not stopping.wait(worker.backoff):
                with worker.run(stopping=stopping.is_set):
                    job()

        thread = threading.Thread(target=repeat, name=name, daemon=True)
        thread.start()
        return thread

    async def stop_tasks(self) -> None:
        tasks, self._tasks = self._tasks, []
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


class _Worker:
    def __init__(self, name: str, health: Health, endless: bool) -> None:
        self._trouble, self._endless = Trouble(health, name), endless
        self.backoff = 0.0

    @contextmanager
    def run(self, stopping: Callable[[], object]) -> Iterator[None]:
        settling = threading.Timer(_SETTLED, self._recovered) if self._endless and self.backoff else None
        if settling:
            settling.daemon = True
            settling.start()
        try:
            yield
        except Unavailable:  # The store's failure is a fault of its own, and work must resume as soon as it ends.
            self.backoff = _MIN_BACKOFF
        except BaseException as error:  # A library may call sys.exit, or let a cancellation of its own escape.
            if not (stopping() and isinstance(error, asyncio.CancelledError)):
                self._failed(error)
        else:
            self._recovered()
        finally:
            if settling:
                settling.cancel()

    def _failed(self, error: BaseException) -> None:
        self.backoff = min(self.backoff * 2 or _MIN_BACKOFF, _MAX_BACKOFF)
        self._trouble.show(error)

    def _recovered(self) -> None:
        self.backoff = 0
        self._trouble.clear()
