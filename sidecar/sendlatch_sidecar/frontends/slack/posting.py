"""Gives every pending draft one message: its own, or its campaign's."""

import asyncio
import time
from collections import Counter
from contextlib import suppress

from sendlatch_sidecar.frontends.slack.api import Failure
from sendlatch_sidecar.frontends.slack.channel import Channel
from sendlatch_sidecar.frontends.slack.ledger import Ledger, Post, digest
from sendlatch_sidecar.frontends.slack.updating import Updating
from sendlatch_sidecar.frontends.slack.writing import UNFIT, write
from sendlatch_sidecar.gate import Changes, Waiting

#: More of one agent's drafts than this, all without a message yet, get one between them. Slack takes one a second.
MAX_BACKLOG = 100
# Fewer drafts of a task go with the rest of a burst, or countless small tasks would be a flood of their own.
_MIN_CAMPAIGN_IN_BURST = 10


class Posting:
    def __init__(self, channel: Channel, ledger: Ledger, updating: Updating) -> None:
        self._channel, self._ledger, self._updating = channel, ledger, updating
        # The drafts that have no message, oldest first, and when each has waited long enough for its campaign.
        self._owed: dict[str, tuple[Waiting, float]] = {}
        # Those of them that have been compared with the rest of their task, and are in no campaign so far.
        self._alone: set[str] = set()
        self._more = asyncio.Event()

    def hear(self, changes: Changes) -> None:
        pending = {draft.id for draft in changes.waiting}
        for grant_id in (self._owed if changes.is_fresh_start else changes.touched).keys() - pending:
            self._settle(grant_id)
        due = time.monotonic() + self._channel.gather_seconds
        covering = self._ledger.covering(changes.waiting)
        for draft in changes.waiting:
            if (post := covering.get(draft.id)) and post.ts:
                self._updating.review(post)
            else:  # A post that is in doubt may turn out not to have been made.
                self._owed.setdefault(draft.id, (draft, due))
                self._more.set()

    async def run(self) -> None:
        backoff = self._channel.backoff("posts")
        while True:
            await self._channel.turn("chat.postMessage", backoff)
            self._more.clear()
            try:
                await self._settle_doubts()
                draft, due = next(iter(self._owed.values()), (None, None))
                if draft and due and due <= time.monotonic():
                    if await self._serve(draft):
                        backoff.worked()
                    continue
            except Failure as failure:
                backoff.failed(failure)
                continue
            backoff.worked()
            with suppress(TimeoutError):
                async with asyncio.timeout(due and due - time.monotonic()):
                    await self._more.wait()

    async def _settle_doubts(self) -> None:
        for post in [post for post in self._ledger.posts.values() if not post.ts]:
            if ts := await self._channel.find(_key(post), post.tried_at):
                await self._posted(post, ts)
                self._updating.review(post)
            else:
                await self._ledger.forget(post)

    async def _serve(self, draft: Waiting) -> bool:
        """Whether anything was posted."""
        owed = [one for one, _ in self._owed.values()]
        ((actor, count),) = Counter(one.actor for one in owed).most_common(1)
        if count > MAX_BACKLOG:
            flood = [one for one in owed if one.actor == actor]
            unsorted = [one for one in flood if one.task and one.id not in self._alone]
            task, size = next(iter(Counter(one.task for one in unsorted).most_common(1)), ("", 0))
            if size < _MIN_CAMPAIGN_IN_BURST:
                return await self._gather([one.id for one in flood], Post(flood[0].id, actor, "burst", 0))
            draft = next(one for one in unsorted if one.task == task)
        if not draft.task or draft.id in self._alone:
            return await self._post(Post(draft.id, draft.actor, "email", 0), [draft.id])
        if members := await self._campaign(draft):
            return await self._gather(members, Post(members[0], draft.actor, "campaign", 0, digest(draft.task)))
        return False

    async def _campaign(self, draft: Waiting) -> list[str]:
        """The drafts of its task that are in a campaign and have no message but their own, if any of them is owed."""
        owed = {one.id for one, _ in self._owed.values() if one[1:] == draft[1:]}
        is_open = self._open(draft.actor, "campaign", digest(draft.task)) is not None
        campaigns = await self._channel.mirror.campaigns(draft.actor, draft.task)
        members = {one for drafts in campaigns if is_open or len(drafts) > 1 for one in drafts}
        self._alone |= (owed - members) & self._owed.keys()
        if not (joining := members & owed & self._owed.keys()):
            return []
        self._alone -= joining
        posts = self._ledger.posts
        # The first of a campaign that trickles in has been posted as an email. Its message becomes the campaign's.
        posted = sorted(one for one in members if one in posts and posts[one].kind == "email")
        return [*([] if is_open else posted[:1]), *sorted(joining)]

    async def _gather(self, ids: list[str], new: Post) -> bool:
        new.first, new.last = min(ids), max(ids)
        if post := self._open(new.actor, new.kind, new.task):
            post.first, post.last = min(post.first, new.first), max(post.last, new.last)
        elif post := self._ledger.posts.get(new.lead):
            post.kind, post.task, post.first, post.last = new.kind, new.task, new.first, new.last
            self._ledger.add(post)
        else:
            return await self._post(new, ids)
        for grant_id in ids:
            self._settle(grant_id)
        self._updating.review(post)
        await self._ledger.save(post)
        return False

    def _open(self, actor: str, kind: str, task: str) -> Post | None:
        """Once nothing of a campaign waits, people have stopped looking at its message. More drafts get a new one."""
        wanted = (kind, task, "waiting")
        return next(
            (post for post in self._ledger.several(actor) if (post.kind, post.task, post.stage) == wanted), None
        )

    async def _post(self, post: Post, ids: list[str]) -> bool:
        post.seq, post.tried_at = self._channel.mirror.seq, round(time.time(), 3)
        self._ledger.add(post)  # Before its grants are read, so that no change to them falls between.
        written = await write(post, self._channel, self._ledger)
        if written.stage != "waiting":
            for grant_id in ids:
                self._settle(grant_id)
            await self._ledger.forget(post)
            return False
        post.says, post.version = digest(written.message), written.version
        await self._ledger.save(post)
        try:
            try:
                ts = await self._channel.post(_key(post), written.message)
            except Failure as failure:
                if failure.code not in UNFIT:
                    raise
                ts = await self._channel.post(_key(post), written.bare)
        except Failure as failure:
            if not failure.in_doubt:
                await self._ledger.forget(post)
            if failure.may_be_the_message and post.lead in self._owed:
                self._owed[post.lead] = self._owed.pop(post.lead)  # Behind the others.
            raise
        await self._posted(post, ts)
        return True

    async def _posted(self, post: Post, ts: str) -> None:
        post.ts = ts
        for grant_id, its in self._ledger.covering(draft for draft, _ in self._owed.values()).items():
            if its is post and not (post.kind == "campaign" and grant_id in self._alone):
                self._settle(grant_id)
        for other, _ in self._ledger.spanning({post.lead: post.actor}):
            if other is not post:  # It has counted this draft as its own.
                self._updating.review(other)
        self._updating.wake()
        await self._ledger.save(post)

    def _settle(self, grant_id: str) -> None:
        self._owed.pop(grant_id, None)
        self._alone.discard(grant_id)


def _key(post: Post) -> str:
    return f"{post.lead} {post.tried_at}"
