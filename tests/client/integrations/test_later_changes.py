"""What the model is told when a grant changes under it, or cannot be followed."""

import asyncio
import threading

import pytest

from sendlatch import State
from sendlatch.errors import LimitExceeded, Unauthenticated, Unavailable
from sendlatch.integrations.langgraph import resume_forever
from sendlatch.integrations.openai_agents import wait_for_review
from sendlatch.integrations.tool import EmailTool
from sendlatch.testing import LocalGate
from tests.client.integrations.frameworks import approve_all, asked, draft, statuses
from tests.support import eventually
from tests.support.policy import rule

pytestmark = pytest.mark.slow

HELD = rule("held", "true", "allow", undo="10m")


@pytest.fixture
def holding(smtp):
    """A sidecar that approves every email at once, and holds it for the length of a test."""
    with LocalGate(mail=smtp.url, policy=HELD, config="[limits]\nwatches = 2") as gate:
        yield gate


def hasty(make, name, gate):
    agent = make(name, gate)
    agent.settings["delivery_wait"] = 0
    return agent


def change_policy(gate, agent, policy, state):
    (gate.folder / "policy.toml").write_text(policy)
    eventually(lambda: {grant.state for grant in asked(gate, agent)} == {state})


def test_repeating_an_email_that_a_reviewer_stopped_goes_to_a_person_under_an_allow_rule(holding, make):
    for name in ("LangGraph", "OpenAiAgents", "Mcp"):
        agent = hasty(make, name, holding)
        assert statuses(agent.start("one", draft())) == ["APPROVED"]
        stopped = holding.reviewer.revoke(asked(holding, agent)[0].id, "Do not send this")
        told = EmailTool(**agent.settings).check(stopped.id).text
        assert told.startswith("WITHDRAWN") and "take that as a no" in told and "Do not send this" in told
        assert agent.start("two", draft()) is agent.start("three", draft()) is None
        (repeat,) = (grant for grant in asked(holding, agent) if grant.id != stopped.id)
        assert repeat.state is State.PENDING and "reviewer revoked" in repeat.reason


def test_an_approval_that_a_new_rule_takes_back_is_told_as_waiting_and_then_as_rejected(holding, make):
    agent = hasty(make, "Mcp", holding)
    assert statuses(agent.start("run", draft())) == ["APPROVED"]
    change_policy(holding, agent, rule("look", "true", "review"), State.PENDING)
    assert agent.resume("run") is agent.start("again", draft()) is None
    change_policy(holding, agent, rule("late", "true", "deny", reason="Not this week."), State.REJECTED)
    for (answer,) in (agent.resume("run"), agent.start("again", draft())):
        assert answer.startswith("REJECTED") and "Not this week." in answer


@pytest.mark.parametrize("name", ["LangGraph", "OpenAiAgents"])
def test_a_paused_run_waits_on_when_its_approval_is_taken_back_and_learns_of_a_later_deny(holding, smtp, make, name):
    agent, answers, following = make(name, holding), [], threading.Event()
    agent.settings["delivery_wait"] = 1
    (holding.folder / "policy.toml").write_text(rule("one", "true", "review", undo="10m"))
    eventually(lambda: EmailTool(**agent.settings | {"task": "", "delivery_wait": 0}).send("", draft()).waiting)
    assert agent.start("run", draft()) is None
    holding.add_token("second", "reviewer")
    approve_all(holding, agent)
    wait, waits_seen = agent.client.wait, []

    def wait_as_the_quorum_rises(grant_id, timeout):
        if timeout and not following.is_set():
            change_policy(holding, agent, rule("two", "true", "review", quorum=2), State.PENDING)
            following.set()
        grant = wait(grant_id, timeout)
        if following.is_set():
            waits_seen.append(grant.state)
        return grant

    def carry_on():
        if name == "OpenAiAgents":
            answers.extend(agent.resume("run"))
        else:
            results = (agent.answers(result) for _, result in resume_forever(agent.graph(), agent.client))
            answers.extend(next(filter(None, results)))

    agent.client.wait = wait_as_the_quorum_rises
    resuming = threading.Thread(target=carry_on, daemon=True)
    resuming.start()
    eventually(lambda: waits_seen.count(State.PENDING) >= 2)
    assert answers == []
    change_policy(holding, agent, rule("late", "true", "deny", reason="Not this week."), State.REJECTED)
    resuming.join(30)
    assert (statuses(answers), len(asked(holding, agent)), smtp.received) == (["REJECTED"], 1, [])
    assert "Not this week." in answers[0]


def test_with_no_watch_to_spare_a_filed_email_is_described_and_a_review_is_waited_for(holding, make):
    agent = make("OpenAiAgents", holding)
    tool = EmailTool(**agent.settings | {"task": "", "delivery_wait": 0.1})
    held = tool.send("", draft()).grant
    watches = [agent.client.watch() for _ in range(2)]
    assert [next(watch).id for watch in watches] == [held.id] * 2
    with pytest.raises(LimitExceeded):
        agent.client.wait(held.id, 1)
    assert statuses([tool.send("", draft("B")).text, tool.check(held.id).text]) == ["APPROVED"] * 2

    async def rejected_meanwhile(state):
        waiting = asyncio.create_task(wait_for_review(state))
        assert not (await asyncio.wait([waiting], timeout=1.5))[0]
        holding.reviewer.reject(asked(holding, agent)[0].id)
        return await waiting

    assert agent.start("run", draft(ask_again=True)) is None
    assert statuses(agent.resume("run", rejected_meanwhile)) == ["REJECTED"]


@pytest.mark.parametrize("error", [LimitExceeded, Unauthenticated, Unavailable])
def test_whatever_fails_once_a_grant_is_known_the_model_is_told_of_that_grant(gate, make, monkeypatch, error):
    agent = make("Bare", gate)

    def fail(*_):
        raise error("No.")

    monkeypatch.setattr(agent.client, "wait", fail)
    monkeypatch.setattr(agent.client, "get", fail)
    tool = EmailTool(**agent.settings)
    calls = [("1", draft()), ("1", draft()), ("2", draft()), ("1", draft("B"))]
    answers = [tool.send("call_0", arguments, step=f"{agent.task} {step}").text for step, arguments in calls]
    (grant,) = asked(gate, agent)
    assert statuses(answers) == ["WAITING"] * 3 + ["CHANGED"] and all(grant.id in answer for answer in answers)
