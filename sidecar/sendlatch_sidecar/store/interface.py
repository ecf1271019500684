"""What a store is. It knows no rules. conformance.py holds every store to what is written here.

Methods block, and are called from several threads. Each raises `Unavailable` when the store cannot
do it now, and must work again unaided once the fault has passed. Times are microseconds since the epoch.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, cast


class Head(NamedTuple):
    """The last event of a tenant's chain."""

    seq: int = 0
    hash: str = "0" * 64


class GrantRow(NamedTuple):
    """A grant's record, with the fields that it is searched by. Those before `state` change only if `renamed`."""

    id: str
    tenant: str
    actor: str
    task: str
    fingerprint: str
    state: int
    due_at: int | None
    replays_until: int
    changed_at: int
    record: bytes


class EventRow(NamedTuple):
    tenant: str
    seq: int
    grant_id: str
    line: bytes


class ContentRow(NamedTuple):
    grant_id: str
    content: bytes
    search: str


class BlobRow(NamedTuple):
    """The arguments of `Store.put_blob`."""

    tenant: str
    name: str
    data: bytes | memoryview
    grant_id: str


@dataclass
class Writes:
    heads: dict[str, Head] = field(default_factory=dict)
    #: New or changed, by id.
    grants: dict[str, GrantRow] = field(default_factory=dict)
    events: list[EventRow] = field(default_factory=list)
    #: By tenant and name.
    entries: dict[tuple[str, str], bytes] = field(default_factory=dict)
    contents: list[ContentRow] = field(default_factory=list)
    #: Empty unless the store has `max_saved_blob_bytes`.
    blobs: list[BlobRow] = field(default_factory=list)
    #: By id, for grants in `contents`. Empty unless the store has a `word_index`.
    words: dict[str, str] = field(default_factory=dict)
    #: Grants whose content is to be deleted.
    purged: list[str] = field(default_factory=list)
    #: Those of `grants` whose task has had an address taken out. A store may go on finding them by the old one.
    renamed: list[str] = field(default_factory=list)
    #: Entries to delete, by tenant and name. Empty unless the store has `entries_between`.
    dropped: list[tuple[str, str]] = field(default_factory=list)


@dataclass(frozen=True)
class Query:
    """Grants that match every field that is set."""

    tenant: str
    #: Any of these, with * and ? as wildcards, and case significant.
    actors: Sequence[str] = ()
    actor: str = ""
    task: str = ""
    except_tasks: Sequence[str] = ()
    states: Sequence[int] = ()
    #: A part of the content's `search`, taken literally.
    search: str = ""
    #: Only those that have content, and last changed before this time.
    unpurged_before: int = 0
    #: Only ids that sort before this.
    before: str = ""
    #: Only ids that start with this, if it starts with "g", or else end with it. A store may ignore it.
    short_id: str = ""
    #: Only those that last changed at this time or later. A store may ignore it.
    changed_since: int = 0


class Transaction(Protocol):
    #: The store's clock, read after the locks were taken.
    now: int
    #: The head of each locked tenant.
    heads: Mapping[str, Head]

    def grants(self, ids: Collection[str]) -> list[GrantRow]: ...

    def entries(self, tenant: str, names: Collection[str]) -> dict[str, bytes]: ...

    def twins(self, fingerprints: Collection[str]) -> list[tuple[str, str]]:
        """(fingerprint, id) where `replays_until` is after `now`, by `replays_until` and then id, descending."""

    def save(self, writes: Writes) -> None:
        """Called at most once, and last."""


class Store(Protocol):
    def transaction(self, tenants: Collection[str]) -> AbstractContextManager[Transaction]:
        """Locks the tenants against every other transaction, in any process, and sees all that they committed.

        A normal exit commits durably, and an exception keeps nothing. If the commit raises, it happened
        wholly or not at all. Waiting for a lock ends in `Unavailable` within about ten seconds.
        """

    def now(self) -> int: ...

    def heads(self) -> dict[str, Head]: ...

    def grants(self, ids: Collection[str]) -> list[GrantRow]: ...

    def find(self, query: Query, limit: int) -> list[GrantRow]:
        """By id, descending."""

    def count(self, query: Query) -> int: ...

    def tasks(self, query: Query, limit: int) -> list[tuple[str, int, str]]:
        """(task, count, highest id) for each named task with several matches, by that id, descending."""

    def oldest(self, query: Query) -> GrantRow | None:
        """The match with the lowest id."""

    def due(self, limit: int) -> list[GrantRow]:
        """Grants of any tenant whose `due_at` is now or earlier."""

    def entries(self, tenant: str, names: Collection[str]) -> dict[str, bytes]: ...

    def events(self, tenant: str, after: int, limit: int, grant_id: str = "") -> list[EventRow]:
        """By seq, ascending."""

    def content(self, grant_id: str) -> bytes | None: ...

    def missing_blobs(self, tenant: str, names: Collection[str]) -> set[str]: ...

    def put_blob(self, tenant: str, name: str, data: memoryview, grant_id: str) -> None:
        """Stores a blob durably, once for the tenant, and holds it for a grant that may not exist yet."""

    def blob(self, tenant: str, name: str) -> bytes | None: ...

    def drop_blobs(self, held_before: int) -> None:
        """Ends the holds made before this time for grants without content, and deletes blobs with no hold.

        It should also end the later holds of grants that exist and have been purged.
        Other writes wait meanwhile. To let them in between, see `drop_some_blobs`.
        """

    def put_note(self, name: str, value: str, lifetime: int) -> None:
        """Notes are the sidecars' own small, shared, expiring state: sign-ins, cursors and leases."""

    def note(self, name: str) -> str | None: ...

    def take_note(self, name: str) -> str | None:
        """Deletes a note. Of callers that race, one gets its value."""

    def lease(self, name: str, holder: str, lifetime: int) -> bool:
        """Sets the note to `holder` for `lifetime`, unless it is someone else's and has not expired.

        It should also take over one that ends more than twice `lifetime` from now, which a wrong clock has left.
        """

    def drop_notes(self, prefix: str | None = None) -> None:
        """Deletes the expired notes, and those whose names have this prefix."""

    def wait_for_commit(self, timeout: float) -> bool:
        """Returns True within about 25 ms of another process's commit, and may do so for no reason.

        A commit between two calls counts for the second. One thread calls this.
        """

    def close(self) -> None: ...


class WordIndex(Protocol):
    """Finds grants by their words, from the commit that saves those until the one that purges the content.

    Words are letters, digits and pictures, with a space before each. A full stop joins one to the next, as in
    " ask zoe. acme. example". A grant has at most 65,536 characters of them.
    """

    def find(self, query: Query, phrases: Sequence[str], limit: int) -> list[GrantRow]:
        """As `Store.find`, for grants whose words hold every phrase after a space. There is at least one.

        `query.search` applies only to grants that have content but no words yet, in place of the phrases.
        """

    def backlog(self) -> int:
        """About how many grants slow a search until they are indexed. Zero only when there is nothing to prepare."""

    def prepare(self, read: Callable[[GrantRow], str]) -> Callable[[], None]:
        """Works on a part of the backlog without writing, and gives the short write that finishes it.

        `read` gives the words of a grant that was saved without. The write may come late, twice or never.
        """


def word_index(store: Store) -> WordIndex | None:
    """A class with this property searches bodies too. Any other is searched by `Query.search`.

    It is not inherited, since a subclass or wrapper may keep emails encrypted, or elsewhere.
    """
    return getattr(store, "word_index", None) if "word_index" in vars(type(store)) else None


def max_saved_blob_bytes(store: Store) -> int:
    """A class with this attribute takes a grant's blobs in `Writes` if they total no more, which saves commits.

    It is not inherited, since a subclass or wrapper may keep blobs elsewhere.
    """
    return int(vars(type(store)).get("max_saved_blob_bytes", 0))


def contents(store: Store, ids: Collection[str]) -> dict[str, bytes]:
    """`content` of each grant that has any. A class may have this as a method, to read them at once.

    It is not inherited, since a subclass or wrapper may keep emails encrypted, or elsewhere.
    """
    if at_once := vars(type(store)).get("contents"):
        return dict(at_once(store, ids))
    return {grant_id: content for grant_id in ids if (content := store.content(grant_id)) is not None}


def entries_between(store: Store, tenant: str, after: str, before: str, limit: int) -> list[tuple[str, bytes]] | None:
    """The entries whose names sort between these two, by name, without those that are empty.

    None unless the class has this as a method. It is not inherited, since a subclass or wrapper may keep entries
    encrypted, or elsewhere.
    """
    method = vars(type(store)).get("entries_between")
    return list(method(store, tenant, after, before, limit)) if method else None


def records_and_entries(
    txn: Transaction, tenant: str, ids: Collection[str], names: Collection[str]
) -> tuple[dict[str, bytes], dict[str, bytes]]:
    """The tenant's records by id, and its entries by name. A class may have this as a method, to read them at once."""
    if ids and names and (at_once := vars(type(txn)).get("records_and_entries")):
        found: tuple[dict[str, bytes], dict[str, bytes]] = at_once(txn, tenant, ids, names)
        return found
    records = {row.id: row.record for row in txn.grants(ids) if row.tenant == tenant} if ids else {}
    return records, txn.entries(tenant, names) if names else {}


def is_in_process(store: Store) -> bool:
    """A class with the attribute `in_process` reads without waiting for a server. It is not inherited."""
    return bool(vars(type(store)).get("in_process"))


def is_still(store: Store) -> bool:
    """Whether nothing has been written since the last call, and no grant is due, if the class has a method for that.

    The method must not wait, and says False when in doubt. It is not inherited. Any other store is polled.
    """
    return bool(vars(type(store)).get("is_still", lambda _: False)(store))


def drop_some_blobs(store: Store, held_before: int) -> bool:
    """Does a part of `drop_blobs`, and says whether there is more, if the store has a method of this name for that.

    It must be in the class that has `drop_blobs`, so that a subclass or wrapper with its own is not passed over.
    """
    methods = next((vars(kind) for kind in type(store).__mro__ if "drop_blobs" in vars(kind)), vars(object))
    if "drop_some_blobs" in methods:
        return bool(methods["drop_some_blobs"](store, held_before))
    store.drop_blobs(held_before)
    return False


def erase_deleted(store: Store) -> Iterator[bool]:
    """Clears what has been deleted out of the store's files, if the store has a method of this name for that.

    Other writes wait during each step, so it is short. It gives False if it was held up, to be tried again later.
    """
    return iter(getattr(store, "erase_deleted", tuple)())


def compact(store: Store) -> list[str]:
    """Rewrites what keeps traces of deleted rows, if the store has a method of this name. It may take long.

    It comes before `erase_deleted` when a person is erased, and gives the tables that it had to leave as they are.
    """
    return list(getattr(store, "compact", list)())


def server_of(source: Store | Transaction) -> Mapping[str, str]:
    """The identity of the database, in named parts, if a store and its transactions have `server_identity()`.

    A change in any part means that commits may have been lost. A transaction gives that of its own server.
    """
    identity: Mapping[str, str] = getattr(source, "server_identity", dict)()
    return identity


class LockedReads(Protocol):
    """What a transaction can also read, if its store's class sets `reads_under_lock`."""

    def event_and_entry(self, tenant: str, seq: int, name: str) -> tuple[bytes | None, bytes | None]:
        """The line of one event, and the value of one entry."""

    def find(self, query: Query, limit: int) -> list[GrantRow]: ...


def reads_under_lock(store: Store) -> bool:
    """Any other store is read just before the transaction.

    It is not inherited, since a subclass or wrapper may keep events encrypted, or elsewhere.
    """
    return bool(vars(type(store)).get("reads_under_lock"))


def under_lock(txn: Transaction) -> LockedReads:
    return cast(LockedReads, txn)


#: The note whose presence means that the store is a restored copy, and must be recovered before use.
RESTORED = "restored"
