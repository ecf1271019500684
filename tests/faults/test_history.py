import sys

import pytest

from tests.faults import broken_build
from tests.faults.soak import WEIGHTS, soak
from tests.support.postgres import Cluster


def check_soak(url, cluster, *faults):
    broken, counts = soak(url, cluster, 8000, seed=1)
    assert broken == []
    assert all(counts.get(kind) for kind in [*WEIGHTS, "unknown", "kill", *faults]), counts


def test_the_promises_hold_under_faults_on_sqlite(tmp_path):
    check_soak(f"sqlite:{tmp_path}/store.db", None)


def test_the_promises_hold_under_faults_on_postgres():
    with Cluster() as cluster:  # Its own, since a failover copies every database.
        check_soak(cluster.new_database(), cluster, "fail_over")


def test_no_claim_is_early_and_no_cap_is_passed_under_faults(tmp_path):
    broken, counts = soak(f"sqlite:{tmp_path}/store.db", None, 3000, seed=1, limited=True)
    assert broken == [] and counts["consume"] and counts["kill"]


@pytest.mark.parametrize("fault", broken_build.FAULTS)
def test_the_checker_catches_a_broken_build(tmp_path, fault):
    command = [sys.executable, broken_build.__file__, fault]
    limited = fault in ("claim before its time", "approval past the cap")
    url, operations = f"sqlite:{tmp_path}/store.db", 3000 if limited else 6000
    broken, _ = soak(url, None, operations, seed=1, command=command, chaos=False, limited=limited)
    assert any(found.startswith(fault) for found in broken), broken[:5]
