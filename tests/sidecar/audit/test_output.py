"""`--output` gives a whole file, and destroys nothing that cannot be had again."""

import sqlite3
from contextlib import closing

import httpx
import pytest

from sendlatch.testing import LocalGate
from tests.support import approved, cli
from tests.support.sso import Visitor


def test_an_export_replaces_only_an_earlier_export_of_the_same_chain(gate, tmp_path):
    path = tmp_path / "export"
    for _ in range(2):
        grant = approved(gate)
        cli("audit", "export", "-o", path, gate=gate)
    whole = path.read_bytes()
    assert grant.id.encode() in whole
    for other in (whole.replace(b'"reviewer"', b'"somebody"', 1), whole + b'{"seq":999999}\n', b"my notes"):
        path.write_bytes(other)
        assert "left alone" in cli("audit", "export", "-o", path, gate=gate, status=1)
        assert (path.read_bytes(), list(tmp_path.iterdir())) == (other, [path])


@pytest.mark.slow
def test_an_export_that_comes_up_short_leaves_no_file(tmp_path):
    with LocalGate(web=True) as gate:
        approved(gate)
        cli("audit", "export", gate=gate)
        with closing(sqlite3.connect(gate.folder / "sendlatch.db")) as db, db:
            db.execute("DELETE FROM events WHERE seq = 1")
        assert "1 of the 2 events" in cli("audit", "export", "-o", tmp_path / "export", gate=gate, status=1)
        with Visitor(gate.url) as page:
            page.post(cli("login-link", gate=gate).strip())
            with pytest.raises(httpx.RemoteProtocolError):
                page.get("/export")
    assert list(tmp_path.iterdir()) == []


def test_a_receipt_replaces_only_a_receipt_and_takes_no_checkpoints(gate, tmp_path):
    path, kept = tmp_path / "receipt", gate.folder / "checkpoints.jws"
    for grant in (approved(gate), approved(gate)):
        cli("audit", "receipt", grant.id, "-o", path, gate=gate)
    verify = ("audit", "verify", path, "--key", gate.folder / "signing.pub")
    assert grant.id in cli(*verify)
    assert "goes with an export" in cli(*verify, "--checkpoints", kept, status=1)
    assert "left alone" in cli("audit", "receipt", grant.id, "-o", kept, gate=gate, status=1)
