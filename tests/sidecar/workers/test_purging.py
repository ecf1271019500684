"""What retention has purged is not in the bytes of SQLite's files."""

import re
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import pairwise
from types import SimpleNamespace

import pytest

from sendlatch import Attachment
from sendlatch.testing import LocalGate
from sendlatch_sidecar.config.schema import Config
from sendlatch_sidecar.review.faults import Fault
from sendlatch_sidecar.runtime.shared import SharedState
from sendlatch_sidecar.store import sqlite
from sendlatch_sidecar.store.interface import ContentRow, Writes
from sendlatch_sidecar.store.sqlite import SqliteStore
from sendlatch_sidecar.store.sqlite_gaps import zero_gaps
from sendlatch_sidecar.workers import retention
from tests.support import approved, email, events, eventually
from tests.support.inprocess import asynchronous, bare_gate


@pytest.fixture
def gate(monkeypatch):
    monkeypatch.setenv("SENDLATCH_RETENTION", "1s")
    with LocalGate() as gate:
        yield gate


def stored(folder):
    return b"".join(path.read_bytes() for path in folder.glob("sendlatch.db*")).lower()


def file(word):
    return Attachment(filename="a.txt", content=f"{word} ".encode() * 3000)


def purged(gate, action, **options):
    grant = approved(gate, action, **options)
    gate.adapter.report(
        gate.adapter.consume(grant.id, action), "refused", f"550 <{action.to[0].address}>: {action.subject}"
    )
    eventually(lambda: gate.reviewer.get(grant.id).purged)
    return grant


def test_no_text_of_a_purged_email_is_left_but_what_a_live_grant_holds(gate):
    live = gate.agent.request(email(attachments=file("shared")))
    action = email(
        to="Zebra Name <zebra.to@x.example>",
        bcc="zebra.bcc@x.example",
        subject="Zebra subject",
        text="zebra text",
        html="<p hidden>zebra flag</p>" + "<p>zebra blob</p>" * 1000,
        attachments=[file("zebra"), file("shared")],
    )
    grant = purged(gate, action, note="zebra note", context=["zebra context", b"Subject: zebra\n\n" * 1000])
    eventually(lambda: b"zebra" not in stored(gate.folder), 10)
    assert gate.reviewer.get(live.id).action == live.action
    assert [e["detail"] for e in events(gate.reviewer, grant.id) if "detail" in e] == ["550 <[address]>: [subject]"]


@pytest.mark.slow
def test_a_busy_reader_delays_the_erasing_and_no_write(gate):
    with closing(sqlite3.connect(gate.folder / "sendlatch.db", isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM grants").fetchall()
        purged(gate, email(text="zebra"))
        for _ in range(10):
            started = time.monotonic()
            gate.agent.request(email())
            assert time.monotonic() - started < 3
            time.sleep(0.1)
        # Closing a file would drop this process's locks on it, so only the log is read.
        assert b"zebra" in (gate.folder / "sendlatch.db-wal").read_bytes()
    eventually(lambda: b"zebra" not in stored(gate.folder), 10)


def churn(store, numbers):
    """Saves rows of many sizes and purges most, which makes SQLite move them about. Gives those that are kept."""
    names = {number: f"<{number:06}>" for number in numbers}
    rows = [ContentRow(name, name.encode() * (n * 37 % 700), name * (n * 11 % 140)) for n, name in names.items()]
    for writes in (Writes(contents=rows), Writes(purged=[name for number, name in names.items() if number % 5])):
        with store.transaction(()) as txn:
            txn.save(writes)
    return {row.grant_id: row.content for row in rows if int(row.grant_id[1:-1]) % 5 == 0}


def names_in(folder):
    return {name.decode() for name in re.findall(rb"(<\d{6}>)\1", stored(folder))}


def is_whole(store, kept):
    rows = dict(store._read("SELECT grant_id, content FROM contents"))
    return store._read("PRAGMA integrity_check") == [("ok",)] and rows == kept


@pytest.mark.slow
@pytest.mark.parametrize(("count", "layout"), [(6000, ""), (3000, "PRAGMA page_size = 65536")])
def test_rows_that_sqlite_has_moved_leave_no_copy(tmp_path, count, layout):
    with closing(sqlite3.connect(tmp_path / "sendlatch.db")) as db:
        db.executescript(f"{layout}; VACUUM")
    with closing(SqliteStore(tmp_path / "sendlatch.db")) as store:
        kept = churn(store, range(count))
        store._read("PRAGMA wal_checkpoint(TRUNCATE)")
        assert names_in(tmp_path) - kept.keys() and store.path.stat().st_size > count * 2800
        assert all(store.erase_deleted())
        assert is_whole(store, kept) and not names_in(tmp_path) - kept.keys()


@pytest.mark.slow
@pytest.mark.parametrize("auto_vacuum", ["NONE", "FULL"])
def test_erasing_harms_nothing_that_another_connection_writes_meanwhile(tmp_path, auto_vacuum):
    path, kept = tmp_path / "sendlatch.db", {}
    with closing(sqlite3.connect(path)) as db:
        db.executescript(f"PRAGMA auto_vacuum = {auto_vacuum}; VACUUM")
    with closing(SqliteStore(path)) as store, closing(SqliteStore(path)) as other, ThreadPoolExecutor() as pool:

        def write():
            for first in range(0, 4000, 40):
                kept.update(churn(other, range(first, first + 40)))
                other._read("PRAGMA wal_checkpoint(PASSIVE)")
                time.sleep(0.005)

        writing, steps = pool.submit(write), 0
        while not writing.done():
            steps += sum(store.erase_deleted())
            time.sleep(0.005)
        writing.result()
        assert steps and is_whole(store, kept)


@pytest.mark.parametrize(
    ("first_byte", "page_count", "auto_vacuum", "is_zeroed"),
    [(5, 9, False, True), (5, 9, True, False), (2, 2**25 - 1, False, True), (2, 2**25, False, False)],
)
def test_no_page_is_touched_that_could_be_of_another_kind(tmp_path, first_byte, page_count, auto_vacuum, is_zeroed):
    path, page = tmp_path / "page", bytes([first_byte, 0, 0, 0, 0, 1, 0]).ljust(512, b"x")
    path.write_bytes(page)
    with path.open("r+b") as file:
        zero_gaps(file.fileno(), range(1), 512, page_count, auto_vacuum)
    assert path.read_bytes() == (page[:12] + bytes(244) + page[256:] if is_zeroed else page)


def test_erasing_leaves_the_file_alone_if_another_has_committed_since_the_log_was_emptied(tmp_path, monkeypatch):
    path, run, zeroed = tmp_path / "sendlatch.db", sqlite.SqliteConnection.run, []
    with closing(SqliteStore(path)) as store, closing(SqliteStore(path)) as other:

        def overtaken(db, sql, *parameters):
            if sql == "BEGIN IMMEDIATE":
                other.put_note("name", "value", 1)
            return run(db, sql, *parameters)

        monkeypatch.setattr(sqlite, "zero_gaps", lambda *arguments: zeroed.append(arguments))
        with monkeypatch.context() as race:
            race.setattr(sqlite.SqliteConnection, "run", overtaken)
            assert not next(store.erase_deleted()) and not zeroed
        assert all(store.erase_deleted()) and zeroed


@pytest.mark.slow
def test_erasing_keeps_the_locks_that_stop_another_process_from_removing_the_log(tmp_path):
    visit = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute('SELECT * FROM heads'); db.close()"
    with closing(SqliteStore(tmp_path / "sendlatch.db")) as store:
        assert all(store.erase_deleted())
        subprocess.run([sys.executable, "-c", visit, store.path], check=True)
        assert (tmp_path / "sendlatch.db-wal").exists()


@asynchronous
async def test_erasing_that_is_held_up_backs_off_and_shows_in_health(tmp_path, monkeypatch):
    clock = SimpleNamespace(now=1, monotonic=lambda: clock.now)
    monkeypatch.setattr(retention, "time", clock)
    async with bare_gate(tmp_path) as bare:
        store, health, tries = bare.engine.store, bare.engine.health, []
        erase = store._erase_from
        store._erase_from = lambda page: tries.append(clock.now) or erase(page)
        worker = retention.Retention(Config(retention="7d"), bare.engine, SharedState(bare.engine))
        with closing(sqlite3.connect(store.path, isolation_level=None)) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT count(*) FROM grants").fetchall()
            await worker._purge()
            await worker._erase()
            assert (tries, health.faults) == ([1], [])
            for _ in range(3600):
                clock.now += 1
                await worker._erase()
            assert (len(tries) < 30, health.faults) == (True, [Fault.WORKER])
        clock.now += 300
        await worker._erase()
        assert health.faults == []


@asynchronous
async def test_erasing_leaves_the_write_lock_to_other_sidecars_for_half_of_the_time(tmp_path, monkeypatch):
    held = []

    def slowly(*_):
        began = time.monotonic()
        time.sleep(0.02)
        held.append((began, time.monotonic()))

    monkeypatch.setattr(sqlite, "zero_gaps", slowly)
    async with bare_gate(tmp_path) as bare:
        ((size, count),) = bare.engine.store._read("SELECT * FROM pragma_page_size, pragma_page_count")
        monkeypatch.setattr(sqlite, "_BYTES_ERASED_AT_ONCE", size * count // 3)
        worker = retention.Retention(Config(retention="7d"), bare.engine, SharedState(bare.engine))
        await worker._purge()
        await worker._erase()
    assert len(held) >= 3
    assert all(following - ended >= ended - began for (began, ended), (following, _) in pairwise(held))
