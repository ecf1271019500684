"""Stops a sidecar's process where it is, as a paused machine would."""

import signal
import sqlite3
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from tests.support import eventually, need


def freeze(gate, shared_file=None):
    """Returns once it has stopped. Name a SQLite store that others must go on using, or it may stop with its lock."""
    threads = Path(f"/proc/{gate.process.pid}/task")
    need(threads.exists(), "Linux")
    with ExitStack() as stack:
        if shared_file:
            stack.enter_context(closing(sqlite3.connect(shared_file, timeout=30))).execute("BEGIN IMMEDIATE")
        gate.process.send_signal(signal.SIGSTOP)
        eventually(lambda: all(map(_has_stopped, threads.iterdir())))


def thaw(gate):
    gate.process.send_signal(signal.SIGCONT)


def _has_stopped(thread):
    with suppress(FileNotFoundError, ProcessLookupError):
        return "State:\tT" in (thread / "status").read_text()
    return True
