"""What the configuration file may hold. docs/configuration.md describes every key."""

import os
from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    ModelWrapValidatorHandler,
    field_validator,
    model_validator,
)

from sendlatch._wire.connection import is_in_the_clear, is_local
from sendlatch_sidecar.config.fields import (
    HOST_AND_PORT,
    ActorPattern,
    Address,
    Domain,
    File,
    HeaderPattern,
    Name,
    OneOrMore,
    SlackUserId,
    Url,
    address_or_off,
    matching,
)
from sendlatch_sidecar.config.mail import Mail
from sendlatch_sidecar.config.mailboxes import Mailboxes
from sendlatch_sidecar.config.notify import Endpoint
from sendlatch_sidecar.config.sso import Sso, Subject
from sendlatch_sidecar.core.principal import EVERY_ACTOR, READERS, Principal, Right, Role
from sendlatch_sidecar.core.spans import MINUTE
from sendlatch_sidecar.core.terms import Limits, Section, Span, Times
from sendlatch_sidecar.screening.domains import is_public_provider

#: The most that the kernel keeps of a socket's path.
SOCKET_PATH_BYTES = 103 if os.uname().sysname == "Darwin" else 107


def _none_if_off(value: Any) -> Any:
    if value is False:
        raise ValueError('to turn it off, write "off"')
    return None if value == "off" else value


_OrOff = BeforeValidator(_none_if_off)


class PrincipalConfig(Section):
    name: Name
    roles: Annotated[list[Role], OneOrMore, Field(min_length=1)]
    tenants: Annotated[list[Name], OneOrMore, Field(min_length=1)] = Field(default=["default"])
    actors: Annotated[list[ActorPattern], OneOrMore] = Field([])
    tokens: Annotated[
        list[Annotated[str, matching("sha256:[0-9a-f]{64}", "sha256:HEX. Make one with `sendlatch token add`")]],
        OneOrMore,
    ] = Field(default=[])
    slack: SlackUserId | None = None
    #: Who they are to the provider in [sso]. It gives no access.
    subject: Subject | None = None

    @model_validator(mode="after")
    def _roles_agree(self) -> Self:
        if self.slack and not {Role.AGENT, Role.ADAPTER}.isdisjoint(self.roles):
            raise ValueError("slack names a person, so it is not for an agent or an adapter")
        if self.subject and not {Role.AGENT, Role.ADAPTER}.isdisjoint(self.roles):
            raise ValueError("subject names a person, so it is not for an agent or an adapter")
        if Role.REVIEWER in self.roles and len(set(self.roles)) > 1:
            raise ValueError("a reviewer can hold no other role, or an agent could approve its own email")
        if Role.VIEWER in self.roles and len(set(self.roles)) > 1:
            raise ValueError("a viewer can hold no other role, since it only reads")
        if self.roles[0] not in READERS and len(self.tenants) > 1:
            raise ValueError("only a reviewer or a viewer can have several tenants")
        if self.actors and set(self.roles) == {Role.AGENT}:
            raise ValueError("an agent is its own actor. Only an adapter, reviewer or viewer is bound to actors")
        if self.roles[0] in READERS and not self.actors and "actors" in self.model_fields_set:
            raise ValueError('actors is empty. Name some, or "*" for all')
        if set(self.roles) == {Role.ADAPTER} and not self.actors:
            raise ValueError('an adapter needs the actors that it sends for, or "*" for all (--actor)')
        return self

    def principal(self) -> Principal:
        tenants, itself = tuple(dict.fromkeys(self.tenants)), (self.name,)
        bound = tuple(self.actors) or (EVERY_ACTOR if self.roles[0] in READERS else itself)
        rights = (Right(role, tenants, itself if role is Role.AGENT else bound) for role in sorted(set(self.roles)))
        return Principal(self.name, tuple(rights))


class Tenant(Section):
    domains: Annotated[list[Domain], OneOrMore] = Field(default=[])
    mail: Annotated[list[Mail], BeforeValidator(lambda mail: [mail] if isinstance(mail, dict) else mail)] = Field(
        default=[]
    )
    notify: list[Endpoint] = Field(default=[])
    allow_headers: Annotated[list[HeaderPattern], OneOrMore] = Field(default=[])

    _has_single_table: bool = False

    @model_validator(mode="wrap")
    @classmethod
    def _note_the_form(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        tenant = validate(data)
        if isinstance(data, dict):
            tenant._has_single_table = isinstance(data.get("mail"), dict)
        return tenant

    @cached_property
    def has_single_table(self) -> bool:
        """Whether it has [tenants.X.mail], and not [[tenants.X.mail]]."""
        return self._has_single_table

    @field_validator("mail")
    @classmethod
    def _can_be_told_apart(cls, mailboxes: list[Mail]) -> list[Mail]:
        for label, count in Counter(mail.label for mail in mailboxes).items():
            if count > 1:
                raise ValueError(f"reviewers would see two mailboxes as {label}. Give each a name of its own")
        return mailboxes

    @cached_property
    def mailboxes(self) -> Mailboxes:
        return Mailboxes(self.mail)

    @property
    def own_domains(self) -> list[str]:
        """Never taken from an email, or an agent could make any recipient look internal by choosing its sender."""
        whole = dict.fromkeys(sender[2:] for mail in self.mail for sender in mail.senders if sender.startswith("*@"))
        return self.domains or [domain for domain in whole if not is_public_provider(domain)]


_UNCONFIGURED = Tenant.model_construct()


class Tls(Section):
    cert: File
    key: File
    #: With this, callers need a certificate from this authority as well as a token.
    client_ca: File | None = None


class Audit(Section):
    key: Annotated[File | None, _OrOff] = None
    checkpoints: File = Field(default=Path("checkpoints.jws"), validate_default=True)
    every: Span = MINUTE


class Postgres(Section):
    #: No failover can lose a commit, so a new timeline needs no recovery.
    synchronous_replication: bool = False
    durable_without_fsync: bool = False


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
        for user, count in Counter(one.slack for one in self.principals if one.slack).items():
            if count > 1:
                raise ValueError(f"principals: two of them are the Slack user {user}, who would have two votes")
        first: dict[tuple[str, str], str] = {}
        for one in self.principals:
            for tenant in one.tenants if one.subject else ():
                if (other := first.setdefault((tenant, one.subject or ""), one.name)) != one.name:
                    raise ValueError(
                        f"principals: {other} and {one.name} have one subject, who would have two votes in tenant "
                        f"{tenant}. Put that person's tokens on one entry, and remove the other"
                    )
        return self


class Config(Principals):
    listen: Annotated[Url, matching(f"unix:.+|{HOST_AND_PORT}", "unix:PATH or HOST:PORT")] = Field(
        default="unix:sendlatch.sock", validate_default=True
    )
    socket_mode: Annotated[str, matching("0?[0-7]{3}", 'an octal mode in quotes, such as "660"')] = "660"
    store: Url = Field(default="sqlite:sendlatch.db", validate_default=True)
    postgres: Postgres = Field(default_factory=Postgres)
    smtp: Annotated[Address, address_or_off(2587)] = "off"
    web: Annotated[Address, address_or_off(8750)] = "off"
    public_url: Annotated[str, matching(r"|https?://[\w.:\[\]-]+/?", "a URL with no path")] = ""
    metrics: Annotated[Address, address_or_off(9464)] = "off"
    policy: File | None = None
    retention: Annotated[Span | None, _OrOff] = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    tls: Tls | None = None
    sso: Sso | None = None
    audit: Audit = Field(default_factory=dict, validate_default=True)
    times: Times = Field(default_factory=Times)
    limits: Limits = Field(default_factory=Limits)
    tenants: dict[Name, Tenant] = Field(default={})

    @field_validator("public_url")
    @classmethod
    def _is_safe_for_sign_ins(cls, url: str) -> str:
        if is_in_the_clear(url):
            raise ValueError("must be https://, since reviewers sign in there")
        return url.rstrip("/").lower().removesuffix(":443" if url.startswith("https:") else ":80")

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not is_local(self.listen) and not self.tls:
            raise ValueError("listen: TCP beyond loopback needs a [tls] table with cert and key")
        if self.listen.startswith("unix:") and len(self.listen.encode()) - len("unix:") > SOCKET_PATH_BYTES:
            raise ValueError(f"listen: a socket's path may be {SOCKET_PATH_BYTES} bytes long. Choose a shorter one")
        if self.smtp != "off" and not is_local(self.smtp) and not self.tls:
            raise ValueError("smtp: beyond loopback it needs a [tls] table with cert and key")
        if self.web != "off" and not is_local(self.web) and not self.public_url:
            raise ValueError("web: beyond loopback, set public_url to the https:// address that reviewers use")
        return self

    def tenant(self, name: str) -> Tenant:
        return self.tenants.get(name) or _UNCONFIGURED
