"""One endpoint's place in a tenant's news. It is in the store, so any sidecar of a fleet can carry on from it."""

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from urllib.parse import urlencode

import orjson

from sendlatch_sidecar.config.notify import FOR_REVIEWERS, Endpoint
from sendlatch_sidecar.config.schema import Config
from sendlatch_sidecar.core.principal import EVERY_ACTOR
from sendlatch_sidecar.core.spans import FOREVER, SECOND
from sendlatch_sidecar.gate.authority import Authority
from sendlatch_sidecar.gate.jobs import Job, Work
from sendlatch_sidecar.gate.news.audience import Audience
from sendlatch_sidecar.gate.news.following import Cursor, Deliver, Digests, Follower, Outcomes, Reader
from sendlatch_sidecar.gate.news.notices import Item, Notice, Topic
from sendlatch_sidecar.gate.news.pauses import MAILBOX, PauseNotice, next_notice
from sendlatch_sidecar.gate.news.reminding import Reminding
from sendlatch_sidecar.gate.pauses import Pauses
from sendlatch_sidecar.runtime.engine import Engine
from sendlatch_sidecar.runtime.shared import SharedState

DeliverPause = Callable[[PauseNotice], Awaitable[bool]]

# A pause is no audit event, so nothing wakes those who wait for one.
_PAUSE_POLL_SECONDS = 4
_VIEWS = {"UNCERTAIN": "uncertain", "FAILED": "failed", "EXPIRED": "expired"}
MAX_FOCUSED_ACTORS = 50
# Four such links fit in one block of Slack's.
_MAX_QUERY_CHARACTERS = 400


class News:
    def __init__(
        self, config: Config, authority: Authority, engine: Engine, shared: SharedState, public_url: str
    ) -> None:
        self.config, self.authority, self.engine, self.shared = config, authority, engine, shared
        self.public_url = public_url
        #: The names of the subscriptions to each destination.
        self.names: dict[str, list[str]] = {}

    def subscribe(self, tenant: str, endpoint: Endpoint, identity: str, job: Job | None = None) -> "Subscription":
        """`identity` names the destination, as its URL does. It may be a secret, and is neither stored nor logged.

        Make all of a destination's subscriptions before you begin any. Without a `job`, it has a lock of its own.
        """
        destination = _name(tenant, identity)
        names = self.names.setdefault(destination, [])
        is_plain = endpoint.actor_patterns == EVERY_ACTOR and set(endpoint.events) == set(FOR_REVIEWERS)
        name = destination if is_plain else _name(destination, *endpoint.actor_patterns, "|", *endpoint.events)
        while name in names:
            name = _name(name, "again")
        names.append(name)
        return Subscription(self, tenant, endpoint, name, destination, job or Job(name, self.engine, self.shared))


class Subscription:
    def __init__(self, news: News, tenant: str, endpoint: Endpoint, name: str, destination: str, job: Job) -> None:
        self.tenant, self.name, self.job = tenant, name, job
        #: Those that its configuration asks for.
        self.topics = [topic for topic in (Topic.ATTENTION, Topic.QUORUM) if topic in endpoint.events]
        self.topics += [Topic.REMINDER] if endpoint.remind else []
        self.topics += [Topic.OUTCOMES] if endpoint.outcomes else []
        self._news, self._endpoint, self._destination, self._shared = news, endpoint, destination, news.shared
        self.audience = Audience(tenant, endpoint.actor_patterns, news.engine, news.authority)

    async def begin(self) -> None:
        """Call it before serving.

        A new destination hears of what happens from now on. One whose actors or events have changed carries on from
        where it was, so that the change loses nothing.
        """
        listing, names = f"{self._destination}:names", self._news.names[self._destination]
        listed = (await self._shared.get(listing) or self._destination).split()
        former = [name for name in listed if name not in names]
        for topic in self.topics:
            if await self._shared.get(_note(self.name, topic)) is None:
                await self._shared.put(_note(self.name, topic), await self._start_of(topic, former), FOREVER)
        if listed != names and self.name == names[-1]:
            await self._shared.put(listing, " ".join(names), FOREVER)

    def works(self, deliver: Deliver, deliver_pause: DeliverPause, idle: Callable[[str], None]) -> list[Work]:
        """For `job.while_held`: tells all that the endpoint asks for. `idle` is given a topic, or MAILBOX."""
        works: list[Work] = [partial(self.tell, topic, deliver, partial(idle, topic)) for topic in self.topics]
        if MAILBOX in self._endpoint.events:
            works.append(partial(self.tell_of_pauses, deliver_pause, partial(idle, MAILBOX)))
        return works

    async def tell(self, topic: Topic, deliver: Deliver, idle: Callable[[], None]) -> None:
        """Delivers each notice of one topic at least once, until it is cancelled. Run it inside `job.while_held`.

        `idle` is called when nothing is owed, which may be because a notice that failed is no longer true.
        """

        async def deliver_if_held(notice: Notice) -> bool:
            await self.job.confirm()
            return await deliver(notice)

        note, endpoint = _note(self.name, topic), self._endpoint
        if topic is Topic.REMINDER:
            assert endpoint.remind
            reminding = Reminding(note, endpoint.remind, self._news.config.times.request, self.audience, self._shared)
            await reminding.run(deliver_if_held, idle)
        else:
            await Follower(topic, note, self._reader(topic), self.audience, self._shared).run(deliver_if_held, idle)

    async def tell_of_pauses(self, deliver: DeliverPause, idle: Callable[[], None]) -> None:
        """As `tell`, of mailboxes that have paused or gone on."""
        name = f"{self.name}:paused"
        told = orjson.loads(await self._shared.get(name) or "{}")
        while True:
            pauses = await Pauses(self._shared).known_to(self.audience.actors, self.tenant, self._news.config)
            if not (notice := next_notice(self.tenant, pauses, told, time.time() - self._endpoint.gather / SECOND)):
                idle()
                await asyncio.sleep(_PAUSE_POLL_SECONDS)
                continue
            await self.job.confirm()
            if await deliver(notice):
                told = notice.told
                await self._shared.put(name, orjson.dumps(told).decode(), FOREVER)

    def link(self, state: str, items: Sequence[Item]) -> str:
        """To the list that has those of the items that are in this state. Empty if there is no page."""
        query = [("view", _VIEWS[state])] if state in _VIEWS else []
        if len(self._news.authority.directory.tenants()) > 1:
            query.append(("tenant", self.tenant))
        if self.audience.actors != EVERY_ACTOR:
            actors = [("actor", actor) for actor in sorted({item.actor for item in items if item.state == state})]
            if len(actors) <= MAX_FOCUSED_ACTORS and len(urlencode(actors)) <= _MAX_QUERY_CHARACTERS:
                query += actors
        base = self._news.public_url
        return f"{base}/?{urlencode(query)}" if base and query else base

    def _reader(self, topic: Topic) -> Reader:
        if topic is Topic.OUTCOMES:
            return Outcomes(self.audience, self._endpoint.outcomes)
        return Digests(topic, self.audience, self._endpoint.gather)

    async def _start_of(self, topic: Topic, former: Sequence[str]) -> str:
        left = [stored for name in former if (stored := await self._shared.get(_note(name, topic)))]
        if topic is Topic.REMINDER:
            return min(left, default="0 0 0")
        if left:
            return str(min(map(Cursor.parse, left), key=lambda cursor: cursor.seq)._replace(sending=0))
        return str(await self.audience.head())


def _name(*parts: str) -> str:
    return "notify:" + hashlib.sha256(" ".join(parts).encode()).hexdigest()[:16]


def _note(name: str, topic: Topic) -> str:
    return name if topic is Topic.ATTENTION else f"{name}:{topic}"
