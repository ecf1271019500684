"""The three ways to get an access token. Each raises MailUnavailable, with what to do about it."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sendlatch._wire.connection import FilePath, read_secret
from sendlatch.adapter.oauth.secrets import RefreshTokenFile, is_token
from sendlatch.adapter.oauth.settings import OAuth, is_safe_for_secrets
from sendlatch.adapter.providers import GOOGLE_TOKEN_URL
from sendlatch.errors import MailUnavailable, NotConfigured, missing_extra

if TYPE_CHECKING:
    from sendlatch.adapter.oauth.endpoint import Refusal

# For an issuer that does not say.
_USUAL_LIFE = 3600.0


class UnknownUser(MailUnavailable):
    """A service account cannot act as this address. It may as others."""


class Flow(ABC):
    acts_as_user = False
    remedy: str

    def __init__(self, oauth: OAuth, ca_file: FilePath | None) -> None:
        self._oauth, self._ca_file = oauth, ca_file

    def fetch(self, user: str) -> tuple[str, float]:
        """A token, and the seconds that it lasts."""
        from sendlatch.adapter.oauth.endpoint import Refusal

        try:
            answer = self._ask(user)
        except NotConfigured as error:
            raise MailUnavailable(str(error)) from None
        except Refusal as refusal:
            raise self._explain(refusal, user) from None
        token, life = answer.get("access_token"), str(answer.get("expires_in"))
        if not is_token(token):
            raise MailUnavailable("The OAuth server's answer has no access token. Check oauth.token_url.")
        return str(token), float(life) if re.fullmatch(r"\d{1,9}(?:\.\d+)?", life) else _USUAL_LIFE

    @abstractmethod
    def _ask(self, user: str) -> Mapping[str, Any]: ...

    def _explain(self, refusal: "Refusal", user: str) -> MailUnavailable:
        return MailUnavailable(f"{refusal} {refusal.remedy or self.remedy}")


class ClientCredentials(Flow):
    remedy = "Check the application's permissions, and that an administrator has consented to them."

    def _ask(self, user: str) -> Mapping[str, Any]:
        from sendlatch.adapter.oauth.endpoint import request_token

        return request_token(self._oauth, self._ca_file, "client_credentials", scope=self._oauth.scope)


class RefreshToken(Flow):
    remedy = "The sign-in has ended or lacks the scope. Run `sendlatch mail login`; no restart is needed."

    def __init__(self, oauth: OAuth, ca_file: FilePath | None) -> None:
        super().__init__(oauth, ca_file)
        self._file = RefreshTokenFile(Path(oauth.refresh_token_file or ""))

    def _ask(self, user: str) -> Mapping[str, Any]:
        from sendlatch.adapter.oauth.endpoint import request_token

        # Microsoft must be told which service the token is for. Google refuses a scope that was not named at login.
        scope = "" if self._oauth.is_for_google else self._oauth.scope
        with self._file.using() as token:
            answer = request_token(self._oauth, self._ca_file, "refresh_token", refresh_token=token, scope=scope)
            if is_token(newer := answer.get("refresh_token")) and newer != token:
                self._file.rotate(str(newer))
        return answer


class ServiceAccount(Flow):
    acts_as_user = True
    remedy = "Check that the service account's key is live, and that it has domain-wide delegation for the scope."

    def _ask(self, user: str) -> Mapping[str, Any]:
        from sendlatch.adapter.oauth.google import request_token_as

        path = self._oauth.service_account_file or ""
        unfit = f"{path} is not a service account's key. Download one as JSON from the Google Cloud console."
        try:
            key = json.loads(read_secret(path, "service account key"))
        except json.JSONDecodeError as error:
            raise MailUnavailable(f"{unfit} Line {error.lineno} of this one is not JSON.") from None
        if not (isinstance(key, dict) and all(isinstance(key.get(f), str) for f in ("client_email", "private_key"))):
            raise MailUnavailable(unfit)
        url = self._oauth.token_url or str(key.get("token_uri") or GOOGLE_TOKEN_URL)
        if not is_safe_for_secrets(url):
            raise MailUnavailable(f"The token_uri in {path} is not an https:// URL.")
        try:
            return request_token_as(user, key, url, self._oauth.scope, self._ca_file)
        except ValueError:
            raise MailUnavailable(f"The private_key in {path} is damaged. Download a new key.") from None

    def _explain(self, refusal: "Refusal", user: str) -> MailUnavailable:
        if refusal.is_about_user:
            return UnknownUser(f"{refusal} The service account cannot act as {user}, who is not a user of its domain.")
        return MailUnavailable(f"{refusal} {self.remedy}") if refusal.is_final else super()._explain(refusal, user)


def flow_for(oauth: OAuth, ca_file: FilePath | None) -> Flow:
    """Raises NotConfigured now if its library is missing, so that a sidecar does not start without it."""
    for module in ("httpx", "google.auth" if oauth.service_account_file else "authlib"):
        if find_spec(module) is None:
            raise missing_extra("oauth", ImportError(name=module))
    if oauth.service_account_file:
        return ServiceAccount(oauth, ca_file)
    return RefreshToken(oauth, ca_file) if oauth.refresh_token_file else ClientCredentials(oauth, ca_file)
