import json
import subprocess
import sys

import pytest

from tests.faults.html_shapes import ORDINARY, SHAPES, SIZES
from tests.support import ROOT


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's memory cap")
@pytest.mark.parametrize("name", SHAPES)
def test_screening_and_preview_cost_in_proportion_to_size(name):
    done = subprocess.run([sys.executable, "-m", "tests.faults.html_shapes", name], cwd=ROOT, capture_output=True)
    assert done.returncode == 0, done.stderr[-2000:].decode(errors="replace")
    small, large = costs = json.loads(done.stdout)
    figures = (
        f"{c['seconds']:6.2f} s {c['bytes'] / 1e6:4.0f} MB {'read' if c['whole'] else 'unread':6}" for c in costs
    )
    print(f"\n{name:36}", *figures, end=" ")
    for size, cost in zip(SIZES, costs, strict=True):
        assert cost["seconds"] < 1 + 15e-6 * size
        assert cost["bytes"] < 30e6 + 300 * size
        assert cost["whole"] or name not in ORDINARY
    # Ten times the size takes quadratic work a hundred times as long.
    assert large["seconds"] < 0.5 + 30 * small["seconds"]
