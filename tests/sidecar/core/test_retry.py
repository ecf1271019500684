"""A reviewer can send again what certainly failed, and nothing that may have gone."""

from dataclasses import replace

import pytest

from sendlatch.errors import Stale
from sendlatch_sidecar.core import commands as c
from sendlatch_sidecar.core.principal import SYSTEM
from sendlatch_sidecar.core.terms import Limits
from tests.support.rules import ADAPTER, SECOND_REVIEWER, TENANT, Rules


def failed(rules, text=None, outcome="refused", **fields):
    grant = rules.approve(rules.request(text, **fields))
    return rules.report(rules.consume(grant), outcome)


def test_a_retry_gives_one_more_claim_however_often_it_is_repeated():
    rules = Rules()
    grant = failed(rules)
    rules.advance(7 * 86400)
    assert rules.retry(grant).state == "APPROVED"
    rules.report(rules.consume(grant), "refused")
    assert rules.retry(grant).state == "FAILED"
    assert rules.retry(grant, claim=2).state == "APPROVED"


def test_a_retry_starts_the_count_of_tries_again():
    rules = Rules(Limits(tries=2))
    grant = failed(rules, outcome="not_sent")
    rules.advance(5)
    assert rules.report(rules.consume(grant), "not_sent").state == "FAILED"
    rules.retry(grant, claim=2)
    assert rules.report(rules.consume(grant), "not_sent").state == "APPROVED"


def test_a_retry_needs_todays_quorum_and_waits_out_todays_undo_window():
    rules = Rules()
    grant = failed(rules)
    assert rules.retry(grant, verdict=c.Verdict(quorum=2, undo=60_000_000), by=SECOND_REVIEWER).state == "PENDING"
    assert rules.approve(grant).state == "APPROVED"
    assert rules.denial(grant) == "TOO_EARLY"


def test_a_retry_through_another_mailbox_goes_back_to_review():
    rules = Rules()
    grant = rules.approve(rules.request(send=True))
    mailer = replace(ADAPTER, mailer=True)
    rules.run(c.Consume(mailer, TENANT, grant.id, fingerprint=grant.fingerprint, token_hash=b"t"))
    rules.report((grant.id, b"t"), "refused")
    again = rules.retry(grant, route=lambda _: c.Route(c.Way.MOVED, "It has moved.", "support"))
    assert (again.state, again.mailbox, [*again.votes]) == ("PENDING", "support", [])


def given_up(rules):
    return rules.resolve(failed(rules, outcome="uncertain"), "give_up", claim=1)


def revoked_in_flight(rules):
    claim = rules.consume(grant := rules.approve(rules.request()))
    rules.revoke(grant)
    return rules.report(claim, "refused")


def requested_again(rules):
    grant = failed(rules, "Hello", key="first")
    rules.request("Hello", key="second")
    return grant


def twin_retried(rules):
    first, second = failed(rules, "Hello", key="first"), failed(rules, "Hello", key="second")
    rules.retry(first)
    return second


def restored(rules):
    grant = failed(rules)
    rules.run(c.MarkRestored(SYSTEM, TENANT, ""))
    rules.run(c.EndRecovery(SYSTEM, TENANT, ""))
    return grant


@pytest.mark.parametrize(
    ("make", "options", "why"),
    [
        (lambda rules: failed(rules, outcome="uncertain"), {}, "is UNCERTAIN"),
        (lambda rules: failed(rules, outcome="accepted"), {}, "is SENT"),
        (given_up, {}, "may have gone"),
        (restored, {}, "may have gone"),
        (revoked_in_flight, {}, "revoked"),
        (requested_again, {}, "requested again"),
        (twin_retried, {}, "requested again"),
        (failed, {"mailed_since": True}, "has been sent since"),
        (failed, {"claim": 2}, "at claim 1"),
        (failed, {"verdict": c.Verdict(denied_by="no", reason="Not to them.")}, "Not to them"),
    ],
)
def test_a_retry_is_refused_and_changes_nothing(make, options, why):
    rules = Rules()
    grant = make(rules)
    before = dict(rules.grants)
    with pytest.raises(Stale, match=why):
        rules.retry(grant, **options)
    assert rules.grants == before


def test_a_copy_that_the_reviewer_was_warned_of_does_not_bar_a_retry():
    rules = Rules()
    failed(rules, "Weekly", outcome="accepted", key="last week")
    assert rules.retry(failed(rules, "Weekly", key="this week")).state == "APPROVED"
