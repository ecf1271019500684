import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from sendlatch import Attachment, State
from sendlatch.errors import Invalid
from sendlatch.testing import LocalGate
from sendlatch_sidecar.policy import Policy
from sendlatch_sidecar.policy.cases import effect
from tests.support import ROOT, approved, cli, denial, email, events, eventually
from tests.support.clock import ClockedGate
from tests.support.policy import rule

EXAMPLES = ROOT / "docs/examples"
DOMAINS = '[tenants.default]\ndomains = ["acme.example"]'
ERRS = "attachments[3].size > 0"


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "policy.toml").write_text(text)
        return Policy.load(tmp_path / "policy.toml")

    return load


@pytest.mark.parametrize(
    "effects", [p for n in (1, 2, 3) for p in itertools.permutations(["allow", "review", "deny"], n)]
)
def test_deny_beats_review_beats_allow_in_any_order(load, effects):
    policy = load("".join(rule(f"r{n}", "true", outcome) for n, outcome in enumerate(effects)))
    assert effect(policy.verdict(email(), []))[0] == max(effects, key=["allow", "review", "deny"].index)


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        (rule("a", ERRS, "allow"), "review"),
        (rule("a", "true", "allow") + rule("b", ERRS, "review"), "review"),
        (rule("a", "true", "allow") + rule("b", ERRS, "deny"), "deny"),
    ],
)
def test_a_rule_that_errs_never_allows(load, rules, expected):
    assert effect(load(rules).verdict(email(), []))[0] == expected


def test_rules_see_the_whole_email(load):
    seen = (
        'tenant == "t" && actor == "a" && task == "k" && tool.name == "n" && sender.domain == "acme.example" && '
        'subject == "Week 1" && text.contains("green") && html == "<p>" && flags == ["bcc"] && '
        'recipients.map(r, r.kind + " " + r.address) == ["to team@acme.example", "bcc b@x.example"] && '
        'attachments.all(f, f.name == "a.csv" && f.type == "text/csv" && f.size == 2) && size(reply_to) == 0'
    )
    file = Attachment(filename="a.csv", content=b"12", content_type="Text/CSV; charset=utf-8")
    action = email(tenant="t", actor="a", task="k", tool="n", html="<p>", bcc="B@x.example", attachments=file)
    assert load(rule("all", seen, "allow")).findings(action, ["bcc"])[0].result is True


@pytest.mark.parametrize(
    ("fields", "when"),
    [
        ({"html": "<!--\0--><p>secret</p>"}, 'html.contains("secret")'),
        ({"html": "<!--\0--><p>secret</p>"}, 'html.matches("se+cret") && html.lowerAscii().endsWith("</p>")'),
        ({"text": "a\0secret"}, r'text.contains("secret") && text.contains("\x00") && size(text) == 8'),
        ({"text": "a\0secret"}, 'words.contains("secret")'),
        ({"text": "https://a.example/\0secret"}, 'links.exists(l, l.endsWith("secret"))'),
        ({"html": "<p>Top <b>SE</b>&#99;ret</p>"}, 'words.contains("top secret")'),
        ({"html": '<p>Hi</p><p style="display:none">secret</p>'}, 'words.contains("secret")'),
        ({"subject": "ＴＯＰ\u00a0 se\u200bcret"}, 'words.contains("top secret")'),
        ({"text": "Top\r\nsecret STRAßE"}, 'words.contains("top secret strasse")'),
        (
            {"text": "See https://a.example/x.", "html": '<a href="https://a.example@B.example/y">Go</a>'},
            'size(links) == 2 && "https://a.example/x" in links && link_hosts == ["b.example", "a.example"]',
        ),
    ],
)
def test_a_rule_sees_whole_values_and_words_however_they_are_written(load, fields, when):
    assert load(rule("it", when, "deny")).findings(email(**fields), [])[0].result is True


def test_a_rule_on_words_holds_back_an_email_that_was_not_read_whole(load):
    long = email(text="word " * 250_000 + "secret")
    assert "too long" in load(rule("no", 'words.contains("secret")', "deny")).verdict(long, []).reason
    assert effect(load(rule("yes", "size(links) == 0", "allow")).verdict(long, []))[0] == "review"
    unrelated = rule("no", 'words.contains("secret") && subject == "Other"', "deny")
    assert effect(load(unrelated).verdict(long, []))[0] == "review"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (rule("typo", 'recipients.all(r, r.domian == "x")', "allow"), "rule typo: .*domian"),
        (rule("type", "words > 3", "deny"), "rule type: "),
        (rule("field", 'links.all(l, l.host == "a")', "allow"), "rule field: "),
        (rule("number", "size(flags)", "allow"), "rule number: .*true or false"),
        (rule("syntax", "subject ==", "deny"), "rule syntax: "),
        (rule("verb", "true", "permit"), "'verb'.*effect"),
        (rule("key", "true", "allow", buget=5), "'key'.*Did you mean budget"),
        (rule("twin", "true", "allow") * 2, "two rules are named twin"),
        (rule("flag", '"executables" in flags', "deny"), "rule flag: there is no flag 'executables'"),
        (rule("flag", 'flags.all(f, f in ["bcc", "extern"])', "allow"), "no flag 'extern'"),
        ("", "is empty"),
    ],
)
def test_a_bad_file_names_the_rule(load, text, cause):
    with pytest.raises(Invalid, match=cause):
        load(text)


def test_the_gate_follows_the_example_policy_for_requests_edits_and_whole_approvals():
    program = Attachment(filename="run.exe")
    with LocalGate(policy=(EXAMPLES / "policy.toml").read_text(), config=DOMAINS) as gate:
        allowed, hidden = gate.agent.request(email()), gate.agent.request(email(bcc="x@elsewhere.example"))
        assert (allowed.state, allowed.rule, hidden.state) == (State.APPROVED, "internal-status", State.PENDING)
        assert events(gate.reviewer, allowed.id)[0]["policy"] == allowed.policy != ""
        for denied in (
            gate.agent.request(email(attachments=program)),
            gate.reviewer.approve_action(email(actor="agent", attachments=program)),
            gate.reviewer.approve(hidden.id, hidden.fingerprint, edited=email(attachments=program)),
        ):
            assert (denied.state, denied.rule) == (State.REJECTED, "no-programs") and "Send a link" in denied.reason


def test_one_reviewer_cannot_make_a_quorum_of_two_even_with_two_tokens():
    with LocalGate(policy=rule("two", "true", "review", quorum=2)) as gate:
        same, second = gate.client(gate.add_token("reviewer")), gate.client(gate.add_token("second", "reviewer"))
        grant = approved(gate)
        assert same.approve(grant.id, grant.fingerprint).approvals == ("reviewer",)
        assert denial(gate.adapter, grant) == "PENDING"
        edit = second.approve(grant.id, grant.fingerprint, edited=email())
        assert (edit.state, edit.approvals) == (State.PENDING, ("second",))
        assert same.approve(edit.id, edit.fingerprint).state is State.APPROVED


def test_a_rule_sets_the_undo_window_lifetime_and_a_budget_for_any_hour():
    with ClockedGate(policy=rule("quick", "true", "allow", undo="30s", lifetime="1m", budget=2)) as gate:
        first = gate.agent.request(email())
        assert (denial(gate.adapter, first), first.expire_time - first.create_time) == (
            "TOO_EARLY",
            timedelta(seconds=90),
        )
        gate.clock.advance(30)
        gate.adapter.consume(first.id, first.action)
        gate.clock.advance(3500)
        second, over = gate.agent.request(email()), gate.agent.request(email())
        assert (second.state, over.state) == (State.APPROVED, State.PENDING) and "budget" in over.reason
        capped = gate.reviewer.approve(over.id, over.fingerprint, ttl=3600)
        assert capped.expire_time - capped.not_before == timedelta(minutes=1)
        gate.clock.advance(200)
        assert [gate.agent.request(email()).state for _ in range(2)] == [State.APPROVED, State.PENDING]


def test_two_sidecars_racing_cannot_overspend_a_budget(store_url):
    settings = {"store": store_url, "policy": rule("all", "true", "allow", budget=25)}
    with LocalGate(**settings) as one, LocalGate(**settings) as other, ThreadPoolExecutor(16) as pool:
        states = list(pool.map(lambda gate: gate.agent.request(email()).state, [one, other] * 50))
    assert (states.count(State.APPROVED), states.count(State.PENDING)) == (25, 75)


def test_a_deny_added_after_approval_stops_consume_and_a_bad_file_changes_nothing():
    with LocalGate() as gate:
        stopped, other = approved(gate, email(subject="Secret")), approved(gate)
        for text, said in (
            (rule("late", 'subject == "Secret"', "deny"), "policy reloaded"),
            (rule("late", "nonsense", "deny"), "rule late"),
        ):
            (gate.folder / "policy.toml").write_text(text)
            eventually(lambda said=said: said in gate.log)
            assert denial(gate.adapter, stopped, stopped.action) == denial(gate.adapter, stopped) == "POLICY"
        assert gate.adapter.consume(other.id, other.action).grant_id == other.id


def test_check_test_and_explain(gate, tmp_path):
    examples = (gate.folder / "policy.toml").read_text().split("\n\n", 1)[1].replace("\n# ", "\n").removeprefix("# ")
    (tmp_path / "init.toml").write_text(examples)
    assert "Rules: 4" in cli("policy", "check", tmp_path / "init.toml")
    policy, cases = ("--policy", EXAMPLES / "policy.toml"), EXAMPLES / "policy-cases.toml"
    assert "4 of 4 cases pass" in cli("policy", "test", cases, *policy)
    assert "FAIL a status note goes by itself: expected allow" in cli(
        "policy", "test", cases, "--config", gate.config, status=1
    )
    (tmp_path / "config.toml").write_text(DOMAINS)
    explained = json.loads(
        cli("policy", "explain", EXAMPLES / "hello.eml", *policy, "--config", tmp_path / "config.toml", "--json")
    )
    assert (explained["effect"], explained["rules"]) == (
        "allow",
        {"contracts": False, "internal-status": True, "no-programs": False, "not-too-often": False},
    )


@pytest.mark.parametrize(
    ("fields", "when"),
    [
        ({"shown_cc": "spy@x.example"}, 'reply_to.exists(r, r.domain == "x.example" && r.kind == "shown_cc")'),
        ({"shown_to": "spy@x.example"}, "size(reply_to) > 0"),
        ({"headers": {"X-Ticket-Title": "Bank Details"}}, 'words.contains("bank details")'),
        ({"headers": {"List-Id": "Bank Details <l.acme.example>"}}, 'words.contains("bank details")'),
        ({"headers": {"X-Ticket-Url": "See https://bit.ly/x"}}, '"bit.ly" in link_hosts'),
        ({"headers": {"List-Help": "<https://bit. ly/x>"}}, '"bit.ly" in link_hosts'),
    ],
)
def test_a_rule_sees_people_who_are_only_named_and_the_text_of_headers(load, fields, when):
    policy = load(rule("guard", when, "deny"))
    assert [effect(policy.verdict(action, []))[0] for action in (email(**fields), email())] == ["deny", "review"]
