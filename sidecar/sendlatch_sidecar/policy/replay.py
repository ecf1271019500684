"""What a policy would have made of past requests, had it been in force all along."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from sendlatch._message.addresses import recipients
from sendlatch.v1 import history_pb2 as pb
from sendlatch.v1.action_pb2 import EmailAction
from sendlatch_sidecar.core import allowance, record_pb2
from sendlatch_sidecar.core.frequency import Counts, people_of
from sendlatch_sidecar.core.spans import HOUR, MINUTE
from sendlatch_sidecar.policy.past_mailings import PastMailings
from sendlatch_sidecar.policy.rules import Policy
from sendlatch_sidecar.review.outcomes import objection

Effect = Literal["allow", "review", "deny"]

_BY_THE_GATE = (pb.DECISION_ALLOWED, pb.DECISION_DENIED)


@dataclass
class Result:
    """docs/policy.md describes each field. Grants are named oldest first."""

    allow: int = 0
    review: int = 0
    deny: int = 0
    wrongly_allowed: list[str] = field(default_factory=list)
    wrongly_denied: list[str] = field(default_factory=list)
    held_only_by_budget: list[str] = field(default_factory=list)
    reviews_spared: int = 0
    reviews_added: int = 0
    over_budget: int = 0
    unjudged: int = 0
    unjudged_objections: list[str] = field(default_factory=list)
    rules: dict[str, int] = field(default_factory=dict)
    errors: dict[str, int] = field(default_factory=dict)


class Replay:
    def __init__(self, policy: Policy, since: int = 0) -> None:
        """Requests from before `since` use up budgets and caps, and are left out of the result."""
        self._policy, self._since = policy, since
        self.result = Result(rules={rule.name: 0 for rule in policy.rules})
        self._budgets: defaultdict[tuple[str, str], record_pb2.Counter] = defaultdict(record_pb2.Counter)
        self._mailings = PastMailings()
        # A person has edited these, but would not have seen them.
        self._never_edited: set[str] = set()

    @property
    def starts(self) -> int:
        """The time of the first request that can bear on the result. An email may be booked long ahead."""
        return 0 if self._policy.reads_counts else max(self._since - HOUR - MINUTE, 0)

    def add(self, past: pb.PastGrant, action: EmailAction | None) -> None:
        """Give grants oldest first, each with its email unless that is gone."""
        result = self.result if past.requested_at >= self._since else Result()
        people: Sequence[int] = ()
        if self._policy.reads_counts:
            people = past.people[:] or (people_of(recipients(action)) if action else ())
        effect: Effect = "review"
        if past.supersedes:
            effect = "deny" if past.supersedes in self._never_edited else "review"
        elif action is None:
            result.unjudged += 1
            if objection(past):
                result.unjudged_objections.append(past.id)
        elif past.suppressed:
            result.deny += 1
        else:
            effect = self._judge(past, action, self._mailings.counts(past, people), result)
        if effect != "review" and past.decision == pb.DECISION_EDITED:
            self._never_edited.add(past.id)
        if people and effect != "deny":
            self._mailings.add(past, people, allowed=effect == "allow")

    def _judge(self, past: pb.PastGrant, action: EmailAction, counts: dict[int, Counts], result: Result) -> Effect:
        findings = self._policy.findings(action, past.flags, counts)
        verdict = self._policy.verdict_on(findings)
        for finding in findings:
            if finding.erred:
                _count(result.errors, finding.rule.name)
        willing = () if past.needs_person else verdict.allowed_by
        allowed_by = next((rule for rule, budget in willing if self._spend(past, rule, budget)), "")
        if rule := verdict.denied_by or allowed_by or verdict.reviewed_by:
            _count(result.rules, rule)

        if verdict.denied_by:
            result.deny += 1
            if past.decision == pb.DECISION_APPROVED and not past.stopped:
                result.wrongly_denied.append(past.id)
            return "deny"
        if allowed_by:
            result.allow += 1
            result.reviews_spared += past.decision not in _BY_THE_GATE
            if objection(past):
                result.wrongly_allowed.append(past.id)
            return "allow"
        result.review += 1
        result.reviews_added += past.decision in _BY_THE_GATE
        result.over_budget += bool(willing)
        if willing and objection(past):
            result.held_only_by_budget.append(past.id)
        return "review"

    def _spend(self, past: pb.PastGrant, rule: str, budget: int) -> bool:
        allowance.keep_last_hour(counter := self._budgets[past.tenant, rule], past.requested_at)
        return allowance.spend(counter, 1, budget, past.requested_at)


def _count(counts: dict[str, int], name: str) -> None:
    counts[name] = counts.get(name, 0) + 1
