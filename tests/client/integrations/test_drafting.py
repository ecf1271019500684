"""What the developer's settings make of a model's email, and how a redraft is linked."""

import asyncio
import json
import uuid

import pytest
from agents import Runner, RunState
from agents.testing import function_call
from mcp import Client as McpClient

from sendlatch import Attachment
from sendlatch.errors import Invalid
from sendlatch.integrations._drafting import Drafter
from sendlatch.integrations.openai_agents import wait_for_review
from sendlatch.integrations.tool import EmailTool
from sendlatch_sidecar.review import edits
from tests.client.integrations.frameworks import SENDER, approve_all, asked, draft, file_as_first_release, statuses

BINDINGS = [pytest.param(name, marks=pytest.mark.slow) for name in ("LangGraph", "OpenAiAgents", "Mcp")]
every_binding = pytest.mark.parametrize("name", [*BINDINGS, "Bare"])


def received(sender="Ann <ann@x.example>", message_id="2@x.example"):
    return (
        f"From: {sender}\r\nTo: bot@acme.example\r\nCc: cy@x.example\r\nSubject: Refund\r\n"
        f"Message-ID: <{message_id}>\r\nReferences: <1@x.example>\r\n\r\nWhere is **my** refund?\r\n"
    ).encode()


def made(arguments, **settings):
    return Drafter(SENDER, **settings).action(arguments)


@every_binding
def test_a_reply_in_markdown_arrives_signed_threaded_and_quoted_with_its_files(gate, smtp, agent):
    agent.settings |= {
        "signature": "-- \n*Acme*",
        "replying_to": received(),
        "context": "A customer since 2019.",
        "attachments": {"terms.txt": b"Terms"},
        "attachments_from": {"credit.pdf": b"%PDF"},
    }
    sloppy = {"cc": "[]", "bcc": "null", "in_reply_to": "18d2f0aa41c9be07", "ask_again": "false", "note": "None"}
    assert agent.start("run", {"body": "**Today.**\nSorry.", "attachments": '["credit.pdf"]'} | sloppy) is None
    (grant,) = asked(gate, agent)
    assert (grant.context, grant.note) == ((received(), "A customer since 2019."), "")
    assert not {"template", "bodies_differ"} & {flag.kind for flag in grant.flags}
    approve_all(gate, agent)
    assert statuses(agent.resume("run")) == ["SENT"]
    (mail,) = smtp.received
    message, html = mail.message, mail.message.get_body(["html"]).get_content()
    assert (mail.recipients, message["Subject"]) == (["ann@x.example"], "Re: Refund")
    assert (message["In-Reply-To"], message["References"]) == ("<2@x.example>", "<1@x.example> <2@x.example>")
    assert "<strong>Today.</strong><br>" in html
    text = message.get_body(["plain"]).get_content().splitlines()
    assert text == ["Today.", "Sorry.", "", "-- ", "Acme", "", "Ann wrote:", "> Where is **my** refund?"]
    assert html.index("<em>Acme</em>") < html.index('<blockquote type="cite">Where is **my** refund?')
    assert [file.get_filename() for file in message.iter_attachments()] == ["terms.txt", "credit.pdf"]


@pytest.mark.parametrize("body", ["Take **5%** off.", "Take 5% off."])
def test_a_reviewer_edits_a_models_email_once_as_markdown_and_its_text_stays_without_marks(body):
    action = made({"body": body}, replying_to=received(), signature="-- \nAcme")
    fields = edits.editable(action)
    assert "html" not in fields and fields["text"].startswith(body)
    assert edits.edited(action, fields) == action
    edit = edits.edited(action, {"text": fields["text"].replace(body, "Take *10%* off.")})
    assert edit == made({"body": "Take *10%* off."}, replying_to=received(), signature="-- \nAcme")
    assert edit.text.startswith("Take 10% off.") and edits.broken(action, edit) == []


def test_a_models_html_is_shown_and_not_obeyed():
    assert made(draft(body="<img src=x>\n*Hi*")).html == "<p>&lt;img src=x&gt;<br>\n<em>Hi</em></p>\n"


def test_a_signature_is_not_doubled_and_plain_text_is_left_as_it_is():
    for body in ("*Hi*", "*Hi*\n\nAnn\nAcme\n"):
        action = made(draft(body=body), signature="Ann\nAcme", markdown=False)
        assert (action.text.strip(), action.html) == ("*Hi*\n\nAnn\nAcme", "")


def test_only_an_email_to_someone_on_the_original_is_threaded_and_quotes_it():
    to_a_colleague, to_its_cc = (
        made(draft(to=to), replying_to=received()) for to in ("al@acme.example", "CY@x.example")
    )
    assert (to_a_colleague.in_reply_to, to_a_colleague.text) == ("", "All green.")
    assert (to_its_cc.in_reply_to, to_its_cc.subject) == ("<2@x.example>", "Week 1") and "> Where" in to_its_cc.text
    assert made({"body": "Yes."}, replying_to=received().decode(), quote=False).text == "Yes."
    with pytest.raises(Invalid, match="subject"):
        made({"to": "al@acme.example", "body": "See."}, replying_to=received())


def test_naming_a_file_that_always_goes_attaches_it_once():
    always = Attachment(filename="terms.txt", content=b"Terms")
    assert len(made(draft(attachments=["terms.txt"]), attachments=always).attachments) == 1


def test_the_schema_tells_the_model_what_the_settings_do(gate):
    files = {"credit.pdf": b""}
    tool = EmailTool(sender=SENDER, client=gate.agent, signature="Ann", replying_to=received(), attachments_from=files)
    assert tool.schema["required"] == ["body"]
    assert all(word in json.dumps(tool.schema) for word in ("Markdown", "signature", "credit.pdf"))


def test_a_mistake_in_a_setting_is_the_developers_and_not_the_models(gate):
    for setting in ({"signature": 5}, {"attachments": ["a.pdf"]}, {"attachments_from": [b"A"]}, {"replying_to": 5}):
        with pytest.raises(Invalid, match=f"{next(iter(setting))}: "):
            EmailTool(sender=SENDER, client=gate.agent, **setting)
    tool = EmailTool(sender=lambda run: run, client=gate.agent)
    assert statuses([tool.send("1", draft(), run="nobody").text]) == ["ERROR"]
    tool = EmailTool(sender=SENDER, client=gate.agent, attachments_from={"a.csv": "1,2"})
    assert "'a.csv' is str, and not bytes" in tool.send("1", draft(attachments="a.csv")).text


def test_the_same_words_with_a_file_or_in_a_thread_are_another_email(gate, make):
    settings = make("Bare", gate).settings | {"markdown": False}
    more = [{}, {"attachments": {"invoice.pdf": b"%PDF"}}, {"replying_to": received("team@acme.example")}]
    assert len({EmailTool(**settings | one).send("", draft()).grant.id for one in more}) == 3


def test_one_tool_serves_runs_with_their_own_tasks_and_originals(gate):
    tool = EmailTool(sender=SENDER, client=gate.agent, task=lambda run: run[0], replying_to=lambda run: run[1])
    one, two = uuid.uuid4().hex, uuid.uuid4().hex
    runs = [(one, received()), (two, received()), (two, received("bob@x.example", "3@x.example")), (one, received())]
    grants = [tool.send("call_0", {"body": "Today."}, run=run).grant for run in runs]
    assert [grant.task for grant in grants] == [one, two, two, one]
    assert len({grant.id for grant in grants}) == 3


def test_a_rerun_that_has_lost_its_task_and_its_files_makes_no_second_copy(gate):
    task, files = uuid.uuid4().hex, {}
    tool = EmailTool(sender=SENDER, client=gate.agent, task=lambda run: run, attachments_from=files)
    files["made.csv"] = b"1,2"
    first = tool.send("1", draft(attachments=["made.csv"]), step=task, run=task)
    files.clear()
    again = tool.send("1", draft(attachments=["made.csv"]), step=task, run=None)
    assert again.waiting and again.grant.id == first.grant.id


@pytest.mark.slow
def test_openai_agents_gives_a_setting_the_runs_context_also_from_a_saved_state(gate, make):
    agent = make("OpenAiAgents", gate)
    agent.settings |= {"task": lambda run: run.context["task"], "signature": lambda run: run.context["name"]}

    async def run():
        writer = agent.agent([function_call("send_email", draft(), call_id="call_0")])
        paused = await Runner.run(writer, "Write.", context={"task": agent.task, "name": "Ann"})
        approve_all(gate, agent)
        restarted = agent.agent()
        state = await RunState.from_string(restarted, paused.to_state().to_string())
        return await Runner.run(restarted, await wait_for_review(state))

    assert statuses(agent.answers("run", asyncio.run(run()))) == ["SENT"]
    assert [grant.action.text for grant in asked(gate, agent)] == ["All green.\n\nAnn"]


def test_mcp_gives_a_setting_the_hosts_request(gate, make):
    agent = make("Mcp", gate)
    agent.settings["task"] = lambda request: request.meta["task"]

    async def call():
        async with McpClient(agent.server()) as client:
            await client.call_tool("send_email", draft(), meta={"task": agent.task})

    asyncio.run(call())
    assert len(asked(gate, agent)) == 1


@pytest.mark.slow
def test_the_mcp_command_takes_a_signature_an_original_and_plain_text(gate, make):
    agent = make("McpCommand", gate)
    (agent.folder / "in.eml").write_bytes(received())
    server = agent.server()
    server.args += ["--signature", "Acme", "--plain-text", "--replying-to", str(agent.folder / "in.eml")]
    agent.server = lambda: server
    agent.start("run", {"body": "*Today*"})
    (grant,) = asked(gate, agent)
    assert grant.action.text.startswith("*Today*\n\nAcme\n\nAnn wrote:") and not grant.action.html


@every_binding
def test_a_redraft_is_linked_after_a_restart_even_if_the_model_leaves_out_its_id(gate, agent):
    """Each call builds the tool anew."""
    agent.start("one", draft())
    (first,) = asked(gate, agent)
    gate.reviewer.request_changes(first.id, "Offer 10%.")
    assert statuses(agent.resume("one") + agent.start("same", draft())) == ["REDRAFT"] * 2
    agent.start("two", draft(to="bob@x.example"), draft("Ten off", revises="null"))
    agent.start("repeat", draft("Ten off"))
    linked = {(grant.summary.subject, *grant.summary.recipients): grant.revises for grant in asked(gate, agent)}
    assert len(asked(gate, agent)) == 3
    assert (linked["Ten off", "team@acme.example"], linked["Week 1", "bob@x.example"]) == (first.id, "")


def test_a_redraft_finds_its_own_draft_among_several_and_is_asked_for_once(gate, make):
    tool = EmailTool(**make("Bare", gate).settings)
    a, b = (tool.send("", draft(subject)).grant for subject in "AB")
    for grant in (a, b):
        gate.reviewer.request_changes(grant.id, "Shorter.")
    redraft = tool.send("", draft("A", body="Green.")).grant
    assert redraft.revises == a.id
    assert tool.check(a.id).text.startswith(f"REDRAFTED: it was not sent, and your later email {redraft.id}")
    assert "revises: 'g1' is not the id" in tool.send("", draft("C", revises="g1")).text
    assert tool.send("", draft("C", to="bob@x.example", revises=f"(Email {b.id})")).grant.revises == b.id


def test_an_email_that_was_wrongly_taken_for_the_redraft_does_not_hide_the_feedback(gate, make):
    tool = EmailTool(**make("Bare", gate).settings)
    first = gate.reviewer.request_changes(tool.send("", draft()).grant.id, "Shorter.")
    tool.send("", draft("Lunch?", body="At one."))
    assert f"`revises` set to {first.id}. Feedback: Shorter." in tool.check(first.id).text


def test_a_model_that_redrafts_a_waiting_email_is_told_not_to_make_a_second(gate, make):
    tool = EmailTool(**make("Bare", gate).settings)
    first = tool.send("", draft()).grant
    answer = tool.send("", draft(body="Green.", revises=first.id))
    assert answer.text.startswith("INVALID") and "WAITING" in answer.text and "Do not ask again" in answer.text


@pytest.mark.parametrize("to", ["O'Brien+x@faß.example", "山田@x.example", "_@x.example"])
def test_a_redraft_is_found_whatever_the_address_looks_like(gate, make, to):
    tool = EmailTool(**make("Bare", gate).settings)
    first = gate.reviewer.request_changes(tool.send("", draft(to=to)).grant.id, "Copy Bob.")
    assert tool.send("", draft(to=to, cc="bob@x.example")).grant.revises == first.id


def test_a_token_that_sees_other_actors_emails_redrafts_none_of_them(gate, make):
    settings = make("Bare", gate).settings
    gate.reviewer.request_changes(EmailTool(**settings).send("", draft()).grant.id, "Shorter.")
    both = gate.client(gate.add_token("both", "agent", "adapter", actors=["agent"]))
    assert len(both.list(task=settings["task"])) == 1
    answer = EmailTool(**settings | {"client": both}).send("", draft(body="Green."))
    assert answer.waiting and not answer.grant.revises


def test_a_redraft_that_only_answers_in_its_note_is_no_rerun_of_the_call_with_that_id(gate, make):
    tool = EmailTool(**make("Bare", gate).settings)
    first = tool.send("call_0", draft()).grant
    gate.reviewer.request_changes(first.id, "Is that so?")
    answers = [tool.send("call_0", draft(revises=first.id, note="It is.")) for _ in range(2)]
    assert answers[0].waiting and answers[0].grant.id == answers[1].grant.id != first.id


@every_binding
def test_a_repeat_of_what_the_first_release_asked_for_joins_it_though_it_would_now_be_made_otherwise(gate, smtp, agent):
    agent.settings["signature"] = "Acme"
    arguments = draft(body="**Green**", in_reply_to="18d2f0aa41c9be07")
    old = file_as_first_release(agent, "another id", arguments)
    assert agent.start("waiting", arguments) is None
    approve_all(gate, agent)
    assert statuses(agent.resume("waiting") + agent.start("sent", arguments)) == ["SENT"] * 2
    assert ([grant.id for grant in asked(gate, agent)], len(smtp.received)) == ([old.id], 1)
