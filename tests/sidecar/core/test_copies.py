"""`sent_before`, for an email that has gone out and for one that is still on its way."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from sendlatch import Attachment, State, compose
from sendlatch.testing import LocalGate
from sendlatch_sidecar.core.terms import Limits
from sendlatch_sidecar.screening.screen import screen
from tests.support import approved, batch, email

POLICY = """rules = [{ name = "quiet", when = '!("sent_before" in flags)', effect = "allow" }]"""


@pytest.fixture
def copy():
    """Makes copies, each under its own task, of an email that no other test has."""
    usual = {"subject": uuid.uuid4().hex, "to": ["ana@x.example", "bo@x.example"], "text": "Pay 45 today.\nThanks"}
    return lambda **fields: email(**usual | fields)


def flagged(grant):
    return "sent_before" in [flag.kind for flag in grant.flags]


@pytest.mark.parametrize(
    ("fields", "same"),
    [
        ({"text": "Pay 45 today.\nThanks\n"}, True),
        ({"text": " Pay  45\xa0today.\r\n\r\nThanks"}, True),
        ({"text": "", "html": "<p>Pay <b>45</b> today.</p>\n<p>Thanks</p>"}, True),
        ({"to": ["Bo <bo@x.example>", "Ana@x.example"]}, True),
        ({"to": "ana@x.example", "cc": "bo@x.example", "sender": "Acme <bot@acme.example>"}, True),
        ({"text": "Pay 4 5 today.\nThanks"}, False),
        ({"to": "ana@x.example"}, False),
        ({"attachments": Attachment(filename="a.txt", content=b"a")}, False),
        ({"text": "", "html": '<a href="https://x.example">Pay 45 today.</a> Thanks'}, False),
    ],
)
def test_a_sent_email_is_known_as_a_person_would_know_it(gate, copy, fields, same):
    first = approved(gate, copy())
    gate.adapter.report(gate.adapter.consume(first.id, first.action), "accepted")
    assert flagged(gate.agent.request(copy(**fields))) == same


def test_the_marks_that_the_first_release_stored_still_count():
    action = compose(sender="bot@acme.example", to="ana@x.example", subject="Hi", text="Pay.", actor="agent")
    stored = {
        "sent:32c7c2f7e47fb1ad313f69fb",
        "sent:8c722b271633e36b01637e1f",
        "sent:db2d688c16db8b89ece8997f",
        "sent:decf1eb45cc52acb43312921",
    }
    assert [flag.kind for flag in screen(action, Limits(), [], stored.intersection).flags] == [
        "sent_before",
        "external",
    ]


def test_a_copy_is_flagged_while_any_other_may_go_out(clocked, copy):
    first, second, third = (clocked.agent.request(copy(), key=uuid.uuid4().hex) for _ in range(3))
    assert [flagged(grant) for grant in (first, second, third)] == [False, True, True]
    clocked.reviewer.reject(second.id)
    clocked.reviewer.revoke(third.id)
    clocked.reviewer.approve(first.id, first.fingerprint)
    assert flagged(clocked.agent.request(copy()))
    clocked.clock.advance(73 * 3600)
    assert not flagged(clocked.agent.request(copy()))


def test_an_uncertain_send_counts_and_a_refused_one_does_not(gate, copy):
    for outcome, counts in (("refused", False), ("uncertain", True)):
        first = approved(gate, copy(text=outcome))
        gate.adapter.report(gate.adapter.consume(first.id, first.action), outcome)
        assert flagged(gate.agent.request(copy(text=outcome))) == counts


def test_an_edit_is_no_copy_of_the_draft_that_it_replaces(gate, copy):
    draft = gate.agent.request(copy(task="one"))
    edit = gate.reviewer.approve(draft.id, draft.fingerprint, edited=copy(task="one", text="Pay 45 today. Thanks"))
    assert edit.id != draft.id and not flagged(edit)
    assert flagged(gate.agent.request(copy()))


def test_a_rule_allows_only_one_of_the_copies_that_arrive_together(copy):
    with LocalGate(policy=POLICY) as gate, ThreadPoolExecutor(8) as pool:
        at_once = list(pool.map(gate.agent.request, [copy() for _ in range(8)]))
        answers = batch(gate.agent, "request", [{"action": copy(text="Other")} for _ in range(8)])
        batched = [gate.agent.get(answer.grant.id) for answer in answers]
    for grants in (at_once, batched):
        found = sorted((flagged(grant), grant.state is State.APPROVED) for grant in grants)
        assert found == [(False, True)] + [(True, False)] * 7
