"""Fills a store with sent emails, by copying the rows of one real grant under new ids, with words of their own."""

import hashlib
import json
import os
import random
import string
import time
from contextlib import closing

from sendlatch import canonical
from sendlatch_sidecar.audit import chain
from sendlatch_sidecar.core.frequency import people_of
from sendlatch_sidecar.core.record_pb2 import Content, Record
from sendlatch_sidecar.core.spans import WEEK
from sendlatch_sidecar.gate import searching
from sendlatch_sidecar.gate.ids import id_at
from sendlatch_sidecar.gate.intake import new_grant_id
from sendlatch_sidecar.screening import search
from sendlatch_sidecar.store import open_store
from sendlatch_sidecar.store.interface import ContentRow, EventRow, Writes
from tests.bench.lives import BODY, email

LOT = 5000
REGULAR = "regular@customer.example"
_RANDOM = random.Random(0)
VOCABULARY = ["".join(_RANDOM.choices(string.ascii_lowercase, k=_RANDOM.randint(3, 10))) for _ in range(30_000)]


def prose(words):
    """Each as frequent as Zipf's law has it."""
    return " ".join(VOCABULARY[int(len(VOCABULARY) ** _RANDOM.random()) - 1] for _ in range(words))


def _body(number):
    """With words that tell old from new and odd from even."""
    planted = [f"order{number}x", f"parity{number % 2}", "earliest" if number < 20_000 else "later"]
    return " ".join([BODY.lower(), prose(20), *planted])


def _vary(record, action, number, age):
    """Many actors and tasks over four weeks, and one person who gets a tenth of the emails."""
    record.created_at = record.changed_at = record.approved_at = time.time_ns() // 1000 - int(age * 4 * WEEK)
    record.votes[0].at = record.attempts[0].at = record.created_at
    record.id = id_at(record.created_at, os.urandom(16))
    record.actor = action.actor = "early-bird" if number < 10 else f"agent-{number % 200}"
    record.task = action.task = f"task-{number // 100}"
    if number % 10 == 0:
        action.to[0].address = REGULAR
    record.summary.recipients[:], record.summary.subject = [action.to[0].address], action.subject
    record.people[:] = people_of(record.summary.recipients)
    record.fingerprint = canonical.fingerprint(action)
    return Content(pieces=[{"data": canonical.encode(action)}]).SerializeToString()


def fill(gate, url, count, varied=False):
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
                record.id, record.fingerprint = new_grant_id(), os.urandom(32).hex()
                record.task = action.task = f"task-{done}"
                action.subject, action.to[0].address = f"Report {number}", f"user{number}@customer.example"
                if varied:
                    content = _vary(record, action, number, age=1 - number / count)
                grant_id, digest = record.id, record.fingerprint
                record.message_id = f"<{hashlib.sha256(grant_id.encode()).hexdigest()[:32]}@acme.example>"
                columns = {name: getattr(record, name) for name in ("id", "actor", "task", "fingerprint", "changed_at")}
                writes.grants[grant_id] = row._replace(record=record.SerializeToString(), **columns)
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
