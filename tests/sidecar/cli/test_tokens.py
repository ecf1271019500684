"""`token add` on a principal that exists: what it changes, what it says, and what it leaves as it was."""

import tomllib

import pytest

from sendlatch.errors import Invalid
from sendlatch_sidecar.cli.tokens import add as add_token
from sendlatch_sidecar.identity.tokens import token_hash

OLD = "sha256:" + "a" * 64
FILE = f"""\
# Who may call.
[[principals]]  # the bot
name = "bot"
roles = "agent"
tokens = ["sha256:{"b" * 64}"]

# Our domains.
[tenants.default]
domains = ["acme.example"]

# Support's lead.
[[principals]]
  name = 'ann'  # since May
  roles = ["reviewer"]
  actors = [
    "support-*",  # her team
    "billing",  # while Bo is away
  ]
  tokens = [
    "{OLD}",  # laptop
  ]

# The end.
"""


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "sendlatch.toml").write_text(FILE)
    return path


@pytest.fixture
def add(path, capsys):
    """Gives the new token's hash, and what else was said."""

    def run(name, **options):
        add_token(name, config=path, **options)
        said = capsys.readouterr()
        return token_hash(said.out.strip()), said.err

    return run


def entry(path, name):
    return next(one for one in tomllib.loads(path.read_text("utf-8-sig"))["principals"] if one["name"] == name)


@pytest.mark.parametrize("options", [{}, {"role": ["reviewer"]}, {"tenant": ["default"]}])
def test_an_option_that_is_left_out_changes_nothing_but_the_tokens(path, add, options):
    new, said = add("ann", **options)
    assert (path.read_text(), said) == (FILE.replace("# laptop\n", f'# laptop\n    "{new}",\n'), "")


def test_narrowing_says_what_becomes_of_old_tokens_and_approvals_and_keeps_the_other_comments(path, add):
    new, said = add("ann", actor=["support-*"])
    assert path.read_text().replace(f'    "{new}",\n', "") == FILE.replace('    "billing",  # while Bo is away\n', "")
    assert said.splitlines() == [
        "Changed ann.",
        "  Before: reviewer for billing, support-*, in default",
        "  Now:    reviewer for support-*, in default",
        "Its earlier token has these rights too, as do its sign-ins.",
        "Its approvals stop counting for any unsent email that it may no longer decide.",
    ]


def test_a_new_role_or_tenant_keeps_the_limit_and_only_a_star_lifts_it(path, add):
    assert "Now:    viewer for billing, support-*, in default" in add("ann", role=["viewer"])[1]
    assert (
        "reviewer for billing, support-*, in default, eu" in add("ann", role=["reviewer"], tenant=["eu", "default"])[1]
    )
    assert "  name = 'ann'  # since May\n  tenants = " in path.read_text()
    with pytest.raises(Invalid, match="Give --actor for the new tenant"):
        add("ann", role=["reviewer"], tenant=["us"])
    said = add("ann", actor=["*"])[1]
    assert "Now:    reviewer for every actor" in said and "3 earlier tokens" in said and "approvals" not in said


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("bot", {"role": ["reviewer"]}, "cannot pass between a program and a person"),
        ("bot", {"role": ["viewer"]}, "cannot pass between"),
        ("ann", {"role": ["agent"]}, "cannot pass between"),
        ("ann", {"role": ["viewer", "reviewer"]}, "no other role"),
        ("ann", {"role": ["boss"]}, "should be 'agent'"),
        ("ann", {"actor": [""]}, "must be a name"),
        ("bot", {"actor": ["*"]}, "an agent is its own actor"),
    ],
)
def test_a_change_that_cannot_hold_is_refused_and_writes_nothing(path, add, name, options, cause):
    with pytest.raises(Invalid, match=cause):
        add(name, **options)
    assert path.read_text() == FILE


def test_an_agent_gains_and_loses_the_adapters_role(path, add):
    assert "Now:    adapter for bot-* and agent" in add("bot", role=["agent", "adapter"], actor=["bot-*"])[1]
    add("bot", role=["agent"])
    assert "actors" not in entry(path, "bot")


def test_a_file_from_windows_stays_one_and_a_new_entry_goes_at_its_end(path, add):
    path.write_bytes(before := FILE.replace("\n", "\r\n").encode("utf-8-sig"))
    add("aud", role=["viewer"])
    assert path.read_bytes().startswith(before) and b"\n" not in path.read_bytes().replace(b"\r\n", b"")
    assert entry(path, "aud")["roles"] == ["viewer"]


@pytest.mark.parametrize(
    "text", ["", "principals = []", f'principals = [{{ name = "ann", roles = "reviewer", tokens = "{OLD}" }}] # ours']
)
def test_principals_may_be_absent_or_written_inline(path, add, text):
    path.write_text(f'{text}\n[times]\napproval = "5m"')
    new = add("ann", role=["viewer"], actor=["a", "b"])[0]
    add("bo", role=["agent"])
    assert entry(path, "ann")["actors"] == ["a", "b"] and new in entry(path, "ann")["tokens"]
    assert entry(path, "bo") and tomllib.loads(path.read_text())["times"] == {"approval": "5m"}


def test_the_advice_for_a_name_with_two_entries_takes_no_tenant_away(path, add):
    add("bo", role=["reviewer"], tenant=["eu", "uk"])
    add("bo", role=["reviewer"], tenant=["us"])
    with pytest.raises(Invalid, match="`--tenant eu --tenant uk` or `--tenant us`"):
        add("bo")
    assert add("bo", tenant=["eu", "uk"])[1] == ""
