"""A command loads what it needs, and no more."""

import re

import pytest

from sendlatch._message.patterns import deferred
from sendlatch.testing import LocalGate


@pytest.mark.unforked
def test_a_sidecar_starts_without_the_other_commands_and_the_address_library():
    with LocalGate(env={"PYTHONPROFILEIMPORTTIME": "1"}) as gate:
        loaded = set(re.findall(r"\| +([\w.]+)$", gate.log, re.MULTILINE))
    assert "sendlatch_sidecar.app" in loaded
    assert loaded.isdisjoint({"email_validator", "sendlatch_sidecar.cli.verifying", "sendlatch_sidecar.cli.prompts"})


def test_a_deferred_pattern_is_compiled_at_its_first_use_and_with_its_flags():
    broken = deferred("(")
    with pytest.raises(re.error):
        broken.search("")
    assert deferred("a+", re.IGNORECASE).findall("bAab") == ["Aa"]
