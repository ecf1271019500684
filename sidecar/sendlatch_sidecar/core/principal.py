"""Who is calling, and which grants exist as far as they may know."""

import re
from dataclasses import dataclass, field
from enum import StrEnum
from fnmatch import translate

from sendlatch.errors import Forbidden
from sendlatch_sidecar.core.record_pb2 import Record


class Role(StrEnum):
    AGENT = "agent"
    REVIEWER = "reviewer"
    ADAPTER = "adapter"


@dataclass(frozen=True)
class Principal:
    name: str
    tenants: tuple[str, ...]
    roles: frozenset[Role]
    #: The actors that an adapter is bound to, with * and ? as wildcards.
    actors: tuple[str, ...] = ()
    #: True only for the sidecar's own mailer. No configuration can set it.
    mailer: bool = False
    _bound: re.Pattern[str] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_bound", re.compile("|".join(map(translate, self.actors)) or "(?!)"))

    def require(self, *roles: Role) -> None:
        if self.roles.isdisjoint(roles):
            raise Forbidden(
                f"This needs the role {' or '.join(roles)}, and the token is for {self.name} "
                f"({', '.join(sorted(self.roles))})."
            )

    def reaches(self, record: Record, *roles: Role) -> bool:
        """Whether the grant is this principal's business, in one of these roles or else in any."""
        if record.tenant not in self.tenants or (self.mailer and not record.send):
            return False
        held = self.roles.intersection(roles) if roles else self.roles
        return (
            (Role.ADAPTER in held and self._bound.match(record.actor) is not None)
            or (Role.AGENT in held and record.actor == self.name)
            or Role.REVIEWER in held
        )

    @property
    def actor_patterns(self) -> tuple[str, ...]:
        """The actors within reach, for a store to narrow a search by. Empty means all."""
        if Role.REVIEWER in self.roles:
            return ()
        return (*self.actors, self.name) if Role.AGENT in self.roles else self.actors

    @property
    def only_tenant(self) -> str:
        return self.tenants[0] if len(self.tenants) == 1 else ""

    @property
    def only_actor(self) -> str:
        """The one actor that an adapter is bound to, if there is just one."""
        one = self.actors[0] if len(self.actors) == 1 else ""
        return "" if "*" in one or "?" in one else one


# A colon cannot occur in a configured name.
SYSTEM = Principal("sendlatch:gate", (), frozenset())
