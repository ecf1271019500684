"""One command's view of a tenant: the facts that it reads, and the changes that it asks for."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from sendlatch.errors import BadClock
from sendlatch_sidecar.core import allowance
from sendlatch_sidecar.core.commands import Command, Draft
from sendlatch_sidecar.core.damage import record_of
from sendlatch_sidecar.core.keys import pending_entry
from sendlatch_sidecar.core.masking import lasting, without_addresses
from sendlatch_sidecar.core.record_pb2 import Counter, Record
from sendlatch_sidecar.core.spans import SECOND
from sendlatch_sidecar.core.states import NAMES, PENDING, State
from sendlatch_sidecar.core.tally import Tally
from sendlatch_sidecar.core.terms import Limits, Times

_PLAUSIBLE = range(1_577_836_800 * SECOND, 7_258_118_400 * SECOND)  # The years 2020 to 2199.
CLOCK_SLACK = 5 * SECOND


def plausible(now: int) -> int:
    """The time, or 0 if the clock cannot be right."""
    return now if type(now) is int and now in _PLAUSIBLE else 0


class Clock(NamedTuple):
    """What the sidecar has seen the store's clock do. It decides whether a later time on a grant was the error."""

    #: It has just gone back, and not to where it was before a jump.
    suspect: bool = False
    #: It has run evenly for long enough to be taken as right.
    steady: bool = False
    #: How far it had jumped ahead, if it has been seen to come back.
    jump: int = 0
    #: How far it last went back otherwise, and to what time.
    set_back: int = 0
    set_back_to: int = 0
    #: Its latest steps either way, oldest first, each as the time that it left and the time that it went to.
    steps: tuple[tuple[int, int], ...] = ()

    def skipped_since(self, time: int) -> int:
        """How much of what the clock has gained since `time` was gained by jumping.

        A clock that has been behind and comes back has gained nothing, except on a time that it gave meanwhile.
        """
        skipped = until_last = left = landed = 0
        for before, after in self.steps:
            back_from_behind = landed < left and abs((after - before) - (left - landed)) <= CLOCK_SLACK
            if back_from_behind and not landed <= time <= before:
                skipped = until_last
            else:
                until_last, skipped = skipped, max(skipped + max(after, time) - max(before, time), 0)
            left, landed = before, after
        return skipped


class Facts(Protocol):
    """A tenant's stored state, which nobody else can change during the command."""

    times: Times
    limits: Limits
    clock: Clock
    #: The checkpoints file cannot be read, and might show that the store has lost commits.
    uncompared: bool

    def grant(self, grant_id: str) -> bytes | None:
        """A serialized Record."""

    def duplicates(self, fingerprint: str) -> Sequence[str]:
        """The grants with this fingerprint whose `duplicate_until` is still ahead, latest first."""

    def entry(self, name: str) -> bytes | None:
        """The id of a key's grant or of a copy, a serialized Counter, or a mark."""

    def entries_among(self, names: Collection[str]) -> Mapping[str, bytes]:
        """Those that exist, read together."""

    def tally(self) -> Tally:
        """The counts for caps, with every earlier command in them."""


@dataclass(slots=True)
class Changes:
    """Saved all together or not at all."""

    grants: dict[str, Record] = field(default_factory=dict)
    events: list[dict[str, Any]] = field(default_factory=list)
    entries: dict[str, bytes] = field(default_factory=dict)
    created: Draft | None = None
    purged: str = ""
    #: For an erasure: the grant whose task has changed, and the entries to delete.
    renamed: str = ""
    dropped: tuple[str, ...] = ()


class Unit:
    """A unit of work. It changes nothing itself: dropping it undoes all that it did."""

    __slots__ = ("by", "changes", "command", "facts", "now", "updated_counters", "updated_grants")

    def __init__(self, facts: Facts, command: Command[object], now: int) -> None:
        self.facts = facts
        self.command, self.by = command, command.by
        self.now = plausible(now)
        self.changes = Changes()
        #: The grants and counters that were brought up to date, which holds whether or not the command does.
        self.updated_grants: list[str] = []
        self.updated_counters: list[str] = []

    def clock_is_good(self, record: Record | None = None) -> bool:
        return bool(self.now) and (record is None or self.now >= record.changed_at - CLOCK_SLACK)

    def need_clock(self, record: Record | None = None) -> None:
        if not self.clock_is_good(record):
            raise BadClock("The store's clock is invalid or has gone back. Set it right, and try again.")

    def load(self, grant_id: str) -> Record | None:
        if grant_id in self.changes.grants:
            return self.changes.grants[grant_id]
        stored = self.facts.grant(grant_id)
        return None if stored is None else record_of(grant_id, stored)

    def move(self, record: Record, state: State.ValueType, kind: str, **details: Any) -> None:
        """The only way that a grant's state changes, so none changes without its event."""
        if (record.state == PENDING) != (state == PENDING):
            name = pending_entry(record.actor)
            pending = self.counter(name)
            pending.total += 1 if state == PENDING else -1
            self.save_counter(name, pending)
        record.state = state
        record.changed_at = max(record.changed_at, self.now)
        self.save(record, kind, **details)

    def save(self, record: Record, kind: str, **details: Any) -> None:
        if record.erased:  # A later reason or reply may quote the email, which is no longer there to compare.
            record.reason, record.provider_id = "Its email was erased.", without_addresses(record.provider_id)
            details.pop("detail", None)
        self.changes.grants[record.id] = record
        self.audit(kind, record, **details)

    def audit(self, kind: str, record: Record | None, **details: Any) -> None:
        """Adds an audit event. Events outlive retention, so they hold no content, and their free text no address."""
        event = {"kind": kind, "by": self.by.name}
        if (person := self.by.person) and "by" not in details:
            event |= {"by_name": person.display_name, "by_issuer": person.issuer, "by_subject": person.subject}
        if record is not None:
            event["grant"] = record.id
            event["actor"] = record.actor
            event["state"] = NAMES[record.state]
            event["fingerprint"] = record.fingerprint
        for name, value in details.items():
            if value and name in ("reason", "detail") and kind != "denied":  # A denial's reason is a code.
                event[name] = lasting(value, record)
            elif value:
                event[name] = without_addresses(value) if name == "task" else value
        if self.command.trace:
            event["traceparent"] = self.command.trace
        self.changes.events.append(event)

    def entry(self, name: str) -> bytes | None:
        return self.changes.entries.get(name) or self.facts.entry(name)

    def counter(self, name: str) -> Counter:
        return Counter.FromString(self.entry(name) or b"")

    def save_counter(self, name: str, counter: Counter) -> None:
        # A zero counter serializes to nothing, which would read as "look in the store".
        self.changes.entries[name] = counter.SerializeToString() or b"\x08\x00"

    def spend(self, name: str, amount: int, hourly: int) -> bool:
        """Counts `amount` against an allowance that holds for every stretch of an hour, if it fits."""
        counter = self.last_hour(name)
        if fits := allowance.spend(counter, amount, hourly, self.now):
            self.save_counter(name, counter)
        return fits

    def last_hour(self, name: str) -> Counter:
        if allowance.keep_last_hour(counter := self.counter(name), self.now):
            self.save_counter(name, counter)
            self.updated_counters.append(name)
        return counter
