"""The policies that the sidecars on one store have for a tenant, taken together. The strictest holds."""

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping, Sequence

from sendlatch.v1.action_pb2 import EmailAction
from sendlatch_sidecar.core.commands import NO_POLICY, UNSETTLED, Counting, Verdict
from sendlatch_sidecar.core.frequency import Counts
from sendlatch_sidecar.policy.rules import Policy
from sendlatch_sidecar.screening.reading import Reading


class Policies:
    def __init__(
        self, own: Policy, others: Sequence[Policy] = (), may_allow: bool = True, quiet: Collection[str] = ()
    ) -> None:
        """The sidecars with the `quiet` digests may have crashed, so their deny rules hold emails and end none."""
        self.quiet = frozenset(policy.digest for policy in others).intersection(quiet)
        self._all, self._may_allow = [own, *others], may_allow
        digests = sorted({policy.digest or NO_POLICY for policy in self._all})
        #: The same at every sidecar that has these policies in force.
        self.name = digests[0] if len(digests) == 1 else hashlib.sha256(" ".join(digests).encode()).hexdigest()
        self._has_rules = any(policy.rules for policy in self._all)
        self.reads_flags = any(policy.reads_flags for policy in self._all)
        caps = sorted({(rule.when, rule.effect, rule.quorum) for policy in self._all for rule in policy.caps})
        self.reads_counts = bool(caps)
        self._caps = int.from_bytes(hashlib.blake2s(json.dumps(caps).encode(), digest_size=8).digest())

    def verdict(self, action: EmailAction, flags: Iterable[str], reading: Reading | None = None) -> Verdict:
        if not self._has_rules:
            return Verdict(self._all[0].digest, judged_by=self.name)
        kinds = list(flags)
        verdicts = [policy.verdict(action, kinds, reading) for policy in self._all]
        if not self.reads_counts:
            return self._strictest(verdicts)

        def judge(counts: Mapping[int, Counts]) -> Verdict:
            return self._strictest([one.counting.judge(counts) if one.counting else one for one in verdicts])

        people = next(one.counting.people for one in verdicts if one.counting)
        return self._strictest(verdicts)._replace(counting=Counting(people, judge, self._caps))

    def _strictest(self, verdicts: Sequence[Verdict]) -> Verdict:
        denials = [verdict for verdict in verdicts if verdict.denied_by]
        if final := [verdict for verdict in denials if verdict.policy not in self.quiet]:
            return min(final, key=lambda verdict: verdict.unsure)._replace(judged_by=self.name)
        own = verdicts[0]
        allowed_by: tuple[tuple[str, int], ...] = ()
        if self._may_allow and not denials and all(verdict.allowed_by for verdict in verdicts):
            cap = min(sum(budget for _, budget in verdict.allowed_by) for verdict in verdicts)
            allowed_by = tuple((rule, min(budget, cap)) for rule, budget in own.allowed_by)
        strictest = max(verdicts, key=lambda verdict: (verdict.quorum, bool(verdict.reviewed_by)))
        return Verdict(
            own.policy,
            allowed_by=allowed_by,
            reviewed_by=strictest.reviewed_by,
            quorum=strictest.quorum,
            lifetime=min((verdict.lifetime for verdict in verdicts if verdict.lifetime), default=0),
            undo=max(verdict.undo for verdict in verdicts),
            judged_by=UNSETTLED if denials else self.name,
            unsure=bool(denials),
            reviews=frozenset(rule for verdict in verdicts for rule in verdict.reviews),
        )
