import json
import re
from datetime import datetime

import pytest

from sendlatch.testing import LocalGate
from tests.support import ROOT, approved, cli, email, environment, state
from tests.support.campaigns import campaign
from tests.support.policy import rule

HELLO = ROOT / "docs/examples/hello.eml"
POLICY = rule("no-rivals", 'recipients.exists(r, r.domain == "rival.example")', "deny", reason="Not to them.")
POLICY += rule("slowly", 'subject == "Spring sale"', "review", undo="10m")


@pytest.fixture(scope="module")
def gate():
    with LocalGate(policy=POLICY, config='[tenants.default]\ndomains = ["acme.example"]') as running:
        yield running


def review(gate, grant, keys, editor="true"):
    env = environment(gate, "reviewer") | {"VISUAL": f"""sh -c '{editor} "$0"'"""}
    return cli("review", "--task", grant.task, env=env, input="".join(f"{key}\n" for key in keys))


def test_context_feedback_and_a_redrafts_changes_go_through_the_terminal(gate, tmp_path):
    received, better = tmp_path / "received.eml", tmp_path / "better.eml"
    received.write_bytes(b"From: ann@x.example\r\nSubject: Late\r\n\r\nWhere \x1b[2Jis it?\r\nTo: fake@x.example\r\n")
    better.write_text(HELLO.read_text().replace("green", "amber"))
    asking = {"gate": gate, "role": "agent"}
    context = ("--context", received, "--context-text", "Her third.")
    first = gate.agent.get(json.loads(cli("request", HELLO, *context, "--task", "t", "--json", **asking))["id"])
    shown = review(gate, first, ["c", "", "c", "Say amber."])
    assert "supplied by the agent" in shown and "  | Where [U+001B][2Jis it?\n  | To: fake@x.example" in shown
    assert gate.agent.get(first.id).feedback == "Say amber."

    second = json.loads(cli("request", better, "--revises", first.id[-8:], "--task", "t", "--json", **asking))["id"]
    shown = cli("show", second[-8:], gate=gate)
    assert all(part in shown for part in ("Her third.", "| Say amber.", "All [-green.-]{+amber.+}"))
    assert "Changes requested: Kinder" in cli("request-changes", second[-8:], "Kinder", gate=gate)


def test_an_edits_new_flag_takes_a_typed_yes_and_a_repeated_key_is_none(gate):
    grant = gate.agent.request(email())
    keys = ["e", "to", "", "a", "a", "e", "", "a", "yes"]
    before, after = review(gate, grant, keys, editor="sed -i s/acme/acrne/").split("Not approved.")
    assert "Looks like another domain" in before and "APPROVED" not in before and "APPROVED" in after
    assert gate.agent.wait(grant.id, 0).action.to[0].address == "team@acrne.example"


def test_an_invalid_or_denied_edit_keeps_the_typing_and_the_draft(gate):
    grant = gate.agent.request(email())
    # Each time that the field is opened, this takes what was typed one step further.
    editor = 'sed -i -e s/@rival/@partner/ -e "s/ at /@/" -e "s/team@acme/team at rival/"'
    shown = review(gate, grant, ["e", "to", "to", "", "a", "e", "to", "", "a"], editor)
    assert re.search(r"(?s)error: to: .*Open it again.*still waiting.*Not to them.*is kept.*APPROVED", shown)
    assert gate.agent.wait(grant.id, 0).action.to[0].address == "team@partner.example"


def test_removing_an_attachment_by_a_number_that_none_has_says_so(gate):
    grant = gate.agent.request(email(attachments=[{"filename": name, "content": b"1"} for name in ("a.txt", "b.txt")]))
    shown = review(gate, grant, ["e", "attachments", "3", "attachments", "2", "", "a"])
    assert "There is no attachment 3" in shown
    assert [file.filename for file in gate.agent.wait(grant.id, 0).action.attachments] == ["a.txt"]


def test_the_undo_window_is_shown_before_approval_and_its_deadline_after(gate):
    for drafts in (campaign(gate, 1), campaign(gate, 3)):
        before, after = review(gate, drafts[0], ["a"]).split("[a] approve")
        assert "you have 10 minutes to undo" in before
        deadline, command = re.search(r"Until (.{19}) \S+, with: sendlatch ([^(\n]*)", after).groups()
        assert deadline == f"{gate.agent.get(drafts[0].id).not_before.astimezone():%Y-%m-%d %H:%M:%S}"
        cli(*command.split(), gate=gate)
        assert {state(gate, draft) for draft in drafts} == {"REVOKED"}


def test_every_command_takes_a_short_id_and_list_gives_a_program_the_whole_one_and_a_date(gate):
    grant = gate.agent.request(email())
    whole, listed_state, date, *_ = cli("list", "--task", grant.task, gate=gate).split()
    assert (whole, listed_state) == (grant.id, "PENDING")
    short = whole[-8:]
    assert datetime.fromisoformat(date).date() == grant.create_time.astimezone().date()
    cli("approve", short.upper(), "--fingerprint", grant.fingerprint, gate=gate)
    gate.adapter.report(gate.adapter.consume(grant.id, grant.action), "uncertain")
    assert "sendlatch resolve" in cli("retry", short, gate=gate, status=1)
    assert "FAILED  Not known to be delivered." in cli("resolve", short, "give-up", gate=gate)
    assert cli("audit", "list", "--grant", short, gate=gate).count(grant.id) == 5
    assert cli("audit", "receipt", short, gate=gate).count(".") == 2
    failed = approved(gate)
    gate.adapter.report(gate.adapter.consume(failed.id, failed.action), "refused")
    assert "Approved 1 again" in cli("retry", failed.id[-8:], failed.id, gate=gate)
    assert state(gate, failed) == "APPROVED"
    assert "REVOKED" in cli("revoke", approved(gate).id[:20], gate=gate)


def test_an_ambiguous_id_names_its_candidates_and_decides_nothing(gate):
    grants = [gate.agent.request(email(subject=subject)) for subject in ("One", "Two")]
    while grants[-1].id[:6] != grants[-2].id[:6]:  # The start of ids changes about once an hour.
        grants.append(gate.agent.request(email()))
    said = cli("reject", grants[-1].id[:6], gate=gate, status=1)
    assert all(f"{grant.id}  PENDING  '{grant.summary.subject}'" in said for grant in grants[-2:])
    assert {state(gate, grant) for grant in grants} == {"PENDING"}
    assert "no grant 'ffffffff'" in cli("show", "ffffffff", gate=gate, status=1)
