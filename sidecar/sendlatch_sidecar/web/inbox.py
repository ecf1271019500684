"""The lists of grants."""

from collections import defaultdict
from contextlib import suppress

from starlette.responses import PlainTextResponse, Response

from sendlatch.errors import NotFound
from sendlatch.v1.gate_pb2 import Filter, GetRequest, ListRequest
from sendlatch.v1.grant_pb2 import Grant
from sendlatch_sidecar.core import states
from sendlatch_sidecar.web.visit import Visit

VIEWS = {
    "review": ("To review", [states.PENDING]),
    "uncertain": ("Uncertain", [states.UNCERTAIN]),
    "approved": ("Approved", [states.APPROVED, states.CONSUMED]),
    "sent": ("Sent", [states.SENT]),
    "unsent": ("Not sent", [states.FAILED, states.REJECTED, states.REVOKED, states.EXPIRED]),
    "all": ("All", []),
}
_ROWS = 50


async def show(visit: Visit) -> Response:
    reader, engine = visit.gate.reader, visit.gate.engine
    assert visit.reviewer
    seen = await _revision(visit)
    search, token = visit.query("q").strip(), visit.query("page")
    view = "all" if search else visit.query("view") if visit.query("view") in VIEWS else "review"
    campaigns = await visit.call(reader.campaigns, _ROWS) if view == "review" else []
    grouped = defaultdict(list)
    for _, newest in campaigns:
        grouped[newest.tenant].append(newest.task)
    request = ListRequest(filter=Filter(states=VIEWS[view][1]), search=search, page_size=_ROWS, page_token=token)
    counted = ("review", "uncertain", "approved")
    return await visit.page(
        "inbox.html",
        views=VIEWS,
        view=view,
        counts={name: await visit.call(reader.count, Filter(states=VIEWS[name][1])) for name in counted},
        campaigns=[] if token else campaigns,
        listing=await visit.call(reader.page, request, grouped),
        pauses=[
            why
            for tenant in visit.reviewer.tenants
            if (why := await engine.work(engine.store.note, f"paused:{tenant}"))
        ],
        done=await just_decided(visit),
        revision=seen,
    )


async def just_decided(visit: Visit) -> Grant | None:
    with suppress(NotFound):
        if grant_id := visit.query("done"):
            return (await visit.call(visit.gate.reader.get, GetRequest(grant_id=grant_id, omit_action=True))).grant
    return None


async def revision(visit: Visit) -> Response:
    """A short text that changes when the page that asks for it would."""
    if grant_id := visit.query("grant"):
        grant = (await visit.call(visit.gate.reader.get, GetRequest(grant_id=grant_id, omit_action=True))).grant
        return PlainTextResponse(grant_revision(grant))
    return PlainTextResponse(await _revision(visit))


def grant_revision(grant: Grant) -> str:
    return f"{grant.state}.{grant.update_time.ToMicroseconds()}"


async def _revision(visit: Visit) -> str:
    assert visit.reviewer
    heads = await visit.gate.engine.work(visit.gate.engine.store.heads)
    return str(sum(head.seq for tenant, head in heads.items() if tenant in visit.reviewer.tenants))
