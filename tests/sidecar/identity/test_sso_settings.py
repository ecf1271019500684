"""What [sso] may hold, and which set-ups would let one person approve twice."""

import tomllib
from pathlib import Path

import pytest

from sendlatch.errors import Forbidden, Invalid
from sendlatch.v1.gate_pb2 import Filter
from sendlatch.v1.login_pb2 import CreateLoginLinkRequest
from sendlatch_sidecar.config import tomlfile
from sendlatch_sidecar.config.schema import Config
from sendlatch_sidecar.core.spans import HOUR
from sendlatch_sidecar.identity.double_votes import clashes
from sendlatch_sidecar.identity.people import People
from sendlatch_sidecar.policy import Policy
from sendlatch_sidecar.policy.rules import Rule
from tests.support.inprocess import asynchronous, bare_gate
from tests.support.sso import LEADS, sso_table

TOKEN = f'tokens = ["sha256:{"0" * 64}"]'


def loaded(*access, issuer="https://id.acme.example", more="", entries=()):
    principals = "".join(f"[[principals]]\nname = 'p{at}'\n{entry}\n" for at, entry in enumerate(entries))
    text = sso_table(issuer, "secret", *access, more=more) + principals
    return tomlfile.validated(Config, tomllib.loads(text), Path("sendlatch.toml"))


def asking_for(quorum):
    policy = Policy()
    policy.rules = [Rule(name="two", when="true", effect="review", quorum=quorum)]
    return policy


def test_a_session_ends_within_the_working_day_by_default():
    assert loaded().sso.session == 4 * HOUR


@asynchronous
async def test_a_sign_on_cannot_be_traded_for_a_link(tmp_path):
    async with bare_gate(tmp_path, extra=sso_table("https://id.acme.example", "secret")) as bare:
        proof = People(loaded().sso).admit({"sub": "a", "groups": ["leads"]})
        assert await bare.gate.count(proof, Filter()) == 0
        with pytest.raises(Forbidden, match="outlast"):
            await bare.gate.create_login_link(proof, CreateLoginLinkRequest())


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"issuer": "http://id.acme.example"}, "sso.issuer: must be https://"),
        ({"issuer": "http://localhost.acme.example"}, "sso.issuer: must be https://"),
        ({"issuer": "id.acme.example"}, "an https:// URL"),
        ({"issuer": "https://id.acme.example/.well-known/openid-configuration"}, "without /.well-known"),
        ({"issuer": "https://login.microsoftonline.com/common/v2.0"}, "your own directory"),
        ({"more": 'session = "30d"'}, "7 days at most"),
        ({"more": "session = 8"}, "8 would be seconds"),
        ({"more": 'client_secret = "x"'}, "Did you mean client_secret_file"),
        ({"entries": ['roles = "agent"\nsubject = "a"']}, "not for an agent"),
        ({"entries": ['roles = "reviewer"\nsubject = "sso:1a2b3c4d5e6f"']}, "as Subject"),
        ({"entries": ['roles = "reviewer"\nsubject = "a"'] * 2}, "p0 and p1 have one subject"),
    ],
    ids=str,
)
def test_a_wrong_setting_is_refused_with_its_cause(options, said):
    with pytest.raises(Invalid, match=said):
        loaded(**options)


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        (LEADS.replace("reviewer", "agent"), "'reviewer' or 'viewer'"),
        (LEADS.replace("groups", "preferred_username"), "can change hands"),
        (LEADS.replace("groups", "email").replace("leads", "*@acme.example"), "no wildcard"),
        (LEADS.replace("leads", "support-*"), "no wildcard"),
        (LEADS.replace("groups", "email_verified").replace('"leads"', "true"), "anyone with an account"),
        (LEADS.replace('"leads"', '["leads", "staff"]'), "an entry for each"),
        (LEADS.replace('"leads"', '""'), "value: must be"),
        (LEADS.replace(" }", ", actors = [] }"), "actors"),
    ],
)
def test_access_that_would_prove_nothing_or_give_too_much_is_refused(entry, said):
    with pytest.raises(Invalid, match=said):
        loaded(entry)


def test_an_address_is_matched_without_case_only_in_ascii():
    people = People(loaded('{ claim = "email", value = "kim@acme.example", role = "viewer" }').sso)
    found = [people.access_in({"email": f"{k}im@acme.example", "email_verified": True}) for k in "kK\u212a"]
    assert list(map(bool, found)) == [True, True, False]


@pytest.mark.parametrize(
    ("claim", "value", "claims", "matches"),
    [
        ("realm_access.roles", '"lead"', {"realm_access": {"roles": ["lead"]}}, True),
        ("resource_access.mail.acme.roles", '"lead"', {"resource_access": {"mail.acme": {"roles": "lead"}}}, True),
        ("https://acme.example/roles", '"lead"', {"https://acme.example/roles": ["lead"]}, True),
        ("realm_access.roles", '"lead"', {"realm_access": "lead", "roles": ["lead"]}, False),
        ("realm_access", '"roles"', {"realm_access": {"roles": ["lead"]}}, False),
        ("team", "42", {"team": [7, 42]}, True),
        ("team", '"42"', {"team": 42}, True),
        ("is_lead", "true", {"is_lead": True}, True),
        ("is_lead", "true", {"is_lead": False}, False),
        ("is_lead", "true", {"is_lead": 1}, False),
        ("team", '"null"', {"team": None}, False),
    ],
    ids=str,
)
def test_a_claim_may_be_nested_or_a_number_or_a_boolean(claim, value, claims, matches):
    people = People(loaded(f'{{ claim = "{claim}", value = {value}, role = "viewer" }}').sso)
    assert bool(people.access_in(claims)) == matches


@pytest.mark.parametrize(
    ("groups", "said"),
    [
        (["/leads", "Leads"], "Your groups: '/leads', 'Leads'."),
        ([f"g{number}" for number in range(1000)], "'g9' and 990 more."),
        ([{"name": "leads"}], "groups is not text"),
        ([], "Your groups: none."),
    ],
    ids=["spelt otherwise", "many", "objects", "empty"],
)
def test_someone_without_access_is_shown_what_the_provider_said_of_them(groups, said):
    with pytest.raises(Forbidden) as refused:
        People(loaded(LEADS, LEADS.replace("groups", "roles")).sso).admit({"sub": "a", "groups": groups})
    assert said in str(refused.value) and "no claim named roles" in str(refused.value)


@pytest.mark.parametrize(
    ("name", "shown"),
    [("علی\u200cرضا", "علی\u200cرضا"), ("\u200b\u3164", "ana"), ("An\u200ba\u202e", "An[U+200B]a[U+202E]")],
    ids=["Persian", "blank", "deceptive"],
)
def test_a_name_keeps_its_spelling_and_hides_nothing(name, shown):
    people = People(loaded().sso)
    proof = people.admit({"sub": "a", "groups": "leads", "name": name, "preferred_username": "ana"})
    assert people.principal(proof).person.display_name == shown


def test_a_person_is_their_issuer_and_subject():
    one, same, other = (
        People(loaded(issuer=f"https://{host}").sso) for host in ("a.example", "a.example/", "b.example")
    )
    assert one.names("1") == same.names("1") and len({one.names("1")[0], one.names("2")[0], other.names("1")[0]}) == 3


@pytest.mark.parametrize(
    ("entry", "clash"),
    [
        (f'roles = "reviewer"\n{TOKEN}', True),
        ('roles = "reviewer"\nslack = "T1/U1"', True),
        (f'roles = "reviewer"\n{TOKEN}\nactors = ["*-eu"]', True),
        (f'roles = "reviewer"\n{TOKEN}\nactors = ["sales-*"]', False),
        (f'roles = "reviewer"\n{TOKEN}\ntenants = ["other"]', False),
        (f'roles = "reviewer"\n{TOKEN}\nsubject = "a"', False),
        (f'roles = "viewer"\n{TOKEN}', False),
        ('roles = "reviewer"', False),
    ],
)
def test_an_untied_reviewer_clashes_only_with_sign_on_to_the_same_emails_under_a_quorum(entry, clash):
    viewers = LEADS.replace("reviewer", "viewer")
    config = loaded(LEADS.replace(" }", ', actors = ["support-*"] }'), viewers, entries=[entry])
    assert bool(clashes(config.principals, config.sso, asking_for(2))) == clash
    assert not clashes(config.principals, config.sso, asking_for(1))
