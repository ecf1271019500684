"""Talks to the OpenID Connect provider. Authlib makes the requests, and checks the ID token.

Nothing is kept between sign-ins, so new keys and a new secret work at once, and a provider that is down is noticed
before anyone is sent there.
"""

import asyncio
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import httpx2
from authlib.integrations.base_client import OAuthError
from authlib.integrations.base_client.errors import InvalidIDTokenError
from authlib.integrations.starlette_client import StarletteOAuth2App

from sendlatch._wire.connection import is_in_the_clear
from sendlatch.errors import SendlatchError, Unauthenticated, Unavailable, quoted
from sendlatch_sidecar.config.sso import Sso
from sendlatch_sidecar.identity.challenge import Challenge, error_code
from sendlatch_sidecar.identity.claims import Claims, missing
from sendlatch_sidecar.logs import log

TIMEOUT_SECONDS = 10
_MAX_ANSWER_BYTES = 2**20
_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")
_CLIENT_ERRORS = ("invalid_client", "unauthorized_client")
_GOOGLE = "https://accounts.google.com"


async def address(sso: Sso, secret: str, redirect_uri: str, challenge: Challenge, ask_who: bool = False) -> str:
    """Where the browser goes to sign in. Unless `ask_who`, a provider signs in whoever it last knew there."""
    async with _talking_to(sso, secret) as provider:
        asked = {"scope": " ".join(_scopes(sso, provider.server_metadata)), **challenge._asdict()}
        if ask_who:  # Google documents no "login", and many others refuse "select_account".
            asked["prompt"] = "select_account" if sso.issuer == _GOOGLE else "login"
        return str((await provider.create_authorization_url(redirect_uri, **asked))["url"])


async def claims(sso: Sso, secret: str, redirect_uri: str, challenge: Challenge, code: str) -> tuple[Claims, bool]:
    """Exchanges the code that the browser came back with. Also says whether the claims are complete."""
    async with _talking_to(sso, secret) as provider:
        token = await provider.fetch_access_token(redirect_uri, code=code, code_verifier=challenge.code_verifier)
        issuers = [provider.server_metadata["issuer"], *(["accounts.google.com"] if sso.issuer == _GOOGLE else [])]
        checked = await provider.parse_id_token(token, challenge.nonce, {"iss": {"essential": True, "values": issuers}})
        if checked is None:
            raise Unauthenticated("The sign-on provider's answer was refused: it has no ID token.")
    found = dict(checked)
    if not missing(found, ["name", *sso.claims]) or "userinfo_endpoint" not in provider.server_metadata:
        return found, True
    # Some providers put little in the ID token. Going without the rest can only give less.
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS / 2):
            more = dict(await provider.userinfo(token=token | {"userinfo": checked}))
    except Exception as error:
        log.warning("userinfo not read", problem=type(error).__name__)
        return found, False
    return _merged(found, more), True


def _merged(found: dict[str, Any], more: dict[str, Any]) -> Claims:
    # That an address is verified says nothing of another.
    if "email" in found and more.get("email") != found["email"]:
        more.pop("email_verified", None)
    if "email" not in found:
        found.pop("email_verified", None)
    return more | found


@asynccontextmanager
async def _talking_to(sso: Sso, secret: str) -> AsyncIterator[Any]:
    secure = sso.issuer.startswith("https:")
    options = {
        "code_challenge_method": "S256",
        "timeout": TIMEOUT_SECONDS,
        "verify": await asyncio.to_thread(_trusted_roots),
        "trust_env": secure,  # No proxy belongs on loopback.
        "headers": {"Accept-Encoding": "identity"},
        "event_hooks": {"response": [_bound]},
    }
    host = urlsplit(sso.issuer).netloc
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            provider: Any = StarletteOAuth2App(None, "sso", None, None, sso.client_id, secret, client_kwargs=options)  # type: ignore[arg-type]
            async with provider.client_cls(**options) as http:
                answer = await http.request("GET", sso.discovery_url, withhold_token=True)
            provider.server_metadata = metadata = _checked(sso, answer.raise_for_status().json())
            methods = metadata.get("token_endpoint_auth_methods_supported")
            if methods and "client_secret_basic" not in methods:
                options["token_endpoint_auth_method"] = "client_secret_post"
            yield provider
    except SendlatchError:
        raise
    except InvalidIDTokenError as error:
        why = quoted(error.description or error.error or "")
        raise Unauthenticated(f"The sign-on provider's answer was refused: its ID token is not valid, {why}.") from None
    except OAuthError as error:
        advice = " Check client_id and client_secret_file in [sso]." if error.error in _CLIENT_ERRORS else " Try again."
        raise Unauthenticated(f"The sign-on provider refused the sign-in: {error_code(error.error)}.{advice}") from None
    except (TimeoutError, httpx2.TimeoutException):
        raise Unavailable(f"The sign-on provider at {host} did not answer in {TIMEOUT_SECONDS} seconds.") from None
    except httpx2.HTTPStatusError as error:
        asked, status = error.request.url.path, error.response.status_code
        raise Unavailable(f"The sign-on provider at {host} answered {status} for {asked}.") from None
    except httpx2.NetworkError as error:
        raise Unavailable(f"Cannot reach the sign-on provider at {host}: {error or type(error).__name__}.") from None
    except Exception as error:  # Authlib takes the shape of an answer on trust, so rubbish can raise anything.
        kind = type(error).__name__
        raise Unavailable(f"The sign-on provider at {host} gave an answer that makes no sense ({kind}).") from None


def _checked(sso: Sso, document: dict[str, Any]) -> dict[str, Any]:
    metadata = {name: value for name, value in document.items() if value is not None}
    if (issuer := metadata["issuer"]).rstrip("/") != sso.issuer:
        raise Unavailable(f"The sign-on provider calls itself {quoted(issuer)}, but [sso] issuer is {sso.issuer}.")
    for name in (*_ENDPOINTS, *metadata.keys() & {"userinfo_endpoint"}):
        if name not in metadata:
            raise Unavailable(f"The sign-on provider names no {name} at {sso.discovery_url}.")
        schemes = ("https", "http") if sso.issuer.startswith("http:") else ("https",)
        if urlsplit(metadata[name]).scheme not in schemes or is_in_the_clear(metadata[name]):
            raise Unavailable(f"The sign-on provider's {name} is not https://, so it was not used.")
    return metadata


def _scopes(sso: Sso, metadata: Mapping[str, Any]) -> list[str]:
    if sso.scopes is not None:
        return list(dict.fromkeys(["openid", *sso.scopes]))
    # Google and Entra refuse a scope that they do not know.
    groups = "groups" in metadata.get("scopes_supported", ()) and "groups" in sso.claims
    return ["openid", "email", "profile", *(["groups"] if groups else [])]


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > _MAX_ANSWER_BYTES:
                raise Unavailable(f"The sign-on provider gave an answer of over {_MAX_ANSWER_BYTES} bytes.")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


async def _bound(response: httpx2.Response) -> None:
    response.stream = _Bounded(response.stream)


@cache
def _trusted_roots() -> ssl.SSLContext:
    return httpx2.create_ssl_context()
