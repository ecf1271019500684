import sqlite3
from contextlib import closing

import pytest

from sendlatch.errors import NotConfigured
from sendlatch_sidecar.store import open_store, sql
from sendlatch_sidecar.store.interface import Head, Writes


def test_a_migration_keeps_the_data_and_the_older_release_then_refuses_it(store_url):
    with closing(open_store(store_url)) as store, store.transaction(["t"]) as txn:
        txn.save(Writes(heads={"t": Head(7, "h")}))
    sql.MIGRATIONS.append("ALTER TABLE grants ADD COLUMN later TEXT")
    try:
        for _ in range(2):
            with closing(open_store(store_url)) as store:
                assert store.heads() == {"t": Head(7, "h")}
    finally:
        sql.MIGRATIONS.pop()
    with pytest.raises(NotConfigured, match="newer sendlatch"):
        open_store(store_url)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("PRAGMA user_version = 99", "newer"),
        ("CREATE TABLE orders (id)", "another program's"),
        (None, "not a database"),
    ],
)
def test_a_file_that_is_not_this_releases_store_is_refused_untouched(tmp_path, script, cause):
    path = tmp_path / "store.db"
    if script:
        with closing(sqlite3.connect(path)) as db:
            db.executescript(script)
    else:
        path.write_text("Notes that someone would miss.\n" * 10)
    before = path.read_bytes()
    with pytest.raises(NotConfigured, match=cause):
        open_store(f"sqlite:{path}")
    assert path.read_bytes() == before


def test_commits_are_durable_whatever_the_default(store_url):
    with closing(open_store(store_url)) as store, store.transaction(["t"]) as txn:
        if store_url.startswith("sqlite"):
            assert txn.db.run("SELECT * FROM pragma_synchronous, pragma_journal_mode") == [(2, "wal")]
        else:
            assert txn.db.run("SELECT setting, reset_val FROM pg_settings WHERE name = 'synchronous_commit'") == [
                ("on", "off")
            ]
