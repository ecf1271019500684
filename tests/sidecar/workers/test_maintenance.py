import os
import time

import pytest

from sendlatch import Attachment, SendlatchError
from sendlatch.testing import LocalGate
from tests.support import approved, cli, denial, email, events, eventually
from tests.support.clock import ClockedGate


def test_expiry_and_lapsed_leases_are_stored_with_nobody_looking(store_url):
    with LocalGate(store=store_url, config='[times]\nlease = "1s"') as gate:
        approved(gate, ttl=0.5)
        claimed = approved(gate)
        gate.adapter.consume(claimed.id, claimed.action)
        eventually(lambda: {"expired", "lapsed"} <= {event["kind"] for event in events(gate.reviewer)})


def test_retention_removes_ended_content_and_keeps_keys_fingerprints_and_events(store_url, monkeypatch):
    monkeypatch.setenv("SENDLATCH_RETENTION", "1s")
    shared, own = (Attachment(filename="Confidential.pdf", content=os.urandom(20_000)) for _ in range(2))
    with ClockedGate(store_url) as gate:
        action = email(subject="Confidential", to="confidential@x.example", attachments=[shared, own])
        ended, live = (
            approved(gate, action, key="k", note="Confidential"),
            gate.agent.request(email(attachments=shared)),
        )
        gate.adapter.report(gate.adapter.consume(ended.id, action), "accepted")
        time.sleep(1.2)
        assert not gate.reviewer.get(ended.id).purged
        gate.clock.advance(2 * 3600)
        purged = eventually(lambda: (grant := gate.reviewer.get(ended.id)).purged and grant)

        assert "onfidential" not in str(purged.message) + str(events(gate.reviewer))
        assert gate.reviewer.list(search="Confidential", states=["sent"]) == []
        with pytest.raises(SendlatchError, match="Retention"):
            _ = purged.action
        assert (gate.agent.request(action, key="k").id, denial(gate.adapter, ended)) == (ended.id, "USED")
        assert "SENT" in cli("show", ended.id, gate=gate)
        eventually(lambda: gate.clock._read("SELECT data FROM blobs") == [(shared.content,)])
        assert gate.reviewer.get(live.id).action == live.action
