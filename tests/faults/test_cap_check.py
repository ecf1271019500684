"""The soak excuses a claim past the cap in one case only."""

import pytest

from tests.faults.history import past_the_cap

EVENTS = {
    "unsent": {"grant": "a", "kind": "reported", "claim": 1, "outcome": "NOT_SENT", "state": "REVOKED"},
    "retrying": {"grant": "a", "kind": "reported", "claim": 1, "outcome": "NOT_SENT", "state": "APPROVED"},
    "revoked": {"grant": "a", "kind": "revoked", "state": "REVOKED"},
    "given_up": {"grant": "a", "kind": "resolved", "claim": 1, "state": "FAILED"},
    "accepted": {"grant": "a", "kind": "reported", "claim": 1, "outcome": "ACCEPTED", "state": "SENT"},
    "approved": {"grant": "b", "kind": "approved", "state": "APPROVED"},
    "sent_again": {"grant": "b", "kind": "resolved", "state": "APPROVED"},
}


@pytest.mark.parametrize(
    ("story", "broken"),
    [
        ("unsent approved accepted", False),
        ("unsent accepted approved", True),
        ("unsent approved accepted sent_again", True),
        ("retrying approved accepted", True),
        ("given_up approved accepted", True),
        ("approved accepted", True),
        ("approved unsent accepted", True),
        ("retrying approved revoked accepted", True),
    ],
)
def test_only_an_approval_between_two_contrary_reports_is_excused(story, broken):
    events = [
        *({"grant": one, "kind": "requested", "task": f"p1-{one}", "state": "PENDING"} for one in "ab"),
        {"grant": "a", "kind": "approved", "state": "APPROVED"},
        {"grant": "a", "kind": "consumed", "claim": 1, "state": "CONSUMED"},
        *map(EVENTS.get, story.split()),
        {"grant": "b", "kind": "consumed", "claim": 1, "state": "CONSUMED"},
    ]
    assert list(past_the_cap(events)) == (["claim past the cap: b"] if broken else [])
