"""Keeps the counts for caps in step with the grants, by following the audit chain from where they last stood.

Only a command that needs the counts does any of this. So a tenant without caps pays nothing, and a cap that is added
later finds every email of the last week, whichever sidecar or release sent it.
"""

from collections.abc import Collection
from contextlib import suppress
from functools import partial

import orjson
from google.protobuf.message import DecodeError

from sendlatch._message.addresses import recipients
from sendlatch.errors import Unavailable
from sendlatch.v1.action_pb2 import EmailAction
from sendlatch_sidecar.audit import chain
from sendlatch_sidecar.core.frequency import people_of
from sendlatch_sidecar.core.record_pb2 import Content, Record
from sendlatch_sidecar.core.spans import DAY, WEEK
from sendlatch_sidecar.core.states import APPROVED
from sendlatch_sidecar.core.tally import Tally
from sendlatch_sidecar.core.unit import plausible
from sendlatch_sidecar.runtime.records import parts_of, records_in
from sendlatch_sidecar.store.interface import Head, Query, Store, Transaction, Writes
from sendlatch_sidecar.store.paging import Pages

#: How many events one transaction follows, which bounds how long it keeps others from the lock.
MAX_EVENTS = 2000
_CURSOR = "counted-to"


class Behind(Unavailable):
    """The counts are further behind than one transaction may follow."""


class Follower:
    """One tenant's counts within one transaction."""

    def __init__(self, store: Store, txn: Transaction, tenant: str) -> None:
        self._store, self._txn, self._tenant = store, txn, tenant
        self.tally = Tally(partial(txn.entries, tenant), partial(_people_in_email, store))
        self._stored = self.seq = _cursor(txn, tenant)

    @property
    def lag(self) -> int:
        return self._txn.heads[self._tenant].seq - self.seq

    def follow(self) -> None:
        """A part of the way. While the tenant is locked, any connection sees its whole chain."""
        if self.lag > 0:
            events = self._store.events(self._tenant, self.seq, min(self.lag, MAX_EVENTS))
            if not events:
                raise Unavailable(
                    f"The audit trail lacks event {self.seq + 1}, so the emails for caps cannot be counted."
                )
            self.note({event.grant_id for event in events if event.grant_id})
            self.seq = events[-1].seq

    def note(self, grant_ids: Collection[str]) -> None:
        """A damaged grant goes on counting as it last did."""
        self.tally.note(records_in(self._txn.grants(grant_ids) if grant_ids else ()))

    def save(self, writes: Writes) -> None:
        """`writes` may have further events, whose grants the tally has been given."""
        entries = self.tally.entries(plausible(self._txn.now))
        seq = writes.heads[self._tenant].seq if self._tenant in writes.heads else self.seq
        if seq != self._stored:
            entries[_CURSOR] = b"%d" % seq
        writes.entries.update(((self._tenant, name), value) for name, value in entries.items())


def first_steps(store: Store, tenant: str) -> tuple[int, list[list[str]]]:
    """Blocks to find, for counts that were never kept, the event to start from and the lots of grants to note first.

    Whatever went in the last week has an event since then. An approval may be older.
    """
    if _cursor(store, tenant):
        return 0, []
    start, since, old = store.heads().get(tenant, Head()).seq, chain.timestamp(store.now() - WEEK - DAY), 0
    # Two in a row, since one may have been written by a clock that was wrong.
    while old < 2 and (start := max(start - MAX_EVENTS, 0)):
        (event,) = store.events(tenant, start, 1)
        old = old + 1 if orjson.loads(event.line)["time"] < since else 0
    pages = Pages(store, Query(tenant, states=[APPROVED]), MAX_EVENTS)
    return start, [[row.id for row in rows] for rows in iter(pages.next, [])] if start else []


def note_grants(store: Store, tenant: str, grant_ids: Collection[str]) -> None:
    with store.transaction([tenant]) as txn:
        follower = Follower(store, txn, tenant)
        follower.note(grant_ids)
        follower.save(writes := Writes())
        txn.save(writes)


def step(store: Store, tenant: str, start: int) -> bool:
    """Follows the chain some way, from `start` at the earliest, and says whether a command can do the rest."""
    with store.transaction([tenant]) as txn:
        follower = Follower(store, txn, tenant)
        follower.seq = max(follower.seq, start)
        follower.follow()
        follower.save(writes := Writes())
        txn.save(writes)
        return follower.lag <= MAX_EVENTS // 2


def _cursor(source: Store | Transaction, tenant: str) -> int:
    return int(source.entries(tenant, [_CURSOR]).get(_CURSOR, 0))


def _people_in_email(store: Store, record: Record) -> list[int]:
    """A record of schema 1 names only its first recipients, and none once it is purged."""
    named = record.summary.recipients[:]
    if len(named) < record.summary.recipient_count:
        with suppress(DecodeError):
            pieces = Content.FromString(store.content(record.id) or b"").pieces
            named += recipients(EmailAction.FromString(b"".join(parts_of(store, record, pieces))))
    return people_of(named)
