"""`OAuth`: where a mailbox's tokens come from."""

from dataclasses import dataclass, replace
from urllib.parse import SplitResult, urlsplit

from sendlatch._wire.connection import FilePath, is_in_the_clear
from sendlatch.adapter.providers import GOOGLE_SMTP_SCOPE, GOOGLE_TOKEN_URL, provider_of
from sendlatch.errors import Invalid

_GOOGLE_AUTHORIZE_URL = "https://accounts.google.com/o/oauth2/v2/auth"
_MICROSOFT_TOKEN_URL = "https://login.microsoftonline.com/TENANT/oauth2/v2.0/token"


@dataclass(frozen=True, kw_only=True)
class OAuth:
    """With `service_account_file`, a Google service account. With `refresh_token_file`, a person who has signed
    in. With neither, client credentials. The files are read again for each new token.
    """

    token_url: str = ""
    authorize_url: str = ""
    client_id: str = ""
    client_secret_file: FilePath | None = None
    scope: str = ""
    refresh_token_file: FilePath | None = None
    service_account_file: FilePath | None = None

    def completed(self, mail_url: SplitResult) -> "OAuth":
        """With the defaults of this mail server's provider. Raises Invalid if something is still missing."""
        provider = provider_of(mail_url)
        if self.service_account_file:
            if self.refresh_token_file or self.client_secret_file:
                raise Invalid("oauth: service_account_file takes the place of a refresh token and a client secret.")
            if mail_url.scheme == "graph":
                raise Invalid("oauth: service_account_file is for Google. Graph needs client_id and token_url.")
            return replace(self, scope=self.scope or provider.application_scope or GOOGLE_SMTP_SCOPE)._checked()

        if not self.client_id:
            raise Invalid("oauth: needs client_id, or service_account_file.")
        if not (self.refresh_token_file or self.client_secret_file):
            raise Invalid("oauth: needs refresh_token_file, or client_secret_file for client credentials.")
        # A secret goes to Google unasked only if the mail does.
        at_google = provider.is_google and not (provider.api_name and mail_url.hostname)
        if at_google and not (self.refresh_token_file or self.token_url):
            raise Invalid("oauth: Google needs refresh_token_file or service_account_file.")
        if not (self.token_url or at_google):
            raise Invalid(f"oauth: needs token_url. Microsoft's is {_MICROSOFT_TOKEN_URL}.")
        token_url = self.token_url or GOOGLE_TOKEN_URL
        beside = token_url.removesuffix("token") + "authorize" if token_url.endswith("/token") else ""
        return replace(
            self,
            token_url=token_url,
            authorize_url=self.authorize_url or (_GOOGLE_AUTHORIZE_URL if token_url == GOOGLE_TOKEN_URL else beside),
            scope=self.scope or (provider.person_scope if self.refresh_token_file else provider.application_scope),
        )._checked()

    @property
    def is_for_google(self) -> bool:
        return "googleapis.com/auth/" in self.scope or GOOGLE_SMTP_SCOPE in self.scope

    def _checked(self) -> "OAuth":
        for name, url in (("token_url", self.token_url), ("authorize_url", self.authorize_url)):
            if url and not is_safe_for_secrets(url):
                raise Invalid(f"oauth: {name} must be an https:// URL with no login in it, or http:// on loopback.")
        return self


def is_safe_for_secrets(url: str) -> bool:
    try:
        parts = urlsplit(url)
        well_formed = parts.hostname and parts.port != 0 and "@" not in parts.netloc
    except ValueError:
        return False
    if not (well_formed and url.isascii() and url.isprintable() and " " not in url):
        return False
    return url.startswith(("https:", "http:")) and not is_in_the_clear(url)
