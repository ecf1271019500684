"""An approval counts only while its reviewer decides for that actor, at every sidecar."""

import signal

import pytest

from sendlatch import State
from sendlatch.testing import LocalGate
from sendlatch_sidecar.core import commands as c
from sendlatch_sidecar.core.record_pb2 import Vote
from sendlatch_sidecar.core.spans import MINUTE
from sendlatch_sidecar.core.votes import is_void, stands
from sendlatch_sidecar.gate import narrowing
from tests.support import approved, denial, email, eventually, state

NOW = 10 * MINUTE
VOTE = Vote(reviewer="ann", at=NOW - MINUTE)


def ann(*actors):
    return {"default": {"ann": actors}}


def standing(actor, running, absent=(), removed_at=None, vote=VOTE):
    scopes = narrowing.scopes("default", running, absent, removed_at or {})
    in_force = c.InForce(reviewers=frozenset(["ann"]), complete_at=NOW, scopes=scopes)
    return {(True, False): "counts", (False, True): "void", (False, False): "kept"}[
        stands(in_force, vote, actor), is_void(in_force, vote, actor)
    ]


def test_a_vote_counts_for_the_actors_that_its_reviewer_has_at_any_running_sidecar():
    assert standing("sales-1", [ann("support-*")]) == "void"
    assert standing("support-1", [ann("support-*")]) == "counts"
    assert standing("sales-1", [ann("support-*"), ann("sales-?")]) == "counts"
    assert standing("sales-1", [ann("support-*"), ann("*")]) == "counts"
    assert standing("sales-1", [ann("support-*"), {"other": {"ann": ["*"]}}]) == "void"


def test_a_vote_waits_for_the_restarting_sidecar_at_which_its_reviewer_has_the_actor():
    assert standing("sales-1", [ann("support-*")], absent=[ann("*")]) == "kept"
    assert standing("sales-1", [ann("support-*")], absent=[ann("billing")]) == "void"


def test_a_narrowing_anywhere_ends_the_earlier_votes_that_it_takes_and_no_others():
    removed_at = {name: NOW - 1 for _, name in narrowing.narrowings(ann("*"), ann("support-*", "billing"))}
    assert standing("sales-1", [ann("*")], removed_at=removed_at) == "void"
    assert standing("billing", [ann("*")], removed_at=removed_at) == "counts"
    assert standing("sales-1", [ann("*")], removed_at=removed_at, vote=Vote(reviewer="ann", at=NOW)) == "counts"
    assert not [*narrowing.narrowings(ann("billing"), ann("billing", "sales-*"))]


def test_a_change_at_one_sidecar_ends_no_vote_for_an_actor_that_only_another_gave():
    for now in (ann("support-*"), ann("billing")):
        removed_at = {name: NOW - 1 for _, name in narrowing.narrowings(ann("support-1", "billing"), now)}
        assert standing("sales-1", [now, ann("sales-*")], removed_at=removed_at) == "counts"
    assert standing("support-1", [now, ann("*")], removed_at=removed_at) == "void"


def limit(gate, actors):
    gate.config.write_text(
        gate.config.read_text().replace('roles = ["reviewer"]', f'roles = ["reviewer"]\nactors = ["{actors}"]')
    )


@pytest.mark.slow
def test_narrowing_at_one_sidecar_ends_an_approval_at_another_for_good(store_url):
    with LocalGate(store=store_url) as one, LocalGate(store=store_url) as other:
        support = other.client(other.add_token("support-1", "agent"))
        lost, kept = approved(other), support.request(email())
        other.reviewer.approve(kept.id, kept.fingerprint)
        before = one.config.read_text()
        limit(one, "support-*")
        eventually(lambda: state(other, lost) == "PENDING")
        assert "reviewer no longer counts" in other.agent.get(lost.id).reason
        one.config.write_text(before)
        assert (denial(other.adapter, lost), support.get(kept.id).state) == ("PENDING", State.APPROVED)


@pytest.mark.slow
def test_a_reviewer_narrowed_while_the_sidecar_is_down_no_longer_counts():
    with LocalGate() as gate:
        grant = approved(gate)
        gate.stop(signal.SIGKILL)
        limit(gate, "support-*")
        gate.start()
        assert denial(gate.adapter, grant) == "PENDING"


@pytest.mark.slow
@pytest.mark.parametrize("there", ['roles = ["reviewer"]\nactors = ["support-*"]', 'roles = ["viewer"]'])
def test_restarting_a_sidecar_that_always_gave_less_ends_no_approval_made_at_another(tmp_path, there):
    store = f"sqlite:{tmp_path}/store.db"
    lesser = LocalGate(store=store)
    lesser.config.write_text(lesser.config.read_text().replace('roles = ["reviewer"]', there))
    with lesser, LocalGate(store=store) as central:
        grant = approved(central)
        lesser.stop()
        lesser.start()
        assert lesser.adapter.consume(grant.id, grant.action)
