"""The counts that a policy's cases set."""

import pytest

from sendlatch.errors import Invalid
from sendlatch_sidecar.config.schema import Config
from sendlatch_sidecar.policy import Policy, cases
from tests.support.policy import rule

CAP = rule("cap", 'recipients.exists(r, r.kind == "to" && r.sent_week >= 3)', "deny")


def fault(folder, counts, expect):
    email = 'email = { sender = "bot@acme.example", to = "zoe@bücher.example", cc = "ann@acme.example" }'
    (path := folder / "cases.toml").write_text(f'[[cases]]\nname = "n"\n{email}\n{counts}\nexpect = "{expect}"')
    ((_, found),) = cases.run(path, Policy.parse(CAP, path), Config())
    return found


@pytest.mark.parametrize(
    ("counts", "expect"),
    [
        ("", "review"),
        ("sent_week = 3", "deny"),
        ("sent_day = 3", "deny"),
        ('sent_week = { "Zoe@Bücher.example" = 3 }', "deny"),
        ('sent_week = { "ann@acme.example" = 3 }', "review"),
    ],
)
def test_a_case_sets_them_for_all_or_by_address(tmp_path, counts, expect):
    assert fault(tmp_path, counts, expect) is None


@pytest.mark.parametrize("counts", ["sent_week = -1", "sent_week = true", 'sent_week = { "bob@acme.example" = 1 }'])
def test_counts_that_could_have_no_effect_are_refused(tmp_path, counts):
    with pytest.raises(Invalid, match="sent_week"):
        fault(tmp_path, counts, "review")


def test_a_rule_on_the_senders_count_is_refused(tmp_path):
    with pytest.raises(Invalid, match="only `recipients`"):
        Policy.parse(rule("cap", "sender.sent_day > 100", "deny"), tmp_path)
