"""One transaction: reads the facts, has the rules decide, and saves the changes with their audit events."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Protocol

from sendlatch.errors import Unavailable
from sendlatch_sidecar.audit import chain
from sendlatch_sidecar.core import rules, states, suppression
from sendlatch_sidecar.core.commands import Approve, Claimed, Command, Unfinished, WithDraft
from sendlatch_sidecar.core.tally import Tally
from sendlatch_sidecar.core.terms import Limits, Times
from sendlatch_sidecar.core.unit import Changes, Clock, plausible
from sendlatch_sidecar.runtime import counting, prefetch
from sendlatch_sidecar.runtime.clock import ClockWatch
from sendlatch_sidecar.runtime.records import records_in
from sendlatch_sidecar.store.interface import (
    BlobRow,
    ContentRow,
    EventRow,
    GrantRow,
    Head,
    Store,
    Transaction,
    Writes,
    records_and_entries,
)

Events = list[dict[str, Any]]

_MAX_CHECKS = 3


class Guard(Protocol):
    """Keeps commands from being decided on a store that may have lost commits."""

    #: As `Facts.uncompared`.
    uncompared: bool

    def checker(self, tenants: Collection[str]) -> Callable[[Transaction], bool]:
        """Called before a transaction. What it gives says, within that, whether commands may be decided."""

    def saw(self, heads: Mapping[str, Head], claimed: bool) -> None:
        """Called after a transaction that passed the check has committed, and before any claim in it is handed out."""

    def settle(self, tenants: Collection[str]) -> object:
        """Called after one that did not, to put the store right."""


def transact(
    store: Store,
    commands: Sequence[Command[object]],
    times: Times,
    limits: Limits,
    watch: ClockWatch,
    guard: Guard | None = None,
) -> tuple[list[object], Events]:
    """Decides commands in order, and gives an answer or a refusal for each. If it raises, nothing was decided."""
    tenants, writes = {command.tenant for command in commands}, Writes()
    uncompared = guard is not None and guard.uncompared
    for _ in range(_MAX_CHECKS):
        may_decide = guard.checker(tenants) if guard else lambda _: True
        with store.transaction(tenants) as txn:
            decided = None
            if may_decide(txn):
                decided = decide_all(store, txn, commands, times, limits, watch, writes, uncompared)
            heads = {tenant: txn.heads[tenant] for tenant in tenants} | writes.heads
            if decided:
                txn.save(writes)
        if decided:
            if guard:
                guard.saw(heads, Claimed in map(type, decided[0]))
            return decided
        if guard:
            guard.settle(tenants)
    raise Unavailable("The store is being recovered. Try again shortly.")


def decide_all(
    store: Store,
    txn: Transaction,
    commands: Sequence[Command[object]],
    times: Times,
    limits: Limits,
    watch: ClockWatch,
    writes: Writes,
    uncompared: bool = False,
) -> tuple[list[object], Events]:
    """Adds the commands' changes to `writes`, for the caller to save."""
    clock, now = watch.observe(txn.now), plausible(txn.now)
    by_tenant: dict[str, list[Command[object]]] = {}
    for command in commands:
        by_tenant.setdefault(command.tenant, []).append(command)
    facts = {
        tenant: _Facts(store, txn, own, times, limits, clock, writes, uncompared) for tenant, own in by_tenant.items()
    }
    answers: list[object] = []
    events: Events = []
    for command in commands:
        try:
            changes, answer = rules.decide(facts[command.tenant], command, now)
        except counting.Behind:
            changes, answer = Changes(), Unfinished.COUNT
        facts[command.tenant].apply(changes, now)
        answers.append(answer)
        events += changes.events
    for one in facts.values():
        one.finish()
    return answers, events


class _Facts:
    """One tenant's facts within a transaction, with the earlier commands of the group applied."""

    def __init__(
        self,
        store: Store,
        txn: Transaction,
        commands: Sequence[Command[object]],
        times: Times,
        limits: Limits,
        clock: Clock,
        writes: Writes,
        uncompared: bool,
    ) -> None:
        self.times, self.limits, self.clock, self.uncompared = times, limits, clock, uncompared
        self._store, self._txn, self._writes = store, txn, writes
        self._commands, self._tenant = commands, commands[0].tenant
        self._follower: counting.Follower | None = None
        self._time = ""
        self._grants: dict[str, bytes | None] = {}
        self._entries: dict[str, bytes | None] = {}
        self._duplicates: dict[str, list[str]] = {}
        self._prefetch()

    def _prefetch(self) -> None:
        """Reads in two queries what the commands would otherwise read one by one."""
        ids, names, fingerprints, approving = set(), {suppression.ADDITIONS}, set(), []
        for command in self._commands:
            if command.grant_id:
                ids.add(command.grant_id)
            if isinstance(command, Approve):
                approving.append(command.grant_id)
            elif isinstance(command, WithDraft):
                names.update(prefetch.to_request(draft := command.draft))
                if draft.merge or not draft.key:
                    fingerprints.add(draft.record.fingerprint)
        self._load(ids, names)
        if approving:
            records = filter(None, map(self._grants.get, approving))
            self.entries_among({name for stored in records for name in prefetch.to_approve(stored)})
        if fingerprints:
            self._load_duplicates(fingerprints)

    def grant(self, grant_id: str) -> bytes | None:
        if grant_id not in self._grants:
            self._load({grant_id}, ())
        return self._grants[grant_id]

    def entry(self, name: str) -> bytes | None:
        if name not in self._entries:
            self._load((), {name})
        return self._entries[name]

    def entries_among(self, names: Collection[str]) -> Mapping[str, bytes]:
        known = self._entries
        if unread := {name for name in names if name not in known}:
            self._load((), unread)
        return {name: value for name in names if (value := known[name]) is not None}

    def tally(self) -> Tally:
        if not self._follower:
            self._follower = counting.Follower(self._store, self._txn, self._tenant)
            if self._follower.lag <= counting.MAX_EVENTS:
                self._follower.follow()
                changed = (row for row in self._writes.grants.values() if row.tenant == self._tenant)
                self._follower.tally.note(records_in(changed))
                self._follower.tally.load(*prefetch.to_count(self._commands))
        if self._follower.lag > 0:
            raise counting.Behind("The counts for caps are being brought up to date.")
        return self._follower.tally

    def finish(self) -> None:
        if self._follower and self._follower.lag <= 0:
            self._follower.save(self._writes)

    def duplicates(self, fingerprint: str) -> Sequence[str]:
        return self._duplicates[fingerprint]

    def _load(self, ids: Collection[str], names: Collection[str]) -> None:
        records, entries = records_and_entries(self._txn, self._tenant, ids, names)
        self._grants |= dict.fromkeys(ids) | records
        self._entries |= dict.fromkeys(names) | entries

    def _load_duplicates(self, fingerprints: set[str]) -> None:
        self._duplicates = {fingerprint: [] for fingerprint in fingerprints}
        for fingerprint, grant_id in self._txn.twins(fingerprints):
            self._duplicates[fingerprint].append(grant_id)

    def apply(self, changes: Changes, now: int) -> None:
        tenant, writes = self._tenant, self._writes
        for grant_id, record in changes.grants.items():
            self._grants[grant_id] = stored = record.SerializeToString()
            writes.grants[grant_id] = GrantRow(
                grant_id,
                tenant,
                record.actor,
                record.task,
                record.fingerprint,
                record.state,
                states.due_at(record),
                states.duplicate_until(record),
                record.changed_at,
                stored,
            )
        if self._follower:
            self._follower.tally.note(changes.grants.values())
        for name, value in changes.entries.items():
            self._entries[name] = writes.entries[tenant, name] = value
        if draft := changes.created:
            writes.contents.append(ContentRow(draft.record.id, draft.content, draft.search))
            if draft.words is not None:
                writes.words[draft.record.id] = draft.words
            writes.blobs += [BlobRow(tenant, name, bytes(data), draft.record.id) for name, data in draft.blobs.items()]
            self._duplicates.get(draft.record.fingerprint, []).insert(0, draft.record.id)
        if changes.purged:
            writes.purged.append(changes.purged)
        if changes.renamed:
            writes.renamed.append(changes.renamed)
        for name in changes.dropped:
            self._entries[name] = None
            writes.dropped.append((tenant, name))
        for event in changes.events:
            self._time = self._time or chain.timestamp(now)
            head = writes.heads.get(tenant) or self._txn.heads[tenant]
            head, line = chain.append(head, tenant, self._time, event)
            writes.heads[tenant] = head
            writes.events.append(EventRow(tenant, head.seq, event.get("grant", ""), line))
            event["tenant"] = tenant
