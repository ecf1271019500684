"""The servers that are measured, each durable and on loopback, and the load generator that drives them."""

import compileall
import io
import json
import shutil
import subprocess
import sys
import tarfile
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import httpx

from sendlatch.testing import LocalGate, free_port
from tests.support import ROOT, eventually

RELEASE = "823ca77"
HERE = Path(__file__).parent
# The benchmark is one actor that does in minutes what the limits allow in hours.
ROOMY = '[limits]\npending = 1000000\nstored_bytes_per_hour = "100GiB"\n'


class Missing(Exception):
    """A program that is not installed."""


class Server(NamedTuple):
    target: str
    pid: int
    tokens: str = ""


def installed(name):
    if not (path := shutil.which(name)):
        raise Missing(name)
    return path


class Generator:
    def __init__(self, folder):
        self._program = folder / "load"
        subprocess.run([installed("go"), "build", "-o", self._program, "."], cwd=HERE / "load", check=True)

    def __call__(self, mode, server, callers, calls, each=1):
        with self.prepared(mode, server, callers, calls, each) as take_turn:
            return take_turn()

    @contextmanager
    def prepared(self, mode, server, callers, calls, each=1, turns=1):
        """Gives a function that times `calls`, and may be called `turns` times."""
        flags = {"mode": mode, "callers": callers, "calls": calls, "each": each, "turns": turns, **server._asdict()}
        command = [self._program, *(f"-{name}={value}" for name, value in flags.items())]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

            def answer():
                if not (line := process.stdout.readline()):
                    raise subprocess.CalledProcessError(process.wait(), f"load -mode={mode}")
                return line

            def take_turn():
                print(file=process.stdin, flush=True)
                return json.loads(answer())

            try:
                answer()
                yield take_turn
            finally:
                process.kill()


def released_source(folder):
    """The variables with which a sidecar runs the release's code, taken from this repository's history."""
    archive = subprocess.run([installed("git"), "archive", RELEASE, "client", "sidecar"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        raise Missing(f"commit {RELEASE}")
    folder = Path(folder) / RELEASE
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    compileall.compile_dir(folder, quiet=1)
    return {"PYTHONPATH": f"{folder}/client:{folder}/sidecar"}


def sidecar(config="", **options):
    return LocalGate(config=ROOMY + config, **options)


def of(gate):
    return Server(
        gate.target, gate.process.pid, ",".join(gate.tokens[role] for role in ("agent", "adapter", "reviewer"))
    )


@contextmanager
def _process(*command):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield process.pid
        finally:
            process.kill()


def _answers(url):
    with suppress(httpx.HTTPError):
        return httpx.get(url, trust_env=False)


@contextmanager
def echo(folder):
    with _process(sys.executable, HERE / "echo.py", f"unix:{folder}/echo") as pid:
        eventually((folder / "echo").exists)
        yield Server(f"unix:{folder}/echo", pid)


@contextmanager
def vault(folder):
    address, data = f"127.0.0.1:{free_port()}", folder / "vault"
    data.mkdir()
    settings = {
        "storage": {"raft": {"path": str(data), "node_id": "one", "performance_multiplier": 1}},
        "listener": [
            {"tcp": {"address": address, "tls_disable": True, "cluster_address": f"127.0.0.1:{(peer := free_port())}"}}
        ],
        "api_addr": f"http://{address}",
        "cluster_addr": f"https://127.0.0.1:{peer}",
        "disable_mlock": True,
    }
    (folder / "vault.json").write_text(json.dumps(settings))
    with _process(installed("vault"), "server", f"-config={folder}/vault.json") as pid:
        api = f"http://{address}/v1/sys"
        eventually(lambda: _answers(f"{api}/health"))
        made = httpx.put(
            f"{api}/init", json={"secret_shares": 1, "secret_threshold": 1}, timeout=60, trust_env=False
        ).json()
        httpx.put(f"{api}/unseal", json={"key": made["keys"][0]}, timeout=60, trust_env=False).raise_for_status()
        eventually(lambda: _answers(f"{api}/health").status_code == 200)
        yield Server(address, pid, made["root_token"])


@contextmanager
def etcd(folder):
    client, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    urls = {"listen-client": client, "advertise-client": client, "listen-peer": peer, "initial-advertise-peer": peer}
    flags = [f"--{name}-urls={url}" for name, url in urls.items()]
    with _process(installed("etcd"), f"--data-dir={folder}/etcd", f"--initial-cluster=default={peer}", *flags) as pid:
        eventually(lambda: (answer := _answers(f"{client}/health")) and answer.is_success)
        yield Server(client.removeprefix("http://"), pid)
