"""A real gate and a real SMTP server for your tests. They need the `sidecar` extra.

In pytest, put `pytest_plugins = ["sendlatch.pytest_plugin"]` in conftest.py, or use these as context managers.
"""

import email.policy
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from email.message import EmailMessage
from pathlib import Path
from tempfile import TemporaryFile, mkdtemp
from typing import Any, NamedTuple, Self

from sendlatch._wire.client import Client
from sendlatch.errors import SendlatchError, missing_extra

_COMMAND = (sys.executable, "-m", "sendlatch_sidecar")
_START_SECONDS = 30


class LocalGate:
    """A sidecar in its own process and temporary folder, with a client for each role."""

    #: The program and its first arguments.
    command: Sequence[str] = _COMMAND
    _launch: Callable[..., subprocess.Popen[bytes]] = subprocess.Popen

    def __init__(
        self,
        *,
        mail: str | None = None,
        store: str | None = None,
        policy: str | None = None,
        web: bool = False,
        config: str = "",
        env: Mapping[str, str] | None = None,
    ) -> None:
        """`mail` and `store` are URLs, `policy` is the text of a policy, and `config` is TOML tables to add."""
        self.folder = Path(mkdtemp(prefix="sendlatch-"))
        made = json.loads(self._run("init", str(self.folder), "--json"))
        self.config = Path(made["config"])
        self.target: str = made["target"]
        self.tokens: dict[str, str] = made["tokens"]
        self.config.write_text(f"{self.config.read_text()}\n{config}\n")
        if policy is not None:
            (self.folder / "policy.toml").write_text(policy)
        self.url = f"http://127.0.0.1:{free_port()}" if web else ""
        flags = {"--mail": mail, "--store": store, "--web": self.url.removeprefix("http://")}
        #: Further arguments for `sendlatch serve`.
        self.arguments = [word for flag, value in flags.items() if value for word in (flag, value)]
        self.env = dict(env or {})
        self.process: subprocess.Popen[bytes] | None = None
        self._clients: list[Client] = []
        self.agent, self.adapter, self.reviewer = (
            self.client(self.tokens[role]) for role in ("agent", "adapter", "reviewer")
        )

    def start(self) -> None:
        log = self.folder / "sidecar.log"
        with Path(os.devnull).open() as nothing, log.open("ab") as file:
            since = file.tell()
            command = [*self.command, "serve", "--config", str(self.config), *self.arguments]
            self.process = self._launch(command, stdin=nothing, stdout=file, stderr=file, env=os.environ | self.env)
        give_up = time.monotonic() + _START_SECONDS
        with log.open("rb") as file:
            said = b""
            file.seek(since)
            while b"sendlatch is serving" not in (said := said + file.read()):
                if self.process.poll() is not None or time.monotonic() > give_up:
                    self.stop(signal.SIGKILL)
                    raise SendlatchError(f"The sidecar did not start:\n{(said + file.read()).decode()}")
                time.sleep(0.01)

    def stop(self, how: int = signal.SIGTERM) -> None:
        """The store stays, so `start` carries on from it."""
        if self.process:
            self.process.send_signal(how)
            self.process.wait()

    def client(self, token: str, **options: Any) -> Client:
        self._clients.append(Client(self.target, token, **options))
        return self._clients[-1]

    def add_token(self, name: str, *roles: str, tenants: Sequence[str] = (), actors: Sequence[str] = ()) -> str:
        flags = [
            f"--{flag}={value}"
            for flag, values in (("role", roles), ("tenant", tenants), ("actor", actors))
            for value in values
        ]
        return self._run("token", "add", name, "--config", str(self.config), *flags).strip()

    def _run(self, *arguments: str) -> str:
        with Path(os.devnull).open() as nothing, TemporaryFile("w+") as output, TemporaryFile("w+") as errors:
            failed = self._launch([*_COMMAND, *arguments], stdin=nothing, stdout=output, stderr=errors).wait()
            output.seek(0)
            errors.seek(0)
            if failed:
                raise SendlatchError(errors.read().removeprefix("error: ").strip())
            return output.read()

    @property
    def log(self) -> str:
        return (self.folder / "sidecar.log").read_text()

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for client in self._clients:
            client.close()
        self.stop()
        shutil.rmtree(self.folder)


class Received(NamedTuple):
    sender: str
    recipients: list[str]
    data: bytes

    @property
    def message(self) -> EmailMessage:
        return email.message_from_bytes(self.data, policy=email.policy.default)


class LocalSmtp:
    """An SMTP server on loopback that keeps what it receives. `options` are for aiosmtpd's Controller."""

    def __init__(self, **options: Any) -> None:
        self.received: list[Received] = []
        self.port = free_port()
        self.url = f"smtp://127.0.0.1:{self.port}"
        self._options: dict[str, Any] = {"data_size_limit": 0, "server_hostname": "localhost"} | options
        self._controller: Any = None

    async def handle_DATA(self, server: Any, session: Any, envelope: Any) -> str:
        self.received.append(Received(envelope.mail_from, list(envelope.rcpt_tos), envelope.original_content))
        return f"250 2.0.0 Queued as {len(self.received)}"

    def start(self) -> None:
        try:
            from aiosmtpd.controller import Controller
        except ImportError as error:
            raise missing_extra("sidecar", error) from None
        self._controller = Controller(self, "127.0.0.1", self.port, **self._options)
        self._controller.start()

    def stop(self) -> None:
        if self._controller:
            self._controller.stop()
        self._controller = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def free_port() -> int:
    """A port that the system gives to nobody else for a while, though a server with SO_REUSEADDR can listen on it."""
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()):
        server.accept()[0].close()  # The side that closes first is held in TIME_WAIT.
        return int(server.getsockname()[1])
