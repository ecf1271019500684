"""The tool for the OpenAI Agents SDK. Its interruptions only pause the run; what is sent is up to the gate."""

import asyncio
import json
from typing import Any, TypeVar

from sendlatch.errors import missing_extra
from sendlatch.integrations.tool import NAME, Answer, EmailTool

try:
    from agents import FunctionTool, RunState
    from agents.tool_context import ToolContext
except ImportError as error:
    raise missing_extra("openai-agents", error) from None

S = TypeVar("S", bound=RunState[Any, Any])
# A thread cannot be cancelled, so it waits this long at a time.
_WAIT = 2.0


class _SendEmail(FunctionTool):
    email: EmailTool


def send_email_tool(**settings: Any) -> FunctionTool:
    """`settings` are those of `EmailTool`."""
    email = EmailTool(**settings)

    async def needs_approval(_: Any, arguments: dict[str, Any], call_id: str) -> bool:
        return (await asyncio.to_thread(email.send, call_id, arguments)).waiting

    async def invoke(context: ToolContext[Any], arguments: str) -> str:
        return (await _send(email, context.tool_call_id, arguments)).text

    tool = _SendEmail(
        NAME, email.description, email.schema, invoke, strict_json_schema=False, needs_approval=needs_approval
    )
    tool.email = email
    return tool


async def wait_for_review(state: S) -> S:
    """Waits until each interrupted email is decided, whichever way, and gives the state to run on with.

    Other tools' interruptions are left for you to answer.
    """
    for item in state.get_interruptions():
        for tool in item.agent.tools:
            if isinstance(tool, _SendEmail) and tool.name == item.name:
                answer = await _send(tool.email, item.call_id or "", item.arguments or "")
                grant = answer.grant
                while grant and (answer.waiting or answer.text.startswith("UNAVAILABLE")):
                    answer = await asyncio.to_thread(tool.email.check, grant.id, _WAIT)
                state.approve(item)
    return state


async def _send(email: EmailTool, call_id: str, arguments: str) -> Answer:
    try:
        parsed = dict(json.loads(arguments))
    except (ValueError, TypeError):
        return Answer("INVALID: this call did nothing. Give the arguments as one JSON object.")
    return await asyncio.to_thread(email.send, call_id, parsed)
