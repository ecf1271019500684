"""`store copy`. tests/release also runs it on the release's store, and beside the release's sidecar."""

import json
import os
import shutil
import signal
import sqlite3
from contextlib import closing, suppress
from itertools import count

import pytest

from sendlatch import Attachment
from sendlatch.errors import SendlatchError
from sendlatch.testing import LocalGate
from sendlatch_sidecar.store import moving, open_store, sql
from sendlatch_sidecar.store.interface import ContentRow, GrantRow, Writes
from sendlatch_sidecar.store.postgres import PostgresConnection, without_secrets
from sendlatch_sidecar.store.sqlite import SqliteConnection
from sendlatch_sidecar.store.word_index import DERIVED_TABLES
from tests.support import approved, cli, denial, email, events, eventually, forked, state


def move(path, url, progress=lambda *_: None):
    return moving.move(path, url, lambda: None, progress)


def save(path, *ids, changed_at=1):
    with closing(open_store(f"sqlite:{path}")) as store, store.transaction(["t"]) as txn:
        grants = {one: GrantRow(one, "t", "agent", "", "f", 1, None, 0, changed_at, b"\0\xff") for one in ids}
        txn.save(Writes(grants=grants, contents=[ContentRow(one, b"", "subject") for one in ids]))
    return path


def served(url):
    """The ids that a sidecar would find there, or None if it would not start."""
    with suppress(SendlatchError), closing(open_store(url)) as store:
        return sorted(row[0] for row in store._read("SELECT id FROM grants"))
    return None


@pytest.fixture
def source(tmp_path):
    return save(tmp_path / "store.db", "a", "b")


@pytest.fixture
def target(postgres):
    return postgres.new_database()


def test_a_moved_store_carries_on_as_it_was_and_the_old_one_cannot(target):
    with LocalGate() as gate:
        ready = approved(gate, email(text="quokka", attachments=Attachment(filename="a", content=os.urandom(2**21))))
        spent = approved(gate)
        gate.adapter.report(gate.adapter.consume(spent.id, spent.fingerprint), "accepted")
        before, with_password = events(gate.reviewer), target.replace("postgres@", "postgres:hunter2@")
        assert "Stop it first" in cli("store", "copy", with_password, "--config", gate.config, status=1)
        gate.stop()

        said = cli("store", "copy", with_password, "--config", gate.config)
        assert f'store = "{target}"' in said and "2 grants" in said and "hunter2" not in said
        assert b"hunter2" not in b"".join(path.read_bytes() for path in gate.folder.glob("*sendlatch.db*"))
        with pytest.raises(SendlatchError, match=f'has moved. Set store = "{target}"'):
            gate.start()

        gate.arguments = ["--store", target]
        gate.start()
        assert events(gate.reviewer) == before
        assert [grant.id for grant in gate.reviewer.list(search="quokka")] == [ready.id]
        with closing(open_store(target)) as store:
            eventually(lambda: not store.word_index.backlog())
        assert [grant.id for grant in gate.reviewer.list(search="quokka")] == [ready.id]
        assert gate.adapter.consume(ready.id, ready.fingerprint).action == ready.action
        assert denial(gate.adapter, spent) == "USED"
        assert json.loads(cli("store", "copy", target, "--config", gate.config, "--json"))["rows"] == {}
        assert state(gate, ready) == "CONSUMED"
        cli("audit", "export", "-o", export := gate.folder / "export.jsonl", gate=gate)
        proof = ("--key", gate.folder / "signing.pub", "--checkpoints", gate.folder / "checkpoints.jws")
        cli("audit", "verify", export, *proof)


def test_moving_does_not_hide_that_a_store_was_put_back_from_a_snapshot(target):
    with LocalGate() as gate:
        grant, file = approved(gate), gate.folder / "sendlatch.db"
        gate.stop()
        shutil.copy(file, gate.folder / "snapshot")
        gate.start()
        gate.adapter.consume(grant.id, grant.fingerprint)
        gate.stop()
        shutil.copy(gate.folder / "snapshot", file)
        (gate.folder / "checkpoints.jws").unlink()
        cli("store", "copy", target, "--config", gate.config)
        gate.arguments = ["--store", target]
        gate.start()
        assert denial(gate.adapter, grant) == "PENDING"


def test_a_plain_copy_of_the_old_file_that_is_put_back_cannot_spend_a_grant_again(target):
    with LocalGate() as gate:
        grant = approved(gate)
        gate.stop()
        # The new store's sidecars write their checkpoints on other machines.
        kept = {path: path.read_bytes() for path in (gate.folder / "sendlatch.db", gate.folder / "checkpoints.jws")}
        cli("store", "copy", target, "--config", gate.config)
        for path, data in kept.items():
            path.write_bytes(data)
        gate.start()
        assert (denial(gate.adapter, grant), gate.reviewer.get(grant.id).possibly_sent) == ("PENDING", True)
        cli("store", "end-recovery", "--config", gate.config)
        ready = approved(gate)
        gate.stop()
        gate.start()
        assert state(gate, ready) == "APPROVED"


def test_every_table_is_copied_or_made_again_and_so_is_one_that_a_later_migration_adds(tmp_path, target, monkeypatch):
    monkeypatch.setattr(moving, "_BYTES_AT_ONCE", 100)
    sql.MIGRATIONS.append("CREATE TABLE later (name {name}, n BIGINT); INSERT INTO later VALUES ('x', NULL)")
    try:
        with closing(sqlite3.connect(source := save(tmp_path / "store.db", *"abcde"))) as db:
            tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        rows = move(source, target).rows
        assert served(target) == [*"abcde"]
    finally:
        sql.MIGRATIONS.pop()
    assert rows["later"] == 1
    assert {name for name in tables - DERIVED_TABLES if not name.startswith("full_text")} == rows.keys()


def move_until_killed(path, url, steps):
    """A step is each side of a commit, and each report of progress."""
    left = count(steps, -1)

    def step(*_):
        if not next(left):
            os.kill(os.getpid(), signal.SIGKILL)

    for kind in (SqliteConnection, PostgresConnection):

        def run(db, statement, *parameters, real=kind.run):
            if statement != "COMMIT":
                return real(db, statement, *parameters)
            step()
            real(db, statement)
            return step()

        kind.run = run
    move(path, url, step)


def test_killed_at_any_step_at_most_one_serves_and_another_run_finishes_with_nothing_lost(tmp_path, postgres):
    seen = []
    for steps in count(1):  # Before the first commit nothing has happened.
        source, target, ids = save(tmp_path / f"{steps}.db", "a"), postgres.new_database(), ["a"]
        process = forked.context().Process(target=move_until_killed, args=(source, target, steps))
        process.start()
        process.join()
        seen.append((served(f"sqlite:{source}") is not None, served(target) is not None))
        if seen[-1][0]:
            save(source, "b")
            ids.append("b")
        move(source, target)
        assert (served(f"sqlite:{source}"), served(target)) == (None, ids)
        if process.exitcode != -signal.SIGKILL:
            break
    assert (process.exitcode, [*dict.fromkeys(seen)]) == (0, [(True, False), (False, False), (False, True)])


def test_a_target_that_is_not_empty_or_not_fit_is_refused_and_neither_side_changes(source, tmp_path, postgres):
    used, other = postgres.new_database(), postgres.new_database()
    move(save(tmp_path / "first.db", "z"), used)
    postgres.sql("CREATE TABLE orders (id int)", other)
    causes = {
        used: "not empty: it has a sendlatch store",
        other: "not empty: it has the table orders",
        postgres.new_database("TEMPLATE template0 ENCODING 'LATIN1'"): "encoding LATIN1",
        postgres.url("missing"): "does not exist",
    }
    for url, cause in causes.items():
        with pytest.raises(SendlatchError, match=cause):
            move(source, url)
    assert (served(f"sqlite:{source}"), served(used)) == (["a", "b"], ["z"])
    assert postgres.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'", other) == [("orders",)]


def test_a_store_moves_only_once(source, target, tmp_path, postgres):
    move(source, target)
    move(save(tmp_path / "other.db", "z"), other := postgres.new_database())
    for url in (other, postgres.new_database()):
        with pytest.raises(SendlatchError, match=f"has moved to {target}"):
            move(source, url)


def test_a_row_that_reads_back_differently_stops_the_move(source, target, postgres):
    postgres.sql(
        """CREATE FUNCTION spoil() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN new.state = 2; RETURN new; END $$;
        CREATE FUNCTION arm() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
            CREATE TRIGGER spoil BEFORE INSERT ON grants FOR EACH ROW EXECUTE FUNCTION spoil();
            EXCEPTION WHEN undefined_table OR duplicate_object THEN NULL; END $$;
        CREATE EVENT TRIGGER arm ON ddl_command_end WHEN TAG IN ('CREATE INDEX') EXECUTE FUNCTION arm()""",
        target,
    )
    with pytest.raises(SendlatchError, match="grants did not read back"):
        move(source, target)
    assert (served(f"sqlite:{source}"), served(target)) == (["a", "b"], None)


def test_a_server_whose_clock_is_behind_the_store_is_refused(tmp_path, target):
    with pytest.raises(SendlatchError, match="clock"):
        move(save(tmp_path / "store.db", "a", changed_at=7 * 10**15), target)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("postgres://a%40b:s%2Fecret@db:5/mail?sslmode=require", "postgresql://a%40b@db:5/mail?sslmode=require"),
        ("postgresql://db/mail?password=secret&sslpassword=secret", "postgresql://db/mail"),
        ("postgresql://a:secret@/mail?host=/run/pg", "postgresql://a@/mail?host=/run/pg"),
    ],
)
def test_no_secret_is_in_the_url_that_is_shown_and_kept(url, shown):
    assert (without_secrets(url), without_secrets(shown)) == ((shown, True), (shown, False))


@pytest.mark.parametrize("password", ["sec@ret", "sec/ret", "12/ret", "sec%zzret", "s?c@ret", "s@c?ret"])
def test_a_password_that_is_not_escaped_is_refused_without_being_repeated(password):
    with pytest.raises(SendlatchError, match=r"^store: that is not a valid PostgreSQL URL.*In a password") as refusal:
        without_secrets(f"postgresql://a:{password}@db/mail")
    assert "ret" not in str(refusal.value)


def test_a_misspelt_parameter_is_given_as_the_cause():
    with pytest.raises(SendlatchError, match="query parameter"):
        without_secrets("postgresql://db/mail?sslmod=require")
