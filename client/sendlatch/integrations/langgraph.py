"""The tool for LangGraph. It interrupts while a person decides, and on resume believes only the gate."""

import hashlib
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

from sendlatch._wire.client import Client
from sendlatch.errors import NotFound, SendlatchError, Unavailable, missing_extra
from sendlatch.grant import State
from sendlatch.integrations.tool import NAME, EmailTool, OldCall

try:
    from langchain_core.messages import AIMessage, ToolMessage
    from langchain_core.runnables import RunnableConfig
    from langchain_core.tools import BaseTool
    from langgraph._internal import _constants as keys
    from langgraph.checkpoint.base.id import UUID
    from langgraph.errors import GraphInterrupt
    from langgraph.types import Interrupt
except ImportError as error:
    raise missing_extra("langgraph", error) from None

_UUID_EPOCH = datetime(1582, 10, 15, tzinfo=UTC)
_COUNTING = threading.Lock()
_GRANT = "sendlatch_grant"
Threads = Callable[[], Iterable[str]]


class _SendEmail(BaseTool):
    email: EmailTool

    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> tuple[tuple[Any, ...], dict[str, Any]]:
        # The arguments stay in a dict of their own, so that the model cannot supply the call's id.
        return (), {"arguments": tool_input, "call_id": tool_call_id}

    def _run(self, arguments: dict[str, Any], call_id: str | None, config: RunnableConfig) -> str:
        task = config.get("configurable", {})
        if keys.CONFIG_KEY_SCRATCHPAD not in task:  # Outside a graph there is nothing to pause.
            return self.email.send(call_id or "", arguments).text
        answered = _take_own_resume_value(task)
        step = _message_step(task, call_id, arguments) or _task_step(task, call_id)
        old = OldCall(f"{task.get('thread_id', '')} {call_id}", _began(task)) if call_id else None
        answer = self.email.send(call_id or "", arguments, step=step, old=old)
        if answered:
            _erase_resume_value(task)
        if answer.waiting and answer.grant:
            # Not `interrupt()`, which deals out resume values by position among all the tools of a node. With an id
            # of our own, we take no other tool's answer, and a value addressed to us reaches nobody.
            own_id = hashlib.sha256(f"{task['checkpoint_ns']} {answer.grant.id}".encode()).hexdigest()[:32]
            raise GraphInterrupt([Interrupt({_GRANT: answer.grant.id, "review_url": answer.grant.review_url}, own_id)])
        return answer.text


def _is_ours(value: object) -> bool:
    return isinstance(value, dict) and _GRANT in value


def _checkpoint(task: dict[str, Any]) -> dict[str, str]:
    """The checkpoint that the task runs from."""
    graph = task["checkpoint_ns"].rpartition(keys.NS_SEP)[0]
    return {"checkpoint_ns": graph, "checkpoint_id": task["checkpoint_map"][graph]}


def _began(task: dict[str, Any]) -> datetime:
    return _UUID_EPOCH + timedelta(microseconds=UUID(_checkpoint(task)["checkpoint_id"]).time // 10)


def _take_own_resume_value(task: dict[str, Any]) -> bool:
    """A resume value with no id goes to the next `interrupt()`, so take one that was given in answer to ours."""
    scratchpad, saver = task[keys.CONFIG_KEY_SCRATCHPAD], task.get(keys.CONFIG_KEY_CHECKPOINTER)
    if not saver or scratchpad.get_null_resume(False) is None:
        return False
    saved = saver.get_tuple({"configurable": {"thread_id": task["thread_id"], **_checkpoint(task)}})
    for task_id, channel, asked in saved.pending_writes if saved else ():
        if (task_id, channel) == (task[keys.CONFIG_KEY_TASK_ID], keys.INTERRUPT) and _is_ours(asked[0].value):
            return scratchpad.get_null_resume(True) is not None
    return False


def _erase_resume_value(task: dict[str, Any]) -> None:
    """LangGraph saves the value even if it is taken, and would offer it again on the step's next run."""
    root = {"thread_id": task["thread_id"], "checkpoint_ns": "", "checkpoint_id": task["checkpoint_map"][""]}
    task[keys.CONFIG_KEY_CHECKPOINTER].put_writes({"configurable": root}, [(keys.RESUME, None)], keys.NULL_TASK_ID)


def _message_step(task: dict[str, Any], call_id: str | None, arguments: dict[str, Any]) -> str | None:
    """Names a call by the model's message that holds it, which outlasts `update_state` and a replay."""
    try:
        messages = task[keys.CONFIG_KEY_READ]("messages")
    except KeyError:
        return None
    if not isinstance(messages, list) or "thread_id" not in task:
        return None
    for position in reversed(range(len(messages))):
        message = messages[position]
        if isinstance(message, ToolMessage) and message.tool_call_id == call_id:
            return None  # That id was answered, so this call comes from somewhere else.
        if isinstance(message, AIMessage):
            calls = [call["args"] for call in message.tool_calls if call["id"] == call_id]
            if not message.id or arguments not in calls:
                return None
            return f"{task['thread_id']} {message.id} {position} {calls.index(arguments)}"
    return None


def _task_step(task: dict[str, Any], call_id: str | None) -> str:
    """Names a call by the node's task, and by how often this attempt at it has used the id."""
    attempt = task[keys.CONFIG_KEY_RUNTIME].execution_info
    with _COUNTING:
        count = next(_uses(task["checkpoint_ns"], attempt.node_first_attempt_time, attempt.node_attempt, call_id))
    return f"{task.get('thread_id', '')} {task['checkpoint_ns']} {count}"


@lru_cache(maxsize=4096)
def _uses(*_attempt_and_call_id: object) -> Iterator[int]:
    return itertools.count()


def send_email_tool(**settings: Any) -> BaseTool:
    """`settings` are those of `EmailTool`. The graph needs a checkpointer."""
    email = EmailTool(**settings)
    return _SendEmail(name=NAME, description=email.description, args_schema=email.schema, email=email)


def resume_decided(graph: Any, client: Client, threads: Threads | None = None) -> Iterator[tuple[str, Any]]:
    """Resumes each thread whose email has been decided, and yields its id and result.

    It keeps nothing itself, so it works after a restart. Without `threads`, which gives the ids to look at,
    it reads through the whole checkpointer.
    """

    def decided(value: Any) -> bool:
        with suppress(NotFound):  # Another agent's, on the same checkpointer.
            return _is_ours(value) and client.wait(value[_GRANT], 0).state is not State.PENDING
        return False

    ids = (
        threads() if threads else (saved.config["configurable"]["thread_id"] for saved in graph.checkpointer.list(None))
    )
    for thread in dict.fromkeys(ids):
        config = {"configurable": {"thread_id": thread}}
        open_tasks = [task for task in graph.get_state(config).tasks if task.result is None]
        if any(decided(one.value) for task in open_tasks for one in task.interrupts):
            yield thread, graph.invoke(None, config)  # With no resume value, there is none for another tool to get.


def resume_forever(
    graph: Any, client: Client | None = None, threads: Threads | None = None
) -> Iterator[tuple[str, Any]]:
    """`resume_decided`, again whenever a decision arrives. Run one for each checkpointer."""
    gate, decision_arrived = client or Client(), threading.Event()

    def listen() -> None:
        with suppress(SendlatchError):  # The next pass meets the same error, and raises it.
            for grant in gate.watch():
                if grant.state is not State.PENDING:
                    decision_arrived.set()

    threading.Thread(target=listen, daemon=True).start()
    pause = 0.5
    try:
        while True:
            decision_arrived.clear()
            with suppress(Unavailable):
                yield from resume_decided(graph, gate, threads)
            # A decision can come before its interrupt has been saved, so look again even when none arrives.
            pause = 0.5 if decision_arrived.wait(pause) else min(pause * 4, 60)
    finally:
        if client is None:
            gate.close()
