"""Sign-ins to the review page. They live in the store, so they work across a fleet, and only as hashes."""

import hmac

from sendlatch.errors import Forbidden, Unauthenticated
from sendlatch_sidecar.core.principal import READERS
from sendlatch_sidecar.core.spans import DAY, MINUTE, SECOND
from sendlatch_sidecar.identity.credentials import Credential, Identity, LoginLink, Proof, SignOnCode
from sendlatch_sidecar.identity.directory import Directory
from sendlatch_sidecar.identity.people import is_sign_on
from sendlatch_sidecar.identity.sign_on import SignOn
from sendlatch_sidecar.identity.tokens import new_token, token_hash
from sendlatch_sidecar.runtime.shared import SharedState

SESSION_LIFETIME = 7 * DAY
_LINK_LIFETIME = 10 * MINUTE
_REPEAT_WINDOW = 10 * SECOND
PREFIX = "login:"


class Sessions:
    """A link or session keeps the proof of the credential that it was made with, and ends with that credential."""

    def __init__(self, directory: Directory, shared: SharedState, sign_on: SignOn) -> None:
        self._directory, self._shared, self._sign_on = directory, shared, sign_on

    async def new_link(self, proof: Proof) -> LoginLink:
        if is_sign_on(proof):
            raise Forbidden("A link would outlast a single sign-on. Sign on again on the other device.")
        return LoginLink(await self._keep("link", proof, _LINK_LIFETIME))

    async def start(self, credential: Credential | LoginLink | SignOnCode, key: str = "") -> str:
        """Gives the new session's secret, which holds the hash of any `key`. See `fits`."""
        lifetime = SESSION_LIFETIME
        if isinstance(credential, LoginLink):
            credential = await self._spend(credential)
        elif isinstance(credential, SignOnCode):
            credential, lifetime = await self._sign_on.finish(credential)
        return await self._keep("session", self._reader(credential).proof, lifetime, _suffix_for(key) if key else "")

    async def resume(self, session: str) -> Identity:
        reference = await self._shared.get(_name("session", session))
        if reference is None:
            raise Unauthenticated("This sign-in has ended.")
        return self._reader(Proof(reference))

    async def end(self, session: str) -> None:
        await self._shared.take(_name("session", session))

    async def _keep(self, kind: str, proof: Proof, lifetime: int, suffix: str = "") -> str:
        secret = new_token() + suffix
        await self._shared.put(_name(kind, secret), proof.reference, lifetime)
        return secret

    async def _spend(self, link: LoginLink) -> Proof:
        name, attempt = _name("link", link.secret), token_hash(link.attempt or new_token())
        # Looked up first, so that guesses cost no write.
        reference, _, spent_by = (await self._shared.get(name) or "").partition(" by ")
        if reference and not spent_by and await self._shared.reserve(f"{name}:attempt", attempt, _LINK_LIFETIME):
            await self._shared.put(name, f"{reference} by {attempt}", _REPEAT_WINDOW)
        elif spent_by != attempt:
            raise Unauthenticated("This link has been used or has expired. Run `sendlatch login-link` for another.")
        return Proof(reference)

    def _reader(self, credential: Credential) -> Identity:
        identity = self._directory.identify(credential)
        identity.principal.require(*READERS)
        return identity


def fits(session: str, key: str) -> bool:
    """Whether this is the key that the session was started with. One that was started without a key needs none."""
    _, dot, hashed = session.partition(".")
    return not dot or hmac.compare_digest(f".{hashed}".encode(), _suffix_for(key).encode())


def _suffix_for(key: str) -> str:
    return "." + token_hash(key).removeprefix("sha256:")


def _name(kind: str, secret: str) -> str:
    return f"{PREFIX}{kind}:{token_hash(secret)}"
