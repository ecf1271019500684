"""Works out reviewers' scopes from what each sidecar of a fleet says of them.

A narrowing is kept among the removals, under a name of its own, so that a fleet shares and forgets both in one way.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from sendlatch_sidecar.core.commands import InForce
from sendlatch_sidecar.core.principal import EVERY_ACTOR, Actors, is_access, joined
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.scopes import Narrowing, Scopes

#: The actors of some reviewers, by tenant and then by name.
Reviewed = Mapping[str, Mapping[str, Sequence[str]]]

_APART = "\t"


def limited(reviewed: Reviewed) -> dict[str, dict[str, list[str]]]:
    """Without those who have every actor."""
    found = {
        tenant: {name: list(actors) for name, actors in names.items() if tuple(actors) != EVERY_ACTOR}
        for tenant, names in reviewed.items()
    }
    return {tenant: names for tenant, names in found.items() if names}


def with_unlimited(reviewers: Mapping[str, Iterable[str]], limits: Reviewed) -> Reviewed:
    """The reverse of `limited`."""
    return {
        tenant: {name: limits.get(tenant, {}).get(name, EVERY_ACTOR) for name in names}
        for tenant, names in reviewers.items()
    }


def narrowings(before: Reviewed, now: Reviewed) -> Iterator[tuple[str, str]]:
    """The tenant, and the name for its removals, of each reviewer who may have lost an actor."""
    for tenant, names in limited(now).items():
        for name, kept in names.items():
            if had := sorted(set(before.get(tenant, {}).get(name, ())) - set(kept)):
                yield tenant, _APART.join([name, " ".join(had), " ".join(kept)])


def scopes(
    tenant: str, running: Sequence[Reviewed], absent: Sequence[Reviewed], removed_at: Mapping[str, int]
) -> Scopes:
    narrowed: dict[str, list[Narrowing]] = {}
    for removal, at in removed_at.items():
        name, *had_and_kept = removal.split(_APART)
        if had_and_kept:
            narrowed.setdefault(name, []).append(Narrowing(at, *(tuple(part.split()) for part in had_and_kept)))
    return Scopes(_anywhere(tenant, running), _anywhere(tenant, [*running, *absent]), narrowed)


def reviewers_lacking(record: Record, in_force: InForce) -> int:
    """How far the quorum is above the number who may decide for the actor. Zero if that cannot be known."""
    if in_force.reviewers is None:
        return 0
    lacking = record.quorum
    for name in in_force.reviewers | in_force.in_doubt:
        if in_force.scopes.may_have(name, record.actor):
            lacking -= 1
            if lacking <= 0 or is_access(name):
                return 0
    return lacking


def _anywhere(tenant: str, sidecars: Sequence[Reviewed]) -> dict[str, Actors]:
    said: dict[str, list[Actors]] = {}
    for reviewed in sidecars:
        for name, actors in reviewed.get(tenant, {}).items():
            said.setdefault(name, []).append(tuple(actors))
    return {name: joined(several) for name, several in said.items() if EVERY_ACTOR not in several}
