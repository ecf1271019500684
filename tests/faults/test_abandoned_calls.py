"""Batches whose callers give up on them must not keep another tenant waiting."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import grpc
import pytest

from sendlatch.testing import LocalGate
from sendlatch.v1.gate_pb2 import BatchRequest
from tests.support import email, need
from tests.support.newsletter import newsletter

_FLOOD_SECONDS = 10


def cpu_seconds(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / 100


@pytest.mark.parametrize(("agents", "items", "size"), [(1, 40, 500_000), (5, 4, 2_000_000), (5, 1, 250_000)])
def test_abandoned_batches_of_large_html_leave_another_tenant_served(agents, items, size):
    """A wait is measured in the sidecar's CPU time, which other programs on the machine do not stretch."""
    need(Path("/proc/self/stat").exists(), "Linux")
    html, over = newsletter(size), threading.Event()
    message = BatchRequest(items=[{"request": {"action": email(html=html)}} for _ in range(items)]).SerializeToString()
    with LocalGate() as gate, grpc.insecure_channel(gate.target) as channel, ThreadPoolExecutor(3 * agents) as pool:
        tokens = [gate.add_token(f"flood-{number}", "agent") for number in range(agents)]
        other = gate.client(gate.add_token("bystander", "agent", tenants=["other"]), timeout=60)
        other.request(email())
        send, pid, waits = channel.unary_unary("/sendlatch.v1.GateService/Batch"), gate.process.pid, []

        def flood(token):
            while not over.wait(0.2):
                with suppress(grpc.RpcError):
                    send(message, metadata=[("authorization", f"Bearer {token}")], timeout=1)

        idle, until = cpu_seconds(pid), time.monotonic() + _FLOOD_SECONDS
        try:
            for token in tokens * 3:
                pool.submit(flood, token)
            while time.monotonic() < until:
                before = cpu_seconds(pid)
                other.request(email())
                waits.append(cpu_seconds(pid) - before)
                time.sleep(0.1)
        finally:
            over.set()
        print(f"longest of {len(waits)} waits: {max(waits):.2f} s, of {cpu_seconds(pid) - idle:.1f} s of CPU time")
        assert cpu_seconds(pid) - idle > 1.5, "the flood did not load the sidecar"
        assert max(waits) < 1
