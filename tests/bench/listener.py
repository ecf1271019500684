"""`python -m tests.bench.listener`: from MAIL to the durable 250, and how long another connection waits meanwhile."""

import base64
import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from tests.bench.probes import cpu_seconds
from tests.support import memory
from tests.support.listener import ENVELOPE, ListeningGate, Raw, auth_line, message


def large():
    content = base64.encodebytes(os.urandom(20_000_000 * 57 // 78)).decode().replace("\n", "\r\n")
    return message("Content-Type: application/octet-stream", "Content-Transfer-Encoding: base64", body=content)


def submit(raw, data):
    started = time.perf_counter()
    assert raw.codes(3, ENVELOPE) == [250, 250, 354] and raw.codes(1, data + b".\r\n") == [250], raw.last
    return time.perf_counter() - started


def longest_wait(raw, busy):
    waits = []
    while not busy.done():
        started = time.perf_counter()
        assert raw.codes(1, b"NOOP\r\n") == [250]
        waits.append(time.perf_counter() - started)
        time.sleep(0.005)
    return max(waits)


def main():
    config = '[tenants.default.mail]\nsenders = ["*"]'
    with ListeningGate(config=config) as gate, Raw(gate.port) as sender, Raw(gate.port) as other:
        for raw in (sender, other):
            assert raw.codes(3, b"EHLO app\r\n" + auth_line(gate.tokens["agent"])) == [220, 250, 235]
        submit(sender, message())
        for name, make, count in (("small", message, 500), ("20 MB", large, 5)):
            before = cpu_seconds(gate.process.pid)
            seconds = statistics.median(submit(sender, make()) for _ in range(count))
            cpu = (cpu_seconds(gate.process.pid) - before) / count
            print(f"{name}: median {seconds * 1000:.1f} ms, sidecar's CPU {cpu * 1000:.1f} ms")
        with ThreadPoolExecutor() as pool:
            wait = longest_wait(other, pool.submit(submit, sender, large()))
        print(f"longest wait meanwhile {wait * 1000:.0f} ms, peak memory {memory(gate.process.pid, 'VmHWM'):.0f} MiB")


if __name__ == "__main__":
    main()
