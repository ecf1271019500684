import json
import subprocess
import sys

import pytest

from tests.bench.turns import in_turns
from tests.support import ROOT, need


def test_builds_go_first_in_turn_and_one_slow_turn_counts_in_a_rate():
    order, ours = [], iter([(100, 1), (100, 2), (25, 90), (100, 4)])

    def measure(build, rate, ms):
        order.append(build)
        return {"rate": rate, "ms": ms}

    found = in_turns(4, {"": lambda: measure("A", *next(ours)), "_release": lambda: measure("B", 80, 5)})
    assert "".join(order) == "ABBAABBA"
    assert found == pytest.approx({"rate": 4 / 0.07, "ms": 3, "rate_release": 80, "ms_release": 5})


@pytest.mark.slow
def test_the_benchmark_runs_the_releases_page_with_what_is_installed_today():
    command = [sys.executable, "-m", "tests.bench", "--json", "--rounds", "1", "--only", "campaign"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    need(not report["missing"], report["missing"])
    assert [row["median"] > 0 for row in report["rows"] if row["label"].startswith("Campaign")] == [True] * 3
