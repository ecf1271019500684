"""A chain that has gone back or forked is noticed, and recovered once, with no word from an operator."""

import json
import shutil
import signal
import sqlite3
import time
from contextlib import closing

import pytest

from sendlatch.errors import Unavailable
from sendlatch.testing import LocalGate
from sendlatch_sidecar.cli.options import load_config
from sendlatch_sidecar.core.spans import DAY
from sendlatch_sidecar.store.interface import Head
from sendlatch_sidecar.workers import recovery
from sendlatch_sidecar.workers.evidence import Sighting
from sendlatch_sidecar.workers.heads_file import HeadsFile
from tests.support import approved, cli, denial, email, events, eventually, state
from tests.support.clock import ClockedGate
from tests.support.copies import copy, files, put_back, recoveries, spent_since_the_copy
from tests.support.policy import rule

pytestmark = pytest.mark.slow


def without_heads(gate):
    """Its heads file as it was before any event."""
    return (gate.folder / ".sendlatch.db.heads").read_text().partition("\n[")[0]


def export(gate, status=0):
    (gate.folder / "export").unlink(missing_ok=True)
    return cli("audit", "export", "-o", gate.folder / "export", gate=gate, status=status)


def verify(gate, kept="checkpoints.jws", status=0):
    export(gate)
    options = ("--key", gate.folder / "signing.pub", "--checkpoints", gate.folder / kept)
    return cli("audit", "verify", gate.folder / "export", *options, status=status)


def test_the_checkpoints_show_a_copy_put_back_and_signing_goes_on():
    with LocalGate() as gate:
        grant = spent_since_the_copy(gate)
        for _ in range(2):  # The same copy, restored twice.
            gate.stop()
            with (gate.folder / "checkpoints.jws").open("a") as file:
                file.write("eyJhbGciOiJFZERTQS.torn\n")
            before = (gate.folder / "checkpoints.jws").read_text()
            put_back(gate)
            (gate.folder / ".sendlatch.db.heads").unlink()
            gate.start()
            assert denial(gate.adapter, grant) == "PENDING"
            gate.reviewer.approve(grant.id, gate.reviewer.get(grant.id).fingerprint)
            gate.stop(signal.SIGKILL)  # Before any new checkpoint.
            gate.start()
            assert state(gate, grant) == "APPROVED"
            (event,) = recoveries(gate)
            assert (event["cause"], event["lost_seq"] >= event["seq"]) == ("chain", True)
            assert f"restored, first at event {event['seq']}" in verify(gate, status=1)
            after = (gate.folder / "checkpoints.jws").read_text()
            assert after.startswith(before)
            (gate.folder / "since.jws").write_text(after.removeprefix(before))
            assert "Intact" in verify(gate, "since.jws")


def test_serving_another_store_by_mistake_leaves_the_real_one_as_it_was():
    with LocalGate() as gate:
        gate.add_token("idle", "agent", tenants=["idle"])  # Only the other store will have a chain for this one.
        grant = approved(gate)
        gate.stop()
        audit = {"KEY": load_config(gate.config).audit.key, "CHECKPOINTS": gate.folder / "checkpoints.jws"}
        with LocalGate(env={f"SENDLATCH_AUDIT__{name}": str(path) for name, path in audit.items()}) as scratch:
            scratch.add_token("idle", "agent", tenants=["idle"])
            scratch.stop()
            cli("store", "recover", "--config", scratch.config)
            scratch.start()
            for _ in range(3):  # Its chain passes the real one's.
                scratch.agent.request(email())
        gate.start()
        assert (state(gate, grant), recoveries(gate)) == ("APPROVED", [])
        approved(gate)
        assert "signed for another store" in verify(gate)


def test_a_restore_is_recovered_after_a_recovery_with_the_clock_ahead():
    with LocalGate() as gate:
        grant = spent_since_the_copy(gate)
        gate.stop()
        seen = gate.folder / ".sendlatch.db.heads"
        tenant, _, *head = json.loads(seen.read_text().splitlines()[-1])
        number = time.time_ns() // 1000 + 30 * DAY  # That recovery's.
        seen.write_text(f"{without_heads(gate)}\n{json.dumps([tenant, number, *head])}")
        put_back(gate)
        gate.start()
        assert (state(gate, grant), len(recoveries(gate))) == ("PENDING", 1)


def test_a_copy_put_back_is_noticed_without_a_signing_key():
    with LocalGate(env={"SENDLATCH_AUDIT__KEY": "off"}) as gate:
        grant = spent_since_the_copy(gate)
        gate.stop()
        put_back(gate)
        gate.start()
        assert denial(gate.adapter, grant) == "PENDING"


def test_a_copy_without_any_of_its_evidence_is_recovered_once():
    with LocalGate() as gate:
        grant = spent_since_the_copy(gate)
        gate.stop()
        put_back(gate)
        for name in ("checkpoints.jws", ".sendlatch.db.heads"):
            (gate.folder / name).unlink()
        for _ in range(2):
            gate.start()
            assert denial(gate.adapter, grant) == "PENDING"
            assert [event["cause"] for event in recoveries(gate)] == ["copy"]
            gate.stop(signal.SIGKILL)


def test_a_copy_without_its_heads_file_is_recovered_though_it_agrees_with_the_last_checkpoint():
    with LocalGate() as gate:
        grant = approved(gate)
        gate.stop()  # It signs a checkpoint.
        copy(*files(gate))
        gate.start()
        gate.adapter.consume(grant.id, grant.fingerprint)
        gate.stop(signal.SIGKILL)
        put_back(gate)
        (gate.folder / ".sendlatch.db.heads").unlink()
        gate.start()
        assert denial(gate.adapter, grant) == "PENDING"
        assert [event["cause"] for event in recoveries(gate)] == ["copy"]


def test_a_copy_is_recovered_on_a_new_machine_that_has_served_an_empty_store():
    with LocalGate() as gate:
        grant = spent_since_the_copy(gate)
        gate.stop()
        for lost in [*gate.folder.glob("*sendlatch.db*"), gate.folder / "checkpoints.jws"]:
            lost.unlink()
        gate.start()
        gate.stop()
        put_back(gate)
        for _ in range(2):
            gate.start()
            assert denial(gate.adapter, grant) == "PENDING"
            assert [event["cause"] for event in recoveries(gate)] == ["copy"]
            gate.stop()


def test_a_heads_file_that_is_removed_under_an_idle_sidecar_is_back_after_a_stop():
    with LocalGate() as gate:
        grant, heads = approved(gate), gate.folder / ".sendlatch.db.heads"
        eventually(lambda: f",{events(gate.reviewer)[-1]['seq']}," in heads.read_text())
        heads.unlink()
        gate.stop()
        gate.start()
        assert (state(gate, grant), recoveries(gate)) == ("APPROVED", [])


def test_a_copy_is_recovered_and_served_though_no_heads_file_can_be_written():
    with LocalGate() as gate:
        grant = spent_since_the_copy(gate)
        gate.stop()
        put_back(gate)
        (heads := gate.folder / ".sendlatch.db.heads").unlink()
        heads.mkdir()
        gate.env["SENDLATCH_AUDIT__KEY"] = "off"  # So that the last checkpoint stays one that was lost.
        for _ in range(2):
            gate.start()
            assert (denial(gate.adapter, grant), len(recoveries(gate))) == ("PENDING", 1)
            gate.stop()


def test_a_heads_file_that_is_made_again_has_every_head(tmp_path):
    seen = [Sighting("a", Head(3, "x"), 0), Sighting("b", Head(5, "y"), 0)]
    with closing(HeadsFile(tmp_path / "store.db")) as file:
        file.keep_for("an id", lambda: seen)
        (tmp_path / ".store.db.heads").unlink()
        file.append([])
        assert file.is_kept_for("an id") and file.read() == seen


def test_a_recovery_that_was_never_committed_voids_nothing():
    with LocalGate() as gate:
        with closing(HeadsFile(files(gate)[0])) as file:
            file.note_recovery(time.time_ns() // 1000)
        grant = approved(gate)
        gate.stop()
        gate.start()
        assert (state(gate, grant), recoveries(gate)) == ("APPROVED", [])


def test_a_chain_that_differs_where_it_was_signed_is_recovered_once_and_not_signed():
    with LocalGate() as gate:
        grant = spent_since_the_copy(gate)
        gate.stop()
        (gate.folder / ".copy.db.heads").write_text(without_heads(gate))
        with LocalGate(store=f"sqlite:{files(gate)[1]}") as unaware:
            for _ in range(3):
                approved(unaware)
        put_back(gate)
        for _ in range(2):
            gate.start()
            assert (denial(gate.adapter, grant), len(recoveries(gate))) == ("PENDING", 1)
            assert "no recovery accounts for that" in export(gate, status=1)
            gate.stop()


@pytest.mark.parametrize(
    "restore",
    [lambda gate: copy(*reversed(files(gate))), lambda gate: files(gate)[1].replace(files(gate)[0]), put_back],
    ids=["written over", "renamed over", "removed and copied"],
)
def test_a_copy_put_under_a_running_sidecar_gives_no_claim(restore):
    with LocalGate() as gate:
        grant = spent_since_the_copy(gate)
        restore(gate)
        assert denial(gate.adapter, grant) == "PENDING"
        gate.stop()
        gate.start()
        assert (state(gate, grant), len(recoveries(gate))) == ("PENDING", 1)
        with closing(sqlite3.connect(files(gate)[0])) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_store_with_only_the_released_interface_is_checked_and_recovered_page_by_page(monkeypatch):
    monkeypatch.setattr(recovery, "_PAGE", 2)
    with ClockedGate() as gate:
        waiting = [approved(gate) for _ in range(4)]
        grant = spent_since_the_copy(gate)
        copy(*reversed(files(gate)))
        assert denial(gate.adapter, grant) == "PENDING"
        marked = [event["grant"] for event in events(gate.reviewer) if event["kind"] == "recovered"]
        assert sorted(marked) == sorted(one.id for one in [*waiting, grant])


def test_a_loss_in_one_tenant_recovers_the_others():
    with LocalGate() as gate:
        agent, reviewer = (gate.add_token(f"other-{role}", role, tenants=["other"]) for role in ("agent", "reviewer"))
        gate.stop()
        gate.start()
        other = gate.client(agent).request(email())
        grant = spent_since_the_copy(gate)
        copy(*reversed(files(gate)))
        assert denial(gate.adapter, grant) == "PENDING"
        assert gate.client(reviewer).get(other.id).possibly_sent


def test_a_watch_that_was_ahead_of_the_copy_finds_its_work_again():
    with LocalGate() as gate:
        grant = spent_since_the_copy(gate)
        lost = [approved(gate) for _ in range(5)]
        seen = (one for one in gate.client(gate.tokens["reviewer"]).watch())
        assert {next(seen).id for _ in lost} == {one.id for one in lost}
        lost.append(gate.agent.request(email()))
        assert next(seen).id == lost[-1].id  # It has a cursor now.
        gate.stop()
        put_back(gate)
        gate.start()
        later = [gate.agent.request(email()) for _ in range(20)]  # The new chain passes that cursor.
        found = set()
        while later[-1].id not in found:
            found.add(next(seen).id)
        assert found == {one.id for one in [grant, *later]}


def test_a_recovery_that_is_cut_short_is_finished_by_another_sidecar_before_it_decides(monkeypatch):
    recover_page, pages = recovery.Recovery._recover_page, []

    def only_one_page(self, tenant):
        if pages:
            raise Unavailable("This sidecar gets no further.")
        pages.append(recover_page(self, tenant))
        return pages[0]

    monkeypatch.setattr(recovery, "_PAGE", 1)
    monkeypatch.setattr(recovery.Recovery, "_recover_page", only_one_page)
    with ClockedGate() as failing:
        oldest, _ = sorted((approved(failing, ttl=3600) for _ in range(2)), key=lambda grant: grant.id)
        spent_since_the_copy(failing)
        copy(*reversed(files(failing)))
        eventually(lambda: pages)
        assert state(failing, oldest) == "APPROVED"
        with LocalGate(store=f"sqlite:{files(failing)[0]}") as other:
            assert denial(other.adapter, oldest) == "PENDING"
            kinds = [event["kind"] for event in events(other.reviewer)]
            assert (kinds.count("restored"), kinds.count("recovered")) == (1, 3)


def test_a_claim_is_on_record_beside_the_store_before_it_is_handed_out(monkeypatch):
    async def never(_):
        pass

    monkeypatch.setattr(recovery.Recovery, "save", never)  # As when the sidecar is killed at once.
    with ClockedGate() as killed:
        grant = approved(killed)
        store, kept = files(killed)
        copy(store, kept)
        killed.adapter.consume(grant.id, grant.fingerprint)
        shutil.copy(store.with_name(".sendlatch.db.heads"), store.with_name(".copy.db.heads"))
        with LocalGate(store=f"sqlite:{kept}") as restored:
            assert denial(restored.adapter, grant) == "PENDING"


def test_the_heads_file_stays_short_and_keeps_what_each_sidecar_saw_last(tmp_path):
    url, path = f"sqlite:{tmp_path}/db", tmp_path / ".db.heads"
    with closing(HeadsFile.beside(url)) as one, closing(HeadsFile.beside(url)) as other:
        one.keep_for("an id", list)
        other.append([Sighting("restored", Head(2, "new"), 7), Sighting("restored", Head(9, "lost"), 0)])
        with path.open("ab") as file:
            file.write(b'\n["torn",0,')
        one.append(Sighting("busy", Head(seq, "h" * 64), 0) for seq in range(5000))
        one.shorten()
        other.append([Sighting("late", Head(1, "h"), 7)])
        assert path.stat().st_size < 200
        assert (other.is_kept_for("an id"), other.is_kept_for("another")) == (True, False)
        assert {seen.tenant: seen.head.seq for seen in one.read()} == {"restored": 2, "busy": 4999, "late": 1}


@pytest.mark.parametrize("after", [0, 0.06], ids=["at once", "from a folder that had settled"])
@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda path: path.unlink(), id="removed"),
        pytest.param(lambda path: shutil.copy(path, path.with_name("other")).replace(path), id="replaced"),
        pytest.param(lambda path: path.rename(path.with_name("other")), id="renamed"),
        pytest.param(lambda path: path.with_name("backup").hardlink_to(path) or path.unlink(), id="linked elsewhere"),
        pytest.param(
            lambda path: shutil.copytree(path.parent.rename(path.parent.with_name("old")), path.parent),
            id="its folder swapped",
        ),
    ],
)
def test_the_next_head_is_on_record_though_a_short_heads_file_has_gone(tmp_path, change, after):
    """Two sidecars that shorten the file at one moment replace each other's."""
    (folder := tmp_path / "data").mkdir()
    with closing(HeadsFile(folder / "db")) as file:
        for seq in (1, 2):
            time.sleep(after)
            file.append([Sighting("default", Head(seq, "h"), 0)])
        change(folder / ".db.heads")
        file.append([Sighting("default", Head(3, "h"), 0)])
        assert [seen.head.seq for seen in file.read()] == [3]


def test_a_heads_file_that_is_removed_under_a_sidecar_is_made_again():
    with LocalGate() as gate:
        grant, file = approved(gate), HeadsFile(gate.folder / "sendlatch.db")
        (gate.folder / ".sendlatch.db.heads").unlink()
        gate.adapter.consume(grant.id, fingerprint=grant.fingerprint)
        last = events(gate.reviewer)[-1]["seq"]
        eventually(lambda: [seen.head.seq for seen in file.read()] == [last])


def restored_with_the_checkpoints_put_aside(gate):
    grant = spent_since_the_copy(gate)
    gate.stop()
    put_back(gate)
    (gate.folder / ".sendlatch.db.heads").write_text(without_heads(gate))
    checkpoints = gate.folder / "checkpoints.jws"
    return grant, checkpoints, checkpoints.rename(gate.folder / "aside")


def test_nothing_is_allowed_or_claimed_until_unreadable_checkpoints_have_been_compared():
    with LocalGate(policy=rule("quick", 'subject == "Quick"', "allow")) as gate:
        grant, checkpoints, aside = restored_with_the_checkpoints_put_aside(gate)
        checkpoints.symlink_to(gate.folder)
        gate.start()
        assert denial(gate.adapter, grant) == "TOO_EARLY"
        asked = gate.agent.request(email(subject="Quick"))
        assert (asked.state.name, "checkpoints file" in asked.reason) == ("PENDING", True)
        cli("health", gate=gate, status=1)

        aside.replace(checkpoints)
        eventually(lambda: state(gate, grant) == "PENDING")
        assert gate.reviewer.get(asked.id).possibly_sent
        gate.reviewer.approve(asked.id, asked.fingerprint)
        gate.adapter.consume(asked.id, asked.fingerprint)
        cli("health", gate=gate)


@pytest.mark.parametrize("how", ["moved", "written over", "appended"])
def test_checkpoints_that_are_put_back_under_a_running_sidecar_start_a_recovery(how):
    with LocalGate() as gate:
        grant, checkpoints, aside = restored_with_the_checkpoints_put_aside(gate)
        gate.start()
        if how == "moved":
            aside.replace(checkpoints)
        else:
            export(gate)  # Starts a new file.
            with checkpoints.open("ab" if how == "appended" else "wb") as file:
                file.write(aside.read_bytes())
        eventually(lambda: state(gate, grant) == "PENDING")
        assert len(recoveries(gate)) == 1
