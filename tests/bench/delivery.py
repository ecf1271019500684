"""How fast the mailer delivers: to a distant server, on loopback beside the last release, and behind a slow email."""

import time

from tests.bench.lives import email
from tests.bench.probes import cpu_seconds
from tests.bench.servers import of, sidecar
from tests.support import approved, batch, eventually
from tests.support.distant import DistantSmtp

ROUND_TRIP, VERDICT = 0.02, 0.15


def _mailbox(server, **settings):
    lines = "".join(f"{key} = {value}\n" for key, value in settings.items())
    return f'[tenants.default.mail]\nurl = "{server.url}"\n{lines}'


def _wait_for(server, count):
    eventually(lambda: len(server.received) >= count, 120)
    assert len({mail.data for mail in server.received}) == len(server.received) == count


def distant(connections):
    """From the approval of a campaign to its last email, with the connections yet to be opened."""
    count = connections * 60
    with DistantSmtp(ROUND_TRIP, VERDICT) as server, sidecar(_mailbox(server, connections=connections)) as gate:
        grants = [
            one.grant for one in batch(gate.agent, "request", [{"action": email(), "send": True} for _ in range(count)])
        ]
        started = time.monotonic()
        batch(
            gate.reviewer, "approve", [{"shown": {"grant_id": g.id, "fingerprint": g.fingerprint}} for g in grants], 100
        )
        _wait_for(server, count)
    rate = count / (server.times[-1] - started)
    return {"rate": rate, "limit": connections / (2 * ROUND_TRIP + VERDICT)}


def loopback(load, release, count=2000, **settings):
    """From the first Request to the last email's arrival. Only the release needs its `per_minute` raised."""
    with DistantSmtp() as server:
        with sidecar(_mailbox(server, **{"per_minute": 10**6} if release else settings), env=release) as gate:
            cpu = cpu_seconds(gate.process.pid)
            load("send", of(gate), callers=16, calls=count)
            _wait_for(server, total := count + count // 10)  # With the generator's warm-up.
            cpu = cpu_seconds(gate.process.pid) - cpu
        return {"rate": total / (server.times[-1] - server.times[0]), "cpu_us": cpu / total * 1e6}


def behind_a_slow_one():
    """How long a small email takes alone, and just after one with 300 recipients, with no PIPELINING to hurry that."""
    with DistantSmtp(delay=0.1) as server, sidecar(_mailbox(server)) as gate:
        server.pipelining = False

        def small():
            started, before = time.monotonic(), len(server.times)
            approved(gate, email(), send=True)
            eventually(lambda: len(server.times) > before, 60)
            assert len(server.received[-1].recipients) == 1
            return (server.times[-1] - started) * 1000

        alone = small()
        approved(gate, email(to=[f"person{number}@example.com" for number in range(300)]), send=True)
        eventually(lambda: "RCPT TO:<person0@example.com>" in server.commands)
        found = {"alone_ms": alone, "behind_ms": small()}
        gate.process.kill()
    return found
