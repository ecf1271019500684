"""The one thread that writes. It decides whatever has queued in one transaction, and answers after the commit."""

import asyncio
import queue
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from sendlatch.errors import SendlatchError, Unavailable
from sendlatch_sidecar.audit import chain
from sendlatch_sidecar.core import rules, states
from sendlatch_sidecar.core.commands import Answer, Command
from sendlatch_sidecar.core.terms import Limits, Times
from sendlatch_sidecar.core.turn import Changes, plausible
from sendlatch_sidecar.logs import internal_error
from sendlatch_sidecar.store.interface import ContentRow, EventRow, GrantRow, Store, Transaction, Writes

T = TypeVar("T")
Events = list[dict[str, Any]]

_GROUP = 512
_MOST_GATHERED = 28
_BUSY_GROUP = 6
_LULL = 0.002


class _Facts:
    """One tenant's facts within a transaction, with the earlier commands of the group applied."""

    def __init__(self, txn: Transaction, tenant: str, times: Times, limits: Limits, writes: Writes) -> None:
        self.times, self.limits = times, limits
        self._txn, self._tenant, self._writes = txn, tenant, writes
        self._time = ""
        self._grants: dict[str, bytes | None] = {}
        self._entries: dict[str, bytes | None] = {}
        self._twins: dict[str, list[str]] = {}

    def prefetch(self, commands: list[Command]) -> None:
        """Reads in three queries what the commands would otherwise read one by one."""
        drafts = [draft for command in commands if (draft := getattr(command, "draft", None))]
        self._load_grants({command.grant_id for command in commands if command.grant_id})
        self._load_entries({name for draft in drafts for name in rules.entries_read_by(draft)})
        self._load_twins({draft.record.fingerprint for draft in drafts if draft.merge or not draft.key})

    def grant(self, grant_id: str) -> bytes | None:
        if grant_id not in self._grants:
            self._load_grants({grant_id})
        return self._grants[grant_id]

    def entry(self, name: str) -> bytes | None:
        if name not in self._entries:
            self._load_entries({name})
        return self._entries[name]

    def twins(self, fingerprint: str) -> Sequence[str]:
        return self._twins[fingerprint]

    def _load_grants(self, ids: set[str]) -> None:
        if ids:
            found = {row.id: row.record for row in self._txn.grants(ids) if row.tenant == self._tenant}
            self._grants |= dict.fromkeys(ids) | found

    def _load_entries(self, names: set[str]) -> None:
        if names:
            self._entries |= dict.fromkeys(names) | self._txn.entries(self._tenant, names)

    def _load_twins(self, fingerprints: set[str]) -> None:
        self._twins = {fingerprint: [] for fingerprint in fingerprints}
        for fingerprint, grant_id in self._txn.twins(fingerprints) if fingerprints else ():
            self._twins[fingerprint].append(grant_id)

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
                states.replays_until(record),
                record.changed_at,
                stored,
            )
        for name, value in changes.entries.items():
            self._entries[name] = writes.entries[tenant, name] = value
        if draft := changes.created:
            writes.contents.append(ContentRow(draft.record.id, draft.content, draft.search))
            self._twins.get(draft.record.fingerprint, []).insert(0, draft.record.id)
        if changes.purged:
            writes.purged.append(changes.purged)
        for event in changes.events:
            self._time = self._time or chain.timestamp(now)
            head = writes.heads.get(tenant) or self._txn.heads[tenant]
            head, line = chain.append(head, tenant, self._time, event)
            writes.heads[tenant] = head
            writes.events.append(EventRow(tenant, head.seq, event.get("grant", ""), line))
            event["tenant"] = tenant


def commit(store: Store, commands: Sequence[Command], times: Times, limits: Limits) -> tuple[list[Answer], Events]:
    """Decides commands in order, and saves their changes and events together. A bad command fails alone."""
    by_tenant = defaultdict(list)
    for command in commands:
        by_tenant[command.tenant].append(command)
    answers: list[Answer] = []
    events: Events = []
    writes = Writes()
    with store.transaction(by_tenant) as txn:
        facts = {tenant: _Facts(txn, tenant, times, limits, writes) for tenant in by_tenant}
        for tenant, own in by_tenant.items():
            facts[tenant].prefetch(own)
        now = plausible(txn.now)
        for command in commands:
            changes, answer = rules.decide(facts[command.tenant], command, now)
            facts[command.tenant].apply(changes, now)
            answers.append(answer)
            events += changes.events
        txn.save(writes)
    return answers, events


class _Job(NamedTuple):
    future: "asyncio.Future[Any]"
    commands: Sequence[Command] = ()
    work: Callable[[], Any] | None = None


class Committer:
    def __init__(
        self,
        store: Store,
        times: Times,
        limits: Limits,
        on_commit: Callable[[Events], None],
        on_fault: Callable[[Unavailable], None],
    ) -> None:
        """The callbacks run on the event loop."""
        self._store, self._times, self._limits = store, times, limits
        self._on_commit, self._on_fault = on_commit, on_fault
        self._loop = asyncio.get_running_loop()
        # Its length is bounded by what the gate lets each principal have in flight.
        self._queue: queue.SimpleQueue[list[_Job] | None] = queue.SimpleQueue()
        self._gathered: list[_Job] = []
        self._deadline: asyncio.TimerHandle | None = None
        self._last_group = 0
        self._thread = threading.Thread(target=self._run, name="committer", daemon=True)
        self._thread.start()

    def submit(self, commands: Sequence[Command]) -> "asyncio.Future[list[Answer]]":
        """Cancelling the wait does not cancel the commit."""
        future = self._loop.create_future()
        self._gathered.append(_Job(future, commands))
        # A commit costs several times what a command does. Under load, which the size of the last group
        # shows, commands are gathered for as long as they keep coming. A few callers never wait.
        if self._last_group < _BUSY_GROUP or len(commands) > 1 or len(self._gathered) >= _MOST_GATHERED:
            self._hand_over()
        else:
            if self._deadline:
                self._deadline.cancel()
            self._deadline = self._loop.call_later(_LULL, self._hand_over)
        return future

    def _hand_over(self) -> None:
        if self._deadline:
            self._deadline.cancel()
        if self._gathered:
            self._queue.put(self._gathered)
        self._gathered, self._deadline = [], None

    def write(self, work: Callable[[], T]) -> "asyncio.Future[T]":
        """Runs another kind of write in its turn, so that it cannot starve the commands."""
        future = self._loop.create_future()
        self._queue.put([_Job(future, work=work)])
        return future

    async def stop(self) -> None:
        self._hand_over()
        self._queue.put(None)
        await asyncio.to_thread(self._thread.join)

    def _run(self) -> None:
        while jobs := self._queue.get():
            size = sum(len(job.commands) for job in jobs)
            while size < _GROUP and not self._queue.empty():
                if (more := self._queue.get()) is None:
                    self._queue.put(None)
                    break
                jobs += more
                size += sum(len(job.commands) for job in more)
                del more
            if size:
                self._last_group = len(jobs)
                self._commit([job for job in jobs if not job.work])
            for job in jobs:
                if job.work:
                    self._loop.call_soon_threadsafe(self._answer, [job], [self._attempt(job.work)], [])
            del job, jobs  # They may hold a large email.

    def _commit(self, jobs: list[_Job]) -> None:
        commands = [command for job in jobs for command in job.commands]
        outcome = self._attempt(lambda: commit(self._store, commands, self._times, self._limits))
        if isinstance(outcome, Unavailable):
            self._loop.call_soon_threadsafe(self._answer, jobs, [outcome] * len(jobs), [])
            return
        if isinstance(outcome, SendlatchError):
            # Nothing was kept. Each command is tried by itself, so that only the one at fault fails.
            outcome = ([], [])
            for command in commands:
                alone = self._attempt(lambda: commit(self._store, [command], self._times, self._limits))  # noqa: B023
                answers, events = ([alone], []) if isinstance(alone, SendlatchError) else alone
                outcome[0].extend(answers)
                outcome[1].extend(events)
        answers_left = iter(outcome[0])
        results = [[next(answers_left) for _ in job.commands] for job in jobs]
        self._loop.call_soon_threadsafe(self._answer, jobs, results, outcome[1])

    @staticmethod
    def _attempt(work: Callable[[], T]) -> T | SendlatchError:
        try:
            return work()
        except Unavailable as error:
            return error
        except Exception as error:
            return internal_error(error)

    def _answer(self, jobs: list[_Job], results: list[Any], events: Events) -> None:
        for job, result in zip(jobs, results, strict=True):
            if job.future.cancelled():
                continue
            if isinstance(result, SendlatchError):
                job.future.set_exception(type(result)(str(result)))
            else:
                job.future.set_result(result)
        if isinstance(results[0], Unavailable):
            self._on_fault(results[0])
        elif events:
            self._loop.call_soon(self._on_commit, events)  # After the callers have been answered.
