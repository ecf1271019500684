"""What one step costs, in CPU time, which a busy machine changes far less than the time on the clock."""

import multiprocessing
import os
import resource
import time
from contextlib import ExitStack, suppress
from typing import NamedTuple

from sendlatch import Client, Denied
from tests.bench.probes import signed_in
from tests.support import approved, cli, email

# The bystander calls only when the sidecar has worked this long since its last call, so it adds little to the cost.
_PROBE_SECONDS = 0.015


class Cost(NamedTuple):
    wall: float
    sidecar: float
    caller: float
    held: float


def _cpu_seconds(pid):
    """Linux's clock for another process, as clock_getcpuclockid gives it."""
    return time.clock_gettime(~pid << 3 | 2)


def _own_cpu_seconds():
    commands = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.thread_time() + commands.ru_utime + commands.ru_stime


def _stand_by(target, token, grant_id, fingerprint, pid, pipe):
    """In a process of its own, so that it never waits for the caller. Only its first Consume is not denied."""
    with Client(target, token) as adapter:
        adapter.report(adapter.consume(grant_id, fingerprint), "accepted")
        held, last = 0, 0
        while True:
            if pipe.poll(0.002):
                pipe.recv()
                pipe.send(held)
                held = 0
            elif (before := _cpu_seconds(pid)) - last > _PROBE_SECONDS:
                with suppress(Denied):
                    adapter.consume(grant_id, fingerprint)
                last = _cpu_seconds(pid)
                held = max(held, last - before)


class Meter(ExitStack):
    """Runs steps against one sidecar, and keeps their costs until they are taken."""

    def __init__(self, gate):
        super().__init__()
        self.gate, self._costs = gate, {}
        self.http = self.enter_context(signed_in(gate))
        grant = approved(gate, email(to=f"{os.urandom(5).hex()}@acme.example"))
        self._pipe, theirs = multiprocessing.Pipe()
        arguments = gate.target, gate.tokens["adapter"], grant.id, grant.fingerprint, gate.process.pid, theirs
        bystander = multiprocessing.get_context("spawn").Process(target=_stand_by, args=arguments)
        bystander.start()
        self.callback(bystander.join)
        self.callback(bystander.kill)

    def _held(self):
        """Since it was last asked."""
        self._pipe.send(None)
        return self._pipe.recv()

    def __call__(self, name, step, *arguments, **options):
        def clocks():
            return time.perf_counter(), _cpu_seconds(self.gate.process.pid), _own_cpu_seconds()

        self._held()
        before = clocks()
        result = step(*arguments, **options)
        spent = [now - then for now, then in zip(clocks(), before, strict=True)]
        self._costs[name] = Cost(*(seconds * 1000 for seconds in (*spent, self._held())))
        return result

    def page(self, name, address, http=None):
        return self(f"page: {name}", (http or self.http).get, address).raise_for_status()

    def command(self, name, *arguments, **options):
        return self(f"sendlatch {name}", cli, *arguments, gate=self.gate, **options)

    def take(self):
        costs, self._costs = self._costs, {}
        return costs

    def at_both_sizes(self, usual, steps, *arguments):
        found = {}
        for size in (usual, usual * 10):
            steps(self, size, *arguments)
            found[size] = self.take()
        return found
