"""What the release signed verifies offline."""

import json

from tests.release.deployment import FIXTURES, released_part
from tests.support import cli

SIGNED = FIXTURES / "sqlite"
MANIFEST = json.loads((SIGNED / "manifest.json").read_text())


def verify(file, *options, status=0):
    return cli("audit", "verify", file, "--key", SIGNED / "signing.pub", "--json", *options, status=status)


def with_signature_of(token, other):
    return f"{token.rpartition('.')[0]}.{other.rpartition('.')[2]}"


def test_the_export_verifies_against_checkpoints_by_both_keys():
    found = json.loads(verify(SIGNED / "export.jsonl", "--checkpoints", SIGNED / "checkpoints.jws"))
    events = len(MANIFEST["store"]["chains"]["default"])
    assert (found["tenant"], found["events"], found["checkpoints"]) == ("default", events, 2)


def test_the_receipt_verifies_against_its_email():
    claims = json.loads(verify(SIGNED / "receipt.jws", "--action", SIGNED / "sent.json"))
    assert released_part(claims, MANIFEST["receipt"]) == MANIFEST["receipt"]


def test_an_export_with_another_approver_is_refused(tmp_path):
    forged = tmp_path / "export.jsonl"
    forged.write_bytes((SIGNED / "export.jsonl").read_bytes().replace(b'"by":"reviewer"', b'"by":"second"', 1))
    assert "event 2" in verify(forged, status=1).lower()


def test_a_checkpoint_with_another_signature_is_refused(tmp_path):
    forged, kept = tmp_path / "checkpoints.jws", (SIGNED / "checkpoints.jws").read_text().splitlines()
    forged.write_text(with_signature_of(kept[0], kept[1]))
    assert "not signed" in verify(SIGNED / "export.jsonl", "--checkpoints", forged, status=1)


def test_a_receipt_with_another_signature_is_refused(tmp_path):
    forged, kept = tmp_path / "receipt.jws", (SIGNED / "checkpoints.jws").read_text().splitlines()
    forged.write_text(with_signature_of((SIGNED / "receipt.jws").read_text(), kept[-1]))
    assert "not signed" in verify(forged, status=1)
