"""Rights lend each other nothing."""

from itertools import product

import pytest

from sendlatch.errors import Forbidden, NotFound
from sendlatch_sidecar.core import commands as c
from sendlatch_sidecar.core.principal import Principal, Right, Role
from sendlatch_sidecar.review.rights import reach_in_words
from tests.support.rules import TENANT, Rules, draft

MIXED = Principal(
    "ann",
    (
        Right(Role.VIEWER, ("us",)),
        Right(Role.REVIEWER, ("eu",), ("support-*",)),
        Right(Role.VIEWER, ("eu",), ("sales-?",)),
        Right(Role.REVIEWER, ("asia",), ()),
    ),
)


def test_a_role_holds_only_for_the_tenants_and_actors_that_it_came_with():
    places = [*product(["us", "eu", "asia"], ["support-1", "sales-1", "sales-10", "Support-1"])]
    assert [place for place in places if MIXED.may_decide(*place)] == [("eu", "support-1")]
    assert [place for place in places if MIXED.may_read(*place)] == places[:6]
    assert MIXED.tenants == ("us", "eu")
    assert (MIXED.sees_all("us"), MIXED.sees_all("us", Role.REVIEWER), MIXED.sees_all("eu")) == (True, False, False)
    assert reach_in_words(MIXED) == [
        "Your reach in eu is limited to the emails of sales-?, support-*.",
        "You are a viewer in us.",
        "You decide in eu only for support-*.",
    ]


def test_the_rules_themselves_refuse_a_viewer_and_hide_a_grant_from_another_actors_reviewer():
    rules, elsewhere = Rules(), Right(Role.REVIEWER, (TENANT,), ("other",))
    grant = rules.request()
    limited, looking = Principal("ann", (elsewhere,)), Principal("ann", (elsewhere, Right(Role.VIEWER, (TENANT,))))
    for who, refusal in ((limited, NotFound), (looking, Forbidden)):
        for command in (c.Approve(who, TENANT, grant.id, grant.fingerprint, 0), c.Revoke(who, TENANT, grant.id, "")):
            with pytest.raises(refusal):
                rules.run(command)
        with pytest.raises(Forbidden, match="reviews only other"):
            rules.run(c.ApproveWhole(who, TENANT, "", draft(), 0))
