"""People who come by single sign-on: what they are called, and what today's [sso] gives them."""

import hashlib
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import orjson

from sendlatch.errors import Forbidden, Unauthenticated
from sendlatch_sidecar.config.sso import SUBJECT, Access, Sso
from sendlatch_sidecar.core.principal import Person, Principal, Right
from sendlatch_sidecar.core.spans import SECOND
from sendlatch_sidecar.core.votes import sign_on_alias
from sendlatch_sidecar.identity.credentials import Proof
from sendlatch_sidecar.screening.characters import visible_line

_PROOF = "sign-on:"
_MAX_NAME = 80


class _SignOn(NamedTuple):
    """What is kept of a sign-on. Of the claims, that is only which of the configured values they held."""

    subject: str
    display_name: str
    access: list[str]
    #: Seconds since the epoch.
    at: float


def is_sign_on(proof: Proof) -> bool:
    return proof.reference.startswith(_PROOF)


class People:
    """One version of [sso]. It never changes."""

    def __init__(self, sso: Sso) -> None:
        self.sso = sso
        # A provider may give one person another subject for each client, as Entra does.
        self._registration = _digest(sso.issuer, sso.client_id)
        rights: defaultdict[str, list[Right]] = defaultdict(list)
        for entry in sso.access:
            rights[self.name_of(entry)].append(entry.right())
        #: For each claim and value, all who have it. Votes stand or fall with these as they do with a reviewer.
        self.groups = {name: Principal(name, tuple(given)) for name, given in rights.items()}

    def name_of(self, entry: Access) -> str:
        return self._access_name(entry.claim, entry.value)

    def names(self, subject: str) -> tuple[str, str]:
        """The person's principal's name, and their alias."""
        name = f"sso:{_digest(self.sso.issuer, subject)}"
        return name, sign_on_alias(name, self._registration)

    def access_in(self, claims: Mapping[str, Any]) -> list[str]:
        wanted = {entry.claim for entry in self.sso.access}
        held = {self._access_name(claim, value) for claim in wanted for value in _values(claims, claim)}
        return sorted(held & self.groups.keys())

    def admit(self, claims: Mapping[str, Any]) -> Proof:
        """For the claims that the provider has just vouched for."""
        subject = claims.get("sub")
        if not isinstance(subject, str) or not re.fullmatch(SUBJECT, subject):
            raise Unauthenticated("The sign-on provider's answer was refused: it does not say who you are (sub).")
        sign_on = _SignOn(subject, _display_name(claims), self.access_in(claims), time.time())
        if not sign_on.access:
            raise Forbidden(
                f"You signed in as {sign_on.display_name}, who has no access here. {self._why_not(claims)} "
                f"Ask whoever runs sendlatch. Your subject is: {subject}"
            )
        return Proof(_PROOF + orjson.dumps(tuple(sign_on)).decode())

    def principal(self, proof: Proof) -> Principal | None:
        """None once the sign-on is too old, or nothing is left of the access that it had."""
        sign_on = _SignOn(*orjson.loads(proof.reference.removeprefix(_PROOF)))
        groups = (self.groups[name] for name in sign_on.access if name in self.groups)
        access = tuple((group.name, right) for group in groups for right in group.rights)
        if not access or (time.time() - sign_on.at) * SECOND >= self.sso.session:
            return None
        name, alias = self.names(sign_on.subject)
        person = Person(self.sso.issuer, sign_on.subject, sign_on.display_name, alias, access)
        return Principal(name, tuple(right for _, right in access), person=person)

    def _access_name(self, claim: str, value: str) -> str:
        # Only ASCII is folded, since the Kelvin sign would fold to someone else's k.
        folded = value.lower() if claim in ("email", "hd") and value.isascii() else value
        return f"access:{_digest(self._registration, claim, folded, digits=32)}"

    def _why_not(self, claims: Mapping[str, Any]) -> str:
        wanted = {entry.claim for entry in self.sso.access}
        if "groups" in wanted and _has_too_many_groups(claims):
            return (
                "You are in too many groups for the provider to list them (a group overage), so yours are not known. "
                "Access can be given by an app role instead, or the provider can list only this application's groups."
            )
        if "email" in wanted and "email" in claims and not _is_verified(claims):
            return "The provider has not verified your email address, so that does not count."
        if missing := sorted(wanted - claims.keys()):
            return f"The provider sent no claim named {' or '.join(missing)}."
        return "None of your claims is in [sso] access."


def _has_too_many_groups(claims: Mapping[str, Any]) -> bool:
    elsewhere = claims.get("_claim_names")
    return "groups" not in claims and ("hasgroups" in claims or (isinstance(elsewhere, dict) and "groups" in elsewhere))


def _values(claims: Mapping[str, Any], claim: str) -> Iterator[str]:
    value = claims.get(claim)
    if claim != "email" or _is_verified(claims):
        yield from (one for one in (value if isinstance(value, list) else [value]) if isinstance(one, str))


def _is_verified(claims: Mapping[str, Any]) -> bool:
    verified = claims.get("email_verified")
    return verified is True or verified == "true"  # Cognito sends text.


def _display_name(claims: Mapping[str, Any]) -> str:
    given = (claims.get(claim) for claim in ("name", "preferred_username", "email", "sub"))
    name = " ".join(next(one for one in given if isinstance(one, str) and one.strip()).split())
    shown = visible_line(name[: _MAX_NAME + 1].encode(errors="replace").decode())
    return shown if len(shown) <= _MAX_NAME else shown[: _MAX_NAME - 1] + "…"


def _digest(*parts: str, digits: int = 12) -> str:
    return hashlib.sha256("\n".join(parts).encode(errors="surrogatepass")).hexdigest()[:digits]
