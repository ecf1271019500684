"""Who and what has a say over a tenant's grants now: this sidecar's policy and reviewers, and its fleet's."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from sendlatch.v1.action_pb2 import EmailAction
from sendlatch_sidecar.config.reloading import Reloading
from sendlatch_sidecar.config.schema import Config
from sendlatch_sidecar.core.commands import InForce, Verdict
from sendlatch_sidecar.core.principal import is_access
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.gate import content, narrowing
from sendlatch_sidecar.gate.routing import Router
from sendlatch_sidecar.identity.directory import Directory
from sendlatch_sidecar.identity.ties import Tied, ties_in
from sendlatch_sidecar.policy import Policy
from sendlatch_sidecar.policy.strictest import Policies
from sendlatch_sidecar.store.interface import Store

# How long a reviewer may be missing from a file that is being saved.
_SAVING_SECONDS = 3


class Fleet(NamedTuple):
    """What the other sidecars on the store have in force, by tenant."""

    policies: Mapping[str, Sequence[Policy]]
    reviewers: Mapping[str, set[str]]
    #: The reviewers of sidecars that have stopped, and may be about to start again.
    absent: Mapping[str, set[str]]
    #: When each former reviewer was removed, at any sidecar.
    removed_at: Mapping[str, Mapping[str, int]]
    #: A reviewer who voted before this time had been made known by then.
    complete_at: int
    #: The mailboxes that they send through, with those of a sidecar that may be restarting.
    mailboxes: Mapping[str, set[str]]
    #: Reviewers who are missing from a running sidecar's file, and not yet known to have been removed.
    missing: Mapping[str, set[str]]
    #: The digests of those of `policies` whose sidecars have gone quiet, and may have crashed.
    quiet: frozenset[str]
    #: The actors that reviewers have at each running sidecar, and at each of those that `absent` is for.
    reviewed: Sequence[narrowing.Reviewed] = ()
    reviewed_by_absent: Sequence[narrowing.Reviewed] = ()
    #: Which names each of those sidecars takes to be one person's.
    tied: Sequence[Tied] = ()


class Terms(NamedTuple):
    """What holds for one tenant at one moment."""

    policies: Policies
    in_force: InForce

    def judge(self, store: Store, record: Record, email: bytes = b"") -> Verdict:
        """Blocks to ask the policies about a grant's email, which it reads unless it is given."""
        action = EmailAction.FromString(email or content.load(store, record))
        return self.policies.verdict(action, (flag.kind for flag in record.flags))


class Authority:
    """Used on the event loop only."""

    def __init__(self, config: Config, policy: Reloading[Policy], directory: Directory, now: Callable[[], int]) -> None:
        self.policy, self.directory, self._now = policy, directory, now
        self._config = config
        self.reviewers, self._reviewed = directory.reviewers(), directory.reviewed()
        # It keeps a reviewer who has vanished from the file, and may come back with fewer actors.
        self._last_reviewed = {tenant: dict(names) for tenant, names in self._reviewed.items()}
        #: Those whom this sidecar has seen removed, and when, by tenant.
        self.removed_at: dict[str, dict[str, int]] = {}
        # Those who have vanished from the file, by tenant and name: when by the store, and by the monotonic clock.
        self._missing: dict[tuple[str, str], tuple[int, float]] = {}
        self._fleet = Fleet({}, {}, {}, {}, 0, {}, {}, frozenset())
        self._terms: dict[str, Terms] = {}
        #: Called when this sidecar's own policy or principals have changed.
        self.listeners: list[Callable[[], None]] = []
        policy.listeners.append(self._changed)
        directory.listeners.append(self._changed)

    def over(self, tenant: str) -> Terms:
        if tenant not in self._terms:
            self._terms[tenant] = self._work_out(tenant)
        return self._terms[tenant]

    def learn(self, fleet: Fleet) -> None:
        self._fleet, self._terms = fleet, {}

    def own_reviewers(self) -> dict[str, set[str]]:
        """By tenant, with those who are missing and not yet known to have been removed."""
        found = {tenant: set(names) for tenant, names in self.reviewers.items()}
        for (tenant, name), (at, since) in list(self._missing.items()):
            if not self.directory.is_whole:
                self._missing[tenant, name] = at, time.monotonic()
            if not self.directory.is_whole or time.monotonic() - since < _SAVING_SECONDS:
                found.setdefault(tenant, set()).add(name)
            else:
                self._remove(tenant, name, at)
        return found

    def own_limits(self) -> dict[str, dict[str, list[str]]]:
        """The actors of those reviewers who are limited to some, by tenant and name."""
        return narrowing.limited(self._last_reviewed)

    def own_mailboxes(self) -> dict[str, list[str]]:
        """Those that this sidecar sends through, by tenant."""
        labels = {name: [mail.label for mail in one.mail if mail.url] for name, one in self._config.tenants.items()}
        return {tenant: found for tenant, found in labels.items() if found}

    def own_missing(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for tenant, name in sorted(self._missing):
            found.setdefault(tenant, []).append(name)
        return found

    def note_removals(self, before: Mapping[str, Iterable[str]], settled: bool) -> None:
        """Takes whoever was a reviewer, and is none here now, as removed if `settled` or if the file says so."""
        for tenant, names in before.items():
            for name in set(names) - self.reviewers.get(tenant, set()):
                if settled or self.directory.names(name):
                    self._remove(tenant, name, self._now())

    def note_narrowings(self, before: narrowing.Reviewed) -> None:
        for tenant, name in narrowing.narrowings(before, self._reviewed):
            self._remove(tenant, name, self._now())

    def _remove(self, tenant: str, name: str, at: int) -> None:
        self.removed_at.setdefault(tenant, {})[name] = at
        self._missing.pop((tenant, name), None)
        self._terms = {}

    def _changed(self) -> None:
        before, self.reviewers = self.reviewers, self.directory.reviewers()
        vanished = {(tenant, name): (self._now(), time.monotonic()) for tenant in before for name in before[tenant]}
        self._missing = {
            (tenant, name): since
            for (tenant, name), since in (vanished | self._missing).items()
            if name not in self.reviewers.get(tenant, ())
        }
        self.note_removals(before, settled=False)
        self._reviewed = self.directory.reviewed()
        self.note_narrowings(self._last_reviewed)
        for tenant, names in self._reviewed.items():
            self._last_reviewed.setdefault(tenant, {}).update(names)
        self._terms = {}
        for listener in self.listeners:
            listener()

    def _work_out(self, tenant: str) -> Terms:
        fleet = self._fleet
        may_allow = self.policy.problem is None
        policies = Policies(self.policy.current, fleet.policies.get(tenant, ()), may_allow, fleet.quiet)
        named = [source[tenant] for source in (self.reviewers, fleet.reviewers) if tenant in source]
        removed_at = {**fleet.removed_at.get(tenant, {}), **self.removed_at.get(tenant, {})}
        reviewers = frozenset[str]().union(*named) if named else None
        has_sign_on, absent = self.directory.people is not None, fleet.absent.get(tenant, set()) - (reviewers or set())
        # If no running sidecar knows the tenant's reviewers, only [sso] can speak against those of a stopped one.
        if reviewers is None:
            absent = {name for name in absent if has_sign_on and is_access(name)}
        in_doubt = frozenset(absent).union(fleet.missing.get(tenant, ()), self.own_missing().get(tenant, ()))
        router = Router(self._config.tenant(tenant), frozenset(fleet.mailboxes.get(tenant, ())))
        scopes = narrowing.scopes(tenant, [self._reviewed, *fleet.reviewed], fleet.reviewed_by_absent, removed_at)
        in_force = InForce(policies.name, reviewers, in_doubt, fleet.complete_at, removed_at, may_allow, router, scopes)
        ties = ties_in(tenant, [self.directory.tied, *fleet.tied])
        return Terms(policies, in_force._replace(ties=ties, has_caps=policies.reads_counts, has_sign_on=has_sign_on))
