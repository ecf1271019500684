"""A PostgreSQL that has lost commits is recovered unaided, so that no email goes twice."""

import subprocess
from contextlib import ExitStack, closing

import pytest
from psycopg.conninfo import conninfo_to_dict

from sendlatch.errors import NotConfigured, SendlatchError
from sendlatch.testing import LocalGate
from sendlatch_sidecar.store import open_store
from tests.support import approved, denial, email, eventually, state
from tests.support.copies import causes
from tests.support.freezing import freeze, thaw
from tests.support.postgres import Cluster, programs


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as own:
        own.sql("CREATE ROLE ordinary LOGIN")
        yield own


@pytest.fixture
def url(cluster):
    return cluster.new_database("OWNER ordinary").replace("//postgres@", "//ordinary@")


def read_and_approve(gate, grant):
    gate.reviewer.approve(grant.id, gate.reviewer.get(grant.id).fingerprint)


@pytest.mark.parametrize("how", ["running", "restarted", "pooled"])
def test_an_email_sent_after_the_standby_fell_behind_arrives_once(cluster, url, smtp, how):
    with ExitStack() as stack:
        store = stack.enter_context(cluster.pooled(url)) if how == "pooled" else url
        # It only takes the approval, so that the standby can fall behind before anything is sent.
        with LocalGate(store=url, config='[tenants.default.mail]\nsenders = ["*@acme.example"]') as first:
            grant = approved(first, send=True)
        cluster.make_standby()
        gate = stack.enter_context(LocalGate(store=store, mail=smtp.url))
        eventually(lambda: state(gate, grant) == "SENT")
        if how == "restarted":
            gate.stop()
            (gate.folder / "checkpoints.jws").unlink()  # The server's identity is then all that tells.
        cluster.fail_over()
        if how == "restarted":
            gate.start()
        eventually(lambda: state(gate, grant) == "PENDING")
        assert gate.reviewer.get(grant.id).possibly_sent

        later = gate.agent.request(email(subject="Later"), send=True)
        read_and_approve(gate, later)
        eventually(lambda: state(gate, later) == "SENT")
        assert [one.message["subject"] for one in smtp.received] == ["Week 1", "Later"]
        gate.stop()
        gate.start()
        assert causes(gate) == ["server"]


def test_a_sidecar_that_never_saw_the_lost_claim_gives_no_second_and_a_late_one_undoes_nothing(cluster, url):
    with LocalGate(store=url) as first, LocalGate(store=url) as second:
        grant = approved(first)
        cluster.make_standby()
        freeze(first)
        try:
            cluster.cut_connections()  # It may have been stopped while it held a lock.
            second.adapter.consume(grant.id, grant.fingerprint)
            freeze(second)
            cluster.fail_over()
            thaw(first)
            assert denial(first.adapter, grant) == "PENDING"
            read_and_approve(first, grant)
        finally:
            for gate in (first, second):
                thaw(gate)
        assert second.adapter.consume(grant.id, grant.fingerprint).grant_id == grant.id
        assert causes(second) == ["server"]


def test_synchronous_replication_can_be_declared(cluster, url):
    with LocalGate(store=url, config="[postgres]\nsynchronous_replication = true") as gate:
        grant = approved(gate)
        cluster.make_standby()
        cluster.fail_over()
        assert gate.adapter.consume(grant.id, grant.fingerprint).grant_id == grant.id
        assert causes(gate) == []


@pytest.mark.parametrize("where", ["another database", "the same database"])
def test_a_restored_dump_is_recovered_by_a_sidecar_that_knows_nothing_else(cluster, url, tmp_path, where):
    with LocalGate(store=url) as gate:
        grant = approved(gate)
    subprocess.run([programs() / "pg_dump", "-Fc", "-f", tmp_path / "dump", url], check=True)
    target = cluster.new_database() if where == "another database" else url
    subprocess.run([programs() / "pg_restore", "--clean", "--if-exists", "-d", target, tmp_path / "dump"], check=True)
    with LocalGate(store=target) as gate:
        assert (state(gate, grant), causes(gate)) == ("PENDING", ["server"])


def test_a_crash_and_a_vacuum_need_no_recovery(cluster, url):
    with LocalGate(store=url) as gate:
        grant = approved(gate)
        cluster.sql("VACUUM FULL heads", url)
        cluster.crash()
        cluster.start()
        assert gate.adapter.consume(grant.id, grant.fingerprint).grant_id == grant.id


def test_a_role_that_cannot_read_the_timeline_is_told_what_to_do(cluster, url):
    as_owner = url.replace("//ordinary@", "//postgres@")
    cluster.sql("REVOKE EXECUTE ON FUNCTION pg_current_wal_lsn, pg_control_system FROM PUBLIC", as_owner)
    with pytest.raises(NotConfigured, match=r"postgres\.synchronous_replication"):
        open_store(url)
    with closing(open_store(url, synchronous_replication=True)) as store:
        assert store.server_identity().keys() == {"database", "table"}


def test_storage_that_is_durable_without_fsync_can_be_declared(cluster, url):
    cluster.sql("ALTER SYSTEM SET fsync = off")
    cluster.sql("SELECT pg_reload_conf()")
    try:
        eventually(lambda: cluster.sql("SHOW fsync") == [("off",)])
        with pytest.raises(SendlatchError, match=r"postgres\.durable_without_fsync"), LocalGate(store=url):
            pass
        with LocalGate(store=url, env={"SENDLATCH_POSTGRES__DURABLE_WITHOUT_FSYNC": "true"}) as gate:
            assert state(gate, approved(gate)) == "APPROVED"
    finally:
        cluster.sql("ALTER SYSTEM RESET fsync")
        cluster.sql("SELECT pg_reload_conf()")


def test_the_writer_leaves_a_live_old_primary_once_a_reader_has_seen_the_new(cluster, url):
    other = cluster.new_database()
    open_store(other).close()
    with closing(open_store(url)) as store:
        with store.transaction(["default"]) as txn:
            old = txn.server_identity()
        store._options |= conninfo_to_dict(other)  # As when a name comes to point at another server.
        new = store.server_identity()
        with store.transaction(["default"]) as txn:
            assert txn.server_identity() == new != old
