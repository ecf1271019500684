"""LangGraph's helpers: what a run was started with, threads that fail, and async graphs."""

import asyncio
import dataclasses
import threading
from contextlib import aclosing, closing, suppress

import pytest
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.runtime import get_runtime
from langgraph.types import interrupt

from sendlatch.errors import Unauthenticated
from sendlatch.integrations import _langgraph_runs
from sendlatch.integrations.langgraph import (
    aresume_decided,
    aresume_forever,
    resume_decided,
    resume_forever,
    send_email_tool,
)
from tests.client.integrations.frameworks import approve_all, asked, draft, statuses
from tests.client.integrations.test_langgraph import asking, call
from tests.support import eventually

pytestmark = pytest.mark.slow


@dataclasses.dataclass
class Customer:
    name: str


class Ticket(MessagesState):
    number: str


@pytest.fixture
def name():
    return "LangGraph"


def graph_with(agent, after, saver=None, beside=False, **options):
    builder = StateGraph(Ticket).add_node("tools", ToolNode([send_email_tool(**agent.settings)]))
    builder.add_node("after", after).add_edge(START, "tools").add_edge(START if beside else "tools", "after")
    return builder.compile(saver or InMemorySaver(), **options)


def thread(thread_id="t", **configurable):
    return {"configurable": {"thread_id": thread_id} | configurable}


def pause(graph, *threads):
    for one in threads:
        assert "__interrupt__" in graph.invoke(asking(call(draft(one))), thread(one))


def reject_all(gate, agent):
    for grant in gate.reviewer.list(task=agent.task, states=["pending"]):
        gate.reviewer.reject(grant.id)


def restart():
    _langgraph_runs._remembered.clear()


@pytest.fixture(params=["sync", "async"])
def one_pass(request, agent):
    """Gives the threads that were resumed, and the errors of those that were not."""

    async def collect(resumed):
        return [one async for one in resumed]

    def run(graph, **options):
        errors = {}
        helper = resume_decided if request.param == "sync" else aresume_decided
        resumed = helper(graph, agent.client, on_error=errors.__setitem__, **options)
        return sorted(dict(resumed if request.param == "sync" else asyncio.run(collect(resumed)))), errors

    return run


def test_a_thread_resumes_with_the_context_and_configurable_that_it_began_with(gate, agent, one_pass):
    seen, database = [], object()
    agent.settings |= {
        "task": lambda run: run.config["configurable"]["task"],
        "signature": lambda run: f"{run.context.name} {run.state['number']}{run.state.get('none', '')}",
    }

    def after(state, config):
        seen.append((config["configurable"]["db"], get_runtime().context, *statuses([state["messages"][-1].content])))

    graph = graph_with(agent, after)
    given = asking(call(draft())) | {"number": "7"}
    graph.invoke(given, thread(task=agent.task, db=database), context=Customer("Ann"))
    assert [grant.action.text for grant in asked(gate, agent)] == ["All green.\n\nAnn 7"]
    reject_all(gate, agent)
    assert one_pass(graph) == (["t"], {})
    assert seen == [(database, Customer("Ann"), "REJECTED")] and one_pass(graph) == ([], {})


def test_after_a_restart_saved_values_come_back_and_a_thread_that_needs_more_waits_for_it(gate, agent, one_pass):
    seen = {}

    def after(_, config):
        values = config["configurable"]
        seen[values["thread_id"]] = (values["user"], values.get("db"), get_runtime().context)

    graph = graph_with(agent, after)
    graph.invoke(asking(call(draft("A"))), thread("plain", user="ann"))
    graph.invoke(asking(call(draft("B"))), thread("db", user="bob", db=["secret"]))
    graph.invoke(asking(call(draft("C"))), thread("context", user="cy"), context=Customer("secret"))
    assert "secret" not in str([graph.checkpointer.get_tuple(thread(one)) for one in ("db", "context")])
    reject_all(gate, agent)
    restart()
    resumed, errors = one_pass(graph)
    assert resumed == ["plain"] and "configurable db" in str(errors["db"]) and "context=" in str(errors["context"])
    assert one_pass(graph, config=lambda _: {"configurable": {"db": 1}}, context=Customer) == (["context", "db"], {})
    assert seen == {
        "plain": ("ann", None, None),
        "db": ("bob", 1, Customer("db")),
        "context": ("cy", 1, Customer("context")),
    }


def test_what_a_node_gives_its_subgraph_is_not_taken_for_the_threads_own(gate, agent, one_pass):
    seen, inner = [], graph_with(agent, lambda _: None, saver=True)

    def outer(state):
        seen.append(get_runtime().context)
        return inner.invoke(state, context=Customer("inner"))

    graph = StateGraph(Ticket).add_node(outer).add_edge(START, "outer").compile(InMemorySaver())
    pause(graph, "t")
    reject_all(gate, agent)
    assert (one_pass(graph), seen) == ((["t"], {}), [None, None])


@pytest.mark.parametrize("where", ["a later node", "a node beside it"])
def test_a_thread_that_raises_stops_no_other_and_is_picked_up_again_after_a_restart(gate, agent, one_pass, where):
    broken, finished = {"b"}, []

    def after(_, config):
        name = config["configurable"]["thread_id"]
        if not gate.reviewer.list(task=agent.task, states=["rejected"]):
            eventually(lambda: graph.get_state(thread(name)).interrupts)
            raise TimeoutError
        eventually(lambda: "tools" not in graph.get_state(thread(name)).next)
        if name in broken:
            raise ConnectionError("The model is away")
        finished.append(name)

    graph = graph_with(agent, after, beside=where == "a node beside it")
    for name in "abc":
        with suppress(TimeoutError):
            pause(graph, name)
    reject_all(gate, agent)
    resumed, errors = one_pass(graph)
    assert (resumed, {name: str(error) for name, error in errors.items()}) == (["a", "c"], {"b": "The model is away"})
    restart()
    broken.clear()
    assert one_pass(graph) == (["b"], {}) and one_pass(graph) == ([], {})
    assert (sorted(finished), len(asked(gate, agent))) == (["a", "b", "c"], 3)


def test_a_thread_whose_process_died_is_picked_up_but_none_passes_a_breakpoint_or_a_question(gate, agent):
    died = graph_with(agent, lambda _: None, interrupt_before=["after"])
    asks = graph_with(agent, lambda _: interrupt("Refund?"))
    pause(died, "died")
    pause(asks, "asks")
    reject_all(gate, agent)
    for graph in (died, asks):
        assert [len(list(resume_decided(graph, agent.client))) for _ in range(2)] == [1, 0]
    # Without its breakpoint, that thread is just as a kill between two nodes leaves one.
    restarted = graph_with(agent, lambda _: None, died.checkpointer)
    assert (
        list(dict(resume_decided(restarted, agent.client))) == ["died"] and not restarted.get_state(thread("died")).next
    )


def test_a_run_that_failed_for_its_own_caller_is_left_alone(gate, agent, one_pass):
    failing = graph_with(agent, lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        failing.invoke(asking(call(draft(body=""))), thread())
    assert one_pass(failing) == ([], {})


def test_an_error_of_the_gate_is_raised_and_not_put_down_to_a_thread(gate, agent):
    graph = graph_with(agent, lambda _: None)
    pause(graph, "t")
    with pytest.raises(Unauthenticated):
        list(resume_decided(graph, gate.client("wrong")))


def test_resume_forever_logs_a_failure_and_tries_again_unasked(gate, agent, caplog):
    failures = [ConnectionError("The model is away")]

    def after(_):
        if failures:
            raise failures.pop()

    graph = graph_with(agent, after)
    pause(graph, "t")
    reject_all(gate, agent)
    with closing(resume_forever(graph, agent.client)) as resuming:
        assert next(resuming)[0] == "t"
    assert "Thread t could not run on" in caplog.text and "The model is away" in caplog.text


def test_a_graph_whose_checkpointer_is_not_async_resumes_though_it_has_an_async_tool(gate, agent):
    @tool
    async def unused():
        """Never called."""

    tools = ToolNode([send_email_tool(**agent.settings), unused])
    graph = StateGraph(Ticket).add_node("tools", tools).add_edge(START, "tools").compile(agent.graph().checkpointer)
    pause(graph, "t")
    reject_all(gate, agent)
    assert list(dict(resume_decided(graph, agent.client))) == ["t"]


def test_a_runs_context_is_not_streamed(agent):
    graph = graph_with(agent, lambda _: None)
    events = str(list(graph.stream(asking(call(draft())), thread(), context=Customer("secret"), stream_mode="debug")))
    assert "sendlatch_grant" in events and "secret" not in events


@pytest.mark.parametrize("helper", ["async", "sync, in a thread", "sync, with no loop"])
def test_an_async_graph_is_resumed(gate, smtp, agent, helper):
    async def after(_):
        return {"messages": ["Done."]}

    async def run(saver):
        graph = graph_with(agent, after, saver)
        await graph.ainvoke(asking(call(draft())), thread())
        threading.Thread(target=approve_all, args=(gate, agent)).start()
        if helper == "async":
            async with aclosing(aresume_forever(graph, agent.client)) as resuming:
                return await anext(resuming)
        return await asyncio.to_thread(next, resume_forever(graph, agent.client))

    async def with_sqlite():
        async with AsyncSqliteSaver.from_conn_string(str(agent.folder / "checkpoints")) as saver:
            return await run(saver)

    _, result = asyncio.run(run(InMemorySaver()) if helper == "sync, with no loop" else with_sqlite())
    assert statuses(message.content for message in result["messages"][1:]) == ["SENT", "Done."]
    assert len(smtp.received) == 1
