"""One grant at a time carries a submitted message to a recipient."""

import pytest

from sendlatch.errors import Stale
from sendlatch_sidecar.core import commands as c
from sendlatch_sidecar.core.principal import SYSTEM
from sendlatch_sidecar.core.states import possibly_sent
from tests.support.rules import AGENT, REVIEWER, TENANT, Rules, draft


def entries(recipients):
    return {address: f"delivery:{address}" for address in recipients}


def submit(rules, recipients):
    made = draft(recipients, deliveries=entries(recipients), envelope=f"envelope:{recipients}")
    return rules.run(c.Request(AGENT, TENANT, "", made))


def failed(rules, recipients):
    grant = rules.approve(submit(rules, recipients))
    rules.report(rules.consume(grant), "refused")
    return grant


def retry(rules, grant, recipients):
    said = {"deliveries": list(entries(recipients).values()), "verdict": c.Verdict(), "in_force": c.InForce()}
    return rules.run(c.Retry(REVIEWER, TENANT, grant.id, 1, recipients, **said))


def test_a_rejection_holds_for_good_and_an_expiry_frees_the_message():
    rules = Rules()
    rejected, expired = rules.reject(submit(rules, "a")), submit(rules, "b")
    rules.advance(100 * 3600)
    assert submit(rules, "a").id == rejected.id and submit(rules, "b").id != expired.id


def test_a_failure_cannot_be_retried_once_another_grant_carries_it_to_a_recipient():
    rules = Rules()
    first = failed(rules, "ab")
    second = submit(rules, "a")
    with pytest.raises(Stale, match=second.id):
        retry(rules, first, "ab")

    rules.reject(second)
    assert retry(rules, first, "ab").id == first.id
    assert submit(rules, "ac").id == first.id


def test_someone_whom_an_edit_took_out_can_be_put_back_and_is_freed_when_it_ends():
    rules, two = Rules(), {"verdict": c.Verdict(quorum=2)}
    without = rules.approve_edit(submit(rules, "ab"), "a", left_out=["delivery:b"], **two)
    assert submit(rules, "b").id == without.id
    again = rules.approve_edit(without, "ab again", deliveries=entries("b"), **two)
    assert rules.entry("delivery:b") == again.id.encode()

    rules.reject(rules.approve_edit(again, "a again", left_out=["delivery:b"], **two))
    assert submit(rules, "b").state == "PENDING"


def test_retention_takes_a_message_id_that_a_program_chose():
    rules, made = Rules(), draft()
    made.record.message_id, made.record.marker = "<1-ann@x.example>", "<marker@acme.example>"
    grant = rules.reject(rules.run(c.Request(AGENT, TENANT, "", made)))
    purged = rules.run(c.Purge(SYSTEM, TENANT, grant.id, 0))
    assert b"ann@" not in purged.record.SerializeToString() and purged.marker == "<marker@acme.example>"


def test_a_retry_for_a_recipient_of_a_damaged_grant_goes_to_a_person_with_a_warning():
    rules = Rules()
    damaged = submit(rules, "ab")
    rules.grants[damaged.id], rules.duplicates = b"\xff", lambda _: []
    again = submit(rules, "a")
    assert (again.state, possibly_sent(again.record), submit(rules, "a").id) == ("PENDING", True, again.id)
