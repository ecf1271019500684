"""Context, requests for changes, redrafts and checked edits, through a real sidecar."""

import asyncio
import copy
import pickle
from email import message_from_bytes

import pytest

from sendlatch import AsyncClient, Attachment, Denied, State
from sendlatch.errors import Forbidden, Invalid, LimitExceeded, NotFound, Stale, Unconfirmed
from sendlatch.testing import LocalGate
from sendlatch.v1 import gate_pb2 as pb
from tests.support import approved, batch, email, events, state
from tests.support.policy import rule

RECEIVED = b"From: ann@x.example\r\nSubject: Walrus\r\n\r\nWhere is my order?\r\n" + b"Padding.\r\n" * 2000
POLICY = rule("easy", 'subject == "Allowed"', "allow") + rule("never", 'subject == "Denied"', "deny", reason="No.")
CONFIG = """
[limits]
action_bytes = "100KB"
[tenants.default]
domains = ["acme.example"]
"""


@pytest.fixture(scope="module")
def gate(module_smtp):
    with LocalGate(mail=module_smtp.url, policy=POLICY, config=CONFIG) as running:
        yield running


def sent_back(gate, action=None, feedback="Offer 10%.", **options):
    return gate.reviewer.request_changes(gate.agent.request(action or email(), **options).id, feedback)


def test_context_reaches_the_reviewer_and_neither_the_adapter_nor_the_recipient(gate, smtp):
    grant = approved(gate, context=[RECEIVED, "A walrus", message_from_bytes(b"Subject: Hi\n\nHo\n")], send=True)
    given = (RECEIVED, "A walrus", b"Subject: Hi\n\nHo\n")
    assert gate.reviewer.get(grant.id).context == grant.context == gate.agent.wait(grant.id, 20).context == given
    assert gate.adapter.get(grant.id).context == ()
    assert not gate.reviewer.call(pb.GetRequest(grant_id=grant.id)).grant.context_items
    assert b"alrus" not in smtp.received[0].data and "alrus" not in str(events(gate.reviewer, grant.id))


def test_the_same_email_with_other_context_is_a_duplicate_that_keeps_the_first(gate):
    action = email()
    first, second = (gate.agent.request(action, context=text) for text in ("First", "Second"))
    assert (second.id, second.duplicate, second.context) == (first.id, True, ("First",))


@pytest.mark.parametrize(
    ("context", "error", "cause"),
    [
        ([b"x" * 60_000, "y" * 60_000], LimitExceeded, "its context have .* .limits.action_bytes"),
        (["x"] * 51, LimitExceeded, "50 items"),
        ([7], Invalid, "context: expected text, or an email"),
        ("\ud800", Invalid, "context: cannot use"),
    ],
)
def test_bad_context_is_refused_with_its_cause(gate, context, error, cause):
    with pytest.raises(error, match=cause):
        gate.agent.request(email(), context=context)


def test_context_passes_to_an_edit_and_to_a_redraft_that_has_none(gate):
    first = sent_back(gate, context=RECEIVED)
    bare = gate.agent.request(email(), revises=first.id)
    own = gate.agent.request(email(), revises=first.id, context="New")
    edit = gate.reviewer.approve(bare.id, bare.fingerprint, edited=email(text="x " * 45_000))
    assert (bare.context, own.context, edit.context, edit.revises) == ((RECEIVED,), ("New",), (RECEIVED,), first.id)


def test_the_agent_can_tell_a_request_for_changes_from_a_refusal(gate):
    asked, refused = sent_back(gate), gate.reviewer.reject(gate.agent.request(email()).id, "Offer nothing.")
    for grant, feedback in ((asked, "Offer 10%."), (refused, None)):
        ended = gate.agent.wait(grant.id, 20)
        assert (ended.state, ended.changes_requested, ended.feedback) == (State.REJECTED, bool(feedback), feedback)
        with pytest.raises(Denied, match=ended.reason) as denied:
            gate.adapter.consume(grant.id, grant.fingerprint)
        copied = pickle.loads(pickle.dumps(denied.value))
        assert (copied.reason.name, copied.changes_requested) == ("REJECTED", bool(feedback))
        assert events(gate.reviewer, grant.id)[1].get("changes_requested", False) == bool(feedback)


def test_only_a_reviewer_asks_for_changes_with_feedback_and_none_is_lost_silently(gate):
    grant, refused = gate.agent.request(email()), gate.reviewer.reject(gate.agent.request(email()).id)
    with pytest.raises(Forbidden):
        gate.agent.request_changes(grant.id, "Mine")
    with pytest.raises(Invalid, match="Say what should change"):
        gate.reviewer.request_changes(grant.id, " ")
    for _ in range(2):
        assert gate.reviewer.request_changes(grant.id, "Shorter").feedback == "Shorter"
    for late in (
        lambda: gate.reviewer.request_changes(grant.id, "Longer"),
        lambda: gate.reviewer.reject(grant.id),
        lambda: gate.reviewer.approve(grant.id, grant.fingerprint),
        lambda: gate.reviewer.request_changes(refused.id, "Shorter"),
        lambda: gate.reviewer.request_changes(approved(gate).id, "Shorter"),
    ):
        with pytest.raises(Stale):
            late()


def test_no_allow_rule_passes_a_redraft_and_a_deny_rule_still_stops_one(gate):
    first = sent_back(gate)
    assert gate.agent.request(email(subject="Allowed")).state is State.APPROVED
    second = gate.agent.request(email(subject="Allowed"), revises=first.id)
    assert (second.state, second.revises, gate.agent.get(first.id).revised_by) == (State.PENDING, first.id, second.id)
    gate.agent.revoke(second.id)
    assert gate.agent.request(email(subject="Allowed"), revises=second.id).state is State.PENDING
    assert gate.agent.request(email(subject="Denied"), revises=first.id).state is State.REJECTED


def test_an_unchanged_redraft_goes_back_to_the_reviewer_once_for_each_request_for_changes(gate):
    action = email()
    chain = [sent_back(gate, action)]
    assert gate.agent.request(action).id == chain[0].id
    for _ in range(2):
        redraft = gate.agent.request(action, revises=chain[-1].id)
        assert (redraft.state, redraft.duplicate) == (State.PENDING, False)
        gate.reviewer.request_changes(redraft.id, "Again")
        assert gate.agent.request(action, revises=chain[-1].id).id == redraft.id
        chain.append(redraft)


def test_the_reviewer_of_a_second_redraft_is_told_of_the_first(gate):
    asked = sent_back(gate)
    first, second = (gate.agent.request(email(), revises=asked.id) for _ in range(2))
    assert (first.reason, second.state) == ("", State.PENDING) and first.id in second.reason
    gate.reviewer.request_changes(second.id, "Again")
    for earlier in (second, asked):
        later = gate.agent.request(email(), revises=earlier.id)
        assert first.id in later.reason
        gate.agent.revoke(later.id)
    gate.agent.revoke(first.id)
    deeper = gate.agent.request(email(), revises=first.id)
    assert deeper.reason == "" and deeper.id in gate.agent.request(email(), revises=asked.id).reason


def test_a_failed_redraft_is_not_retried_beside_another(gate):
    asked = sent_back(gate)
    failed = approved(gate, revises=asked.id)
    claim = gate.adapter.report(gate.adapter.consume(failed.id, failed.fingerprint), "refused").claim
    other = gate.agent.request(email(), revises=asked.id)
    with pytest.raises(Stale, match=f"another redraft .* {other.id}"):
        gate.reviewer.resolve(failed.id, "retry", claim)
    gate.agent.revoke(other.id)
    assert gate.reviewer.resolve(failed.id, "retry", claim).state is State.APPROVED
    assert failed.id in gate.agent.request(email(), revises=asked.id).reason


def test_a_refusal_stands_against_an_unchanged_redraft(gate):
    action = email()
    refused = gate.reviewer.reject(gate.agent.request(action).id)
    assert gate.agent.request(action, revises=refused.id).id == refused.id


def test_a_redraft_names_only_an_ended_unsent_grant_of_the_same_agent(gate, smtp):
    # It can read the other agent's grant, as its adapter.
    both = gate.client(gate.add_token("both", "agent", "adapter", actors=["*"]))
    for client, revises in ((both, sent_back(gate).id), (gate.agent, "g" + "0" * 45), (gate.agent, "nonsense")):
        with pytest.raises(NotFound):
            client.request(email(), revises=revises)
    waiting, sent = gate.agent.request(email()), gate.agent.wait(approved(gate, send=True).id, 20)
    replaced = gate.agent.request(email())
    gate.reviewer.approve(replaced.id, replaced.fingerprint, edited=email())
    for grant, cause in ((waiting, "revoke it first"), (sent, "is SENT"), (replaced, "is APPROVED")):
        with pytest.raises(Stale, match=cause):
            gate.agent.request(email(), revises=grant.id)


def test_batch_and_the_async_client_do_the_same(gate):
    (first,) = batch(gate.agent, "request", [{"action": email(), "context": [{"text": "Why"}]}])
    batch(gate.reviewer, "reject", [{"grant_id": first.grant.id, "reason": "Shorter", "request_changes": True}])
    (second,) = batch(gate.agent, "request", [{"action": email(), "revises": first.grant.id}])

    async def again():
        async with (
            AsyncClient(gate.target, gate.tokens["agent"]) as agent,
            AsyncClient(gate.target, gate.tokens["reviewer"]) as reviewer,
        ):
            await reviewer.request_changes(second.grant.id, "Kinder")
            assert (await agent.wait(second.grant.id, 20)).feedback == "Kinder"
            return await reviewer.get((await agent.request(email(), revises=second.grant.id)).id)

    third = asyncio.run(again())
    assert (third.revises, third.context) == (second.grant.id, ("Why",))


def warned(gate, grant, edit, confirmation=""):
    before = events(gate.reviewer)
    with pytest.raises(Unconfirmed) as held:
        gate.reviewer.approve(grant.id, grant.fingerprint, edited=edit, confirmation=confirmation)
    assert events(gate.reviewer) == before
    return held.value


def test_a_confirmation_covers_one_exact_edit(gate):
    grant, edit = gate.agent.request(email()), email(to="team@acrne.example")
    held = warned(gate, grant, edit)
    assert held.warnings[0].kind == "lookalike_domain" and "acrne.example" in str(held)
    other = copy.deepcopy(edit)
    other.text += " Pay now."
    assert warned(gate, grant, other, held.confirmation).warnings == held.warnings
    for _ in range(2):
        done = gate.reviewer.approve(grant.id, grant.fingerprint, edited=edit, confirmation=held.confirmation)
        assert (done.state, done.supersedes) == (State.APPROVED, grant.id)


def test_an_edit_is_no_way_round_danger_and_an_old_check_flag_stops_nothing(gate):
    grave = gate.agent.request(email(to="team@acrne.example"))
    for edit in (grave.action, email(to="team@acrne.example", text="Hello.")):
        assert warned(gate, grave, edit).warnings[0].level.name == "DANGER"
    mild = gate.agent.request(email(text="Dear {{name}}"))
    edit = email(text="Dear {{name}}", subject="Week 2", cc="new@elsewhere.example")
    assert gate.reviewer.approve(mild.id, mild.fingerprint, edited=edit, confirmation="").state is State.APPROVED


def test_an_edit_warns_of_an_image_that_the_html_still_shows(gate):
    logo = Attachment(filename="logo.png", content=b"x", content_id="a+b@x", inline=True)
    body = {"text": "", "html": '<p>Hello</p><img src="CID:a%2Bb&#64;x">'}
    grant = gate.agent.request(email(attachments=logo, **body))
    assert "logo.png" in str(warned(gate, grant, email(**body)))
    tidy = email(text="", html="<p>Hello</p>")
    assert gate.reviewer.approve(grant.id, grant.fingerprint, edited=tidy, confirmation="").state is State.APPROVED


def test_a_denied_edit_leaves_the_draft_waiting(gate):
    grant, edit = gate.agent.request(email()), email(subject="Denied")
    with pytest.raises(Invalid, match=r"still waiting.*No\."):
        gate.reviewer.approve(grant.id, grant.fingerprint, edited=edit, confirmation="")
    first, again = (gate.reviewer.approve(grant.id, grant.fingerprint, edited=edit) for _ in range(2))
    assert (first.state, again.id, state(gate, grant)) == (State.REJECTED, first.id, "PENDING")


def test_a_grant_is_listed_by_either_end_of_its_id_and_only_within_reach(store_url):
    with LocalGate(store=store_url) as gate:
        grant, _ = (gate.agent.request(email()) for _ in range(2))
        for short in (grant.id[-6:], grant.id[:20], grant.id):
            assert [one.id for one in gate.reviewer.list(short_id=short)] == [grant.id]
        assert gate.reviewer.list(short_id=grant.id[20:30]) == []
        assert gate.client(gate.add_token("other", "agent")).list(short_id=grant.id[-8:]) == []
        with pytest.raises(Invalid, match="6 or more"):
            gate.reviewer.list(short_id="%%%%%%")
