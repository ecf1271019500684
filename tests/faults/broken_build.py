"""The sidecar with one line of its rules changed, as in `broken_build.py FAULT serve ...`."""

import inspect
import sys

from sendlatch_sidecar import __main__
from sendlatch_sidecar.core import caps, circumstances, rules

FAULTS = {
    "second claim": (rules, "unit.move(record, CONSUMED,", "unit.move(record, APPROVED,"),
    "claim past the deadline": (circumstances, "unit.now < due:", "unit.now < due + 2_000_000:"),
    "acknowledged change lost": (
        rules,
        "return unit.changes, answer",
        "return unit.changes if now % 50 else Changes(), answer",
    ),
}
CAMPAIGN_FAULTS = {
    "claim after revoke": (rules, "record.revoked = True", "pass"),
    "claim before its time": (rules, "schedule.need_due(unit, record)", "pass"),
    "claim past the cap": (caps, "if not counts:", "if True:"),
    "consumed for a suppressed person": (
        circumstances,
        "from sendlatch_sidecar.core.suppression import stop_if_covered",
        "def stop_if_covered(unit, record): pass",
    ),
    "arrived twice": (rules, "state, record.provider_id = SENT,", "state, record.provider_id = APPROVED,"),
}

if __name__ == "__main__":
    module, right, wrong = (FAULTS | CAMPAIGN_FAULTS)[sys.argv.pop(1)]
    source = inspect.getsource(module)
    assert source.count(right) == 1
    exec(source.replace(right, wrong), vars(module))
    __main__.main()
