import json
import os
import pty
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from types import SimpleNamespace

import jwt
import pytest

from sendlatch import from_eml
from sendlatch.testing import LocalGate
from sendlatch_sidecar.audit import chain, keys
from sendlatch_sidecar.audit.chain import Broken
from sendlatch_sidecar.audit.kinds import CHECKPOINT
from sendlatch_sidecar.audit.verify import verify_export
from sendlatch_sidecar.store.interface import Head
from tests.support import ROOT, approved, cli, memory

HELLO = ROOT / "docs/examples/hello.eml"


@pytest.fixture(scope="module")
def trail(gate):
    """Twelve events, with kept checkpoints at the sixth and twelfth, and a change of key between."""
    for _ in range(3):
        approved(gate)
    cli("audit", "export", gate=gate)
    cli("audit", "rotate-key", "--config", gate.config)
    for _ in range(3):
        approved(gate)
    *events, seal = cli("audit", "export", gate=gate).encode().splitlines()
    kept = (gate.folder / "checkpoints.jws").read_text().splitlines()
    return SimpleNamespace(events=events, seal=seal, kept=kept, public=keys.load_public(gate.folder / "signing.pub"))


def rechained(lines):
    head, out = Head(), []
    for event in map(json.loads, lines):
        body = {name: value for name, value in event.items() if name not in ("seq", "prev")}
        head, line = chain.append(head, event["tenant"], event["time"], body)
        out.append(line)
    return head, out


def edited(lines, seq):
    return [
        line.replace(b'"reviewer"', b'"somebody"') if number == seq else line for number, line in enumerate(lines, 1)
    ]


def sealed(gate, head, key=None):
    claims = {"tenant": "default", "seq": head.seq, "hash": head.hash}
    return json.dumps({"checkpoint": keys.sign(key or gate.folder / "signing.key", CHECKPOINT, claims)}).encode()


def test_an_export_verifies_offline_across_a_change_of_key(gate, trail, tmp_path):
    (tmp_path / "export").write_bytes(b"\xef\xbb\xbf" + b"\r\n".join([*trail.events, trail.seal, b""]))
    said = cli(
        "audit",
        "verify",
        tmp_path / "export",
        "--key",
        gate.folder / "signing.pub",
        "--checkpoints",
        gate.folder / "checkpoints.jws",
    )
    assert "Intact: 12 events" in said and "2 kept" in said
    assert "reviewer approved it" in cli("audit", "list", gate=gate)


@pytest.mark.parametrize(
    ("tamper", "seq"),
    [
        (lambda lines: edited(lines, 4), 4),
        (lambda lines: edited(lines, 12), 12),
        (lambda lines: lines[:4] + lines[5:], 5),
        (lambda lines: lines[1:], 1),
        (lambda lines: [*lines[:2], lines[3], lines[2], *lines[4:]], 3),
        (lambda lines: [*lines[:8], lines[7], *lines[8:]], 9),
        (lambda lines: [*lines[:8], b"{", *lines[8:]], 9),
        (lambda lines: lines[:9], 10),
        (lambda lines: rechained([*lines, lines[0]])[1], 13),
        (lambda lines: rechained(edited(lines, 8))[1], 12),
    ],
    ids=[
        "edited",
        "last edited",
        "deleted",
        "first deleted",
        "reordered",
        "inserted",
        "damaged",
        "cut",
        "appended",
        "rewritten",
    ],
)
def test_tampering_is_caught_and_located(trail, tamper, seq):
    with pytest.raises(Broken) as caught:
        verify_export([*tamper(trail.events), trail.seal], trail.public)
    assert caught.value.seq == seq


def test_kept_checkpoints_catch_even_someone_who_has_the_key(gate, trail):
    for lines, fault in (
        (edited(trail.events, 8), "rewritten in events 7 to 12"),
        (trail.events[:9], "10 to 12 .* cut off"),
    ):
        head, forged = rechained(lines)
        assert verify_export([*forged, sealed(gate, head)], trail.public).events == len(lines)
        with pytest.raises(Broken, match=fault):
            verify_export([*forged, sealed(gate, head)], trail.public, trail.kept)


def test_an_export_needs_a_seal_by_the_right_key(gate, trail, tmp_path):
    keys.rotate(tmp_path / "other.key")
    for seal, fault in (
        ([], "does not end with"),
        ([sealed(gate, rechained(trail.events)[0], tmp_path / "other.key")], "not signed by"),
    ):
        with pytest.raises(Broken, match=fault):
            verify_export([*trail.events, *seal], trail.public)


def test_a_receipt_verifies_with_another_library_and_against_the_email(gate, trail, tmp_path):
    grant = approved(gate, from_eml(HELLO.read_bytes(), task="t", tool=("n", "1")), send=True)
    gate.agent.wait(grant.id, 20)
    receipt, public = tmp_path / "receipt", gate.folder / "signing.pub"
    cli("audit", "receipt", grant.id, "-o", receipt, gate=gate)
    token = receipt.read_text().strip()
    claims = jwt.decode(
        token, jwt.PyJWKSet.from_json(public.read_text())[jwt.get_unverified_header(token)["kid"]], ["EdDSA"]
    )
    assert (claims["fingerprint"], claims["state"], claims["requested"]["by"]) == (grant.fingerprint, "SENT", "agent")
    assert [one["by"] for one in claims["approvals"]] == ["reviewer"] and claims["mail_server"].startswith("250")

    (tmp_path / "shown.json").write_text(cli("show", grant.id, "--json", gate=gate))
    (tmp_path / "other.eml").write_text(HELLO.read_text().replace("green", "red"))
    for action in (HELLO, tmp_path / "shown.json"):
        assert "is for the email in" in cli("audit", "verify", receipt, "--key", public, "--action", action)
    assert "another email" in cli(
        "audit", "verify", receipt, "--key", public, "--action", tmp_path / "other.eml", status=1
    )
    header, _, signature = token.split(".")
    receipt.write_text(f"{header}.{trail.kept[0].split('.')[1]}.{signature}")
    assert "not signed by" in cli("audit", "verify", receipt, "--key", public, status=1)


@pytest.mark.parametrize("signed_before", [False, True])
def test_nothing_is_signed_about_events_edited_in_the_store(signed_before):
    with LocalGate() as gate:
        grant, _ = approved(gate), approved(gate)
        if signed_before:
            cli("audit", "export", gate=gate)
        with closing(sqlite3.connect(gate.folder / "sendlatch.db")) as db, db:
            db.execute("UPDATE events SET line = CAST(replace(line, 'reviewer', 'somebody') AS BLOB) WHERE seq = 2")
        assert "does not follow from event 2" in cli("audit", "receipt", grant.id, gate=gate, status=1)


@pytest.mark.slow
def test_a_million_events_verify_in_flat_memory_with_a_progress_bar(gate, trail, tmp_path):
    def peak_for(count):
        head, event = Head(), {name: value for name, value in json.loads(trail.events[1]).items() if name != "seq"}
        with (tmp_path / "export").open("wb") as file:
            for _ in range(count):
                head, line = chain.append(head, "default", event["time"], event)
                file.write(line + b"\n")
            file.write(sealed(gate, head))
        screen, terminal = pty.openpty()
        command = [
            sys.executable,
            "-m",
            "sendlatch_sidecar",
            "audit",
            "verify",
            tmp_path / "export",
            "--key",
            gate.folder / "signing.pub",
        ]
        shown, peak = b"", 0
        with (
            subprocess.Popen(command, stdout=terminal, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as process,
            suppress(OSError),
        ):
            os.close(terminal)
            while chunk := os.read(screen, 65536):
                shown += chunk
                with suppress(IndexError):  # It has just exited.
                    peak = max(peak, memory(process.pid, "VmHWM"))
        os.close(screen)
        assert b"Verifying" in shown and f"Intact: {count} events".encode() in shown
        return peak

    assert 0 < peak_for(1_000_000) < peak_for(100_000) + 10
    (tmp_path / "export").unlink()
