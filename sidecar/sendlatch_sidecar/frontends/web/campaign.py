"""The drafts of one task, reviewed together: one in full, and what varies in each of the others."""

from collections.abc import Iterator, Sequence

from starlette.responses import Response

from sendlatch.errors import Busy, Invalid, LimitExceeded, NotFound, SendlatchError
from sendlatch.v1.gate_pb2 import ListRequest
from sendlatch.v1.grant_pb2 import Grant
from sendlatch_sidecar.frontends.web.decisions import approve_or_reject
from sendlatch_sidecar.frontends.web.exchange import Exchange, redirect
from sendlatch_sidecar.frontends.web.threads import in_thread
from sendlatch_sidecar.review.campaigns import MAX_DRAFTS, Campaign, campaign_of
from sendlatch_sidecar.review.variation import Difference, differences

_MAX_CHARACTERS = 1_000_000
_BYTES_AT_ONCE = 8 * 2**20


async def show(exchange: Exchange) -> Response:
    gate, credential, campaign = exchange.gate, exchange.credential, _named(exchange)
    listed = (await gate.list(credential, ListRequest(filter=campaign.drafts(), page_size=MAX_DRAFTS))).grants[::-1]
    if len(listed) < 2 or not campaign.task:
        return redirect(f"/grants/{listed[0].id}" if listed and campaign.task else "/")
    model = await gate.show(credential, listed[0].id)

    def compare(grants: list[Grant]) -> list[tuple[Grant, list[Difference]]]:
        found = [(grant, differences(model.action, grant.action)) for grant in grants]
        for grant in grants:
            grant.ClearField("action")
        return [(Grant.FromString(grant.SerializeToString()), varies) for grant, varies in found]  # Frees the email.

    drafts: list[tuple[Grant, list[Difference]]] = [(model, [])]
    room = _MAX_CHARACTERS
    for some in _in_lots(listed[1:]):
        answers = await gate.show.each(credential, [grant.id for grant in some])
        for failure in answers:
            # A draft that does not fit just now is left for another round.
            if isinstance(failure, SendlatchError) and not isinstance(failure, NotFound | Busy | LimitExceeded):
                raise failure
        grants = [grant for grant in answers if isinstance(grant, Grant) and campaign_of(grant)]
        for grant, varies in await in_thread(compare, grants):
            # A draft is shown with all that varies in it, or else left for another round.
            if (size := sum(len(span.text) for one in varies for span in one.spans)) <= room:
                room -= size
                drafts.append((grant, varies))
    return await exchange.page(
        "task.html", grant=model, drafts=drafts, waiting=await gate.count(credential, campaign.drafts())
    )


async def decide(exchange: Exchange) -> Response:
    chosen, campaign = exchange.form.getlist("shown"), _named(exchange)
    if not 0 < len(chosen) <= MAX_DRAFTS:
        raise Invalid("No draft was ticked, so nothing was done.")
    failures = await approve_or_reject(exchange, chosen)
    return await exchange.page(
        "decided.html",
        decision=exchange.field("decision"),
        count=len(chosen) - len(failures),
        failures=failures,
        wanted=campaign,
        waiting=await exchange.gate.count(exchange.credential, campaign.drafts()),
    )


def _named(exchange: Exchange) -> Campaign:
    return Campaign(exchange.query("tenant"), exchange.query("task"))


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
