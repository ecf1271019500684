"""A policy over a made-up history. tests/sidecar/cli/test_looking_back.py has one that a sidecar lived through."""

from pathlib import Path

from sendlatch.v1.history_pb2 import PastGrant
from sendlatch_sidecar.core.frequency import people_of
from sendlatch_sidecar.core.spans import DAY, MINUTE
from sendlatch_sidecar.policy import Policy
from sendlatch_sidecar.policy.replay import Replay
from tests.support import email
from tests.support.policy import rule

START = 20_000 * DAY
EMAIL = email()


def past(name, decision="APPROVED", minute=0, **fields):
    at = START + minute * MINUTE
    usual = {"tenant": "t", "requested_at": at, "decided_at": at}
    return PastGrant(id=name, decision=f"DECISION_{decision}", **usual | fields)


def replayed(rules, *grants, gone=(), since=0):
    replay = Replay(Policy.parse(rules, Path("candidate.toml")), since)
    for grant in grants:
        replay.add(grant, None if grant.id in gone else EMAIL)
    return replay.result


def test_a_budget_holds_for_each_tenant_and_hour_and_cannot_hide_a_mistake():
    grants = [past("a"), past("b", "REJECTED", 59), past("c", minute=59, tenant="u"), past("d", minute=62)]
    result = replayed(rule("all", "true", "allow", budget=1), *grants)
    assert (result.allow, result.review, result.over_budget, result.reviews_spared) == (3, 1, 1, 3)
    assert (result.wrongly_allowed, result.held_only_by_budget) == ([], ["b"])
    later = replayed(rule("all", "true", "allow", budget=1), *grants, since=START + MINUTE)
    assert (later.allow, later.review) == (2, 1)


def test_what_no_rule_could_have_allowed_is_not_allowed_and_spends_no_budget():
    grants = [past("redraft", "REJECTED", needs_person=True), past("barred", "DENIED", suppressed=True), past("plain")]
    result = replayed(rule("all", "true", "allow", budget=1), *grants)
    assert (result.allow, result.review, result.deny, result.wrongly_allowed) == (1, 1, 1, [])


def test_the_stored_flags_decide_and_what_is_gone_is_counted_apart():
    grants = [past("a", flags=["new_recipient"]), past("b"), past("c", "EDITED"), past("d", supersedes="c")]
    result = replayed(rule("new", '"new_recipient" in flags', "deny"), *grants, gone="cd")
    assert (result.deny, result.review, result.wrongly_denied) == (1, 1, ["a"])
    assert (result.unjudged, result.unjudged_objections) == (1, ["c"])


def test_a_rule_that_errs_allows_nothing_and_is_named():
    result = replayed(rule("broken", "attachments[0].size > 0", "allow"), past("a", "ALLOWED"))
    assert (result.review, result.reviews_added, result.errors) == (1, 1, {"broken": 1})


CAP = rule("cap", "recipients.exists(r, r.sent_day >= 1)", "deny")


def test_a_cap_counts_what_had_gone_or_been_approved_by_then_and_nothing_that_it_denies():
    def at(minute):
        return START + minute * MINUTE

    grants = [
        past("revoked later", decided_at=at(2), dropped_at=at(4)),
        past("before that approval", "REJECTED", 1),
        past("while it stood", minute=3, sent_at=at(3)),
        past("after it fell", minute=5, sent_at=at(6)),
        past("another tenant's", minute=7, tenant="u"),
        past("same day", minute=1445, sent_at=at(1445)),
        past("for tomorrow", minute=1445, send_at=at(3000)),
    ]
    assert replayed(CAP, *grants).wrongly_denied == ["while it stood", "same day"]


def test_a_cap_counts_what_the_candidate_allows_and_edits_and_purged_emails_that_went():
    waiting = [past(name, "WAITING") for name in "abc"]
    assert (replayed(CAP, *waiting).deny, replayed(CAP + rule("all", "true", "allow"), *waiting).deny) == (0, 2)
    edited = [past("draft", "EDITED"), past("edit", supersedes="draft", sent_at=START), past("next", minute=1)]
    assert replayed(CAP, *edited).wrongly_denied == ["next"]
    twice = rule("cap", "recipients.exists(r, r.sent_day >= 2)", "deny") + rule("all", "true", "allow")
    assert replayed(twice, *edited).deny == 0
    purged = past("purged", sent_at=START, people=people_of(["team@acme.example"]))
    assert replayed(CAP, purged, past("next", minute=1), gone=["purged"]).wrongly_denied == ["next"]
