"""Each framework behind one small face, so that every scenario runs on all three. Models are scripts."""

import asyncio
import hashlib
import json
import re
import sqlite3
import sys
from pathlib import Path

from agents import Agent, Runner, RunState, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from mcp import Client as McpClient
from mcp import StdioServerParameters

from sendlatch import Client, compose
from sendlatch.integrations import langgraph, openai_agents
from sendlatch.integrations.mcp import email_server
from sendlatch.integrations.tool import EmailTool

SENDER = "Bot <bot@acme.example>"
set_tracing_disabled(True)


def draft(subject="Week 1", **more):
    return {"to": ["team@acme.example"], "subject": subject, "body": "All green."} | more


def asked(gate, agent):
    return sorted(gate.reviewer.list(task=agent.task), key=lambda grant: grant.summary.subject)


def approve_all(gate, agent):
    for grant in gate.reviewer.list(task=agent.task, states=["pending"]):
        gate.reviewer.approve(grant.id, grant.fingerprint)


def statuses(answers):
    return [answer.split()[0].strip(":") for answer in answers]


def subjects(smtp):
    return sorted(mail.message["Subject"] for mail in smtp.received)


def file_as_first_release(agent, call_id, arguments):
    """The request, and the key, that 0.1.0's tool made of a call."""
    action = compose(
        sender=SENDER,
        task=agent.task,
        tool=("send_email", "1"),
        to=arguments["to"],
        subject=arguments["subject"],
        text=arguments["body"],
        in_reply_to=arguments.get("in_reply_to"),
        references=arguments.get("in_reply_to"),
    )
    key = "call:" + hashlib.sha256(f"{agent.task} {call_id}".encode()).hexdigest()
    return agent.client.request(action, key, send=True, merge=True)


class Framework:
    """`start` makes the model call the tool once for each set of arguments, and `resume` carries the run on.

    Both give the tool's answers, or None while the run is paused. All that lasts between calls is in
    `folder`, as after a restart.
    """

    def __init__(self, target, token, task, folder):
        self.target, self.token, self.task, self.folder = target, token, task, Path(folder)
        self.client = Client(target, token)
        self.settings = {"sender": SENDER, "task": task, "client": self.client, "attachments_from": self.folder}


class LangGraph(Framework):
    def graph(self):
        saver = SqliteSaver(sqlite3.connect(self.folder / "checkpoints", check_same_thread=False))
        tools = ToolNode([langgraph.send_email_tool(**self.settings)])
        return StateGraph(MessagesState).add_node("tools", tools).add_edge(START, "tools").compile(saver)

    def config(self, run):
        return {"configurable": {"thread_id": f"{self.task}-{run}"}}

    def start(self, run, *calls):
        made = [{"name": "send_email", "args": arguments, "id": f"call_{n}"} for n, arguments in enumerate(calls)]
        return self.answers(self.graph().invoke({"messages": [AIMessage("", tool_calls=made)]}, self.config(run)))

    def resume(self, run):
        threads = [self.config(run)["configurable"]["thread_id"]]
        resumed = [result for _, result in langgraph.resume_decided(self.graph(), self.client, lambda: threads)]
        return self.answers(resumed[0] if resumed else self.graph().invoke(None, self.config(run)))

    def answers(self, result):
        return (
            None if "__interrupt__" in result else [m.content for m in result["messages"] if isinstance(m, ToolMessage)]
        )


class OpenAiAgents(Framework):
    def agent(self, *steps):
        model = ScriptedModel([*steps, [assistant_message("Done.")]])
        return Agent("Tester", model=model, tools=[openai_agents.send_email_tool(**self.settings)])

    def start(self, run, *calls):
        made = [function_call("send_email", arguments, call_id=f"call_{n}") for n, arguments in enumerate(calls)]
        return self.answers(run, asyncio.run(Runner.run(self.agent(made), "Write.")))

    def resume(self, run, approve=openai_agents.wait_for_review):
        async def carry_on():
            agent = self.agent()
            state = await RunState.from_string(agent, (self.folder / f"{run}.state").read_text())
            return await Runner.run(agent, await approve(state))

        return self.answers(run, asyncio.run(carry_on()))

    def answers(self, run, result):
        if result.interruptions:
            (self.folder / f"{run}.state").write_text(result.to_state().to_string())
            return None
        outputs = [item for item in result.new_items if item.type == "tool_call_output_item"]
        return [item.output for item in sorted(outputs, key=lambda item: item.raw_item["call_id"])]


class Mcp(Framework):
    def server(self):
        return email_server(EmailTool(**self.settings), wait=0)

    def call(self, *calls):
        async def session():
            async with McpClient(self.server(), elicitation_callback=self.say_yes) as client:
                self.tools = (await client.list_tools()).tools
                return [(await client.call_tool(*call)).content[0].text for call in calls]

        return asyncio.run(session())

    async def say_yes(self, *_):
        raise AssertionError("the server asked the host for a decision")

    def start(self, run, *calls):
        self.said = self.call(*(("send_email", arguments) for arguments in calls))
        (self.folder / f"{run}.json").write_text(json.dumps(re.findall(r"\(Email (\w+)\)", " ".join(self.said))))
        return self.answers(self.said)

    def resume(self, run):
        ids = json.loads((self.folder / f"{run}.json").read_text())
        return self.answers(self.call(*(("check_email", {"id": one}) for one in ids)))

    def answers(self, said):
        return None if any(text.startswith("WAITING") for text in said) else said


class McpCommand(Mcp):
    """A new `sendlatch-mcp` process for each session, as a host starts it."""

    def server(self):
        arguments = ["--sender", SENDER, "--task", self.task, "--wait", "0", "--attachments-from", str(self.folder)]
        env = {"SENDLATCH_TARGET": self.target, "SENDLATCH_TOKEN": self.token}
        command = Path(sys.executable).with_name("sendlatch-mcp")
        return StdioServerParameters(command=str(command), args=arguments, env=env)


class Bare(Mcp):
    """`EmailTool` alone, in a framework that numbers its calls and tells it nothing of runs."""

    def call(self, *calls):
        tool = EmailTool(**self.settings)
        return [
            (tool.send(f"call_{n}", arguments) if name == "send_email" else tool.check(arguments["id"])).text
            for n, (name, arguments) in enumerate(calls)
        ]


FRAMEWORKS = {kind.__name__: kind for kind in (LangGraph, OpenAiAgents, Mcp, McpCommand, Bare)}

if __name__ == "__main__":
    # Resumes a run, and is killed once the tool knows that the email has gone, before the framework can save that.
    import os
    import signal

    from sendlatch.integrations import _answers

    name, run, *settings = sys.argv[1:]
    describe = _answers.describe
    _answers.describe = lambda grant: (
        os.kill(os.getpid(), signal.SIGKILL) if grant.state.name == "SENT" else describe(grant)
    )
    FRAMEWORKS[name](*settings).resume(run)
    os.kill(os.getpid(), signal.SIGKILL)  # With MCP, the tool ran in another process, and this is its host.
