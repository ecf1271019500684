import sys

import pytest

from tests.faults import broken_build
from tests.faults.soak import WEIGHTS, soak


def test_the_promises_hold_under_faults(store_url, request):
    cluster = request.getfixturevalue("postgres") if store_url.startswith("postgres") else None
    broken, counts = soak(store_url, cluster, 8000, seed=1)
    assert broken == []
    assert all(counts.get(kind) for kind in [*WEIGHTS, "unknown", "kill"]), counts


@pytest.mark.parametrize("fault", broken_build.FAULTS)
def test_the_checker_catches_a_broken_build(tmp_path, fault):
    command = [sys.executable, broken_build.__file__, fault]
    broken, _ = soak(f"sqlite:{tmp_path}/store.db", None, 6000, seed=1, command=command, chaos=False)
    assert any(found.startswith(fault) for found in broken), broken[:5]
