"""Runs `sendlatch` in a process of its own, forked from one that has imported it already.

Importing takes most of a short command's time. Signals, exit codes, streams and the environment are all real.
"""

import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from functools import cache
from importlib.util import find_spec
from multiprocessing import forkserver
from multiprocessing.connection import Connection, wait
from pathlib import Path
from unittest.mock import patch

COMMAND = [sys.executable, "-m", "sendlatch_sidecar"]
#: Whether the running test's commands are forked. `tests.support.tiers` sets it.
enabled = False
# Starting a process polls all the others, and only one thread can read each one's exit code.
_POLLING = threading.Lock()


def _modules(package):
    folder = Path(find_spec(package).origin).parent
    paths = (path.relative_to(folder.parent).with_suffix("") for path in sorted(folder.rglob("*.py")))
    return [".".join(path.parts).removesuffix(".__init__") for path in paths]


@cache
def context():
    """A `multiprocessing` context whose processes start with the sidecar imported."""
    forkserver.set_forkserver_preload([__name__, *_modules("sendlatch_sidecar")])
    # The command sets this itself, but gRPC reads it when imported.
    with patch.dict(os.environ, GRPC_VERBOSITY="NONE"):
        forkserver.ensure_running()
    return multiprocessing.get_context("forkserver")


def launch(command, **options):
    """Like `subprocess.Popen`, whose three streams must be open files."""
    if enabled and command[: len(COMMAND)] == COMMAND:
        return Forked(command[len(COMMAND) :], **options)
    return subprocess.Popen(command, **options)


class Forked:
    def __init__(self, arguments, *, stdin, stdout, stderr, env=None, cwd="."):
        self.args = arguments
        streams = [Connection(os.dup(file.fileno())) for file in (stdin, stdout, stderr)]
        env = dict(os.environ if env is None else env)
        with _POLLING:
            self._process = context().Process(target=_main, args=(arguments, streams, env, cwd), daemon=True)
            self._process.start()
        for stream in streams:
            stream.close()
        self.pid = self._process.pid

    def poll(self):
        with _POLLING:
            return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        if not wait([self._process.sentinel], timeout):
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _main(arguments, streams, env, cwd):
    gc.freeze()  # Or the collector would copy every page of the parent's.
    for number, stream in enumerate(streams):
        os.dup2(stream.fileno(), number)
        stream.close()
    sys.stdin = os.fdopen(0, closefd=False)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    os.chdir(cwd)
    sys.argv = ["sendlatch", *arguments]

    from sendlatch_sidecar.__main__ import main

    main()
