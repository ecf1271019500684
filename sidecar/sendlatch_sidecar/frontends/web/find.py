"""An auditor's pages: emails by date, person and approver, and each one as a file."""

from starlette.responses import Response

from sendlatch._wire.periods import period_in_words
from sendlatch.errors import Invalid
from sendlatch.v1.gate_pb2 import Filter, ListRequest
from sendlatch_sidecar.frontends.web import dates
from sendlatch_sidecar.frontends.web.exchange import Exchange, attachment
from sendlatch_sidecar.frontends.web.inbox import VIEWS
from sendlatch_sidecar.frontends.web.threads import in_thread

_ROWS = 50


async def show(exchange: Exchange) -> Response:
    fields = dates.typed(exchange, "q", "approved_by", "view")
    title, states = VIEWS.get(fields["view"], VIEWS["all"])
    request = ListRequest(filter=Filter(states=states), search=fields["q"], approved_by=fields["approved_by"])
    try:
        period, zone = dates.read(fields)
        request.MergeFrom(ListRequest(period=period, page_size=_ROWS, page_token=exchange.query("page")))
        listing = await exchange.gate.list(exchange.credential, request)
    except Invalid as problem:
        return await exchange.page("find.html", problem, title=title, fields=fields)
    when = period_in_words(period, zone)
    return await exchange.page("find.html", title=title, fields=fields, listing=listing, when=when, zone=zone)


async def email(exchange: Exchange) -> Response:
    from sendlatch.adapter.sent_copy import sent_copy  # Loads the email package.

    grant = await exchange.grant()
    return attachment(f"{grant.id}.eml", await in_thread(sent_copy, grant))
