"""`make proto-breaking` can fail, and needs no git history."""

import shutil
import subprocess

import pytest

from tests.support import ROOT, program

pytestmark = pytest.mark.slow

API = "proto/sendlatch/v1/grant.proto"
STORED = "sidecar/sendlatch_sidecar/core/record.proto"


def check_after(folder, path, old, new):
    program("buf")
    for part in ("proto", "tests/release", "sidecar"):
        shutil.copytree(ROOT / part, folder / part, ignore=shutil.ignore_patterns("__pycache__"))
    (folder / ".tools").symlink_to(ROOT / ".tools")
    text = (folder / path).read_text()
    assert old in text
    (folder / path).write_text(text.replace(old, new))
    return subprocess.run(
        ["make", "-f", ROOT / "Makefile", "proto-breaking"], cwd=folder, capture_output=True, text=True
    )


@pytest.mark.parametrize("path", [API, STORED])
@pytest.mark.parametrize("new", ["", "reserved 8;", "string note = 999;"], ids=["removed", "reserved", "renumbered"])
def test_a_released_field_cannot_go(tmp_path, path, new):
    done = check_after(tmp_path, path, "string note = 8;", new)
    assert done.returncode and 'field "8" with name "note"' in done.stdout


@pytest.mark.parametrize("path", [API, STORED])
def test_a_field_can_be_added(tmp_path, path):
    done = check_after(tmp_path, path, "string note = 8;", "string note = 8; string added = 999;")
    assert done.returncode == 0, done.stdout + done.stderr
