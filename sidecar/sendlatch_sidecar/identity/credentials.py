"""What a caller can present, and what it proves."""

from dataclasses import dataclass, field
from typing import NamedTuple

from sendlatch_sidecar.core.principal import Principal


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


Credential = Token | SlackUser | Proof


class Identity(NamedTuple):
    principal: Principal
    proof: Proof
