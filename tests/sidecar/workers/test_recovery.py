"""A restored copy must not bring spent grants back to life."""

import shutil
import subprocess

import pytest

from sendlatch import State
from sendlatch.errors import Stale
from sendlatch.testing import LocalGate
from tests.support import approved, cli, denial, email, events
from tests.support.postgres import programs


def check_restore(gate, back_up, restore):
    pending, ready, claimed, sent = gate.agent.request(email()), approved(gate), approved(gate), approved(gate)
    claim = gate.adapter.consume(claimed.id, claimed.action)
    gate.adapter.report(gate.adapter.consume(sent.id, sent.action), "accepted")
    back_up()
    gate.reviewer.approve(pending.id, pending.fingerprint)
    for grant in (pending, ready):
        gate.adapter.report(gate.adapter.consume(grant.id, grant.action), "accepted")
    gate.stop()
    restore()
    gate.start()

    after = [gate.reviewer.get(grant.id) for grant in (pending, ready, claimed, sent)]
    assert [(grant.state.name, grant.possibly_sent) for grant in after] == [
        ("PENDING", True),
        ("PENDING", True),
        ("UNCERTAIN", True),
        ("SENT", False),
    ]
    assert gate.reviewer.approve_action(ready.action).state is State.PENDING  # A replay takes no such risk.
    assert (denial(gate.adapter, ready), after[1].approvals) == ("PENDING", ())
    assert gate.adapter.report(claim, "not_sent").state is State.UNCERTAIN  # A later claim may have sent it.
    gate.reviewer.approve(ready.id, ready.fingerprint)
    gate.stop()
    gate.start()  # Recovery happens once.
    assert gate.adapter.consume(ready.id, ready.action).grant_id == ready.id
    assert [event["kind"] for event in events(gate.reviewer)].count("restored") == 1
    with pytest.raises(Stale):
        gate.reviewer.approve(sent.id, "0" * 64)


def test_an_online_backup_recovers_itself_when_first_opened(tmp_path):
    copy = tmp_path / "backup.db"
    with LocalGate() as gate:
        check_restore(
            gate,
            lambda: cli("store", "backup", copy, "--config", gate.config),
            lambda: shutil.copy(copy, gate.folder / "sendlatch.db"),
        )
        assert "exists already" in cli("store", "backup", copy, "--config", gate.config, status=1)
        cli("audit", "export", "-o", tmp_path / "export", gate=gate)
        assert '"cause":"backup"' in (tmp_path / "export").read_text()


def test_store_recover_does_the_same_after_pg_restore(postgres, tmp_path):
    url, dump = postgres.new_database(), tmp_path / "dump"
    with LocalGate(store=url) as gate:

        def restore():
            subprocess.run([programs() / "pg_restore", "--clean", "-d", url, dump], check=True)
            assert "3 live grants" in cli("store", "recover", "--config", gate.config, "--store", url)

        check_restore(
            gate, lambda: subprocess.run([programs() / "pg_dump", "-Fc", "-f", dump, url], check=True), restore
        )
