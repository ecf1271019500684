"""What a subscriber is told. Times are microseconds by the store's clock."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple


class Topic(StrEnum):
    #: Grants have become pending, uncertain or failed, or have expired.
    ATTENTION = "attention"
    #: Pending grants have had a vote, and need one more.
    QUORUM = "quorum"
    #: Pending and uncertain grants are still waiting.
    REMINDER = "reminder"
    #: What has become of each grant, in order.
    OUTCOMES = "outcomes"


class Item(NamedTuple):
    """A grant as it stands now."""

    id: str
    #: Its name, such as PENDING.
    state: str
    actor: str
    task: str
    subject: str
    #: Only while it is pending, as are the next three. A sign-on's name is its provider's word, so escape it.
    approved_by: tuple[str, ...] = ()
    #: How many more must approve.
    needs: int = 0
    expires_at: int = 0
    send_at: int = 0
    #: Only in a reminder: it is about to expire.
    expiring: bool = False
    #: Only in a reminder: its `send_at` is near, or has passed.
    due: bool = False


class Outcome(NamedTuple):
    """One audit event, with no more of its grant than the agent can read."""

    #: The same whenever this event is told, and never that of another.
    id: str
    outcome: str
    time: str
    grant: str
    state: str
    actor: str
    task: str
    fingerprint: str
    reason: str
    superseded_by: str
    supersedes: str
    possibly_sent: bool


class Notice(NamedTuple):
    topic: Topic
    #: The same when it is offered again, by any sidecar.
    key: str
    #: Every grant that it is about, unless the topic is OUTCOMES.
    items: Sequence[Item] = ()
    outcomes: Sequence[Outcome] = ()
