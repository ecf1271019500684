import errno
import hashlib
import os
import sqlite3
from contextlib import closing

import pytest

from sendlatch.errors import NotConfigured
from sendlatch.testing import LocalGate
from sendlatch_sidecar.audit.chain import Broken
from sendlatch_sidecar.audit.signer import Signer
from sendlatch_sidecar.cli.options import load_config
from sendlatch_sidecar.store.sqlite import SqliteStore
from tests.support import approved, cli


class Trail:
    """A real store whose chain a test can move, cut back and sign, with a checkpoints file of its own."""

    def __init__(self, gate, folder):
        self.gate, self.file = gate, folder / "checkpoints.jws"
        self.store = SqliteStore(gate.folder / "sendlatch.db")
        self._audit = load_config(gate.config).audit.model_copy(update={"checkpoints": self.file})

    def signer(self):
        return Signer(self.store, self._audit)

    def move(self, signer):
        approved(self.gate)
        return signer.checkpoint("default")

    def fork(self):
        """Rewrites the last event and the head, as a restore and a new event would."""
        with closing(sqlite3.connect(self.gate.folder / "sendlatch.db")) as db, db:
            seq, line = db.execute("SELECT seq, line FROM events ORDER BY seq DESC").fetchone()
            line = line.replace(b'"reviewer"', b'"somebody"')
            db.execute("UPDATE events SET line = ? WHERE seq = ?", (line, seq))
            db.execute("UPDATE heads SET hash = ?", (hashlib.sha256(line).hexdigest(),))

    def verify(self, status=0):
        export = self.file.with_name("export")
        cli("audit", "export", "-o", export, gate=self.gate)
        public = self.gate.folder / "signing.pub"
        return cli("audit", "verify", export, "--key", public, "--checkpoints", self.file, status=status)


@pytest.fixture
def trail(tmp_path):
    with LocalGate() as gate:
        trail = Trail(gate, tmp_path)
        yield trail
        trail.store.close()


def test_a_torn_line_spoils_neither_the_next_nor_verification(trail):
    token, _ = trail.move(trail.signer())
    for torn in (token[:5], token[:150], token[:-1], token[:40] + "\0" * 30):
        with trail.file.open("a") as file:
            file.write(torn)
        token, _ = trail.move(trail.signer())
        assert trail.file.read_text().splitlines()[-1] == token
    assert "5 kept ones. Left out 4" in trail.verify()
    trail.file.write_text(token[:-20] + "A" * 20)
    assert "damaged" in trail.verify(status=1)


def test_a_checkpoint_that_the_release_wrote_after_a_torn_one_still_counts(trail):
    token, _ = trail.move(trail.signer())
    trail.file.write_text(token[:150] + token + "\n")
    assert "1 kept ones" in trail.verify()
    trail.fork()
    with pytest.raises(Broken):
        trail.signer().checkpoint("default")


def test_no_fork_is_signed_after_a_read_error(trail):
    trail.move(trail.signer())
    trail.fork()
    signer, aside = trail.signer(), trail.file.rename(trail.file.with_name("aside"))
    trail.file.symlink_to(trail.file)
    assert signer.unsigned() == ["default"]
    with pytest.raises(NotConfigured, match="Cannot read"):
        signer.checkpoint("default")
    aside.replace(trail.file)
    with pytest.raises(Broken):
        signer.checkpoint("default")


def test_no_fork_is_signed_after_a_failed_write(trail, monkeypatch):
    def fail(_):
        raise OSError(errno.EIO, "Input/output error")

    signer = trail.signer()
    with monkeypatch.context() as patch, pytest.raises(NotConfigured, match="Cannot write"):
        patch.setattr(os, "fsync", fail)
        trail.move(signer)
    assert signer.unsigned() == ["default"]
    trail.fork()
    with pytest.raises(Broken):
        signer.checkpoint("default")


def test_a_file_that_appears_while_serving_is_obeyed(trail):
    trail.move(trail.signer())
    trail.fork()
    signer, aside = trail.signer(), trail.file.rename(trail.file.with_name("aside"))
    assert signer.unsigned() == ["default"]
    aside.replace(trail.file)
    with pytest.raises(Broken):
        signer.checkpoint("default")


def test_a_removed_or_older_file_loses_no_head(trail):
    signer = trail.signer()
    older, _ = trail.move(signer)
    trail.move(signer)
    for spoil in (trail.file.unlink, lambda: trail.file.write_text(older + "\n")):
        spoil()
        assert signer.unsigned() == ["default"]
        signer.checkpoint("default")
        assert signer.unsigned() == trail.signer().unsigned() == []
    trail.fork()
    trail.file.unlink()
    with pytest.raises(Broken):
        signer.checkpoint("default")
    assert not trail.file.exists()
