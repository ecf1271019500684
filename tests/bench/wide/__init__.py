"""`make bench ARGS=--wide`: every interface at a usual size and at ten times it."""

import json
import sys
from contextlib import ExitStack

from tests.bench.wide import configurations, crowds, emails, interfaces, stores
from tests.bench.wide.meter import Cost

PARTS = {
    "emails": emails.measure,
    "crowds": crowds.measure,
    "configurations": configurations.measure,
    "stores": stores.measure,
    "interfaces": interfaces.measure,
}
_LEGEND = """In ms, at the usual size and then at ten times it. `sidecar` and `caller` are CPU time. `held` is the
most CPU time that the sidecar spent while one small Consume, made meanwhile, waited for its answer."""


def _table(title, sizes):
    heading = f"{title}, {' and '.join(f'{size:,}' for size in sizes)}"
    print(f"\n{heading:54}", *(f"{name:>16}" for name in Cost._fields))
    for step in list(sizes.values())[-1]:
        columns = zip(*(costs[step] for costs in sizes.values() if step in costs), strict=True)
        print(f"  {step:52}", *("".join(f"{value:8.0f}" for value in column).rjust(16) for column in columns))
    sys.stdout.flush()


def main(bench, parts, postgres, as_json):
    tables = {}
    if not as_json:
        print(_LEGEND)
    for part in parts or PARTS:
        with ExitStack() as stack:
            for title, sizes in PARTS[part](bench, stack, lambda stack=stack: postgres and bench.postgres(stack)):
                tables[title] = {size: {k: v._asdict() for k, v in costs.items()} for size, costs in sizes.items()}
                if not as_json:
                    _table(title, sizes)
    if as_json:
        print(json.dumps(tables, indent=2))
