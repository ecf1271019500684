"""A grant that cannot be read holds up no other, and is never taken for one that was not sent."""

import pytest

from sendlatch.errors import NotFound
from sendlatch_sidecar.core import commands as c
from sendlatch_sidecar.core.principal import SYSTEM
from sendlatch_sidecar.core.states import possibly_sent
from tests.support.rules import TENANT, Rules

ALLOWED = c.Verdict(allowed_by=(("all", 9),))


def damage(rules, grant, stored=b"\xff"):
    """The store finds duplicates by its own columns, so it still finds this one."""
    sound = rules.duplicates

    def duplicates(fingerprint):
        rules.grants.pop(grant.id)
        found = sound(fingerprint)
        rules.grants[grant.id] = stored
        return [*found, grant.id] if fingerprint == grant.fingerprint else found

    rules.grants[grant.id], rules.duplicates = stored, duplicates


@pytest.mark.parametrize("stored", [b"\xff", b""])
@pytest.mark.parametrize("key", ["", "k"])
def test_the_same_email_can_be_asked_for_once_more_and_goes_to_a_person_with_a_warning(stored, key):
    rules = Rules()
    damage(rules, rules.request("Hello", key=key), stored)
    again, repeat = (rules.request("Hello", key=key, verdict=ALLOWED) for _ in range(2))
    assert (again.state, possibly_sent(again.record), repeat.id) == ("PENDING", True, again.id)


def test_an_edit_into_that_email_waits_until_its_warning_has_been_seen():
    rules = Rules()
    damage(rules, rules.request("Hello"))
    edit = rules.approve_edit(rules.request("Hi"), "Hello")
    assert (edit.state, possibly_sent(edit.record)) == ("PENDING", True)


def test_a_recovery_passes_over_it():
    rules = Rules()
    damage(rules, grant := rules.request())
    with pytest.raises(NotFound):
        rules.run(c.Recover(SYSTEM, TENANT, grant.id))
