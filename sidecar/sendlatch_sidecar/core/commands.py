"""What the rules are asked, and what they answer. The gate has checked the caller's role already."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from types import MappingProxyType
from typing import ClassVar, Generic, NamedTuple, TypeVar

from sendlatch.v1.gate_pb2 import Resolution
from sendlatch.v1.grant_pb2 import Flag, Outcome
from sendlatch_sidecar.core.frequency import Counts
from sendlatch_sidecar.core.principal import Principal
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.scopes import Scopes

Answer = TypeVar("Answer", covariant=True)
NO_POLICY = "none"
#: The name of no set of policies, so that the grant is judged again.
UNSETTLED = "unsettled"


class Counting(NamedTuple):
    """What is left to judge of an email once its recipients' counts are known."""

    people: Sequence[int]
    #: Pure and quick: it runs only the rules that name the counts.
    judge: Callable[[Mapping[int, Counts]], "Verdict"]
    #: A digest of those rules.
    rules: int = 0


#: Every address that gets an email, each with the names of the entries that would suppress it.
Recipients = Mapping[str, Sequence[str]]


class Verdict(NamedTuple):
    """What policy says about an email. The default is what it says with no rules."""

    policy: str = ""
    #: The deny rule that matched.
    denied_by: str = ""
    #: The allow rules that matched, with their budgets. Empty if a review rule matched too.
    allowed_by: tuple[tuple[str, int], ...] = ()
    reviewed_by: str = ""
    #: For the agent, when denied. Otherwise for the reviewer, if it is a cap that asks for them.
    reason: str = ""
    quorum: int = 1
    lifetime: int = 0
    undo: int = 0
    #: Names all the policies that had a say: this sidecar's, and any others in its fleet.
    judged_by: str = NO_POLICY
    #: The deny rule met an error and no other matched. That refuses a new email, but only holds a waiting one.
    #: Without `denied_by`, the rule is that of a sidecar that may have crashed, and only holds a new one too.
    unsure: bool = False
    #: Set if a rule names `sent_day` or `sent_week`. The rules then use this verdict only through `caps.counted`.
    counting: Counting | None = None
    #: Every review rule that matched.
    reviews: frozenset[str] = frozenset()


class Way(Enum):
    """How the mailbox of a grant that the mailer sends stands in today's configuration."""

    OPEN = auto()
    #: That is for another sidecar on the store to say.
    ELSEWHERE = auto()
    #: Another mailbox than the one that was shown would send it.
    MOVED = auto()
    #: Its actor may no longer use it.
    BARRED = auto()
    GONE = auto()


class Route(NamedTuple):
    way: Way
    #: For people, unless the way is open or elsewhere.
    why: str = ""
    #: The one that it has moved to.
    mailbox: str = ""


class InForce(NamedTuple):
    """A tenant's policies and reviewers as they stand now, which may not be as they stood at the request."""

    policy: str = NO_POLICY
    #: None if no sidecar's configuration says who they are.
    reviewers: frozenset[str] | None = None
    #: Those who were reviewers a moment ago, and whose file may be half saved or whose sidecar may be restarting.
    in_doubt: frozenset[str] = frozenset()
    #: When `reviewers` was known to be complete. Someone may have been added since, at another sidecar.
    complete_at: int = 0
    #: When each former reviewer was removed.
    removed_at: Mapping[str, int] = MappingProxyType({})
    #: False while the policy file cannot be loaded, since it may have been meant to take an allow rule away.
    rules_may_allow: bool = True
    route: Callable[[Record], Route] | None = None
    scopes: Scopes = Scopes()
    #: A rule names `sent_day` or `sent_week`, so no earlier verdict will do for an approval.
    has_caps: bool = False
    #: For each name that a configuration ties to others, all the names of that person.
    ties: Mapping[str, frozenset[str]] = MappingProxyType({})
    #: This sidecar has [sso]. Access that nobody lists is then gone, even if `reviewers` is None.
    has_sign_on: bool = False


@dataclass(slots=True, eq=False, repr=False, kw_only=True)
class Draft:
    """A validated email, on its way to becoming a grant."""

    #: Everything about the grant that does not depend on the store or the time.
    record: Record
    verdict: Verdict
    #: The same for emails that a recipient would call the same.
    digest_as_seen: str
    #: Its flags and verdict if such an email has been requested already, and may go out.
    as_copy: tuple[Sequence[Flag], Verdict]
    #: A serialized Content, and its fields as text to search.
    content: bytes
    search: str
    #: For a store that has a word index: the words of those fields and of the bodies.
    words: str | None = None
    #: The blobs that `content` names, and that are not held for this grant yet.
    blobs: Mapping[str, memoryview] = field(default_factory=dict)
    #: Whether they are too large to be saved in the grant's own transaction.
    blobs_first: bool = False
    #: How many bytes it would add to the store.
    new_bytes: int
    key: str = ""
    merge: bool = False
    #: With a key, `merge` passes over every grant that has ended; or over those that failed or were revoked unsent.
    review: bool = False
    retry: bool = False
    #: For the audit event: the tool's name and version, if it has either.
    tool: tuple[str, str] | None = None
    #: For a submitted message with an id: the entries that name the grant which carries it to each recipient,
    #: and the grant that was made for just these recipients. For an edit of one: only those whom it adds.
    deliveries: Mapping[str, str] = field(default_factory=dict)
    envelope: str = ""
    #: For an edit: the entries of the recipients whom it takes out.
    left_out: Sequence[str] = ()
    recipients: Recipients = field(default_factory=dict)


class Examination(NamedTuple):
    """What the gate found on reading a grant's email, which the rules never load."""

    unknown_field: str = ""
    changed_fields: tuple[str, ...] = ()


class Settled(NamedTuple):
    record: Record
    #: No grant was made, or for Revoke nothing was withdrawn, because it had been done before.
    duplicate: bool = False
    #: Those of a submitted message's recipients whom other grants carry it to. If there are any, no grant was made.
    covered: Mapping[str, Record] = MappingProxyType({})
    #: Those of `covered` who get nothing after all, since a reviewer's edit took them out.
    left_out: Sequence[str] = ()


class Claimed(NamedTuple):
    record: Record
    lease: int


class Unfinished(Enum):
    """Nothing was decided. The gate must do this outside the lock, and repeat the command."""

    #: Read the grant's email, and give the Consume an Examination.
    EXAMINE = auto()
    #: Policy has changed. Give the command its verdict on the grant's email.
    JUDGE = auto()
    #: The draft would make a grant. A refused or repeated one never gets this far, so it costs no disk.
    STORE_BLOBS = auto()
    #: The tenant's counts are too far behind its grants. The engine sees to this one itself.
    COUNT = auto()


@dataclass(slots=True, eq=False, repr=False)
class Command(Generic[Answer]):
    """Something to decide for one tenant. The type argument is its answer, unless it is refused."""

    #: Whether it can approve a pending grant.
    approves: ClassVar[bool] = False

    by: Principal
    tenant: str
    #: Empty for a command that is about no existing grant.
    grant_id: str
    trace: str = field(default="", kw_only=True)
    #: Given with a command that can bring an email nearer to being sent.
    in_force: InForce | None = field(default=None, kw_only=True)
    #: What the policies in force say of the grant's email, once they have been asked.
    verdict: Verdict | None = field(default=None, kw_only=True)
    #: Those of the grant's email, if the gate has them.
    recipients: Recipients | None = field(default=None, kw_only=True)


@dataclass(slots=True, eq=False, repr=False)
class WithDraft(Command[Settled | Unfinished]):
    """A command that may make a grant."""

    draft: Draft


@dataclass(slots=True, eq=False, repr=False)
class Request(WithDraft):
    """An agent asks for its draft to be approved."""


@dataclass(slots=True, eq=False, repr=False)
class Approve(Command[Settled | Unfinished]):
    """A reviewer approves the grant that they were shown."""

    approves = True

    fingerprint: str
    ttl: int
    #: Whether they were shown that it may have been sent.
    warned: bool = False
    #: The mailbox that they were shown, if they say.
    mailbox: str = field(default="", kw_only=True)


class Check(NamedTuple):
    """Holds back an edit that a person typed until they have accepted its warnings."""

    #: What the edit leaves broken, which only a comparison with the original shows.
    broken: Sequence[Flag] = ()
    confirmation: str = ""


@dataclass(slots=True, eq=False, repr=False)
class ApproveEdit(WithDraft):
    """A reviewer approves their own draft in place of the grant that they were shown."""

    approves = True

    fingerprint: str
    ttl: int
    #: Whether they were shown that it may have been sent.
    warned: bool = False
    #: The mailbox that they were shown, if they say.
    mailbox: str = field(default="", kw_only=True)
    check: Check | None = None


@dataclass(slots=True, eq=False, repr=False)
class ApproveWhole(WithDraft):
    """A reviewer requests a draft on an agent's behalf, and approves it."""

    approves = True

    ttl: int


@dataclass(slots=True, eq=False, repr=False)
class Reject(Command[Settled]):
    reason: str
    #: The reviewer wants a redraft, and the reason is their feedback.
    request_changes: bool = False


@dataclass(slots=True, eq=False, repr=False)
class Revoke(Command[Settled]):
    reason: str


@dataclass(slots=True, eq=False, repr=False)
class Resolve(Command[Settled]):
    claim: int
    resolution: Resolution.ValueType


@dataclass(slots=True, eq=False, repr=False)
class Retry(Command[Settled]):
    """A reviewer approves afresh an email that certainly failed. It always comes with today's verdict."""

    approves = True

    claim: int
    #: As a Draft's.
    digest_as_seen: str
    #: Whether the tenant has sent the same email since this one was requested.
    mailed_since: bool = False
    #: The entries of a Draft's `deliveries`, if the email has an id of its own.
    deliveries: Sequence[str] = ()


@dataclass(slots=True, eq=False, repr=False, kw_only=True)
class Consume(Command[Claimed | Unfinished]):
    #: Of the email that the caller means to send.
    fingerprint: str
    token_hash: bytes
    #: The idempotent provider that it will go to, if any, and how long that remembers a request.
    scope: str = ""
    window: int = 0
    examination: Examination | None = None


@dataclass(slots=True, eq=False, repr=False)
class Report(Command[Settled]):
    token_hash: bytes
    outcome: Outcome.ValueType
    detail: str
    provider_id: str = ""
    unknown_recipients: Sequence[str] = field(default=(), kw_only=True)


@dataclass(slots=True, eq=False, repr=False)
class Suppress(Command[int]):
    #: Addresses and domains, by the names of their entries.
    listed: Mapping[str, str]
    note: str = ""


@dataclass(slots=True, eq=False, repr=False)
class Unsuppress(Command[int]):
    names: Sequence[str]


@dataclass(slots=True, eq=False, repr=False)
class EraseSuppressions(Command[int]):
    """Takes the address and the note out of these entries of the suppression list."""

    names: Sequence[str]
    #: Those of them that are to be added, as digests, if they are not there.
    adding: Sequence[str] = ()


@dataclass(slots=True, eq=False, repr=False)
class Tick(Command[Settled]):
    """Stores what time has done to a grant, and with `in_force`, what a change of policy or reviewers has."""


@dataclass(slots=True, eq=False, repr=False)
class AuditDenials(Command[Settled]):
    """Writes the denials that a flood has kept out of a grant's audit trail, so that a receipt can count them."""


@dataclass(slots=True, eq=False, repr=False)
class MarkRestored(Command[None]):
    """Records that the store is a restored copy, so that for a while a new request may be one that it has lost."""

    #: For the audit event: what showed it, and the seq and hash of the furthest event that is known to be gone.
    cause: str = ""
    lost: tuple[int, str] | None = None


@dataclass(slots=True, eq=False, repr=False)
class EndRecovery(Command[bool]):
    """An operator says that no agent will repeat a lost request. The answer is whether they were still expected."""


@dataclass(slots=True, eq=False, repr=False)
class Recover(Command[Settled]):
    """Distrusts a grant that was live in a restored store."""


@dataclass(slots=True, eq=False, repr=False)
class Purge(Command[Settled]):
    """Removes the content of a grant that ended at least `age` ago."""

    age: int
    #: Of the email as it arrives, for receipts that are made once it is gone.
    digests: Mapping[str, str] = field(default_factory=dict)


@dataclass(slots=True, eq=False, repr=False)
class Erase(Command[Settled]):
    """Revokes a grant if it is live, and removes its content whatever its state."""

    #: As a Purge's.
    digests: Mapping[str, str] = field(default_factory=dict)


@dataclass(slots=True, eq=False, repr=False)
class EraseKeys(Command[None]):
    """Leaves only a digest of the names of these keys' entries."""

    names: Sequence[str]
