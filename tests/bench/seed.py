"""Fills a store with sent emails, by copying the rows of one real grant under new ids."""

import json
import os
from contextlib import closing

from sendlatch_sidecar.audit import chain
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.gate.intake import new_grant_id
from sendlatch_sidecar.store import open_store
from sendlatch_sidecar.store.interface import ContentRow, EventRow, Writes
from tests.bench.lives import email

LOT = 20_000


def fill(gate, url, count):
    grant = gate.agent.request(email(), key="model")
    gate.reviewer.approve(grant.id, grant.fingerprint)
    gate.adapter.report(gate.adapter.consume(grant.id, grant.action), "accepted", "250 OK")
    gate.stop()
    with closing(open_store(url)) as store:
        (row,), content = store.grants([grant.id]), store.content(grant.id)
        record = Record.FromString(row.record)
        events = [json.loads(event.line) for event in store.events("default", 0, 9, grant.id)]
        events = [{name: value for name, value in event.items() if name not in ("seq", "prev")} for event in events]
        for done in range(0, count, LOT):
            with store.transaction(["default"]) as txn:
                writes, head = Writes(), txn.heads["default"]
                for _ in range(min(LOT, count - done)):
                    record.id, record.fingerprint = grant_id, digest = new_grant_id(), os.urandom(32).hex()
                    record.task = f"task-{done}"
                    stored = record.SerializeToString()
                    writes.grants[grant_id] = row._replace(
                        id=grant_id, fingerprint=digest, task=record.task, record=stored
                    )
                    writes.contents.append(ContentRow(grant_id, content, f"{grant_id}\n{digest}\nreport {digest[:32]}"))
                    writes.entries["default", f"key:agent:{digest[:26].upper()}"] = grant_id.encode()
                    writes.entries["default", f"sent:{digest[:24]}"] = b"1"
                    for event in events:
                        head, line = chain.append(head, "default", event["time"], event | {"grant": grant_id})
                        writes.events.append(EventRow("default", head.seq, grant_id, line))
                writes.heads["default"] = head
                txn.save(writes)
    os.sync()
    gate.start()
