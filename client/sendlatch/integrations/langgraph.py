"""The tool for LangGraph. It interrupts while a person decides, and on resume believes only the gate."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from sendlatch._wire.client import Client
from sendlatch._wire.steps import TRANSIENT
from sendlatch.errors import NotFound, SendlatchError, missing_extra
from sendlatch.grant import State
from sendlatch.integrations.tool import NAME, EmailTool, OldCall

try:
    from langchain_core.runnables import RunnableConfig
    from langchain_core.tools import BaseTool

    from sendlatch.integrations import _langgraph_internals as internals
except ImportError as error:
    raise missing_extra("langgraph", error) from None

Threads = Callable[[], Iterable[str]]


class _SendEmail(BaseTool):
    email: EmailTool

    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> tuple[tuple[Any, ...], dict[str, Any]]:
        # The arguments stay in a dict of their own, so that the model cannot supply the call's id.
        return (), {"arguments": tool_input, "call_id": tool_call_id}

    def _run(self, arguments: dict[str, Any], call_id: str | None, config: RunnableConfig) -> str:
        task = config.get("configurable", {})
        if not internals.in_graph(task):  # There is nothing to pause.
            return self.email.send(call_id or "", arguments).text
        step = internals.message_step(task, call_id, arguments) or internals.task_step(task, call_id)
        old = OldCall(f"{task.get('thread_id', '')} {call_id}", internals.began(task)) if call_id else None
        answer = self.email.send(call_id or "", arguments, step=step, old=old)
        if answer.waiting and answer.grant:
            internals.pause(task, answer.grant.id, answer.grant.review_url)
        return answer.text


def send_email_tool(**settings: Any) -> BaseTool:
    """`settings` are those of `EmailTool`. The graph needs a checkpointer."""
    internals.install()
    email = EmailTool(**settings)
    return _SendEmail(name=NAME, description=email.description, args_schema=email.schema, email=email)


def resume_decided(graph: Any, client: Client, threads: Threads | None = None) -> Iterator[tuple[str, Any]]:
    """Resumes each thread whose email has been decided, and yields its id and result.

    It keeps nothing itself, so it works after a restart. Without `threads`, which gives the ids to look at,
    it reads through the whole checkpointer.
    """

    def decided(value: Any) -> bool:
        with suppress(NotFound):  # Another agent's, on the same checkpointer.
            return internals.is_ours(value) and client.wait(value[internals.GRANT], 0).state is not State.PENDING
        return False

    ids = (
        threads() if threads else (saved.config["configurable"]["thread_id"] for saved in graph.checkpointer.list(None))
    )
    for thread in dict.fromkeys(ids):
        config = {"configurable": {"thread_id": thread}}
        open_tasks = [task for task in graph.get_state(config).tasks if task.result is None]
        if any(decided(one.value) for task in open_tasks for one in task.interrupts):
            yield thread, graph.invoke(None, config)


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
            with suppress(*TRANSIENT):
                yield from resume_decided(graph, gate, threads)
            # A decision can come before its interrupt has been saved, so look again even when none arrives.
            pause = 0.5 if decision_arrived.wait(pause) else min(pause * 4, 60)
    finally:
        if client is None:
            gate.close()
