"""Today's code beside the release's. Each measurement starts a sidecar of each, and they take turns."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial

from tests.bench import lives, probes
from tests.bench.servers import of, sidecar
from tests.bench.turns import in_turns

#: By the generator's mode, callers, calls in a turn, items in a call, and turns.
LOADS = {
    "request64": ("request", 64, 1000, 1, 6),
    "consume64": ("consume", 64, 800, 1, 24),
    "consume1": ("consume", 1, 150, 1, 20),
    "batch": ("consume", 8, 48, 32, 24),
}


def measurements(bench):
    for name, load in LOADS.items() if bench.load else ():
        yield f"beside_{name}", partial(_under_load, bench, *load)
    yield "beside_life", partial(_each, bench, 6, partial(lives.with_async_client, count=400))
    yield "beside_bodies", partial(_each, bench, 6, partial(probes.bodies, emails=10))
    yield "beside_restart", partial(_restart, bench)
    yield "beside_mb25", partial(in_turns, 6, _with_each(partial(probes.attachment, 25), bench.builds))
    yield "beside_used", partial(in_turns, 2, _with_each(probes.used, bench.builds))
    yield "beside_idle", partial(_idle, bench)
    yield "beside_wake", partial(_wake, bench)


def _with_each(measure, arguments):
    return {build: partial(measure, argument) for build, argument in arguments.items()}


@contextmanager
def _sidecars(bench):
    with ExitStack() as stack:
        yield {build: bench.sidecar(stack, env=env) for build, env in bench.builds.items()}


def _each(bench, turns, measure):
    with _sidecars(bench) as gates:
        return in_turns(turns, _with_each(measure, gates), bench.settle)


def _under_load(bench, mode, callers, calls, each, turns):
    with _sidecars(bench) as gates, ExitStack() as stack, ThreadPoolExecutor() as pool:
        # At the same time, since the one whose grants had waited longer would be slower.
        preparing = [bench.load.prepared(mode, of(gate), callers, calls, each, turns) for gate in gates.values()]
        loads = dict(zip(gates, pool.map(stack.enter_context, preparing), strict=True))
        return in_turns(turns, loads, bench.settle)


@contextmanager
def _undisturbed(bench):
    """Not the benchmark's own sidecars, whose stores it keeps open."""
    with ExitStack() as stack:
        yield {build: stack.enter_context(sidecar(env=env)) for build, env in bench.builds.items()}


def _restart(bench):
    with _undisturbed(bench) as gates:
        return in_turns(16, _with_each(probes.restart, gates))


def _idle(bench):
    with _undisturbed(bench) as gates:
        found = probes.idle(gates.values())
        return {name + build: one[name] for build, one in zip(gates, found, strict=True) for name in one}


def _wake(bench):
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        measures = {
            build: stack.enter_context(probes.waking(f"sqlite:{folder}/wake{build}.db", env=env))
            for build, env in bench.builds.items()
        }
        return in_turns(44, measures)
