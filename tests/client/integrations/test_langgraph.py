"""The tool beside other interrupts, and what counts as a rerun in a graph."""

import asyncio
import operator
import subprocess
import sys
import threading
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, RetryPolicy, interrupt

from sendlatch.integrations.langgraph import resume_decided, send_email_tool
from tests.client.integrations.frameworks import asked, draft, file_as_first_release, statuses, subjects

THREAD = {"configurable": {"thread_id": "t"}}


@pytest.fixture
def name():
    return "LangGraph"


def call(arguments, call_id="call_0", name="send_email"):
    return {"type": "tool_call", "name": name, "args": arguments, "id": call_id}


def asking(*calls):
    return {"messages": [AIMessage("", tool_calls=list(calls))]}


def graph_of(saver, *nodes, **options):
    builder = StateGraph(MessagesState)
    for number, node in enumerate(nodes):
        builder.add_node(f"node{number}", node, **options).add_edge(START, f"node{number}")
    return builder.compile(saver)


def questions(graph):
    return [one for one in graph.get_state(THREAD).interrupts if one.value == "Refund?"]


@pytest.mark.parametrize("layout", ["email first", "email last", "parallel nodes", "subgraph"])
@pytest.mark.parametrize("by_id", [True, False])
def test_another_tool_gets_its_humans_answer_and_nothing_from_us(gate, smtp, agent, layout, by_id):
    got, saver = [], InMemorySaver()

    @tool
    def refund():
        """Asks a person."""
        got.append(interrupt("Refund?"))
        return "Asked"

    def restarted():
        tools = ToolNode([send_email_tool(**agent.settings), refund])
        if layout == "parallel nodes":
            return graph_of(saver, tools, lambda _: {"messages": [refund.invoke({})]})
        return graph_of(saver, graph_of(None, tools) if layout == "subgraph" else tools)

    calls = [call(draft("A"), "a"), call(draft("B"), "b")]
    if layout != "parallel nodes":
        calls.insert(0 if layout == "email last" else 2, call({}, "r", "refund"))
    restarted().invoke(asking(*calls), THREAD)
    if layout == "email last":
        restarted().invoke(Command(resume={questions(restarted())[0].id: "No"} if by_id else "No"), THREAD)
    a, b = asked(gate, agent)
    gate.reviewer.reject(a.id)
    assert len(list(resume_decided(restarted(), agent.client))) == 1
    gate.reviewer.approve(b.id, b.fingerprint)
    assert len(list(resume_decided(restarted(), agent.client))) == 1
    if layout != "email last":
        assert got == []
        restarted().invoke(Command(resume={questions(restarted())[0].id: "No"} if by_id else "No"), THREAD)
    state = restarted().get_state(THREAD)
    assert (set(got), state.next, subjects(smtp)) == ({"No"}, (), ["B"])


@pytest.mark.parametrize("by_id", [True, False])
def test_a_value_given_in_answer_to_our_interrupt_reaches_no_later_one(gate, agent, by_id):
    send = send_email_tool(**agent.settings)
    graph = graph_of(InMemorySaver(), lambda _: {"messages": [send.invoke(call(draft())), str(interrupt("Refund?"))]})
    (ours,) = asyncio.run(graph.ainvoke({"messages": []}, THREAD))["__interrupt__"]
    gate.reviewer.reject(ours.value["sendlatch_grant"])
    asyncio.run(graph.ainvoke(Command(resume={ours.id: True} if by_id else True), THREAD))
    assert len(questions(graph)) == 1
    graph.invoke(None, THREAD)  # As when an email in a parallel node is decided.
    assert len(questions(graph)) == 1
    assert graph.invoke(Command(resume="No"), THREAD)["messages"][-1].content == "No"


@pytest.mark.parametrize("how", ["sync", "async", "subgraph", "saved on exit", "at its checkpoint"])
@pytest.mark.parametrize("decided", [True, False])
def test_a_value_with_no_id_for_our_interrupt_misses_a_tool_that_asks_before_ours_starts(gate, agent, how, decided):
    got, resumed, has_asked, saver = [], threading.Event(), threading.Event(), InMemorySaver()

    def ask():
        try:
            got.append(interrupt("Refund?"))
        finally:
            has_asked.set()

    def hold_the_email(request, run):
        if request.tool_call["name"] == "send_email" and resumed.is_set():
            assert has_asked.wait(20)
        return run(request)

    async def hold_the_email_async(request, run):
        await asyncio.to_thread(hold_the_email, request, lambda _: None)
        return await run(request)

    tools = ToolNode(
        [send_email_tool(**agent.settings), tool("refund", description="Asks a person.")(ask)],
        wrap_tool_call=hold_the_email,
        awrap_tool_call=hold_the_email_async,
    )
    graph = graph_of(saver, graph_of(None, tools) if how == "subgraph" else tools)
    options = {"durability": "exit"} if how == "saved on exit" else {}

    def run(given, config=THREAD):
        return asyncio.run(graph.ainvoke(given, config)) if how == "async" else graph.invoke(given, config, **options)

    (ours,) = graph.invoke(asking(call(draft()), call({}, "r", "refund")), THREAD, **options)["__interrupt__"]
    if decided:
        gate.reviewer.reject(ours.value["sendlatch_grant"])
    has_asked.clear()
    resumed.set()
    run(Command(resume=True), graph.get_state(THREAD).config if how == "at its checkpoint" else THREAD)
    gate.reviewer.revoke_all(task=agent.task)
    graph.invoke(None, THREAD)
    assert (got, len(questions(graph))) == ([], 1)
    graph.invoke(Command(resume="No"), THREAD)
    assert got == ["No"]


def test_resuming_does_not_offer_an_earlier_answer_to_the_next_question(gate, agent):
    send = send_email_tool(**agent.settings)
    graph = graph_of(InMemorySaver(), lambda _: [interrupt("Draft?"), send.invoke(call(draft())), interrupt("Refund?")])
    graph.invoke({"messages": []}, THREAD)
    graph.invoke(Command(resume="Yes"), THREAD)
    gate.reviewer.reject(asked(gate, agent)[0].id)
    assert len(list(resume_decided(graph, agent.client))) == len(questions(graph)) == 1


@pytest.mark.parametrize("by_id", [True, False])
def test_a_value_for_an_interrupt_of_the_first_release_reaches_no_other(agent, by_id):
    saver = InMemorySaver()
    (old,) = graph_of(saver, lambda _: interrupt({"sendlatch_grant": "g"})).invoke(asking(), THREAD)["__interrupt__"]
    send_email_tool(**agent.settings)
    graph = graph_of(saver, lambda _: interrupt("Refund?"))
    graph.invoke(Command(resume={old.id: True} if by_id else True), THREAD)
    assert len(questions(graph)) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        "del _constants.CONFIG_KEY_RESUME_MAP",
        "del _constants.CONFIG_KEY_READ",
        "_loop.SyncPregelLoop._first = _loop.PregelLoop._first",
    ],
)
def test_a_langgraph_whose_private_parts_have_changed_is_refused(change):
    program = f"""
import langgraph.graph
from langgraph._internal import _constants
from langgraph.pregel import _loop
{change}
from sendlatch.integrations.langgraph import send_email_tool
send_email_tool(sender="bot@acme.example", client=object())
"""
    said = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert "NotConfigured: The send_email tool cannot pause a graph safely on LangGraph" in said


def test_trimming_the_history_of_a_paused_thread_files_nothing_more(gate, agent):
    graph = graph_of(InMemorySaver(), ToolNode([send_email_tool(**agent.settings)]))
    graph.invoke({"messages": [HumanMessage("Write.", id="old"), *asking(call(draft()))["messages"]]}, THREAD)
    gate.reviewer.revoke_all(task=agent.task)
    graph.update_state(THREAD, {"messages": [RemoveMessage("old")]}, START)
    assert (statuses(agent.answers(graph.invoke(None, THREAD))), len(asked(gate, agent))) == (["WITHDRAWN"], 1)


def test_a_later_message_with_the_same_ids_is_a_new_email(allowing, smtp, make):
    class Appended(TypedDict):
        messages: Annotated[list, operator.add]

    tools = ToolNode([send_email_tool(**make("LangGraph", allowing).settings)])
    graph = StateGraph(Appended).add_node("tools", tools).add_edge(START, "tools").compile(InMemorySaver())
    for subject in "AB":
        graph.invoke({"messages": [AIMessage("", id="same", tool_calls=[call(draft(subject))])]}, THREAD)
    assert subjects(smtp) == ["A", "B"]


def test_one_id_used_twice_in_a_message_or_a_node_is_two_emails_and_a_retry_is_none(allowing, smtp, make):
    send, failures = send_email_tool(**make("LangGraph", allowing).settings), [ConnectionError()]
    graph_of(InMemorySaver(), ToolNode([send])).invoke(asking(call(draft("A")), call(draft("B"))), THREAD)

    def node(_):
        said = [send.invoke(call(draft("C"))), send.invoke(call(draft("D" if failures else "E")))]
        if failures:
            raise failures.pop()
        return {"messages": [" ".join(statuses(message.content for message in said))]}

    result = graph_of(None, node, retry_policy=RetryPolicy(initial_interval=0, jitter=False)).invoke({"messages": []})
    assert (result["messages"][-1].content, subjects(smtp)) == ("SENT CHANGED", ["A", "B", "C", "D"])


def test_a_step_that_is_edited_or_replayed_files_nothing_more(gate, agent):
    graph = graph_of(InMemorySaver(), ToolNode([send_email_tool(**agent.settings)]))
    (message,) = graph.invoke(asking(call(draft(ask_again=True))), THREAD)["messages"]
    paused = graph.get_state(THREAD).config
    gate.reviewer.reject(asked(gate, agent)[0].id)
    graph.update_state(THREAD, {"messages": [AIMessage("", id=message.id, tool_calls=[call(draft("B"))])]}, START)
    assert statuses(agent.answers(graph.invoke(None, THREAD)) + agent.answers(graph.invoke(None, paused))) == [
        "CHANGED",
        "REJECTED",
    ]
    assert len(asked(gate, agent)) == 1


@pytest.mark.parametrize("renamed", [False, True])
def test_a_thread_that_the_first_release_paused_finds_its_request_and_a_later_call_does_not(gate, agent, renamed):
    saver = InMemorySaver()

    def first_release(_):
        interrupt({"sendlatch_grant": file_as_first_release(agent, "t call_0", draft()).id})

    graph_of(saver, first_release).invoke(asking(call(draft())), THREAD)
    gate.reviewer.revoke_all(task=agent.task)
    if renamed:
        agent.settings["task"] = agent.task = f"{agent.task}-renamed"
    graph = graph_of(saver, ToolNode([send_email_tool(**agent.settings)]))
    ((_, result),) = resume_decided(graph, agent.client)
    assert statuses(agent.answers(result)) == ["WITHDRAWN"]
    assert "__interrupt__" in graph.invoke(asking(call(draft("B"))), THREAD)
    assert len(asked(gate, agent)) == (1 if renamed else 2)
