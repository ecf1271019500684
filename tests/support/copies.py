"""Plain copies of a gate's SQLite store, and putting one back."""

import shutil
import sqlite3
from contextlib import closing

from tests.support import approved, events


def copy(source, target):
    with closing(sqlite3.connect(source)) as one, closing(sqlite3.connect(target, timeout=30)) as other:
        one.backup(other)


def files(gate):
    folder = gate.config.parent
    return folder / "sendlatch.db", folder / "copy.db"


def spent_since_the_copy(gate):
    grant = approved(gate)
    copy(*files(gate))
    gate.adapter.report(gate.adapter.consume(grant.id, grant.fingerprint), "accepted")
    return grant


def put_back(gate):
    store, kept = files(gate)
    for file in store.parent.glob("sendlatch.db*"):
        file.unlink()
    shutil.copy(kept, store)


def recoveries(gate):
    return [event for event in events(gate.reviewer) if event["kind"] == "restored"]


def causes(gate):
    return [event["cause"] for event in recoveries(gate)]
