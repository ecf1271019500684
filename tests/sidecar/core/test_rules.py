"""The rules, one case at a time. tests/sidecar/gate/test_lifecycle.py has the cases that need the gate too."""

import pytest

from sendlatch.errors import BadClock, LimitExceeded, NotFound, Stale, Unavailable
from sendlatch_sidecar.core import commands as c
from sendlatch_sidecar.core.spans import SECOND
from sendlatch_sidecar.core.terms import Limits
from sendlatch_sidecar.core.unit import Changes
from tests.support.rules import ADAPTER, AGENT, REVIEWER, SECOND_REVIEWER, TENANT, Rules, draft

MINUTE, HOUR = 60, 3600
TWO_REVIEWERS = c.Verdict(quorum=2)


@pytest.fixture
def rules():
    return Rules()


# Time


def test_at_exactly_the_deadline_it_is_expired(rules):
    in_time, late = rules.approve(rules.request()), rules.approve(rules.request())
    rules.advance(15 * MINUTE - 1e-6)
    rules.consume(in_time)
    rules.advance(1e-6)
    assert rules.denial(late) == "EXPIRED"


def test_a_request_waits_72_hours(rules):
    grant = rules.request()
    rules.advance(72 * HOUR - 1)
    assert rules.state(grant) == "PENDING"
    rules.advance(1)
    with pytest.raises(Stale, match="EXPIRED"):
        rules.approve(grant)


def test_a_clock_five_seconds_behind_is_tolerated_and_no_more(rules):
    grant = rules.approve(rules.request())
    rules.skew = -5 * SECOND - 1
    assert rules.denial(grant) == "CLOCK"
    rules.skew = -5 * SECOND
    assert rules.consume(grant).grant_id == grant.id


# Order


def test_three_requests_decided_out_of_order_each_get_their_own_decision(rules):
    grants = [rules.request() for _ in range(3)]
    rules.reject(grants[2], "Wrong list")
    rules.approve(grants[0])
    assert [rules.state(grant) for grant in grants] == ["APPROVED", "PENDING", "REJECTED"]


def test_accepted_from_an_old_claim_makes_it_sent_and_other_stale_reports_do_nothing(rules):
    grant = rules.approve(rules.request())
    old = rules.consume(grant)
    rules.advance(15 * MINUTE)
    rules.resolve(grant, "send_again", claim=1)
    new = rules.consume(grant)
    assert rules.report(old, "not_sent").state == "CONSUMED"
    assert rules.report(old, "accepted").state == "SENT"
    assert rules.report(new, "not_sent").state == "SENT"
    assert rules.denial(grant) == "USED"


# The three approvals


def test_approve_counts_each_reviewer_once_and_the_shortest_ttl_holds(rules):
    grant = rules.request(verdict=TWO_REVIEWERS)
    assert [rules.approve(grant, ttl=60).state for _ in range(2)] == ["PENDING", "PENDING"]
    done = rules.approve(grant, ttl=600, by=SECOND_REVIEWER)
    assert (done.state, done.expires_at) == ("APPROVED", rules.now + 60 * SECOND)
    assert rules.history(grant) == ["requested", "approved", "approved"]


def test_approve_and_an_edit_need_a_reviewer_and_the_fingerprint_shown(rules):
    grant = rules.request()
    for by, shown, refusal in [(REVIEWER, "0" * 64, Stale), (AGENT, grant.fingerprint, NotFound)]:
        for command in (
            c.Approve(by, TENANT, grant.id, shown, 0),
            c.ApproveEdit(by, TENANT, grant.id, draft(), shown, 0),
        ):
            with pytest.raises(refusal):
                rules.run(command)
    assert rules.states() == {grant.id: ("PENDING", 0)}


def test_an_edit_replaces_its_original_once(rules):
    grant = rules.request()
    edit = rules.approve_edit(grant, "Better")
    assert (edit.state, edit.supersedes, rules.get(grant.id).superseded_by) == ("APPROVED", grant.id, edit.id)
    again = rules.approve_edit(grant, "Better")
    assert (again.id, again.duplicate) == (edit.id, True)
    with pytest.raises(Stale, match="SUPERSEDED"):
        rules.approve_edit(grant, "Better still")
    assert (rules.history(grant), rules.history(edit)) == (["requested", "edited"], ["requested", "approved"])


def test_an_edit_that_changes_nothing_approves_the_original(rules):
    grant = rules.request("Same")
    assert rules.approve_edit(grant, "Same").id == grant.id
    assert rules.states() == {grant.id: ("APPROVED", 0)}


def test_an_edit_does_not_inherit_the_votes_for_its_original(rules):
    grant = rules.approve(rules.request(verdict=TWO_REVIEWERS))
    edit = rules.approve_edit(grant, by=SECOND_REVIEWER, verdict=TWO_REVIEWERS)
    assert (edit.state, [vote.reviewer for vote in edit.votes]) == ("PENDING", ["second"])


def test_an_edit_is_not_lost_to_a_grant_that_was_rejected_or_edited(rules):
    rejected, replaced = rules.request("rejected"), rules.request("replaced")
    rules.reject(rejected)
    rules.approve_edit(replaced)
    for text, earlier in [("rejected", rejected), ("replaced", replaced)]:
        edit = rules.approve_edit(rules.request(), text)
        assert (edit.state, edit.fingerprint, edit.duplicate) == ("APPROVED", earlier.fingerprint, False)


@pytest.mark.parametrize(
    ("verdict", "state"),
    [(c.Verdict(), "APPROVED"), (TWO_REVIEWERS, "PENDING"), (c.Verdict(denied_by="never"), "REJECTED")],
)
def test_a_whole_approval_is_one_vote_under_policy(rules, verdict, state):
    grant = rules.approve_whole("Hello", verdict=verdict)
    again = rules.approve_whole("Hello", verdict=verdict)
    assert (grant.state, grant.duplicate) == (state, False)
    assert (again.record, again.duplicate) == (grant.record, True)


def test_a_whole_approval_keeps_its_ttl_when_a_rule_allows_the_email(rules):
    grant = rules.approve_whole(ttl=7, verdict=c.Verdict(allowed_by=(("team", 10),)))
    assert (grant.state, grant.expires_at) == ("APPROVED", rules.now + 7 * SECOND)


# What a refusal keeps


def test_a_key_bound_and_charged_for_before_a_refusal_is_not_kept(rules):
    rules.request("Hello")
    command = c.ApproveWhole(REVIEWER, TENANT, "", draft("Hello", key="k", merge=True), 0)
    rules.skew = -6 * SECOND  # Good enough to bind the key, and too far behind the grant to vote for it.
    changes, answer = rules.decide(command)
    assert isinstance(answer, BadClock) and changes == Changes()
    rules.skew = 0
    assert {"key:agent:k", "stored:agent"} <= rules.decide(command)[0].entries.keys()


def test_a_refused_request_keeps_the_expiry_that_it_found():
    rules = Rules(Limits(stored_bytes_per_hour=3000))
    old = rules.request("Hello", key="k")
    rules.advance(72 * HOUR)
    changes, answer = rules.decide(c.Request(AGENT, TENANT, "", draft("Hello", key="k", new_bytes=3001)))
    assert isinstance(answer, LimitExceeded)
    assert (list(changes.grants), list(changes.entries), changes.created) == ([old.id], ["pending:agent"], None)
    assert rules.history(old) == ["requested", "expired"]


def test_a_denial_keeps_the_lapse_that_it_found_and_its_own_event(rules):
    grant = rules.approve(rules.request())
    rules.consume(grant)
    rules.advance(15 * MINUTE)
    assert rules.denial(grant) == "USED"
    assert rules.history(grant)[-3:] == ["consumed", "lapsed", "denied"]
    assert rules.states() == {grant.id: ("UNCERTAIN", 1)}


def test_an_unfinished_command_changes_nothing(rules):
    grant = rules.request()
    edit = c.ApproveEdit(REVIEWER, TENANT, grant.id, draft(blobs_first=True), grant.fingerprint, 0)
    assert rules.decide(edit) == (Changes(), c.Unfinished.STORE_BLOBS)
    consume = c.Consume(ADAPTER, TENANT, grant.id, fingerprint="0" * 64, token_hash=b"token")
    assert rules.decide(consume) == (Changes(), c.Unfinished.EXAMINE)


def test_facts_that_cannot_be_read_are_no_refusal(rules):
    def unreadable(_):
        raise Unavailable("The disk has gone.")

    rules.entry = unreadable
    with pytest.raises(Unavailable):
        rules.decide(c.Request(AGENT, TENANT, "", draft()))
