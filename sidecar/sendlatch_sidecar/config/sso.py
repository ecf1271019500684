"""The [sso] table: an OpenID Connect provider, and what its claims give access to."""

import json
from collections.abc import Iterable
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, field_validator, model_validator

from sendlatch._wire.connection import is_in_the_clear
from sendlatch_sidecar.config.fields import ActorPattern, File, Name, OneOrMore, matching
from sendlatch_sidecar.core.principal import EVERY_ACTOR, Right, Role
from sendlatch_sidecar.core.spans import DAY, HOUR
from sendlatch_sidecar.core.terms import LongSpan, Section

#: As OpenID Connect has it. A space at either end is taken for a slip in pasting.
SUBJECT = r"[!-~](?:[ -~]{0,253}[!-~])?"
Subject = Annotated[
    str, matching(f"(?!sso:[0-9a-f]{{12}}$){SUBJECT}", "what the page /me shows that person as Subject")
]
Text = Annotated[str, matching(r"\S(?:.*\S)?", "one line of text, with no space at either end")]

# People can choose these, or can be given one that was someone else's.
_NOT_PROOF = {"name", "given_name", "family_name", "nickname", "preferred_username", "unique_name", "upn"}
_DISCOVERY = "/.well-known/openid-configuration"
_SHARED_ENTRA_ISSUERS = {"common", "organizations", "consumers"}


def _one_value(value: object) -> object:
    if isinstance(value, list):
        raise ValueError("must be one value. Write an entry for each")
    return json.dumps(value) if isinstance(value, int) else value


class Access(Section):
    claim: Text
    value: Annotated[Text, BeforeValidator(_one_value)]
    role: Literal["reviewer", "viewer"]
    tenants: Annotated[list[Name], OneOrMore, Field(min_length=1)] = Field(default=["default"])
    actors: Annotated[list[ActorPattern], OneOrMore, Field(min_length=1)] = Field(default=[*EVERY_ACTOR])

    @model_validator(mode="after")
    def _proves_something(self) -> Self:
        if self.claim in _NOT_PROOF:
            raise ValueError(f"{self.claim} can change hands, so it gives no access. Use groups, roles, email or sub")
        if self.claim == "email_verified":
            raise ValueError(
                "email_verified would let in anyone with an account. An entry for email requires it anyway"
            )
        if self.claim in ("email", "hd") and ("*" in self.value or self.value.startswith("@")):
            raise ValueError("value is matched whole, with no wildcard. For a domain use a group, or Google's claim hd")
        if self.value.endswith("*"):
            raise ValueError("value is matched whole, with no wildcard. Write an entry for each value")
        return self

    def right(self) -> Right:
        return Right(Role(self.role), tuple(dict.fromkeys(self.tenants)), tuple(self.actors))


class Sso(Section):
    issuer: Annotated[str, matching(r"https?://[\w.:\[\]-]+(?:/[\w.~%/:@+-]*)?", "an https:// URL with no query")]
    client_id: Text
    client_secret_file: File
    access: Annotated[list[Access], BeforeValidator(lambda one: [one] if isinstance(one, dict) else one)] = Field([])
    #: By default: email, profile, and groups if `access` uses that claim and the provider offers the scope.
    scopes: (
        Annotated[
            list[Annotated[str, matching(r"[!#-\[\]-~]+", "one scope, with no spaces or quotes")]],
            BeforeValidator(lambda scopes: scopes.replace(",", " ").split() if isinstance(scopes, str) else scopes),
        ]
        | None
    ) = None
    session: LongSpan = 4 * HOUR

    @field_validator("issuer")
    @classmethod
    def _is_an_issuer(cls, issuer: str) -> str:
        issuer = issuer.rstrip("/")
        url = urlsplit(issuer)
        if is_in_the_clear(issuer):
            raise ValueError("must be https://, unless it is on loopback")
        if issuer.endswith(_DISCOVERY):
            raise ValueError(f"must be given without {_DISCOVERY}")
        if url.hostname == "login.microsoftonline.com" and _SHARED_ENTRA_ISSUERS.intersection(url.path.split("/")):
            raise ValueError("must be your own directory's: https://login.microsoftonline.com/TENANT_ID/v2.0")
        return issuer

    @field_validator("session")
    @classmethod
    def _is_short(cls, session: int) -> int:
        if session > 7 * DAY:
            raise ValueError("may be 7 days at most, since someone who has left keeps their access until it ends")
        return session

    def with_only(self, access: Iterable[Access]) -> Self:
        return self.model_copy(update={"access": list(access)})

    @property
    def claims(self) -> list[str]:
        """Those that can give access."""
        return sorted({entry.claim for entry in self.access})

    @property
    def discovery_url(self) -> str:
        return self.issuer + _DISCOVERY
