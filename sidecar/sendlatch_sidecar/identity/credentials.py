"""What a caller can present, and what it proves."""

import re
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sendlatch_sidecar.core.principal import Principal, Right, matcher
from sendlatch_sidecar.screening.validation import NAME


@dataclass(slots=True)
class Token:
    """A bearer token as a caller gave it. Empty if they gave none."""

    secret: str = field(repr=False)


@dataclass(slots=True)
class LoginLink:
    """The code in a single-use link to the review page."""

    secret: str = field(repr=False)
    #: Random for each opening of the link. A repeat of one attempt, as by a double tap, is not a second use.
    attempt: str = field(default="", repr=False)


@dataclass(slots=True)
class SignOnCode:
    """What a browser brings back from the sign-on provider, with the secret of the attempt that it left with."""

    code: str = field(repr=False)
    attempt: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class SlackUser:
    """Someone who has pressed a button in Slack. Slack vouches for that, over a connection that the sidecar opened."""

    #: TEAM_ID/USER_ID.
    name: str

    @property
    def reference(self) -> str:
        return f"slack:{self.name}"


@dataclass(frozen=True, slots=True)
class Proof:
    """Stands for a credential that has been checked, and is good for as long as that credential is.

    It is no secret and never comes from a caller. Only the directory knows what its `reference` means.
    """

    reference: str


@dataclass(frozen=True, slots=True)
class Focused:
    """A credential that keeps to one tenant or to some actors, for a list. It only ever takes rights away."""

    credential: "Credential"
    tenant: str = ""
    actors: tuple[str, ...] = ()

    def narrow(self, principal: Principal) -> Principal:
        return replace(principal, rights=tuple(map(self._part_of, principal.rights)))

    def _part_of(self, right: Right) -> Right:
        tenants = tuple(tenant for tenant in right.tenants if self.tenant in ("", tenant))
        # A wildcard in a name would match more than the right that matches the name.
        names = tuple(name for name in self.actors if re.fullmatch(NAME, name) and matcher(right.actors)(name))
        return Right(right.role, tenants, names if self.actors else right.actors)


Credential = Token | SlackUser | Proof | Focused


class Identity(NamedTuple):
    principal: Principal
    proof: Proof
