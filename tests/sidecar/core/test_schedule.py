"""Sending later, in the rules alone."""

import pytest

from sendlatch.errors import Conflict, Denied, Invalid
from sendlatch_sidecar.core import commands as c
from sendlatch_sidecar.core.principal import SYSTEM
from sendlatch_sidecar.core.spans import DAY, HOUR, MINUTE, SECOND
from sendlatch_sidecar.core.unit import Clock
from tests.support.rules import REVIEWER, SECOND_REVIEWER, TENANT, Rules

ALLOWED = c.Verdict(allowed_by=(("open", 100),))


@pytest.fixture
def rules():
    return Rules()


def goes_just_at(rules, grant, time):
    rules.time = time - 1
    assert rules.denial(grant) == "TOO_EARLY"
    rules.time = time
    return rules.consume(grant)


def tighten(rules, grant, **terms):
    verdict = c.Verdict(judged_by="newer", **terms)
    return rules.run(c.Tick(SYSTEM, TENANT, grant.id, in_force=c.InForce("newer"), verdict=verdict))


@pytest.mark.parametrize("way", ["reviewer", "rule", "whole", "quorum", "undo"])
def test_however_it_is_approved_it_goes_at_its_time_and_lasts_from_then(rules, way):
    at = rules.now + 30 * DAY
    verdict = {"rule": ALLOWED, "quorum": c.Verdict(quorum=2), "undo": c.Verdict(undo=HOUR)}.get(way, c.Verdict())
    grant = (rules.approve_whole if way == "whole" else rules.request)(send_at=at, verdict=verdict)
    rules.advance(20 * 24 * 3600)
    grant = rules.approve(rules.approve(grant), by=SECOND_REVIEWER)
    assert (grant.not_before, grant.expires_at) == (at, at + 15 * MINUTE)
    goes_just_at(rules, grant, at)


def test_a_denial_says_when_to_come_back(rules):
    grant = rules.request(send_at=rules.now + HOUR, verdict=ALLOWED)
    with pytest.raises(Denied, match="scheduled for 2027-01-15T09:00:00Z") as caught:
        rules.consume(grant)
    assert caught.value.retry_after == 3600
    assert rules.events[0]["send_at"] == "2027-01-15T09:00:00Z"


def test_an_undo_window_that_outlasts_the_time_still_holds(rules):
    grant = rules.approve(rules.request(send_at=rules.now + MINUTE, verdict=c.Verdict(undo=HOUR)))
    goes_just_at(rules, grant, rules.now + HOUR)


def test_a_draft_waits_for_review_as_long_after_its_time_as_any_does_and_then_goes_at_once(rules):
    at = rules.now + 10 * DAY
    late, forgotten = rules.request(send_at=at), rules.request(send_at=at)
    rules.time = at + 72 * HOUR - 1
    assert rules.approve(late).expires_at == rules.now + 15 * MINUTE
    rules.consume(late)
    rules.time += 1
    assert rules.state(forgotten) == "EXPIRED"


@pytest.mark.parametrize("offset", [-HOUR, -400 * DAY, 366 * DAY + 1])
def test_an_absurd_time_is_refused_with_the_limits(rules, offset):
    with pytest.raises(Invalid, match="366 days ahead, and an hour ago"):
        rules.request(send_at=rules.now + offset)
    assert not rules.grants


@pytest.mark.parametrize("key", ["", "k"])
@pytest.mark.parametrize(("first", "second"), [(HOUR, DAY), (HOUR, None), (None, HOUR)])
def test_another_time_is_a_conflict(rules, key, first, second):
    grant = rules.request("Hi", key=key, send_at=(first and rules.now + first) or 0)
    with pytest.raises(Conflict, match="To change the time") as caught:
        rules.request("Hi", key=key, send_at=(second and rules.now + second) or 0)
    assert caught.value.grant_id == grant.id and len(rules.grants) == 1


def test_a_repeat_finds_its_grant_days_after_it_went_and_among_copies_for_other_times(rules):
    at = rules.now + HOUR
    grant = rules.request("Hi", send_at=at, verdict=ALLOWED)
    rules.request("Hi", key="on purpose", send_at=at + 9 * DAY)
    rules.report(goes_just_at(rules, grant, at), "accepted")
    rules.advance(3 * 24 * 3600)
    again = rules.request("Hi", send_at=at)
    assert (again.id, again.duplicate) == (grant.id, True)


def test_an_hour_after_it_went_the_same_email_may_be_asked_for_at_another_time(rules):
    grant = rules.request("Hi", send_at=rules.now, verdict=ALLOWED)
    rules.report(rules.consume(grant), "accepted")
    with pytest.raises(Conflict):
        rules.request("Hi", send_at=rules.now + DAY)
    rules.advance(3600)
    assert not rules.request("Hi", send_at=rules.now + DAY).duplicate


def test_revoking_frees_the_email_for_another_time_but_does_not_undo_a_reviewers_no(rules):
    at = rules.now + 2 * DAY
    rules.revoke(rules.request("Hi", send_at=at, verdict=ALLOWED))
    moved = rules.request("Hi", send_at=at + HOUR, verdict=ALLOWED)
    assert moved.state == "APPROVED"
    rules.run(c.Revoke(REVIEWER, TENANT, moved.id, ""))
    rules.advance(24 * 3600)
    assert rules.request("Hi", send_at=at + HOUR, verdict=ALLOWED).state == "REVOKED"
    assert rules.request("Hi", send_at=at + 2 * HOUR, verdict=ALLOWED).state == "PENDING"


@pytest.mark.parametrize("cause", ["policy", "restore"])
def test_a_return_to_review_keeps_the_time(rules, cause):
    at = rules.now + 10 * DAY
    grant = rules.request(send_at=at, verdict=ALLOWED)
    back = tighten(rules, grant) if cause == "policy" else rules.run(c.Recover(SYSTEM, TENANT, grant.id))
    assert back.state == "PENDING"
    rules.advance(5 * 24 * 3600)
    rules.run(c.Approve(REVIEWER, TENANT, grant.id, grant.fingerprint, 0, warned=True))
    goes_just_at(rules, grant, at)


def test_a_stricter_lifetime_or_undo_window_runs_from_the_time(rules):
    at = rules.now + DAY
    grant = rules.approve(rules.request(send_at=at))
    assert tighten(rules, grant, undo=HOUR).expires_at == at + 15 * MINUTE
    other = tighten(rules, rules.approve(rules.request(send_at=at)), lifetime=MINUTE)
    assert (other.not_before, other.expires_at) == (at, at + MINUTE)


def test_a_clock_that_jumps_over_the_time_is_believed_only_after_an_hour(rules):
    start = rules.now
    grant = rules.approve(rules.request(send_at=start + DAY), ttl=24 * 3600)
    rules.clock = Clock(steps=((start, start + DAY),))
    goes_just_at(rules, grant, start + DAY + HOUR)


def test_a_jump_that_was_long_ago_delays_nothing(rules):
    start = rules.now
    grant = rules.approve(rules.request(send_at=start + DAY))
    rules.clock = Clock(steps=((start, start + 8 * HOUR),))
    goes_just_at(rules, grant, start + DAY)


@pytest.mark.parametrize("jump", [HOUR, 2 * DAY])
def test_an_approval_by_a_clock_that_was_ahead_moves_neither_end(rules, jump):
    start, at = rules.now, rules.now + DAY
    grant = rules.request(send_at=at)
    rules.skew = jump
    rules.approve(grant)
    rules.skew, rules.clock = 0, Clock(jump=jump, steps=((start, start + jump), (start + jump, start)))
    corrected = rules.get(grant.id)
    assert (corrected.state, corrected.expires_at) == ("APPROVED", at + 15 * MINUTE)
    goes_just_at(rules, grant, at)


def test_a_clock_that_is_set_back_does_not_end_an_approval_before_it_starts(rules):
    at = rules.now + DAY
    grant = rules.approve(rules.request(send_at=at))
    rules.advance(60)
    rules.clock = Clock(set_back=HOUR, set_back_to=rules.now - SECOND)
    goes_just_at(rules, grant, at)


def test_an_email_that_went_early_by_a_wrong_clock_and_failed_is_retried_at_its_time(rules):
    start, at = rules.now, rules.now + DAY
    grant = rules.approve(rules.request(send_at=at))
    rules.skew = DAY
    rules.report(rules.consume(grant), "refused")
    rules.skew, rules.clock = 0, Clock(jump=DAY, steps=((start, at), (at, start)))
    assert rules.retry(grant).state == "APPROVED"
    goes_just_at(rules, grant, at)
