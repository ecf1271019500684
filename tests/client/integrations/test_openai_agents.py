"""Nothing is filed until the SDK's own checks have passed, and a no from the application is a no."""

import asyncio
import dataclasses
import json
import threading

import grpc
import pytest
from agents import (
    Agent,
    FunctionTool,
    GuardrailFunctionOutput,
    InputGuardrailTripwireTriggered,
    RunConfig,
    RunHooks,
    Runner,
    RunState,
    ToolGuardrailFunctionOutput,
    UserError,
    input_guardrail,
    tool_input_guardrail,
)
from agents.testing import ScriptedModel, assistant_message, function_call

from sendlatch.integrations.openai_agents import send_email_tool, wait_for_review
from sendlatch.v1.gate_pb2 import RequestRequest
from tests.client.integrations.frameworks import approve_all, asked, draft, file_as_first_release, statuses


@pytest.fixture
def name():
    return "OpenAiAgents"


def writer(agent, arguments=None, **tool_fields):
    made = agent.agent([function_call("send_email", arguments or draft(), call_id="call_0")])
    made.tools = [dataclasses.replace(made.tools[0], **tool_fields)]
    return made


def run(*arguments, **options):
    return asyncio.run(Runner.run(*arguments, **options))


def test_a_call_that_a_tool_guardrail_rejects_is_not_filed(gate, agent):
    refuse = tool_input_guardrail(lambda _: ToolGuardrailFunctionOutput.reject_content("Blocked"))
    result = run(writer(agent, tool_input_guardrails=[refuse]), "Write.")
    assert (agent.answers("run", result), asked(gate, agent)) == (["Blocked"], [])


@pytest.mark.parametrize("streamed", [False, True])
def test_the_tool_does_not_overtake_a_slow_input_guardrail(gate, agent, streamed):
    @input_guardrail
    async def slow(*_):
        await asyncio.sleep(1)
        return GuardrailFunctionOutput(None, tripwire_triggered=True)

    async def start(guarded):
        if not streamed:
            return await Runner.run(guarded, "Write.")
        return [event async for event in Runner.run_streamed(guarded, "Write.").stream_events()]

    with pytest.raises(InputGuardrailTripwireTriggered):
        asyncio.run(start(writer(agent).clone(input_guardrails=[slow])))
    assert asked(gate, agent) == []


def test_a_call_that_a_hook_stops_is_not_filed(gate, agent):
    class Veto(RunHooks):
        async def on_tool_start(self, *_):
            raise PermissionError

    with pytest.raises(UserError):
        run(writer(agent), "Write.", hooks=Veto())
    assert asked(gate, agent) == []


def test_the_applications_own_approval_comes_first_and_its_state_files_once(gate, smtp, agent):
    careful = writer(agent, draft(ask_again=True), needs_approval=True)
    saved = asyncio.run(wait_for_review(run(careful, "Write.").to_state())).to_string()

    def carry_on(decide):
        restarted = careful.clone(model=ScriptedModel([[assistant_message("Done.")]]))
        state = asyncio.run(RunState.from_string(restarted, saved))
        decide(state, *state.get_interruptions())
        return restarted, run(restarted, state)

    assert carry_on(lambda *_: None)[1].interruptions
    assert not carry_on(RunState.reject)[1].interruptions and asked(gate, agent) == []
    restarted, paused = carry_on(RunState.approve)
    approve_all(gate, agent)
    results = run(restarted, asyncio.run(wait_for_review(paused.to_state()))), carry_on(RunState.approve)[1]
    assert [statuses(agent.answers("run", result)) for result in results] == [["SENT"]] * 2
    assert len(asked(gate, agent)) == 1


def test_rejecting_the_interruption_withdraws_the_email(gate, agent):
    async def reject_first(state):
        first, second = state.get_interruptions()
        state.reject(first, rejection_message="Not today")
        state.approve(second)
        return state

    agent.start("run", draft("A"), draft("B"))
    answers = agent.resume("run", reject_first)
    assert statuses(answers) == ["WITHDRAWN", "WAITING"] and "Not today" in answers[0]
    assert [grant.state.name for grant in asked(gate, agent)] == ["REVOKED", "PENDING"]


async def reject_all(state):
    for item in state.get_interruptions():
        state.reject(item, rejection_message="Not today")
    return state


def test_a_plain_repeat_does_not_overrule_the_application_and_asking_again_goes_to_a_person(allowing, smtp, make):
    agent = make("OpenAiAgents", allowing)
    assert agent.start("one", draft(ask_again=True)) is None
    for (answer,) in (agent.resume("one", reject_all), agent.start("two", draft())):
        assert answer.startswith("WITHDRAWN") and "Not today" in answer and "set ask_again" in answer
    assert agent.start("three", draft(ask_again=True)) is None
    assert (len(asked(allowing, agent)), smtp.received) == (2, [])


@pytest.mark.parametrize("retrying", [False, True])
def test_rejecting_a_call_that_joined_another_runs_request_leaves_that_email(gate, agent, retrying):
    if retrying:
        agent.start("earlier", draft())
        agent.client.revoke_all(task=agent.task)
    assert agent.start("first", draft()) is agent.start("second", draft()) is None
    (answer,) = agent.resume("second", reject_all)
    assert answer.startswith("WAITING") and "did not withdraw it" in answer and "Not today" in answer
    assert len(gate.reviewer.list(task=agent.task, states=["pending"])) == 1
    assert statuses(agent.resume("first", reject_all)) == ["WITHDRAWN"]


@pytest.mark.parametrize(("joins", "answer"), [(False, "WITHDRAWN"), (True, "WAITING")])
def test_after_a_lost_reply_a_call_withdraws_its_own_request_and_no_other(gate, agent, monkeypatch, joins, answer):
    if joins:
        agent.start("first", draft())
    start, lost = agent.client._start, []

    def lose_the_first_reply(request, timeout):
        reply = start(request, timeout)
        if isinstance(request, RequestRequest) and not lost:
            lost.append(reply)
            with grpc.insecure_channel(f"unix:{agent.folder}/none") as nowhere:
                nowhere.unary_unary("/none/none")(b"")
        return reply

    monkeypatch.setattr(agent.client, "_start", lose_the_first_reply)
    assert agent.start("run", draft()) is None and lost
    assert statuses(agent.resume("run", reject_all)) == [answer]


@pytest.mark.parametrize(("joins", "left"), [(False, "REVOKED"), (True, "PENDING")])
def test_a_run_that_is_cancelled_while_it_files_withdraws_only_its_own_request(gate, agent, monkeypatch, joins, left):
    if joins:
        agent.start("first", draft())
    filing, cancelled, request = threading.Event(), threading.Event(), agent.client.request

    def slow_request(*arguments, **options):
        filing.set()
        cancelled.wait(20)
        return request(*arguments, **options)

    async def cancel():
        running = asyncio.create_task(Runner.run(writer(agent), "Write."))
        await asyncio.to_thread(filing.wait, 20)
        running.cancel()
        await asyncio.wait([running])
        await asyncio.sleep(0.1)
        cancelled.set()

    monkeypatch.setattr(agent.client, "request", slow_request)
    asyncio.run(cancel())
    assert [grant.state.name for grant in asked(gate, agent)] == [left]


def test_a_streamed_run_with_its_own_model_pauses_with_the_models_call(gate, smtp, agent):
    scripted = writer(agent)
    config, plain = RunConfig(model=scripted.model), scripted.clone(model=ScriptedModel())

    async def stream(given):
        result = Runner.run_streamed(plain, given, run_config=config)
        async for _ in result.stream_events():
            pass
        return result

    paused = asyncio.run(stream("Write."))
    assert [(item.name, json.loads(item.arguments)) for item in paused.interruptions] == [("send_email", draft())]
    approve_all(gate, agent)
    assert statuses(agent.answers("run", asyncio.run(stream(asyncio.run(wait_for_review(paused.to_state())))))) == [
        "SENT"
    ]


@pytest.mark.parametrize("renamed", [False, True])
def test_a_state_that_the_first_release_saved_finds_its_request_and_a_new_run_does_not(gate, agent, renamed):
    async def needs_approval(_, arguments, call_id):
        return bool(file_as_first_release(agent, call_id, arguments))

    schema = send_email_tool(**agent.settings).params_json_schema
    old = FunctionTool(
        "send_email", "", schema, needs_approval, strict_json_schema=False, needs_approval=needs_approval
    )
    assert agent.answers("run", run(Agent("Tester", model=writer(agent).model, tools=[old]), "Write.")) is None
    gate.reviewer.revoke_all(task=agent.task)
    if renamed:
        agent.settings["task"] = lambda _: f"{agent.task}-renamed"
    assert (statuses(agent.resume("run")), len(asked(gate, agent))) == (["WITHDRAWN"], 1)
    assert agent.start("new", draft()) is None
