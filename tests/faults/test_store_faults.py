"""A failing store gives a retryable error and no claim, health says so, and the sidecar recovers unaided."""

import resource
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import grpc
import psycopg
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from sendlatch.errors import Unavailable
from sendlatch.testing import LocalGate
from tests.support import batch, email, events, eventually, need


def serving(gate):
    with grpc.insecure_channel(gate.target) as channel:
        return health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest()).status == 1


def check(url, fault, cause):
    with LocalGate(store=url) as gate:
        grants = [
            one.grant
            for one in batch(
                gate.reviewer, "approve", [{"whole": {"action": email(actor="agent")}} for _ in range(300)]
            )
        ]
        hasty, claimed = gate.client(gate.tokens["adapter"], timeout=0), []
        with fault(gate):
            # A full disk may still have room inside its files for a few more.
            with pytest.raises(Unavailable, match=f"(?i)store cannot be used now.*({cause})"):
                claimed.extend(hasty.consume(grant.id, grant.fingerprint) for grant in grants)
            eventually(lambda: not serving(gate), 2)
        eventually(lambda: serving(gate))
        assert [event["kind"] for event in events(gate.reviewer)].count("consumed") == len(claimed)
        refused = grants[len(claimed)]
        assert gate.adapter.consume(refused.id, refused.fingerprint).grant_id == refused.id


@pytest.fixture
def small_disk(request):
    folder = Path(tempfile.mkdtemp(prefix="sendlatch-disk-"))
    mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", folder]).returncode == 0
    request.addfinalizer(lambda: (mounted and subprocess.run(["umount", "-l", folder]), folder.rmdir()))
    need(mounted, "the right to mount")

    @contextmanager
    def full(_):
        with suppress(OSError), (folder / "filler").open("wb", buffering=0) as file:
            for _ in range(2**15):
                file.write(bytes(4096))
        try:
            yield
        finally:
            (folder / "filler").unlink()

    return folder, full


def test_sqlite_on_a_full_disk(small_disk):
    folder, full = small_disk
    check(f"sqlite:{folder}/store.db", full, "disk is full")


def test_sqlite_with_an_io_error(tmp_path):
    need(hasattr(resource, "prlimit"), "Linux")

    @contextmanager
    def writes_fail(gate):
        """Every write to a file fails, the log's too."""
        usual = resource.prlimit(gate.process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
        yield
        resource.prlimit(gate.process.pid, resource.RLIMIT_FSIZE, usual)

    check(f"sqlite:{tmp_path}/store.db", writes_fail, "I/O error")


def test_sqlite_locked(tmp_path):
    @contextmanager
    def locked(_):
        with closing(sqlite3.connect(tmp_path / "store.db")) as db:
            db.execute("BEGIN EXCLUSIVE")
            yield

    check(f"sqlite:{tmp_path}/store.db", locked, "locked")


def test_postgres_on_a_full_disk(postgres, small_disk):
    folder, full = small_disk
    (folder / "space").mkdir()
    shutil.chown(folder / "space", postgres.folder.owner())
    postgres.sql(f"CREATE TABLESPACE small LOCATION '{folder}/space'")
    url = postgres.new_database("TABLESPACE small")
    try:
        check(url, full, "No space left")
    finally:
        postgres.sql(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")
        postgres.sql("DROP TABLESPACE small")


def test_postgres_with_an_io_error(postgres):
    url = postgres.new_database()

    @contextmanager
    def unreadable(_):
        postgres.sql("CHECKPOINT")
        file = postgres.folder / "data" / postgres.sql("SELECT pg_relation_filepath('events')", url)[0][0]
        file.chmod(0)
        postgres.cut_connections()  # They have the file open.
        try:
            yield
        finally:
            file.chmod(0o600)

    check(url, unreadable, "could not open file|terminating connection")


def test_postgres_locked(postgres):
    url = postgres.new_database()

    @contextmanager
    def locked(_):
        with psycopg.connect(url) as db:
            db.execute("SELECT * FROM heads FOR UPDATE")
            yield

    check(url, locked, "lock timeout")


def test_postgres_down(postgres):
    @contextmanager
    def down(_):
        postgres.crash()
        try:
            yield
        finally:
            postgres.start()

    check(postgres.new_database(), down, "connection")
