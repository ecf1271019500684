import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from sendlatch import Attachment
from sendlatch_sidecar.config import loading
from tests.support import ROOT, approved, cli, email, environment

HELLO = ROOT / "docs/examples/hello.eml"
NASTY = "\x1b[2J\x1b]0;title\x07\x9b1A\rTo  boss@acme.example\x08\u202e"


@pytest.mark.slow
@pytest.mark.unforked
def test_the_demo_shows_the_four_steps():
    steps = re.split(r"\n\d\. ", cli("demo"))[1:]
    assert "received it for rival@elsewhere.example" in steps[0]
    assert "CHANGED" in steps[1] and "Changed: to" in steps[1] and "has 0" in steps[1]
    assert "SENT" in steps[2] and 'has 1: "Week 1" for team@acme.example' in steps[2]
    assert "USED" in steps[3] and "has 1" in steps[3]


def test_init_keeps_only_hashes_and_never_overwrites(tmp_path):
    folder = tmp_path / ("deep" * 30)
    made = json.loads(cli("init", folder, "--json"))
    assert list(made) == ["config", "target", "tokens"] and list(made["tokens"]) == ["agent", "adapter", "reviewer"]
    stored = "".join(path.read_text() for path in folder.iterdir())
    assert not [token for token in made["tokens"].values() if token in stored]
    assert loading.load(folder / "sendlatch.toml").listen == made["target"]
    assert "exists already" in cli("init", folder, status=1)


def test_token_add_keeps_comments_loses_no_racing_token_and_writes_nothing_invalid(gate):
    with ThreadPoolExecutor() as pool:
        tokens = list(pool.map(lambda n: gate.add_token(f"racer{n}", "agent"), range(4)))
    assert [gate.client(token).request(email()).actor for token in tokens] == [f"racer{n}" for n in range(4)]
    before = gate.config.read_text()
    for arguments, cause in [
        (("x", "--role", "agent", "--role", "reviewer"), "no other role"),
        (("x", "--role", "boss"), "'agent', 'reviewer', 'viewer' or 'adapter'"),
        (("agent", "--role", "reviewer"), "exists with other roles"),
        (("x",), "--role"),
    ]:
        assert cause in cli("token", "add", *arguments, "--config", gate.config, status=1)
    assert gate.config.read_text() == before and "# docs/configuration.md" in before


def test_request_list_show_approve_and_send(gate, smtp):
    asked = json.loads(cli("request", HELLO, "--send", "--task", "cli", "--json", gate=gate, role="agent"))
    assert [
        grant["id"] for grant in json.loads(cli("list", "--state", "pending", "--task", "cli", "--json", gate=gate))
    ] == [asked["id"]]
    shown = cli("show", asked["id"], gate=gate)
    assert "All green." in shown and "team@acme.example" in shown and asked["fingerprint"] in shown
    assert "--fingerprint" in cli("approve", asked["id"], gate=gate, status=1)
    assert "APPROVED" in cli("approve", asked["id"], "--fingerprint", asked["fingerprint"], "--ttl", "10m", gate=gate)
    again = cli("request", HELLO, "--send", "--task", "cli", "--wait", 20, gate=gate, role="agent")
    assert "requested before" in again and "SENT" in again and len(smtp.received) == 1
    again = cli("request", HELLO, "--send", "--task", "cli", "--wait", 20, "--json", gate=gate, role="agent")
    assert json.loads(again)["duplicate"]


@pytest.mark.slow
@pytest.mark.unforked
def test_names_and_subjects_need_not_be_ascii_even_in_an_ascii_terminal(gate):
    token = gate.add_token("José", "agent", tenants=["Büro"])
    gate.client(token).request(email(subject="Grüße"))
    assert "Jos\\xe9" in cli(
        "token", "list", "--config", gate.config, env=environment(gate, token) | {"PYTHONIOENCODING": "ascii"}
    )
    assert "Grüße" in cli("list", gate=gate, role=token)


def test_reject_revoke_and_resolve(gate):
    pending, ready, doubtful = gate.agent.request(email()), approved(gate), approved(gate)
    gate.adapter.report(gate.adapter.consume(doubtful.id, doubtful.action), "uncertain")
    assert json.loads(cli("reject", pending.id, "--reason", "No", "--json", gate=gate))["reason"] == "No"
    assert json.loads(cli("revoke", "--task", ready.task, "--json", gate=gate)) == {"revoked": 1, "too_late": []}
    assert doubtful.id in cli("list", "--state", "uncertain", gate=gate)
    assert "perhaps too late" in cli("revoke", doubtful.id, gate=gate)
    offered = cli("review", "--task", doubtful.task, gate=gate, input="s\n")
    assert "it arrived" in offered and "mail it again" not in offered
    assert "SENT" in cli("resolve", doubtful.id, "arrived", gate=gate)
    assert "Too late" in cli("revoke", doubtful.id, gate=gate, status=1)


@pytest.mark.parametrize(
    ("arguments", "role", "cause"),
    [
        (("list",), "wrong", "does not know this token"),
        (("show", "nope"), "reviewer", "no grant 'nope'"),
        (("request", HELLO, "--task", "unseen", "--wait", "0.1s"), "agent", "PENDING"),
        (("review",), "agent", "needs the role reviewer"),
        (("revoke",), "reviewer", "Name either"),
        (("list", "--state", "waiting"), "reviewer", "pending, approved"),
        (("request", "missing.eml"), "agent", "missing.eml"),
        (("request", HELLO), "reviewer", "needs the role agent"),
        (("login-link",), "reviewer", "--web"),
        (("serve", "--config", "missing.toml"), "reviewer", "Cannot read missing.toml"),
    ],
)
def test_a_mistake_gets_one_clear_error(gate, arguments, role, cause):
    assert cause in cli(*arguments, gate=gate, role=role, status=1)


@pytest.mark.parametrize(
    ("asked", "command"),
    [
        ("help", ""),
        ("help help", ""),
        ("help list", "list"),
        ("token help", "token"),
        ("token help add", "token add"),
        ("help token add", "token add"),
        ("help reject GRANT --reason", "reject"),
    ],
)
def test_help_before_a_command_shows_its_help_and_runs_nothing(asked, command):
    assert cli(*asked.split()) == cli(*command.split(), "--help")


@pytest.mark.parametrize(
    "asked", ["--json list", "--config=sendlatch.toml serve", "token --config sendlatch.toml list"]
)
def test_an_option_before_the_command_is_told_where_it_goes(asked):
    assert "Options go after the command" in cli(*asked.split(), status=2)


def test_an_emails_text_cannot_drive_the_terminal(gate):
    file = Attachment(filename="a\u202etxt.exe")
    action = email(
        subject="a\u202eb", text=NASTY, html=f'<p hidden>secret</p><a href="x{NASTY}">{NASTY}</a>', attachments=file
    )
    grant = gate.agent.request(action, note=NASTY)
    reviewed = cli("review", "--task", grant.task, gate=gate, input="h\ns\n")
    gate.reviewer.reject(grant.id, NASTY)
    others = [
        ("show", grant.id),
        ("show", grant.id, "--json"),
        ("list",),
        ("audit", "list"),
        ("audit", "list", "--json"),
    ]
    for output in (reviewed, *(cli(*command, gate=gate) for command in others)):
        assert not re.search("[\0-\x08\x0b-\x1f\x7f-\x9f\u202e]", output)
    assert "[U+001B][2J" in reviewed and "Preview line secret" in reviewed
    assert not re.search(r"(?m)^To +boss", reviewed)


def test_review_approves_rejects_edits_and_resolves(gate):
    agent = gate.client(gate.add_token("desk", "agent", "adapter", tenants=["desk"]))
    reviewer = gate.add_token("desk-reviewer", "reviewer", tenants=["desk"])
    grants = [agent.request(email(text="One\r\nTwo")) for _ in range(4)]
    gate.client(reviewer).approve(grants[3].id, grants[3].fingerprint)
    agent.report(agent.consume(grants[3].id, grants[3].action), "uncertain")
    editor = {"VISUAL": """sh -c 'echo "Week 2" > "$0"'"""}
    cli("review", env=environment(gate, reviewer) | editor, input="a\nr\nToo long\ne\nsubject\nto\nsubjct\n\na\ni\n")
    after = [agent.wait(grant.id, 0) for grant in grants]
    assert [grant.state.name for grant in after] == ["APPROVED", "REJECTED", "APPROVED", "SENT"]
    assert (after[1].reason, after[2].action.subject, after[2].action.text) == ("Too long", "Week 2", "One\r\nTwo")
