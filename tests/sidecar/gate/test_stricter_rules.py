"""A tighter policy, or a reviewer's removal, reaches the grants that are already waiting or approved."""

import base64
import json
import signal
import time
from contextlib import suppress
from datetime import timedelta

import pytest

from sendlatch import Client, Denied, State
from sendlatch.errors import Stale, Unauthenticated
from sendlatch.testing import LocalGate
from sendlatch.v1 import gate_pb2 as pb
from sendlatch.v1.audit_pb2 import GetReceiptRequest
from sendlatch_sidecar.gate import authority
from sendlatch_sidecar.workers.reassessment import Reassessment
from tests.support import approved, cli, denial, email, events, eventually, state
from tests.support.clock import ClockedGate
from tests.support.freezing import freeze, thaw
from tests.support.policy import rule, set_policy

pytestmark = pytest.mark.slow

TWO = rule("two", "true", "review", quorum=2)
ALLOW = rule("all", "true", "allow")
DENY = rule("late", 'subject == "Secret"', "deny", reason="Not this week.")


@pytest.fixture
def unswept(monkeypatch):
    """A gate whose background sweep does nothing, so that Approve and Consume must find out for themselves."""

    async def idle(_):
        pass

    monkeypatch.setattr(Reassessment, "run", idle)
    with ClockedGate(policy=ALLOW.replace("true", 'subject == "Allowed"')) as gate:
        gate.second = gate.client(cli("token", "add", "second", "--role", "reviewer", "--config", gate.config).strip())
        yield gate


def test_approve_and_consume_apply_a_raised_quorum(unswept):
    gate = unswept
    waiting, ready, by_fingerprint = gate.agent.request(email()), approved(gate), approved(gate)
    allowed, whole = gate.agent.request(email(subject="Allowed")), gate.agent.request(email())
    set_policy(gate, TWO)
    once = gate.reviewer.approve(waiting.id, waiting.fingerprint)
    assert (once.state, once.quorum) == (State.PENDING, 2)
    assert gate.reviewer.approve_action(whole.action).state is State.PENDING
    assert denial(gate.adapter, ready, ready.action) == denial(gate.adapter, by_fingerprint) == "PENDING"
    assert denial(gate.adapter, allowed) == "PENDING"
    set_policy(gate, "rules = []")  # A laxer policy gives nothing back.
    assert denial(gate.adapter, ready) == "PENDING"
    assert gate.second.approve(ready.id, ready.fingerprint).state is State.APPROVED
    assert gate.adapter.consume(ready.id, ready.action).grant_id == ready.id


def test_consume_applies_a_longer_undo_and_a_shorter_lifetime(unswept):
    grant, late = approved(unswept), approved(unswept)
    set_policy(unswept, rule("slow", "true", "review", undo="30s", lifetime="1m"))
    assert denial(unswept.adapter, grant) == "TOO_EARLY"
    now = unswept.reviewer.get(grant.id)
    assert now.expire_time - now.not_before == timedelta(minutes=1)
    unswept.clock.advance(30)
    unswept.adapter.consume(grant.id, grant.action)
    unswept.clock.advance(60)
    assert denial(unswept.adapter, late) == "EXPIRED"


def test_a_later_deny_ends_the_grant_at_approve_or_consume_for_good(unswept):
    gate = unswept
    ready, waiting, other = (
        approved(gate, email(subject="Secret")),
        gate.agent.request(email(subject="Secret")),
        approved(gate),
    )
    set_policy(gate, DENY)
    with pytest.raises(Denied, match="POLICY") as denied:
        gate.adapter.consume(ready.id, ready.action)
    assert state(gate, ready) == "REJECTED" and "Not this week" in str(denied.value)
    with pytest.raises(Stale, match=r"REJECTED.*Not this week"):
        gate.reviewer.approve(waiting.id, waiting.fingerprint)
    gate.adapter.consume(other.id, other.action)
    set_policy(gate, "rules = []")
    assert (denial(gate.adapter, ready), state(gate, ready), state(gate, waiting)) == ("POLICY", "REJECTED", "REJECTED")


def test_a_removed_reviewers_vote_is_not_counted(unswept):
    gate = unswept
    set_policy(gate, TWO)
    waiting, ready = approved(gate), approved(gate)
    gate.second.approve(ready.id, ready.fingerprint)
    cli("token", "remove", "reviewer", "--config", gate.config)
    gate.clock.advance(1)
    third = gate.client(cli("token", "add", "third", "--role", "reviewer", "--config", gate.config).strip())
    after = third.approve(waiting.id, waiting.fingerprint)
    assert (after.state, after.approvals) == (State.PENDING, ("third",))
    assert denial(gate.adapter, ready) == "PENDING"
    third.approve(ready.id, ready.fingerprint)
    receipt = third.call(GetReceiptRequest(grant_id=ready.id)).receipt.split(".")[1]
    assert [one["by"] for one in json.loads(base64.urlsafe_b64decode(receipt + "=="))["approvals"]] == [
        "second",
        "third",
    ]


def test_what_people_see_follows_with_nobody_asking():
    with LocalGate() as gate:
        stopped, ready, waiting = approved(gate, email(subject="Secret")), approved(gate), gate.agent.request(email())
        (gate.folder / "policy.toml").write_text(DENY + TWO)
        eventually(lambda: gate.reviewer.get(waiting.id).quorum == 2)
        assert state(gate, ready) == "PENDING"
        ended = gate.agent.get(stopped.id)
        assert (ended.state, ended.rule) == (State.REJECTED, "late") and "Not this week." in ended.reason
        assert events(gate.reviewer, stopped.id)[-1]["rule"] == "late"
        assert "Policy rejected it" in cli("audit", "list", "--grant", stopped.id, gate=gate)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_reviewer_deleted_while_the_sidecar_is_down_no_longer_counts(how):
    with LocalGate() as gate:
        grant = approved(gate)
        gate.stop(how)
        gate.config.write_text(gate.config.read_text().rpartition("[[principals]]")[0])
        gate.start()
        assert denial(gate.adapter, grant) == "PENDING"


def test_a_policy_that_cannot_be_loaded_allows_nothing_and_says_so():
    with LocalGate(policy=ALLOW) as gate:
        allowed = gate.agent.request(email())
        (gate.folder / "policy.toml").write_text("[[rules]]\nnmae = 1")
        eventually(lambda: "policy not reloaded" in gate.log)
        assert denial(gate.adapter, allowed) == "TOO_EARLY"
        assert gate.agent.request(email()).state is State.PENDING
        assert "policy file cannot be loaded" in cli("health", gate=gate, status=1)
        assert "SERVING" in cli("health", "--ready", gate=gate)
        (gate.folder / "policy.toml").write_text(ALLOW)
        eventually(lambda: "policy reloaded" in gate.log)
        assert gate.agent.request(email()).state is State.APPROVED
        assert cli("health", gate=gate) == "SERVING\n"
        assert gate.adapter.consume(allowed.id, allowed.action).grant_id == allowed.id


def test_a_deny_rule_that_errs_holds_waiting_grants_and_ends_only_those_that_another_matches():
    with LocalGate(policy="rules = []") as gate:
        ready, waiting, secret = approved(gate), gate.agent.request(email()), approved(gate, email(subject="Secret"))
        set_policy(gate, rule("exe", 'attachments[0].name.endsWith(".exe")', "deny") + DENY)
        eventually(lambda: "grant held" in gate.log)
        assert [denial(gate.adapter, grant) for grant in (ready, secret)] == ["POLICY", "POLICY"]
        assert [state(gate, grant) for grant in (ready, waiting, secret)] == ["APPROVED", "PENDING", "REJECTED"]
        assert gate.agent.request(email()).state is State.REJECTED
        eventually(lambda: "Background work" in cli("health", gate=gate, status=1))
        set_policy(gate, DENY)
        assert gate.adapter.consume(ready.id, ready.action).grant_id == ready.id


def test_of_two_sidecars_the_stricter_policy_holds_at_both_while_it_runs(store_url):
    with LocalGate(store=store_url, policy=ALLOW) as lax:
        early = lax.agent.request(email(subject="Secret"))
        with LocalGate(store=store_url, policy=DENY + TWO):
            assert denial(lax.adapter, early) == "POLICY"
            assert lax.agent.request(email(subject="Secret")).state is State.REJECTED
            assert (approved(lax).quorum, denial(lax.adapter, approved(lax))) == (2, "PENDING")
            assert "different policies" in cli("health", gate=lax, status=1)
        eventually(lambda: lax.agent.request(email()).state is State.APPROVED)


def test_a_sidecar_that_crashed_does_not_meet_its_own_old_policy():
    with LocalGate(policy=DENY) as gate:
        gate.stop(signal.SIGKILL)
        (gate.folder / "policy.toml").write_text(ALLOW)
        gate.start()
        assert gate.agent.request(email(subject="Secret")).state is State.APPROVED


def test_a_reviewer_of_another_sidecar_counts_and_another_tenants_policy_does_not(tmp_path):
    store = f"sqlite:{tmp_path}/store.db"
    far = LocalGate(store=store, policy=DENY)
    far.config.write_text(far.config.read_text().replace('tenants = ["default"]', 'tenants = ["far"]'))
    with far, LocalGate(store=store) as one, LocalGate(store=store) as central:
        grant = one.agent.request(email(subject="Secret"))
        shown = {"grant_id": grant.id, "fingerprint": grant.fingerprint}
        central.client(central.add_token("elsewhere", "reviewer")).call(pb.ApproveRequest(shown=shown))
        assert (
            one.agent.wait(one.agent.request(email()).id, 1.5).state is State.PENDING
        )  # Past the time to learn of it.
        assert one.adapter.consume(grant.id, grant.action).grant_id == grant.id


def test_a_half_saved_file_voids_nothing_and_a_deleted_reviewer_is_removed_in_the_end(monkeypatch):
    with ClockedGate() as gate:
        kept, voided = approved(gate), approved(gate)
        whole = gate.config.read_text()
        gate.config.write_text(half := whole.rpartition("[[principals]]")[0])
        eventually(lambda: not works(gate.reviewer))
        assert denial(gate.adapter, kept) == "TOO_EARLY"
        gate.config.write_text(whole)
        eventually(lambda: works(gate.reviewer))
        gate.adapter.consume(kept.id, kept.action)
        monkeypatch.setattr(authority, "_SAVING_SECONDS", 0)
        gate.config.write_text(half)
        eventually(lambda: gate.agent.get(voided.id).state is State.PENDING)


def works(client):
    with suppress(Unauthenticated):
        return client.list() is not None


def test_a_gap_in_which_no_sidecar_could_renew_its_entry_does_not_let_the_laxer_policy_win(tmp_path):
    store = f"sqlite:{tmp_path}/store.db"
    with ClockedGate(store, policy=ALLOW) as lax, LocalGate(store=store, policy=DENY) as strict:
        eventually(lambda: lax.agent.request(email(subject="Secret")).state is State.REJECTED)
        freeze(strict, tmp_path / "store.db")
        try:
            lax.clock.advance(120)
            time.sleep(1.2)  # Long enough for it to read the roster again.
            assert lax.agent.request(email(subject="Secret")).state in (State.REJECTED, State.PENDING)
        finally:
            thaw(strict)


@pytest.mark.parametrize("crashed", [True, False])
def test_the_deny_rule_of_a_quiet_sidecar_holds_an_email_until_its_fate_is_known(tmp_path, crashed):
    store = f"sqlite:{tmp_path}/store.db"
    with LocalGate(store=store, policy=DENY) as strict:
        if crashed:
            strict.stop(signal.SIGKILL)
        else:
            freeze(strict, tmp_path / "store.db")
        try:
            with ClockedGate(store, policy=ALLOW) as lax:
                grant = lax.agent.request(email(subject="Secret"))
                assert grant.state is State.PENDING
                lax.reviewer.approve(grant.id, grant.fingerprint)
                assert denial(lax.adapter, grant) == "TOO_EARLY"
                if crashed:
                    eventually(lambda: lax.clock.advance(0.25) or lax.agent.request(email()).state is State.APPROVED)
                    lax.adapter.consume(grant.id, grant.action)
                else:
                    thaw(strict)
                    eventually(lambda: state(lax, grant) == "REJECTED")
        finally:
            thaw(strict)


def test_a_reviewer_whose_entry_is_broken_keeps_their_approvals_which_no_sidecar_relies_on(tmp_path, monkeypatch):
    monkeypatch.setattr(authority, "_SAVING_SECONDS", 0)
    store = f"sqlite:{tmp_path}/store.db"
    with ClockedGate(store) as gate, ClockedGate(store) as other:
        grant, sound = approved(gate), gate.config.read_text()

        def save(text):
            gate.config.with_name("new").write_text(text)
            gate.config.with_name("new").replace(gate.config)

        save(sound.replace('roles = ["reviewer"]', 'roles = ["reviewr"]'))
        eventually(lambda: not works(gate.reviewer))
        eventually(lambda: approved_here_waits(other))
        assert denial(gate.adapter, grant) == denial(other.adapter, grant) == "TOO_EARLY"
        save(sound)
        eventually(lambda: works(gate.reviewer) and not approved_here_waits(gate))
        gate.adapter.consume(grant.id, grant.action)


def approved_here_waits(gate):
    """Whether the reviewer's vote is in doubt."""
    return state(gate, approved(gate)) == "PENDING"


def test_a_token_removed_while_a_sidecar_moves_to_another_address_no_longer_counts():
    with LocalGate() as gate:
        grant = approved(gate)
        gate.stop()
        cli("token", "remove", "reviewer", "--config", gate.config)
        gate.arguments += ["--listen", target := f"{gate.target}2"]
        gate.start()
        with Client(target, gate.tokens["adapter"]) as adapter:
            assert denial(adapter, grant) == "PENDING"
