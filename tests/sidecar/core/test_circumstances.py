"""A change of policy or reviewers, met by each way to a claim."""

import pytest

from sendlatch.errors import Stale
from sendlatch_sidecar.core import commands as c
from sendlatch_sidecar.core.principal import SYSTEM
from sendlatch_sidecar.core.spans import DAY
from sendlatch_sidecar.core.unit import Clock
from tests.support.rules import AGENT, REVIEWER, SECOND_REVIEWER, TENANT, Rules, draft

PROVIDER = {"scope": "provider", "window": DAY}
ALLOWED = c.Verdict(allowed_by=(("all", 9),))


def only(rules, *names, **fields):
    rules.advance(1)
    return c.InForce(reviewers=frozenset(names), complete_at=rules.now, **fields)


def test_a_replay_needs_approvals_that_still_suffice():
    rules = Rules()
    grant = rules.approve(rules.request())
    rules.report(rules.consume(grant, **PROVIDER), "uncertain")
    assert rules.denial(grant, in_force=only(rules), **PROVIDER) == "POLICY"
    two = {"in_force": only(rules, "reviewer", policy="new"), "verdict": c.Verdict(quorum=2, judged_by="new")}
    assert rules.denial(grant, **two, **PROVIDER) == "POLICY"
    rules.consume(grant, in_force=only(rules, "reviewer"), **PROVIDER)


def test_a_second_copy_needs_the_reviewer_who_chose_it_and_an_edit_keeps_the_warning():
    rules = Rules()
    grant = rules.approve(rules.request(), by=SECOND_REVIEWER)
    rules.report(rules.consume(grant), "uncertain")
    rules.resolve(grant, "send_again", claim=1)
    assert rules.denial(grant, in_force=only(rules, "second")) == "PENDING"
    edited = draft(verdict=c.Verdict(quorum=2))
    edit = rules.run(c.ApproveEdit(SECOND_REVIEWER, TENANT, grant.id, edited, grant.fingerprint, 0, warned=True))
    with pytest.raises(Stale, match="may have been sent"):
        rules.approve(edit)


def test_a_vote_in_doubt_is_kept_and_not_relied_on():
    rules = Rules()
    ready, waiting = rules.approve(rules.request()), rules.approve(rules.request(verdict=c.Verdict(quorum=2)))
    doubt, sure = only(rules, "second", in_doubt=frozenset(["reviewer"])), only(rules, "second", "reviewer")
    assert rules.denial(ready, in_force=doubt) == "TOO_EARLY"
    rules.consume(ready, in_force=sure)
    for in_force, state in ((doubt, "PENDING"), (sure, "APPROVED")):
        again = c.Approve(SECOND_REVIEWER, TENANT, waiting.id, waiting.fingerprint, 0, in_force=in_force)
        assert rules.run(again).state == state


def test_a_vote_cast_during_a_jump_ends_with_its_reviewer():
    rules = Rules()
    rules.skew = 30 * DAY
    grant = rules.approve(rules.request())
    rules.skew, rules.clock = 0, Clock(jump=30 * DAY)
    rules.advance(600)
    assert rules.denial(grant, in_force=only(rules, "second")) == "PENDING"


def test_a_repeated_request_does_not_stand_in_for_the_verdict_on_its_grant():
    rules, in_force = Rules(), c.InForce("new")
    grant = rules.request("Hello", verdict=ALLOWED, key="k")
    repeat = draft("Hello", verdict=ALLOWED._replace(judged_by="new"), key="k")
    assert rules.run(c.Request(AGENT, TENANT, "", repeat, in_force=in_force)).duplicate
    denied = c.Verdict(denied_by="copies", judged_by="new")
    assert rules.run(c.Tick(SYSTEM, TENANT, grant.id, in_force=in_force, verdict=denied)).state == "REJECTED"


@pytest.mark.parametrize(("by", "state"), [(AGENT, "APPROVED"), (REVIEWER, "PENDING")])
def test_no_rule_allows_the_retry_of_what_a_reviewer_revoked(by, state):
    rules = Rules()
    rules.run(c.Revoke(by, TENANT, rules.request("Hello", verdict=ALLOWED).id, ""))
    assert rules.request("Hello", verdict=ALLOWED, key="new", merge=True, retry=True).state == state
