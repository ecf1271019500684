"""Which actors a tenant's reviewers decide for. A vote counts only while its reviewer has the grant's actor."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from sendlatch_sidecar.core.principal import Actors, matcher


class Narrowing(NamedTuple):
    at: int
    #: The actors that one sidecar gave the reviewer until then, and those that it left them with.
    had: Actors
    kept: Actors

    def took(self, actor: str) -> bool:
        return bool(matcher(self.had)(actor)) and not matcher(self.kept)(actor)


class Scopes(NamedTuple):
    """Each is by reviewer, and leaves out those whom nothing limits."""

    #: What a reviewer has at any running sidecar.
    actors: Mapping[str, Actors] = MappingProxyType({})
    #: The same, with what they had at a sidecar that may be restarting.
    recent: Mapping[str, Actors] = MappingProxyType({})
    #: At any sidecar. As with a removal, giving an actor back does not give back the votes.
    narrowings: Mapping[str, Sequence[Narrowing]] = MappingProxyType({})

    def has(self, reviewer: str, actor: str) -> bool:
        return reviewer not in self.actors or bool(matcher(self.actors[reviewer])(actor))

    def may_have(self, reviewer: str, actor: str) -> bool:
        return reviewer not in self.recent or bool(matcher(self.recent[reviewer])(actor))

    def lost_since(self, reviewer: str, voted_at: int, actor: str) -> bool:
        if reviewer not in self.narrowings:
            return False
        return any(voted_at <= one.at and one.took(actor) for one in self.narrowings[reviewer])
