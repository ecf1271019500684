"""People who come by single sign-on: what they are called, and what today's [sso] gives them."""

import hashlib
import re
import time
from collections import defaultdict
from typing import NamedTuple

import orjson

from sendlatch.errors import Forbidden, Unauthenticated
from sendlatch_sidecar.config.sso import SUBJECT, Access, Sso
from sendlatch_sidecar.core.principal import ACCESS, Person, Principal, Right
from sendlatch_sidecar.core.spans import MINUTE, SECOND
from sendlatch_sidecar.core.votes import sign_on_alias
from sendlatch_sidecar.identity.claims import Claims, described, display_name, missing, values
from sendlatch_sidecar.identity.credentials import Proof
from sendlatch_sidecar.logs import log

_PROOF = "sign-on:"
# Within a fleet. A sign-on from further ahead is of an unknown age, since a clock has been set back.
_CLOCKS_DIFFER = 5 * MINUTE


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

    def access_in(self, claims: Claims) -> list[str]:
        held = {self._access_name(claim, value) for claim in self.sso.claims for value in values(claims, claim)}
        return sorted(held & self.groups.keys())

    def admit(self, claims: Claims, complete: bool = True) -> Proof:
        """For the claims that the provider has just vouched for, which may not be all that it has."""
        subject = claims.get("sub")
        if not isinstance(subject, str) or not re.fullmatch(SUBJECT, subject):
            raise Unauthenticated("The sign-on provider's answer was refused: it does not say who you are (sub).")
        sign_on = _SignOn(subject, display_name(claims), self.access_in(claims), time.time())
        if not sign_on.access:
            log.warning("sign-on refused", by=self.names(subject)[0], missing=missing(claims, self.sso.claims))
            why = list(described(claims, self.sso.claims)) or ["[sso] has no entry in access."]
            if not complete:
                why.append("The provider's userinfo endpoint failed, so trying again may help.")
            raise Forbidden(
                f"You signed in as {sign_on.display_name}, who has no access here. {' '.join(why)} "
                f"Ask whoever runs sendlatch. Your subject is: {subject}"
            )
        return Proof(_PROOF + orjson.dumps(tuple(sign_on)).decode())

    def principal(self, proof: Proof) -> Principal | None:
        """None once the sign-on may be too old, or nothing is left of the access that it had."""
        sign_on = _SignOn(*orjson.loads(proof.reference.removeprefix(_PROOF)))
        groups = (self.groups[name] for name in sign_on.access if name in self.groups)
        access = tuple((group.name, right) for group in groups for right in group.rights)
        if not (access and -_CLOCKS_DIFFER < (time.time() - sign_on.at) * SECOND < self.sso.session):
            return None
        name, alias = self.names(sign_on.subject)
        person = Person(self.sso.issuer, sign_on.subject, sign_on.display_name, alias, access)
        return Principal(name, tuple(right for _, right in access), person=person)

    def _access_name(self, claim: str, value: str) -> str:
        # Only ASCII is folded, since the Kelvin sign would fold to someone else's k.
        folded = value.lower() if claim in ("email", "hd") and value.isascii() else value
        return ACCESS + _digest(self._registration, claim, folded, digits=32)


def _digest(*parts: str, digits: int = 12) -> str:
    return hashlib.sha256("\n".join(parts).encode(errors="surrogatepass")).hexdigest()[:digits]
