"""What a mailbox's table may hold."""

import unicodedata
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Self
from urllib.parse import SplitResult, unquote, urlsplit

from pydantic import AfterValidator, Field, model_validator

from sendlatch._message import addresses
from sendlatch._wire.connection import is_loopback
from sendlatch.errors import Forbidden, quoted
from sendlatch_sidecar.config.fields import ActorPattern, File, OneOrMore, Url, matching
from sendlatch_sidecar.core.terms import Count, Section, Size

if TYPE_CHECKING:
    from sendlatch import adapter
    from sendlatch.adapter.providers import Provider

_MAX_NAME_CHARACTERS = 100
_EHLO_NAME = r"|[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*|\[(?:IPv6:)?[0-9A-Fa-f:.]+\]"
_Trimmed = Annotated[str, AfterValidator(lambda text: text.strip())]  # Pydantic is slow to inspect `str.strip`.


def _sender_pattern(text: str) -> str:
    return "*" if text.strip() == "*" else addresses.tidy(text, "sender").lower()


def _tidy_name(text: str) -> str:
    """Grants hold the name, so an editor that respells its accents or spaces must not make another mailbox of it."""
    name = " ".join(unicodedata.normalize("NFC", text).split())
    if len(name) > _MAX_NAME_CHARACTERS or not name.replace("\u200c", "").replace("\u200d", "").isprintable():
        raise ValueError(f"must be at most {_MAX_NAME_CHARACTERS} characters, none of them invisible")
    return name


def _readable(url: str) -> str:
    try:
        scheme = urlsplit(url).scheme
    except ValueError:  # Its text may quote a password.
        raise ValueError("has a bad host") from None
    if url and not scheme:
        raise ValueError("must start with a scheme, as in smtp://HOST:PORT or maildir:PATH")
    return url


class OAuth(Section):
    token_url: _Trimmed = ""
    #: Where `mail login` sends the browser.
    authorize_url: _Trimmed = ""
    client_id: _Trimmed = ""
    client_secret_file: File | None = None
    scope: _Trimmed = ""
    refresh_token_file: File | None = None
    service_account_file: File | None = None


class Mail(Section):
    """One mailbox."""

    name: Annotated[str, AfterValidator(_tidy_name)] = ""
    #: Empty when another sidecar on the same store does the sending.
    url: Annotated[Url, AfterValidator(_readable)] = ""
    senders: Annotated[list[Annotated[str, AfterValidator(_sender_pattern)]], OneOrMore] = Field(default=[])
    actors: Annotated[list[ActorPattern], OneOrMore, Field(min_length=1)] = Field(default=["*"])
    username: str = ""
    password_file: File | None = None
    oauth: OAuth | None = None
    ca_file: File | None = None
    ehlo_name: Annotated[str, matching(_EHLO_NAME, "a host name, or an address in square brackets")] = ""
    connections: Annotated[Count, Field(le=100)] = 3
    per_minute: Count | None = None
    max_recipients: Count | None = None
    max_bytes: Size | None = None

    @cached_property
    def _parts(self) -> SplitResult:
        return urlsplit(self.url)

    @cached_property
    def login(self) -> str:
        """With OAuth, a mailbox that has a single address needs no other login."""
        only = self.senders[0] if self.oauth and len(self.senders) == 1 and is_address(self.senders[0]) else ""
        return self.username or unquote(self._parts.username or "") or only

    @property
    def ignores_password(self) -> bool:
        return bool(self.password_file and not self.login) and self._parts.scheme in ("smtp", "smtps")

    @property
    def acts_as_each_sender(self) -> bool:
        """Whether each sender is an account of its own at the provider, with its own limits."""
        return bool(self.oauth and not (self.login or self.oauth.refresh_token_file))

    @cached_property
    def oauth_settings(self) -> "adapter.OAuth | None":
        """With the provider's defaults."""
        if self.oauth is None or self._parts.scheme in ("", "maildir"):
            return None
        from sendlatch import adapter

        return adapter.OAuth(**dict(self.oauth)).completed(self._parts)

    @cached_property
    def allowed_senders(self) -> list[str]:
        """Without a list: the login, if it is an address, and else anyone for a server on this machine."""
        if self.senders:
            return self.senders
        if "@" in self.login:
            return [self.login.lower()]
        return ["*"] if self._parts.scheme == "maildir" or is_loopback(self._parts.hostname or "") else []

    @property
    def known_senders(self) -> list[str]:
        """The addresses that its table names."""
        login = [self.login] if "@" in self.login else []
        allowed = [one for one in login if any(fnmatchcase(one.lower(), pattern) for pattern in self.allowed_senders)]
        return list(filter(is_address, self.allowed_senders)) or allowed

    @property
    def likely_sender(self) -> str:
        """For one that has only patterns. Every domain is meant to have a postmaster."""
        domains = (addresses.domain_of(pattern).removeprefix("*.") for pattern in self.allowed_senders)
        return f"postmaster@{next(filter(is_address, domains), 'example.com')}"

    @cached_property
    def label(self) -> str:
        """Its name for people, unique in its tenant. Agents see it too, and a login that is no address can be a key."""
        if self.name:
            return self.name
        parts, first = self._parts, self.allowed_senders[0]
        server = Path(parts.path).name if parts.scheme == "maildir" else parts.netloc.rpartition("@")[2]
        provider = "" if parts.scheme in ("", "smtp", "smtps") else self.provider.api_name or parts.scheme
        if first == "*":
            label = f"{provider} {server}" if self.url else "any sender"
        else:
            label = f"{first} via {provider} {server}" if self.url else first
        if "@" in self.login and self.login.lower() != first:
            label += f" as {self.login}"
        return " ".join(label.split())

    @cached_property
    def provider(self) -> "Provider":
        from sendlatch.adapter.providers import provider_of  # Its package loads the renderer.

        return provider_of(self._parts, has_oauth=self.oauth is not None)

    @cached_property
    def capacity(self) -> tuple[int | None, int | None]:
        """The most recipients and encoded bytes of one email. An SMTP server's limits differ by account."""
        if not self.url:
            return self.max_recipients, self.max_bytes
        provider = self.provider

        def limit(given: int | None, usual: int | None) -> int | None:
            return min(given, usual) if given and usual and provider.api_name else given or usual

        return limit(self.max_recipients, provider.max_recipients), limit(self.max_bytes, provider.max_bytes)

    @cached_property
    def own_addresses(self) -> list[str] | None:
        """For one account at a provider that replaces any other From. A pattern vouches for no alias."""
        if not (self.login and self.provider.replaces_from):
            return None
        login = self.login.lower()
        is_allowed = "@" in login and any(fnmatchcase(login, pattern) for pattern in self.allowed_senders)
        return list(dict.fromkeys([*([login] if is_allowed else []), *filter(is_address, self.allowed_senders)]))

    def check_keeps(self, sender: str) -> None:
        """Raises Forbidden if recipients would see another From than the reviewer did."""
        if self.own_addresses is not None and sender.lower() not in self.own_addresses:
            raise Forbidden(
                f"sender: Gmail would replace {quoted(sender)} with the address of the account behind the mailbox "
                f"{self.label}. If it is a verified alias of that account, list it in senders."
            )

    def admits(self, actor: str) -> bool:
        return any(fnmatchcase(actor, pattern) for pattern in self.actors)

    @model_validator(mode="after")
    def _has_senders(self) -> Self:
        if not self.allowed_senders:
            raise ValueError('needs senders, the addresses that it may send from, such as ["*@acme.example"]')
        return self

    @model_validator(mode="after")
    def _has_one_credential(self) -> Self:
        if self.oauth_settings and self.password_file:
            raise ValueError("has both oauth and password_file. Keep one of them")
        return self


def is_address(sender: str) -> bool:
    """As opposed to a pattern."""
    return set(sender).isdisjoint("*?[")
