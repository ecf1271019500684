import pytest

from sendlatch.errors import Conflict, Stale
from sendlatch_sidecar.core import commands as c
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.states import possibly_sent
from tests.support.rules import AGENT, REVIEWER, TENANT, Rules, draft


def erase(rules, grant):
    return rules.run(c.Erase(REVIEWER, TENANT, grant.id))


def test_a_waiting_grant_is_revoked_first_and_a_repeat_changes_nothing():
    rules = Rules()
    for grant in (rules.request(), rules.approve(rules.request())):
        assert (erase(rules, grant).state, rules.denial(grant)) == ("REVOKED", "REVOKED")
        assert erase(rules, grant).duplicate
        assert rules.history(grant)[-3:] == ["revoked", "erased", "denied"]


@pytest.mark.parametrize(
    ("outcome", "state"),
    [("accepted", "SENT"), ("not_sent", "REVOKED"), ("refused", "FAILED"), ("uncertain", "UNCERTAIN")],
)
def test_a_claim_that_is_out_ends_as_it_truly_does_without_its_reply_and_is_the_last(outcome, state):
    rules, provider = Rules(), {"scope": "provider", "window": 10**10}
    claim = rules.consume(grant := rules.approve(rules.request()), **provider)
    assert erase(rules, grant).state == "CONSUMED"
    assert rules.denial(grant, token_hash=claim.token_hash, in_force=c.InForce("newer")) == "USED"
    assert rules.report(claim, outcome, "550 5.1.1 Zoe <zoe@x.example>: her subject").state == state
    assert rules.denial(grant, **provider) in ("USED", "REVOKED")
    assert "zoe" not in repr([rules.grants, rules.events, rules.entries]).lower()


def test_an_uncertain_send_stays_possibly_sent_and_cannot_be_sent_again():
    rules = Rules()
    rules.report(rules.consume(grant := rules.approve(rules.request())), "uncertain")
    assert possibly_sent(erase(rules, grant))
    with pytest.raises(Stale):
        rules.resolve(grant, "send_again", 1)
    assert rules.resolve(grant, "arrived", 1).state == "SENT"


def test_a_repeat_of_an_erased_request_finds_its_grant_by_a_digest_of_its_key():
    rules = Rules()
    rules.report(rules.consume(grant := rules.approve(rules.request("Hello", key="to zoe"))), "accepted")
    erase(rules, grant)
    changes, _ = rules.decide(c.EraseKeys(REVIEWER, TENANT, "", ["key:agent:to zoe", "merged:key:agent:to zoe"]))
    assert changes.dropped == ("key:agent:to zoe",)
    del rules.entries[changes.dropped[0]]
    rules.advance(10**6)
    assert (rules.request("Hello", key="to zoe").id, "zoe" in repr(rules.entries)) == (grant.id, False)
    with pytest.raises(Conflict):
        rules.request("Another", key="to zoe")


def test_an_erased_grant_cannot_be_redrafted():
    rules, redraft = Rules(), draft()
    redraft.record.revises = erase(rules, rules.request()).id
    with pytest.raises(Stale, match="erased"):
        rules.run(c.Request(AGENT, TENANT, "", redraft))


def test_every_text_of_a_record_is_erased_unless_it_is_known_to_name_nobody_in_the_email():
    ids = {"id", "superseded_by", "supersedes", "revises", "revised_by", "marker", "fingerprint"}
    configured = {"tenant", "actor", "rule", "policy", "judged_by", "mailbox", "last_denied"}
    rules = Rules()
    record = rules.reject(rules.request()).record
    texts = {field.name for field in Record.DESCRIPTOR.fields if isinstance(getattr(record, field.name), str)}
    for name in texts - ids - configured:
        setattr(record, name, "to zoe@x.example")
    record.marker, record.summary.subject = "<1@acme.example>", "zoe"
    record.flags.add(kind="bcc", detail="zoe")
    rules.grants[record.id] = record.SerializeToString()
    assert "zoe" not in str(erase(rules, record).record)
