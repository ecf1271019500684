"""An OpenAI Agents SDK agent that sends one email. A script stands in for the model, so it needs no API key."""

import asyncio

from agents import Agent, Runner, set_tracing_disabled
from agents.testing import ScriptedModel, function_call

from sendlatch.integrations.openai_agents import send_email_tool, wait_for_review


async def main():
    arguments = {"to": ["team@acme.example"], "subject": "From the Agents SDK", "body": "All green."}
    model = ScriptedModel([[function_call("send_email", arguments, call_id="call_1")]])

    tool = send_email_tool(sender="Bot <bot@acme.example>", task="weekly-summary")
    agent = Agent("Reporter", model=model, tools=[tool], tool_use_behavior="stop_on_first_tool")
    result = await Runner.run(agent, "Tell the team.")
    while result.interruptions:
        print("Waiting for a reviewer.", flush=True)
        result = await Runner.run(agent, await wait_for_review(result.to_state()))
    print(result.final_output)


set_tracing_disabled(True)
asyncio.run(main())
