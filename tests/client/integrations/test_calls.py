"""Which calls are a new email, in every binding. Each run numbers its calls from `call_0`."""

import os
import shutil

import pytest

from sendlatch.integrations import _earlier
from sendlatch.integrations.tool import EmailTool
from sendlatch.testing import LocalGate
from tests.client.integrations.frameworks import approve_all, asked, draft, file_as_first_release, statuses, subjects
from tests.support import cli

pytestmark = pytest.mark.slow

every_binding = pytest.mark.parametrize("name", ["LangGraph", "OpenAiAgents", "Mcp", "Bare"])


@every_binding
def test_a_call_that_reuses_an_id_is_a_new_email_and_if_invalid_is_told_so(allowing, smtp, make, name):
    agent = make(name, allowing)
    calls = [draft("A"), draft("B"), draft("C", to=["Doe"]), draft("A", attachments=["none.txt"])]
    assert statuses(agent.start("run", call)[-1] for call in calls) == ["SENT", "SENT", "INVALID", "INVALID"]
    assert subjects(smtp) == ["A", "B"]


@every_binding
def test_a_blank_body_or_subject_is_invalid_even_with_an_attachment(allowing, smtp, make, name):
    agent = make(name, allowing)
    (agent.folder / "a.txt").write_text("A")
    bodies = [None, "", " \r\n\t", "\u200b\ufeff\xa0", "\u3164\u2800", "\ufe0f\U000e0041\u2065", [], 0]
    calls = [draft(body=body, attachments=["a.txt"]) for body in bodies] + [{"to": ["a@x.example"], "subject": "A"}]
    answers = agent.start("run", *calls, draft(" "))
    assert statuses(answers) == ["INVALID"] * 10 and all("body:" in answer for answer in answers[:-1])
    assert asked(allowing, agent) == []
    assert statuses(agent.start("short", draft(body="👍"))) == ["SENT"]


@pytest.mark.parametrize("name", ["LangGraph", "OpenAiAgents", "Mcp"])
def test_after_a_failure_or_a_withdrawal_the_same_text_can_be_asked_for_at_once(gate, smtp, agent):
    smtp.replies["team@acme.example"] = ["550 5.2.2 Mailbox full"]
    agent.start("one", draft())
    approve_all(gate, agent)
    assert statuses(agent.resume("one")) == ["FAILED"]
    smtp.reset()
    assert agent.start("two", draft()) is None
    gate.reviewer.revoke_all(task=agent.task)
    assert statuses(agent.resume("two")) == ["WITHDRAWN"]
    assert agent.start("three", draft()) is None
    approve_all(gate, agent)
    assert (statuses(agent.resume("three")), len(asked(gate, agent)), len(smtp.received)) == (["SENT"], 3, 1)


@every_binding
def test_asking_again_goes_to_a_person_under_an_allow_rule_and_its_rerun_asks_no_more(allowing, smtp, make, name):
    agent = make(name, allowing)
    assert statuses(agent.start("one", draft()) + agent.start("two", draft())) == ["SENT"] * 2
    assert statuses(agent.start("bad", draft(ask_again="perhaps"))) == ["INVALID"]
    assert agent.start("again", draft(ask_again=True)) is agent.start("impatient", draft(ask_again=True)) is None
    (waiting,) = allowing.reviewer.list(task=agent.task, states=["pending"])
    assert {"asked_again", "sent_before"} <= {flag.kind for flag in waiting.flags}
    allowing.reviewer.reject(waiting.id, "Once is enough")
    assert (statuses(agent.resume("again")), len(asked(allowing, agent))) == (["REJECTED"], 2)

    assert agent.start("more", draft("Other"), draft(ask_again=True)) is None
    approve_all(allowing, agent)
    assert statuses(agent.resume("more")) == ["SENT"] * 2
    assert (len(asked(allowing, agent)), subjects(smtp)) == (4, ["Other", "Week 1", "Week 1"])


def test_two_connections_to_one_mcp_server_may_use_the_same_request_ids(allowing, smtp, make):
    agent = make("Mcp", allowing)
    server = agent.server()
    agent.server = lambda: server
    assert statuses(agent.start("one", draft("A")) + agent.start("two", draft("B"))) == ["SENT"] * 2
    assert subjects(smtp) == ["A", "B"]


def test_a_named_step_tells_a_rerun_from_a_new_call(allowing, smtp, make):
    agent = make("Bare", allowing)
    tool = EmailTool(**agent.settings)
    calls = [("1", draft("A")), ("1", draft("B")), ("1", draft("A", body="")), ("1", draft("A")), ("2", draft("B"))]
    answers = [tool.send("call_0", call, step=f"{agent.task} {step}").text for step, call in calls]
    assert (statuses(answers), subjects(smtp)) == (["SENT", "CHANGED", "CHANGED", "SENT", "SENT"], ["A", "B"])


@pytest.mark.parametrize("name", ["LangGraph", "OpenAiAgents"])
def test_a_run_that_was_paused_under_another_task_makes_no_second_request(gate, smtp, agent):
    assert agent.start("run", draft()) is None
    approve_all(gate, agent)
    agent.settings["task"] = f"{agent.task}-renamed"
    assert statuses(agent.resume("run")) == ["SENT"]
    assert (gate.reviewer.list(task=agent.settings["task"]), len(smtp.received)) == ([], 1)


@pytest.mark.parametrize("name", ["LangGraph", "OpenAiAgents"])
def test_a_setting_that_is_made_anew_on_resuming_does_not_tell_the_model_that_its_email_was_not_sent(gate, agent):
    agent.settings["attachments"] = lambda _: {"invoice.pdf": os.urandom(8)}
    assert agent.start("run", draft()) is None
    approve_all(gate, agent)
    agent.settings["signature"] = "Acme"
    assert (statuses(agent.resume("run")), len(asked(gate, agent))) == (["SENT"], 1)


def test_a_new_call_lists_grants_once_and_twice_for_someone_who_is_often_written_to(gate, make, monkeypatch):
    agent, lists = make("Bare", gate), []
    old, real = file_as_first_release(agent, "old", draft("Old")), agent.client.list
    monkeypatch.setattr(agent.client, "list", lambda **filters: lists.append(filters) or real(**filters))
    monkeypatch.setattr(_earlier, "_FEW", 3)
    tool = EmailTool(**agent.settings)
    first = tool.send("", draft("A")).grant
    assert len(lists) == 1
    for subject in "BCD":
        lists.clear()
        tool.send("", draft(subject))
    assert len(lists) == 2
    gate.reviewer.request_changes(first.id, "Shorter.")
    assert tool.send("", draft("Old")).grant.id == old.id
    for subject in "EFG":
        gate.reviewer.reject(tool.send("", draft(subject, to="cy@x.example")).grant.id)
    assert tool.send("", draft("A", body="Green.")).grant.revises == first.id


def test_a_bare_rerun_finds_the_request_of_the_first_release_and_a_new_call_does_not(gate, make):
    agent = make("Bare", gate)
    gate.reviewer.revoke(file_as_first_release(agent, "call_0", draft()).id)
    assert statuses(agent.start("rerun", draft())) == ["WITHDRAWN"]
    assert agent.start("new", draft("B")) is None


def test_after_a_restore_the_model_is_not_told_that_a_waiting_email_is_unsent(make, smtp, tmp_path):
    with LocalGate(mail=smtp.url) as gate:
        agent = make("Bare", gate)
        agent.start("run", draft())
        cli("store", "backup", tmp_path / "backup.db", "--config", gate.config)
        gate.stop()
        shutil.copy(tmp_path / "backup.db", gate.folder / "sendlatch.db")
        gate.start()
        agent.start("run", draft())
        (grant,) = asked(gate, agent)
        assert grant.possibly_sent and agent.said[0].startswith("WAITING") and "may already have" in agent.said[0]
        gate.reviewer.reject(grant.id, "It arrived")
        (answer,) = agent.resume("run")
        assert answer.startswith("UNKNOWN") and "It arrived" in answer
