"""The page for a campaign of 1,000 drafts."""

import os
import uuid

from sendlatch import Attachment
from tests.bench.lives import BODY, email
from tests.bench.probes import cpu_seconds, milliseconds, signed_in
from tests.bench.servers import sidecar
from tests.support import batch, memory


def request(gate, fields_of):
    """Gives the address of their page."""
    task = uuid.uuid4().hex
    drafts = ({"task": task, "text": f"Dear {n}, {BODY}"} | fields_of(n) for n in range(1000))
    batch(gate.agent, "request", [{"action": email(**fields)} for fields in drafts])
    return f"/task?tenant=default&task={task}"


def page(gate):
    """The first look compares the drafts. The next finds that done, as it does after the inbox has been seen."""
    address, found = request(gate, lambda _: {}), {}
    with signed_in(gate) as http:
        for look in ("first", "next"):
            before = cpu_seconds(gate.process.pid)
            found[f"{look}_ms"] = milliseconds(lambda: http.get(address).raise_for_status())
            found[f"{look}_cpu_ms"] = (cpu_seconds(gate.process.pid) - before) * 1000
    gate.reviewer.revoke_all(tenant="default")
    return found


def peak():
    """When the first draft has a 3 MB picture."""
    picture = Attachment(filename="a.png", content=os.urandom(3_000_000), content_id="a", inline=True)
    with sidecar(web=True) as gate, signed_in(gate) as http:
        address = request(gate, lambda n: {} if n else {"html": '<img src="cid:a">', "attachments": picture})
        before = memory(gate.process.pid)
        http.get(address).raise_for_status()
        return {"mib": memory(gate.process.pid, "VmHWM") - before}
