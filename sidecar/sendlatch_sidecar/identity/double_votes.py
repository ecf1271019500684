"""Finds a set-up in which one person could meet a quorum alone: once by a token or Slack, and once by sign-on."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sendlatch.errors import Invalid
from sendlatch_sidecar.config.schema import PrincipalConfig
from sendlatch_sidecar.config.sso import Access, Sso
from sendlatch_sidecar.core.principal import EVERY_ACTOR, Role
from sendlatch_sidecar.identity.overlap import overlap
from sendlatch_sidecar.identity.rights import Holders, references
from sendlatch_sidecar.policy import Policy

_MAX_NAMED = 10


class Clash(NamedTuple):
    """A reviewer who is tied to no subject, and access by sign-on to some of the same emails."""

    entry: PrincipalConfig
    access: Access


def clashes(entries: Sequence[PrincipalConfig], sso: Sso | None, policy: Policy) -> list[Clash]:
    return list(_overlaps(entries, sso.access)) if sso and _quorum_rule(policy) else []


def explained(found: Sequence[Clash], policy: Policy) -> str:
    names = list(dict.fromkeys(clash.entry.name for clash in found))
    listed = ", ".join(names[:_MAX_NAMED]) + (f" and {len(names) - _MAX_NAMED} more" if names[_MAX_NAMED:] else "")
    return (
        f"One person could approve twice. The rule {_quorum_rule(policy)} asks for more than one approval, and "
        f"[sso] access lets people review the same emails as these [[principals]], who may be the same people: "
        f'{listed}. On each of those entries, put subject = "…", which that person finds on the page /me after '
        "signing on. Or take away the entry's tokens (`sendlatch token remove NAME`) and its slack."
    )


def refuse_double_votes(entries: Sequence[PrincipalConfig], sso: Sso | None, policy: Policy) -> None:
    if found := clashes(entries, sso, policy):
        raise Invalid(explained(found, policy))


def without_new(
    found: Sequence[Clash], holders: Holders, sso: Sso, holders_before: Holders, sso_before: Sso | None
) -> tuple[Holders, Sso]:
    """What a reloaded file gives, less the credentials and access in a clash that were not in force before.

    The rest holds, so that taking a right away always works. So does the policy: the last one asked for less.
    """
    credentials = {one for clash in found for one in references(clash.entry)} - holders_before.keys()
    had = {_access_key(entry) for entry in sso_before.access} if sso_before else set()
    refused = [clash.access for clash in found if _access_key(clash.access) not in had]
    kept = {credential: who for credential, who in holders.items() if credential not in credentials}
    return kept, sso.with_only(entry for entry in sso.access if entry not in refused)


def _access_key(entry: Access) -> tuple[str, str, str]:
    """An entry with other tenants or actors is not new, since it may be an old one that was narrowed."""
    return entry.claim, entry.value, entry.role


def _quorum_rule(policy: Policy) -> str | None:
    return next((rule.name for rule in policy.rules if rule.quorum > 1 and rule.effect != "deny"), None)


def _overlaps(entries: Sequence[PrincipalConfig], access: Sequence[Access]) -> Iterator[Clash]:
    for entry in entries:
        if Role.REVIEWER not in entry.roles or entry.subject or not (entry.tokens or entry.slack):
            continue
        for given in access:
            reviews_there = given.role == "reviewer" and not set(entry.tenants).isdisjoint(given.tenants)
            if reviews_there and overlap(entry.actors or EVERY_ACTOR, given.actors):
                yield Clash(entry, given)
