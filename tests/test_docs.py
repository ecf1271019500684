"""The docs' examples run, and their links and commands exist."""

import re
import subprocess
import sys

import pytest

from sendlatch.testing import LocalGate
from sendlatch_sidecar.config import loading
from tests.support import ROOT, cli, environment, eventually, program

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / page).read_text())


def test_the_readmes_example_sends_an_email(gate, smtp):
    command = [sys.executable, "-c", blocks("README.md", "python")[0]]
    with subprocess.Popen(command, env=environment(gate, "agent"), stdout=subprocess.PIPE, text=True) as process:
        (grant,) = eventually(lambda: gate.reviewer.list(states=["pending"]))
        gate.reviewer.approve(grant.id, grant.fingerprint)
        assert process.communicate(timeout=60)[0].startswith("SENT")
    assert len(smtp.received) == 1


@pytest.mark.slow
@pytest.mark.parametrize("page", ["docs/python.md", "docs/extending.md"])
def test_a_pages_python_examples_run(page, tmp_path):
    subprocess.run([sys.executable, "-c", "\n".join(blocks(page, "python"))], check=True, cwd=tmp_path)


@pytest.mark.slow
def test_the_grpcurl_walk_through_works_by_reflection():
    folder = program("grpcurl").rpartition("/")[0]
    with LocalGate() as gate:
        env = environment(gate, "agent") | {role.upper(): token for role, token in gate.tokens.items()}
        env["PATH"] = f"{folder}:{env['PATH']}"
        script = blocks("docs/other-languages.md", "bash")[0]
        said = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", script], env=env, check=True, stdout=subprocess.PIPE, text=True
        ).stdout
    assert re.search(r"(?s)sendlatch.v1.GateService.*STATE_APPROVED.*STATE_SENT.*DENIAL_REASON_USED", said)


def test_the_configuration_example_loads(tmp_path):
    (tmp_path / "c.toml").write_text(blocks("docs/configuration.md", "toml")[0])
    assert loading.load(tmp_path / "c.toml").tenant("default").mailboxes.choose("bot@acme.example", "agent").url


def anchors(page):
    text = re.sub(r"(?s)```.*?```", "", page.read_text())
    headings = [re.sub(r"[^\w -]", "", heading).lower() for heading in re.findall(r"(?m)^#+ (.*)", text)]
    return {heading.replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:|mailto:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    listed = re.findall(r"docs/([\w-]+\.md)", (ROOT / "README.md").read_text().partition("## Docs")[2])
    assert sorted(listed) == sorted(page.name for page in (ROOT / "docs").glob("*.md"))


def test_the_command_reference_matches_help():
    def listed(*group):
        return re.findall(r"(?m)^  ([a-z-]+) ", cli(*group, "--help").partition("Commands:")[2])

    groups = ("token", "mail", "policy", "suppress", "audit", "store")
    real = {f"{name} {sub}".strip() for name in listed() for sub in (listed(name) if name in groups else [""])}
    assert set(re.findall(r"(?m)^\| `([a-z-]+(?: [a-z-]+)?)", (ROOT / "docs/commands.md").read_text())) == real


def test_the_version_is_that_of_the_changelog_and_the_images():
    """pip and Kubernetes replace nothing that has the same version."""
    version = cli("--version").split()[1]
    assert version != "0.1.0" and f"## {version}" in (ROOT / "CHANGELOG.md").read_text()
    assert all(f"newTag: {version} " in one.read_text() for one in ROOT.glob("deploy/kubernetes/*/kustomization.yaml"))
