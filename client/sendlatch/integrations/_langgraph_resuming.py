"""Decides which of a graph's threads to resume, and with what. The helpers in langgraph.py do the running."""

import json
import logging
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from sendlatch._wire.client import Client
from sendlatch.errors import Invalid, NotConfigured, NotFound, SendlatchError
from sendlatch.grant import State
from sendlatch.integrations import _langgraph_internals as internals
from sendlatch.integrations import _langgraph_runs as runs

ByThread = Callable[[str], Any]
OnError = Callable[[str, Exception], object]

# In the metadata of the checkpoints that a resumed run writes. It is how an unfinished one is found after a restart.
_RESUMED = "sendlatch_resumed"
_FIRST_RETRY, _MAX_RETRY = 1.0, 300.0
_FIRST_PAUSE, _MAX_PAUSE = 0.5, 60.0


class GateFailed(Exception):
    """Carries an error of the gate, which is no fault of one thread's, past the handler for those."""

    def __init__(self, error: SendlatchError) -> None:
        self.error = error


class Pause(NamedTuple):
    """One of our interrupts."""

    id: str
    grant: str
    needs: list[str]


class Resuming:
    def __init__(
        self, graph: Any, client: Client, config: ByThread | None, context: ByThread | None, on_error: OnError | None
    ) -> None:
        if not isinstance(client, Client):
            raise Invalid("client: give a sendlatch.Client, for an async graph too.")
        if not graph.checkpointer:
            raise NotConfigured("The graph has no checkpointer, so it has no threads to resume.")
        if not all(given is None or callable(given) for given in (config, context)):
            raise Invalid("config and context are functions, which are given a thread's id.")
        self._graph, self._client, self._config, self._context = graph, client, config, context
        self._on_error = on_error or _log
        #: For each thread that failed: how long it was last left, and until when.
        self._failed: dict[str, tuple[float, float]] = {}
        self._pause = _FIRST_PAUSE

    def not_backing_off(self, threads: Iterable[str]) -> list[str]:
        listed, now = dict.fromkeys(threads), time.monotonic()
        self._failed = {thread: times for thread, times in self._failed.items() if thread in listed}
        return [thread for thread in listed if thread not in self._failed or self._failed[thread][1] <= now]

    def due(self, state: Any, whole_step: Any) -> Pause | None:
        """The decided email for whose sake a thread should run on. `whole_step` is as `has_failed` says."""
        open_tasks = [task for task in state.tasks if task.result is None]
        pauses = _pauses(open_tasks)
        # A task with a question open waits for its answer, whatever became of an earlier try.
        stopped = [task for task in open_tasks if not task.interrupts]
        metadata = state.metadata or {}
        resumed = metadata.get(_RESUMED) if metadata.get("source") == "loop" else None
        failed = any(task.error for task in stopped)
        # With no error, its process died, unless it stands at one of the graph's own breakpoints.
        if resumed and stopped and (failed or not runs.has_breakpoints(self._graph)):
            pauses.append(Pause(*json.loads(resumed)))
        elif failed and whole_step:
            pauses += _pauses(task for task in whole_step.tasks if task.result is not None)
        return next(filter(self._is_decided, pauses), None)

    def arguments(self, thread: str, state: Any, pause: Pause) -> dict[str, Any]:
        """For `invoke`: what the run was started with. It raises if some of that cannot be had."""
        started = runs.recall(pause.id)
        config = dict((self._config(thread) if self._config else None) or {})
        saved = {name: value for name, value in runs.saved_values(state.metadata or {}).items() if name != _RESUMED}
        configurable = saved | started.configurable | config.get("configurable", {}) | {"thread_id": thread}
        context = self._context(thread) if self._context else started.context
        have = {*configurable, *(self._graph.config or {}).get("configurable", {})}
        missing = [name for name in pause.needs if name != runs.CONTEXT and name not in have]
        if context is None and not self._context and runs.CONTEXT in pause.needs:
            raise _lost(thread, "a context", "context")
        if missing and not self._config:
            raise _lost(thread, f"the configurable {', '.join(missing)}", "config")
        config |= {"configurable": configurable, "metadata": config.get("metadata", {}) | {_RESUMED: json.dumps(pause)}}
        return {"input": None, "config": config, "context": context}

    def finished(self, thread: str, pause: Pause | None, result: Any = None) -> None:
        self._failed.pop(thread, None)
        if pause and not (isinstance(result, dict) and "__interrupt__" in result):
            runs.forget(pause.id)

    def failed(self, thread: str, error: Exception) -> None:
        if isinstance(error, GateFailed):
            raise error.error from None
        delay = min(self._failed[thread][0] * 2, _MAX_RETRY) if thread in self._failed else _FIRST_RETRY
        self._failed[thread] = (delay, time.monotonic() + delay)
        self._on_error(thread, error)

    def next_pause(self, woken: bool) -> float:
        """A decision can come before its interrupt has been saved, so there is another pass even when none arrives."""
        self._pause = _FIRST_PAUSE if woken else min(self._pause * 4, _MAX_PAUSE)
        retries = (max(until - time.monotonic(), _FIRST_PAUSE) for _, until in self._failed.values())
        return min([self._pause, *retries])

    def _is_decided(self, pause: Pause) -> bool:
        try:
            return self._client.wait(pause.grant, 0).state is not State.PENDING
        except NotFound:
            return False  # Another agent's, on the same checkpointer.
        except SendlatchError as error:
            raise GateFailed(error) from error


def has_failed(state: Any) -> bool:
    """Then `due` needs the thread's state as read at its checkpoint, which also has the finished tasks' interrupts."""
    return any(task.error for task in state.tasks)


def _pauses(tasks: Iterable[Any]) -> list[Pause]:
    ours = [one for task in tasks for one in task.interrupts if internals.is_ours(one.value)]
    return [Pause(one.id, one.value[internals.GRANT], one.value.get(runs.NEEDS, [])) for one in ours]


def _lost(thread: str, what: str, option: str) -> NotConfigured:
    return NotConfigured(
        f"Thread {thread} was started with {what}, which LangGraph does not save, so it was not resumed. "
        f"Give the helper {option}=, a function from a thread's id to its {option}."
    )


def _log(thread: str, error: Exception) -> None:
    logging.getLogger("sendlatch").error("Thread %s could not run on, and will be tried again.", thread, exc_info=error)
