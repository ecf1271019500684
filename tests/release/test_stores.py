"""The stores that the release wrote open whole. Tests share a sidecar, so each changes only grants of its own."""

import base64
import hashlib
import json
import shutil
import sqlite3
from contextlib import closing
from datetime import timedelta

import httpx
import pytest

from sendlatch import EmailAction, State, compose
from sendlatch.adapter.sent_copy import sent_copy
from sendlatch.errors import Conflict, Stale
from sendlatch.v1.audit_pb2 import GetCheckpointRequest
from sendlatch.v1.gate_pb2 import ConsumeRequest, GetRequest, ReportRequest
from sendlatch.v1.history_pb2 import ListHistoryRequest
from sendlatch_sidecar.review.outcomes import NAMES
from tests.release.deployment import FIXTURES, TENANTS, Deployment, as_json, released_part
from tests.support import cli, denial, eventually

CENTURY = 36_500 * 86_400 * 10**6


class Upgraded(Deployment):
    """Today's sidecar on a copy of the release's store."""

    def __init__(self, fixtures, store):
        super().__init__(store)
        self.fixtures = fixtures
        self.manifest = json.loads((fixtures / "manifest.json").read_text())
        self.said = self.manifest["store"]["grants"]
        self.ids = {name: grant["id"] for name, grant in self.said.items()}

    def grant(self, name):
        return self.reviewer.get(self.ids[name])

    def email(self, name):
        return EmailAction.FromString(base64.b64decode(self.said[name]["email"]))

    def adjustments(self):
        """The only two changes to the copy, made in the release's schema before today's code sees it.

        A sign-in lasts seven days whatever is configured, and a cursor is named after its URL, whose port varies.
        """
        old, new = (
            hashlib.sha256(f"default {url}".encode()).hexdigest()[:16]
            for url in (self.manifest["webhook"], self.hooks.url)
        )
        return f"""
            UPDATE notes SET expires_at = expires_at + {CENTURY} WHERE name LIKE 'login:session:%';
            UPDATE notes SET name = 'notify:{new}' WHERE name = 'notify:{old}';
        """


WAYS = ["sqlite", *(pytest.param(way, marks=pytest.mark.slow) for way in ("postgres", "sqlite-to-postgres"))]


@pytest.fixture(scope="module", params=WAYS)
def upgraded(request):
    cluster = request.getfixturevalue("postgres") if "postgres" in request.param else None
    url = cluster.new_database() if cluster else None
    with Upgraded(FIXTURES / request.param.partition("-")[0], url) as gate:
        shutil.copytree(gate.fixtures, gate.folder, dirs_exist_ok=True)
        if request.param == "postgres":
            # No `store recover`: this stands for a database that is upgraded where it is.
            cluster.sql((gate.folder / "store.sql").read_bytes(), url)
            cluster.sql(gate.adjustments(), url)
        else:
            with closing(sqlite3.connect(gate.folder / "store.db")) as db:
                db.executescript(gate.adjustments())
            if url:
                cli("store", "copy", url, "--config", gate.config)
        gate.start()
        gate.at_opening = gate.read_back(gate.ids)
        yield gate


def send(gate, name, adapter=None):
    adapter = adapter or gate.adapter
    claimed = adapter.consume(gate.ids[name], gate.email(name))
    assert (claimed.action, claimed.message_id) == (gate.email(name), gate.said[name]["message_id"])
    return adapter.report(claimed, "accepted")


def report(gate, name, outcome):
    token = gate.manifest["claims"][name]["claim"]["token"]
    return State(gate.adapter.call(ReportRequest(grant_id=gate.ids[name], token=token, outcome=outcome)).grant.state)


def flags(gate, action, key=None):
    return {flag.kind for flag in gate.agent.request(action, key).flags}


def test_every_state_is_there(upgraded):
    found = {grant["state"].removeprefix("STATE_") for grant in upgraded.at_opening["grants"].values()}
    live = {"PENDING", "APPROVED", "CONSUMED", "UNCERTAIN"}
    assert found == live | {"SENT", "FAILED", "REJECTED", "REVOKED", "EXPIRED", "SUPERSEDED"}


def test_each_grant_and_its_email_read_as_the_release_read_them(upgraded):
    assert released_part(upgraded.at_opening["grants"], upgraded.said) == upgraded.said


@pytest.mark.parametrize("part", ["lists", "chains"])
def test_each_tenant_has_the_same_grants_and_events_in_the_same_order(upgraded, part):
    assert upgraded.at_opening[part] == upgraded.manifest["store"][part]


@pytest.mark.slow
def test_an_auditor_gets_answers_about_what_the_release_did(upgraded, tmp_path):
    sent, reviewer = upgraded.grant("sent"), upgraded.reviewer
    day = sent.create_time.astimezone().date()
    assert sent.id in [grant.id for grant in reviewer.list(since=day, until=day, approved_by="reviewer")]
    assert not reviewer.list(until=day - timedelta(1))
    (saved := tmp_path / "sent.eml").write_bytes(sent_copy(sent.message))
    cli("audit", "receipt", sent.id, "-o", tmp_path / "receipt", gate=upgraded)
    cli("audit", "verify", tmp_path / "receipt", "--key", upgraded.folder / "signing.pub", "--action", saved)

    history = {past.id: past for past in reviewer.call(ListHistoryRequest()).grants}
    expected = {name: name for name in ("allowed", "denied", "rejected")} | {"superseded": "edited"}
    expected |= dict.fromkeys(["purged", "sent", "revoked", "expired", "resolved"], "approved")
    assert {name: NAMES[history[upgraded.ids[name]].decision] for name in expected} == expected
    assert not history[upgraded.ids["revoked"]].stopped  # Its agent withdrew it.


def test_keys_still_name_their_grants(upgraded):
    for name in upgraded.ids.keys() - {"edit", "expired"}:
        agent = upgraded.shopper if name == "shop" else upgraded.agent
        assert agent.call(GetRequest(key=f"key-{name}")).grant.id == upgraded.ids[name]
    again = upgraded.agent.request(upgraded.email("sent"), "key-sent")
    assert (again.id, again.duplicate) == (upgraded.ids["sent"], True)
    with pytest.raises(Conflict):
        upgraded.agent.request(upgraded.email("failed"), "key-sent")


def test_a_live_email_requested_again_without_a_key_finds_its_grant(upgraded):
    assert upgraded.agent.request(upgraded.email("announced")).id == upgraded.ids["announced"]


def test_the_suppression_list_holds_for_a_stored_grant(upgraded):
    grant = upgraded.grant("pending")
    upgraded.reviewer.suppress(hidden := grant.action.bcc[-1].address, tenant=grant.tenant)
    with pytest.raises(Stale, match="suppression list"):
        upgraded.reviewer.approve(grant.id, grant.fingerprint)
    upgraded.reviewer.unsuppress(hidden, tenant=grant.tenant)


def test_a_pending_grant_can_be_approved_and_sent(upgraded):
    upgraded.reviewer.approve(upgraded.ids["pending"], upgraded.said["pending"]["fingerprint"])
    assert send(upgraded, "pending").state is State.SENT


def test_a_stored_vote_counts_once_and_keeps_its_lifetime(upgraded):
    grant = upgraded.grant("quorum")
    assert upgraded.reviewer.approve(grant.id, grant.fingerprint).state is State.PENDING
    grant = upgraded.second.approve(grant.id, grant.fingerprint)
    assert (grant.state, grant.approvals) == (State.APPROVED, ("reviewer", "second"))
    assert (grant.expire_time - grant.update_time).days == 20_000


@pytest.mark.parametrize("name", ["approved", "allowed", "edit", "shop"])
def test_an_approved_grant_is_sent_once(upgraded, name):
    adapter = upgraded.shopper if name == "shop" else upgraded.adapter
    assert send(upgraded, name, adapter).state is State.SENT
    assert denial(adapter, upgraded.grant(name)) == "USED"


def test_the_mailer_sends_what_was_left_for_it_and_nothing_twice(upgraded):
    grant = upgraded.grant("to-mail")
    upgraded.reviewer.approve(grant.id, grant.fingerprint)
    assert upgraded.agent.wait(grant.id, 30).state is State.SENT
    assert [mail.message["message-id"] for mail in upgraded.smtp.received] == [upgraded.said["to-mail"]["message_id"]]


def test_the_holder_of_a_claim_can_recover_it_and_report(upgraded):
    grant, held = upgraded.grant("consumed"), upgraded.manifest["claims"]["consumed"]
    assert denial(upgraded.adapter, grant) == "USED"
    repeat = ConsumeRequest(grant_id=grant.id, fingerprint=grant.fingerprint, attempt_id=held["attempt_id"])
    assert released_part(as_json(upgraded.adapter.call(repeat).claim), held["claim"]) == held["claim"]
    assert report(upgraded, "consumed", "OUTCOME_ACCEPTED") is State.SENT


def test_a_retry_keeps_its_idempotency_key_and_its_count_of_tries(upgraded):
    claimed = upgraded.adapter.consume(upgraded.ids["retried"], upgraded.email("retried"))
    assert claimed.idempotency_key == upgraded.manifest["claims"]["retried"]["claim"]["idempotency_key"]
    assert upgraded.adapter.report(claimed, "not-sent").state is State.FAILED


def test_a_revoke_that_came_during_a_claim_still_bars_the_next(upgraded):
    assert report(upgraded, "revoked-late", "OUTCOME_NOT_SENT") is State.REVOKED


def test_an_uncertain_send_waits_for_a_reviewer(upgraded):
    assert denial(upgraded.adapter, upgraded.grant("uncertain")) == "USED"
    upgraded.reviewer.resolve(upgraded.ids["uncertain"], "send-again", 1)
    assert send(upgraded, "uncertain").claim == 2


def test_what_could_not_be_consumed_still_cannot(upgraded):
    reasons = dict.fromkeys(["sent", "mailed", "failed", "resolved", "purged"], "USED")
    reasons |= {name: name.upper() for name in ("rejected", "revoked", "expired", "superseded")}
    reasons |= {"denied": "REJECTED", "announced": "PENDING", "undo": "TOO_EARLY", "shop": "UNKNOWN"}
    assert {name: denial(upgraded.adapter, upgraded.grant(name)) for name in reasons} == reasons


def test_what_was_sent_is_remembered(upgraded):
    def to(address):
        return compose(sender="bot@acme.example", to=address, text="News.")

    assert "sent_before" in flags(upgraded, upgraded.email("sent"), "on purpose")
    assert "sent_before" not in flags(upgraded, upgraded.email("failed"), "once more")
    assert "new_recipient" not in flags(upgraded, to("purged@client.example"))
    assert "new_recipient" in flags(upgraded, to("failed@client.example"))
    assert "lookalike_domain" in flags(upgraded, to("sent@c1ient.example"))


def test_search_finds_by_subject_name_and_filename_but_not_what_was_purged(upgraded):
    wanted = {"見積もり": {"pending"}, "zoë müller": {"pending"}, "prices.bin": {"pending", "approved", "shop"}}
    for words, names in wanted.items():
        assert {grant.id for grant in upgraded.reviewer.list(search=words)} == {upgraded.ids[name] for name in names}


def test_the_releases_grants_come_to_be_found_by_body_and_message_id(upgraded):
    def found(words):
        return {grant.id for grant in upgraded.reviewer.list(search=words)}

    for name, said in upgraded.said.items():
        if not said["purged"]:
            words = " ".join([*upgraded.email(name).text.split()[-5:], said["message_id"]])
            assert eventually(lambda words=words: found(words)) == {said["id"]}
    assert found(upgraded.said["purged"]["message_id"]) == set()


def test_a_reviewer_stays_signed_in(upgraded):
    url = f"{upgraded.url}/grants/{upgraded.ids['sent']}"
    with httpx.Client(trust_env=False) as browser:
        assert "About sent" in browser.get(url, headers={"cookie": upgraded.manifest["cookie"]}).text
        assert "About sent" not in browser.get(url, headers={"cookie": upgraded.manifest["cookie"] + "0"}).text


def test_notifications_carry_on_from_where_they_stopped(upgraded):
    first = eventually(lambda: upgraded.hooks.digests, 10)[0]
    assert [grant["id"] for grant in first["grants"]] == [upgraded.ids["unannounced"]]


def test_the_chain_extends_the_stored_checkpoints(upgraded, tmp_path):
    upgraded.agent.request(upgraded.email("rejected"), "one more event")
    export, kept = tmp_path / "export.jsonl", upgraded.fixtures
    cli("audit", "export", "--tenant", "default", "-o", export, gate=upgraded)
    proof = ("--key", kept / "signing.pub", "--checkpoints", kept / "checkpoints.jws")
    chains = upgraded.manifest["store"]["chains"]
    assert json.loads(cli("audit", "verify", export, *proof, "--json"))["events"] > len(chains["default"])
    for tenant in TENANTS:
        assert upgraded.reviewer.call(GetCheckpointRequest(tenant=tenant)).seq >= len(chains[tenant])


def test_the_policy_decides_as_it_did(upgraded):
    for name in ("allowed", "quorum", "undo", "denied"):
        action, said = upgraded.email(name), upgraded.said[name]
        action.subject = "Not sent before"
        grant = upgraded.agent.request(action)
        assert (grant.rule, grant.quorum, grant.policy) == (said["rule"], said["quorum"], said["policy"])
