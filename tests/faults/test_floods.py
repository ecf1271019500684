"""One principal's flood is refused, fills neither memory nor disk, and leaves another tenant served."""

import os
import resource
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import grpc
import pytest

from sendlatch import Attachment
from sendlatch.testing import LocalGate
from sendlatch.v1.gate_pb2 import BatchRequest, RequestRequest
from sendlatch_sidecar.store import open_store
from tests.support import email, memory, need

pytestmark = pytest.mark.unforked  # It measures memory.
MIB = 2**20
CAP = 1024 * MIB


def large_request():
    file = Attachment(filename="flood", content=os.urandom(40 * MIB - 1024))
    return RequestRequest(action=email(attachments=file)).SerializeToString()


@pytest.mark.parametrize("flood", ["large requests", "bad tokens", "denials"])
def test_a_flood_harms_only_its_sender(store_url, flood):
    need(hasattr(resource, "prlimit"), "Linux")
    with (
        LocalGate(store=store_url, config='[limits]\nstored_bytes_per_hour = "100MiB"') as gate,
        ThreadPoolExecutor(32) as pool,
    ):
        other = gate.client(gate.add_token("bystander", "agent", tenants=["other"]), timeout=0)
        other.request(email())
        resource.prlimit(gate.process.pid, resource.RLIMIT_DATA, (CAP, CAP))
        idle = memory(gate.process.pid)
        if flood == "denials":
            unknown = BatchRequest(items=[{"consume": {"grant_id": "none", "action": email()}}] * 500)
            method, token, messages = "Batch", gate.tokens["adapter"], [unknown.SerializeToString()] * 96
        else:
            method, token = "Request", gate.tokens["agent"] if flood == "large requests" else "wrong"
            messages = [large_request() for _ in range(6)] * 16 + [b""] * 3000 * (flood == "bad tokens")
        channels = [grpc.insecure_channel(gate.target, [("grpc.use_local_subchannel_pool", 1)]) for _ in range(8)]

        def send(number):
            call = channels[number % 8].unary_unary(f"/sendlatch.v1.GateService/{method}")
            try:
                call(messages[number], metadata=[("authorization", f"Bearer {token}")], timeout=120)
            except grpc.RpcError as error:
                return error.code().name
            return "OK"

        flooding, waits = [pool.submit(send, number) for number in range(len(messages))], []
        while not flooding[-1].done():
            started = time.monotonic()
            other.request(email())
            waits.append(time.monotonic() - started)
            time.sleep(0.02)
        answers, grown = Counter(one.result() for one in flooding), memory(gate.process.pid, "VmHWM") - idle
        with closing(open_store(store_url)) as store:
            stored = store._read("SELECT coalesce(sum(length(data)), 0) FROM blobs")[0][0]
            audited = len(store.events("default", 0, 10**6))
        print(
            f"{flood}: {dict(answers)}, +{grown:.0f} MiB, {stored // MIB} MiB stored, {audited} events; "
            f"the other tenant's slowest of {len(waits)} calls {max(waits):.2f} s"
        )

        allowed = {
            "large requests": {"OK", "RESOURCE_EXHAUSTED"},
            "bad tokens": {"UNAUTHENTICATED"},
            "denials": {"OK", "RESOURCE_EXHAUSTED"},
        }
        assert answers.keys() <= allowed[flood] and (flood != "large requests" or answers["RESOURCE_EXHAUSTED"] > 48)
        assert grown < (600 if flood == "large requests" else 120)
        assert stored <= 100 * MIB and audited < 100 and len(gate.log) < 100_000 + 300 * len(waits)
