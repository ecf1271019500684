"""Many grants at once: revoking ahead of the mailer, and sending again what failed."""

import json

import pytest

from sendlatch import State
from sendlatch.errors import Forbidden, Stale
from sendlatch.v1.gate_pb2 import RevokeRequest
from tests.support import approved, cli, email, events, state
from tests.support.policy import rule, set_policy


def failed(gate, **fields):
    grant = approved(gate, email(**fields))
    return gate.adapter.report(gate.adapter.consume(grant.id, grant.fingerprint), "refused")


def test_revoking_all_takes_the_oldest_approved_first_and_counts_those_in_time(clocked):
    older, waiting, newer, claimed = (clocked.agent.request(email(task="race", text=str(n))) for n in range(4))
    for grant in (newer, older, claimed):
        clocked.reviewer.approve(grant.id, grant.fingerprint)
    clocked.adapter.consume(claimed.id, claimed.fingerprint)
    done = clocked.reviewer.call(RevokeRequest(all={"task": "race"}))
    assert (done.count, done.in_time, done.too_late) == (4, 3, [claimed.id])
    order = [event["grant"] for event in events(clocked.reviewer) if event["kind"] == "revoked"]
    assert order[-4:] == [older.id, newer.id, waiting.id, claimed.id]


def test_only_a_reviewer_retries_and_not_once_the_same_email_has_gone(clocked):
    grant = failed(clocked, text="Twice")
    with pytest.raises(Forbidden):
        clocked.agent.resolve(grant.id, "retry", grant.claim)
    again = approved(clocked, email(text="Twice"))
    clocked.adapter.report(clocked.adapter.consume(again.id, again.fingerprint), "accepted")
    with pytest.raises(Stale, match="requested again"):
        clocked.reviewer.resolve(grant.id, "retry", grant.claim)


def test_the_command_retries_a_task_under_todays_policy(clocked):
    plain, two, denied = (failed(clocked, task="again", subject=subject) for subject in ("Plain", "Two", "Denied"))
    set_policy(clocked, rule("two", 'subject == "Two"', "review", quorum=2) + rule("no", 'subject == "Denied"', "deny"))
    assert "Send 3 again?" in cli("retry", "--task", "again", gate=clocked, input="n\n", status=1)
    assert state(clocked, plain) == "FAILED"
    done = json.loads(cli("retry", "--task", "again", "--yes", "--json", gate=clocked, status=1))
    assert (done["approved"], done["waiting"], [*done["refused"]]) == ([plain.id], [two.id], [denied.id])
    assert clocked.adapter.report(clocked.adapter.consume(plain.id, plain.fingerprint), "accepted").state is State.SENT


def test_the_command_retries_a_dangerous_email_only_by_name(clocked):
    plain = failed(clocked, task="risky")
    risky = failed(clocked, task="risky", html='<a href="https://evil.example">https://bank.example</a>')
    done = json.loads(cli("retry", "--task", "risky", "--yes", "--json", gate=clocked, status=1))
    assert (done["approved"], state(clocked, risky)) == ([plain.id], "FAILED")
    assert "Danger flag" in done["refused"][risky.id]
    cli("retry", risky.id, gate=clocked)
    assert state(clocked, risky) == "APPROVED"
