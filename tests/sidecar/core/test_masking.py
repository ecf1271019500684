import time

import pytest

from sendlatch_sidecar.core import commands as c
from sendlatch_sidecar.core.masking import without_addresses
from sendlatch_sidecar.core.principal import Role
from tests.support.rules import AGENT, TENANT, Rules, draft, principal


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("Not to zoe@x.example.", "Not to [address]."),
        ("550 <Zoe+a@X.example>: unknown", "550 <[address]>: unknown"),
        ('Zoe <"zoe m\\"@ller"@x.example>, "bob@x.example"', 'Zoe <[address]>, "[address]"'),
        ("'o'neil@x.example' (zoe@localhost)", "'[address]' ([address])"),
        ("zoe@[192.0.2.1] and zoe@[IPv6:2001:db8::1]", "[address] and [address]"),
        ("[zoe@x.example](mailto:zoe@x.example)", "[[address]](mailto:[address])"),
        ("zoë@bücher.example; 「用户@例子。广告」", "[address]; 「[address]」"),
        ("zoe＠x.example zoe%40x.example", "[address] [address]"),
        ("ask zoe [at] x.example or bob(AT)x.example", "ask [address] or [address]"),
        ("@ana: tool@1.2, 3 @ 5, meet at noon", "@ana: tool@1.2, 3 @ 5, meet at noon"),
    ],
)
def test_addresses_are_masked_in_any_form_and_nothing_else_is(text, masked):
    assert without_addresses(text) == masked == without_addresses(masked)


@pytest.mark.slow
@pytest.mark.parametrize("piece", ["a", "@", '"', '"\\', '\\"', "@[", "a.", " (at", "%40", "'", "1@"])
def test_masking_takes_linear_time(piece):
    began = time.process_time()
    without_addresses(piece * 100_000 + " a@b")
    assert time.process_time() - began < 3


def test_a_subject_that_spells_a_denials_reason_does_not_hide_it():
    rules, asked = Rules(), draft()
    asked.record.summary.subject = "REJECTED"
    rules.denial(rules.reject(rules.run(c.Request(AGENT, TENANT, "", asked))))
    assert (rules.events[-1]["kind"], rules.events[-1]["reason"]) == ("denied", "REJECTED")


def test_no_free_text_of_an_event_has_an_address_but_those_who_act_keep_their_names():
    rules, ana, asked = Rules(), principal("ana@acme.example", Role.REVIEWER), draft()
    asked.record.task, asked.record.summary.subject = "welcome zoe@x.example", "customer"
    grant = rules.approve(rules.run(c.Request(AGENT, TENANT, "", asked)), by=ana)
    rules.report(rules.consume(grant), "not_sent", "451 <zoe.customer@x.example>: customer")
    assert rules.revoke(grant, "zoe@x.example has left").reason == "zoe@x.example has left"
    rules.reject(rules.request(), "Not zoe@x.example")
    free_text = [event[name] for event in rules.events for name in ("task", "detail", "reason") if name in event]
    assert free_text == ["welcome [address]", "451 <[address]>: [subject]", "[address] has left", "Not [address]"]
    assert rules.events[1]["by"] == "ana@acme.example"
