"""Many live grants or suppressed addresses at once."""

import asyncio
import html
import os
import re
import time
import uuid

from sendlatch import AsyncClient, State
from tests.bench.lives import email
from tests.bench.seed import prose
from tests.bench.servers import sidecar
from tests.bench.wide.meter import Meter
from tests.support import batch, eventually
from tests.support.campaigns import offer
from tests.support.smtp import ScriptedSmtp

_CAP = """[[rules]]
name = "cap"
when = 'recipients.exists(r, r.sent_week >= {0})'
effect = "deny"
"""


def cap(emails):
    return _CAP.format(emails)


def _request(meter, drafts, **more):
    items = [{"action": draft, **more} for draft in drafts]
    return [answer.grant for answer in meter("Request, in batches", batch, meter.gate.agent, "request", items)]


def _approve(gate, grants):
    batch(gate.reviewer, "approve", [{"shown": {"grant_id": g.id, "fingerprint": g.fingerprint}} for g in grants])


def _inbox(meter):
    """The first look compares the drafts."""
    meter.page("inbox", "/")
    meter.page("inbox, again", "/")


def _campaign(meter, size, smtp):
    task = uuid.uuid4().hex
    _request(meter, [offer(n, task, rich=True) for n in range(size)], send=True)
    _inbox(meter)
    page = meter.page("task", f"/task?tenant=default&task={task}")
    meter.command("review", "review", "--task", task, input="s\n")
    form = {
        name: [*map(html.unescape, re.findall(f'name="{name}"[^>]* value="([^"]*)"', page.text))]
        for name in ("csrf", "shown")
    }
    assert len(form["shown"]) == size
    smtp.reset()

    def approve_and_send():
        meter.http.post(page.url, data=form | {"decision": "approve"}).raise_for_status()
        eventually(lambda: len(smtp.received) == size, 120)

    meter("approve on the page, and send", approve_and_send)


def _drafts(meter, size, draft):
    task = uuid.uuid4().hex
    _request(meter, [draft(task, n) for n in range(size)])
    _inbox(meter)
    meter("List", meter.gate.reviewer.list, states=["pending"])
    meter.command("review", "review", input="q\n")
    meter("revoke all", meter.gate.reviewer.revoke_all, tenant="default")


_DRAFTS = {
    "unlike drafts of one task": (200, lambda task, n: email(task=task, subject=prose(5), text=prose(60))),
    "drafts, each with its task": (200, lambda task, n: email(task=f"{task}-{n}")),
    "drafts, five to a campaign": (200, lambda task, n: offer(n, f"{task}-{n // 5}")),
}


def _waiters(meter, size):
    gate = meter.gate
    grants = _request(meter, [email() for _ in range(size)])

    async def wake():
        async with AsyncClient(gate.target, gate.tokens["agent"]) as agent:
            waiting = asyncio.gather(*(agent.wait(grant.id) for grant in grants))
            await asyncio.to_thread(_approve, gate, grants)
            assert {grant.state for grant in await waiting} == {State.APPROVED}

    meter("wait, approve and wake", asyncio.run, wake())
    gate.reviewer.revoke_all(tenant="default")


def _scheduled(meter, size, recipient):
    gate, name, soon = meter.gate, uuid.uuid4().hex, int(time.time()) + 3600
    items = [
        {"action": email(to=recipient(name, n)), "send": True, "send_at": {"seconds": soon + n * 300}}
        for n in range(size)
    ]
    grants = [answer.grant for answer in meter("Request, in batches", batch, gate.agent, "request", items)]
    meter("Approve, in batches", _approve, gate, grants)
    one = meter("one more Request", gate.agent.request, email(to=recipient(name, 0)))
    meter("one more Approve", gate.reviewer.approve, one.id, one.fingerprint)
    meter.page("approved", "/?view=approved")
    meter("a second's rest", time.sleep, 1)
    meter("revoke all", gate.reviewer.revoke_all, tenant="default")


def _stricter(meter, size):
    gate, word = meter.gate, uuid.uuid4().hex
    _request(meter, [email(text=f"The code is {word}.") for _ in range(size)])
    rule = f'[[rules]]\nname = "code"\nwhen = \'words.contains("{word}")\'\neffect = "deny"\n'
    (gate.folder / "policy.toml").write_text(rule)
    meter("reject them all", eventually, lambda: time.sleep(0.2) or not gate.reviewer.list(states=["pending"], limit=1))


def _suppressions(meter, size, folder):
    listed = [f"{os.urandom(6).hex()}@d{n % 500}.example" for n in range(size)]
    (file := folder / "list.csv").write_text("\n".join(["email", *listed]))
    meter.command("suppress import", "suppress", "import", file)
    meter.command("suppress list", "suppress", "list")
    meter.page("list", "/suppressions")
    meter.page("one address", f"/suppressions?address={listed[0]}")
    meter("Request", meter.gate.agent.request, email())
    meter("unsuppress", meter.gate.reviewer.unsuppress, listed)


def measure(bench, stack, new_store):
    smtp = stack.enter_context(ScriptedSmtp())
    with sidecar(store=new_store(), web=True, mail=smtp.url) as gate, Meter(gate) as meter:
        yield "drafts of a campaign", meter.at_both_sizes(100, _campaign, smtp)
        for title, (usual, draft) in _DRAFTS.items():
            yield title, meter.at_both_sizes(usual, _drafts, draft)
        yield "waiting agents", meter.at_both_sizes(100, _waiters)
        yield "suppressed addresses", meter.at_both_sizes(5000, _suppressions, bench.folder)
    with sidecar(store=new_store(), web=True, mail=smtp.url, policy=cap(100_000)) as gate, Meter(gate) as meter:
        yield "scheduled under a cap", meter.at_both_sizes(200, _scheduled, "{}-{}@customer.example".format)
        yield "scheduled for one person", meter.at_both_sizes(200, _scheduled, "{}@customer.example".format)
        yield "drafts under a stricter policy", meter.at_both_sizes(200, _stricter)
