"""Rewrites messages whose grants have changed, wherever they were decided."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial

from sendlatch_sidecar.frontends.slack import blocks
from sendlatch_sidecar.frontends.slack.channel import Channel
from sendlatch_sidecar.frontends.slack.failure import Failure
from sendlatch_sidecar.frontends.slack.ledger import Ledger, Post, digest
from sendlatch_sidecar.frontends.slack.writing import send, version_of, write
from sendlatch_sidecar.gate import Changes
from sendlatch_sidecar.logs import log

_DELETED = "message_not_found"
_FROZEN = ("cant_update_message", "edit_window_closed")
# Counting a large campaign again and again may take this share of the time.
_MAX_COUNTING_SHARE = 0.05
# For this long, Slack may still make an update that it has not answered, over a later one.
_LATE_UPDATE_SECONDS = 60


class Updating:
    def __init__(self, channel: Channel, ledger: Ledger) -> None:
        self._channel, self._ledger = channel, ledger
        # When to rewrite each message that may be out of date, by lead.
        self._due: dict[str, float] = {}
        # The messages that an unanswered update may yet overwrite, by lead. Each is written again when that is over.
        self._in_doubt: dict[str, asyncio.TimerHandle] = {}
        self._more = asyncio.Event()
        self._counting_pause = channel.gather_seconds

    async def hear(self, changes: Changes) -> None:
        posts = self._ledger.posts
        if changes.is_fresh_start:
            leads = await self._channel.mirror.grants([*posts])
            for post in posts.values():
                is_current = post.says and post.lead in leads and version_of(leads[post.lead]) == post.version
                if post.stage != "ended" or not is_current:
                    self.schedule(post)
        for post in posts.values():
            may_be_flagged = changes.is_list_changed and post.kind == "email" and post.stage != "ended"
            if may_be_flagged or post.lead in changes.touched or post.edit in changes.touched:
                self.schedule(post)
        for post, _ in self._ledger.spanning(changes.touched):
            self.schedule(post)

    def schedule(self, post: Post) -> None:
        self._due.setdefault(post.lead, time.monotonic() + (0 if post.kind == "email" else self._counting_pause))
        self._more.set()

    def wake(self) -> None:
        self._more.set()

    async def run(self) -> None:
        backoff = self._channel.backoff("updates")
        while True:
            await self._channel.ready_for("chat.update", backoff)
            self._more.clear()
            posts = self._ledger.posts
            self._due = {lead: at for lead, at in self._due.items() if lead in posts}
            lead = min((lead for lead in self._due if posts[lead].ts), key=self._due.__getitem__, default=None)
            wait = self._due[lead] - time.monotonic() if lead else None
            is_due = wait is not None and wait <= 0
            post = posts[lead] if lead and is_due else self._ledger.surplus(besides=self._due | self._in_doubt)
            if not post:
                backoff.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(wait):
                        await self._more.wait()
                continue
            self._due.pop(post.lead, None)
            try:
                await self._rewrite(post, to_forget=not is_due)
            except Failure as failure:
                if failure.in_doubt:
                    self._doubt(post)
                backoff.failed(failure, [post.lead])
                self._due[post.lead] = max(backoff.until(post.lead), time.monotonic())
            else:
                backoff.clear()
                backoff.clear(post.lead)

    def _doubt(self, post: Post) -> None:
        def end() -> None:
            del self._in_doubt[post.lead]
            self.schedule(post)

        if earlier := self._in_doubt.get(post.lead):
            earlier.cancel()
        self._in_doubt[post.lead] = asyncio.get_running_loop().call_later(_LATE_UPDATE_SECONDS, end)

    async def _rewrite(self, post: Post, to_forget: bool) -> None:
        began, will_stand = time.monotonic(), post.lead not in self._in_doubt
        written = await write(post, self._channel, self._ledger)
        if post.kind != "email":
            self._counting_pause = max(self._channel.gather_seconds, (time.monotonic() - began) / _MAX_COUNTING_SHARE)
        to_forget &= written.stage == "ended"
        message, before = written.bare if to_forget else written.message, replace(post)
        if written.edit != post.edit:  # Until now, a change to the edit has gone unheard.
            post.edit = written.edit
            self.schedule(post)
        if digest(message) != post.says:
            # Slack may take an update and lose its answer. What the message says is unknown until one is confirmed.
            post.says = ""
            await send(partial(self._update, post), message, written.bare)
        post.says, post.version, post.stage = digest(message) if will_stand else "", written.version, written.stage
        if (to_forget or written.is_final) and will_stand and post.lead not in self._due:
            await self._ledger.forget(post)
        elif post != before:
            await self._ledger.save(post)

    async def _update(self, post: Post, message: blocks.Json) -> None:
        try:
            await self._channel.api.update(self._channel.id, post.ts, **message)
        except Failure as failure:
            if failure.code in _FROZEN:
                problem = f"Slack answered {failure.code}. Delete the message by hand if its text must go."
                log.error("slack message not updated", channel=self._channel.id, grant=post.lead, problem=problem)
            elif failure.code != _DELETED:
                raise
