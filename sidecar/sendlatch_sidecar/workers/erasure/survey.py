"""Reads a tenant's grants to find those that hold a person. It uses no index, since none holds every word."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby

import orjson
from google.protobuf.message import DecodeError

from sendlatch.v1.action_pb2 import EmailAction
from sendlatch_sidecar.core.record_pb2 import Content, Record
from sendlatch_sidecar.gate import content
from sendlatch_sidecar.runtime.records import record_in
from sendlatch_sidecar.screening import parts
from sendlatch_sidecar.screening.people import Part, Person
from sendlatch_sidecar.store.interface import EventRow, GrantRow, Head, Query, Store, contents
from sendlatch_sidecar.store.paging import Pages

#: Given what is being done, how much of it is done, and its total, which is 0 if it is not known.
Progress = Callable[[str, int, int], None]

_PAGE = 200
_EVENTS_AT_ONCE = 2000
_BLOBS_REMEMBERED = 2**14


class Survey:
    """Its methods block. It keeps only ids: of what it has found, of edits and redrafts, and of erased grants."""

    def __init__(self, store: Store, tenant: str, person: Person, progress: Progress) -> None:
        self._store, self._tenant, self._person, self._progress = store, tenant, person, progress
        self._found: dict[str, Part] = {}
        self._links: defaultdict[str, set[str]] = defaultdict(set)
        self._seen_to = store.heads().get(tenant, Head()).seq
        self._may_be_in_blobs = lru_cache(_BLOBS_REMEMBERED)(self._look_in_blobs)
        self.erased: set[str] = set()
        #: Grants whose record cannot be read, and whose bytes have the address.
        self.damaged: set[str] = set()
        #: Grants that have no email left, and whose task or reason has the address.
        self.remnants: set[str] = set()

    def read(self, step: str, states: Sequence[int] = ()) -> None:
        query = Query(self._tenant, states=states)
        pages, done, total = Pages(self._store, query, _PAGE), 0, self._store.count(query)
        while rows := pages.next():
            self._progress(step, done, total)
            self._examine(rows)
            done += len(rows)

    def catch_up(self) -> None:
        """Reads the grants that have been made or changed since the last time, or since the survey began."""
        for events in self._events(self._seen_to):
            self._examine(self._store.grants({event.grant_id for event in events}))
            self._seen_to = events[-1].seq

    def found(self, wanted: Collection[Part]) -> dict[str, Part]:
        """All that hold the person. The other versions of those that are `wanted` come first, so that an erasure
        which is cut short still has the grant that leads to them."""
        waiting = [grant_id for grant_id, part in self._found.items() if part in wanted]
        reached, versions = set(waiting), {}
        while waiting:
            for other in self._links.get(waiting.pop(), set()) - reached:
                reached.add(other)
                waiting.append(other)
                versions[other] = Part.VERSION
        found = versions | {grant_id: part for grant_id, part in self._found.items() if grant_id not in versions}
        return {grant_id: part for grant_id, part in found.items() if grant_id not in self.erased}

    def count_events(self) -> int:
        """How many have the address in their free text."""
        count = 0
        for events in self._events(0):
            self._progress("Reading events", events[0].seq, self._seen_to)
            count += sum(self._is_in_event(event.line) for event in events if self._person.may_be_in(event.line))
        return count

    def _is_in_event(self, line: bytes) -> bool:
        try:
            event = orjson.loads(line)
        except orjson.JSONDecodeError:
            return self._person.is_in([line], loosely=True)
        return self._person.is_in((event.get(name, "") for name in ("reason", "detail", "task")), loosely=True)

    def _events(self, after: int) -> Iterator[list[EventRow]]:
        end = self._store.heads().get(self._tenant, Head()).seq
        while after < end and (events := self._store.events(self._tenant, after, _EVENTS_AT_ONCE)):
            yield events
            after = events[-1].seq

    def _examine(self, rows: Sequence[GrantRow]) -> None:
        stored = contents(self._store, [row.id for row in rows]) if rows else {}
        for row in rows:
            if (record := record_in(row)) is None:
                if self._is_in_bytes(row.record, stored.get(row.id, b"")):
                    self.damaged.add(row.id)
                continue
            for earlier in filter(None, [record.supersedes, record.revises]):
                self._links[earlier].add(row.id)
                self._links[row.id].add(earlier)
            if record.erased:
                self.erased.add(row.id)
            elif part := self._part_in(record, stored.get(row.id, b"")):
                self._found[row.id] = part
            elif self._person.may_be_in(row.record) and self._is_in_record(record):
                if record.purged:
                    self.remnants.add(row.id)
                else:
                    self._found[row.id] = Part.MENTIONED

    def _is_in_record(self, record: Record) -> bool:
        said = [record.note, record.reason, record.provider_id, record.message_id]
        task = record.task.lower()
        for recipient in record.summary.recipients:  # Loosely, zoe@ is also in mary.zoe@.
            task = task.replace(recipient.lower(), " ")
        return self._person.is_in(said, loosely=record.purged) or self._person.is_in([task], loosely=True)

    def _part_in(self, record: Record, stored: bytes) -> Part | None:
        try:
            pieces = Content.FromString(stored)
            if self._is_worth_reading(record, stored, pieces):
                action = EmailAction.FromString(content.joined(self._store, record, pieces.pieces))
                if part := self._person.part_in(action, content.context_in(self._store, record, pieces)):
                    return part
        except DecodeError:
            if self._is_in_bytes(stored):
                return Part.PARTY
        return Part.PARTY if any(map(self._person.has, record.summary.recipients)) else None

    def _is_in_bytes(self, *damaged: bytes) -> bool:
        """The byte before a value is its length, and may look like a letter, so this goes by the end alone."""
        return any(self._person.address.encode() in data.lower() for data in damaged)

    def _is_worth_reading(self, record: Record, stored: bytes, pieces: Content) -> bool:
        """Emails, invitations and text within it may be encoded or folded. Any other shared file is read only once."""
        if any(item.is_email for item in pieces.context) or self._person.may_be_in(stored):
            return True
        if record.summary.attachment_count and parts.may_hold_readable_file(stored):
            return True
        every = [pieces.pieces, *(item.pieces for item in pieces.context)]
        return any(self._may_be_in_blobs(names) for some in every for names in _runs_of_blobs(some))

    def _look_in_blobs(self, names: tuple[str, ...]) -> bool:
        value = b"".join(self._store.blob(self._tenant, name) or b"" for name in names)
        return parts.starts_as_calendar(value) or self._person.may_be_in(value)


def _runs_of_blobs(pieces: Iterable[Content.Piece]) -> Iterator[tuple[str, ...]]:
    """Each is one large value."""
    return (tuple(names) for is_blob, names in groupby((piece.blob for piece in pieces), bool) if is_blob)
