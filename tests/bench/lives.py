"""An email's whole life from Python: Request, Approve, Consume and Report."""

import asyncio
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

from sendlatch import AsyncClient, State, compose

BODY = "All green this week. " * 92
AT_ONCE = 64


def email(**fields):
    name = uuid.uuid4().hex
    usual = {"sender": "Bot <bot@acme.example>", "to": f"{name[:10]}@customer.example", "subject": f"Report {name}"}
    return compose(**usual | {"text": BODY} | fields)


def in_threads(life, count):
    with ThreadPoolExecutor(AT_ONCE) as pool:
        list(pool.map(life, range(count // 10)))
        started = time.perf_counter()
        list(pool.map(life, range(count)))
        return {"rate": count / (time.perf_counter() - started)}


def with_client(gate, count):
    def life(_):
        action = email()
        grant = gate.agent.request(action)
        gate.reviewer.approve(grant.id, grant.fingerprint)
        assert gate.adapter.report(gate.adapter.consume(grant.id, action), "accepted").state is State.SENT

    return in_threads(life, count)


def with_async_client(gate, count):
    async def run():
        agent, reviewer, adapter = (AsyncClient(gate.target, gate.tokens[r]) for r in ("agent", "reviewer", "adapter"))

        async def live(left):
            for _ in left:
                action = email()
                grant = await agent.request(action)
                await reviewer.approve(grant.id, grant.fingerprint)
                assert (await adapter.report(await adapter.consume(grant.id, action), "accepted")).state is State.SENT

        async with agent, reviewer, adapter:
            for lives in (count // 10, count):
                started, left = time.perf_counter(), iter(range(lives))
                await asyncio.gather(*(live(left) for _ in range(AT_ONCE)))
            return {"rate": count / (time.perf_counter() - started)}

    return asyncio.run(run())
