"""Caps on how often a person is mailed, through a real gate."""

import sqlite3
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from sendlatch import Denied
from sendlatch.errors import Invalid, Stale, Unconfirmed
from sendlatch.testing import LocalGate
from sendlatch.v1.gate_pb2 import BatchRequest
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.runtime import counting
from tests.support import approved, batch, denial, email, eventually, state
from tests.support.clock import ClockedGate
from tests.support.policy import rule, set_policy

pytestmark = pytest.mark.slow

DAY = 86_400
OVER = "recipients.exists(r, r.sent_week >= 3)"
OPEN = rule("open", 'subject != "Review"', "allow", budget=10_000)
DENY = rule("cap", OVER, "deny", reason="Three a week.")
# Each test picks its cap by the sender.
POLICY = "".join(
    [
        rule("open", 'subject != "Review" && sender.name != "allow"', "allow", budget=10_000),
        rule("under", 'sender.name == "allow" && recipients.all(r, r.sent_week < 3)', "allow", budget=10_000),
        rule("cap", f'sender.name == "deny" && {OVER}', "deny", reason="Three a week."),
        rule("look", f'sender.name == "review" && {OVER}', "review"),
        rule("also", 'subject == "Review twice"', "review"),
        rule("two", f'sender.name == "quorum" && {OVER}', "review", quorum=2),
        rule("daily", 'sender.name == "daily" && recipients.exists(r, r.sent_day >= 1)', "deny"),
        rule("slow", 'subject == "Slow"', "allow", undo="2d"),
        rule("space", 'subject == "Spaced" && recipients.exists(r, r.sent_day >= 1)', "allow", undo="2d"),
        rule("twice", 'sender.name == "twice" && recipients.exists(r, r.sent_day >= 2)', "deny"),
        rule("odd", 'sender.name == "odd" && recipients.exists(r, 1 / (1 - r.sent_week) > 1)', "deny"),
    ]
)


@pytest.fixture(scope="module")
def capped():
    with ClockedGate(policy=POLICY) as gate:
        yield gate


@pytest.fixture
def zoe():
    return f"zoe{uuid.uuid4().hex}@client.example"


def mail(to, cap="deny", **fields):
    return email(sender=f"{cap} <bot@acme.example>", to=to, **{"text": uuid.uuid4().hex} | fields)


def ask(gate, to, cap="deny", days=None, **fields):
    now = datetime.fromtimestamp(gate.clock.time / 1e6, UTC) if days else None
    return gate.agent.request(mail(to, cap, **fields), send_at=days and now + timedelta(days=days))


def go(gate, grant, outcome="accepted"):
    return gate.adapter.report(gate.adapter.consume(grant.id, grant.fingerprint), outcome)


def states(grants):
    return Counter(grant.state.name for grant in grants)


def approve_all(client, grants):
    items = [{"approve": {"shown": {"grant_id": one.id, "fingerprint": one.fingerprint}}} for one in grants]
    return client.call(BatchRequest(items=items)).items


@pytest.mark.parametrize(("cap", "fourth"), [("deny", "REJECTED"), ("review", "PENDING"), ("allow", "PENDING")])
def test_the_fourth_is_stopped_and_says_why(capped, zoe, cap, fourth):
    grants = [ask(capped, [zoe, zoe.upper()], cap, cc=zoe.replace("@", "+news@")) for _ in range(4)]
    assert [grant.state.name for grant in grants] == ["APPROVED"] * 3 + [fourth]
    assert "3 other emails in the same week" in grants[3].reason and zoe not in grants[3].reason
    if fourth == "PENDING":
        assert "once approved, it goes all the same" in grants[3].reason
        assert go(capped, capped.reviewer.approve(grants[3].id, grants[3].fingerprint)).state.name == "SENT"


def test_what_certainly_did_not_go_stops_counting(capped, zoe):
    revoked, failed, unknown = (ask(capped, zoe) for _ in range(3))
    capped.agent.revoke(revoked.id)
    go(capped, failed, "refused")
    capped.reviewer.resolve(go(capped, unknown, "uncertain").id, "give_up", 1)
    assert states(ask(capped, zoe) for _ in range(3)) == {"APPROVED": 2, "REJECTED": 1}
    capped.clock.advance(15 * 60)
    assert states(ask(capped, zoe) for _ in range(3)) == {"APPROVED": 2, "REJECTED": 1}


@pytest.mark.parametrize(("cap", "count", "days"), [("daily", 1, 1), ("deny", 3, 7)])
def test_an_email_counts_for_just_a_day_and_a_week(capped, zoe, cap, count, days):
    for _ in range(count):
        go(capped, ask(capped, zoe))
    capped.clock.advance(days * DAY - 1)
    assert ask(capped, zoe, cap).state.name == "REJECTED"
    capped.clock.advance(1)
    assert ask(capped, zoe, cap).state.name == "APPROVED"


def test_scheduled_mail_counts_in_every_week_that_it_is_in(capped, zoe):
    assert states(ask(capped, zoe, days=10) for _ in range(3)) == {"APPROVED": 3}
    found = {days: ask(capped, zoe, days=days).state.name for days in (None, 4, 10, 16, 17)}
    assert found == {None: "APPROVED", 4: "REJECTED", 10: "REJECTED", 16: "REJECTED", 17: "APPROVED"}


def test_an_email_with_an_undo_window_is_counted_for_when_that_ends(capped, zoe):
    assert states(ask(capped, zoe, "daily", subject="Slow") for _ in range(2)) == {"APPROVED": 1, "REJECTED": 1}
    # Here it is a count that asks for the window. One goes now, and two in two days.
    assert states(ask(capped, f"x{zoe}", "twice", subject="Spaced") for _ in range(5)) == {"APPROVED": 3, "REJECTED": 2}


@pytest.mark.parametrize(("cap", "rest"), [("deny", "REJECTED"), ("quorum", "PENDING"), ("review", "PENDING")])
def test_a_campaign_that_is_approved_at_once_is_held_to_the_cap(capped, zoe, cap, rest):
    drafts = [ask(capped, zoe, cap, subject="Review") for _ in range(5)]
    answers = approve_all(capped.reviewer, drafts)
    after = [capped.agent.get(draft.id) for draft in drafts]
    assert [grant.state.name for grant in after] == ["APPROVED"] * 3 + [rest] * 2
    assert ("Three a week." in answers[4].error.message) == (cap == "deny")
    assert "3 other emails" in after[4].reason and "3 other emails" in answers[4].error.message
    approve_all(capped.reviewer, drafts)
    assert state(capped, drafts[4]) == ("APPROVED" if cap == "review" else rest)


def test_a_cap_is_told_beside_another_rule_or_reason_for_review(capped, zoe):
    first = ask(capped, zoe, "allow")
    capped.agent.revoke(first.id)
    redraft = capped.agent.request(mail(zoe, "allow"), revises=first.id)
    for _ in range(3):
        ask(capped, zoe)
    assert "3 other emails" in ask(capped, zoe, "review", subject="Review twice").reason
    with pytest.raises(Stale, match="has reached a cap"):
        capped.reviewer.approve(redraft.id, redraft.fingerprint)
    assert capped.agent.get(redraft.id).reason.startswith("No rule may allow a redraft. A recipient has 3 other")


def test_no_way_to_approve_passes_a_cap_untold(capped, zoe):
    failed = go(capped, ask(capped, zoe, "review"), "refused")
    unknown = ask(capped, zoe, "review", subject="Review")
    unknown = go(capped, capped.reviewer.approve(unknown.id, unknown.fingerprint), "uncertain")
    checked, unchecked = (ask(capped, f"x{zoe}", "review", subject="Review") for _ in range(2))
    for _ in range(3):
        ask(capped, zoe, "uncapped")
    again = capped.reviewer.resolve(unknown.id, "send_again", 1)
    assert again.state.name == "PENDING" and "3 other emails" in again.reason
    reviewer, told = capped.reviewer, ask(capped, zoe, "review")
    waiting = [
        reviewer.resolve(failed.id, "retry", 1),
        reviewer.approve(unchecked.id, unchecked.fingerprint, edited=mail(zoe, "review")),
        reviewer.approve_action(mail(zoe, "review", actor="agent")),
    ]
    assert states(waiting) == {"PENDING": 3} and all("4 other emails" in one.reason for one in waiting)
    edit = mail(zoe, "review")
    with pytest.raises(Unconfirmed) as held:
        reviewer.approve(checked.id, checked.fingerprint, edited=edit, confirmation="")
    assert [flag.kind for flag in held.value.warnings] == ["cap"]
    passed = [
        reviewer.approve(checked.id, checked.fingerprint, edited=edit, confirmation=held.value.confirmation),
        reviewer.approve(told.id, told.fingerprint, edited=mail(zoe, "review"), confirmation=""),
        *(reviewer.approve(one.id, one.fingerprint) for one in waiting),
        reviewer.approve(again.id, again.fingerprint, possibly_sent=True),
    ]
    assert states(passed) == {"APPROVED": 6}


def test_no_other_way_to_approve_passes_the_cap(capped, zoe):
    failed, unknown = go(capped, ask(capped, zoe), "refused"), go(capped, ask(capped, zoe), "uncertain")
    draft, other = ask(capped, zoe, subject="Review"), ask(capped, f"x{zoe}", subject="Review")
    for _ in range(3):
        ask(capped, zoe, "uncapped")
    reviewer, edit = capped.reviewer, mail(zoe, task=other.task)
    assert reviewer.approve(other.id, other.fingerprint, edited=edit).state.name == "REJECTED"
    assert reviewer.approve_action(mail(zoe, subject="Review", actor="agent")).state.name == "REJECTED"
    for error, attempt in [
        (Invalid, lambda: reviewer.approve(other.id, other.fingerprint, edited=edit, confirmation="")),
        (Stale, lambda: reviewer.approve(draft.id, draft.fingerprint, edited=draft.action)),
        (Stale, lambda: reviewer.resolve(failed.id, "retry", 1)),
        (Stale, lambda: reviewer.resolve(unknown.id, "send_again", 1)),
    ]:
        with pytest.raises(error, match="Three a week"):
            attempt()
    assert [state(capped, one) for one in (other, draft, failed, unknown)] == [
        "PENDING",
        "REJECTED",
        "FAILED",
        "UNCERTAIN",
    ]


def test_an_email_that_is_sent_again_is_not_counted_against_itself(capped, zoe):
    unknown = go(capped, ask(capped, zoe, "daily"), "uncertain")
    assert go(capped, capped.reviewer.resolve(unknown.id, "send_again", 1)).state.name == "SENT"
    assert states(ask(capped, zoe) for _ in range(3)) == {"APPROVED": 2, "REJECTED": 1}


def test_a_repeat_of_a_waiting_request_does_not_end_it(capped, zoe):
    draft = ask(capped, zoe, "daily", subject="Review")
    ask(capped, zoe)
    assert capped.agent.request(draft.action).state.name == "PENDING"


def test_asking_again_goes_to_a_person_under_a_cap_too(capped, zoe):
    ask(capped, zoe)
    assert capped.agent.request(mail(zoe), review=True).state.name == "PENDING"


def test_a_cap_that_errs_at_approval_holds_the_email(capped, zoe):
    draft = ask(capped, zoe, "odd", subject="Review")
    ask(capped, zoe)
    capped.reviewer.approve(draft.id, draft.fingerprint)
    with pytest.raises(Denied, match="until the rule odd can be evaluated"):
        go(capped, draft)


def test_an_approval_keeps_its_place_until_a_rule_that_counts_is_changed(zoe):
    with ClockedGate(policy=POLICY) as gate:
        booked = [ask(gate, zoe, cap, days=2) for cap in ("deny", "review", "allow")]
        for _ in range(3):
            go(gate, ask(gate, zoe, "uncapped"))
        set_policy(gate, POLICY + rule("other", 'subject == "Other"', "deny"))
        for grant in booked:  # A Consume holds it to the policy in force.
            assert denial(gate.adapter, grant) == "TOO_EARLY"
        set_policy(gate, POLICY + rule("tighter", "recipients.exists(r, r.sent_week >= 2)", "deny"))
        assert {denial(gate.adapter, grant) for grant in booked} == {"POLICY"}


def test_an_approval_loses_its_place_if_it_is_put_off_or_the_cap_is_lifted_for_a_while(zoe):
    with ClockedGate(policy=POLICY) as gate:
        first = ask(gate, zoe, "daily", days=0.5, subject="First")
        second = ask(gate, zoe, "daily", days=2)
        set_policy(gate, POLICY + rule("wait", 'subject == "First"', "allow", undo="2d"))
        assert [denial(gate.adapter, grant) for grant in (first, second)] == ["POLICY", "TOO_EARLY"]
        set_policy(gate, OPEN)
        assert denial(gate.adapter, second) == "TOO_EARLY"
        gate.clock.advance(1.5 * DAY)
        go(gate, ask(gate, zoe, "daily"))
        set_policy(gate, POLICY)
        assert denial(gate.adapter, second) == "POLICY"


def test_the_cap_holds_when_two_sidecars_race(store_url, zoe):
    with (
        LocalGate(store=store_url, policy=OPEN + DENY) as one,
        LocalGate(store=store_url, policy=OPEN + DENY) as two,
        ThreadPoolExecutor(12) as pool,
    ):
        gates = [one, two] * 12
        assert states(pool.map(lambda gate: gate.agent.request(mail(zoe)), gates)) == {"APPROVED": 3, "REJECTED": 21}
        drafts = [one.agent.request(mail(f"x{zoe}", subject="Review")) for _ in gates]
        list(pool.map(lambda at: approve_all(gates[at].reviewer, drafts[at::4]), range(4)))
        assert Counter(state(one, draft) for draft in drafts) == {"APPROVED": 3, "REJECTED": 21}


def test_a_thousand_drafts_to_one_person_take_one_commit_to_approve(zoe):
    with ClockedGate(policy=rule("cap", "recipients.exists(r, r.sent_week >= 700)", "deny")) as gate:
        drafts = [one.grant for one in batch(gate.agent, "request", [{"action": mail(zoe)} for _ in range(1000)])]
        opened, begin = [], gate.clock.transaction
        gate.clock.transaction = lambda tenants: opened.append(tenants) or begin(tenants)
        answers = approve_all(gate.reviewer, drafts)
        assert [one.HasField("error") for one in answers] == [False] * 700 + [True] * 300
        assert len(opened) <= 4  # One asks for the verdicts, and the sidecar's own work may add to them.


def test_a_cap_that_is_added_later_counts_the_last_week_and_reaches_what_waits(store_url, zoe, monkeypatch):
    monkeypatch.setattr(counting, "MAX_EVENTS", 4)
    with ClockedGate(store_url, policy=OPEN) as gate:
        booked = [ask(gate, f"later{zoe}", days=40) for _ in range(3)]
        for _ in range(5):
            go(gate, ask(gate, f"long-ago{zoe}"))
        gate.clock.advance(20 * DAY)
        for _ in range(2):
            go(gate, ask(gate, zoe))
        gate.clock.advance(6 * DAY)
        waiting = [ask(gate, zoe) for _ in range(3)]
        assert not gate.clock.entries("default", ["counted-to"])
        set_policy(gate, OPEN + DENY)
        eventually(lambda: [state(gate, one) for one in waiting] == ["APPROVED", "REJECTED", "REJECTED"])
        assert ask(gate, f"later{zoe}", days=14).state.name == "REJECTED"
        assert {state(gate, one) for one in (*booked, ask(gate, f"long-ago{zoe}"))} == {"APPROVED"}
        # What happens while no policy counts is caught up with.
        set_policy(gate, OPEN)
        gate.agent.revoke(booked[0].id)
        for _ in range(3):
            go(gate, ask(gate, f"meanwhile{zoe}"))
        set_policy(gate, OPEN + DENY)
        assert ask(gate, f"later{zoe}", days=14).state.name == "APPROVED"
        assert ask(gate, f"meanwhile{zoe}").state.name == "REJECTED"


def test_mail_from_before_records_named_their_people_is_counted_and_no_entry_has_an_address(zoe):
    with LocalGate() as gate:
        for _ in range(3):
            go(gate, approved(gate, email(to=[f"{n}@client.example" for n in "abc"], bcc=zoe, text="Hello. " * 5000)))
        gate.stop()
        with closing(sqlite3.connect(gate.folder / "sendlatch.db")) as db:
            for grant_id, stored in db.execute("SELECT id, record FROM grants").fetchall():
                (record := Record.FromString(stored)).ClearField("people")
                db.execute("UPDATE grants SET record = ? WHERE id = ?", (record.SerializeToString(), grant_id))
            db.commit()
            (gate.folder / "policy.toml").write_text(DENY)
            gate.start()
            assert gate.agent.request(mail(zoe)).state.name == "REJECTED"
            assert not db.execute("SELECT 1 FROM entries WHERE instr(name || value, 'client.example')").fetchall()


def test_an_email_that_went_after_all_counts_again_and_leaves_an_approval_standing(capped, zoe):
    first = ask(capped, zoe, "daily")
    claim = capped.adapter.consume(first.id, first.fingerprint)
    assert capped.adapter.report(claim, "refused").state.name == "FAILED"
    second = ask(capped, zoe, "daily")
    assert capped.adapter.report(claim, "accepted").state.name == "SENT"
    assert go(capped, second, "refused").state.name == "FAILED"
    assert ask(capped, zoe, "daily").rule == "daily"
