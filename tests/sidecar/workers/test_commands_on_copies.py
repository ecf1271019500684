"""An operator's command on a copy of the store neither hides a later restore, nor voids what is approved afterwards."""

import os
import signal
import socket
import sqlite3
import subprocess
from contextlib import closing, contextmanager

import pytest

from sendlatch.testing import LocalGate
from sendlatch_sidecar.audit.lineage import Lineage
from sendlatch_sidecar.store import open_store
from tests.support import approved, cli, denial, email, eventually, forked, state
from tests.support.copies import causes, copy, files, put_back, spent_since_the_copy

pytestmark = pytest.mark.slow

ERASE = ("erase", "left@example.com", "--yes")
UNSIGNED = {"SENDLATCH_AUDIT__KEY": "off"}


@contextmanager
def unfinished_erasure(gate, file):
    """One that has recovered the store, and cannot clear its files while this reads them."""
    with closing(open_store(f"sqlite:{file}")) as store, closing(sqlite3.connect(file)) as reader:
        reader.executescript("BEGIN; SELECT * FROM heads")
        command = [*forked.COMMAND, *ERASE, "--config", gate.config, "--store", f"sqlite:{file}"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            try:
                eventually(lambda: (one := Lineage.read(store, "default")).number and one.unfinished is None)
                yield process
            finally:
                reader.rollback()


@pytest.mark.parametrize("command", [ERASE, ("store", "recover"), ("store", "end-recovery")], ids=" ".join)
@pytest.mark.parametrize("how", ["store backup", "plain copy"])
@pytest.mark.parametrize("named_by", ["flag", "variable"])
def test_a_copy_that_was_recovered_on_the_shelf_is_recovered_again_when_it_is_restored(command, how, named_by):
    with LocalGate(env=UNSIGNED) as gate:
        store, kept = files(gate)
        approved(gate)
        copy(store, kept) if how == "plain copy" else cli("store", "backup", kept, "--config", gate.config)
        url = f"sqlite:{kept}"
        flags, env = (("--store", url), {}) if named_by == "flag" else ((), {"SENDLATCH_STORE": url})
        cli(*command, "--config", gate.config, *flags, env=os.environ | env)
        grant = approved(gate)
        gate.adapter.consume(grant.id, grant.fingerprint)
        gate.stop(signal.SIGKILL)
        put_back(gate)
        for _ in range(2):
            gate.start()
            assert causes(gate)[1:] == ["backup" if command == ERASE else "chain"]
            assert gate.agent.request(email()).possibly_sent
            gate.stop()


def test_a_copy_whose_erasure_was_killed_is_recovered_again_when_it_is_restored():
    with LocalGate(env=UNSIGNED) as gate:
        grant = approved(gate)
        cli("store", "backup", kept := files(gate)[1], "--config", gate.config)
        gate.adapter.consume(grant.id, grant.fingerprint)
        gate.stop()
        with unfinished_erasure(gate, kept) as erasure:
            erasure.kill()
        assert erasure.returncode == -signal.SIGKILL
        put_back(gate)
        gate.start()
        assert causes(gate) == ["backup", "backup"]


def test_a_backup_that_was_erased_from_is_recovered_again_when_it_is_served_where_it_lies():
    with LocalGate(env=UNSIGNED) as gate:
        approved(gate)
        cli("store", "backup", kept := files(gate)[1], "--config", gate.config)
        said = [cli(*ERASE, "--config", gate.config, "--store", f"sqlite:{kept}") for _ in range(2)]
        assert ["recovered first" in one for one in said] == [True, False]
        with LocalGate(store=f"sqlite:{kept}") as elsewhere:
            assert causes(elsewhere) == ["backup", "backup"]


@pytest.mark.parametrize("command", [ERASE, ("store", "end-recovery")], ids=" ".join)
def test_a_copy_that_was_recovered_on_the_shelf_is_recovered_again_under_a_running_sidecar(command):
    with LocalGate(env=UNSIGNED) as gate:
        spent_since_the_copy(gate)
        store, kept = files(gate)
        cli(*command, "--config", gate.config, "--store", f"sqlite:{kept}")
        copy(kept, store)
        assert gate.agent.request(email()).possibly_sent
        assert causes(gate) == ["copy", "backup" if command == ERASE else "chain"]


def test_what_is_approved_while_a_restored_store_is_being_erased_stays_approved():
    with LocalGate() as gate:
        waiting, claimed = approved(gate), approved(gate)
        cli("store", "backup", files(gate)[1], "--config", gate.config)
        gate.stop()
        put_back(gate)
        with unfinished_erasure(gate, files(gate)[0]) as erasure:
            gate.start()
            for grant in (waiting, claimed):
                gate.reviewer.approve(grant.id, gate.reviewer.get(grant.id).fingerprint)
            gate.adapter.consume(claimed.id, claimed.fingerprint)
            assert erasure.poll() is None
        assert erasure.returncode == 0
        gate.stop()
        gate.start()
        assert (state(gate, waiting), state(gate, claimed), causes(gate)) == ("APPROVED", "CONSUMED", ["backup"] * 2)


@pytest.mark.parametrize("command", ["store recover", "store end-recovery", "serve"])
def test_trying_an_older_copy_on_a_new_machine_does_not_hide_that_a_newer_one_is_a_copy(command):
    with LocalGate() as gate:
        store = files(gate)[0]
        approved(gate)
        copy(store, older := gate.folder / "older.db")
        grant = spent_since_the_copy(gate)
        gate.stop()
        for lost in [*gate.folder.glob("*sendlatch.db*"), gate.folder / "checkpoints.jws"]:
            lost.unlink()
        older.rename(store)
        if command == "serve":
            with socket.create_server(("127.0.0.1", 0)) as taken:
                cli("serve", "--config", gate.config, "--web", f"127.0.0.1:{taken.getsockname()[1]}", status=1)
        else:
            cli(*command.split(), "--config", gate.config)
        put_back(gate)
        gate.start()
        assert (denial(gate.adapter, grant), causes(gate)) == ("PENDING", ["chain"])
