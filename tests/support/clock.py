"""The real sidecar in a thread, over a real store whose clock a test sets."""

import asyncio
import tempfile
import threading
import time
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from unittest.mock import patch

from sendlatch import Client
from sendlatch_sidecar.app import running
from sendlatch_sidecar.cli.setup import initialise
from sendlatch_sidecar.config import loading
from sendlatch_sidecar.policy import Policy
from sendlatch_sidecar.runtime import committer
from sendlatch_sidecar.runtime.clock import ClockWatch, ticks
from sendlatch_sidecar.store import open_store


class Wrapped:
    """A store that is another, but for what a subclass changes."""

    def __init__(self, store):
        self.store = store

    def __getattr__(self, name):
        return getattr(self.store, name)


class Clock(Wrapped):
    def __init__(self, store):
        super().__init__(store)
        # With how much `advance` has added, in one value so that no reading has half of a change.
        self._time_and_passed = time.time_ns() // 10**9 * 10**6, 0
        self._last_read = threading.local()
        #: Microseconds by which the clock is wrong.
        self.skew = 0

    @property
    def word_index(self):
        return self.store.word_index

    @property
    def time(self):
        return self._time_and_passed[0]

    def now(self):
        now, self._last_read.passed = self._time_and_passed
        return now + self.skew

    def advance(self, seconds):
        """Forwards, this is time passing. A change of `skew`, or a step back, is a jump."""
        (now, passed), span = self._time_and_passed, round(seconds * 1e6)
        self._time_and_passed = now + span, passed + max(span, 0)

    def watch(self):
        """One whose monotonic clock keeps up with `advance`."""
        watch = ClockWatch()
        watch._ticks = lambda: ticks() + vars(self._last_read).pop("passed", self._time_and_passed[1])
        return watch

    @contextmanager
    def transaction(self, tenants):
        with self.store.transaction(tenants) as txn:
            txn.now = self.now()
            yield txn


class ClockedGate:
    def __init__(self, store=None, policy=None, extra=""):
        self._stack = ExitStack()
        folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory()))
        made = initialise(folder)
        self.config, self.tokens, self.target = Path(made["config"]), made["tokens"], made["target"]
        self.config.write_text(self.config.read_text() + extra)
        if policy:
            (folder / "policy.toml").write_text(policy)
        self._followed = loading.follow(self.config, store=store)
        self.clock = Clock(self._stack.enter_context(closing(open_store(self._followed.current.store))))
        self.agent, self.adapter, self.reviewer = (
            self.client(self.tokens[r]) for r in ("agent", "adapter", "reviewer")
        )

    def client(self, token):
        return self._stack.enter_context(Client(self.target, token))

    def __enter__(self):
        started, self._stop = Future(), threading.Event()

        async def serve():
            async with running(self._followed, Policy.follow(self._followed.current.policy), self.clock):
                started.set_result(None)
                await asyncio.to_thread(self._stop.wait)

        self._thread = threading.Thread(target=asyncio.run, args=[serve()], daemon=True)
        with patch.object(committer, "ClockWatch", self.clock.watch):
            self._thread.start()
            started.result(30)
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
        self._stack.close()
