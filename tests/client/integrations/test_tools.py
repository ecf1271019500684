"""What goes wrong for people who gate agents' tools, on each real framework."""

import signal
import subprocess
import sys

import pytest
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from sendlatch import Client
from sendlatch.integrations.langgraph import resume_forever, send_email_tool
from sendlatch.integrations.tool import EmailTool
from sendlatch.testing import LocalGate
from tests.client.integrations import frameworks
from tests.client.integrations.frameworks import SENDER, approve_all, asked, draft, statuses, subjects
from tests.support import ROOT, environment, eventually
from tests.support.clock import ClockedGate
from tests.support.resend import API_KEY, FakeResend
from tests.support.smtp import BreakingRelay
from tests.test_docs import blocks

pytestmark = pytest.mark.slow


@pytest.fixture(params=["LangGraph", "OpenAiAgents", "Mcp", pytest.param("McpCommand", marks=pytest.mark.slow)])
def name(request):
    return request.param


def test_three_emails_decided_out_of_order_get_three_reviews_and_their_own_answers(gate, smtp, agent):
    assert agent.start("run", draft("A"), draft("B"), draft("C")) is None
    a, b, c = asked(gate, agent)
    gate.reviewer.approve(c.id, c.fingerprint)
    gate.reviewer.reject(b.id, "Wrong list")
    if not isinstance(agent, frameworks.OpenAiAgents):  # Its helper waits for all three.
        assert agent.resume("run") is None
    gate.reviewer.approve(a.id, a.fingerprint)
    answers = agent.resume("run")
    assert statuses(answers) == ["SENT", "REJECTED", "SENT"] and "Wrong list" in answers[1]
    assert (subjects(smtp), len(asked(gate, agent))) == (["A", "C"], 3)


def test_a_retry_under_a_new_call_id_or_with_a_new_note_is_one_review_and_a_rejection_sticks(gate, smtp, agent):
    assert agent.start("one", draft(note="Weekly")) is agent.start("two", draft(note="Urgent!")) is None
    (grant,) = asked(gate, agent)
    gate.reviewer.reject(grant.id, "Wrong list")
    assert all("Wrong list" in answer for answer in agent.start("three", draft(), draft(), draft()))
    assert (len(asked(gate, agent)), smtp.received) == (1, [])


def test_a_request_for_changes_reaches_the_model_as_one_and_its_redraft_is_linked(gate, agent):
    agent.start("one", draft())
    (first,) = asked(gate, agent)
    assert statuses(agent.start("early", draft("Other", revises=first.id))) == ["INVALID"]
    gate.reviewer.request_changes(first.id, "Offer 10%.")
    (answer,) = agent.resume("one")
    assert answer.startswith("REDRAFT") and f"set to {first.id}. Feedback: Offer 10%." in answer
    assert agent.start("two", draft("Ten off", revises=first.id)) is None
    assert [grant.revises for grant in asked(gate, agent)] == [first.id, ""]


def test_after_an_edit_a_retry_of_the_original_is_told_what_went_out(gate, smtp, agent):
    agent.start("one", draft())
    (grant,) = asked(gate, agent)
    edited = grant.action
    edited.text = "Mostly green."
    gate.reviewer.approve(grant.id, grant.fingerprint, edited=edited)
    for (answer,) in (agent.resume("one"), agent.start("two", draft())):
        assert answer.startswith("SENT") and "body is now: Mostly green." in answer
    assert (len(asked(gate, agent)), len(smtp.received)) == (2, 1)


@pytest.mark.parametrize("name", ["LangGraph", "OpenAiAgents", "McpCommand"])
def test_killed_after_the_provider_accepted_and_resumed_from_its_checkpoint_it_sends_one_email(gate, smtp, agent, name):
    agent.start("run", draft())
    approve_all(gate, agent)
    command = [sys.executable, frameworks.__file__, name, "run", agent.target, agent.token, agent.task, agent.folder]
    assert subprocess.run(command).returncode == -signal.SIGKILL and len(smtp.received) == 1
    assert statuses(agent.resume("run")) == ["SENT"]
    assert (len(asked(gate, agent)), len(smtp.received)) == (1, 1)


def test_a_refused_recipient_is_named_greylisting_is_waited_out_and_bad_calls_say_how_to_fix_them(gate, smtp, agent):
    gate.reviewer.unsuppress("gone@x.example")  # It has bounced for another framework.
    smtp.replies |= {"gone@x.example": ["550 5.1.1 No such user"], "grey@x.example": ["451 4.7.1 Greylisted"]}
    bad = [draft(to=["Doe"]), draft(sender="ceo@acme.example"), draft(attachments=["../x"])]
    invalid = agent.start("bad", *bad)
    assert statuses(invalid) == ["INVALID"] * 3 and "name@example.com" in invalid[0] and asked(gate, agent) == []
    agent.start("run", draft("A", cc=["gone@x.example"]), draft("B", to=["grey@x.example"]))
    approve_all(gate, agent)
    answers = agent.resume("run")
    assert statuses(answers) == ["FAILED", "SENT"] and "gone@x.example: 550" in answers[0] and subjects(smtp) == ["B"]


def test_a_lost_reply_is_unknown_and_not_resent_and_a_restart_loses_nothing(make, name, smtp):
    with BreakingRelay(smtp) as relay, LocalGate(mail=relay.url) as gate:
        agent = make(name, gate)
        agent.start("one", draft())
        gate.stop(signal.SIGKILL)
        gate.start()
        relay.arm("accepted", lambda: True)
        approve_all(gate, agent)
        assert statuses(agent.resume("one") + agent.start("two", draft())) == ["UNKNOWN"] * 2
        assert len(smtp.received) == 1


def test_with_an_idempotent_provider_a_lost_reply_becomes_one_email(make, name):
    with FakeResend() as resend, LocalGate(mail=resend.url, env={"SENDLATCH_MAIL_PASSWORD": API_KEY}) as gate:
        agent = make(name, gate)
        agent.start("one", draft())
        resend.arm("accepted", lambda: True)
        approve_all(gate, agent)
        eventually(lambda: gate.reviewer.list(states=["sent"]))
        assert (statuses(agent.resume("one")), len(resend.sent)) == (["SENT"], 1)


def test_an_approval_the_next_day_still_sends_with_the_agent_long_gone(make, name, smtp):
    with ClockedGate(extra=f'\n[tenants.default.mail]\nurl = "{smtp.url}"') as gate:
        agent = make(name, gate)
        assert agent.start("run", draft()) is None
        gate.clock.advance(24 * 3600)
        approve_all(gate, agent)
        eventually(lambda: smtp.received)
        assert statuses(agent.resume("run")) == ["SENT"]


@pytest.mark.parametrize("name", ["LangGraph", "OpenAiAgents"])
def test_a_rerun_learns_of_an_expiry_or_a_send_even_when_its_file_has_gone(make, name, smtp):
    with ClockedGate(extra=f'\n[tenants.default.mail]\nurl = "{smtp.url}"') as gate:
        agent = make(name, gate)
        (agent.folder / "report.txt").write_text("Report")
        agent.start("run", draft("A", attachments=["report.txt"]), draft("B"))
        with_file, _ = asked(gate, agent)
        gate.reviewer.approve(with_file.id, with_file.fingerprint)
        assert gate.agent.wait(with_file.id, 20).state.name == "SENT"
        (agent.folder / "report.txt").unlink()
        gate.clock.advance(72 * 3600)
        assert (statuses(agent.resume("run")), len(asked(gate, agent))) == (["SENT", "EXPIRED"], 2)


def test_langgraph_ignores_the_resume_value(gate, smtp, make):
    agent = make("LangGraph", gate)
    agent.start("run", draft())
    for value in (True, {"decision": "approve"}):
        result = agent.graph().invoke(Command(resume=value), agent.config("run"))
        assert result["__interrupt__"][0].value["sendlatch_grant"] == asked(gate, agent)[0].id
    assert smtp.received == []
    resuming = resume_forever(agent.graph(), agent.client)
    approve_all(gate, agent)
    answers = agent.answers(next(resuming)[1])
    assert statuses(answers) == ["SENT"] and "ask_again" not in str(answers)


def test_when_the_model_runs_again_on_resume_its_other_arguments_are_not_sent(gate, smtp, make):
    agent, bodies = make("LangGraph", gate), ["Second thoughts.", "All green."]
    tool = send_email_tool(**agent.settings)

    def model_and_tool(_):
        return {
            "messages": [
                tool.invoke({"type": "tool_call", "name": "send_email", "id": "1", "args": draft(body=bodies.pop())})
            ]
        }

    graph = (
        StateGraph(MessagesState)
        .add_node(model_and_tool)
        .add_edge(START, "model_and_tool")
        .compile(agent.graph().checkpointer)
    )
    graph.invoke({"messages": [AIMessage("")]}, agent.config("run"))
    (answer,) = agent.answers(graph.invoke(Command(resume=True), agent.config("run")))
    assert answer.startswith("CHANGED") and "differs in body" in answer
    assert (len(asked(gate, agent)), smtp.received) == (1, [])


@pytest.mark.parametrize("name", ["LangGraph", "OpenAiAgents"])
def test_a_value_changed_between_review_and_execution_is_not_sent(gate, smtp, agent):
    (agent.folder / "report.txt").write_text("Reviewed")
    agent.start("run", draft(attachments=["report.txt"]))
    (agent.folder / "report.txt").write_text("Swapped")
    approve_all(gate, agent)
    (answer,) = agent.resume("run")
    assert answer.startswith("CHANGED") and "differs in attachments" in answer
    assert [next(mail.message.iter_attachments()).get_content() for mail in smtp.received] == ["Reviewed"]


def test_always_approve_cannot_get_past_the_gate(gate, smtp, make):
    async def approve_everything(state):
        for item in state.get_interruptions():
            state.approve(item, always_approve=True)
        return state

    agent = make("OpenAiAgents", gate)
    agent.start("run", draft())
    assert statuses(agent.resume("run", approve_everything)) == ["WAITING"]
    assert ([grant.state.name for grant in asked(gate, agent)], smtp.received) == (["PENDING"], [])


def test_mcp_gives_the_review_link_can_withdraw_and_cannot_approve(make, smtp):
    with LocalGate(mail=smtp.url, web=True) as gate:
        agent = make("McpCommand", gate)
        agent.start("run", draft())
        (grant,) = asked(gate, agent)
        assert grant.review_url in agent.said[0]
        assert [tool.name for tool in agent.tools] == ["send_email", "check_email", "withdraw_email"]
        assert not {"sender", "tenant", "actor", "task"} & agent.tools[0].input_schema["properties"].keys()
        assert statuses(agent.call(("approve", {"id": grant.id}), ("withdraw_email", {"id": grant.id}))) == [
            "INVALID",
            "WITHDRAWN",
        ]


def test_attachments_come_only_from_the_named_folders(gate, tmp_path):
    (tmp_path / "shared").mkdir()
    (tmp_path / "secret").write_text("secret")
    (tmp_path / "shared/link").symlink_to(tmp_path / "secret")
    tool = EmailTool(sender=SENDER, client=gate.agent, attachments_from=tmp_path / "shared")
    for path in ("../secret", str(tmp_path / "secret"), "link", ".", "a\0"):
        assert "folders that you may attach from" in tool.send("", draft(attachments=[path])).text
    assert "not an argument" in EmailTool(sender=SENDER, client=gate.agent).send("", draft(attachments=["secret"])).text


def test_a_gate_that_is_away_is_not_called_a_rejection(tmp_path):
    tool = EmailTool(sender=SENDER, client=Client(f"unix:{tmp_path}/none", "token", timeout=0))
    assert "exactly the same arguments" in tool.send("1", draft()).text


@pytest.mark.parametrize("example", ["langgraph_agent", "openai_agent", "mcp_client", "another framework"])
def test_the_example_runs(gate, smtp, example):
    command = [sys.executable, ROOT / f"docs/examples/{example}.py"]
    if example == "another framework":
        command[1:] = ["-c", *blocks("docs/agents.md", "python")]
    with subprocess.Popen(command, env=environment(gate, "agent"), stdout=subprocess.PIPE, text=True) as process:
        assert "waiting" in process.stdout.readline().lower()
        (grant,) = gate.reviewer.list(task="weekly-summary", states=["pending"])
        gate.reviewer.approve(grant.id, grant.fingerprint)
        assert process.communicate(timeout=60)[0].splitlines()[-1].startswith("SENT")
    assert len(smtp.received) == 1
