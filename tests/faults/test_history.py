import sys

import pytest

from tests.faults import broken_build
from tests.faults.history import BY_THE_LIST
from tests.faults.soak import WEIGHTS, soak
from tests.support.postgres import Cluster


def check_soak(url, cluster, *also):
    broken, counts = soak(url, cluster, 8000, seed=1)
    assert broken == []
    met = [*WEIGHTS, "unknown", "kill", "arrived", "too early", "cap", BY_THE_LIST, *also]
    assert all(map(counts.get, met)), counts


def test_the_promises_hold_under_faults_on_sqlite(tmp_path):
    check_soak(f"sqlite:{tmp_path}/store.db", None, "overlaps")


def test_the_promises_hold_under_faults_on_postgres():
    with Cluster() as cluster:  # Its own, since a failover copies every database.
        check_soak(cluster.new_database(), cluster, "fail_over")


@pytest.mark.parametrize("fault", broken_build.FAULTS | broken_build.CAMPAIGN_FAULTS)
def test_the_checker_catches_a_broken_build(tmp_path, fault):
    command = [sys.executable, broken_build.__file__, fault]
    size = {"operations": 6000} if fault in broken_build.FAULTS else {"operations": 400, "racers": 0}
    broken, _ = soak(f"sqlite:{tmp_path}/store.db", None, seed=1, command=command, chaos=False, **size)
    assert any(found.startswith(fault) for found in broken), broken[:5]
