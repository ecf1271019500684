"""Fills a store with sent emails, by copying the rows of one real grant under new ids, with words of their own."""

import hashlib
import json
import os
import random
import string
from contextlib import closing

from sendlatch_sidecar.audit import chain
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.gate import searching
from sendlatch_sidecar.gate.intake import new_grant_id
from sendlatch_sidecar.screening import search
from sendlatch_sidecar.store import open_store
from sendlatch_sidecar.store.interface import ContentRow, EventRow, Writes
from tests.bench.lives import BODY, email

LOT = 5000
_RANDOM = random.Random(0)
VOCABULARY = ["".join(_RANDOM.choices(string.ascii_lowercase, k=_RANDOM.randint(3, 10))) for _ in range(30_000)]


def _body(number):
    """Twenty words as frequent as Zipf's law has them, and some that tell old from new and odd from even."""
    usual = (VOCABULARY[int(len(VOCABULARY) ** _RANDOM.random()) - 1] for _ in range(20))
    planted = [f"order{number}x", f"parity{number % 2}", "earliest" if number < 20_000 else "later"]
    return " ".join([BODY.lower(), *usual, *planted])


def fill(gate, url, count):
    grant = gate.agent.request(email(), key="model")
    gate.reviewer.approve(grant.id, grant.fingerprint)
    gate.adapter.report(gate.adapter.consume(grant.id, grant.action), "accepted", "250 OK")
    gate.stop()
    with closing(open_store(url)) as store:
        (row,), content = store.grants([grant.id]), store.content(grant.id)
        record, action = Record.FromString(row.record), grant.action
        events = [json.loads(event.line) for event in store.events("default", 0, 9, grant.id)]
        events = [{name: value for name, value in event.items() if name not in ("seq", "prev")} for event in events]
        for done in range(0, count, LOT):
            writes, head = Writes(), store.heads()["default"]
            for number in range(done, min(done + LOT, count)):
                record.id, record.fingerprint = grant_id, digest = new_grant_id(), os.urandom(32).hex()
                record.task = action.task = f"task-{done}"
                record.message_id = f"<{hashlib.sha256(grant_id.encode()).hexdigest()[:32]}@acme.example>"
                action.subject, action.to[0].address = f"Report {number}", f"user{number}@customer.example"
                stored = record.SerializeToString()
                writes.grants[grant_id] = row._replace(id=grant_id, fingerprint=digest, task=record.task, record=stored)
                fields = searching.fields(record, action)
                writes.contents.append(ContentRow(grant_id, content, fields))
                writes.words[grant_id] = search.words(fields, _body(number))
                writes.entries["default", f"key:agent:{digest[:26].upper()}"] = grant_id.encode()
                writes.entries["default", f"sent:{digest[:24]}"] = b"1"
                for event in events:
                    head, line = chain.append(head, "default", event["time"], event | {"grant": grant_id})
                    writes.events.append(EventRow("default", head.seq, grant_id, line))
            writes.heads["default"] = head
            with store.transaction(["default"]) as txn:
                txn.save(writes)
            while store.word_index.backlog():
                store.word_index.prepare(read=None)()
    os.sync()
    gate.start()
