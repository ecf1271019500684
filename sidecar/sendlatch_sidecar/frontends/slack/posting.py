"""Gives every pending draft one message, its own or one that it shares, although Slack's answer may be lost."""

import asyncio
import time
from contextlib import suppress

from sendlatch_sidecar.frontends.slack.backlog import Backlog
from sendlatch_sidecar.frontends.slack.channel import Channel
from sendlatch_sidecar.frontends.slack.failure import Failure
from sendlatch_sidecar.frontends.slack.ledger import Ledger, Post, digest
from sendlatch_sidecar.frontends.slack.updating import Updating
from sendlatch_sidecar.frontends.slack.writing import send, write
from sendlatch_sidecar.gate import Changes


class Posting:
    def __init__(self, channel: Channel, ledger: Ledger, updating: Updating) -> None:
        self._channel, self._ledger, self._updating = channel, ledger, updating
        self._backlog = Backlog(channel, ledger)
        self._in_doubt = asyncio.Queue[Post]()
        self._more = asyncio.Event()

    def hear(self, changes: Changes) -> None:
        changed = self._backlog.drafts if changes.is_fresh_start else changes.touched
        self._backlog.remove(changed.keys() - {draft.id for draft in changes.waiting})
        covering = self._ledger.covering(changes.waiting)
        for draft in changes.waiting:
            if (post := covering.get(draft.id)) and post.ts:
                self._updating.schedule(post)
            else:  # A post that is in doubt may turn out not to have been made.
                self._backlog.add(draft)
                self._more.set()

    async def run(self) -> None:
        for post in self._ledger.posts.values():
            if not post.ts:
                self._in_doubt.put_nowait(post)
        backlog = self._backlog
        while True:
            await self._channel.ready_for("chat.postMessage", backlog.backoff)
            self._more.clear()
            first = min(backlog.postable(), key=backlog.due_at, default=None)
            wait = backlog.due_at(first) - time.monotonic() if first else None
            if first and wait is not None and wait <= 0:
                if message := await backlog.next_message(first):
                    await self._show(*message)
                continue
            backlog.backoff.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await self._more.wait()

    async def resolve_doubts(self) -> None:
        """Apart from `run`, so that a history that cannot be read holds up only the drafts of those posts."""
        backoff = self._channel.backoff("history")
        while True:
            post = await self._in_doubt.get()
            await self._channel.ready_for("conversations.history", backoff)
            try:
                ts = await self._channel.find(_key(post), post.tried_at)
            except Failure as failure:
                backoff.failed(failure)
                self._in_doubt.put_nowait(post)
                continue
            backoff.clear()
            if ts:
                await self._posted(post, ts)
                self._updating.schedule(post)
            else:
                await self._ledger.forget(post)
            self._more.set()

    async def _show(self, new: Post, ids: list[str]) -> None:
        """In a message that is there already, if one can take them in."""
        if post := self._ledger.open_post(new.actor, new.kind, new.task):
            post.first, post.last = min(post.first, new.first), max(post.last, new.last)
        elif post := self._ledger.posts.get(new.lead):
            post.kind, post.task, post.first, post.last = new.kind, new.task, new.first, new.last
            self._ledger.add(post)
        else:
            return await self._post(new, ids)
        self._backlog.remove(ids)
        self._updating.schedule(post)
        return await self._ledger.save(post)

    async def _post(self, post: Post, ids: list[str]) -> None:
        post.seq, post.tried_at = self._channel.mirror.seq, round(time.time(), 3)
        self._ledger.add(post)  # Before its grants are read, so that no change to them falls between.
        written = await write(post, self._channel, self._ledger)
        if written.stage != "waiting":
            self._backlog.remove(ids)
            await self._ledger.forget(post)
            return
        post.says, post.version = digest(written.message), written.version
        await self._ledger.save(post)
        try:
            ts = await send(lambda message: self._channel.post(_key(post), message), written.message, written.bare)
        except Failure as failure:
            self._backlog.backoff.failed(failure, self._backlog.drafts.keys() & ids)
            if failure.in_doubt:
                self._in_doubt.put_nowait(post)
            else:
                await self._ledger.forget(post)
        else:
            self._backlog.backoff.clear()
            await self._posted(post, ts)

    async def _posted(self, post: Post, ts: str) -> None:
        post.ts = ts
        self._backlog.remove_shown_by(post)
        for other, _ in self._ledger.spanning({post.lead: post.actor}):
            if other is not post:  # It has counted this draft as its own.
                self._updating.schedule(other)
        self._updating.wake()
        await self._ledger.save(post)


def _key(post: Post) -> str:
    return f"{post.lead} {post.tried_at}"
