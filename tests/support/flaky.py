"""A third party's transport, `flaky:FOLDER`. A file there named STEP.once or STEP.always makes that step raise.

It blocks for as long as there is one named STEP.stuck.
"""

import builtins
import time
from pathlib import Path

from sendlatch import Outcome
from sendlatch.adapter import Result, Transport
from sendlatch.errors import MailUnavailable

QUOTED = "confidential"


class Flaky(Transport):
    def __init__(self, url, **_):
        self._folder = Path(url.removeprefix("flaky:"))
        self._step("make")

    def _step(self, name):
        while (self._folder / f"{name}.stuck").exists():
            time.sleep(0.02)
        for order in self._folder.glob(f"{name}.*"):
            kind = getattr(builtins, order.read_text() or "RuntimeError", MailUnavailable)
            if order.suffix == ".once":
                order.unlink()
            raise kind(f"{QUOTED} ann@x.example")

    @property
    def idempotency(self):
        self._step("idempotency")

    def open(self):
        self._step("open")

    def deliver(self, email):
        self._step("deliver")
        return Result(Outcome.ACCEPTED)

    def close(self):
        self._step("close")


def install(folder):
    """Makes it a package in `folder`, and gives the variables with which a sidecar finds it."""
    (folder / "flaky.py").write_text(Path(__file__).read_text())
    (about := folder / "flaky-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: flaky\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[sendlatch.transports]\nflaky = flaky:Flaky\n")
    return {"PYTHONPATH": str(folder)}
