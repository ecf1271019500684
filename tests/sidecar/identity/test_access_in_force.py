"""A sign-on and its approvals stand while their access does. Only a change made on purpose ends an approval."""

import time

import pytest

from sendlatch.errors import Unauthenticated
from sendlatch_sidecar.config import loading
from sendlatch_sidecar.core.record_pb2 import Vote
from sendlatch_sidecar.core.spans import MINUTE
from sendlatch_sidecar.core.votes import is_void, stands
from sendlatch_sidecar.gate.authority import Authority, Fleet
from sendlatch_sidecar.identity.directory import Directory
from sendlatch_sidecar.policy import Policy
from tests.support.sso import LEADS, sso_table

NOW = 10 * MINUTE
AGENT = f'[[principals]]\nname = "agent"\nroles = "agent"\ntokens = "sha256:{"0" * 64}"\n'
SALES, SUPPORT = (LEADS.replace(" }", f', actors = "{team}-*" }}') for team in ("sales", "support"))
VIEWERS = LEADS.replace("reviewer", "viewer")


def file_with(*access):
    return AGENT + sso_table("https://id.acme.example", "secret", *access)


class Sidecar:
    def __init__(self, path, text):
        path.write_text(text)
        self._followed = loading.follow(path)
        self.directory = Directory(self._followed)
        self.authority = Authority(self._followed.current, Policy.follow(None), self.directory, lambda: NOW)
        self.beside_stopped()

    def beside_stopped(self, *reviewers):
        self.authority.learn(Fleet({}, {}, {"default": set(reviewers)}, {}, NOW, {}, {}, frozenset()))

    def save(self, text):
        self._followed.path.write_text(text)
        self._followed.refresh()

    def vote(self):
        return Vote(reviewer="sso:ana", at=NOW - MINUTE, access=self.directory.people.groups)

    def standing(self, vote, actor="sales-1"):
        in_force = self.authority.over("default").in_force
        return "counts" if stands(in_force, vote, actor) else "void" if is_void(in_force, vote, actor) else "kept"


@pytest.mark.parametrize(("mended", "then"), [([SALES, SUPPORT], "counts"), ([SUPPORT], "void")])
def test_a_typo_in_one_of_a_groups_entries_holds_its_approvals_until_the_file_is_mended(tmp_path, mended, then):
    sidecar = Sidecar(tmp_path / "file", file_with(SALES, SUPPORT))
    vote = sidecar.vote()
    sidecar.save(file_with(SALES.replace("role", "rol"), SUPPORT))
    assert sidecar.standing(vote) == "kept"
    sidecar.save(file_with(*mended))
    assert (sidecar.standing(vote), sidecar.standing(vote, "support-1")) == (then, "counts")


def test_a_tenants_last_access_does_not_live_on_at_a_sidecar_that_starts_without_it(tmp_path):
    vote = Sidecar(tmp_path / "before", file_with(LEADS)).vote()
    after, by_token = Sidecar(tmp_path / "after", file_with(VIEWERS)), Vote(reviewer="ann", at=vote.at)
    after.beside_stopped(*vote.access, "ann")
    assert (after.standing(vote), after.standing(by_token)) == ("kept", "counts")
    after.beside_stopped()
    assert (after.standing(vote), after.standing(by_token)) == ("void", "counts")
    assert Sidecar(tmp_path / "edge", AGENT).standing(vote) == "counts"


@pytest.mark.parametrize(("old", "new"), [("id.acme", "id.other"), ('"sendlatch"', '"another"')])
def test_another_registration_ends_a_sign_on_beside_a_syntax_error(tmp_path, old, new):
    sidecar, broken = Sidecar(tmp_path / "file", file_with(LEADS)), file_with(LEADS) + "[nonsense"
    proof = sidecar.directory.people.admit({"sub": "ana", "groups": ["leads"]})
    sidecar.save(broken)
    assert sidecar.directory.identify(proof)
    sidecar.save(broken.replace(old, new))
    with pytest.raises(Unauthenticated):
        sidecar.directory.identify(proof)


@pytest.mark.parametrize(("set_back", "lasts"), [(60, True), (3600, False)])
def test_a_clock_that_is_set_back_does_not_lengthen_a_sign_on(tmp_path, monkeypatch, set_back, lasts):
    people = Sidecar(tmp_path / "file", file_with(LEADS)).directory.people
    proof, now = people.admit({"sub": "ana", "groups": ["leads"]}), time.time()
    monkeypatch.setattr(time, "time", lambda: now - set_back)
    assert bool(people.principal(proof)) == lasts
