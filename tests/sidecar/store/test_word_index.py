"""What the conformance suite cannot ask of every store: blocks, the migration, and what a purge leaves."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from sendlatch_sidecar.screening import search
from sendlatch_sidecar.store import open_store, sql, word_index
from sendlatch_sidecar.store.interface import ContentRow, GrantRow, Query, Writes


def save(store, words, states=None):
    grants = {one: GrantRow(one, "t", "agent", "", "f", (states or {}).get(one, 1), None, 0, 1, b"") for one in words}
    contents = [ContentRow(one, b"", "subject") for one in words]
    with store.transaction(["t"]) as txn:
        txn.save(Writes(grants=grants, contents=contents, words=words))


def purge(store, *ids):
    with store.transaction(["t"]) as txn:
        txn.save(Writes(purged=list(ids)))


def index_all(store, read=None):
    while store.word_index.backlog():
        store.word_index.prepare(read)()


def found(store, text, limit=2000, **fields):
    return [row.id for row in store.word_index.find(Query("t", search=text, **fields), search.phrases(text), limit)]


@pytest.fixture
def store(store_url):
    with closing(open_store(store_url)) as store:
        yield store


def save_in_schema_1(store_url, ids):
    later = sql.MIGRATIONS[1:]
    del sql.MIGRATIONS[1:]
    try:
        store = open_store(store_url)
    finally:
        sql.MIGRATIONS += later
    with closing(store), store.transaction(["t"]) as txn:
        txn.db.insert("grants", GrantRow._fields, [(one, "t", "agent", "", "f", 1, None, 0, 1, b"") for one in ids])
        txn.save(Writes(contents=[ContentRow(one, b"", "subject") for one in ids]))


def test_pages_are_the_newest_matches_in_whatever_order_grants_were_indexed(store, monkeypatch):
    monkeypatch.setattr(word_index, "BLOCK", 8)
    monkeypatch.setattr(word_index, "_MAX_CHECKED_AT_ONCE", 3)
    monkeypatch.setattr(word_index, "_MAX_IN_RARE_STATES", 40)
    chance, shares = random.Random(1), {"often": 0.9, "half": 0.5, "seldom": 0.03}
    ids = [f"g{number:03}" for number in range(300)]
    words = {
        one: [word for word in shares if chance.random() < shares[word]] + ["early"] * (one < "g060") for one in ids
    }
    states = {one: chance.choices([1, 2, 3], [70, 25, 5])[0] for one in ids}
    lots = [ids[at : at + 20] for at in range(0, 300, 20)]
    chance.shuffle(lots)
    for lot in lots:
        index_all(store)
        save(store, {one: search.words("", " ".join(words[one])) for one in lot}, states)
    for _ in range(120):
        wanted, among = chance.sample([*shares, "early"], chance.randint(1, 2)), chance.choice([[], [2], [3], [2, 3]])
        before, limit = chance.choice(["", *ids[::50]]), chance.choice([1, 7, 500])
        matches = [one for one in ids[::-1] if {*wanted} <= {*words[one]} and states[one] in (among or [1, 2, 3])]
        page = [one for one in matches if one < (before or "h")][:limit]
        assert found(store, " ".join(wanted), limit, states=among, before=before) == page


def test_a_search_in_a_common_state_passes_over_newer_matches_in_others(store, monkeypatch):
    monkeypatch.setattr(word_index, "BLOCK", 8)
    monkeypatch.setattr(word_index, "_MAX_IN_RARE_STATES", 40)
    ids = [f"g{number:03}" for number in range(300)]
    for at in range(0, 300, 20):
        save(store, dict.fromkeys(ids[at : at + 20], " word"), dict.fromkeys([*ids[:100], ids[-1]], 2))
        index_all(store)
    checked, check = [], word_index._Search.check
    monkeypatch.setattr(word_index._Search, "check", lambda self, some: checked.extend(some) or check(self, some))
    assert found(store, "word", 5, states=[2]) == [ids[-1], *ids[99:95:-1]]
    assert len(checked) < 50


def test_older_grants_are_read_in_parts_that_outlast_a_restart_and_are_found_meanwhile(store_url):
    ids, read = [f"g{number:04}" for number in reversed(range(700))], []
    save_in_schema_1(store_url, ids)

    def words(row):
        read.append(row.id)
        return " subject body"

    with closing(open_store(store_url)) as store:
        for _ in range(3):
            store.word_index.prepare(words)()
            assert found(store, "subject") == ids
        assert 0 < len(found(store, "body")) < len(ids)
    with closing(open_store(store_url)) as store:
        index_all(store, words)
        assert found(store, "body") == read == ids


def test_several_sidecars_may_migrate_and_index_at_once(store_url):
    ids = [f"g{number:04}" for number in reversed(range(700))]
    save_in_schema_1(store_url, ids)

    def start(_):
        with closing(open_store(store_url)) as store:
            index_all(store, lambda _: " body")
            return found(store, "body")

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(start, range(4))) == [ids] * 4


def test_a_purged_emails_words_are_not_in_the_file(tmp_path):
    path = tmp_path / "store.db"
    with closing(open_store(f"sqlite:{path}")) as store:
        save(store, {"a": " zanzibar", "b": " quokka"})
        index_all(store)
        purge(store, "a")
        assert store._read("SELECT count(*) FROM full_text WHERE full_text MATCH 'p0'") == [(1,)]
    assert b"quokka" in path.read_bytes() and b"zanz" not in path.read_bytes()


def test_the_email_with_the_most_terms_fits_the_index(store):
    chance = random.Random(1)
    body = ".".join("".join(chance.choices("abcdefghijklmnopqrstuvwxyzαβγδεζηθ", k=24)) for _ in range(5000))
    save(store, {"a": search.words("", body)})
    index_all(store)
    assert found(store, body[:500]) == ["a"]
