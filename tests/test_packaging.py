"""Installed outside the checkout."""

import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, environment, need

UV = ROOT / ".tools/uv/bin/uv"


def run(*command, status=0, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def install(folder, *requirements):
    run(UV, "venv", "-q", "--python", sys.executable, folder / "venv")
    run(UV, "pip", "install", "-q", "--python", folder / "venv", *requirements, cwd=folder)
    return folder / "venv/bin"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    need(UV.exists(), "uv, which `make test` installs")
    folder = tmp_path_factory.mktemp("dist")
    run(UV, "build", "-q", "-o", folder, ROOT)
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs(wheel, tmp_path, source):
    need(source == "wheel" or (shutil.which("git") and (ROOT / ".git").exists()), "a git checkout")
    url = wheel.as_uri() if source == "wheel" else f"git+{ROOT.as_uri()}"
    scripts = install(tmp_path, f"sendlatch[sidecar] @ {url}")
    assert "Denied. USED" in run(scripts / "sendlatch", "demo", cwd=tmp_path)
    run(scripts / "sendlatch", "init", ".", cwd=tmp_path)
    assert "'postgres' extra" in run(scripts / "sendlatch", "serve", "--store", "postgresql://", cwd=tmp_path, status=1)
    run(
        scripts / "python",
        "-c",
        "from sendlatch_sidecar.frontends.web.rendering import _environment as e; e.get_template('grant.html')",
        cwd=tmp_path,
    )


SEND = """
import sys
from sendlatch import *
from sendlatch.adapter import EmailAdapter
client, action = Client(), compose(sender="a@acme.example", to="b@bücher.example", task=sys.executable[-200:])
grant = client.request(action)
Client(token=sys.argv[1]).approve(grant.id, grant.fingerprint, ttl=60)
assert client.wait(grant.id).expire_time > grant.create_time
print(EmailAdapter(Client(token=sys.argv[2]), sys.argv[3]).send(grant.id, action).state)
action.MergeFromString(b"\\x9a\\x06\\x01x")
try:
    fingerprint(action)
except SendlatchError as error:
    print(error.reason)
"""


@pytest.mark.parametrize("versions", ["oldest", "newest"])
def test_the_base_install_is_thin_and_works_on_the_oldest_and_newest_protobuf(wheel, gate, smtp, tmp_path, versions):
    floor = ["protobuf==4.25.*", "idna==3.7", *["grpcio==1.62.*"] * (sys.version_info < (3, 13))]
    scripts = install(tmp_path, wheel, *floor * (versions == "oldest"))
    installed = {
        line.split()[0].partition("==")[0]
        for line in run(UV, "pip", "freeze", "-q", "--python", scripts.parent).splitlines()
    }
    assert installed - {"typing-extensions"} == {"sendlatch", "grpcio", "protobuf", "idna"}
    said = run(
        scripts / "python",
        "-c",
        SEND,
        gate.tokens["reviewer"],
        gate.tokens["adapter"],
        smtp.url,
        env=environment(gate, "agent"),
        cwd=tmp_path,
    )
    assert said.split() == ["State.SENT", "ErrorReason.SCHEMA"]
    assert "'sidecar' extra" in run(scripts / "sendlatch", "demo", status=1)
    assert "'mcp' extra" in run(scripts / "sendlatch-mcp", "--sender", "a@b.example", status=1)
