"""Runs the configured channels, and one connection for each app. One sidecar of a fleet has each of those."""

import asyncio
import re
from collections import defaultdict
from contextlib import aclosing
from functools import partial
from pathlib import Path

from sendlatch.errors import NotConfigured
from sendlatch_sidecar.config.notify import Endpoint
from sendlatch_sidecar.config.schema import Config
from sendlatch_sidecar.frontends.slack.api import Api, read_token
from sendlatch_sidecar.frontends.slack.channel import Channel
from sendlatch_sidecar.frontends.slack.connection import stay_connected
from sendlatch_sidecar.frontends.slack.ledger import Ledger, digest
from sendlatch_sidecar.frontends.slack.notices import Notices
from sendlatch_sidecar.frontends.slack.posting import Posting
from sendlatch_sidecar.frontends.slack.presses import Presses
from sendlatch_sidecar.frontends.slack.updating import Updating
from sendlatch_sidecar.gate import Gate, Work


class Slack:
    def __init__(self, config: Config, gate: Gate) -> None:
        self._gate = gate
        self._channels: list[Channel] = []
        self._apis: dict[str, Api] = {}
        # By app: what opens its connection, and its bot in each channel.
        self._openers: dict[str, Api] = {}
        self._bots: defaultdict[str, dict[str, Api]] = defaultdict(dict)
        for name, tenant in config.tenants.items():
            for endpoint in tenant.notify:
                if endpoint.format == "slack-app":
                    self._add(name, endpoint)

    async def begin(self) -> None:
        for channel in self._channels:
            await channel.subscription.begin()

    def start(self) -> None:
        for channel in self._channels:
            channel.job.start(partial(_serve, channel))
        for app, opener in self._openers.items():
            job, presses = self._gate.job(f"slack-socket:{app}"), Presses(self._gate, app, self._bots[app])
            job.start(partial(job.while_held, partial(stay_connected, opener, job, presses.handle)))

    def _add(self, tenant: str, endpoint: Endpoint) -> None:
        _require_all(tenant, endpoint)
        job = self._gate.job(f"slack:{tenant}:{endpoint.channel}")
        if any(channel.job.name == job.name for channel in self._channels):
            raise NotConfigured(
                f"tenants.{tenant}.notify: the channel {endpoint.channel} is there twice. List all its actors in one."
            )
        app = _app_of(read_token(endpoint.app_token_file, "xapp-"))
        self._openers.setdefault(app, self._api(endpoint.api_url, endpoint.app_token_file, "xapp-"))
        self._bots[app][endpoint.channel] = bot = self._api(endpoint.api_url, endpoint.bot_token_file, "xoxb-")
        subscription = self._gate.news.subscribe(tenant, endpoint, f"slack-app {endpoint.channel}", job)
        mirror = self._gate.mirror(subscription)
        self._channels.append(Channel(endpoint, app, bot, subscription, mirror, self._gate.public_url))

    def _api(self, url: str, token_file: Path, prefix: str) -> Api:
        """Those with one token share its rate limits."""
        return self._apis.setdefault(digest(f"{url} {read_token(token_file, prefix)}"), Api(url, token_file, prefix))


def _require_all(tenant: str, endpoint: Endpoint) -> None:
    """Names all that is missing at once, so that setting up takes one restart."""
    missing = [] if endpoint.channel else ['It needs its channel, by the ID that ends its link: channel = "C024BE91L".']
    for file, prefix, source in (
        (endpoint.bot_token_file, "xoxb-", "OAuth & Permissions"),
        (endpoint.app_token_file, "xapp-", "Basic Information"),
    ):
        try:
            read_token(file, prefix)
        except NotConfigured as error:
            missing.append(f"{error} Slack gives it under {source}.")
    if missing:
        heading = f"tenants.{tenant}.notify: the slack-app is not set up yet. docs/slack.md has the steps."
        raise NotConfigured("\n  ".join([heading, *missing]))


async def _serve(channel: Channel) -> None:
    """All that it holds in memory is read anew each time that this sidecar gets the channel."""
    ledger, ready = Ledger(channel.job), asyncio.Event()
    updating = Updating(channel, ledger)
    posting = Posting(channel, ledger, updating)

    async def follow() -> None:
        await ledger.load()
        async with aclosing(channel.mirror.changes()) as changing:
            async for changes in changing:
                if changes.is_fresh_start:
                    await channel.mirror.show_in(channel.place)
                    if ready.is_set():  # A restore has taken the stored ledger back too.
                        await ledger.save_all()
                await updating.hear(changes)
                posting.hear(changes)
                ready.set()

    async def when_ready(work: Work) -> None:
        await ready.wait()
        await work()

    works = [posting.run, posting.resolve_doubts, updating.run, *Notices(channel, ledger).works()]
    keep_showing = partial(channel.mirror.keep_showing_in, channel.place)
    await channel.job.while_held(follow, keep_showing, channel.check, *(partial(when_ready, work) for work in works))


def _app_of(token: str) -> str:
    """An app may have several tokens, and each names it. Slack gives a press to any one of an app's connections."""
    named = re.match(r"xapp-\d+-(A[A-Z0-9]+)-", token)
    return named[1] if named else digest(token)
