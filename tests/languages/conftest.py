"""Each client, built once. A fixture gives the commands that run its programs."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, program


@pytest.fixture(scope="session")
def python():
    return {"driver": [sys.executable, Path(__file__).with_name("driver.py")]}


@pytest.fixture(scope="session")
def go(tmp_path_factory):
    built = tmp_path_factory.mktemp("go")
    subprocess.run([program("go"), "build", "-o", built, "./..."], cwd=ROOT / "client/go", check=True)
    return {"adapter": [built / "example"], "agent": [built / "agent"], "driver": [built / "driver"]}


@pytest.fixture(scope="session")
def typescript():
    program("npm")
    folder = ROOT / "client/typescript"
    subprocess.run(["make", "-s", "client/typescript/node_modules/.package-lock.json"], cwd=ROOT, check=True)
    subprocess.run(["npm", "run", "-s", "build"], cwd=folder, check=True)
    scripts = {"adapter": "example/adapter.js", "agent": "example/agent.js", "driver": "test/driver.js"}
    return {name: ["node", folder / "dist" / script] for name, script in scripts.items()}


@pytest.fixture(scope="session")
def java():
    folder = ROOT / "client/java"
    subprocess.run([program("mvn"), "-q", "-B", "compile"], cwd=folder, check=True)
    return {"agent": [program("java"), "-cp", f"{folder}/target/classes:{folder}/target/dependency/*", "example.Agent"]}
