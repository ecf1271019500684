"""Watch: grants as they change. A cursor is each tenant's place in its audit chain, which has no gaps."""

import asyncio
from collections.abc import AsyncGenerator
from dataclasses import replace
from urllib.parse import parse_qsl, urlencode

import orjson

from sendlatch.errors import Invalid, Unavailable
from sendlatch.v1.gate_pb2 import WatchRequest, WatchResponse
from sendlatch_sidecar.admission import Caller
from sendlatch_sidecar.engine import Plan
from sendlatch_sidecar.gate import Gate
from sendlatch_sidecar.reader import matches, queries
from sendlatch_sidecar.store.interface import GrantRow, Store

_PAGE = 200
# Lets changes gather, so that a busy tenant costs a watcher a read for many and not for each.
_PAUSE = 0.005


async def watch(gate: Gate, caller: Caller, message: WatchRequest) -> AsyncGenerator[WatchResponse, None]:
    """Ends only with an error. The next response is not read until the last has been sent."""
    if message.grant_id:
        with gate.engine.feed.subscribe(caller.principal.tenants, message.grant_id) as changed:
            last = None
            while True:
                record = await gate.engine.run(caller, gate.reader.read(caller, message.grant_id))
                if record != last:
                    yield WatchResponse(grants=[gate.reader.view(record)])
                last = record
                await _wait(gate, changed)

    store = gate.engine.store
    tenants = [query.tenant for query in queries(caller.principal, message.filter)]

    def respond(rows: list[GrantRow], places: dict[str, int]) -> Plan[WatchResponse]:
        records = yield from gate.reader.current(caller, rows)
        grants = [gate.reader.view(record) for record in records if matches(message.filter, record)]
        return WatchResponse(grants=grants, cursor=urlencode(places))

    with gate.engine.feed.subscribe(tenants) as changed:
        heads = await gate.engine.work(store.heads)
        latest = {tenant: heads[tenant].seq if tenant in heads else 0 for tenant in tenants}
        places = _places(message.cursor)
        # A cursor from beyond the head is from before a restore, and says nothing about this store.
        if places.keys() != latest.keys() or any(places[tenant] > latest[tenant] for tenant in tenants):
            places = latest
            for query in queries(caller.principal, message.filter, only_live=True):
                while rows := await gate.engine.work_for(caller, store.find, query, _PAGE):
                    yield await gate.engine.run(caller, respond(rows, {}))
                    query = replace(query, before=rows[-1].id)
        yield WatchResponse(cursor=urlencode(places))

        while True:
            for tenant in tenants:
                more = True
                while more:
                    before = places[tenant]
                    places[tenant], rows = await gate.engine.work_for(caller, _changes, store, tenant, before)
                    more = places[tenant] - before == _PAGE
                    response = await gate.engine.run(caller, respond(rows, places))
                    if response.grants:
                        yield response
            await asyncio.sleep(_PAUSE)
            await _wait(gate, changed)


def _changes(store: Store, tenant: str, after: int) -> tuple[int, list[GrantRow]]:
    events = store.events(tenant, after, _PAGE)
    # A denial changes nothing, and would set a worker that consumes what it sees going round.
    order = {event.grant_id: event.seq for event in events if orjson.loads(event.line)["kind"] != "denied"}
    rows = store.grants(order) if order else []
    return events[-1].seq if events else after, sorted(rows, key=lambda row: order[row.id])


async def _wait(gate: Gate, changed: asyncio.Event) -> None:
    if not gate.engine.feed.stopped:
        await changed.wait()
        changed.clear()
    if gate.engine.feed.stopped:
        raise Unavailable("The sidecar is stopping. Watch again from your cursor.")


def _places(cursor: str) -> dict[str, int]:
    try:
        return {tenant: abs(int(seq)) for tenant, seq in parse_qsl(cursor, strict_parsing=True)}
    except ValueError:
        raise Invalid("cursor: pass the cursor of an earlier response.") from None
