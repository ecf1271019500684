"""All that the tool needs of LangGraph's private parts, and a check that they work as it expects."""

import contextvars
import dataclasses
import hashlib
import itertools
import json
import threading
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache, wraps
from importlib.metadata import version
from typing import Any, NoReturn

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphInterrupt
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Interrupt, interrupt
from langsmith import tracing_context

from sendlatch.errors import NotConfigured
from sendlatch.integrations import _langgraph_runs as runs

GRANT = "sendlatch_grant"
# LangGraph hands it down to every task and subgraph, and neither saves nor streams a key that starts so.
_STARTED = "__pregel_sendlatch_started"
_PAUSED_AT = "__pregel_sendlatch_paused_at"
_PAUSES = "__pregel_sendlatch_pauses"
_UUID_EPOCH = datetime(1582, 10, 15, tzinfo=UTC)
_COUNTING = threading.Lock()
#: The "configurable" part of a tool's config.
Task = dict[str, Any]


def _unsupported(cause: Exception) -> NotConfigured:
    return NotConfigured(
        f"The send_email tool cannot pause a graph safely on LangGraph {version('langgraph')}: {cause!r}. "
        "Upgrade sendlatch, or install LangGraph 1.3.6."
    )


try:
    from langgraph._internal import _constants as keys
    from langgraph._internal._constants import CONFIG_KEY_RESUME_MAP
    from langgraph.checkpoint.base.id import UUID
    from langgraph.pregel._loop import PregelLoop
    from langgraph.pregel._utils import is_xxh3_128_hexdigest
except ImportError as error:
    raise _unsupported(error) from error


def is_ours(value: object) -> bool:
    return isinstance(value, dict) and GRANT in value


def in_graph(task: Task) -> bool:
    return keys.CONFIG_KEY_SCRATCHPAD in task


def pause(task: Task, grant_id: str, review_url: str, *call: object) -> NoReturn:
    """Not `interrupt()`, which deals out resume values by position, so that we would take another tool's answer."""
    own_id = _pause_id(task, grant_id, call)
    value: dict[str, Any] = {GRANT: grant_id, "review_url": review_url}
    # The first tool of a process may be made inside a run, which then started without the hook.
    started = runs.started_with(*task.get(_STARTED, (task, {}, context(task))))
    if started.configurable or started.needs:
        runs.remember(own_id, started)
    if started.needs:
        value[runs.NEEDS] = started.needs
    raise GraphInterrupt([Interrupt(value, own_id)])


def was_paused_on(task: Task, *call: object) -> bool:
    """Whether this is what `pause` was last given."""
    return any(own_id == _pause_id(task, grant_id, call) for own_id, grant_id in task.get(_PAUSES, {}).items())


def _pause_id(task: Task, grant_id: str, call: object) -> str:
    named = json.dumps([task["checkpoint_ns"], grant_id, call], sort_keys=True, default=str)
    return hashlib.sha256(named.encode()).hexdigest()[:32]


def context(task: Task) -> Any:
    return getattr(task.get(keys.CONFIG_KEY_RUNTIME), "context", None)


class State:
    """The graph's state, by key."""

    def __init__(self, task: Task) -> None:
        self._task = task

    def __getitem__(self, name: str) -> Any:
        return self._task[keys.CONFIG_KEY_READ](name)

    def get(self, name: str, default: Any = None) -> Any:
        with suppress(KeyError):
            if (value := self[name]) is not None:
                return value
        return default


def began(task: Task) -> datetime:
    """When the checkpoint that the task runs from was made."""
    graph = task["checkpoint_ns"].rpartition(keys.NS_SEP)[0]
    return _UUID_EPOCH + timedelta(microseconds=UUID(task["checkpoint_map"][graph]).time // 10)


def was_paused(task: Task) -> bool:
    """Whether the task belongs to the step at which its thread was waiting for an email."""
    return task.get(_PAUSED_AT) in task["checkpoint_map"].values()


def message_step(task: Task, call_id: str | None, arguments: dict[str, Any]) -> str | None:
    """Names a call by the model's message that holds it, which outlasts `update_state`, trimming and a replay."""
    try:
        messages = task[keys.CONFIG_KEY_READ]("messages")
    except KeyError:
        return None
    if not isinstance(messages, list) or "thread_id" not in task:
        return None
    for message in reversed(messages):
        if isinstance(message, ToolMessage) and message.tool_call_id == call_id:
            return None  # That id was answered, so this call comes from somewhere else.
        if isinstance(message, AIMessage):
            calls = [call["args"] for call in message.tool_calls if call["id"] == call_id]
            if not message.id or arguments not in calls:
                return None
            # A reducer that only appends lets a provider use a message's id twice.
            uses = sum(isinstance(other, AIMessage) and other.id == message.id for other in messages)
            return f"{task['thread_id']} {message.id} {uses} {calls.index(arguments)}"
    return None


def task_step(task: Task, call_id: str | None) -> str:
    """Names a call by the node's task, and by how often this attempt at it has used the id."""
    attempt = task[keys.CONFIG_KEY_RUNTIME].execution_info
    with _COUNTING:
        count = next(_uses(task["checkpoint_ns"], attempt.node_first_attempt_time, attempt.node_attempt, call_id))
    return f"{task.get('thread_id', '')} {task['checkpoint_ns']} {count}"


@lru_cache(maxsize=4096)
def _uses(*_attempt_and_call_id: object) -> Iterator[int]:
    return itertools.count()


@cache
def install() -> None:
    """Makes LangGraph drop what is given in answer to our interrupts, and raises unless that is seen to work.

    LangGraph gives such a value to the first `interrupt()` that asks, which may be before our tool has started.
    Only the start of a run is early enough, and there is no public hook there. The same hook notes what each run
    was started with. Other threads run as ever.
    """
    try:
        start = PregelLoop._first
        PregelLoop._first = _dropping_our_answers(start)  # type: ignore[method-assign]
        try:
            contextvars.Context().run(_rehearse)  # In an empty context, so that it is no part of a running graph.
        except Exception:
            PregelLoop._first = start  # type: ignore[method-assign]
            raise
    except Exception as error:
        raise _unsupported(error) from error


def _dropping_our_answers(start: Any) -> Any:
    @wraps(start)
    def start_run(loop: Any, *arguments: Any, **options: Any) -> Any:
        if not loop.is_nested:
            # A subgraph may be given more, which is not what its thread must be resumed with.
            given = loop.config["configurable"]
            given[_STARTED] = (dict(given), dict(loop.config.get("metadata", {})), context(given))
        asked = [
            one
            for _, channel, value in loop.checkpoint_pending_writes
            if channel == keys.INTERRUPT
            for one in (value if isinstance(value, list | tuple) else [value])
        ]
        ours = {one.id: one.value[GRANT] for one in asked if is_ours(getattr(one, "value", None))}
        if ours:
            loop.config["configurable"].update({_PAUSED_AT: loop.checkpoint["id"], _PAUSES: ours})
        # In a replay, the questions that were answered since are open again.
        unanswered = (loop._pending_interrupts() or {one.id for one in asked}) if ours else set()
        if ours.keys().isdisjoint(unanswered):
            return start(loop, *arguments, **options)

        if isinstance(loop.input, Command) and _has_no_id(loop.input.resume) and len(unanswered) == 1:
            loop.input = dataclasses.replace(loop.input, resume=dict.fromkeys(unanswered, loop.input.resume))
        started = start(loop, *arguments, **options)
        # LangGraph keeps an earlier answer that had no id, and would offer it to the next question too.
        if (keys.NULL_TASK_ID, keys.RESUME) in {(task, channel) for task, channel, _ in loop.checkpoint_pending_writes}:
            loop.put_writes(keys.NULL_TASK_ID, [(keys.RESUME, None)])
        # An interrupt that 0.1.0 raised has the same id as its neighbours'.
        settings = loop.config["configurable"]
        if answers := settings.get(CONFIG_KEY_RESUME_MAP):
            settings[CONFIG_KEY_RESUME_MAP] = {name: value for name, value in answers.items() if name not in ours}
        return started

    return start_run


def _has_no_id(resume: object) -> bool:
    by_id = isinstance(resume, dict) and all(isinstance(name, str) and is_xxh3_128_hexdigest(name) for name in resume)
    return resume is not None and not by_id


def _rehearse() -> None:
    """Runs a node that asks a question, pauses as the tool does, and asks another."""
    steps, answers, contexts = [], [], []

    def node(state: MessagesState, config: RunnableConfig) -> None:
        task = config["configurable"]
        first = interrupt("first")
        contexts.append((context(task), runs.started_with(*task[_STARTED]).needs))
        steps.append((in_graph(task), message_step(task, "call", {}), task_step(task, "call"), began(task)))
        if len(steps) == 1:
            pause(task, "grant", "")
        answers.extend([first, interrupt("second")])

    graph: Any = StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile(InMemorySaver())
    asking = {"messages": [AIMessage("", id="message", tool_calls=[{"name": "tool", "args": {}, "id": "call"}])]}
    inputs: list[Any] = [
        asking,
        Command(resume="for first"),
        Command(resume="for us"),
        None,
        Command(resume="for second"),
    ]
    with tracing_context(enabled=False):
        for given in inputs:
            graph.invoke(given, {"configurable": {"thread_id": "rehearsal"}}, context="ours")
    if any(seen != ("ours", [runs.CONTEXT]) for seen in contexts):
        raise RuntimeError(f"a trial graph seemed to be started with {contexts}")
    if answers != ["for first", "for second"]:
        raise RuntimeError(f"a trial graph got the answers {answers}")
    if len(set(steps)) != 1 or not all(steps[0]):
        raise RuntimeError("a trial graph's step was not recognised when it was rerun")
