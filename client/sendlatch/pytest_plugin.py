"""Fixtures for pytest. Enable them in conftest.py with `pytest_plugins = ["sendlatch.pytest_plugin"]`."""

from collections.abc import Iterator

import pytest

from sendlatch.testing import LocalGate, LocalSmtp


@pytest.fixture
def sendlatch_smtp() -> Iterator[LocalSmtp]:
    """An SMTP server whose `received` lists what has arrived."""
    with LocalSmtp() as smtp:
        yield smtp


@pytest.fixture
def sendlatch_gate(sendlatch_smtp: LocalSmtp) -> Iterator[LocalGate]:
    """A fresh sidecar, whose mailer sends to `sendlatch_smtp`."""
    with LocalGate(mail=sendlatch_smtp.url) as gate:
        yield gate
