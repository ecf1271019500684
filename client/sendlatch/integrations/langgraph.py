"""The tool for LangGraph. It interrupts while a person decides, and on resume believes only the gate."""

import asyncio
import inspect
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, NamedTuple

from sendlatch._wire.client import Client
from sendlatch._wire.steps import TRANSIENT
from sendlatch.errors import SendlatchError, missing_extra
from sendlatch.grant import State
from sendlatch.integrations.tool import NAME, EmailTool, OldCall

try:
    from langchain_core.runnables import RunnableConfig
    from langchain_core.tools import BaseTool

    from sendlatch.integrations import _langgraph_internals as internals
    from sendlatch.integrations._langgraph_resuming import ByThread, OnError, Resuming, has_failed
    from sendlatch.integrations._langgraph_runs import is_async
except ImportError as error:
    raise missing_extra("langgraph", error) from None

Threads = Callable[[], Iterable[str]]
AsyncThreads = Callable[[], Iterable[str] | Awaitable[Iterable[str]]]


class Run(NamedTuple):
    """What a setting that is a function is given."""

    state: internals.State
    config: RunnableConfig
    context: Any


class _SendEmail(BaseTool):
    email: EmailTool

    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> tuple[tuple[Any, ...], dict[str, Any]]:
        # The arguments stay in a dict of their own, so that the model cannot supply the call's id.
        return (), {"arguments": tool_input, "call_id": tool_call_id}

    def _run(self, arguments: dict[str, Any], call_id: str | None, config: RunnableConfig) -> str:
        task = config.get("configurable", {})
        if not internals.in_graph(task):  # There is nothing to pause.
            return self.email.send(call_id or "", arguments, run=Run(internals.State(task), config, None)).text
        step = internals.message_step(task, call_id, arguments) or internals.task_step(task, call_id)
        old_id = f"{task.get('thread_id', '')} {call_id}"
        old = OldCall(old_id, internals.began(task), internals.was_paused(task)) if call_id else None
        run = Run(internals.State(task), config, internals.context(task))
        resumed = internals.was_paused_on(task, call_id, arguments)
        answer = self.email.send(call_id or "", arguments, step=step, run=run, resumed=resumed, old=old)
        if answer.waiting and answer.grant:
            internals.pause(task, answer.grant.id, answer.grant.review_url, call_id, arguments)
        return answer.text


def send_email_tool(**settings: Any) -> BaseTool:
    """`settings` are those of `EmailTool`; a function among them is given a `Run`. The graph needs a checkpointer."""
    internals.install()
    email = EmailTool(**settings)
    return _SendEmail(name=NAME, description=email.description, args_schema=email.schema, email=email)


def resume_decided(
    graph: Any,
    client: Client,
    threads: Threads | None = None,
    *,
    config: ByThread | None = None,
    context: ByThread | None = None,
    on_error: OnError | None = None,
) -> Iterator[tuple[str, Any]]:
    """Resumes each thread whose email has been decided, and yields its id and result. It works after a restart.

    Without `threads`, which gives the ids to look at, it reads through the whole checkpointer. `config` and `context`
    give a thread's, by its id, where another process started it with more than LangGraph saves. A thread that raises
    is logged, or passed to `on_error`, and the next call tries it again.
    """
    return _one_pass(graph, threads, Resuming(graph, client, config, context, on_error))


def resume_forever(
    graph: Any,
    client: Client | None = None,
    threads: Threads | None = None,
    *,
    config: ByThread | None = None,
    context: ByThread | None = None,
    on_error: OnError | None = None,
) -> Iterator[tuple[str, Any]]:
    """`resume_decided`, again whenever a decision arrives. Run one for each checkpointer."""
    arrived, woken = threading.Event(), True
    with _listening(client, arrived.set) as gate:
        resuming = Resuming(graph, gate, config, context, on_error)
        while True:
            arrived.clear()
            with suppress(*TRANSIENT):
                yield from _one_pass(graph, threads, resuming)
            woken = arrived.wait(resuming.next_pause(woken))


def aresume_decided(
    graph: Any,
    client: Client,
    threads: AsyncThreads | None = None,
    *,
    config: ByThread | None = None,
    context: ByThread | None = None,
    on_error: OnError | None = None,
) -> AsyncIterator[tuple[str, Any]]:
    """`resume_decided` for asyncio. The graph runs on the caller's loop."""
    return _one_async_pass(graph, threads, Resuming(graph, client, config, context, on_error))


async def aresume_forever(
    graph: Any,
    client: Client | None = None,
    threads: AsyncThreads | None = None,
    *,
    config: ByThread | None = None,
    context: ByThread | None = None,
    on_error: OnError | None = None,
) -> AsyncIterator[tuple[str, Any]]:
    """`resume_forever` for asyncio."""
    arrived, woken, loop = asyncio.Event(), True, asyncio.get_running_loop()
    with _listening(client, lambda: loop.call_soon_threadsafe(arrived.set)) as gate:
        resuming = Resuming(graph, gate, config, context, on_error)
        while True:
            arrived.clear()
            with suppress(*TRANSIENT):
                async for resumed in _one_async_pass(graph, threads, resuming):
                    yield resumed
            with suppress(TimeoutError):
                async with asyncio.timeout(resuming.next_pause(woken)):
                    await arrived.wait()
            woken = arrived.is_set()


def _one_pass(graph: Any, threads: Threads | None, resuming: Resuming) -> Iterator[tuple[str, Any]]:
    for thread in resuming.not_backing_off(threads() if threads else map(_thread_of, graph.checkpointer.list(None))):
        try:
            state = graph.get_state({"configurable": {"thread_id": thread}})
            pause = resuming.due(state, graph.get_state(state.config) if has_failed(state) else None)
            result = pause and _invoke(graph, resuming.arguments(thread, state, pause))
        except Exception as error:
            resuming.failed(thread, error)
            continue
        resuming.finished(thread, pause, result)
        if pause:
            yield thread, result


async def _one_async_pass(
    graph: Any, threads: AsyncThreads | None, resuming: Resuming
) -> AsyncIterator[tuple[str, Any]]:
    ids = threads() if threads else [_thread_of(saved) async for saved in graph.checkpointer.alist(None)]
    for thread in resuming.not_backing_off(await ids if inspect.isawaitable(ids) else ids):
        try:
            state = await graph.aget_state({"configurable": {"thread_id": thread}})
            whole_step = await graph.aget_state(state.config) if has_failed(state) else None
            pause = await asyncio.to_thread(resuming.due, state, whole_step)
            result = pause and await graph.ainvoke(**await asyncio.to_thread(resuming.arguments, thread, state, pause))
        except Exception as error:
            resuming.failed(thread, error)
            continue
        resuming.finished(thread, pause, result)
        if pause:
            yield thread, result


def _thread_of(saved: Any) -> str:
    thread: str = saved.config["configurable"]["thread_id"]
    return thread


def _invoke(graph: Any, arguments: dict[str, Any]) -> Any:
    if not is_async(graph):
        return graph.invoke(**arguments)
    # An async checkpointer works only on the loop that made it.
    loop = getattr(graph.checkpointer, "loop", None) or _own_loop()
    try:
        asyncio.run_coroutine_threadsafe(graph.checkpointer.aget_tuple(arguments["config"]), loop).result()
    except NotImplementedError:
        return graph.invoke(**arguments)  # It has only ever run so, and may never reach its async part.
    return asyncio.run_coroutine_threadsafe(graph.ainvoke(**arguments), loop).result()


@cache
def _own_loop() -> asyncio.AbstractEventLoop:
    """One for good, since the graph's clients may keep connections that belong to it."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


@contextmanager
def _listening(client: Client | None, on_decision: Callable[[], object]) -> Iterator[Client]:
    gate, ended = client or Client(), threading.Event()

    def listen() -> None:
        # The next pass meets the same error of the gate's, and raises it. A RuntimeError is a loop that has closed.
        with suppress(SendlatchError, RuntimeError):
            for grant in gate.watch():
                if ended.is_set():
                    return
                if grant.state is not State.PENDING:
                    on_decision()

    if isinstance(gate, Client):
        threading.Thread(target=listen, daemon=True).start()
    try:
        yield gate
    finally:
        ended.set()
        if client is None:
            gate.close()
