"""Tells a channel what a rewritten message would not bring to anyone's eyes: reminders, failures, a missing vote.

A notice holds no word of any email, so it never has to be rewritten.
"""

import time
from collections import Counter
from collections.abc import Iterable, Sequence

from sendlatch_sidecar.core.plurals import plural
from sendlatch_sidecar.frontends.slack import blocks
from sendlatch_sidecar.frontends.slack.channel import Channel
from sendlatch_sidecar.frontends.slack.failure import Failure
from sendlatch_sidecar.frontends.slack.ledger import Ledger, Post
from sendlatch_sidecar.gate import MAILBOX, PAUSED, Item, Notice, PauseNotice, Topic, Waiting, Work

_WORDS = {
    Topic.ATTENTION: {"PENDING": "back for review", "UNCERTAIN": "uncertain", "FAILED": "failed", "EXPIRED": "expired"},
    Topic.QUORUM: {"PENDING": "waiting for one more approval"},
    Topic.REMINDER: {"PENDING": "still waiting for review", "UNCERTAIN": "still uncertain"},
}


class Notices:
    def __init__(self, channel: Channel, ledger: Ledger) -> None:
        self._channel, self._ledger = channel, ledger
        self._backoffs = {topic: channel.backoff(topic) for topic in (*channel.subscription.topics, MAILBOX)}

    def works(self) -> list[Work]:
        subscription = self._channel.subscription
        return subscription.works(self._deliver, self._deliver_pause, idle=lambda topic: self._backoffs[topic].clear())

    async def _deliver(self, notice: Notice) -> bool:
        items = await self._untold(notice.items) if notice.topic is Topic.ATTENTION else notice.items
        if not items:
            return True
        posts = self._posts_of(items)
        threads = {posts[item.id].ts if item.id in posts else "" for item in items}
        thread = threads.pop() if len(threads) == 1 else ""
        return await self._send(notice.topic, notice.key, self._message(notice.topic, items), thread)

    async def _deliver_pause(self, notice: PauseNotice) -> bool:
        words = "A mailbox has paused." if notice.kind == PAUSED else "A mailbox is no longer paused."
        details = [notice.data[name] for name in ("mailbox", "cause", "advice") if name in notice.data]
        message = blocks.notice(words, {"Open the review page": self._channel.public_url}, "See the log.", details)
        return await self._send(MAILBOX, notice.key, message)

    async def _untold(self, items: Sequence[Item]) -> Sequence[Item]:
        """A draft's own message is the news that it is pending, unless that message is from an earlier time."""
        posts = self._posts_of(item for item in items if item.state == "PENDING")
        back = {grant for grant, seq in (await self._channel.mirror.returns(posts)).items() if seq > posts[grant].seq}
        return [item for item in items if item.state != "PENDING" or item.id in back]

    async def _send(self, topic: str, key: str, message: blocks.Json, thread: str = "") -> bool:
        backoff = self._backoffs[topic]
        try:
            await self._post_once(f"notice:{topic}", key, message, thread)
        except Failure as failure:
            backoff.failed(failure)
            await self._channel.ready_for("chat.postMessage", backoff)
            return False
        backoff.clear()
        return True

    async def _post_once(self, name: str, key: str, message: blocks.Json, thread: str) -> None:
        channel = self._channel
        (tried,) = await channel.job.recall([name])
        tried_key, _, tried_at = (tried or "").partition(" ")
        if tried_key == key and await channel.find(key, float(tried_at)):
            return
        await channel.job.remember(name, f"{key} {time.time()}")
        try:
            await self._post(key, message, thread)
        except Failure as failure:
            if not failure.in_doubt:
                await channel.job.remember(name, "")
            raise

    async def _post(self, key: str, message: blocks.Json, thread: str) -> None:
        """In the channel as well as any thread, since few people follow one."""
        if thread:
            try:
                await self._channel.post(key, message, thread_ts=thread, reply_broadcast=True)
                return
            except Failure as failure:
                # A thread may be locked or gone, which must not hold up this notice and all that follow it.
                if not failure.may_be_the_message:
                    raise
        await self._channel.post(key, message)

    def _message(self, topic: Topic, items: Sequence[Item]) -> blocks.Json:
        counts, channel = Counter(item.state for item in items), self._channel
        words = _WORDS[topic]
        said = ", ".join(f"{plural(count, 'email')} {words[state]}" for state, count in counts.items())
        if expiring := sum(item.expiring for item in items):
            said += f". {expiring:,} about to expire"
        if due := sum(item.due for item in items):
            said += f". {due:,} due to be sent"
        if len(items) == 1:
            link = channel.public_url and f"{channel.public_url}/grants/{items[0].id}"
            return blocks.notice(f"{said}.", {"Open it": link}, f"Grant {items[0].id}")
        links = {f"See the {state.lower()} ones": channel.subscription.link(state, items) for state in counts}
        return blocks.notice(f"{said}.", links, "See `sendlatch list`.")

    def _posts_of(self, items: Iterable[Item]) -> dict[str, Post]:
        return self._ledger.covering(Waiting(item.id, item.actor, item.task) for item in items)
