"""A sales team's night: a campaign is approved today for tomorrow, and only those who should get it do."""

from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from tests.support import batch, events, eventually
from tests.support.campaigns import offer
from tests.support.clock import ClockedGate
from tests.support.policy import rule

pytestmark = pytest.mark.slow

CAP = rule("cap", "recipients.exists(r, r.sent_week >= 3)", "deny")
LEAVES, BOUNCED, HAD_THREE = "p7@x.example", "p80@x.example", "p299@x.example"


def send_now(gate, action):
    grant = gate.agent.request(action, send=True)
    gate.reviewer.approve(grant.id, grant.fingerprint)
    return gate.agent.wait(grant.id, 60).state.name


def test_of_300_emails_approved_for_tomorrow_297_arrive_once_and_none_early(store_url, smtp):
    mail = f'\n[tenants.default.mail]\nurl = "{smtp.url}"\nsenders = ["*"]\n'
    with ClockedGate(store_url, CAP, mail) as gate:
        smtp.replies[BOUNCED] = ["550 5.1.1 No such user"]
        assert send_now(gate, offer(80, "before")) == "FAILED"
        assert [send_now(gate, offer(299, "before", subject=f"News {n}")) for n in range(3)] == ["SENT"] * 3
        smtp.reset()
        nine = datetime.fromtimestamp(gate.clock.time // 10**6, UTC) + timedelta(hours=15)
        asked = batch(gate.agent, "request", [{"action": offer(n), "send": True, "send_at": nine} for n in range(300)])
        waiting = gate.reviewer.list(task="spring", states=["pending"])
        batch(gate.reviewer, "approve", [{"shown": {"grant_id": g.id, "fingerprint": g.fingerprint}} for g in waiting])
        assert (len(asked), len(waiting)) == (300, 298)
        evening = gate.clock.time

    gate = ClockedGate(store_url, CAP, mail)
    gate.clock.advance(max(evening - gate.clock.time, 0) / 1e6)
    with gate:
        gate.agent.suppress(LEAVES)
        gate.clock.advance(nine.timestamp() - gate.clock.time / 1e6 - 60)
        assert send_now(gate, offer(1000, "urgent")) == "SENT"
        assert [one.recipients for one in smtp.received] == [["p1000@x.example"]]
        assert not [one for one in events(gate.reviewer) if one["kind"] == "denied"], "the mailer tried early"
        smtp.reset()
        gate.clock.advance(60)
        eventually(lambda: not gate.agent.list(task="spring", states=["approved", "consumed"], limit=1), 120)
        ends = Counter((grant.state.name, grant.rule) for grant in gate.agent.list(task="spring"))

    assert ends == {("SENT", ""): 297, ("REJECTED", "cap"): 1, ("REJECTED", "sendlatch:suppression"): 2}
    everyone = {f"p{number}@x.example" for number in range(300)}
    assert sorted(one.recipients[0] for one in smtp.received) == sorted(everyone - {LEAVES, BOUNCED, HAD_THREE})
    assert {one.message["Date"].datetime for one in smtp.received} == {nine}
