"""The rules, alone and through the real gate, against a small model of docs/grants.md that shares no code with them."""

import uuid
from dataclasses import dataclass, field

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from sendlatch import Denied
from sendlatch.errors import Conflict, Stale
from tests.support import email
from tests.support.clock import ClockedGate
from tests.support.rules import Rules

LIVE = ("PENDING", "APPROVED", "CONSUMED", "UNCERTAIN")
APPROVAL = LEASE = 900
HOUR, REQUEST = 3600, 72 * 3600


@dataclass
class Expected:
    real: object
    text: str
    deadline: int
    state: str = "PENDING"
    since: int = 0
    not_before: int = 0
    lease_end: int = 0
    revoked: bool = False
    successor: "Expected | None" = None
    claims: list = field(default_factory=list)
    outcomes: list = field(default_factory=list)

    @property
    def last(self):
        return self.successor.last if self.successor else self

    @property
    def freed(self):
        return self.last.state == "EXPIRED" and set(self.last.outcomes) <= {"not_sent"}


class ThroughGate:
    """What the model asks of `Rules`, asked of a real gate. A task of its own keeps each run apart."""

    def __init__(self, gate):
        self.agent, self.adapter, self.reviewer = gate.agent, gate.adapter, gate.reviewer
        self.task = uuid.uuid4().hex

    def request(self, text, key, merge):
        return self.agent.request(email(task=self.task, text=text), self.task + key if key else None, merge=merge)

    def approve(self, grant):
        return self.reviewer.approve(grant.id, grant.fingerprint)

    def approve_edit(self, grant, text):
        return self.reviewer.approve(grant.id, grant.fingerprint, edited=email(task=self.task, text=text))

    def reject(self, grant):
        return self.reviewer.reject(grant.id)

    def revoke(self, grant):
        return self.agent.revoke(grant.id)

    def consume(self, grant, text):
        return self.adapter.consume(grant.id, email(task=self.task, text=text))

    def report(self, claim, outcome):
        return self.adapter.report(claim, outcome)

    def resolve(self, grant, finding, claim):
        return self.reviewer.resolve(grant.id, finding, claim)

    def states(self):
        return {grant.id: (grant.state.name, grant.claim) for grant in self.reviewer.list(task=self.task)}


class Life(RuleBasedStateMachine):
    def __init__(self, system, clock, reached):
        super().__init__()
        self.system, self.clock, self.reached = system, clock, reached
        self.now, self.grants, self.keys = 0, [], {}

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

    @initialize()
    def first(self):
        self.request("a", "", False)

    @rule(text=st.sampled_from("ab"), key=st.sampled_from(["", "j", "k"]), merge=st.booleans())
    def request(self, text, key, merge):
        known = [self.keys[key]] if key in self.keys and not self.keys[key].freed else []
        if not known and (merge or not key):
            recent = [g for g in self.grants if g.last.state in LIVE or self.now - g.last.since < HOUR]
            known = [grant for grant in recent if grant.text == text and not grant.freed]
        try:
            real = self.system.request(text, key=key, merge=merge)
        except Conflict:
            assert known[0].text != text
            return
        assert real.duplicate == bool(known)
        if not known:
            self.grants += (known := [Expected(real, text, self.now + REQUEST)])
        (grant,) = [grant for grant in known if grant.real.id == real.id and grant.text == text]
        if key:
            self.keys[key] = grant

    @rule(index=st.integers(0, 9))
    def approve(self, index):
        grant = self.pick(index, "PENDING")
        repeat = grant.state in ("APPROVED", "CONSUMED", "SENT", "UNCERTAIN")
        self.expect(grant.state == "PENDING" or repeat, lambda: self.system.approve(grant.real))
        if grant.state == "PENDING":
            self.become(grant, "APPROVED")
            grant.deadline = self.now + APPROVAL

    @rule(index=st.integers(0, 9))
    def edit(self, index):
        grant, text, made = self.pick(index, "PENDING"), uuid.uuid4().hex, []
        if self.expect(grant.state == "PENDING", lambda: made.append(self.system.approve_edit(grant.real, text))):
            grant.successor = Expected(made[0], text, self.now + APPROVAL, "APPROVED")
            self.grants.append(grant.successor)
            self.become(grant, "SUPERSEDED")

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
        grant = self.pick(index, "APPROVED")
        if grant.state in ("CONSUMED", "SENT", "FAILED", "UNCERTAIN"):
            expected = "USED"
        elif grant.state == "EXPIRED":
            expected = "EXPIRED"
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
            assert expected is None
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
        outcome=st.sampled_from(["not_sent", "uncertain", "accepted", "refused"]),
    )
    def report(self, index, old, outcome):
        claimed = [grant for grant in self.grants if grant.claims]
        grant = claimed[index % len(claimed)]
        number = 0 if old else len(grant.claims) - 1
        self.system.report(grant.claims[number], outcome)
        if outcome == "accepted":
            if grant.outcomes[number] != outcome:
                self.become(grant, "SENT")
        elif number == len(grant.claims) - 1 and grant.state in ("CONSUMED", "UNCERTAIN"):
            retry = "REVOKED" if grant.revoked else "APPROVED"
            self.become(grant, {"refused": "FAILED", "uncertain": "UNCERTAIN", "not_sent": retry}[outcome])
            grant.not_before = self.now + 5 * 2 ** grant.outcomes.count("not_sent")
        else:
            return
        grant.outcomes[number] = outcome

    @precondition(lambda self: any(grant.state == "UNCERTAIN" for grant in self.grants))
    @rule(finding=st.sampled_from(["send_again", "arrived", "give_up"]))
    def resolve(self, finding):
        grant = self.pick(0, "UNCERTAIN")
        allowed = not (finding == "send_again" and grant.revoked)
        if self.expect(allowed, lambda: self.system.resolve(grant.real, finding, len(grant.claims))):
            self.become(grant, {"arrived": "SENT", "give_up": "FAILED", "send_again": "APPROVED"}[finding])
            grant.deadline, grant.not_before = self.now + APPROVAL, 0

    @rule(seconds=st.sampled_from([1, 5, 10, 899, 900, HOUR, REQUEST]))
    def wait(self, seconds):
        self.now += seconds
        self.clock.advance(seconds)

    @invariant()
    def states_agree(self):
        for grant in self.grants:
            if grant.state in ("PENDING", "APPROVED") and self.now >= grant.deadline:
                grant.state, grant.since = "EXPIRED", grant.deadline
            if grant.state == "CONSUMED" and self.now >= grant.lease_end:
                self.become(grant, "UNCERTAIN")
        assert self.system.states() == {grant.real.id: (grant.state, len(grant.claims)) for grant in self.grants}
        self.reached |= {grant.state for grant in self.grants}


def states_reached(start):
    """`start` gives a system and its clock. With fewer examples, whether the rarest state is reached is luck."""
    reached = set()
    run_state_machine_as_test(
        lambda: Life(*start(), reached), settings=settings(max_examples=200, stateful_step_count=40)
    )
    return reached


def test_the_rules_do_what_the_model_does():
    assert len(states_reached(lambda: (rules := Rules(), rules))) == 10


@pytest.mark.slow
def test_the_gate_does_what_the_model_does(store_url):
    with ClockedGate(store_url) as gate:
        assert len(states_reached(lambda: (ThroughGate(gate), gate.clock))) == 10
