"""What a reviewer of some actors asks for costs the same in a larger store."""

from contextlib import closing
from dataclasses import replace
from unittest.mock import Mock

import pytest

from sendlatch_sidecar.core.states import APPROVED, PENDING, SENT
from sendlatch_sidecar.store import open_store, sql
from sendlatch_sidecar.store.interface import GrantRow, Query, Writes

#: For each reach, the newest of its pending grants and of its sent ones, when the store has 400.
REACHES = {
    ("support-*",): ("g0003", "g0399"),
    ("new-*", "gone-?"): ("g0000", "g0002"),
    ("support-*", "new-*"): ("g0003", "g0399"),
    ("*-1",): ("g0003", "g0399"),
}


@pytest.fixture(autouse=True)
def _few_are_ten(monkeypatch):
    monkeypatch.setattr(sql, "_FEW_OF_ACTORS", 10)


def fill(store, count):
    first = [("new-1", PENDING), ("gone-12", SENT), ("gone-1", SENT), ("support-1", PENDING)]
    grants = (first + [("support-1", SENT)] * count)[:count]
    rows = [
        GrantRow(f"g{n:04}", "t", actor, "", "f", state, None, 0, 1, b"") for n, (actor, state) in enumerate(grants)
    ]
    with store.transaction(["t"]) as txn:
        txn.save(Writes(grants={row.id: row for row in rows}))


def test_few_grants_and_many_are_found_alike(store_url):
    with closing(open_store(store_url)) as store:
        fill(store, 400)
        for actors, newest in REACHES.items():
            found = [store.find(Query("t", actors, states=[state]), 1) for state in (PENDING, SENT)]
            assert tuple(row.id for (row,) in found) == newest
        assert [row.id for row in store.find(Query("t", ("new-*", "gone-?")), 9)] == ["g0002", "g0000"]
        assert store.find(Query("t", ("nobody",)), 9) == []


def test_an_inbox_takes_no_more_steps_when_more_has_been_sent(tmp_path):
    def steps(store, query):
        pending, counter = replace(query, states=[PENDING]), Mock(return_value=0)
        with store.reading() as one, store.reading() as other:
            for db in (one, other):
                db.raw.set_progress_handler(counter, 100)
        for asked in (query, pending, replace(query, states=[SENT]), replace(query, task="spring")):
            store.find(asked, 5)
        store.count(replace(query, states=[PENDING, APPROVED]))
        store.tasks(pending, 5)
        store.oldest(pending)
        return counter.call_count

    with closing(open_store(f"sqlite:{tmp_path}/store.db")) as store:
        taken = []
        for count in (40, 1000):
            fill(store, count)
            taken.append([steps(store, Query("t", actors)) for actors in REACHES])
    assert all(after <= before + 10 for before, after in zip(*taken, strict=True)), taken
