"""A grant as the client sees it."""

import json
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from enum import Enum
from typing import Any, Generic, NamedTuple, TypeVar

from sendlatch.v1 import gate_pb2, grant_pb2
from sendlatch.v1.action_pb2 import EmailAction

T = TypeVar("T")


def name_shown(name: str, display_name: str) -> str:
    """A principal's name, after what their sign-on provider calls them. That alone could be anyone's."""
    if not display_name:
        return name
    reads_as_several = not set(display_name).isdisjoint(',;()"')
    return f"{json.dumps(display_name, ensure_ascii=False) if reads_as_several else display_name} ({name})"


class State(Enum):
    """Where a grant is in its life; see docs/grants.md."""

    PENDING = grant_pb2.STATE_PENDING
    APPROVED = grant_pb2.STATE_APPROVED
    CONSUMED = grant_pb2.STATE_CONSUMED
    SENT = grant_pb2.STATE_SENT
    FAILED = grant_pb2.STATE_FAILED
    UNCERTAIN = grant_pb2.STATE_UNCERTAIN
    REJECTED = grant_pb2.STATE_REJECTED
    REVOKED = grant_pb2.STATE_REVOKED
    EXPIRED = grant_pb2.STATE_EXPIRED
    SUPERSEDED = grant_pb2.STATE_SUPERSEDED


class Outcome(Enum):
    """What became of a claim; see grant.proto."""

    ACCEPTED = grant_pb2.OUTCOME_ACCEPTED
    REFUSED = grant_pb2.OUTCOME_REFUSED
    NOT_SENT = grant_pb2.OUTCOME_NOT_SENT
    PAUSED = grant_pb2.OUTCOME_PAUSED
    UNCERTAIN = grant_pb2.OUTCOME_UNCERTAIN


class Resolution(Enum):
    """A reviewer's finding on an uncertain send, or RETRY for one that certainly failed."""

    ARRIVED = gate_pb2.RESOLUTION_ARRIVED
    GIVE_UP = gate_pb2.RESOLUTION_GIVE_UP
    SEND_AGAIN = gate_pb2.RESOLUTION_SEND_AGAIN
    RETRY = gate_pb2.RESOLUTION_RETRY


class Level(Enum):
    NOTE = grant_pb2.LEVEL_NOTE
    CHECK = grant_pb2.LEVEL_CHECK
    DANGER = grant_pb2.LEVEL_DANGER


class Flag(NamedTuple):
    kind: str
    level: Level
    detail: str


def flags_of(messages: Iterable[grant_pb2.Flag]) -> tuple[Flag, ...]:
    return tuple(Flag(flag.kind, Level(flag.level), flag.detail) for flag in messages)


class _Field(Generic[T]):
    """The field of the same name in the grant's message, read when it is asked for."""

    def __init__(self, convert: Callable[[Any], T]) -> None:
        self._convert = convert

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, grant: "Grant", owner: type) -> T:
        return self._convert(getattr(grant.message, self._name))


def _time(stamp: Any) -> datetime:
    return datetime.fromtimestamp(stamp.ToMicroseconds() / 1e6, UTC)


class Grant:
    """A snapshot of a grant. grant.proto describes each field."""

    __slots__ = ("_action", "_fetch", "duplicate", "message")

    id = _Field(str)
    state = _Field(State)
    fingerprint = _Field(str)
    tenant = _Field(str)
    actor = _Field(str)
    task = _Field(str)
    send = _Field(bool)
    note = _Field(str)
    summary: _Field[grant_pb2.Summary] = _Field(lambda summary: summary)
    flags = _Field(flags_of)
    quorum = _Field(int)
    approvals: _Field[tuple[str, ...]] = _Field(
        lambda approvals: tuple(name_shown(one.reviewer, one.display_name) for one in approvals)
    )
    create_time = _Field(_time)
    update_time = _Field(_time)
    expire_time = _Field(_time)
    not_before = _Field(_time)
    superseded_by = _Field(str)
    supersedes = _Field(str)
    reason = _Field(str)
    claim = _Field(int)
    possibly_sent = _Field(bool)
    revoked = _Field(bool)
    rule = _Field(str)
    policy = _Field(str)
    message_id = _Field(str)
    marker = _Field(str)
    provider_id = _Field(str)
    review_url = _Field(str)
    purged = _Field(bool)
    mailbox = _Field(str)
    changes_requested = _Field(bool)
    revises = _Field(str)
    revised_by = _Field(str)
    context_count = _Field(int)
    suppressed = _Field(bool)

    def __init__(
        self,
        message: grant_pb2.Grant,
        action: EmailAction | Callable[[], EmailAction],
        duplicate: bool = False,
        fetch: Callable[[str, bool], "Grant"] | None = None,
    ) -> None:
        self.message = message
        self._action, self._fetch = action, fetch
        #: The call found this grant and made none.
        self.duplicate = duplicate

    @property
    def action(self) -> EmailAction:
        """The email, with tenant and actor filled in, checked against the fingerprint.

        `request`, `get` and `wait` bring it along. Otherwise the first use fetches it with a blocking
        call, so async code should `await client.get(grant.id)`.
        """
        if callable(self._action):
            self._action = self._action()
        return self._action

    @property
    def send_at(self) -> datetime | None:
        """The time that it was requested for, if any."""
        return self.message.send_at.ToDatetime(UTC) if self.message.HasField("send_at") else None

    @property
    def scheduled(self) -> bool:
        """Whether it is approved, and by this machine's clock is waiting for its `send_at`."""
        return self.state is State.APPROVED and self.send_at is not None and self.send_at > datetime.now(UTC)

    @property
    def feedback(self) -> str | None:
        """What a reviewer wants changed in a redraft. None after any other decision, such as a refusal."""
        return self.reason if self.changes_requested else None

    @property
    def context(self) -> tuple[bytes | str, ...]:
        """The emails and texts that the agent gave the reviewer. An adapter gets none.

        `get` brings them along. Otherwise the first use fetches them, as for `action`.
        """
        if self._fetch and not self.message.context_items:
            self.message.context_items.extend(self._fetch(self.id, True).message.context_items)
            self._fetch = None
        return tuple(item.email if item.HasField("email") else item.text for item in self.message.context_items)

    def __repr__(self) -> str:
        return f"<Grant {self.id} {self.state.name}{', changes requested' if self.changes_requested else ''}>"


class Revocation(NamedTuple):
    """What `revoke_all` did."""

    revoked: int
    #: Grants whose email has gone, or may have.
    too_late: tuple[str, ...]


class Suppression(NamedTuple):
    """An entry of the suppression list. suppression.proto describes each field."""

    #: An address, or a domain without an @. None once it has been erased.
    address: str | None
    digest: str
    #: "reviewer", "agent" or "bounce".
    source: str
    added_by: str
    create_time: datetime
    note: str
    grant_id: str
