"""`make bench`: every target in one run, as medians of interleaved rounds."""

import argparse
import json
import os
import platform
import statistics
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from sendlatch.v1.audit_pb2 import GetCheckpointRequest
from sendlatch_sidecar.store import open_store
from tests.bench import campaigns, delivery, interrupts, lives, probes, release, seed, servers, wide
from tests.bench.servers import Missing, of, sidecar
from tests.bench.targets import ROWS
from tests.bench.turns import both_ways, in_turns
from tests.support import eventually
from tests.support.postgres import Cluster, programs

BATCH = {"callers": 8, "calls": 400, "each": 32}


class Bench:
    """Each group starts its servers, and gives the measurements that one round of it takes."""

    def __init__(self, folder, stored):
        self.folder, self.stored, self.missing = folder, stored, set()
        self._indexes = []
        self.load = self.optional(lambda: servers.Generator(folder))
        #: The variables that run this code and the release's, by the suffix of their measurements' names.
        self.builds = {"": {}}
        if released := self.optional(partial(servers.released_source, folder)):
            self.builds["_release"] = released

    def optional(self, start):
        try:
            return start()
        except Missing as missing:
            self.missing.add(str(missing))

    def sidecar(self, stack, **options):
        """One that runs for a whole group."""
        gate = stack.enter_context(sidecar(**options))
        if not options.get("env"):
            store = stack.enter_context(closing(open_store(options.get("store", f"sqlite:{gate.folder}/sendlatch.db"))))
            self._indexes.append(store.word_index)
            stack.callback(self._indexes.pop)
        return gate

    def settle(self):
        """A sidecar indexes for search once calls stop, which would take a core from whatever is measured next."""
        eventually(lambda: not any(index.backlog() for index in self._indexes), 600)

    def indexing(self, server):
        self.load("request", server, callers=64, calls=1000)
        waiting, before = sum(index.backlog() for index in self._indexes), probes.cpu_seconds(server.pid)
        self.settle()
        return {"cpu_us": (probes.cpu_seconds(server.pid) - before) / waiting * 1e6}

    def postgres(self, stack):
        if programs():
            return stack.enter_context(Cluster()).new_database()
        return self.missing.add("postgres")

    def delivery(self, stack):
        yield "distant8", partial(delivery.distant, 8)
        yield "distant32", partial(delivery.distant, 32)
        yield "queue", delivery.behind_a_slow_one
        for build, env in self.builds.items() if self.load else ():
            yield f"loopback{build}", partial(delivery.loopback, self.load, env)
        if self.load:
            yield "loopback8", partial(delivery.loopback, self.load, {}, connections=8)

    def campaign(self, stack):
        for build, env in self.builds.items():
            yield f"campaign{build}", partial(campaigns.page, self.sidecar(stack, web=True, env=env))
        yield "campaign_peak", campaigns.peak

    def peers(self, stack):
        if not self.load:
            return
        started = (
            self.optional(partial(stack.enter_context, peer(self.folder)))
            for peer in (servers.echo, servers.vault, servers.etcd)
        )
        echo, vault, etcd = started
        gate = of(self.sidecar(stack))
        fleet = (url := self.postgres(stack)) and of(self.sidecar(stack, store=url))
        for name, mode, server, size in [
            ("echo64", "echo", echo, {"callers": 64, "calls": 10_000}),
            ("consume64", "consume", gate, {"callers": 64, "calls": 6000}),
            ("request64", "request", gate, {"callers": 64, "calls": 3000}),
            ("postgres64", "consume", fleet, {"callers": 64, "calls": 6000}),
            ("vault64", "vault", vault, {"callers": 64, "calls": 2000}),
            ("etcd64", "etcd", etcd, {"callers": 64, "calls": 8000}),
            ("batch", "consume", gate, BATCH),
            ("postgres_batch", "consume", fleet, BATCH),
            ("etcd_nested", "etcd", etcd, BATCH),
            ("echo1", "echo", echo, {"callers": 1, "calls": 3000}),
            ("consume1", "consume", gate, {"callers": 1, "calls": 1500}),
            ("vault1", "vault", vault, {"callers": 1, "calls": 400}),
        ]:
            if server:
                yield name, partial(self.load, mode, server, **size)
        yield "indexing", partial(self.indexing, gate)

    def lives(self, stack):
        gate = self.sidecar(stack)
        yield "life_async", partial(lives.with_async_client, gate, 1000)
        yield "langgraph", partial(interrupts.with_langgraph, self.folder, 400)
        yield "life_sync", partial(lives.with_client, gate, 1000)

    def million(self, stack):
        gates = {name: self.sidecar(stack, web=True) for name in ("empty", "full")}
        seed.fill(gates["full"], f"sqlite:{gates['full'].folder}/sendlatch.db", self.stored)
        gates["full"].reviewer.call(GetCheckpointRequest())  # In real use, the chain is checked as it grows.
        for mode in ("consume", "request", "inbox"):
            for name, gate in gates.items():
                if mode == "inbox":
                    yield f"{name}_inbox", partial(probes.inbox, gate)
                elif self.load:
                    yield f"{name}_{mode}", partial(self.load, mode, of(gate), callers=64, calls=4000)
        yield "full_reads", partial(wide.stores.reads, gates["full"])

    def bodies(self, stack):
        yield "bodies", partial(probes.bodies, self.sidecar(stack))

    def footprint(self, stack):
        yield "attachment", partial(in_turns, 3, {f"_{mb}": partial(probes.attachment, mb, {}) for mb in (5, 25)})
        yield "used", partial(probes.used, {})
        gate = stack.enter_context(sidecar())
        yield "restart", partial(probes.restart, gate)
        yield "idle", lambda: probes.idle([gate])[0]
        yield "import", partial(probes.importing, "sendlatch")
        yield "import_base", partial(probes.importing, "grpc, google.protobuf.timestamp_pb2")

    def wake(self, stack):
        def wake_up(store, across):
            with probes.waking(store, across) as once:
                return in_turns(15, {"": once})

        yield "wake_same", partial(wake_up, f"sqlite:{self.folder}/alone.db", across=False)
        yield "wake_sqlite", partial(wake_up, f"sqlite:{self.folder}/wake.db", across=True)
        if url := self.postgres(stack):
            yield "wake_postgres", partial(wake_up, url, across=True)

    def release(self, _):
        return release.measurements(self) if "_release" in self.builds else ()


def summary(values):
    return {"median": statistics.median(values), "low": min(values), "high": max(values)}


def judged(row, taken):
    ours, theirs = taken.get(row.measure), taken.get(row.over) if row.over else None
    if not ours or (row.over and not theirs):
        return {"label": row.label, "verdict": "not measured"}
    found = summary([one / other for one, other in zip(ours, theirs, strict=True)] if theirs else ours)
    met = (row.least or 0) <= found["median"] <= (row.most or float("inf"))
    target = f">= {row.least}" if row.least else f"<= {row.most}" if row.most else ""
    return {"label": row.label, **found, "target": target, "verdict": target and ("met" if met else "MISSED")}


def main():
    groups = ["delivery", "campaign", "peers", "lives", "million", "bodies", "footprint", "wake", "release"]
    parser = argparse.ArgumentParser(prog="make bench ARGS=...", description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=groups, action="append")
    parser.add_argument("--stored", type=int, default=1_000_000, help="grants in the full store; a million take 8 GB")
    parser.add_argument(
        "--wide", nargs="*", choices=wide.PARTS, help="in place of the targets, time every interface on large inputs"
    )
    parser.add_argument("--postgres", action="store_true", help="run --wide on PostgreSQL")
    options = parser.parse_args()
    taken = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), options.stored)
        if options.wide is not None:
            return wide.main(bench, options.wide, options.postgres, options.json)
        for group in options.only or groups:
            with ExitStack() as stack:
                measurements = list(getattr(bench, group)(stack))
                for number in range(options.rounds):
                    print(f"{group}: round {number + 1} of {options.rounds}", file=sys.stderr)
                    for name, measure in both_ways(measurements, number):
                        bench.settle()
                        for figure, value in measure().items():
                            taken[f"{name}.{figure}"].append(value)

    rows = [judged(row._replace(label=row.label.replace("a million", f"{options.stored:,}")), taken) for row in ROWS]
    figures = {name: summary(values) for name, values in taken.items()}
    machine = f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
    if options.json:
        return print(
            json.dumps(
                {"machine": machine, "missing": sorted(bench.missing), "rows": rows, "figures": figures}, indent=2
            )
        )
    print(machine, *(f"missing: {name} is not installed" for name in sorted(bench.missing)), "", sep="\n")
    for name, figure in figures.items():
        print("{:46}{median:10.2f}  ({low:.2f} to {high:.2f})".format(name, **figure))
    print()
    for row in rows:
        found = "{median:10.2f}  ({low:.2f} to {high:.2f})  {target}".format(**row) if "median" in row else ""
        print(f"{row['label']:52}{found:44} {row['verdict']}")
    return None


if __name__ == "__main__":
    main()
