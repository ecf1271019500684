"""The messages that a channel has, as the store remembers them. It holds ids and digests, and no word of an email."""

import hashlib
import zlib
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import orjson

from sendlatch_sidecar.gate import Job, Waiting

#: Beyond this many, the oldest message whose email has ended loses its text and is forgotten.
MAX_POSTS = 5000
# A change rewrites one part.
_PARTS = 64

#: Whether any of a message's emails is pending, or else can still go.
Stage = Literal["waiting", "going", "ended"]


@dataclass
class Post:
    """One message. This is a stored format: add fields at the end, with defaults."""

    #: Its grant, or the first that it was for.
    lead: str
    actor: str
    kind: Literal["email", "campaign", "burst"]
    #: The place in the audit chain when it was posted.
    seq: int
    #: A digest of the task, and the ids that a campaign or burst spans.
    task: str = ""
    first: str = ""
    last: str = ""
    #: Slack's name for it. Empty while it is not known whether it was posted.
    ts: str = ""
    #: When posting it began, in seconds since the epoch.
    tried_at: float = 0
    #: A digest of what it says, and the version of its lead that this was made from.
    says: str = ""
    version: str = ""
    stage: Stage = "waiting"
    #: The last edit of its grant.
    edit: str = ""


class Ledger:
    def __init__(self, job: Job) -> None:
        self._job = job
        #: By lead.
        self.posts: dict[str, Post] = {}
        self._parts: defaultdict[str, dict[str, Post]] = defaultdict(dict)
        # The campaigns and bursts, by actor and lead.
        self._shared: defaultdict[str, dict[str, Post]] = defaultdict(dict)

    async def load(self) -> None:
        for stored in await self._job.recall([f"posts:{number}" for number in range(_PARTS)]):
            for fields in orjson.loads(stored or "[]"):
                self.add(Post(*fields[: len(Post.__dataclass_fields__)]))

    def open_post(self, actor: str, kind: str, task: str) -> Post | None:
        """The campaign or burst that more drafts can join. Once none of its own waits, people have stopped looking."""
        posted = (post for post in self._shared[actor].values() if post.ts)
        return next((post for post in posted if (post.kind, post.task, post.stage) == (kind, task, "waiting")), None)

    def spanning(self, actors: Mapping[str, str]) -> Iterator[tuple[Post, list[str]]]:
        """The campaigns and bursts that span any of these grants, each with those. `actors` is by grant id."""
        by_actor = defaultdict(list)
        for grant_id in sorted(actors):
            by_actor[actors[grant_id]].append(grant_id)
        for actor, ids in by_actor.items():
            for post in [*self._shared[actor].values()]:
                if spanned := ids[bisect_left(ids, post.first) : bisect_right(ids, post.last)]:
                    yield post, spanned

    def covering(self, drafts: Iterable[Waiting]) -> dict[str, Post]:
        """By id, the message of each that has one."""
        by_id, found = {draft.id: draft for draft in drafts}, dict[str, Post]()
        for post, ids in self.spanning({draft.id: draft.actor for draft in by_id.values()}):
            found |= {one: post for one in ids if post.kind == "burst" or post.task == digest(by_id[one].task)}
        return found | {one: self.posts[one] for one in by_id if one in self.posts}

    def surplus(self, besides: Container[str]) -> Post | None:
        if len(self.posts) <= MAX_POSTS:
            return None
        ended = (post for post in self.posts.values() if post.stage == "ended" and post.lead not in besides)
        return min(ended, key=lambda post: post.lead, default=None)

    def add(self, post: Post) -> None:
        self.posts[post.lead] = self._parts[_part(post)][post.lead] = post
        if post.kind != "email":
            self._shared[post.actor][post.lead] = post

    async def save(self, post: Post) -> None:
        await self._write(_part(post))

    async def save_all(self) -> None:
        for part in list(self._parts):
            await self._write(part)

    async def forget(self, post: Post) -> None:
        del self.posts[post.lead], self._parts[_part(post)][post.lead]
        self._shared[post.actor].pop(post.lead, None)
        await self.save(post)

    async def _write(self, part: str) -> None:
        fields = [[*vars(post).values()] for post in self._parts[part].values()]
        await self._job.remember(part, orjson.dumps(fields).decode())


def digest(value: object) -> str:
    return hashlib.sha256(orjson.dumps(value)).hexdigest()[:16]


def _part(post: Post) -> str:
    return f"posts:{zlib.crc32(post.lead.encode()) % _PARTS}"
