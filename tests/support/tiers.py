"""Which tests are `slow`, and so left out of `make test`, and which may fork their commands."""

from pathlib import Path

import pytest

from sendlatch.testing import LocalGate
from tests import support
from tests.support import forked

#: Folders and files under tests/ that need more than Python or take seconds to import, or test faults and scale.
SLOW_NAMES = {"browser", "deploy", "faults", "integrations", "languages", "test_packaging.py"}
SLOW_FIXTURES = {"browser", "postgres"}


def _slow_place(path: Path):
    tests = support.ROOT / "tests"
    return path.is_relative_to(tests) and not SLOW_NAMES.isdisjoint(path.relative_to(tests).parts)


def pytest_configure():
    LocalGate._launch = staticmethod(forked.launch)


def pytest_ignore_collect(collection_path, config):
    return True if config.option.markexpr == "not slow" and _slow_place(collection_path) else None


# First, because `-m` selects in this same hook.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if _slow_place(item.path) or SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    support.in_quick_test = not item.get_closest_marker("slow")
    forked.enabled = not item.get_closest_marker("unforked")
