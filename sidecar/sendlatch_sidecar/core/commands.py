"""What the rules are asked, and what they answer. The gate has checked the caller's role already."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from sendlatch.errors import Denied, SendlatchError
from sendlatch.v1.gate_pb2 import Resolution
from sendlatch.v1.grant_pb2 import Outcome
from sendlatch_sidecar.core.principal import Principal
from sendlatch_sidecar.core.record_pb2 import Record


class Verdict(NamedTuple):
    """What policy says about an email. The default is what it says with no rules."""

    policy: str = ""
    #: The deny rule that matched.
    denied_by: str = ""
    #: The allow rules that matched, with their budgets. Empty if a review rule matched too.
    allowed_by: tuple[tuple[str, int], ...] = ()
    reviewed_by: str = ""
    #: For the agent, when denied.
    reason: str = ""
    quorum: int = 1
    lifetime: int = 0
    undo: int = 0


@dataclass(slots=True)
class Draft:
    """A validated email, on its way to becoming a grant."""

    #: Everything about the grant that does not depend on the store or the time.
    record: Record
    verdict: Verdict
    #: A serialized Content, and the words that a search looks through.
    content: bytes
    search: str
    #: How many bytes it would add to the store.
    new_bytes: int
    key: str = ""
    merge: bool = False
    blobs_stored: bool = True
    #: For the audit event: the tool's name and version, if it has either.
    tool: tuple[str, ...] = ()


class Examination(NamedTuple):
    """What the gate found on reading a grant's email, which the rules never load."""

    unknown_field: str = ""
    changed_fields: tuple[str, ...] = ()
    denied_by: str = ""


@dataclass(slots=True)
class Command:
    by: Principal
    tenant: str
    grant_id: str
    trace: str = field(default="", kw_only=True)


@dataclass(slots=True)
class Request(Command):
    draft: Draft


@dataclass(slots=True)
class Approve(Command):
    """With a grant id and fingerprint, approves that. With a draft too, an edit. With only a draft, it."""

    fingerprint: str
    ttl: int
    draft: Draft | None = None


@dataclass(slots=True)
class Reject(Command):
    reason: str


@dataclass(slots=True)
class Revoke(Command):
    reason: str


@dataclass(slots=True)
class Consume(Command):
    fingerprint: str
    token_hash: bytes
    #: The policy in force, if it has a deny rule.
    policy: str
    scope: str
    window: int
    examination: Examination | None


@dataclass(slots=True)
class Report(Command):
    token_hash: bytes
    outcome: Outcome.ValueType
    detail: str


@dataclass(slots=True)
class Resolve(Command):
    claim: int
    resolution: Resolution.ValueType


@dataclass(slots=True)
class Tick(Command):
    """Stores what the passing of time has done to a grant."""


@dataclass(slots=True)
class Recover(Command):
    """Distrusts a grant that was live in a restored store. Without a grant id, marks the audit chain."""


@dataclass(slots=True)
class Purge(Command):
    """Removes the content of a grant that ended at least `age` ago."""

    age: int


class Settled(NamedTuple):
    record: Record
    #: No grant was made, or for Revoke nothing was withdrawn, because it had been done before.
    duplicate: bool = False


class Claimed(NamedTuple):
    record: Record
    lease: int


class Unfinished(Enum):
    """Nothing was decided. The gate must do this outside the lock, and repeat the command."""

    #: Read the grant's email, and give the Consume an Examination.
    EXAMINE = auto()
    #: The draft would make a grant. A refused or repeated one never gets this far, so it costs no disk.
    STORE_BLOBS = auto()


Answer = Settled | Claimed | Unfinished | Denied | SendlatchError
