"""Which names are one person's, by the entries that give a subject or a Slack user. core/votes.py counts by them."""

from collections.abc import Container, Iterable, Mapping, Sequence

from sendlatch_sidecar.config.schema import PrincipalConfig
from sendlatch_sidecar.core.principal import Role
from sendlatch_sidecar.core.votes import Ties
from sendlatch_sidecar.identity.credentials import SlackUser
from sendlatch_sidecar.identity.people import People

#: By tenant, the names of each person who has several.
Tied = Mapping[str, Sequence[Sequence[str]]]


def tied_by(
    entries: Iterable[PrincipalConfig], people: People | None, confirmed: Container[str]
) -> dict[str, list[list[str]]]:
    """An alias says that the provider lists the person, so an entry has it only if it is `confirmed`."""
    found: dict[str, list[list[str]]] = {}
    for entry in entries:
        others = [SlackUser(entry.slack).reference] if entry.slack else []
        if people and entry.subject:
            name, alias = people.names(entry.subject)
            others += [name, alias] if alias in confirmed else [name]
        for tenant in entry.tenants if others and Role.REVIEWER in entry.roles else ():
            found.setdefault(tenant, []).append([entry.name, *others])
    return found


def ties_in(tenant: str, sidecars: Iterable[Tied]) -> Ties:
    """Names are one person's if any sidecar says so, or any chain of them does."""
    ties: dict[str, frozenset[str]] = {}
    for names in (names for tied in sidecars for names in tied.get(tenant, ())):
        person = frozenset(names).union(*(ties.get(name, ()) for name in names))
        ties |= dict.fromkeys(person, person)
    return ties
