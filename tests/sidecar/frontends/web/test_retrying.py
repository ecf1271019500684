"""What the Failed list sends again, and what it then says."""

import re

from tests.bench.probes import signed_in
from tests.support import approved, email, state
from tests.support.campaigns import DANGER


def fail(gate, grant):
    return gate.adapter.report(gate.adapter.consume(grant.id, grant.fingerprint), "refused")


def test_nothing_is_ticked_for_the_reviewer_and_a_stale_page_is_told_that_nothing_went(gate):
    plain, dangerous = (fail(gate, approved(gate, email(**fields))) for fields in ({}, DANGER))
    with signed_in(gate) as http:
        page = http.get("/?view=failed").text
        assert plain.id in page and dangerous.id in page and "checked" not in page
        form = {"csrf": re.search('name="csrf" value="([^"]*)"', page)[1], "failed": f"{plain.id}:1"}
        assert "You approved 1 email again" in http.post("/retry", data=form, follow_redirects=True).text
        fail(gate, plain)
        assert "It is not on its way. Not delivered." in http.post("/retry", data=form, follow_redirects=True).text
    assert state(gate, plain) == "FAILED"
