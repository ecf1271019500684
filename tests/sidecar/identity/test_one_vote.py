"""Votes by token and by single sign-on, through running sidecars whose files change."""

from contextlib import contextmanager

import pytest

from sendlatch import Denied, SendlatchError
from sendlatch.testing import LocalGate
from tests.support import cli, denial, email, events, eventually, state
from tests.support.sso import LEADS, TWO_APPROVALS, Visitor, edit, words

pytestmark = pytest.mark.slow

REVIEWER = 'name = "reviewer"\n'


def tie(gate, subject="ana-1"):
    edit(gate, REVIEWER, f'{REVIEWER}subject = "{subject}"\n')


@contextmanager
def signed_on(gate, provider, **claims):
    provider.will(**claims)
    with Visitor(gate.url) as visitor:
        assert visitor.sign_on().url.path == "/"
        yield visitor


def test_a_set_up_with_double_votes_does_not_start_or_pass_a_check_until_it_is_mended(provider):
    gate = LocalGate(web=True, policy=TWO_APPROVALS, config=provider.table())
    with pytest.raises(SendlatchError, match=r"approve twice.*rule two.*: reviewer\..*subject ="):
        gate.start()
    assert "approve twice" in cli("policy", "check", "--config", gate.config, status=1)
    for subject in ("a slip", "ana-1"):
        cli("token", "add", "reviewer", "--subject", subject, "--config", gate.config)
    cli("policy", "check", "--config", gate.config)
    with gate, signed_on(gate, provider) as ana, signed_on(gate, provider, sub="another-ana") as namesake:
        grant = gate.agent.request(email())
        assert 'value="approve"' in ana.get(f"/grants/{grant.id}").text
        gate.reviewer.approve(grant.id, grant.fingerprint)
        assert 'value="approve"' not in ana.get(f"/grants/{grant.id}").text
        ana.approve(grant)
        assert gate.agent.get(grant.id).approvals == ("reviewer",)
        namesake.approve(grant)
        assert gate.adapter.consume(grant.id, grant.fingerprint)


def test_a_quorum_that_comes_later_holds_and_nobody_meets_it_alone(provider):
    with LocalGate(web=True, config=provider.table()) as gate, signed_on(gate, provider) as ana:
        (gate.folder / "policy.toml").write_text(TWO_APPROVALS)
        eventually(lambda: "tied to no sign-on subject" in ana.get("/").text)
        assert "approve twice" in gate.log and "sign-on subject" in cli("health", gate=gate, status=1)
        one, other = gate.agent.request(email()), gate.agent.request(email())
        ana.approve(one)
        with pytest.raises(SendlatchError, match="would not count"):
            gate.reviewer.approve(one.id, one.fingerprint)
        gate.reviewer.approve(other.id, other.fingerprint)
        assert "would not count" in words(ana.approve(other))

        tie(gate)
        eventually(lambda: "tied to no sign-on subject" not in ana.get("/").text)
        gate.reviewer.approve(one.id, one.fingerprint)
        ana.approve(other)
        assert [len(gate.agent.get(grant.id).approvals) for grant in (one, other)] == [1, 1]


def test_a_reload_refuses_new_rights_that_would_allow_double_votes_and_still_takes_rights_away(provider):
    gate = LocalGate(web=True, policy=TWO_APPROVALS, config=provider.table())
    tie(gate)
    with gate, signed_on(gate, provider) as ana, Visitor(gate.url) as newcomer:
        with pytest.raises(SendlatchError, match="approve twice"):
            gate.add_token("bo", "reviewer")
        token = cli("token", "add", "bo", "--role", "reviewer", "--subject", "bo-2", "--config", gate.config).strip()
        whole = gate.config.read_text()
        assert works(gate.client(token))
        cli("token", "remove", "bo", "--config", gate.config)
        eventually(lambda: not works(gate.client(token)))
        gate.config.write_text(whole.replace('subject = "bo-2"\n', ""))
        eventually(lambda: "approve twice" in gate.log)
        assert not works(gate.client(token)) and works(gate.reviewer)
        assert works(gate.client(gate.add_token("new-agent", "agent")))

        edit(gate, LEADS, LEADS.replace("leads", "staff"))
        assert not ana.is_in and newcomer.sign_on().status_code == 403
        edit(gate, 'name = "bo"\n', 'name = "bo"\nsubject = "bo-2"\n')
        assert works(gate.client(token)) and newcomer.sign_on().status_code == 200


def works(client):
    try:
        client.list()
    except SendlatchError:
        return False
    return True


def test_a_subject_that_is_mistyped_or_from_another_application_lets_nobody_meet_a_quorum_alone(provider):
    gate = LocalGate(web=True, policy=TWO_APPROVALS, config=provider.table())
    tie(gate, "ana-l")
    with gate, signed_on(gate, provider) as ana:
        one, other = gate.agent.request(email()), gate.agent.request(email())
        gate.reviewer.approve(one.id, one.fingerprint)
        assert "would not count" in words(ana.approve(one))
        ana.approve(other)
        with pytest.raises(SendlatchError, match="would not count"):
            gate.reviewer.approve(other.id, other.fingerprint)
        assert '"principals":["reviewer"]' in gate.log

        edit(gate, '"ana-l"', '"ana-1"')
        edit(gate, 'client_id = "sendlatch"', 'client_id = "another"')
        assert not ana.is_in
        with signed_on(gate, provider, sub="ana-in-another") as ana:
            gate.reviewer.approve((grant := gate.agent.request(email())).id, grant.fingerprint)
            assert "would not count" in words(ana.approve(grant))


def test_a_subject_counts_once_it_has_signed_on_at_any_sidecar_and_after_a_restart(provider, store_url):
    options = {"web": True, "store": store_url, "policy": TWO_APPROVALS, "config": provider.table()}
    central, edge = LocalGate(**options), LocalGate(**options)
    cli("token", "remove", "reviewer", "--config", edge.config)
    tie(central)
    with central, edge, signed_on(edge, provider, sub="bo-2") as bo:
        one, other = edge.agent.request(email()), edge.agent.request(email())
        central.reviewer.approve(one.id, one.fingerprint)
        assert "would not count" in words(bo.approve(one))
        with signed_on(edge, provider):
            eventually(lambda: bo.approve(one) and state(central, one) == "APPROVED")
        bo.approve(other)
        central.stop()
        edge.stop()
        central.start()
        assert central.reviewer.approve(other.id, other.fingerprint).state.name == "APPROVED"


def test_someone_with_only_a_token_confirms_their_subject_by_being_refused(provider):
    gate = LocalGate(web=True, policy=TWO_APPROVALS, config=provider.table())
    tie(gate)
    with gate, signed_on(gate, provider, sub="bo-2") as bo, Visitor(gate.url) as ana:
        provider.will(groups=[])
        assert ana.sign_on().status_code == 403
        bo.approve(grant := gate.agent.request(email()))
        assert gate.reviewer.approve(grant.id, grant.fingerprint).state.name == "APPROVED"


def test_a_vote_outlives_its_session_on_every_sidecar_and_falls_with_its_access(provider, store_url):
    narrow = LEADS.replace("leads", "support").replace(" }", ', actors = ["agent", "other"] }')
    with (
        LocalGate(web=True, store=store_url, config=provider.table(LEADS, narrow)) as central,
        LocalGate(store=store_url) as edge,
    ):
        kept, restarted, removed, narrowed = (edge.agent.request(email()) for _ in range(4))
        with signed_on(central, provider) as ana, signed_on(central, provider, groups=["support"]) as helper:
            for grant in (kept, restarted, removed):
                ana.approve(grant)
            helper.approve(narrowed)
            ana.sign_out()
        assert eventually(lambda: claimed(edge, kept))
        central.stop()
        central.start()
        assert eventually(lambda: claimed(edge, restarted))

        edit(central, '["agent", "other"]', '["other"]')
        eventually(lambda: state(edge, narrowed) == "PENDING")
        assert state(edge, removed) == "APPROVED"
        central.stop()
        edit(central, f"  {LEADS},\n", "")
        central.start()
        eventually(lambda: state(edge, removed) == "PENDING")
        assert denial(edge.adapter, removed) == "PENDING"
        (dropped,) = (event for event in events(edge.reviewer, removed.id) if event["kind"] == "reassessed")
        assert dropped["former_names"] == [f"Ana Ruiz ({dropped['former'][0]})"]


def claimed(gate, grant):
    try:
        return gate.adapter.consume(grant.id, grant.fingerprint)
    except Denied as denied:
        assert denied.reason.name == "TOO_EARLY"
        return None


def test_a_vote_is_held_at_once_and_then_dropped_when_its_entry_is_taken_out(provider):
    with LocalGate(web=True, config=provider.table()) as gate, signed_on(gate, provider) as ana:
        ana.approve(grant := gate.agent.request(email()))
        edit(gate, f"  {LEADS},\n", "")
        assert not ana.is_in and denial(gate.adapter, grant) in ("TOO_EARLY", "PENDING")
        eventually(lambda: state(gate, grant) == "PENDING")


def test_a_tie_at_one_sidecar_holds_at_another_that_has_no_sign_on(provider, tmp_path):
    options = {"store": f"sqlite:{tmp_path}/store.db", "policy": TWO_APPROVALS}
    central = LocalGate(web=True, config=provider.table(), **options)
    tie(central)
    with central, LocalGate(**options) as edge, signed_on(central, provider) as ana:
        stranger = edge.client(edge.add_token("untied", "reviewer"))
        one, other = edge.agent.request(email()), edge.agent.request(email())
        edge.reviewer.approve(one.id, one.fingerprint)
        ana.approve(one)
        assert edge.agent.get(one.id).approvals == ("reviewer",)
        with signed_on(central, provider, sub="bo-2") as bo:
            bo.approve(other)
        with pytest.raises(SendlatchError, match="would not count"):
            stranger.approve(other.id, other.fingerprint)
        assert edge.reviewer.approve(other.id, other.fingerprint).state.name == "APPROVED"
