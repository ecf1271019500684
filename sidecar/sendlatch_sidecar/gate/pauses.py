"""Which mailboxes have paused, and why. It is kept in the store, so that every sidecar can show it."""

import time
from collections.abc import Mapping, Set
from typing import NamedTuple

import orjson

from sendlatch.v1 import gate_pb2 as pb
from sendlatch_sidecar.config.schema import Config, Tenant
from sendlatch_sidecar.core.masking import without_addresses
from sendlatch_sidecar.core.principal import EVERY_ACTOR, READERS, Actors
from sendlatch_sidecar.core.spans import HOUR, SECOND
from sendlatch_sidecar.gate.calls import Call
from sendlatch_sidecar.gate.reading import Reading
from sendlatch_sidecar.identity.overlap import overlap
from sendlatch_sidecar.review.delivery import pause_in_words, waits_for_the_mailer
from sendlatch_sidecar.runtime.plans import Plan, work
from sendlatch_sidecar.runtime.shared import SharedState

_WITHHELD = "The cause may name another agent's recipient, so only those who see the whole tenant are shown it"


class Pause(NamedTuple):
    tenant: str
    #: Its label.
    mailbox: str
    #: What went wrong. It may quote the mail server. It is stored without addresses.
    cause: str
    advice: str
    #: When it began, in seconds since the epoch.
    since: float
    #: When its sidecar last said that it lasts.
    renewed: float = 0.0

    @property
    def why(self) -> str:
        return f"{self.cause.rstrip('. ')}. {self.advice}"

    def __str__(self) -> str:
        return f"The mailbox {self.mailbox} of tenant {self.tenant} has paused, and will try again. {self.why}"


class Pauses:
    def __init__(self, shared: SharedState) -> None:
        self._shared = shared

    async def visible(self, config: Config, call: Call, _: None) -> list[Pause]:
        who = call.principal
        who.require(*READERS)
        found = [await self.known_to(who.actors_in(tenant, *READERS), tenant, config) for tenant in who.tenants]
        return [pause for some in found for pause in some.values()]

    async def known_to(self, actors: Actors, tenant: str, config: Config) -> dict[str, Pause]:
        return _known_to(actors, await self.of(tenant), config.tenant(tenant))

    async def of(self, tenant: str) -> dict[str, Pause]:
        """By mailbox."""
        return _parsed(tenant, await self._shared.get(_name(tenant)))

    async def change(self, tenant: str, changes: Mapping[str, Pause | None]) -> None:
        """None ends a mailbox's pause. Repeat one that lasts, since it lapses and another sidecar may overwrite it."""
        now = time.time()
        others = {name: one for name, one in (await self.of(tenant)).items() if now - one.renewed < HOUR / SECOND}
        ours = {
            name: one and one._replace(cause=without_addresses(one.cause), renewed=now) for name, one in changes.items()
        }
        if kept := {mailbox: pause[2:] for mailbox, pause in (others | ours).items() if pause}:
            await self._shared.put(_name(tenant), orjson.dumps(kept).decode(), HOUR)
        else:
            await self._shared.take(_name(tenant))

    async def keep_only(self, tenant: str, mailboxes: Set[str]) -> None:
        """Ends the pauses of mailboxes that are no longer configured."""
        if gone := (await self.of(tenant)).keys() - mailboxes:
            await self.change(tenant, dict.fromkeys(gone))


def get_with_pause(reading: Reading, config: Config, call: Call, message: pb.GetRequest) -> Plan[pb.GetResponse]:
    response = yield from reading.get(call, message)
    grant = response.grant
    if waits_for_the_mailer(grant) and (actors := call.principal.actors_in(grant.tenant, *READERS)):
        pauses = _parsed(grant.tenant, (yield from work(reading.store.note, _name(grant.tenant))))
        grant.pause = pause_in_words(grant, _known_to(actors, pauses, config.tenant(grant.tenant)).values())
    return response


def _known_to(actors: Actors, pauses: dict[str, Pause], tenant: Tenant) -> dict[str, Pause]:
    """Whoever is limited to some actors learns of the mailboxes that those may use, and not of the cause."""
    if actors == EVERY_ACTOR:
        return pauses
    users = {mail.label: mail.actors for mail in tenant.mail}
    # A mailbox that only another sidecar has may be anyone's.
    theirs = (label for label in pauses if overlap(actors, users.get(label, EVERY_ACTOR)))
    return {label: pauses[label]._replace(cause=_WITHHELD) for label in theirs}


def _parsed(tenant: str, note: str | None) -> dict[str, Pause]:
    return {mailbox: Pause(tenant, mailbox, *rest) for mailbox, rest in orjson.loads(note or "{}").items()}


def _name(tenant: str) -> str:
    return f"pauses:{tenant}"
