"""Has the rules erase what a survey finds, and then clears the store's files. Every step is safe to repeat."""

import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import TypeVar

from sendlatch.errors import SendlatchError, Unavailable
from sendlatch_sidecar.core import commands as c
from sendlatch_sidecar.core import suppression
from sendlatch_sidecar.core.erasure import REVOKED_BECAUSE
from sendlatch_sidecar.core.keys import KEY_PREFIX, merged_entry
from sendlatch_sidecar.core.principal import Principal, Right, Role
from sendlatch_sidecar.core.spans import HOUR
from sendlatch_sidecar.core.states import CONSUMED, LIVE, UNCERTAIN
from sendlatch_sidecar.gate import content
from sendlatch_sidecar.runtime.engine import Engine
from sendlatch_sidecar.screening.people import Part, Person
from sendlatch_sidecar.store.interface import (
    GrantRow,
    Store,
    compact,
    drop_some_blobs,
    entries_between,
    erase_deleted,
)
from sendlatch_sidecar.workers.erasure.survey import Progress, Survey

T = TypeVar("T")

_OPERATOR = "sendlatch:operator"
_LOT = 100
_ENTRIES_AT_ONCE = 5000
_MAX_ROUNDS = 10
_MAX_HELD_UP_SECONDS = 30


@dataclass
class Outcome:
    """What was done, or would be. The sets are of grant ids."""

    erased: set[str] = field(default_factory=set)
    #: Those of `erased` that were live.
    revoked: set[str] = field(default_factory=set)
    #: Those of `revoked` that an adapter has been handed already.
    may_arrive: set[str] = field(default_factory=set)
    kept_as_sender: set[str] = field(default_factory=set)
    kept_as_mentioned: set[str] = field(default_factory=set)
    #: These hold the address, and cannot be erased.
    damaged: set[str] = field(default_factory=set)
    #: How many events have the address in their free text.
    events: int = 0
    #: Tables whose files may still hold what was deleted.
    unrewritten: list[str] = field(default_factory=list)
    #: Whether the store cannot list its entries, so that keys and suppressions of +tags stay as they are.
    entries_kept: bool = False

    def add_revoked(self, grant_id: str, state: int) -> None:
        self.revoked.add(grant_id)
        if state in (CONSUMED, UNCERTAIN):
            self.may_arrive.add(grant_id)

    def add_erased(self, rows: Iterable[GrantRow]) -> None:
        """The rows are as they were before."""
        for row in rows:
            self.erased.add(row.id)
            if row.state in LIVE:
                self.add_revoked(row.id, row.state)

    def add_what_remains(self, survey: Survey, wanted: Collection[Part]) -> None:
        kept = [item for item in survey.found(wanted).items() if item[1] not in wanted]
        self.kept_as_sender |= {grant_id for grant_id, part in kept if part is Part.SENDER}
        self.kept_as_mentioned |= {grant_id for grant_id, part in kept if part is Part.MENTIONED}
        self.damaged |= survey.damaged
        self.events += survey.count_events()


def dry_run(
    store: Store, tenants: Iterable[str], person: Person, wanted: Collection[Part], progress: Progress
) -> Outcome:
    """Only reads."""
    outcome = Outcome()
    for tenant in tenants:
        survey = Survey(store, tenant, person, progress)
        survey.read("Reading grants")
        for ids in _lots(_to_erase(survey, wanted)):
            outcome.add_erased(store.grants(ids))
        outcome.add_what_remains(survey, wanted)
    return outcome


class Eraser:
    def __init__(self, engine: Engine, person: Person, wanted: Collection[Part], progress: Progress) -> None:
        self._engine, self._store = engine, engine.store
        self._person, self._wanted, self._show = person, wanted, progress
        self._outcome, self._has_ended = Outcome(), False

    async def run(self, tenants: Sequence[str]) -> Outcome:
        try:
            return await self._run(tenants)
        finally:
            self._has_ended = True

    def _progress(self, step: str, done: int, total: int) -> None:
        if self._has_ended:  # Or Ctrl-C would wait for a thread to read the whole store.
            raise SendlatchError("The erasure was interrupted.")
        self._show(step, done, total)

    async def _run(self, tenants: Sequence[str]) -> Outcome:
        operator, work = Principal(_OPERATOR, (Right(Role.REVIEWER, tuple(tenants)),)), self._engine.work
        surveys = {tenant: await work(Survey, self._store, tenant, self._person, self._progress) for tenant in tenants}
        # Reading a whole store takes a while, in which nothing more must go out.
        for tenant, survey in surveys.items():
            await work(survey.read, "Reading live grants", LIVE)
            for ids in _lots(_to_erase(survey, self._wanted)):
                live = [row.id for row in await work(self._store.grants, ids) if row.state in LIVE]
                answers = await self._decide([c.Revoke(operator, tenant, one, REVOKED_BECAUSE) for one in live])
                for record in (answer.record for answer in answers if not answer.duplicate):
                    self._outcome.add_revoked(record.id, record.state)
            await self._suppress(operator, tenant)
        for tenant, survey in surveys.items():
            await work(survey.read, "Reading grants")
            await self._erase_found(operator, tenant, survey)
            for names in _lots(await work(self._keys_to_erase, tenant, survey.erased)):
                await self._decide([c.EraseKeys(operator, tenant, "", [*names, *map(merged_entry, names)])])
            await work(self._outcome.add_what_remains, survey, self._wanted)
        await self._engine.committer.write(self._clear_files)
        return self._outcome

    async def _decide(self, commands: Sequence[c.Command[T]]) -> list[T]:
        answers = []
        for answer in await self._engine.committer.submit(commands):
            if isinstance(answer, SendlatchError):
                raise answer
            answers.append(answer)
        return answers

    async def _suppress(self, operator: Principal, tenant: str) -> None:
        name = suppression.entry_name(self._person.address)
        tagged = await self._engine.work(lambda: [one for one, _ in self._entries(tenant, f"{name}+")])
        await self._decide([c.EraseSuppressions(operator, tenant, "", [name, *tagged], adding=[name])])

    async def _erase_found(self, operator: Principal, tenant: str, survey: Survey) -> None:
        """A reviewer may edit a draft, or an agent ask again, while this works."""
        for _ in range(_MAX_ROUNDS):
            await self._engine.work(survey.catch_up)
            if not (found := _to_erase(survey, self._wanted)):
                return
            for number, ids in enumerate(_lots(found)):
                self._progress("Erasing", number * _LOT, len(found))
                rows = await self._engine.work(self._store.grants, ids)
                digests = await self._engine.work(self._digests, rows)
                await self._decide([c.Erase(operator, tenant, one, digests[one]) for one in ids if one in digests])
                self._outcome.add_erased(rows)
                survey.erased.update(ids)
        raise Unavailable("An agent keeps requesting emails that hold this person. Stop it, and run this again.")

    def _digests(self, rows: Iterable[GrantRow]) -> dict[str, dict[str, str]]:
        return {row.id: content.delivered_digests(self._store, row.record) for row in rows}

    def _keys_to_erase(self, tenant: str, erased: Collection[str]) -> list[str]:
        return [
            name
            for name, grant_id in self._entries(tenant, KEY_PREFIX)
            if grant_id.decode(errors="replace") in erased or self._person.is_in([name], loosely=True)
        ]

    def _entries(self, tenant: str, prefix: str) -> Iterator[tuple[str, bytes]]:
        after, before = prefix, prefix[:-1] + chr(ord(prefix[-1]) + 1)
        while entries := entries_between(self._store, tenant, after, before, _ENTRIES_AT_ONCE):
            yield from entries
            after = entries[-1][0]
        self._outcome.entries_kept |= entries is None

    def _clear_files(self) -> None:
        """Also when nothing was found, since an earlier run may have stopped here."""
        store = self._store
        report = partial(self._progress, "Clearing the store's files", 0, 0)
        report()
        # A younger hold may belong to a request that is still being stored.
        held_before = store.now() - HOUR
        while drop_some_blobs(store, held_before):
            report()
        self._outcome.unrewritten = compact(store)
        began = advanced_at = time.monotonic()
        for advanced in erase_deleted(store):
            report()
            now = time.monotonic()
            if advanced:
                advanced_at = now
            elif now - advanced_at > _MAX_HELD_UP_SECONDS:
                raise Unavailable(
                    "The grants are erased, but their text is still in the store's files: another program is reading "
                    "the store, or its disk is full. Put that right, and run this again."
                )
            time.sleep(now - began if advanced else 0.01)  # A sidecar polls for the write lock.
            began = time.monotonic()


def _to_erase(survey: Survey, wanted: Collection[Part]) -> list[str]:
    found = (grant_id for grant_id, part in survey.found(wanted).items() if part in wanted)
    passed_over = survey.erased | survey.damaged
    return [one for one in dict.fromkeys(chain(found, survey.remnants)) if one not in passed_over]


def _lots(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[at : at + _LOT] for at in range(0, len(items), _LOT))
