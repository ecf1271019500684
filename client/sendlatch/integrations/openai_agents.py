"""The tool for the OpenAI Agents SDK. Its interruptions only pause the run; what is sent is up to the gate.

The SDK pauses an ordinary tool only before its guardrails and hooks, too early to file a request, and lets it
overtake the agent's input guardrails. An agent used as a tool starts after all of those, and can pause at any point.
So the tool is a small agent, with a script where its model would be.
"""

import asyncio
import json
import threading
import uuid
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any, NoReturn, TypeVar

from sendlatch.errors import missing_extra
from sendlatch.integrations.tool import NAME, Answer, EmailTool, OldCall

try:
    from agents import Agent, FunctionTool, Model, ModelResponse, RunConfig, RunState, Usage
    from agents.tool_context import ToolContext
    from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText
except ImportError as error:
    raise missing_extra("openai-agents", error) from None

S = TypeVar("S", bound=RunState[Any, Any])
# A thread cannot be cancelled, so it waits this long at a time.
_WAIT = 2.0
_RESUMED = "sendlatch: resumed"
# The SDK gives a model no context, and the script stands where a model would.
_run: ContextVar[ToolContext[Any]] = ContextVar("run")


@dataclass
class _Call:
    """The input of the small agent, which the run's state keeps."""

    id: str
    arguments: str
    step: str
    #: The run was paused by 0.1.0, which had filed the request by then.
    filed: bool = False

    def send(self, email: EmailTool, resumed: bool = False) -> Answer:
        try:
            arguments = json.loads(self.arguments)
        except ValueError:
            arguments = None
        old = OldCall(self.id, datetime.fromtimestamp(0, UTC), paused=True) if self.filed else None
        return email.send(self.id, arguments, step=self.step, run=_run.get(), resumed=resumed, old=old)


class _Script(Model):
    """Files the request, pauses while a person decides, and gives the gate's answer."""

    def __init__(self, email: EmailTool) -> None:
        self.email = email

    async def get_response(self, system_instructions: Any, input: Any, *_: Any, **__: Any) -> ModelResponse:
        call, resumed_with = _Call(**json.loads(input[0]["content"])), input[-1].get("output")
        if resumed_with is None:
            answer = await self._file(call)
            if answer.waiting and answer.grant:
                pause_id = f"{call.id}-{call.step}"  # The SDK wants an id other than that of the model's call.
                pause = ResponseFunctionToolCall(
                    type="function_call", id=answer.grant.id, call_id=pause_id, name=NAME, arguments=call.arguments
                )
                return ModelResponse([pause], Usage(), None)
        elif resumed_with == _RESUMED:
            answer = await asyncio.to_thread(call.send, self.email, resumed=True)
        else:
            answer = await _until_answered(
                partial(self.email.decline, call.id, call.step, input[1]["id"], resumed_with)
            )
        text = ResponseOutputText(type="output_text", text=answer.text, annotations=[])
        said = ResponseOutputMessage(type="message", id="answer", role="assistant", status="completed", content=[text])
        return ModelResponse([said], Usage(), None)

    def stream_response(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError("An agent that is used as a tool is not streamed, even in a streamed run.")

    async def _file(self, call: _Call) -> Answer:
        cancelled = threading.Event()

        def file() -> Answer:
            answer = call.send(self.email)
            if cancelled.is_set() and answer.grant:
                return self.email.take_back(call.id, call.step, answer.grant.id, "The agent's run was cancelled.")
            return answer

        try:
            return await asyncio.to_thread(file)
        except asyncio.CancelledError:
            cancelled.set()
            raise


def send_email_tool(**settings: Any) -> FunctionTool:
    """`settings` are those of `EmailTool`, and one that is a function is given the SDK's `ToolContext`."""
    email = EmailTool(**settings)

    async def resumed(*_: Any) -> str:
        return _RESUMED

    pause = FunctionTool(NAME, email.description, email.schema, resumed, strict_json_schema=False, needs_approval=True)
    # A configuration of its own, or the run's would replace the script with a real model.
    tool = Agent("sendlatch", model=_Script(email), tools=[pause]).as_tool(
        NAME, email.description, run_config=RunConfig(tracing_disabled=True), failure_error_function=None
    )
    run_script = tool.on_invoke_tool

    async def invoke(context: ToolContext[Any], arguments: str) -> Any:
        call = _Call(context.tool_call_id, arguments, uuid.uuid4().hex)
        if context.is_tool_approved(context.tool_name, call.id):
            # It was paused before it got here, and that saved state may be run twice. The SDK gives a run no id.
            item_id = context.tool_call.id if context.tool_call else None
            call.step = json.dumps([item_id, arguments, context.turn_input], sort_keys=True, default=str)
            call.step = uuid.uuid5(uuid.NAMESPACE_OID, call.step).hex
            call.filed = _paused_by_old_release(context.agent, context.tool_name) is not None
        earlier = _run.set(context)
        try:
            return await run_script(context, json.dumps({"input": json.dumps(asdict(call))}))
        finally:
            _run.reset(earlier)

    tool.on_invoke_tool, tool.params_json_schema, tool.strict_json_schema = invoke, email.schema, False
    return tool


def _email_of(agent: Any) -> EmailTool | None:
    script = getattr(agent, "model", None)
    return script.email if isinstance(script, _Script) else None


def _paused_by_old_release(agent: Any, tool_name: str | None) -> EmailTool | None:
    """For a call that was paused before the tool ran: the tool, unless that was an approval of the application's."""
    for tool in agent.tools:
        if isinstance(tool, FunctionTool) and tool.name == tool_name and tool.needs_approval is False:
            return _email_of(tool._agent_instance)
    return None


async def _until_answered(call: Callable[[], Answer]) -> Answer:
    """Outlasts a gate that is away."""
    answer = await asyncio.to_thread(call)
    while answer.text.startswith("UNAVAILABLE"):
        answer = await asyncio.to_thread(call)
    return answer


async def wait_for_review(state: S) -> S:
    """Waits until each interrupted email is decided, whichever way, and gives the state to run on with.

    Other interruptions are left for you to answer, and so is a `needs_approval` of yours on this tool.
    """
    for item in state.get_interruptions():
        if email := _email_of(item.agent):
            check = partial(email.check, getattr(item.raw_item, "id", ""), _WAIT)
        elif email := _paused_by_old_release(item.agent, item.name):
            check = partial(email.check_old, item.call_id or "", _WAIT)
        else:
            continue
        waiting = True
        while waiting:
            waiting = (await _until_answered(check)).waiting
        state.approve(item)
    return state
