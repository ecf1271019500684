"""Time, races and replays, through the real gate with a clock that the test sets."""

from datetime import timedelta

import pytest

from sendlatch import Attachment, State
from sendlatch.adapter import Idempotency
from sendlatch.errors import BadClock, Conflict, Invalid, NotConfigured, Stale
from sendlatch.v1 import gate_pb2 as pb
from tests.support import approved, denial, email, events, state

MINUTE, HOUR = 60, 3600
PROVIDER = Idempotency("provider", timedelta(hours=23))


def claimed(gate, **options):
    grant = approved(gate)
    return grant, gate.adapter.consume(grant.id, grant.action, **options)


def attempt(gate, grant, attempt_id):
    return gate.adapter.call(pb.ConsumeRequest(grant_id=grant.id, action=grant.action, attempt_id=attempt_id * 22))


def test_an_expiry_once_seen_survives_the_clock_going_back(clocked):
    grant = approved(clocked, ttl=1)
    clocked.clock.advance(1)
    assert state(clocked, grant) == "EXPIRED"
    clocked.clock.skew = -900_000
    assert denial(clocked.adapter, grant) == "EXPIRED"


@pytest.mark.parametrize("skew", [-5_000_001, -(10**18), 10**18, float("nan")])
def test_a_bad_clock_denies_but_revoke_reject_and_report_work(clocked, skew):
    ready, pending, (_, claim) = approved(clocked), clocked.agent.request(email()), claimed(clocked)
    clocked.clock.skew = skew
    assert denial(clocked.adapter, ready) == "CLOCK"
    with pytest.raises(BadClock):
        clocked.reviewer.approve(pending.id, pending.fingerprint)
    assert clocked.reviewer.revoke(ready.id).state is State.REVOKED
    assert clocked.reviewer.reject(pending.id).state is State.REJECTED
    assert clocked.adapter.report(claim, "accepted").state is State.SENT


@pytest.mark.parametrize("ttl", [0, -1, 8 * 24 * HOUR, float("inf"), "soon"])
def test_a_senseless_ttl_is_refused(clocked, ttl):
    with pytest.raises(Invalid, match="ttl"):
        approved(clocked, ttl=ttl)


def test_approve_must_quote_the_fingerprint_shown(clocked):
    grant = clocked.agent.request(email())
    with pytest.raises(Stale) as caught:
        clocked.reviewer.approve(grant.id, "0" * 64)
    assert caught.value.grant.state is State.PENDING


# Races


def test_a_lost_consume_reply_is_recovered_by_its_attempt_id_alone(clocked):
    grant = approved(clocked)
    first = attempt(clocked, grant, "a")
    assert attempt(clocked, grant, "a") == first and first.claim.token
    assert attempt(clocked, grant, "b").denial.reason == pb.DENIAL_REASON_USED
    assert [event["kind"] for event in events(clocked.reviewer, grant.id)].count("consumed") == 1


@pytest.mark.parametrize("since", ["reported", "lapsed", "revoked", "claimed again"])
def test_an_attempt_id_does_not_replay_once_its_claim_has_moved_on(clocked, since):
    grant = approved(clocked, ttl=HOUR)
    token = attempt(clocked, grant, "a").claim.token
    if since in ("reported", "claimed again"):
        clocked.adapter.call(pb.ReportRequest(grant_id=grant.id, token=token, outcome="OUTCOME_NOT_SENT"))
    if since == "revoked":
        clocked.reviewer.revoke(grant.id)
    clocked.clock.advance(15 * MINUTE if since == "lapsed" else 10)
    if since == "claimed again":
        assert attempt(clocked, grant, "b").claim.token not in ("", token)
    assert attempt(clocked, grant, "a").denial.reason == pb.DENIAL_REASON_USED


def test_a_repeated_resolve_does_nothing_more(clocked):
    grant, claim = claimed(clocked)
    clocked.adapter.report(claim, "uncertain")
    assert clocked.reviewer.resolve(grant.id, "send_again", claim=1).state is State.APPROVED
    second = clocked.adapter.consume(grant.id, grant.action)
    assert (second.message_id, second.date, second.idempotency_key) == (
        claim.message_id,
        claim.date,
        claim.idempotency_key,
    )
    clocked.adapter.report(second, "uncertain")
    assert clocked.reviewer.resolve(grant.id, "send_again", claim=1).state is State.UNCERTAIN
    with pytest.raises(Stale):
        clocked.reviewer.resolve(grant.id, "give_up", claim=1)


def test_retries_back_off_and_are_bounded_but_pauses_are_not_counted(clocked):
    grant = approved(clocked, ttl=timedelta(days=7))
    for outcome in ["paused"] * 5 + ["not_sent"] * 29:
        after = clocked.adapter.report(clocked.adapter.consume(grant.id, grant.action), outcome)
        assert denial(clocked.adapter, grant) == "TOO_EARLY"
        clocked.clock.advance((after.not_before - after.update_time).total_seconds())
    assert after.not_before - after.update_time == timedelta(hours=1)
    last = clocked.adapter.report(clocked.adapter.consume(grant.id, grant.action), "not_sent", "451 Later")
    assert (last.state, last.reason) == (State.FAILED, "451 Later")


def test_revoke_follows_an_edit(clocked):
    grant = clocked.agent.request(email())
    edit = clocked.reviewer.approve(grant.id, grant.fingerprint, edited=email(text="Better.", task=""))
    assert (edit.task, denial(clocked.adapter, grant)) == (grant.task, "SUPERSEDED")
    assert clocked.agent.revoke(grant.id).id == edit.id
    assert denial(clocked.adapter, edit) == "REVOKED"


def test_a_revoke_during_a_claim_may_be_too_late_and_sticks(clocked):
    grant, claim = claimed(clocked)
    assert clocked.reviewer.call(pb.RevokeRequest(grant_id=grant.id)).too_late == [grant.id]
    clocked.clock.advance(15 * MINUTE)
    with pytest.raises(Stale, match="revoked"):
        clocked.reviewer.resolve(grant.id, "send_again", claim=1)
    assert clocked.adapter.report(claim, "not_sent").state is State.REVOKED


def test_a_whole_task_is_revoked_and_nothing_else(clocked):
    (busy, _), other = claimed(clocked), approved(clocked)
    grants = [approved(clocked, email(task=busy.task, subject=str(n))) for n in range(3)]
    assert clocked.reviewer.revoke_all(task=busy.task) == (4, (busy.id,))
    assert [state(clocked, grant) for grant in (*grants, other)] == ["REVOKED"] * 3 + ["APPROVED"]


def test_an_uncertain_claim_is_replayed_only_to_its_provider_within_the_window(clocked):
    grant, claim = claimed(clocked, idempotency=PROVIDER)
    clocked.adapter.report(claim, "uncertain")
    assert denial(clocked.adapter, grant) == "USED"
    assert denial(clocked.adapter, grant, idempotency=PROVIDER._replace(scope="other")) == "USED"
    replay = clocked.adapter.consume(grant.id, grant.action, idempotency=PROVIDER)
    after = clocked.adapter.report(replay, "not_sent")  # That says nothing about the first try.
    assert (after.state, after.claim) == (State.UNCERTAIN, 1)
    clocked.clock.advance(23 * HOUR)
    assert denial(clocked.adapter, grant, idempotency=PROVIDER) == "USED"


# Replays


def test_a_key_returns_its_grant_for_good_and_refuses_other_content(clocked):
    action = email(attachments=Attachment(filename="big", content=bytes(20_000)))
    grant = clocked.agent.request(action, key=action.task)
    clocked.reviewer.reject(grant.id, "Wrong list")
    clocked.clock.advance(1000 * HOUR)
    again = clocked.agent.request(action, key=action.task, note="Please?")
    assert (again.id, again.duplicate, again.reason) == (grant.id, True, "Wrong list")
    with pytest.raises(Conflict) as caught:
        clocked.agent.request(email(), key=action.task)
    assert caught.value.grant.id == grant.id
    assert len(events(clocked.reviewer, grant.id)) == 2


def test_without_a_key_the_same_email_is_one_grant_until_an_hour_after_its_edits_end(clocked):
    action = email()
    grant = clocked.agent.request(action, note="One wording")
    edit = clocked.reviewer.approve(grant.id, grant.fingerprint, edited=email(text="Better."))
    claim = clocked.adapter.consume(edit.id, edit.action)
    clocked.clock.advance(100 * HOUR)  # Uncertain by now, which is live.
    assert clocked.agent.request(action, note="Another").superseded_by == edit.id
    clocked.adapter.report(claim, "accepted")
    clocked.clock.advance(HOUR - 1)
    assert clocked.agent.request(action).id == grant.id
    clocked.clock.advance(1)
    assert not clocked.agent.request(action).duplicate


def test_a_new_key_repeats_an_email_unless_it_asks_to_merge(clocked):
    action = email()
    grant = clocked.agent.request(action, key=f"{action.task}-1")
    assert clocked.agent.request(action, key=f"{action.task}-2", merge=True).id == grant.id
    assert clocked.agent.request(action, key=f"{action.task}-3").id != grant.id
    assert clocked.agent.request(action, key=f"{action.task}-2").id == grant.id


def test_only_a_grant_that_expired_certainly_unsent_frees_its_key(clocked):
    unsent, doubtful = approved(clocked, key="unsent"), approved(clocked, key="doubtful")
    clocked.adapter.report(clocked.adapter.consume(doubtful.id, doubtful.action), "uncertain")
    clocked.reviewer.resolve(doubtful.id, "send_again", claim=1)
    clocked.clock.advance(15 * MINUTE)
    assert clocked.agent.request(unsent.action, key="unsent").state is State.PENDING
    again = clocked.agent.request(doubtful.action, key="doubtful")
    assert (again.id, again.state, again.possibly_sent) == (doubtful.id, State.EXPIRED, True)


def test_a_whole_approval_and_an_edit_go_through_the_same_rule(clocked):
    action = email(actor="agent")
    asked = clocked.agent.request(action)
    whole = clocked.reviewer.approve_action(action)
    assert (whole.id, whole.duplicate, whole.state) == (asked.id, True, State.APPROVED)
    clocked.adapter.report(clocked.adapter.consume(whole.id, action), "accepted")
    assert clocked.reviewer.approve_action(action).state is State.SENT

    other = clocked.agent.request(email())
    for _ in range(2):
        edit = clocked.reviewer.approve(other.id, other.fingerprint, edited=action)
        assert (edit.id, edit.duplicate, edit.state) == (whole.id, True, State.SENT)


def test_another_send_is_an_error_and_only_the_mailer_takes_its_grants(gate, clocked):
    action = email()
    grant = gate.agent.request(action, key=action.task)
    for key in (action.task, None):
        with pytest.raises(Conflict, match="send=False"):
            gate.agent.request(action, key=key, send=True)
    gate.reviewer.approve(grant.id, grant.fingerprint)
    assert gate.agent.wait(approved(gate, send=True).id, 20).state is State.SENT
    assert state(gate, grant) == "APPROVED"
    with pytest.raises(NotConfigured, match="no mailer"):
        clocked.agent.request(action, send=True)


def test_a_flood_of_denials_is_coalesced_but_a_new_kind_is_still_audited(clocked):
    clocked.clock.advance(MINUTE)
    grant = approved(clocked)
    for _ in range(300):
        denial(clocked.adapter, grant, "0" * 64)
    clocked.reviewer.revoke(grant.id)
    denial(clocked.adapter, grant)
    denied = [event for event in events(clocked.reviewer, grant.id) if event["kind"] == "denied"]
    assert len(denied) < 30 and denied[-1]["reason"] == "REVOKED"
    assert sum(1 + event.get("coalesced", 0) for event in denied) == 301
