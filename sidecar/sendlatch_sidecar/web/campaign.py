"""The drafts of one task, reviewed together: one in full, and what varies in each of the others."""

from collections.abc import Iterator, Sequence

from starlette.responses import Response

from sendlatch import canonical
from sendlatch.errors import Invalid, SendlatchError
from sendlatch.v1.gate_pb2 import Filter, GetRequest, ListRequest
from sendlatch.v1.grant_pb2 import Grant
from sendlatch_sidecar.core import states
from sendlatch_sidecar.core.variation import Difference, differences
from sendlatch_sidecar.web.decisions import verdict
from sendlatch_sidecar.web.visit import Visit, redirect

_MOST_DRAFTS = 1000
_MOST_CHARACTERS = 1_000_000
_BYTES_AT_ONCE = 8 * 2**20


async def show(visit: Visit) -> Response:
    gate, wanted = visit.gate, Filter(tenant=visit.query("tenant"), task=visit.query("task"), states=[states.PENDING])
    listed = (await visit.call(gate.reader.page, ListRequest(filter=wanted, page_size=_MOST_DRAFTS))).grants[::-1]
    if len(listed) < 2 or not wanted.task:
        return redirect(f"/grants/{listed[0].id}" if listed and wanted.task else "/")
    model = await visit.grant(listed[0].id)

    def compare(grants: list[Grant]) -> list[tuple[Grant, list[Difference]]]:
        found = [
            (grant, differences(model.action, canonical.verified(grant.action, grant.fingerprint))) for grant in grants
        ]
        for grant in grants:
            grant.ClearField("action")
        return [(Grant.FromString(grant.SerializeToString()), varies) for grant, varies in found]  # Frees the email.

    drafts: list[tuple[Grant, list[Difference]]] = [(model, [])]
    room = _MOST_CHARACTERS
    for some in _in_lots(listed[1:]):
        with visit.caller() as caller:
            answers = await gate.engine.run_all(
                caller, [gate.reader.get(caller, GetRequest(grant_id=g.id)) for g in some]
            )
        grants = [answer.grant for answer in answers if not isinstance(answer, SendlatchError)]
        for grant, varies in await gate.engine.work(compare, [g for g in grants if g.state == states.PENDING]):
            # A draft is shown with all that varies in it, or else left for another round.
            if (size := sum(len(span.text) for one in varies for span in one.spans)) <= room:
                room -= size
                drafts.append((grant, varies))
    return await visit.page(
        "task.html", grant=model, drafts=drafts, waiting=await visit.call(gate.reader.count, wanted)
    )


async def decide(visit: Visit) -> Response:
    gate, chosen, decision = visit.gate, visit.form.getlist("shown"), visit.field("decision")
    if not 0 < len(chosen) <= _MOST_DRAFTS:
        raise Invalid("No draft was ticked, so nothing was done.")
    with visit.caller() as caller:
        plans = [verdict(caller, gate, decision, quoted, visit.field("reason").strip()) for quoted in chosen]
        failures = [answer for answer in await gate.engine.run_all(caller, plans) if answer]
    wanted = Filter(tenant=visit.query("tenant"), task=visit.query("task"), states=[states.PENDING])
    waiting = await visit.call(gate.reader.count, wanted)
    return await visit.page(
        "decided.html",
        decision=decision,
        count=len(chosen) - len(failures),
        failures=failures,
        wanted=wanted,
        waiting=waiting,
    )


def _in_lots(grants: Sequence[Grant]) -> Iterator[list[Grant]]:
    lot: list[Grant] = []
    size = 0
    for grant in grants:
        if lot and size + grant.summary.size > _BYTES_AT_ONCE:
            yield lot
            lot, size = [], 0
        lot.append(grant)
        size += grant.summary.size
    yield lot
