"""Who is calling, which grants exist as far as they may know, and which of those they may decide."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from fnmatch import translate
from functools import cached_property, lru_cache
from typing import NamedTuple

from sendlatch.errors import Forbidden, quoted
from sendlatch.grant import name_shown
from sendlatch_sidecar.core.record_pb2 import Record


class Role(StrEnum):
    AGENT = "agent"
    REVIEWER = "reviewer"
    VIEWER = "viewer"
    ADAPTER = "adapter"


#: The roles of people. Both may sign in and read what is within their reach, and only a reviewer may change it.
READERS = (Role.REVIEWER, Role.VIEWER)
#: Patterns for actors, with * and ? as wildcards.
Actors = tuple[str, ...]
EVERY_ACTOR: Actors = ("*",)
ACCESS = "access:"


@lru_cache(maxsize=4096)
def matcher(actors: Actors) -> Callable[[str], object]:
    """Gives something true for an actor that one of the patterns matches."""
    return re.compile("|".join(map(translate, actors)) or "(?!)").match


def joined(several: Iterable[Actors]) -> Actors:
    """The patterns that match what any of these do."""
    patterns = {pattern for actors in several for pattern in actors}
    return EVERY_ACTOR if any(set(pattern) == {"*"} for pattern in patterns) else tuple(sorted(patterns))


def is_access(reviewer: str) -> bool:
    """Whether this name stands for all who have some claim and value, by single sign-on."""
    return reviewer.startswith(ACCESS)


class Right(NamedTuple):
    """One role, over these actors of these tenants. It lends nothing to a principal's other rights."""

    role: Role
    tenants: tuple[str, ...]
    #: An agent's is its own name.
    actors: Actors = EVERY_ACTOR


class Person(NamedTuple):
    """Someone whom a sign-on provider vouches for."""

    issuer: str
    subject: str
    #: Untrusted, and not theirs alone.
    display_name: str
    #: Their principal's name, with the registration at the provider that it holds for. See core/votes.py.
    alias: str
    #: Each of their rights, with the name of the claim and value that gave it.
    access: tuple[tuple[str, Right], ...]

    def access_to(self, record: Record) -> list[str]:
        """What makes them a reviewer of this grant."""
        deciding = (name for name, right in self.access if Principal(name, (right,)).reaches(record, Role.REVIEWER))
        return list(dict.fromkeys(deciding))


@dataclass(frozen=True)
class Principal:
    name: str
    rights: tuple[Right, ...]
    #: True only for the sidecar's own mailer. No configuration can set it.
    mailer: bool = False
    person: Person | None = None
    #: Those of any of its rights. That it has a role and a tenant does not say that it has the role there.
    tenants: tuple[str, ...] = field(init=False, repr=False, compare=False)
    roles: frozenset[Role] = field(init=False, repr=False, compare=False)
    _by_tenant: dict[str, list[tuple[Role, Callable[[str], object]]]] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        by_tenant: dict[str, list[tuple[Role, Callable[[str], object]]]] = {}
        for right in self.rights:
            for tenant in right.tenants if right.actors else ():
                by_tenant.setdefault(tenant, []).append((right.role, matcher(right.actors)))
        object.__setattr__(self, "_by_tenant", by_tenant)
        object.__setattr__(self, "tenants", tuple(by_tenant))
        object.__setattr__(self, "roles", frozenset(right.role for right in self.rights))

    @property
    def label(self) -> str:
        """What people are shown. Compare names, and never this."""
        return name_shown(self.name, self.person.display_name if self.person else "")

    def require(self, *roles: Role) -> None:
        """That it has one of these roles somewhere. Each grant is then checked on its own."""
        if not self.roles.isdisjoint(roles):
            return
        if self.roles == {Role.VIEWER}:
            raise Forbidden(
                f"{self.label} is a viewer, who can read but change nothing. This needs the role {' or '.join(roles)}."
            )
        raise Forbidden(
            f"This needs the role {' or '.join(roles)}, and the token is for {self.name} "
            f"({', '.join(sorted(self.roles))})."
        )

    def reaches(self, record: Record, *roles: Role) -> bool:
        """Whether the grant is this principal's business, in one of these roles or else in any."""
        if self.mailer and not record.send:
            return False
        return self._covers(record.tenant, record.actor, roles)

    def may_read(self, tenant: str, actor: str) -> bool:
        return self._covers(tenant, actor, READERS)

    def may_decide(self, tenant: str, actor: str) -> bool:
        return self._covers(tenant, actor, (Role.REVIEWER,))

    def sees_all(self, tenant: str, *roles: Role) -> bool:
        """Whether it reaches every actor of the tenant, in one of these roles or else as a reviewer or viewer."""
        return self.actors_in(tenant, *(roles or READERS)) == EVERY_ACTOR

    def require_decider(self, tenant: str, actor: str) -> None:
        """For an actor that the caller has named or been shown, so that the refusal gives nothing away."""
        if not self.may_decide(tenant, actor):
            self.require(Role.REVIEWER)
            reviewed = ", ".join(self.actors_in(tenant, Role.REVIEWER))
            has = f"reviews only {reviewed} there" if reviewed else "is not a reviewer there"
            raise Forbidden(f"{self.label} cannot decide for the actor {quoted(actor)} of tenant {tenant}, and {has}.")

    def require_all(self, tenant: str, doing: str, *roles: Role) -> None:
        """For what concerns the whole tenant. `doing` starts a sentence, as in "A checkpoint"."""
        self.require(*(roles or READERS))
        if not self.sees_all(tenant, *roles):
            held = ", ".join(self.actors_in(tenant, *(roles or READERS)))
            has = f"is limited to {held}" if held else "does not have that role there"
            needed = " or ".join(roles or READERS)
            raise Forbidden(f"{doing} needs a {needed} of every actor in tenant {tenant}, and {self.label} {has}.")

    def limits(self, *roles: Role) -> dict[str, Actors]:
        """The tenants of which it reaches only some actors, in one of these roles or else in any."""
        reached = {tenant: self.actors_in(tenant, *roles) for tenant in self.tenants}
        return {tenant: actors for tenant, actors in reached.items() if actors not in ((), EVERY_ACTOR)}

    def actors_in(self, tenant: str, *roles: Role) -> Actors:
        """The actors that it reaches there, in one of these roles or else in any. Empty if there are none."""
        held = (right for right in self.rights if tenant in right.tenants and (not roles or right.role in roles))
        return joined(right.actors for right in held)

    def only_as(self, *roles: Role) -> "Principal":
        """The same caller without its rights in other roles."""
        return replace(self, rights=tuple(right for right in self.rights if right.role in roles))

    @cached_property
    def only_tenant(self) -> str:
        return self.tenants[0] if len(self.tenants) == 1 else ""

    @cached_property
    def only_actor(self) -> str:
        """The one actor that an adapter is bound to, if there is just one."""
        bound = [actor for right in self.rights if right.role is Role.ADAPTER for actor in right.actors]
        one = bound[0] if len(bound) == 1 else ""
        return "" if "*" in one or "?" in one else one

    def _covers(self, tenant: str, actor: str, roles: tuple[Role, ...]) -> bool:
        for role, matches in self._by_tenant.get(tenant, ()):  # noqa: SIM110 - twice as fast as `any`
            if (not roles or role in roles) and matches(actor):
                return True
        return False


# A colon cannot occur in a configured name.
SYSTEM = Principal("sendlatch:gate", ())
