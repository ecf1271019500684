"""The specification of a store, as tests. It needs pytest.

Subclass `StoreConformance` with a fixture `connect` that gives a function. Each call of that function
must open the same, at first empty, store anew, as another sidecar would.
"""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

import pytest

from sendlatch_sidecar.store.interface import (
    BlobRow,
    ContentRow,
    EventRow,
    GrantRow,
    Head,
    Query,
    Store,
    WordIndex,
    Writes,
    contents,
    drop_some_blobs,
    entries_between,
    max_saved_blob_bytes,
    records_and_entries,
    word_index,
)

Connect = Callable[[], Store]
_HOUR = 3_600_000_000
_ROW = GrantRow("", "t", "agent", "", "f", 1, None, 0, 1, b"\0\xff")


def _grant(grant_id: str, **fields: Any) -> GrantRow:
    return _ROW._replace(id=grant_id, **fields)


def _save(store: Store, *grants: GrantRow, **writes: Any) -> None:
    with store.transaction({"t", *(grant.tenant for grant in grants)}) as txn:
        txn.save(Writes(grants={grant.id: grant for grant in grants}, **writes))


def _everything() -> Writes:
    return Writes(
        heads={"t": Head(2, "h2")},
        grants={"a": _grant("a")},
        events=[EventRow("t", 1, "a", b"one"), EventRow("t", 2, "", b"two")],
        entries={("t", "key"): b"\0"},
        contents=[ContentRow("a", b"\0content", "words")],
    )


def _contents(store: Store) -> tuple[object, ...]:
    return store.heads(), store.grants(["a"]), store.events("t", 0, 9), store.entries("t", ["key"]), store.content("a")


def _word_index(store: Store) -> WordIndex:
    return word_index(store) or pytest.skip("this store has no word index")


def _save_words(store: Store, words: dict[str, str], *grants: GrantRow) -> None:
    """A grant is made for each id that has none."""
    rows = {grant_id: _grant(grant_id) for grant_id in words} | {grant.id: grant for grant in grants}
    _save(store, *rows.values(), contents=[ContentRow(grant_id, b"", "fields") for grant_id in rows], words=words)


def _while_indexing(index: WordIndex, read: Callable[[GrantRow], str] = lambda _: "") -> Iterator[None]:
    """Stops before the first write and after the last."""
    yield
    while index.backlog():
        index.prepare(read)()
    yield


def _found(index: WordIndex, *phrases: str, limit: int = 9, search: str = "absent", **fields: Any) -> list[str]:
    return [row.id for row in index.find(Query("t", search=search, **fields), phrases, limit)]


class StoreConformance:
    @pytest.fixture
    def store(self, connect: Connect) -> Iterator[Store]:
        with closing(connect()) as store:
            yield store

    def test_a_commit_keeps_every_write(self, store: Store, connect: Connect) -> None:
        writes = _everything()
        with store.transaction(["t"]) as txn:
            assert txn.heads == {"t": Head()}
            txn.save(writes)
        with closing(connect()) as other:
            assert _contents(other) == (writes.heads, [_grant("a")], writes.events, {"key": b"\0"}, b"\0content")
            with other.transaction(["t", "u"]) as txn:
                assert txn.heads == {"t": Head(2, "h2"), "u": Head()}
                assert txn.grants(["a", "missing"]) == [_grant("a")]
                assert txn.entries("t", ["key", "missing"]) == {"key": b"\0"}
                assert txn.entries("u", ["key"]) == {}

    def test_an_exception_keeps_nothing_and_nobody_saw_it(self, store: Store) -> None:
        nothing: tuple[object, ...] = ({}, [], [], {}, None)
        with pytest.raises(KeyError), store.transaction(["t"]) as txn:
            txn.save(_everything())
            assert _contents(store) == nothing
            raise KeyError
        assert _contents(store) == nothing

    def test_a_later_write_replaces_an_earlier(self, store: Store) -> None:
        _save(store, _grant("a", due_at=5), entries={("t", "key"): b"old"})
        changed = _grant("a", state=2, replays_until=7, changed_at=8, record=b"new")
        _save(store, changed, entries={("t", "key"): b"new"})
        assert (store.grants(["a"]), store.entries("t", ["key"])) == ([changed], {"key": b"new"})

    def test_a_large_group_is_saved_whole(self, store: Store) -> None:
        grants = [_grant(f"g{number:04}") for number in range(1500)]
        events = [EventRow("t", seq, grant.id, b"") for seq, grant in enumerate(grants, 1)]
        _save(store, *grants, events=events)
        assert sorted(store.grants([grant.id for grant in grants])) == grants
        assert store.events("t", 0, 2000) == events

    def test_transactions_on_a_tenant_take_turns_even_when_it_is_new(self, store: Store, connect: Connect) -> None:
        def count_up(tenants: list[str]) -> None:
            with closing(connect()) as own:
                for _ in range(10):
                    with own.transaction(tenants) as txn:
                        seq = txn.heads["t"].seq + 1
                        time.sleep(0.002)
                        txn.save(Writes(heads={"t": Head(seq, "")}))

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(count_up, [["t"], ["t", "u"], ["u", "t"], ["t"]]))
        assert store.heads()["t"].seq == 40

    def test_the_clock_is_read_after_the_lock_is_held(self, store: Store, connect: Connect) -> None:
        def time_of_next() -> int:
            with other.transaction(["t"]) as txn:
                return txn.now

        with closing(connect()) as other, ThreadPoolExecutor(1) as pool:
            with store.transaction(["t"]) as txn:
                waiting = pool.submit(time_of_next)
                time.sleep(0.3)
            assert waiting.result() - txn.now >= 250_000
        assert abs(store.now() / 1e6 - time.time()) < 60

    def test_twins_are_those_that_still_replay_latest_first(self, store: Store) -> None:
        soon = store.now() + _HOUR
        ends = {"a": soon + 1, "b": soon, "c": soon, "over": 1}
        _save(store, *(_grant(i, replays_until=end) for i, end in ends.items()), _grant("x", fingerprint="g"))
        with store.transaction(["t"]) as txn:
            assert txn.twins(["f", "g"]) == [("f", "a"), ("f", "c"), ("f", "b")]

    def test_a_query_matches_every_field_literally(self, store: Store) -> None:
        _save(
            store,
            _grant("a", actor="bot_1", task="x"),
            _grant("b", actor="botX1", task="x", state=2),
            _grant("c", actor="Bot_1", task="y", changed_at=9),
            _grant("d", tenant="u"),
            contents=[ContentRow("a", b"", "100% sure"), ContentRow("c", b"", "1000 sure")],
        )
        expected = {
            "cba": Query("t"),
            "ba": Query("t", actors=["bot?1"]),
            "a": Query("t", actors=["bot_*", "nobody"]),
            "b": Query("t", task="x", states=[2, 3]),
            "c": Query("t", except_tasks=["x"]),
            "ca": Query("t", states=[1], search="sure"),
            "": Query("t", actor="bot"),
        }
        only_a = [Query("t", search="0% s"), Query("t", unpurged_before=9), Query("t", before="b")]
        for ids, query in [*expected.items(), *(("a", query) for query in only_a)]:
            assert "".join(row.id for row in store.find(query, 9)) == ids
            assert store.count(query) == len(ids)
            assert getattr(store.oldest(query), "id", "") == ids[-1:]
        assert [row.id for row in store.find(Query("t"), 2)] == ["c", "b"]
        for row in store.find(Query("t"), 9):
            assert row in store.find(Query("t", changed_since=row.changed_at), 9)
        assert store.tasks(Query("t"), 9) == [("x", 2, "b")]

    def test_a_short_id_finds_at_least_the_grants_that_start_or_end_with_it(self, store: Store) -> None:
        _save(store, *map(_grant, ("g12ab", "g12cd", "g34ab")))
        for short_id, ids in (("g12", {"g12ab", "g12cd"}), ("ab", {"g12ab", "g34ab"})):
            assert {row.id for row in store.find(Query("t", short_id=short_id), 9)} >= ids

    def test_a_renamed_grant_is_saved_like_any_other(self, store: Store) -> None:
        _save(store, _grant("a", task="mail ann@example.com"))
        _save(store, _grant("a", task="mail", record=b"erased"), renamed=["a"])
        assert [row.record for row in store.grants(["a"])] == [b"erased"]

    def test_every_phrase_must_start_at_a_word_whether_indexed_yet_or_not(self, store: Store) -> None:
        index, long = _word_index(store), "0123456789" * 4
        _save_words(store, {"a": f" zoe. acme. example or {long}", "b": " acme zoe. other. example 見. 積"})
        expected = {
            ("z",): "ba",
            ("exam", "acme"): "ba",
            ("zoe. ac",): "a",
            ("zo. acme",): "",
            ("zoe. acme. example", "or"): "a",
            ("見. 積",): "b",
            ("cme",): "",
            ("zoe", "missing"): "",
            (long[:14],): "a",
            (long,): "a",
            (long[:-1] + "x",): "",
        }
        for _ in _while_indexing(index):
            assert {phrases: "".join(_found(index, *phrases)) for phrases in expected} == expected

    def test_a_search_by_words_keeps_to_the_query(self, store: Store) -> None:
        index = _word_index(store)
        grants = [_grant("a", actor="bot_1", task="x"), _grant("b", actor="botX1", state=2), _grant("d", tenant="u")]
        _save_words(store, dict.fromkeys("abcd", " word"), *grants)
        expected: list[tuple[str, dict[str, Any]]] = [
            ("cba", {}),
            ("cb", {"limit": 2}),
            ("ba", {"before": "c"}),
            ("ba", {"actors": ["bot?1"]}),
            ("ca", {"actors": ["bot_*", "*t"]}),
            ("b", {"actor": "botX1"}),
            ("", {"actor": "bot"}),
            ("a", {"task": "x"}),
            ("cb", {"except_tasks": ["x"]}),
            ("b", {"states": [2, 3]}),
        ]
        for _ in _while_indexing(index):
            assert [("".join(_found(index, "word", **fields)), fields) for _, fields in expected] == expected

    def test_a_grant_saved_without_words_is_found_by_its_fields_until_it_has_been_read(self, store: Store) -> None:
        index = _word_index(store)
        _save_words(store, {}, _grant("a"))
        steps = _while_indexing(index, lambda row: f" body {row.id}")
        assert [(_found(index, "x", search="ield"), _found(index, "body")) for _ in steps] == [(["a"], []), ([], ["a"])]

    def test_a_late_or_repeated_write_brings_no_purged_words_back(self, store: Store) -> None:
        index = _word_index(store)
        _save_words(store, dict.fromkeys("abc", " word"), _grant("d"))
        write = index.prepare(lambda _: " word")
        _save(store, purged=["a", "d"])
        write()
        write()
        _save(store, purged=["b"])
        assert (_found(index, "word"), index.backlog()) == (["c"], 0)

    def test_only_grants_whose_time_has_come_are_due(self, store: Store) -> None:
        _save(store, _grant("past", due_at=store.now()), _grant("later", due_at=store.now() + _HOUR), _grant("never"))
        assert [row.id for row in store.due(9)] == ["past"]

    def test_events_are_read_by_tenant_position_and_grant(self, store: Store) -> None:
        events = [EventRow("t", seq, "ab"[seq % 2], b"%d" % seq) for seq in range(1, 6)]
        _save(store, _grant("z", tenant="u"), events=[*events, EventRow("u", 1, "a", b"")])
        assert store.events("t", 1, 2) == events[1:3]
        assert store.events("t", 0, 9, "a") == [events[1], events[3]]

    def test_a_blob_lasts_while_a_grant_with_content_holds_it(self, store: Store) -> None:
        for name, grant_id in (("shared", "a"), ("shared", "b"), ("orphan", "never")):
            store.put_blob("t", name, memoryview(b"\0data"), grant_id)
        _save(store, contents=[ContentRow("a", b"", ""), ContentRow("b", b"", "")])
        store.drop_blobs(store.now() - _HOUR)
        assert store.missing_blobs("t", ["shared", "orphan", "other"]) == {"other"}
        assert store.missing_blobs("u", ["shared"]) == {"shared"}
        for purged, left in (("a", b"\0data"), ("b", None)):
            _save(store, purged=[purged])
            store.drop_blobs(store.now() + 1)
            assert (store.content(purged), store.blob("t", "shared"), store.blob("t", "orphan")) == (None, left, None)

    def test_entries_are_listed_by_name_within_bounds_if_the_store_lists_them(self, store: Store) -> None:
        names = ["a", "b:", "b:1", "b:1+2", "b:10", "b:2", "b:~", "c"]
        _save(store, entries={("t", name): b"1" for name in names} | {("t", "b:0"): b"", ("u", "b:0"): b"1"})
        if (found := entries_between(store, "t", "b:", "b:~", 9)) is None:
            pytest.skip("this store does not list its entries")
        assert found == [(name, b"1") for name in names[2:6]]
        assert entries_between(store, "t", "b:1", "b:~", 2) == found[1:3]
        _save(store, dropped=[("t", "b:1"), ("t", "b:0")])
        assert entries_between(store, "t", "b:", "b:~", 9) == found[1:]
        assert store.entries("u", ["b:0"]) == {"b:0": b"1"}

    def test_records_and_entries_are_read_together_as_each_is(self, store: Store) -> None:
        _save(store, _grant("a"), _grant("b", tenant="u"), entries={("t", "a"): b"1", ("u", "b"): b"2"})
        with store.transaction({"t"}) as txn:
            assert records_and_entries(txn, "t", ["a", "b"], ["a", "b"]) == ({"a": _ROW.record}, {"a": b"1"})
            assert records_and_entries(txn, "t", ["b"], "abcdefghijklmnop") == ({}, {"a": b"1"})

    def test_several_contents_are_read_as_each_is(self, store: Store) -> None:
        _save(store, contents=[ContentRow("a", b"\0one", ""), ContentRow("b", b"", ""), ContentRow("c", b"x", "")])
        assert contents(store, ["a", "b", "none"]) == {"a": b"\0one", "b": b""}

    def test_many_ended_holds_are_all_dropped_in_the_end(self, store: Store) -> None:
        names = {f"blob{number}" for number in range(40)}
        for name in names:
            store.put_blob("t", name, memoryview(b"data"), "never")
        while drop_some_blobs(store, store.now() + 1):
            pass
        assert store.missing_blobs("t", names) == names

    def test_blobs_in_a_transaction_are_kept_with_it_if_the_store_takes_them(self, store: Store) -> None:
        if not max_saved_blob_bytes(store):
            pytest.skip("this store gets every blob by put_blob")
        blobs = [BlobRow("t", "shared", b"\0data", grant_id) for grant_id in "ab"]
        with pytest.raises(KeyError), store.transaction(["t"]) as txn:
            txn.save(Writes(blobs=blobs))
            raise KeyError
        assert store.blob("t", "shared") is None
        _save(store, blobs=blobs, contents=[ContentRow("b", b"", "")])
        store.drop_blobs(store.now() + 1)
        assert store.blob("t", "shared") == b"\0data"

    def test_a_note_expires_and_is_taken_once(self, store: Store) -> None:
        for name, lifetime in (("gone", 0), ("kept", _HOUR), ("x_1", _HOUR), ("xy1", _HOUR)):
            store.put_note(name, "value", lifetime)
        assert (store.note("gone"), store.take_note("gone")) == (None, None)
        store.drop_notes("x_")
        assert (store.note("x_1"), store.note("xy1")) == (None, "value")
        with ThreadPoolExecutor(4) as pool:
            assert list(filter(None, pool.map(store.take_note, ["kept"] * 4))) == ["value"]

    def test_a_lease_has_one_holder_until_it_ends(self, store: Store) -> None:
        tries = [("one", _HOUR), ("two", _HOUR), ("one", 0), ("two", _HOUR), ("one", _HOUR)]
        assert [store.lease("job", *attempt) for attempt in tries] == [True, False, True, True, False]

    def test_a_commit_elsewhere_ends_a_wait(self, store: Store, connect: Connect) -> None:
        for _ in range(3):
            store.wait_for_commit(0.05)
        with closing(connect()) as other:
            commit = threading.Timer(0.1, _save, [other], {"heads": {"t": Head(1, "")}})
            commit.start()
            while not store.heads():
                assert store.wait_for_commit(5)
            commit.join()
