"""A policy file, and its verdict on an email. Deny beats review and review beats allow, in any order."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

from pydantic import Field

from sendlatch._message.addresses import recipients
from sendlatch.errors import Invalid
from sendlatch.v1.action_pb2 import EmailAction
from sendlatch_sidecar.config import tomlfile
from sendlatch_sidecar.config.reloading import Reloading
from sendlatch_sidecar.core.commands import Counting, Verdict
from sendlatch_sidecar.core.frequency import Counts, people_of
from sendlatch_sidecar.core.terms import Count, Section, Span
from sendlatch_sidecar.logs import log
from sendlatch_sidecar.screening.reading import Reading, read

if TYPE_CHECKING:
    from sendlatch_sidecar.policy.expressions import Evaluate

#: The error of a rule that depends on words or links that could not all be read.
UNREAD = "Part of the email is too long or malformed to read."
COUNTS = re.compile(r"\bsent_(?:day|week)\b")


class Rule(Section):
    name: Annotated[str, Field(min_length=1, max_length=128, pattern=r"^[^\p{Cc}]+$")]
    when: str
    effect: Literal["allow", "review", "deny"]
    #: Shown to the agent when the rule denies.
    reason: Annotated[str, Field(max_length=1000)] = ""
    quorum: Count = 1
    lifetime: Span | None = None
    undo: Span | None = None
    #: Emails an hour that an allow rule may pass for each tenant.
    budget: Count = 20


class _File(Section):
    rules: list[Rule] = Field([])


class Finding(NamedTuple):
    rule: Rule
    #: True, False, or the text of the error that the rule met.
    result: bool | str

    @property
    def applies(self) -> bool:
        """An error never allows: it counts as a match for the rules that hold an email back."""
        return self.result is True or (self.result is not False and self.rule.effect != "allow")

    @property
    def erred(self) -> bool:
        """Whether the fault lies with the rule. With an email that cannot be read whole, it lies with the email."""
        return self.result not in (True, False, UNREAD)


class Policy:
    def __init__(self, rules: Sequence[Rule] = (), text: str = "") -> None:
        """`text` is the file that the rules are from, if any."""
        self.text = text
        self.digest = text and hashlib.sha256(text.encode()).hexdigest()
        self.rules = sorted(rules, key=lambda rule: rule.name)
        self.reads_flags = any("flags" in rule.when for rule in rules)
        self.caps = [rule for rule in rules if COUNTS.search(rule.when)]
        self.reads_counts = bool(self.caps)
        self._evaluate: Evaluate | None = None
        if rules:
            from sendlatch_sidecar.policy.expressions import compile_all  # Loads the CEL engine.

            self._evaluate = compile_all({rule.name: rule.when for rule in self.rules})

    @classmethod
    def load(cls, path: Path | None) -> "Policy":
        return cls() if path is None else cls.parse(tomlfile.read_text(path), path)

    @classmethod
    def parse(cls, text: str, path: Path) -> "Policy":
        if not text.strip():
            # A file caught between being emptied and written must not lift every deny.
            raise Invalid(f"{path} is empty. For a policy with no rules, write: rules = []")
        rules = tomlfile.validated(_File, tomlfile.parse(path, text), path).rules
        for name, count in Counter(rule.name for rule in rules).items():
            if count > 1:
                raise Invalid(f"{path}: two rules are named {name}.")
        try:
            return cls(rules, text)
        except Invalid as error:
            raise Invalid(f"{path}: {error}") from None

    @classmethod
    def follow(cls, path: Path | None) -> "Reloading[Policy]":
        followed = Reloading("policy", path, lambda: cls.load(path))
        followed.on_loaded.append(lambda: log.info("policy reloaded", policy=followed.current.digest))
        return followed

    def findings(
        self, action: EmailAction, flags: Iterable[str], counts: Mapping[int, Counts] | None = None
    ) -> list[Finding]:
        return self._findings_for(action, flags, None)(counts or {})

    def verdict(
        self,
        action: EmailAction,
        flags: Iterable[str],
        reading: Reading | None = None,
        counts: Mapping[int, Counts] | None = None,
    ) -> Verdict:
        """Give the email's reading if you have it, to save making it again.

        `counts` are by `frequency.person`. Without them it is as if nobody had been mailed, and `counting` is set.
        """
        findings = self._findings_for(action, flags, reading)
        verdict = self.verdict_on(findings(counts or {}))
        if counts is not None or not self.reads_counts:
            return verdict
        counting = Counting(people_of(recipients(action)), lambda known: self.verdict_on(findings(known)))
        return verdict._replace(counting=counting)

    def _findings_for(
        self, action: EmailAction, flags: Iterable[str], reading: Reading | None
    ) -> Callable[[Mapping[int, Counts]], list[Finding]]:
        if self._evaluate is None:
            return lambda _: []
        results = self._evaluate(action, lambda: reading or read(action), list(flags))
        return lambda counts: list(map(Finding, self.rules, results(counts)))

    def verdict_on(self, findings: Iterable[Finding]) -> Verdict:
        applying = [finding for finding in findings if finding.applies]
        if denials := [finding for finding in applying if finding.rule.effect == "deny"]:
            rule, result = denial = min(denials, key=lambda finding: finding.erred)
            why = "It could not be evaluated." if denial.erred else UNREAD if result == UNREAD else rule.reason
            reason = f"The rule {rule.name} denies this email. {why}".strip()
            return Verdict(self.digest, rule.name, reason=reason, unsure=denial.erred)
        rules = [finding.rule for finding in applying]
        reviews = sorted((rule for rule in rules if rule.effect == "review"), key=lambda rule: -rule.quorum)
        return Verdict(
            self.digest,
            allowed_by=() if reviews else tuple((rule.name, rule.budget) for rule in rules),
            reviewed_by=reviews[0].name if reviews else "",
            quorum=max((rule.quorum for rule in rules), default=1),
            lifetime=min((rule.lifetime for rule in rules if rule.lifetime), default=0),
            undo=max((rule.undo or 0 for rule in rules), default=0),
            reviews=frozenset(rule.name for rule in reviews),
        )
