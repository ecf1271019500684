"""The sidecar with one line of its rules changed, as in `broken_build.py FAULT serve ...`."""

import inspect
import sys

from sendlatch_sidecar import __main__
from sendlatch_sidecar.core import rules

FAULTS = {
    "second claim": ("unit.move(record, CONSUMED,", "unit.move(record, APPROVED,"),
    "claim after revoke": ("record.revoked = True", "pass"),
    "claim past the deadline": ("unit.now >= due:", "unit.now >= due + 2_000_000:"),
    "acknowledged change lost": (
        "return unit.changes, answer",
        "return unit.changes if now % 50 else Changes(), answer",
    ),
}

if __name__ == "__main__":
    (right, wrong), source = FAULTS[sys.argv.pop(1)], inspect.getsource(rules)
    assert source.count(right) == 1
    exec(source.replace(right, wrong), vars(rules))
    __main__.main()
