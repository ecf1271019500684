"""The configuration file. docs/configuration.md describes every key."""

import os
import re
from collections import Counter
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import unquote, urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from sendlatch._message import addresses
from sendlatch._wire.connection import is_local, is_loopback
from sendlatch_sidecar import tomlfile
from sendlatch_sidecar.core.principal import Principal, Role
from sendlatch_sidecar.core.terms import MINUTE, SECOND, Limits, Section, Span, Times
from sendlatch_sidecar.core.validation import NAME

#: The most that the kernel keeps of a socket's path.
SOCKET_PATH_BYTES = 103 if os.uname().sysname == "Darwin" else 107


def _matching(pattern: str, wanted: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"must be {wanted}")
        return value

    return AfterValidator(check)


def _beside_file(path: Path, info: ValidationInfo) -> Path:
    return Path(info.context or "", path.expanduser())


def anchored(url: str, folder: Path) -> str:
    """A URL that names a local path, with that path made absolute."""
    url = url.strip()
    scheme, _, rest = url.partition(":")
    if scheme not in ("unix", "sqlite", "maildir"):
        return url
    if not rest or rest == ":memory:":
        raise ValueError(f"needs a path, as in {scheme}:PATH")
    return f"{scheme}:{folder / Path(rest.removeprefix('//')).expanduser()}"


def _domain(value: str) -> str:
    domain = addresses.domain_of(addresses.tidy("x@" + value.strip().removeprefix("@"), "domain"))
    if not re.fullmatch(r"[a-z0-9.-]+", domain):
        raise ValueError("must be a domain such as acme.example, which covers its subdomains too")
    return domain


def _listed(value: Any) -> Any:
    return [item.strip() for item in value.split(",")] if isinstance(value, str) else value


_PORT = r"(?:[\w.-]+|\[[0-9a-fA-F:]+\]):(?:[0-5]?\d{1,4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5])"
Name = Annotated[str, _matching(NAME, "letters, digits and . _ @ + -, without spaces, starting with a letter or digit")]
File = Annotated[Path, AfterValidator(_beside_file)]
Url = Annotated[str, AfterValidator(lambda url, info: anchored(url, info.context or Path.cwd()))]
Address = Annotated[
    str, BeforeValidator(str), _matching(f"off|{_PORT}", 'HOST:PORT, such as "127.0.0.1:8750", or "off"')
]
OneOrMore = BeforeValidator(_listed)


class PrincipalConfig(Section):
    name: Name
    roles: Annotated[list[Role], OneOrMore, Field(min_length=1)]
    tenants: Annotated[list[Name], OneOrMore, Field(min_length=1)] = Field(default=["default"])
    actors: Annotated[list[Annotated[str, _matching(r"[\w.@+*?-]+", "a name, with * or ?")]], OneOrMore] = Field([])
    tokens: Annotated[
        list[Annotated[str, _matching("sha256:[0-9a-f]{64}", "sha256:HEX. Make one with `sendlatch token add`")]],
        OneOrMore,
    ] = Field(default=[])

    @model_validator(mode="after")
    def _roles_agree(self) -> Self:
        if Role.REVIEWER in self.roles and len(set(self.roles)) > 1:
            raise ValueError("a reviewer can hold no other role, or an agent could approve its own email")
        if Role.REVIEWER not in self.roles and len(self.tenants) > 1:
            raise ValueError("only a reviewer can have several tenants")
        if self.actors and Role.ADAPTER not in self.roles:
            raise ValueError("only an adapter is bound to actors")
        if set(self.roles) == {Role.ADAPTER} and not self.actors:
            raise ValueError('an adapter needs the actors that it sends for, or "*" for all (--actor)')
        return self

    def principal(self, token: str) -> Principal:
        actors = self.actors or [self.name] * (Role.ADAPTER in self.roles)
        return Principal(
            self.name, tuple(dict.fromkeys(self.tenants)), frozenset(self.roles), tuple(actors), token=token
        )


class Mail(Section):
    #: Empty when another sidecar on the same store does the sending.
    url: Url = ""
    senders: Annotated[
        list[Annotated[str, AfterValidator(lambda sender: addresses.tidy(sender, "sender").lower())]],
        OneOrMore,
    ] = Field(default=[])
    username: str = ""
    password_file: File | None = None
    ca_file: File | None = None
    per_minute: PositiveInt = 600

    @property
    def allowed_senders(self) -> list[str]:
        """Without a list: the login, if it is an address, and else anyone for a server on this machine."""
        if self.senders:
            return self.senders
        parts = urlsplit(self.url)
        if "@" in (login := self.username or unquote(parts.username or "")):
            return [login.lower()]
        return ["*"] if parts.scheme == "maildir" or is_loopback(parts.hostname or "") else []

    def allows(self, sender: str) -> bool:
        return any(fnmatchcase(sender.lower(), allowed) for allowed in self.allowed_senders)

    @model_validator(mode="after")
    def _has_senders(self) -> Self:
        if not self.allowed_senders:
            raise ValueError('needs senders, the addresses that it may send from, such as ["*@acme.example"]')
        return self


class Endpoint(Section):
    format: Literal["webhook", "slack"] = "webhook"
    url: str = ""
    url_file: File | None = None
    secret_file: File | None = None
    #: A burst ends after this long without news.
    gather: Span = 2 * SECOND

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if bool(self.url) == bool(self.url_file):
            raise ValueError("needs one of url and url_file")
        if self.format == "webhook" and not self.secret_file:
            raise ValueError("a webhook is signed, so it needs secret_file")
        return self


class Tenant(Section):
    domains: Annotated[list[Annotated[str, AfterValidator(_domain)]], OneOrMore] = Field(default=[])
    mail: Mail | None = None
    notify: list[Endpoint] = Field(default=[])


class Tls(Section):
    cert: File
    key: File
    #: With this, callers need a certificate from this authority as well as a token.
    client_ca: File | None = None


class Audit(Section):
    key: Annotated[File | None, BeforeValidator(lambda key: None if key == "off" else key)] = None
    checkpoints: File = Field(default=Path("checkpoints.jws"), validate_default=True)
    every: Span = MINUTE


class Principals(Section):
    principals: list[PrincipalConfig] = Field(default=[])

    @model_validator(mode="after")
    def _are_distinct(self) -> Self:
        names = Counter((tenant, one.name) for one in self.principals for tenant in set(one.tenants))
        for (tenant, name), count in names.items():
            if count > 1:
                raise ValueError(f"principals: {name} is in tenant {tenant} twice")
        tokens = [token for one in self.principals for token in set(one.tokens)]
        if len(tokens) != len(set(tokens)):
            raise ValueError("principals: two of them share a token")
        return self


class Config(Principals):
    listen: Annotated[Url, _matching(f"unix:.+|{_PORT}", "unix:PATH or HOST:PORT")] = Field(
        default="unix:sendlatch.sock", validate_default=True
    )
    socket_mode: Annotated[str, _matching("0?[0-7]{3}", 'an octal mode in quotes, such as "660"')] = "660"
    store: Url = Field(default="sqlite:sendlatch.db", validate_default=True)
    web: Address = "off"
    public_url: Annotated[str, _matching(r"|https?://[\w.:\[\]-]+/?", "a URL with no path")] = ""
    metrics: Address = "off"
    policy: File | None = None
    retention: Span | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    tls: Tls | None = None
    audit: Audit = Field(default_factory=dict, validate_default=True)
    times: Times = Field(default_factory=Times)
    limits: Limits = Field(default_factory=Limits)
    tenants: dict[Name, Tenant] = Field(default={})

    @field_validator("public_url")
    @classmethod
    def _is_safe_for_sign_ins(cls, url: str) -> str:
        if url.startswith("http:") and not is_loopback(urlsplit(url).hostname or ""):
            raise ValueError("must be https://, since reviewers sign in there")
        return url.rstrip("/").lower().removesuffix(":443" if url.startswith("https:") else ":80")

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not is_local(self.listen) and not self.tls:
            raise ValueError("listen: TCP beyond loopback needs a [tls] table with cert and key")
        if self.listen.startswith("unix:") and len(self.listen.encode()) - len("unix:") > SOCKET_PATH_BYTES:
            raise ValueError(f"listen: a socket's path may be {SOCKET_PATH_BYTES} bytes long. Choose a shorter one")
        if self.web != "off" and not is_local(self.web) and not self.public_url:
            raise ValueError("web: beyond loopback, set public_url to the https:// address that reviewers use")
        return self

    def tenant(self, name: str) -> Tenant:
        return self.tenants.get(name) or Tenant()


def load(path: Path, mail: str | None = None, **flags: str | None) -> Config:
    """Flags override SENDLATCH_* variables, which override the file.

    Paths are relative to the file, except in flags, where they are relative to the working directory.
    """
    data = tomlfile.parse(path, tomlfile.read_text(path))
    for variable, value in os.environ.items():
        keys = variable.removeprefix("SENDLATCH_").lower().split("__")
        if variable.startswith("SENDLATCH_") and keys[0] in Config.model_fields and value:
            _set(data, keys, value)
    for name, flag in flags.items():
        if flag:
            data[name] = str(Path(flag).absolute()) if name == "policy" else _from_here(flag)
    if mail:
        principals = tomlfile.validated(Principals, {"principals": data.get("principals", [])}, path).principals
        for tenant in {tenant for one in principals for tenant in one.tenants}:
            _set(data, ["tenants", tenant, "mail", "url"], _from_here(mail))
    return tomlfile.validated(Config, data, path)


def _from_here(url: str) -> str:
    try:
        return anchored(url, Path.cwd())
    except ValueError:
        return url  # Validation says what is wrong, and names the key.


def _set(table: dict[str, Any], keys: list[str], value: str) -> None:
    for key in keys[:-1]:
        table = table.setdefault(key, {})
        if not isinstance(table, dict):
            return  # Validation refuses what is there.
    table[keys[-1]] = value
