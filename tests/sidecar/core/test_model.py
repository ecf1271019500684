"""The rules, alone and through the real gate, against a small model of docs/grants.md that shares no code with them."""

import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from sendlatch import Denied, State
from sendlatch.errors import Conflict, Invalid, Stale
from sendlatch_sidecar.core import caps, circumstances, schedule, suppression
from sendlatch_sidecar.core import commands as c
from sendlatch_sidecar.core.frequency import people_of
from sendlatch_sidecar.core.spans import SECOND
from tests.support import email, policy
from tests.support.clock import ClockedGate
from tests.support.rules import Rules

LIVE = ("PENDING", "APPROVED", "CONSUMED", "UNCERTAIN")
UNSENT = ("not_sent", "refused")
APPROVAL = LEASE = 900
HOUR, DAY, REQUEST, WEEK = 3600, 24 * 3600, 72 * 3600, 168 * 3600
A_DAY, A_WEEK = 2, 3
CAP = f"recipients.exists(r, r.sent_day >= {A_DAY} || r.sent_week >= {A_WEEK})"
# In seconds from the start of a run.
TIMES = st.sampled_from([None, None, None, 10, 900, REQUEST, WEEK + HOUR])


def recipients(text):
    """Every email goes to Ann, and one to Bob too, beside her in another spelling."""
    return ["ANN", "bob", "ann+b"] if text == "b" else ["ann"]


@dataclass
class Expected:
    real: object
    text: str
    deadline: int
    state: str = "PENDING"
    since: int = 0
    send_at: int | None = None
    not_before: int = 0
    claimed_at: list = field(default_factory=list)
    lease_end: int = 0
    revoked: bool = False
    suppressed: bool = False
    successor: "Expected | None" = None
    claims: list = field(default_factory=list)
    outcomes: list = field(default_factory=list)

    @property
    def last(self):
        return self.successor.last if self.successor else self

    @property
    def may_have_gone(self):
        return [at for at, outcome in zip(self.claimed_at, self.outcomes, strict=True) if outcome not in UNSENT]


class RulesAlone(Rules):
    """The rules, with the model's cap as the verdict on every email."""

    def __init__(self, capped):
        super().__init__()
        self.capped, self.origin, self.texts = capped, self.now, {}

    def terms(self, text, send_at=None):
        def judge(counts):
            over = any(day >= A_DAY or week >= A_WEEK for day, week in counts.values())
            return c.Verdict(denied_by="cap" if over else "")

        to = [f"{name}@client.example" for name in recipients(text)]
        verdict = c.Verdict(counting=c.Counting(people_of(to), judge) if self.capped else None)
        return {"to": to, "verdict": verdict, "send_at": 0 if send_at is None else self.origin + send_at * SECOND}

    def run(self, command):
        command.in_force = c.InForce(has_caps=self.capped)
        if isinstance(command, c.Approve | c.Resolve):
            command.verdict = self.terms(self.texts[command.grant_id])["verdict"]
        answer = super().run(command)
        if isinstance(command, c.WithDraft):
            self.texts.setdefault(answer.id, command.draft.search)
        return answer

    def request(self, text, key, merge, send_at):
        return super().request(text, key=key, merge=merge, **self.terms(text, send_at))

    def approve_edit(self, grant, text):
        return super().approve_edit(grant, text, **self.terms(text) | {"send_at": grant.send_at})

    def list_ann(self, listed):
        (self.suppress if listed else self.unsuppress)("ann@client.example")

    def bounce_ann(self, claim):
        self.report(claim, "refused", "ann@client.example: 550 5.1.1 No such user")


class ThroughGate:
    """What the model asks of `Rules`, asked of a real gate. A task of its own keeps each run apart."""

    def __init__(self, gate, capped):
        self.agent, self.adapter, self.reviewer = gate.agent, gate.adapter, gate.reviewer
        self.task, self.subject = uuid.uuid4().hex, "Capped" if capped else "Free"
        self.origin = datetime.fromtimestamp(gate.clock.time // SECOND, UTC)

    def email(self, text):
        to = [f"{name}@{self.task}.example" for name in recipients(text)]
        return email(task=self.task, text=text, to=to, subject=self.subject)

    def request(self, text, key, merge, send_at):
        when = None if send_at is None else self.origin + timedelta(seconds=send_at)
        return self.agent.request(self.email(text), self.task + key if key else None, merge=merge, send_at=when)

    def approve(self, grant):
        return self.reviewer.approve(grant.id, grant.fingerprint)

    def approve_edit(self, grant, text):
        return self.reviewer.approve(grant.id, grant.fingerprint, edited=self.email(text))

    def reject(self, grant):
        return self.reviewer.reject(grant.id)

    def revoke(self, grant):
        return self.agent.revoke(grant.id)

    def consume(self, grant, text):
        return self.adapter.consume(grant.id, self.email(text))

    def report(self, claim, outcome):
        return self.adapter.report(claim, outcome)

    def resolve(self, grant, finding, claim):
        return self.reviewer.resolve(grant.id, finding, claim)

    def list_ann(self, listed):
        (self.agent.suppress if listed else self.reviewer.unsuppress)(f"ann@{self.task}.example")

    def bounce_ann(self, claim):
        self.adapter.report(claim, "refused", f"ann@{self.task}.example: 550 5.1.1 No such user")

    def states(self):
        return {grant.id: (grant.state.name, grant.claim) for grant in self.reviewer.list(task=self.task)}


class Life(RuleBasedStateMachine):
    def __init__(self, start, reached):
        super().__init__()
        self.start, self.reached = start, reached
        self.now, self.grants, self.keys, self.ann_is_listed = 0, [], {}, False

    def pick(self, index, *preferred):
        """Mostly a grant that the step can change, and now and then any."""
        among = [grant for grant in self.grants if grant.state in preferred and index < 8] or self.grants
        return among[index % len(among)]

    def become(self, grant, state):
        grant.state, grant.since = state, self.now

    def expect(self, allowed, call):
        try:
            call()
        except Stale:
            assert not allowed
        else:
            assert allowed
        return allowed

    def from_then(self, send_at):
        return max(self.now, send_at or 0)

    def start_approval(self, grant):
        self.become(grant, "APPROVED")
        grant.not_before = self.from_then(grant.send_at)
        grant.deadline = grant.not_before + APPROVAL

    def is_capped(self, send_at, judged=None):
        """Ann gets every email, so nobody has more than she does."""
        time, others = self.from_then(send_at), [grant for grant in self.grants if grant is not judged]
        times = [max(grant.not_before, self.now) for grant in others if grant.state == "APPROVED"]
        times += [grant.may_have_gone[-1] for grant in others if grant.state != "APPROVED" and grant.may_have_gone]
        capped = self.capped and any(
            sum(end - span < one <= end for one in times) >= limit
            for span, limit in ((DAY, A_DAY), (WEEK, A_WEEK))
            for end in [time, *times]
            if time <= end < time + span
        )
        if capped:
            self.reached.add("capped" if send_at is None else "capped for later")
        return capped

    def is_freed(self, grant):
        last = grant.last
        if last.suppressed and not self.ann_is_listed and not last.may_have_gone:
            self.reached.add("lifted")
            return True
        return last.state == "EXPIRED" and set(last.outcomes) <= {"not_sent"}

    def is_recent(self, grant, send_at):
        """Whether a request for its email meets it: as a duplicate, or with another time as a conflict."""
        last = grant.last
        if last.state in LIVE:
            return True
        if grant.send_at != send_at:
            return bool(last.may_have_gone) and self.now - last.since < HOUR
        return self.now - last.since < (WEEK if send_at and last.state in ("SENT", "FAILED") else HOUR)

    @initialize(capped=st.booleans(), send_at=TIMES, already=st.integers(0, 2))
    def first(self, capped, send_at, already):
        self.capped = capped
        self.system, self.clock = self.start(capped)
        for number in range(already if capped else 0):
            self.request(f"earlier {number}", "", False, send_at)
            self.approve(0)
        self.request("a", "", False, send_at)

    @rule(text=st.sampled_from("ab"), key=st.sampled_from(["", "j", "k"]), merge=st.booleans(), send_at=TIMES)
    def request(self, text, key, merge, send_at):
        known = [self.keys[key]] if key in self.keys and not self.is_freed(self.keys[key]) else []
        if not known and (merge or not key):
            known = [g for g in self.grants if g.text == text and not self.is_freed(g) and self.is_recent(g, send_at)]
        same = [grant for grant in known if (grant.text, grant.send_at) == (text, send_at)]
        too_late = not known and send_at is not None and send_at <= self.now - HOUR
        try:
            real = self.system.request(text, key=key, merge=merge, send_at=send_at)
        except Conflict:
            assert known and not same
            return
        except Invalid:
            assert too_late
            return
        assert real.duplicate == bool(known) and not too_late
        if not known:
            capped = self.is_capped(send_at)
            state = "REJECTED" if capped or self.ann_is_listed else "PENDING"
            self.grants += (same := [Expected(real, text, self.from_then(send_at) + REQUEST, state, self.now, send_at)])
            same[0].suppressed = self.ann_is_listed and not capped
        (grant,) = [grant for grant in same if grant.real.id == real.id]
        if key:
            self.keys[key] = grant

    @rule(index=st.integers(0, 9))
    def approve(self, index):
        grant = self.pick(index, "PENDING")
        if grant.state == "PENDING" and self.is_capped(grant.send_at):
            self.become(grant, "REJECTED")
        repeat = grant.state in ("APPROVED", "CONSUMED", "SENT", "UNCERTAIN")
        approvable = grant.state == "PENDING" and not self.ann_is_listed
        self.expect(approvable or repeat, lambda: self.system.approve(grant.real))
        if approvable:
            self.start_approval(grant)

    @rule(index=st.integers(0, 9))
    def edit(self, index):
        grant, text, made = self.pick(index, "PENDING"), uuid.uuid4().hex, []
        if self.expect(grant.state == "PENDING", lambda: made.append(self.system.approve_edit(grant.real, text))):
            edit = Expected(made[0], text, 0, "REJECTED", self.now, grant.send_at)
            capped = self.is_capped(grant.send_at)
            edit.suppressed = self.ann_is_listed and not capped
            if not (capped or edit.suppressed):
                grant.successor = edit
                self.start_approval(edit)
                self.become(grant, "SUPERSEDED")
            self.grants.append(edit)

    @rule(index=st.integers(0, 9), reject=st.booleans())
    def reject_or_revoke(self, index, reject):
        grant = self.pick(index, "CONSUMED", "UNCERTAIN", "SUPERSEDED")
        if reject:
            self.expect(grant.state in ("PENDING", "REJECTED"), lambda: self.system.reject(grant.real))
            if grant.state == "PENDING":
                self.become(grant, "REJECTED")
            return
        self.system.revoke(grant.real)
        grant.last.revoked |= grant.last.state in LIVE
        if grant.last.state in ("PENDING", "APPROVED"):
            self.become(grant.last, "REVOKED")

    @rule(index=st.integers(0, 9), twist=st.sampled_from([None] * 5 + ["CHANGED", "CLOCK"]))
    def consume(self, index, twist):
        self.try_to_send(self.pick(index, "APPROVED"), twist)

    @rule()
    def list_ann_or_take_her_off(self):
        self.ann_is_listed = not self.ann_is_listed
        self.system.list_ann(self.ann_is_listed)

    def try_to_send(self, grant, twist):
        if self.ann_is_listed and grant.state == "APPROVED" and self.now >= grant.not_before and not twist:
            self.become(grant, "REJECTED")
            grant.suppressed = True
            self.reached.add("stopped by the list")
        if grant.state in ("CONSUMED", "SENT", "FAILED", "UNCERTAIN"):
            expected = "USED"
        elif grant.state == "EXPIRED":
            expected = "EXPIRED"
        elif grant.suppressed:
            expected = twist or "SUPPRESSED"
        else:
            expected = twist or (
                grant.state if grant.state != "APPROVED" else "TOO_EARLY" if self.now < grant.not_before else None
            )
        self.clock.skew = -(10**14) * (twist == "CLOCK")
        try:
            claim = self.system.consume(grant.real, f"{grant.text}!" if twist == "CHANGED" else grant.text)
        except Denied as denied:
            assert denied.reason.name == expected
        else:
            assert expected is None and self.now >= (grant.send_at or 0)
            if grant.send_at:
                self.reached.add("claimed at its time")
            grant.claimed_at.append(self.now)
            grant.claims.append(claim)
            grant.outcomes.append(None)
            grant.lease_end = self.now + LEASE
            self.become(grant, "CONSUMED")
        finally:
            self.clock.skew = 0

    @precondition(lambda self: any(grant.claims for grant in self.grants))
    @rule(
        index=st.integers(0, 9),
        old=st.booleans(),
        outcome=st.sampled_from(["not_sent", "uncertain", "accepted", "refused", "bounced"]),
    )
    def report(self, index, old, outcome):
        claimed = [grant for grant in self.grants if grant.claims]
        grant = claimed[index % len(claimed)]
        self.report_on(grant, 0 if old else len(grant.claims) - 1, outcome)

    @precondition(lambda self: any(grant.state == "APPROVED" for grant in self.grants))
    @rule(outcome=st.sampled_from(["bounced", "uncertain", "accepted"]))
    def send_and_report(self, outcome):
        self.try_to_send(grant := self.pick(0, "APPROVED"), None)
        self.states_agree()
        if grant.state == "CONSUMED":
            self.report_on(grant, len(grant.claims) - 1, outcome)

    def report_on(self, grant, number, outcome):
        if bounced := outcome == "bounced":
            outcome = "refused"
            self.system.bounce_ann(grant.claims[number])
        else:
            self.system.report(grant.claims[number], outcome)
        if outcome == "accepted":
            if grant.outcomes[number] != outcome:
                self.become(grant, "SENT")
        elif number == len(grant.claims) - 1 and grant.state in ("CONSUMED", "UNCERTAIN"):
            retry = "REVOKED" if grant.revoked else "APPROVED"
            self.become(grant, {"refused": "FAILED", "uncertain": "UNCERTAIN", "not_sent": retry}[outcome])
            grant.not_before = self.now + 5 * 2 ** grant.outcomes.count("not_sent")
            if bounced:
                grant.suppressed = self.ann_is_listed = True
                self.reached.add("bounced")
        else:
            return
        grant.outcomes[number] = outcome

    @precondition(lambda self: any(grant.state == "UNCERTAIN" for grant in self.grants))
    @rule(finding=st.sampled_from(["send_again", "arrived", "give_up"]))
    def resolve(self, finding):
        grant = self.pick(0, "UNCERTAIN")
        barred = grant.revoked or self.ann_is_listed or self.is_capped(grant.send_at, grant)
        allowed = not (finding == "send_again" and barred)
        if self.expect(allowed, lambda: self.system.resolve(grant.real, finding, len(grant.claims))):
            self.become(grant, "SENT" if finding == "arrived" else "FAILED")
            if finding == "send_again":
                self.start_approval(grant)

    @rule(seconds=st.sampled_from([1, 5, 10, 899, 900, HOUR, DAY, REQUEST]))
    def wait(self, seconds):
        self.now += seconds
        self.clock.advance(seconds)

    @precondition(lambda self: any(g.state == "APPROVED" and g.not_before > self.now for g in self.grants))
    @rule(early=st.booleans())
    def try_when_it_is_due(self, early):
        grant = next(one for one in self.grants if one.state == "APPROVED" and one.not_before > self.now)
        self.wait(grant.not_before - self.now - early)
        self.states_agree()
        self.try_to_send(grant, None)

    @invariant()
    def states_agree(self):
        for grant in self.grants:
            if grant.state in ("PENDING", "APPROVED") and self.now >= grant.deadline:
                grant.state, grant.since = "EXPIRED", grant.deadline
            if grant.state == "CONSUMED" and self.now >= grant.lease_end:
                self.become(grant, "UNCERTAIN")
        assert self.system.states() == {grant.real.id: (grant.state, len(grant.claims)) for grant in self.grants}
        self.reached |= {grant.state for grant in self.grants}


def run(start, **options):
    """`start` gives a system and its clock. With fewer examples, whether the rarest state is reached is luck."""
    reached, size = set(), {"max_examples": 200, "stateful_step_count": 40}
    run_state_machine_as_test(lambda: Life(start, reached), settings=settings(**size, **options))
    return reached


def alone(capped):
    return (rules := RulesAlone(capped)), rules


def reaches_everything(start):
    rules = {"capped", "capped for later", "claimed at its time", "stopped by the list", "bounced", "lifted"}
    assert run(start) == {state.name for state in State} | rules


def test_the_rules_do_what_the_model_does():
    reaches_everything(alone)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "name", "broken"),
    [
        (schedule, "need_due", lambda *_: None),
        (caps, "counted", lambda unit, record, verdict: verdict),
        (circumstances, "stop_if_covered", lambda *_: None),
        (suppression, "need_none", lambda *_: None),
        (suppression, "overrule", lambda unit, record, verdict: verdict),
    ],
    ids=["early", "past the cap", "suppressed at the claim", "suppressed at the approval", "suppressed at the request"],
)
def test_the_model_catches_a_broken_rule(monkeypatch, module, name, broken):
    monkeypatch.setattr(module, name, broken)
    with pytest.raises((AssertionError, Stale)):
        run(alone, phases=[Phase.generate], report_multiple_bugs=False)


@pytest.mark.slow
def test_the_gate_does_what_the_model_does(store_url):
    with ClockedGate(store_url, policy=policy.rule("cap", f'subject == "Capped" && {CAP}', "deny")) as gate:
        reaches_everything(lambda capped: (ThroughGate(gate, capped), gate.clock))
