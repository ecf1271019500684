"""The suppression list's rules, with no store."""

import json

import pytest

from sendlatch.errors import Denied, Forbidden, Invalid, Stale
from sendlatch.v1.suppression_pb2 import SUPPRESSION_SOURCE_AGENT, SUPPRESSION_SOURCE_REVIEWER, Suppression
from sendlatch_sidecar.core import commands as c
from sendlatch_sidecar.core import suppression
from sendlatch_sidecar.core.principal import SYSTEM, Principal, Right, Role
from sendlatch_sidecar.core.spans import HOUR
from sendlatch_sidecar.core.states import possibly_sent
from sendlatch_sidecar.core.terms import Limits, OverQuota
from tests.support.rules import AGENT, REVIEWER, TENANT, Rules

JANE, JOE = "jane@example.com", "joe@example.org"
ALLOW = c.Verdict(allowed_by=(("all", 1000),))
LIMITED = Principal("lead", (Right(Role.REVIEWER, (TENANT,), ("sales-*",)),))
NO_SUCH_USER = "550 5.1.1 User unknown"


@pytest.fixture
def rules():
    return Rules(Limits(suppressions_per_hour=3))


def entry(rules, listed):
    stored = rules.entries.get(suppression.entry_name(listed))
    return Suppression.FromString(stored) if stored else None


def claimed(rules, *to, **fields):
    grant = rules.approve(rules.request("Hello", to=to))
    return grant, rules.consume(grant, **fields)


@pytest.mark.parametrize(
    ("listed", "recipient", "covered"),
    [
        (JANE, "JANE@example.com", True),
        (JANE, "jane+news@example.com", True),
        ("o'brien@example.com", "o\u2019brien@example.com", True),
        ("o'brien+news@example.com", "o\u2019brien+news@example.com", True),
        ("jane+news@example.com", "Jane+NEWS@example.com", True),
        ("jane+news@example.com", JANE, False),
        ("jane+news@example.com", "jane+shop@example.com", False),
        (JANE, "j.ane@example.com", False),
        (JANE, "jane@mail.example.com", False),
        ("+1555@sms.example", "+1666@sms.example", False),
        ("example.com", JANE, True),
        ("example.com", "jane@a.b.c.d.e.f.g.example.com", True),
        ("a.b.c.d.example.com", "jane@x.a.b.c.d.example.com", True),
        ("example.com", "jane@notexample.com", False),
        ("example.com", "jane@example.com.au", False),
        ("mail.example.com", JANE, False),
    ],
)
def test_an_entry_covers_what_is_beneath_it_whatever_a_rule_allows(rules, listed, recipient, covered):
    rules.suppress(listed)
    grant = rules.request(to=[JOE, recipient], verdict=ALLOW)
    assert grant.state == ("REJECTED" if covered else "APPROVED")
    assert (recipient in grant.reason and "suppression list" in grant.reason) == covered


def test_a_late_unsubscribe_ends_an_approved_email_and_no_event_has_the_address(rules):
    grant = rules.approve(rules.request(to=[JANE]))
    rules.suppress(JANE, by=AGENT, note=f"{JANE} said stop")
    assert [rules.denial(grant), rules.denial(grant)] == ["SUPPRESSED"] * 2
    assert rules.history(grant) == ["requested", "approved", "rejected", "denied", "denied"]
    after = rules.get(grant.id)
    assert (after.state, after.reason) == ("REJECTED", f"{JANE} is on the suppression list.")
    rules.unsuppress(JANE)
    assert rules.denial(grant) == "SUPPRESSED"
    assert "example" not in json.dumps(rules.events)


def test_an_entry_that_is_gone_by_the_time_of_sending_stops_nothing(rules):
    grant = rules.approve(rules.request(to=[JANE], verdict=c.Verdict(undo=60_000_000)))
    rules.suppress(JANE)
    assert (rules.denial(grant), rules.denial(grant, "Another")) == ("TOO_EARLY", "CHANGED")
    rules.unsuppress(JANE)
    rules.advance(60)
    rules.consume(grant)


@pytest.mark.parametrize("key", ["", "key"])
def test_a_repeat_finds_the_rejection_only_until_the_address_is_taken_off(rules, key):
    rules.suppress(JANE)
    first, again = (rules.request("Hello", to=[JANE], key=key) for _ in range(2))
    rules.unsuppress(JANE)
    fresh, repeat = (rules.request("Hello", to=[JANE], key=key) for _ in range(2))
    assert (again.id, repeat.id, fresh.state) == (first.id, fresh.id, "PENDING")


def test_an_email_that_was_revoked_stays_so_when_its_bounce_is_taken_off(rules):
    grant = rules.request("Hello", to=[JANE], key="k", verdict=ALLOW)
    claim = rules.consume(grant)
    rules.run(c.Revoke(REVIEWER, TENANT, grant.id, "Wrong offer."))
    rules.report(claim, "refused", NO_SUCH_USER)
    assert rules.unsuppress(JANE) == 1
    assert rules.request("Hello", to=[JANE], key="k", verdict=ALLOW).id == grant.id


def test_a_waiting_draft_cannot_be_approved_but_can_be_edited_to_leave_them_out(rules):
    grant = rules.request("Hello", to=[JANE, JOE])
    rules.suppress(JANE)
    for approve in (rules.approve, lambda _: rules.approve_whole("Hello", to=[JANE, JOE])):
        with pytest.raises(Stale, match="suppression list"):
            approve(grant)
    still, again = (rules.approve_edit(grant, "Hi", to=[JANE]) for _ in range(2))
    assert (still.state, again.id, rules.state(grant)) == ("REJECTED", still.id, "PENDING")
    assert rules.approve_edit(grant, "Hello Joe", to=[JOE]).state == "APPROVED"


def test_recipients_that_the_record_does_not_name_must_be_read_once_the_list_has_grown(rules):
    rules.suppress(JANE)
    first, second = (rules.request(text, to=[f"{name}@example.com" for name in "abcd"], verdict=ALLOW) for text in "12")
    rules.consume(first)
    rules.suppress(JOE)
    with pytest.raises(suppression.RecipientsUnread):
        rules.consume(second)
    assert rules.history(second) == ["requested"]


def test_an_entry_that_is_taken_off_for_an_approval_and_put_back_stops_it(rules):
    grant = rules.request("Hello", to=[JANE])
    rules.suppress(JANE)
    rules.unsuppress(JANE)
    rules.approve(grant)
    rules.suppress(JANE)
    with pytest.raises(Denied, match="SUPPRESSED"):
        rules.consume(grant)


def test_a_bounce_over_a_curled_apostrophe_does_not_stop_the_right_address(rules):
    curled = "o\u2019brien@example.com"
    rules.report(claimed(rules, curled)[1], "refused", NO_SUCH_USER, unknown_recipients=[curled])
    assert rules.request(to=["o'brien@example.com"]).state == "PENDING"


def test_a_claim_that_is_out_is_not_given_again_and_not_called_unsent(rules):
    provider = {"scope": "resend", "window": HOUR}
    grant, claim = claimed(rules, JANE, **provider)
    rules.suppress(JANE)
    with pytest.raises(Denied, match=r"SUPPRESSED.*may have been sent"):
        rules.consume(grant, token_hash=claim.token_hash)
    assert rules.state(grant) == "CONSUMED"
    rules.report(claim, "uncertain")
    with pytest.raises(Denied, match=r"SUPPRESSED.*may have been sent"):
        rules.consume(grant, **provider)
    with pytest.raises(Stale, match="suppression list"):
        rules.resolve(grant, "send_again", 1)
    assert rules.state(grant) == "UNCERTAIN"
    assert rules.report(claim, "accepted").state == "SENT"


def test_a_second_copy_that_is_stopped_stays_possibly_sent_and_keeps_its_place(rules):
    grant, claim = claimed(rules, JANE)
    rules.report(claim, "uncertain")
    rules.resolve(grant, "send_again", 1)
    rules.suppress(JANE)
    with pytest.raises(Denied, match="may have been sent"):
        rules.consume(grant)
    rules.unsuppress(JANE)
    again = rules.request("Hello", to=[JANE])
    assert again.id == grant.id and possibly_sent(again.record)


def test_a_bounce_adds_just_that_address_and_a_repeated_report_does_not_bring_it_back(rules):
    grant, claim = claimed(rules, "Jane+x@example.com", JOE)
    with pytest.raises(Invalid, match="not a recipient"):
        rules.report(claim, "refused", unknown_recipients=[JANE])
    assert rules.state(grant) == "CONSUMED"
    rules.report(claim, "refused", NO_SUCH_USER, unknown_recipients=["jane+x@example.com"])
    assert entry(rules, "jane+x@example.com").grant_id == grant.id
    assert entry(rules, JANE) is entry(rules, JOE) is None
    with pytest.raises(Stale, match="suppression list"):
        rules.retry(grant)
    rules.unsuppress("jane+x@example.com")
    rules.report(claim, "refused", NO_SUCH_USER, unknown_recipients=["jane+x@example.com"])
    assert rules.retry(grant).state == "APPROVED"


def test_a_bounced_email_can_be_requested_again_once_the_address_is_taken_off(rules):
    grant, claim = claimed(rules, JANE)
    rules.report(claim, "refused", NO_SUCH_USER)
    assert rules.request("Hello", to=[JANE]).id == grant.id
    rules.unsuppress(JANE)
    assert rules.request("Hello", to=[JANE]).state == "PENDING"
    with pytest.raises(Stale, match="requested again"):
        rules.retry(grant)


@pytest.mark.parametrize("outcome", ["not_sent", "paused", "uncertain", "accepted"])
def test_only_a_final_refusal_is_a_bounce(rules, outcome):
    rules.report(claimed(rules, JANE)[1], outcome, NO_SUCH_USER)
    assert entry(rules, JANE) is None


@pytest.mark.parametrize("caller", [AGENT, LIMITED], ids=["agent", "limited reviewer"])
def test_whoever_lacks_the_whole_tenant_only_adds_addresses_within_a_quota(rules, caller):
    rules.suppress(JANE, note="first")
    before = entry(rules, JANE)
    assert rules.suppress(JANE, JOE, by=caller, note="second") == 2
    assert entry(rules, JANE) == before
    for refused in (lambda: rules.suppress("example.net", by=caller), lambda: rules.unsuppress(JOE, by=caller)):
        with pytest.raises(Forbidden):
            refused()
    with pytest.raises(OverQuota, match="suppressions_per_hour"):
        rules.suppress("a@example.net", "b@example.net", by=caller)
    assert entry(rules, "a@example.net") is None
    rules.advance(62 * 60)
    assert rules.suppress("a@example.net", "b@example.net", by=caller) == 2


def test_a_reviewers_word_replaces_a_bounce_and_nothing_else(rules):
    rules.report(claimed(rules, JANE)[1], "refused", NO_SUCH_USER)
    rules.suppress(JOE, by=AGENT)
    assert rules.suppress(JANE, JOE) == 0
    assert [entry(rules, one).source for one in (JANE, JOE)] == [SUPPRESSION_SOURCE_REVIEWER, SUPPRESSION_SOURCE_AGENT]


def test_a_lot_is_one_event_and_its_repeat_none(rules):
    lot = [f"{number}@example.com" for number in range(50)]
    counts = [change(*lot) for change in (rules.suppress, rules.suppress, rules.unsuppress, rules.unsuppress)]
    assert counts == [50, 0, 50, 0]
    assert [(event["kind"], event["count"]) for event in rules.events] == [("suppressed", 50), ("unsuppressed", 50)]


def test_an_erased_entry_holds_no_address_and_still_suppresses_until_it_is_removed(rules):
    rules.suppress(JANE, note="Jane Doe asked")
    names = [suppression.entry_name(one) for one in (JANE, JOE)]
    assert rules.run(c.EraseSuppressions(SYSTEM, TENANT, "", names, adding=names)) == 1
    rules.suppress(JANE, JOE)
    assert not any(word in rules.entries[name].lower() for name in names for word in (b"jane", b"example"))
    assert [rules.request(to=[one]).state for one in (JANE, JOE)] == ["REJECTED"] * 2
    assert rules.unsuppress(JANE) == 1 and rules.request(to=[JANE]).state == "PENDING"
