"""The pending drafts that have no message yet, and which of them are to share one."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence

from sendlatch_sidecar.frontends.slack.channel import Channel
from sendlatch_sidecar.frontends.slack.ledger import Ledger, Post, digest
from sendlatch_sidecar.gate import Waiting

#: More of one agent's drafts than this, all without a message yet, get one between them. Slack takes one a second.
MAX_BACKLOG = 100
# Fewer drafts of a task go with the rest of a burst, or countless small tasks would be a flood of their own.
_MIN_CAMPAIGN_IN_BURST = 10


class Backlog:
    def __init__(self, channel: Channel, ledger: Ledger) -> None:
        self._channel, self._ledger = channel, ledger
        self.backoff = channel.backoff("posts")
        #: By id, oldest first.
        self.drafts: dict[str, Waiting] = {}
        # When each has waited long enough for others of its campaign.
        self._gathered_at: dict[str, float] = {}
        # Those that have been compared with the rest of their task, and are in no campaign so far.
        self._alone: set[str] = set()

    def add(self, draft: Waiting) -> None:
        self.drafts[draft.id] = draft
        self._gathered_at.setdefault(draft.id, time.monotonic() + self._channel.gather_seconds)

    def remove(self, grant_ids: Iterable[str]) -> None:
        for grant_id in self.drafts.keys() & grant_ids:
            del self.drafts[grant_id], self._gathered_at[grant_id]
            self._alone.discard(grant_id)
            self.backoff.clear(grant_id)

    def remove_shown_by(self, post: Post) -> None:
        shown = {grant_id for grant_id, its in self._ledger.covering(self.drafts.values()).items() if its is post}
        self.remove(shown - self._alone if post.kind == "campaign" else shown)

    def postable(self) -> list[Waiting]:
        """Leaves out those whose message may have been posted."""
        in_doubt = {grant_id for grant_id, post in self._ledger.covering(self.drafts.values()).items() if not post.ts}
        return [draft for draft in self.drafts.values() if draft.id not in in_doubt]

    def due_at(self, draft: Waiting) -> float:
        """By the monotonic clock."""
        return max(self._gathered_at[draft.id], self.backoff.until(draft.id))

    async def next_message(self, first: Waiting) -> tuple[Post, list[str]] | None:
        """A message, and the drafts that it is for. None if this look has only ruled out a campaign."""
        now = time.monotonic()
        drafts = [draft for draft in self.postable() if self.backoff.until(draft.id) <= now]
        ((actor, count),) = Counter(draft.actor for draft in drafts).most_common(1)
        if count > MAX_BACKLOG:
            flood = [draft for draft in drafts if draft.actor == actor]
            uncompared = [draft for draft in flood if draft.task and draft.id not in self._alone]
            task, size = next(iter(Counter(draft.task for draft in uncompared).most_common(1)), ("", 0))
            if size < _MIN_CAMPAIGN_IN_BURST:
                ids = [draft.id for draft in flood]
                return Post(ids[0], actor, "burst", 0, "", min(ids), max(ids)), ids
            first = next(draft for draft in uncompared if draft.task == task)
        if not first.task or first.id in self._alone:
            return Post(first.id, first.actor, "email", 0), [first.id]
        if ids := await self._campaign([one for one in drafts if (one.actor, one.task) == (first.actor, first.task)]):
            return Post(ids[0], first.actor, "campaign", 0, digest(first.task), min(ids), max(ids)), ids
        return None

    async def _campaign(self, drafts: Sequence[Waiting]) -> list[str]:
        """Those of these drafts of one task that are in a campaign, after any whose own message is to become its."""
        ids, (_, actor, task) = {draft.id for draft in drafts}, drafts[0]
        is_open = self._ledger.open_post(actor, "campaign", digest(task)) is not None
        campaigns = await self._channel.mirror.campaigns(actor, task)
        members = {grant_id for some in campaigns if is_open or len(some) > 1 for grant_id in some}
        ids &= self.drafts.keys()
        self._alone |= ids - members
        if not (joining := members & ids):
            return []
        self._alone -= joining
        # The first of a campaign that trickles in has been posted as an email.
        posts = filter(None, map(self._ledger.posts.get, members))
        posted = sorted(post.lead for post in posts if post.kind == "email" and post.ts)
        return [*([] if is_open else posted[:1]), *sorted(joining)]
