"""The tool for LangGraph. It interrupts while a person decides, and on resume believes only the gate."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from sendlatch._wire.client import Client
from sendlatch.errors import NotFound, SendlatchError, Unavailable, missing_extra
from sendlatch.grant import State
from sendlatch.integrations.tool import NAME, EmailTool

try:
    from langchain_core.runnables import RunnableConfig
    from langchain_core.tools import BaseTool
    from langgraph.types import Command, interrupt
except ImportError as error:
    raise missing_extra("langgraph", error) from None

_GRANT = "sendlatch_grant"
Threads = Callable[[], Iterable[str]]


class _SendEmail(BaseTool):
    email: EmailTool

    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> tuple[tuple[Any, ...], dict[str, Any]]:
        # The arguments stay in a dict of their own, so that the model cannot supply the call's id.
        return (), {"arguments": tool_input, "call_id": tool_call_id}

    def _run(self, arguments: dict[str, Any], call_id: str | None, config: RunnableConfig) -> str:
        thread = config.get("configurable", {}).get("thread_id", "")
        answer = self.email.send(f"{thread} {call_id}" if call_id else "", arguments)
        while answer.waiting and answer.grant:
            interrupt({_GRANT: answer.grant.id, "review_url": answer.grant.review_url})  # Its value decides nothing.
            answer = self.email.check(answer.grant.id)
        return answer.text


def send_email_tool(**settings: Any) -> BaseTool:
    """`settings` are those of `EmailTool`. The graph needs a checkpointer."""
    email = EmailTool(**settings)
    return _SendEmail(name=NAME, description=email.description, args_schema=email.schema, email=email)


def resume_decided(graph: Any, client: Client, threads: Threads | None = None) -> Iterator[tuple[str, Any]]:
    """Resumes each thread whose email has been decided, and yields its id and result.

    It keeps nothing itself, so it works after a restart. Without `threads`, which gives the ids to look at,
    it reads through the whole checkpointer.
    """

    def decided(value: object) -> bool:
        with suppress(NotFound):  # Another agent's, on the same checkpointer.
            return (
                isinstance(value, dict) and _GRANT in value and client.wait(value[_GRANT], 0).state is not State.PENDING
            )
        return False

    ids = (
        threads() if threads else (saved.config["configurable"]["thread_id"] for saved in graph.checkpointer.list(None))
    )
    for thread in dict.fromkeys(ids):
        config = {"configurable": {"thread_id": thread}}
        open_tasks = [task for task in graph.get_state(config).tasks if task.result is None]
        if ready := {one.id: True for task in open_tasks for one in task.interrupts if decided(one.value)}:
            yield thread, graph.invoke(Command(resume=ready), config)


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
