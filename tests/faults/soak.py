"""`make soak`: racing callers and a campaign on three sidecars, while processes and the database are broken."""

import argparse
import asyncio
import random
import signal
import sqlite3
import sys
import tempfile
import threading
import time
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from itertools import pairwise

import grpc

from sendlatch import SendlatchError
from sendlatch._wire import steps
from sendlatch.errors import Busy, Unavailable
from sendlatch.testing import LocalGate, LocalSmtp
from sendlatch.v1.audit_pb2 import ListEventsRequest
from tests.faults import campaign
from tests.faults.history import LIFETIME, Arrival, Call, Failover, faults, stopped_by
from tests.support import email, eventually
from tests.support.postgres import Cluster

TIMES = f'[times]\nrequest = "3s"\napproval = "{LIFETIME}s"\nlease = "500ms"\nretry = "1ms"\nafter_restore = "1s"\n'
LIMITS = "[limits]\nsuppressions_per_hour = 1_000_000\n"
# In seconds. The server's delay lets sends overlap, and a fault fall between an arrival and its reply.
_SMTP_DELAY, _MAX_SILENCE = 0.2, 120
_MAX_READINGS = 20
_HEAD = "SELECT max(seq) FROM heads"
WEIGHTS = {"request": 18, "approve": 20, "edit": 3, "consume": 30, "report": 18, "resolve": 7, "revoke": 4}


def impatient(client):
    """Makes a client give up on a call after a second, so that calls to a stopped sidecar time out."""
    take = client._take
    client._take = lambda step: take(step._replace(timeout=1) if isinstance(step, steps.Call) else step)
    return client


class CountingSmtp(LocalSmtp):
    def __init__(self):
        super().__init__()
        self.arrivals = []

    async def handle_DATA(self, server, session, envelope):
        reply = await super().handle_DATA(server, session, envelope)
        self.arrivals.append(Arrival(str(self.received.pop().message["Subject"]), time.time()))
        await asyncio.sleep(_SMTP_DELAY)
        return reply

    @property
    def overlaps(self):
        """How many emails arrived while another still waited for its reply."""
        return sum(later.time - one.time < _SMTP_DELAY for one, later in pairwise(self.arrivals))


class Callers:
    def __init__(self, gates, operations):
        self.history, self._operations = [], operations
        roles = ("agent", "reviewer", "adapter")
        self.clients = [[impatient(gate.client(gate.tokens[role], timeout=0)) for role in roles] for gate in gates]
        # Few, so that callers collide.
        self._grants, self._claims, self._uncertain = deque(maxlen=8), deque(maxlen=6), deque(maxlen=4)
        self.answered, self._answered_at = 0, time.monotonic()

    @property
    def finished(self):
        return self.answered >= self._operations

    def repeat(self, step, seed):
        dice = random.Random(seed)
        while not self.finished and time.monotonic() < self._answered_at + _MAX_SILENCE:
            step(dice)

    def race(self, dice):
        call, act = self._choose(dice)
        answer = self.make(call, act)
        if call.state == "UNCERTAIN":
            self._uncertain.append(answer)
        elif answer and call.kind in ("request", "edit") and not answer.duplicate:
            self.contest(answer)

    def contest(self, grant):
        self._grants.append(grant)

    def make(self, call, act):
        """Adds the call to the history, and gives its answer if it had one."""
        call.start, answer = time.monotonic(), None
        try:
            answer = act()
        except (Unavailable, Busy, grpc.RpcError):
            time.sleep(0.01)
        except SendlatchError as error:
            assert type(error) is not SendlatchError, error
            call.result = "refused"
        else:
            call.result = "ok"
            if call.kind == "consume":
                self._claims.append(answer)
            elif call.kind != "suppress":
                call.answer, call.state = answer.id, answer.state.name
        call.end = time.monotonic()
        if call.result != "unknown":
            self.answered, self._answered_at = self.answered + 1, call.end
        self.history.append(call)
        return answer

    def _choose(self, dice):
        (kind,) = dice.choices(list(WEIGHTS), list(WEIGHTS.values()))
        agent, reviewer, adapter = dice.choice(self.clients)
        pool = list({"report": self._claims, "resolve": self._uncertain}.get(kind, self._grants))
        if kind == "request" or not pool:
            key = str(len(self.history) // 10 + dice.randrange(2))
            return Call("request", "", key), lambda: agent.request(email(task=key), key)
        one = dice.choice(pool)
        if kind == "report":
            (outcome,) = dice.choices(["accepted", "not_sent", "uncertain", "refused"], [3, 5, 4, 1])
            return Call(kind, one.grant_id, outcome, one), lambda: adapter.report(one, outcome)
        if kind == "resolve":
            finding = dice.choice(["send_again", "send_again", "arrived", "give_up"])
            return Call(kind, one.id, finding, one.claim), lambda: reviewer.resolve(one.id, finding, one.claim)
        if kind == "approve" and dice.random() < 0.2:  # One that may have been sent is approved only once read.
            return Call(kind, one.id), lambda: reviewer.approve(one.id, reviewer.get(one.id).fingerprint)
        return Call(kind, one.id), {
            "approve": lambda: reviewer.approve(one.id, one.fingerprint),
            "edit": lambda: reviewer.approve(one.id, one.fingerprint, edited=email()),
            "consume": lambda: adapter.consume(one.id, one.fingerprint),
            "revoke": lambda: agent.revoke(one.id),
        }[kind]


def break_things(gates, url, cluster, dice, stop, failovers):
    def kill(gate):
        gate.stop(signal.SIGKILL)
        gate.start()

    def freeze(gate):
        gate.process.send_signal(signal.SIGSTOP)
        time.sleep(dice.choice([0.3, 1.5, 6.5 if cluster else 2]))
        gate.process.send_signal(signal.SIGCONT)

    def restart_database(_):
        cluster.crash()
        cluster.start()

    def cut_connections(_):
        cluster.cut_connections()

    def fail_over(_):
        began = time.monotonic()
        cluster.make_standby()
        time.sleep(0.5)
        cluster.fail_over(lambda: failovers.append(Failover(began, time.monotonic(), cluster.sql(_HEAD, url)[0][0])))
        # Or the next failover could be to a copy of a store that has not been recovered yet.
        with suppress(AssertionError):
            eventually(lambda: cluster.sql(_HEAD, url)[0][0] > failovers[-1].kept)

    def lock_database(_):
        with closing(sqlite3.connect(url.removeprefix("sqlite:"), timeout=30)) as db:
            db.execute("BEGIN IMMEDIATE")
            time.sleep(1.2)

    kinds, done = [kill, freeze, *([restart_database, cut_connections] if cluster else [lock_database])], Counter()
    if cluster:  # Seldom, since it takes long.
        kinds = [kill, fail_over, *kinds[1:], *kinds * 4]
    while not stop.wait(dice.uniform(0.2, 0.8)):
        fault = kinds[done.total() % len(kinds)]
        fault(dice.choice(gates))
        done[fault.__name__] += 1
    return done


def at_one_moment(reviewer):
    """Every grant's state, and the events. A sidecar that was frozen may still run calls that were given up on."""
    lines = []
    for _ in range(_MAX_READINGS):
        states, before = {grant.id: grant.state.name for grant in reviewer.list()}, len(lines)
        while page := reviewer.call(ListEventsRequest(after=len(lines), page_size=5000)).events:
            lines += page
        if len(lines) == before:
            break
    return states, lines


def soak(url, cluster, operations, seed, command=LocalGate.command, chaos=True, racers=12):
    """Returns the broken promises, and counts of what was done."""
    with ExitStack() as stack, ThreadPoolExecutor(racers + campaign.SENDERS + 1) as pool:
        quiet, smtp = {"SENDLATCH_LOG_LEVEL": "warning"}, stack.enter_context(CountingSmtp())
        config = f'{TIMES}{LIMITS}[tenants.default.mail]\nurl = "{smtp.url}"\nsenders = ["*"]\n'
        gates = [LocalGate(store=url, policy=campaign.POLICY, config=config, env=quiet) for _ in range(3)]
        for gate in gates:
            gate.command = command
            stack.enter_context(gate)
        callers, stop, failovers = Callers(gates, operations), threading.Event(), []
        if not chaos:
            stop.set()
        breaking = pool.submit(break_things, gates, url, cluster, random.Random(seed), stop, failovers)
        jobs = [callers.race] * racers + [campaign.Campaign(callers).send_one] * campaign.SENDERS
        try:
            list(pool.map(lambda at: callers.repeat(jobs[at], f"{seed}/{at}"), range(len(jobs))))
        finally:
            stop.set()
        done = breaking.result()
        assert callers.finished, "the sidecars stopped answering"

        reviewer = gates[0].reviewer
        with suppress(AssertionError):  # A broken build may never settle; the checks then say why.
            eventually(lambda: not reviewer.list(states=["pending", "approved", "consumed"], limit=1))
        states, lines = at_one_moment(reviewer)
    counts = Counter(call.result for call in callers.history) + Counter(
        c.kind for c in callers.history if c.result == "ok"
    )
    counts += done + Counter(stopped_by(lines))
    counts.update(grants=len(states), events=len(lines), arrived=len(smtp.arrivals), overlaps=smtp.overlaps)
    return list(faults(callers.history, lines, states, failovers, smtp.arrivals)), dict(counts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--operations", type=int, default=100_000, help="answered calls on each store")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--store", choices=["sqlite", "postgres"], action="append")
    options, failed = parser.parse_args(), False
    for store in options.store or ["sqlite", "postgres"]:
        began = time.monotonic()
        with Cluster() if store == "postgres" else tempfile.TemporaryDirectory() as place:
            url, cluster = (place.new_database(), place) if store == "postgres" else (f"sqlite:{place}/soak.db", None)
            broken, counts = soak(url, cluster, options.operations, options.seed)
        result = f"{store}, seed {options.seed}: {len(broken)} broken promises in {time.monotonic() - began:.0f} s"
        print(result, counts, *broken[:20], sep="\n  ", flush=True)
        failed |= bool(broken)
    sys.exit(failed)


if __name__ == "__main__":
    main()
