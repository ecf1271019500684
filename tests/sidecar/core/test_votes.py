"""One person is one vote, however the configuration ties their names together, and whenever it does."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sendlatch.errors import Forbidden
from sendlatch_sidecar.core import commands as c
from sendlatch_sidecar.core.principal import Person, Principal, Right, Role
from sendlatch_sidecar.core.spans import DAY
from sendlatch_sidecar.core.votes import sign_on_alias
from sendlatch_sidecar.identity.ties import ties_in
from tests.support.rules import TENANT, Rules

ALL = Right(Role.REVIEWER, (TENANT,))
REVIEWERS = frozenset(["ana", "bo", "cy", "access:leads", "access:legal"])


def by_token(name):
    return Principal(name, (ALL,))


def names(subject, client="one"):
    return [f"sso:{subject}", sign_on_alias(f"sso:{subject}", client)]


def signed_on(subject, client="one", access=(("access:leads", ALL),)):
    name, alias = names(subject, client)
    return Principal(
        name, tuple(right for _, right in access), person=Person("https://id", subject, "Sam", alias, access)
    )


class Ballot:
    def __init__(self, quorum=2):
        self.rules = Rules()
        self.grant = self.rules.request(verdict=c.Verdict(quorum=quorum, lifetime=DAY))
        self.configure()

    def configure(self, *tied, without=(), **fields):
        self.rules.advance(1)
        ties = ties_in(TENANT, [{TENANT: tied}])
        self.in_force = c.InForce(reviewers=REVIEWERS - set(without), complete_at=self.rules.now, ties=ties, **fields)

    def vote(self, who):
        self.rules.advance(10)
        grant = self.rules.run(c.Approve(who, TENANT, self.grant.id, self.grant.fingerprint, 0, in_force=self.in_force))
        return grant.state, len(grant.votes)

    def denial(self):
        return self.rules.denial(self.grant, in_force=self.in_force)

    def consume(self):
        return self.rules.consume(self.grant, in_force=self.in_force)


def test_two_people_with_one_display_name_are_two():
    ballot = Ballot()
    assert [ballot.vote(signed_on(who)) for who in "aab"] == [("PENDING", 1), ("PENDING", 1), ("APPROVED", 2)]
    assert ballot.consume()


@pytest.mark.parametrize("first_by_token", [True, False])
@pytest.mark.parametrize("tied_at_first", [True, False])
@pytest.mark.parametrize("tied_then", [True, False])
def test_a_person_votes_once_whenever_their_names_are_tied(first_by_token, tied_at_first, tied_then):
    ballot, tie = Ballot(), ["ana", *names("a")]
    first, second = (by_token("ana"), signed_on("a"))[:: 1 if first_by_token else -1]
    ballot.configure(*[tie][:tied_at_first])
    ballot.vote(first)
    ballot.configure(*[tie][:tied_then])
    if tied_at_first or tied_then:
        assert ballot.vote(second) == ("PENDING", 1)
    else:
        with pytest.raises(Forbidden, match="would not count"):
            ballot.vote(second)
    assert ballot.denial() == "PENDING"


def test_a_tied_token_and_someone_elses_sign_on_are_two():
    ballot = Ballot()
    ballot.configure(["ana", *names("a")])
    assert [ballot.vote(by_token("ana")), ballot.vote(signed_on("b"))][-1] == ("APPROVED", 2)


def test_a_renamed_entry_does_not_vote_again():
    ballot = Ballot()
    ballot.configure(["ana", "slack:T1/U1"])
    ballot.vote(by_token("ana"))
    ballot.configure(["bo", "slack:T1/U1"])
    assert ballot.vote(by_token("bo")) == ("PENDING", 1)


def test_subjects_of_two_clients_or_providers_may_be_one_person():
    ballot = Ballot()
    ballot.vote(signed_on("a"))
    with pytest.raises(Forbidden, match=r"Sam \(sso:a\) approved by another way"):
        ballot.vote(signed_on("b", client="other"))


def test_two_votes_that_turn_out_to_be_one_persons_are_one_at_consume():
    ballot = Ballot()
    ballot.vote(by_token("ana"))
    assert ballot.vote(by_token("bo")) == ("APPROVED", 2)
    ballot.configure(["ana", *names("a")], ["bo", *names("a")])
    assert ballot.denial() == "PENDING"
    assert ballot.rules.events[-2]["former"] == ["bo"]
    assert ballot.vote(by_token("bo")) == ("PENDING", 1) and ballot.vote(by_token("cy")) == ("APPROVED", 2)


def test_a_vote_by_sign_on_stands_until_all_the_access_that_gave_it_is_out():
    viewing, elsewhere = Right(Role.VIEWER, (TENANT,)), Right(Role.REVIEWER, (TENANT,), ("other-*",))
    access = (("access:leads", ALL), ("access:legal", ALL), ("bo", viewing), ("cy", elsewhere))
    for without, in_doubt, denial in (
        (["access:leads"], [], None),
        (["access:leads", "access:legal"], ["access:legal"], "TOO_EARLY"),
        (["access:leads", "access:legal"], [], "PENDING"),
    ):
        ballot = Ballot(quorum=1)
        ballot.vote(signed_on("a", access=access))
        ballot.configure(without=without, in_doubt=frozenset(in_doubt))
        assert ballot.denial() == denial if denial else ballot.consume()
    assert ballot.rules.get(ballot.grant.id).reason == "The approval of Sam (sso:a) no longer counts."


def test_a_second_copy_falls_with_the_access_of_whoever_chose_it():
    ballot = Ballot(quorum=1)
    ballot.vote(by_token("ana"))
    ballot.rules.report(ballot.consume(), "uncertain")
    ballot.rules.resolve(ballot.grant, "send_again", claim=1, by=signed_on("a"))
    ballot.configure(without=["access:leads"])
    assert ballot.denial() == "PENDING"


HUMANS = st.sampled_from(["ana", "bo", "cy"])
CLIENTS = st.sampled_from(["one", "other"])
STEPS = st.tuples(HUMANS, st.none() | CLIENTS) | st.lists(st.tuples(HUMANS, CLIENTS), max_size=3)


@settings(max_examples=60)
@given(st.lists(STEPS, min_size=4, max_size=10), st.integers(2, 3))
def test_no_order_of_votes_and_true_ties_meets_a_quorum_with_too_few_people(steps, quorum):
    ballot, voters = Ballot(quorum), set()
    for step in steps:
        if isinstance(step, list):
            ballot.configure(*([human, *names(human + client, client)] for human, client in step))
            continue
        human, client = step
        voters.add(human)
        try:
            _, votes = ballot.vote(signed_on(human + client, client) if client else by_token(human))
        except Forbidden:
            continue
        assert votes <= len(voters)


def test_a_quorum_that_a_tie_allowed_outlasts_a_moment_without_the_tie():
    ballot = Ballot()
    ballot.vote(by_token("ana"))
    ballot.configure(["ana", *names("a")])
    assert ballot.vote(signed_on("b")) == ("APPROVED", 2)
    ballot.configure(without=["access:leads"], in_doubt=frozenset(["access:leads"]))
    assert ballot.denial() == "TOO_EARLY"
    ballot.configure()
    assert ballot.consume()
