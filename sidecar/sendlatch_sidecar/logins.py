"""Sign-ins to the review page. They live in the store, so they work across a fleet, and only as hashes."""

from functools import partial

from sendlatch.errors import NotConfigured, Unauthenticated
from sendlatch.v1.login_pb2 import CreateLoginLinkRequest, CreateLoginLinkResponse
from sendlatch_sidecar.admission import Caller
from sendlatch_sidecar.core.principal import Principal, Role
from sendlatch_sidecar.core.terms import DAY, MINUTE
from sendlatch_sidecar.engine import Engine, Plan, Write
from sendlatch_sidecar.settings import Settings
from sendlatch_sidecar.tokens import new_token, token_hash

PREFIX = "login:"
SESSION_LIFETIME = 7 * DAY
_LINK_LIFETIME = 10 * MINUTE


class Logins:
    """A link or session stands for the token that it was made with, and ends when that token is removed."""

    def __init__(self, settings: Settings, engine: Engine) -> None:
        self._settings, self._engine, self._store = settings, engine, engine.store

    def link(self, caller: Caller, _: CreateLoginLinkRequest) -> Plan[CreateLoginLinkResponse]:
        caller.principal.require(Role.REVIEWER)
        if not self._settings.public_url:
            raise NotConfigured("This sidecar knows of no review page. Serve with --web, or set public_url.")
        code = new_token()
        yield Write(partial(self._store.put_note, _note("link", code), caller.principal.token, _LINK_LIFETIME))
        return CreateLoginLinkResponse(url=f"{self._settings.public_url}/login/{code}")

    async def by_link(self, code: str) -> str:
        name = _note("link", code)
        # Looked up first, so that guesses cost no write.
        known = await self._engine.work(self._store.note, name)
        hashed = known and await self._engine.committer.write(partial(self._store.take_note, name))
        if not hashed:
            raise Unauthenticated("This link has been used or has expired. Run `sendlatch login-link` for another.")
        return await self._start(hashed)

    async def by_token(self, token: str) -> str:
        return await self._start(token_hash(token.strip()))

    async def reviewer(self, session: str) -> Principal:
        hashed = await self._engine.work(self._store.note, _note("session", session))
        return self._reviewer(hashed or "")

    async def end(self, session: str) -> None:
        await self._engine.committer.write(partial(self._store.take_note, _note("session", session)))

    async def _start(self, hashed: str) -> str:
        self._reviewer(hashed)
        session = new_token()
        await self._engine.committer.write(
            partial(self._store.put_note, _note("session", session), hashed, SESSION_LIFETIME)
        )
        return session

    def _reviewer(self, hashed: str) -> Principal:
        principal = self._settings.holder(hashed)
        principal.require(Role.REVIEWER)
        return principal


def _note(kind: str, secret: str) -> str:
    return f"{PREFIX}{kind}:{token_hash(secret)}"
