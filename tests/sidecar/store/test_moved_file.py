"""A SQLite file that is moved away under a running store, and back, loses no commit."""

import subprocess
import sys
import time
from contextlib import closing, suppress

import pytest

from sendlatch.errors import Unavailable
from sendlatch_sidecar.core.spans import DAY
from sendlatch_sidecar.store.sqlite import SqliteStore

READ = "import sqlite3, sys; print(*sqlite3.connect(sys.argv[1]).execute('SELECT name FROM notes ORDER BY 1'))"


@pytest.mark.parametrize(
    "make",
    [lambda path: path.touch(), lambda path: path.write_text("text" * 999), lambda path: SqliteStore(path).close()],
    ids=["empty", "not a database", "another store"],
)
def test_commits_outlast_another_file_standing_in_for_a_moment(tmp_path, make):
    path, other = tmp_path / "store.db", tmp_path / "other.db"
    make(other)
    with closing(SqliteStore(path)) as store:
        store.put_note("before", "yes", DAY)
        away = path.rename(tmp_path / "away.db")
        other.rename(path)
        with suppress(Unavailable):
            assert store.note("before") is None
        away.replace(path)
        store.put_note("after", "yes", DAY)
        # Another process sees only what would be left after a crash.
        found = subprocess.check_output([sys.executable, "-c", READ, path], text=True)
        assert found.strip() == "('after',) ('before',)"


@pytest.mark.parametrize("after", [0, 0.06], ids=["at once", "from a folder that had settled"])
@pytest.mark.parametrize("reconnect", [False, True], ids=["same connection", "new connection"])
@pytest.mark.parametrize("removed", [["wal"], ["wal", "shm"]], ids=" and ".join)
def test_the_next_commit_saves_all_from_a_wal_that_was_removed(tmp_path, removed, reconnect, after):
    path = tmp_path / "store.db"
    with closing(SqliteStore(path)) as store:
        for _ in range(2):
            time.sleep(after)
            store.put_note("before", "yes", DAY)
        if reconnect:
            with suppress(KeyError), store.transaction(()):
                raise KeyError
        for suffix in removed:
            (tmp_path / f"store.db-{suffix}").unlink()
        store.put_note("after", "yes", DAY)
        found = subprocess.check_output([sys.executable, "-c", READ, path], text=True)
        assert found.strip() == "('after',) ('before',)"


def test_commits_outlast_the_removal_of_the_wal_index(tmp_path):
    path = tmp_path / "store.db"
    with closing(SqliteStore(path)) as store:
        store.put_note("before", "yes", DAY)
        (tmp_path / "store.db-shm").unlink()
        for name in ("meanwhile", "after"):
            store.put_note(name, "yes", DAY)
        found = subprocess.check_output([sys.executable, "-c", READ, path], text=True)
        assert found.strip() == "('after',) ('before',) ('meanwhile',)"
