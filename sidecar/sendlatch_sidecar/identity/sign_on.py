"""Single sign-on, from leaving for the provider to coming back with a proof. Authlib is loaded by the first."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module

from sendlatch.errors import Busy, NotConfigured, SendlatchError, Unauthenticated
from sendlatch_sidecar.config.sso import Sso
from sendlatch_sidecar.core.spans import MINUTE
from sendlatch_sidecar.identity.challenge import challenge_of
from sendlatch_sidecar.identity.credentials import Proof, SignOnCode
from sendlatch_sidecar.identity.directory import Directory
from sendlatch_sidecar.identity.known_subjects import KnownSubjects
from sendlatch_sidecar.identity.people import People
from sendlatch_sidecar.identity.tokens import new_token
from sendlatch_sidecar.logs import Throttle, log
from sendlatch_sidecar.runtime.shared import SharedState

CALLBACK = "/login/sso/callback"
ATTEMPT_LIFETIME = 30 * MINUTE
_MAX_AT_ONCE = 50


def client_secret(sso: Sso) -> str:
    from sendlatch.adapter.oauth.secrets import read_value

    return read_value(sso.client_secret_file, "client secret")


class SignOn:
    def __init__(self, directory: Directory, shared: SharedState, public_url: str) -> None:
        self._directory, self._shared = directory, shared
        self._subjects = KnownSubjects(directory, shared)
        self._redirect_uri = public_url + CALLBACK
        self._waiting, self._throttle = 0, Throttle()

    @property
    def offered(self) -> bool:
        return self._directory.people is not None

    async def begin(self, attempt: str, ask_who: bool) -> str:
        """Gives the address at the provider."""
        async with self._calling_provider() as sso:
            from sendlatch_sidecar.identity import provider

            return await provider.address(sso, client_secret(sso), self._redirect_uri, challenge_of(attempt), ask_who)

    async def finish(self, answer: SignOnCode) -> tuple[Proof, int]:
        """Gives the proof, and how long it lasts."""
        async with self._calling_provider() as sso:
            from sendlatch_sidecar.identity import provider

            challenge = challenge_of(answer.attempt)
            secret = client_secret(sso)
            claims, complete = await provider.claims(sso, secret, self._redirect_uri, challenge, answer.code)
        people = self._people()
        if (people.sso.issuer, people.sso.client_id) != (sso.issuer, sso.client_id):
            raise Unauthenticated("The sign-on provider was changed meanwhile. Try again.")
        name, alias = people.names(claims["sub"])
        # A stranger with an account at the provider costs the store nothing.
        if alias in self._directory.unconfirmed() or people.access_in(claims):
            await self._subjects.add(alias)
        proof = people.admit(claims, complete)
        # A provider should take a code only once, but a second session must not depend on that.
        if not await self._shared.reserve(f"sign-on:{challenge.state}", new_token(), ATTEMPT_LIFETIME):
            raise Unauthenticated("This sign-in has been used already. Try again.")
        log.info("signed on", by=name)
        return proof, people.sso.session

    def _people(self) -> People:
        if (people := self._directory.people) is None:
            raise NotConfigured("This sidecar has no single sign-on. Use a token.")
        return people

    @asynccontextmanager
    async def _calling_provider(self) -> AsyncIterator[Sso]:
        """A slow provider must not use up the page's connections."""
        sso = self._people().sso
        if self._waiting >= _MAX_AT_ONCE:
            raise Busy("Too many people are waiting for the sign-on provider. Try again shortly.")
        self._waiting += 1
        try:
            await asyncio.to_thread(import_module, f"{__package__}.provider")  # It would hold up every call.
            yield sso
        except SendlatchError as error:
            self._throttle.warn("sign-on failed", problem=str(error))
            raise
        finally:
            self._waiting -= 1
