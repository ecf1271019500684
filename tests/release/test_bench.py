import json
import subprocess
import sys

import pytest

from tests.support import ROOT, need

pytestmark = pytest.mark.slow


def test_the_benchmark_runs_the_releases_page_with_what_is_installed_today():
    command = [sys.executable, "-m", "tests.bench", "--json", "--rounds", "1", "--only", "campaign"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    need(not report["missing"], report["missing"])
    assert [row["median"] > 0 for row in report["rows"] if row["label"].startswith("Campaign")] == [True] * 3
