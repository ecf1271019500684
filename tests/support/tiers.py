"""Marks as `slow` the tests that `make test` leaves out, where their place or their fixtures say so."""

import pytest

from tests.support import ROOT

SLOW_PATHS = [ROOT / "tests" / name for name in ("deploy", "faults", "languages", "test_packaging.py")]
SLOW_FIXTURES = {"browser", "postgres"}


# First, because `-m` selects in this same hook.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if any(map(item.path.is_relative_to, SLOW_PATHS)) or SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
