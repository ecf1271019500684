"""What retention has purged is not in the bytes of SQLite's files."""

import re
import sqlite3
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from sendlatch import Attachment
from sendlatch.testing import LocalGate
from sendlatch_sidecar.config.schema import Config
from sendlatch_sidecar.review.faults import Fault
from sendlatch_sidecar.runtime.shared import SharedState
from sendlatch_sidecar.store.interface import ContentRow, Writes
from sendlatch_sidecar.store.sqlite import SqliteStore
from sendlatch_sidecar.workers import maintenance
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


def test_rows_that_sqlite_has_moved_leave_no_copy(tmp_path):
    names = [f"<{number:04}>" for number in range(1500)]
    rows = [ContentRow(name, name.encode() * (n * 37 % 500), name * (n * 11 % 40)) for n, name in enumerate(names)]
    gone = [name for number, name in enumerate(names) if number % 5]
    with closing(SqliteStore(tmp_path / "sendlatch.db")) as store:
        for writes in (Writes(contents=rows), Writes(purged=gone)):
            with store.transaction(()) as txn:
                txn.save(writes)
        assert store.erase_deleted()
        left = stored(tmp_path)
    assert {name.decode() for name in re.findall(rb"(<\d{4}>)\1", left)}.isdisjoint(gone)


@asynchronous
async def test_erasing_that_is_held_up_backs_off_and_shows_in_health(tmp_path, monkeypatch):
    clock = SimpleNamespace(now=1, monotonic=lambda: clock.now, monotonic_ns=time.monotonic_ns)
    monkeypatch.setattr(maintenance, "time", clock)
    async with bare_gate(tmp_path) as bare:
        store, health, tries = bare.engine.store, bare.engine.health, []
        erase = store.erase_deleted
        store.erase_deleted = lambda: tries.append(clock.now) or erase()
        worker = maintenance.Maintenance(Config(retention="7d"), bare.engine, SharedState(bare.engine), None)
        with closing(sqlite3.connect(store.path, isolation_level=None)) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT count(*) FROM grants").fetchall()
            await worker._purge()
            assert (tries, health.faults) == ([1], [])
            for _ in range(3600):
                clock.now += 1
                await worker._erase()
            assert (len(tries) < 30, health.faults) == (True, [Fault.WORKER])
        clock.now += 300
        await worker._erase()
        assert health.faults == []
