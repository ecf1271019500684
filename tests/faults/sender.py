"""An adapter in a process of its own, which kills the process VICTIM (or itself) at a step around the gate."""

import json
import os
import signal
import sys

from sendlatch import Client
from sendlatch._wire import steps
from sendlatch.adapter import EmailAdapter, OAuth

STEPS = ("before Consume", "Consume's reply lost", "before Report", "Report's reply lost")


class Dying(Client):
    def _take(self, step):
        method = type(step.request).__name__.removesuffix("Request") if isinstance(step, steps.Call) else ""
        self._die_at(f"before {method}")
        response = super()._take(step)
        return super()._take(step) if self._die_at(f"{method}'s reply lost") else response

    def _die_at(self, step):
        if os.environ["STEP"] == step:
            os.environ["STEP"] = ""
            os.kill(int(os.environ["VICTIM"]) or os.getpid(), signal.SIGKILL)
            return True
        return False


if __name__ == "__main__":
    url, grant_id, fingerprint = sys.argv[1:]
    oauth = OAuth(**json.loads(os.environ["OAUTH"])) if "OAUTH" in os.environ else None
    EmailAdapter(Dying(timeout=60), url, oauth=oauth).send(grant_id, fingerprint)
