"""One Slack channel of one tenant, and how to post in it once although an answer may be lost."""

import asyncio
import time
from typing import Any

from sendlatch_sidecar.config.notify import Endpoint
from sendlatch_sidecar.core.spans import SECOND
from sendlatch_sidecar.frontends.slack import blocks
from sendlatch_sidecar.frontends.slack.api import Api
from sendlatch_sidecar.frontends.slack.backoff import Backoff
from sendlatch_sidecar.frontends.slack.failure import Failure
from sendlatch_sidecar.frontends.slack.ledger import digest
from sendlatch_sidecar.gate import Mirror, Subscription
from sendlatch_sidecar.logs import log

# For a post that Slack was still working on when its connection ended.
_SETTLE_SECONDS = 2
# Between this machine's clock and Slack's.
_CLOCK_SKEW_SECONDS = 600


def place_of(app: str, channel: str) -> str:
    return f"slack/{app}/{channel}"


class Channel:
    def __init__(
        self, endpoint: Endpoint, app: str, api: Api, subscription: Subscription, mirror: Mirror, public_url: str
    ) -> None:
        self.id, self.place = endpoint.channel, place_of(app, endpoint.channel)
        #: How long a draft waits for others of its campaign.
        self.gather_seconds = endpoint.gather / SECOND
        self.api, self.subscription, self.job, self.mirror = api, subscription, subscription.job, mirror
        self.public_url = public_url

    def backoff(self, activity: str) -> Backoff:
        return Backoff(self.job, activity, tenant=self.subscription.tenant, channel=self.id)

    async def ready_for(self, method: str, backoff: Backoff) -> None:
        """Wait for this before you read what to say, so that it is still true when it is said."""
        await asyncio.sleep(max(backoff.until(), self.api.ready_at(method, self.id)) - time.monotonic())

    async def post(self, key: str, message: blocks.Json, **options: Any) -> str:
        """The store must know by now that this is being tried. After a failure that is in doubt, use `find`."""
        await self.job.confirm()
        return await self.api.post(self.id, **blocks.marked(message, self._mark(key)), **options)

    async def find(self, key: str, tried_at: float) -> str | None:
        """The `ts` of a post that may have been made. If Slack will not say, a second copy is better than none."""
        await asyncio.sleep(_SETTLE_SECONDS)
        try:
            return await self.api.find(self.id, self._mark(key), tried_at - _CLOCK_SKEW_SECONDS)
        except Failure as failure:
            # To wait out a refusal that may never end would leave this message unposted.
            if not (failure.code == "missing_scope" or failure.may_be_the_message):
                raise
            log.warning("slack may show a message twice", channel=self.id, problem=str(failure))
            return None

    async def check(self) -> None:
        """Shows a wrong token, channel or scope at the start, and not only when the first email waits."""
        backoff = self.backoff("check")
        while True:
            await self.ready_for("conversations.history", backoff)
            try:
                await self.api.find(self.id, "", time.time())
            except Failure as failure:
                if failure.lasting:
                    backoff.failed(failure)
                    continue
            backoff.clear()
            await asyncio.Event().wait()

    def _mark(self, key: str) -> str:
        return f"sendlatch-{digest([self.job.name, key])}"
