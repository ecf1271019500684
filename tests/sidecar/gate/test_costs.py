"""What a call costs in transactions, blobs and changes of thread, counted on a real store."""

import sqlite3
from contextlib import closing

import pytest

from sendlatch.errors import Conflict
from sendlatch.v1 import gate_pb2 as pb
from sendlatch_sidecar.runtime.lane import Lane
from sendlatch_sidecar.store import open_store
from sendlatch_sidecar.store.interface import drop_some_blobs
from tests.support import email
from tests.support.clock import Wrapped
from tests.support.inprocess import asynchronous, bare_gate

NINE_KB = "All green.\n" * 820
LARGE = "All green.\n" * 30_000


def blobs_and_holds(folder):
    with closing(sqlite3.connect(folder / "sendlatch.db")) as db:
        return db.execute("SELECT (SELECT count(*) FROM blobs), (SELECT count(*) FROM holds)").fetchone()


async def request(bare, action, key=""):
    return await bare.gate.request(bare.agent, pb.RequestRequest(action=action, key=key))


async def approve(bare, grant):
    shown = {"grant_id": grant.id, "fingerprint": grant.fingerprint}
    await bare.gate.approve(bare.reviewer, pb.ApproveRequest(shown=shown))
    return pb.ConsumeRequest(**shown)


@pytest.mark.parametrize(
    ("text", "wrap", "transactions"),
    [(NINE_KB, lambda store: store, 1), (LARGE, lambda store: store, 3), (NINE_KB, Wrapped, 3)],
    ids=["9 KB", "large", "store without saved blobs"],
)
@asynchronous
async def test_a_body_is_stored_once_and_comes_back_whole(tmp_path, text, wrap, transactions):
    async with bare_gate(tmp_path, wrap) as bare:
        for _ in range(2):
            bare.transactions.clear()
            grant = (await request(bare, email(text=text))).grant
            assert len(bare.transactions) == transactions
            consumed = await bare.gate.consume(bare.adapter, await approve(bare, grant))
            assert text.encode() in consumed.claim.canonical
    assert blobs_and_holds(tmp_path) == (1, 2)


@pytest.mark.parametrize("text", [NINE_KB, LARGE], ids=["9 KB", "large"])
@asynchronous
async def test_a_refused_or_repeated_request_stores_no_blob(tmp_path, text):
    action = email(text=text)
    async with bare_gate(tmp_path) as bare:
        await request(bare, action, "key")
        bare.transactions.clear()
        assert (await request(bare, action)).duplicate
        with pytest.raises(Conflict):
            await request(bare, email(text=text.upper()), "key")
        assert len(bare.transactions) == 2
    assert blobs_and_holds(tmp_path) == (1, 1)


@asynchronous
async def test_consume_by_fingerprint_is_one_hop_to_a_worker_and_one_transaction(tmp_path, monkeypatch):
    hops, call = [], Lane.call
    monkeypatch.setattr(Lane, "call", lambda *job: hops.append(job) or call(*job))
    async with bare_gate(tmp_path) as bare:
        consume = await approve(bare, (await request(bare, email(text=NINE_KB))).grant)
        hops.clear()
        bare.transactions.clear()
        assert (await bare.gate.consume(bare.adapter, consume)).claim.token
        assert (len(hops), len(bare.transactions)) == (1, 1)


def test_dropping_blobs_finishes_with_more_holds_than_it_reads_at_once(tmp_path):
    kept = [("default", f"{n:04}", 2**60) for n in range(2100) if n % 50]
    over = [("default", f"{n:04}", 0) for n in range(2100) if not n % 50]
    with closing(open_store(f"sqlite:{tmp_path}/sendlatch.db")) as store:
        with closing(sqlite3.connect(tmp_path / "sendlatch.db")) as db, db:
            db.executemany("INSERT INTO blobs VALUES (?, ?, x'00')", [hold[:2] for hold in kept + over])
            db.executemany("INSERT INTO holds VALUES (?, ?, 'grant', ?)", kept + over)
        for _ in range(2):  # The second time, no hold is over.
            assert not all(drop_some_blobs(store, store.now()) for _ in range(20))
            assert store.missing_blobs("default", [name for _, name, _ in over]) == {name for _, name, _ in over}
            assert blobs_and_holds(tmp_path) == (len(kept), len(kept))


def test_a_wrapper_written_to_the_released_interface_drops_every_ended_blob(tmp_path):
    class Released(Wrapped):
        def drop_blobs(self, held_before):
            self.store.drop_blobs(held_before)

    names = {str(number) for number in range(40)}
    with closing(open_store(f"sqlite:{tmp_path}/sendlatch.db")) as store:
        for name in names:
            store.put_blob("default", name, memoryview(b"data"), "never")
        assert not drop_some_blobs(Released(store), 2**62)
        assert store.missing_blobs("default", names) == names
