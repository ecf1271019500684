"""The soak excuses a second grant for a key only if the first had expired by then."""

import pytest

from tests.faults.history import held_together
from tests.support.rules import Rules


@pytest.mark.parametrize(
    ("first", "broken"),
    [({1: "PENDING", 2: "EXPIRED", 9: "SENT"}, False), ({1: "PENDING", 8: "EXPIRED", 9: "SENT"}, True), ({}, True)],
)
def test_only_an_expiry_before_the_second_request_frees_a_key(first, broken):
    stories = [[{"seq": seq, "state": state} for seq, state in one.items()] for one in ({5: "PENDING"}, first)]
    assert held_together(stories) is broken


def test_a_grant_that_has_freed_its_key_can_still_be_reported_as_accepted():
    rules = Rules()
    claim = rules.consume(first := rules.approve(rules.request("same", key="k")))
    rules.report(claim, "not_sent")
    rules.advance(2 * 86400)
    assert rules.request("same", key="k").id != first.id
    assert rules.report(claim, "accepted").state == "SENT"
