"""Notices that the store may have lost commits, and makes it safe: nothing that was live in it is trusted to be unsent.

1. Each transaction of commands first checks, under its locks, that the server is the same, that the chains pass
   through the heads that this sidecar last saw, and that no recovery is unfinished. If not, it decides nothing.
2. A recovery begins for all tenants in one transaction, and from then on stops every sidecar by (1).
3. Its progress is saved with each page of grants. So any sidecar can carry it on, and none can do a part again later.
4. A loss from before the store's last recovery starts no other. But a recovery that the heads file does not show was
   made elsewhere, as on a backup, and knew nothing of what has been lost here.
5. A store without its own heads file is taken for a copy, since a claim may have followed the last checkpoint.
6. An erasure's recovery is provisional, since a backup stays one. Whoever next uses the store for anything else
   recovers it again, and by (1) before deciding anything.
"""

import asyncio
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial

from sendlatch.errors import NotConfigured, NotFound, SendlatchError, Unavailable
from sendlatch_sidecar.audit.chain import timestamp
from sendlatch_sidecar.audit.checkpoints import End
from sendlatch_sidecar.audit.lineage import ENTRY, Lineage, Recovered, changed_parts, give_id, holds, is_event, store_id
from sendlatch_sidecar.config.schema import Config
from sendlatch_sidecar.core.commands import Command, EndRecovery, MarkRestored, Recover
from sendlatch_sidecar.core.principal import SYSTEM
from sendlatch_sidecar.core.spans import FOREVER
from sendlatch_sidecar.core.states import LIVE
from sendlatch_sidecar.identity import sessions
from sendlatch_sidecar.logs import log
from sendlatch_sidecar.review.faults import Fault
from sendlatch_sidecar.runtime.engine import Engine
from sendlatch_sidecar.runtime.transaction import Events, decide_all
from sendlatch_sidecar.store.interface import (
    RESTORED,
    Head,
    Query,
    Transaction,
    Writes,
    reads_under_lock,
    server_of,
    under_lock,
)
from sendlatch_sidecar.workers import evidence, roster
from sendlatch_sidecar.workers.evidence import Seen, Sighting
from sendlatch_sidecar.workers.heads_file import HeadsFile

# Kept for as long as requests may be repeated, for the sidecars of tenants that the restored copy does not know.
_RECENTLY_RESTORED = "recently-restored"
# Says that a heads file was made beside the store.
_HEADS_KEPT = "heads-kept"
_COPY = "copy"
_PAGE = 500
_MAX_ROUNDS = 4

#: Tenants, each with a head that its chain once had.
Places = set[tuple[str, Head]]


class Recovery:
    """The committer's guard. All but its coroutines run on the writer's thread, so commands wait for a recovery."""

    def __init__(
        self, engine: Engine, config: Config, tenants: Callable[[], Collection[str]], provisional: bool = False
    ) -> None:
        self._engine, self._store, self._config, self._tenants = engine, engine.store, config, tenants
        self._provisional = provisional
        self._loop = asyncio.get_running_loop()
        self._heads: dict[str, Head] = {}
        self._number = 0
        self._reads_under_lock = reads_under_lock(self._store)
        self._server: Mapping[str, str] = {}
        #: From files, and not yet held against the store.
        self._sightings: list[Sighting] = []
        self._checkpoints_end = End()
        self.uncompared = False
        #: The number of the last recovery that this process began, or 0.
        self.begun = 0
        self._heads_file = HeadsFile.beside(config.store)
        self._saved: dict[str, Head] = {}
        engine.committer.guard = self

    async def start(self, forced: bool = False) -> int:
        """Call it before serving. Returns how many grants it marked."""
        await self._engine.committer.write(give_id, self._store)
        await self._read_checkpoints()
        if not self._heads_file:
            return await self._engine.committer.write(self.settle, (), forced)
        self._sightings += await self._engine.work(self._heads_file.read)
        return await self._engine.committer.write(self._settle_beside, self._heads_file, forced)

    def _settle_beside(self, file: HeadsFile, forced: bool) -> int:
        store, was_kept = self._store, self._store.note(_HEADS_KEPT)
        own_id = store_id(store)
        if was_kept and not (file.is_kept_for(own_id) or store.note(RESTORED)):
            store.put_note(RESTORED, _COPY, FOREVER)
        count = self.settle((), forced)
        file.keep_for(own_id, lambda: Seen(self._heads, self._number).sightings())
        if not file.is_kept_for(own_id):
            store.take_note(_HEADS_KEPT)
        elif not was_kept:
            file.sync()
            store.put_note(_HEADS_KEPT, "yes", FOREVER)
        return count

    async def run(self) -> None:
        """Keeps up with other sidecars' commits, and finds a loss while no command comes."""
        await self._read_checkpoints()
        known = self._heads.copy()
        heads, server, marked = await self._engine.work(
            lambda: (self._store.heads(), server_of(self._store), self._store.note(RESTORED))
        )
        if marked or self._sightings or server != self._server:
            await self._engine.committer.write(self.settle, ())
        # One that this sidecar has written to meanwhile has just been checked.
        if moved := [one for one in heads | known if heads.get(one, Head()) != known.get(one) == self._heads.get(one)]:
            await self._engine.committer.write(self._catch_up, moved)
        await self.save()

    async def end(self) -> bool:
        """After `start`, takes new requests as new again. Returns whether any tenant was still expecting repeats."""
        await self._engine.committer.write(self._store.take_note, _RECENTLY_RESTORED)
        answers = await self._engine.committer.submit([EndRecovery(SYSTEM, tenant, "") for tenant in self._heads])
        _raise_any(answers)
        return any(answers)

    async def save(self) -> None:
        if self._heads_file and self._heads != self._saved:
            await self._engine.committer.write(self._append_moved, self._heads_file)
            await self._engine.work(self._heads_file.sync)

    async def stop(self) -> None:
        self._saved = {}  # The file may have been removed while no head moved.
        await self.save()
        if self._heads_file:
            await self._engine.committer.write(self._heads_file.close)

    def _append_moved(self, file: HeadsFile) -> None:
        file.append(Seen(dict(self._heads.items() - self._saved.items()), self._number).sightings())
        file.shorten()
        self._saved = self._heads.copy()

    async def _read_checkpoints(self) -> None:
        """Follows the file, since one that was missing or was another's may be put right at any time."""
        path, read_to = self._config.audit.checkpoints, self._checkpoints_end
        try:
            found, self._checkpoints_end = await self._engine.work(
                evidence.from_checkpoints, path, self._store, read_to
            )
        except NotConfigured as problem:
            if not (self.uncompared or read_to.last):
                log.error("store not compared with its checkpoints", problem=f"{problem} Nothing is sent meanwhile.")
                self.uncompared = True
        else:
            if found:
                await self._engine.committer.write(lambda: self._sightings.extend(found))
            self.uncompared = False
        self._engine.health.report(Fault.WORKER, self.uncompared, "checkpoints to compare")

    # The check in every transaction

    def checker(self, tenants: Collection[str]) -> Callable[[Transaction], bool]:
        if self._sightings or set(tenants).difference(self._heads):
            return lambda _: False
        return partial(self._is_unbroken, tenants, self._gone((tenant, self._heads[tenant]) for tenant in tenants))

    def _is_unbroken(self, tenants: Collection[str], gone: Places, txn: Transaction) -> bool:
        for tenant in tenants:
            if txn.heads[tenant] != self._heads[tenant]:  # A recovery would have moved it.
                held, lineage = self._read_chain(gone, txn, tenant, self._heads[tenant])
                if not held or lineage.unfinished is not None or lineage.number > self._number:
                    return False
        return server_of(txn) == self._server

    def saw(self, heads: Mapping[str, Head], claimed: bool = False) -> None:
        self._heads.update(heads)
        if claimed and self._heads_file:
            self._heads_file.append(Seen(heads, self._number).sightings())

    def _gone(self, seen: Iterable[tuple[str, Head]]) -> Places:
        """Call it before the transaction. It has work only if the store cannot be read within one."""
        return set() if self._reads_under_lock else {one for one in seen if not holds(self._store, *one)}

    def _read_chain(self, gone: Places, txn: Transaction, tenant: str, head: Head) -> tuple[bool, Lineage]:
        """Whether the tenant's chain passes through this head, and its lineage."""
        if self._reads_under_lock:
            line, entry = under_lock(txn).event_and_entry(tenant, head.seq, ENTRY)
            held = is_event(head, line)
        else:
            held, entry = (tenant, head) not in gone, txn.entries(tenant, [ENTRY]).get(ENTRY)
        return txn.heads[tenant] == head or (held and head.seq < txn.heads[tenant].seq), Lineage.parse(entry)

    def _catch_up(self, tenants: Collection[str]) -> None:
        is_unbroken = self.checker(tenants)
        with self._store.transaction(tenants) as txn:
            heads = {tenant: txn.heads[tenant] for tenant in tenants} if is_unbroken(txn) else None
        if heads is None:
            self.settle(tenants)
        else:
            self.saw(heads)

    # Recovery

    def settle(self, tenants: Collection[str], forced: bool = False) -> int:
        """Begins or carries on any recovery that is needed. Returns how many grants it marked."""
        count = 0
        for rounds in range(_MAX_ROUNDS):
            unfinished = self._weigh_evidence(tenants, forced and not rounds)
            if not unfinished:
                if rounds:
                    log.warning("restored store recovered", grants=count)
                return count
            # Before the last page, so that whoever carries on after a crash does these too.
            self._store.take_note(RESTORED)
            self._store.take_note(roster.NAME)
            self._store.drop_notes(sessions.PREFIX)  # A link may have been used since, or a session ended.
            self._store.put_note(_RECENTLY_RESTORED, "yes", self._config.times.after_restore)
            for tenant in unfinished:
                while (marked := self._recover_page(tenant)) is not None:
                    count += marked
        raise Unavailable("The store keeps changing from one server or copy to another. Give it only one primary.")

    def _weigh_evidence(self, wanted: Collection[str], forced: bool) -> list[str]:
        """Holds all the evidence against the store, and gives the tenants whose recovery is unfinished."""
        store = self._store
        sightings = [*self._sightings, *Seen(self._heads, self._number).sightings()]
        tenants = sorted({*wanted, *self._tenants(), *self._heads, *store.heads(), *(s.tenant for s in sightings)})
        unanswered_mark = self._backup_mark(tenants)
        recent, is_copy = store.note(_RECENTLY_RESTORED), store.note(RESTORED) == _COPY
        read_chain = partial(self._read_chain, self._gone((one.tenant, one.head) for one in sightings))
        with store.transaction(tenants) as txn:
            server, writes = server_of(txn), Writes()
            before = {tenant: read_chain(txn, tenant, Head())[1] for tenant in tenants}
            recoveries = [recovered for lineage in before.values() for recovered in lineage.recoveries]
            number = max((recovered.number for recovered in recoveries), default=0)
            lost = [one for one in sightings if not read_chain(txn, one.tenant, one.head)[0]]
            servers = [(self._server, self._number), *((one.server, one.since) for one in before.values())]
            changed = {part for old, since in servers if since >= number for part in changed_parts(old, server)}
            marked = unanswered_mark is not None and unanswered_mark >= number
            was_provisional = any(lineage.provisional for lineage in before.values())
            signs = {
                "operator": forced,
                "backup": (marked and not is_copy) or (was_provisional and not self._provisional),
                "server": bool(changed),
                "chain": bool(lost) and not self._are_dealt_with(lost, recoveries, txn.now),
                _COPY: marked,
            }
            cause = next((cause for cause, found in signs.items() if found), "")
            if cause:
                highest = max(number, self._number, *(one.number or 0 for one in sightings))
                number, marking = max(txn.now, highest + 1), tenants
            else:
                # A tenant that the copy had never heard of has no grants to recover, but its agents may repeat some.
                recent_or_lost = tenants if recent else {one.tenant for one in lost}
                marking = [tenant for tenant in tenants if not txn.heads[tenant].seq and tenant in recent_or_lost]

            after, marks = dict(before), []
            for tenant, lineage in before.items():
                if tenant in marking:
                    heads = sorted({one.head for one in lost if one.tenant == tenant})
                    marks.append(MarkRestored(SYSTEM, tenant, "", cause, heads[-1] if heads else None))
                    recovered = Recovered(number, txn.now, txn.heads[tenant].seq + 1, [head.hash for head in heads])
                    lineage = lineage._replace(recoveries=(*lineage.recoveries, recovered))
                if cause or (unanswered_mark is not None and lineage.unfinished is not None):
                    lineage = lineage._replace(unfinished="", provisional=self._provisional)
                after[tenant] = lineage._replace(server={**lineage.server, **server}, since=number)
                if after[tenant] != before[tenant]:
                    writes.entries[tenant, ENTRY] = after[tenant].serialize()
            events = self._save(txn, marks, writes)
            heads_now = {tenant: txn.heads[tenant] for tenant in tenants} | writes.heads
            if cause and self._heads_file:  # Before the commit, so that whoever sees the recovery finds it there.
                self._heads_file.note_recovery(number)

        if cause:
            self.begun = number
        if cause and not self._provisional:
            log.warning(
                "store may have lost commits",
                cause=cause,
                changed=sorted(changed),
                allow_rules_held_until=timestamp(txn.now + self._config.times.after_restore),
                advice="If no agent will repeat a lost request, run `sendlatch store end-recovery`.",
            )
        if events:
            self._loop.call_soon_threadsafe(self._engine.committed, events)
        unfinished = [tenant for tenant in tenants if after[tenant].unfinished is not None]
        if not unfinished:
            self._heads, self._number, self._server, self._sightings = heads_now, number, server, []
            told = {tenant: lineage.recoveries for tenant, lineage in after.items() if lineage.recoveries}
            self._loop.call_soon_threadsafe(self._engine.learn_of, told)
        return unfinished

    def _are_dealt_with(self, lost: Iterable[Sighting], recoveries: Sequence[Recovered], now: int) -> bool:
        """A checkpoint may be from anywhere, so any recovery can answer for it."""
        file = self._heads_file
        here = [one for one in recoveries if not file or one.number == self.begun or file.shows_recovery(one.number)]
        return all(one.is_before(recoveries if one.number is None else here, now) for one in lost)

    def _backup_mark(self, tenants: Collection[str]) -> int | None:
        """If the store is marked as a backup, the number of the last recovery that was not in answer to that."""
        if not self._store.note(RESTORED):
            return None
        lineages = [Lineage.read(self._store, tenant) for tenant in tenants]
        if not self._store.note(RESTORED):  # It goes before a recovery ends, so none of these has answered it.
            return None
        if any(lineage.unfinished is not None for lineage in lineages):
            return -1
        return max((lineage.number for lineage in lineages), default=0)

    def _recover_page(self, tenant: str) -> int | None:
        """Gives how many grants it marked, or None if nothing is left to do."""
        lineage = Lineage.read(self._store, tenant) if not self._reads_under_lock else None
        live = partial(Query, tenant, states=LIVE)
        rows = self._store.find(live(before=lineage.unfinished or ""), _PAGE) if lineage else []
        with self._store.transaction([tenant]) as txn:
            locked = Lineage.parse(txn.entries(tenant, [ENTRY]).get(ENTRY))
            if locked.unfinished is None:
                return None
            if lineage is None:  # Another connection could still be on the server that failed.
                rows = under_lock(txn).find(live(before=locked.unfinished), _PAGE)
            elif lineage != locked:
                return 0
            done = locked._replace(unfinished=rows[-1].id if len(rows) == _PAGE else None)
            writes = Writes(entries={(tenant, ENTRY): done.serialize()})
            events = self._save(txn, [Recover(SYSTEM, tenant, row.id) for row in rows], writes)
        self._loop.call_soon_threadsafe(self._engine.committed, events)
        return len(rows)

    def _save(self, txn: Transaction, commands: Sequence[Command[object]], writes: Writes) -> Events:
        config = self._config
        answers, events = decide_all(
            self._engine.store, txn, commands, config.times, config.limits, self._engine.committer.clock, writes
        )
        _raise_any(answers)
        txn.save(writes)
        return events


def _raise_any(answers: Sequence[object]) -> None:
    for answer in answers:
        if isinstance(answer, SendlatchError) and not isinstance(answer, NotFound):
            raise answer
