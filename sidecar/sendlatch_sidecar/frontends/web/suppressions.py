"""The suppression list: looking an address up, adding one and taking one off."""

from starlette.responses import Response

from sendlatch.errors import Forbidden, Invalid, LimitExceeded, NotConfigured, SendlatchError
from sendlatch.v1 import suppression_pb2 as pb
from sendlatch_sidecar.core.addressing import mailbox_of
from sendlatch_sidecar.core.principal import READERS
from sendlatch_sidecar.core.suppression import PREFIX, entry_name
from sendlatch_sidecar.frontends.web.exchange import Exchange, redirect
from sendlatch_sidecar.frontends.web.threads import in_thread
from sendlatch_sidecar.screening.listing import as_typed, entry_of

_PAGE = 50
_SOURCES = {"AGENT": pb.SUPPRESSION_SOURCE_AGENT, "BOUNCE": pb.SUPPRESSION_SOURCE_BOUNCE}


async def show(exchange: Exchange, problem: SendlatchError | None = None) -> Response:
    who = exchange.reviewer
    tenants = [tenant for tenant in who.tenants if who.actors_in(tenant, *READERS)]
    tenant = exchange.field("tenant") or exchange.query("tenant") or tenants[0]
    typed, page, address, listing = exchange.query("address").strip(), exchange.query("page"), "", None
    try:
        address = typed and await in_thread(entry_of, typed)
        if address or who.sees_all(tenant) or tenant not in tenants:
            request = pb.ListSuppressionsRequest(tenant=tenant, address=typed, page_size=_PAGE, page_token=page)
            listing = await exchange.gate.list_suppressions(exchange.credential, request)
    except (Invalid, NotConfigured) as error:
        problem = problem or error
    values: dict[str, object] = {
        "tenants": tenants,
        "tenant": tenant,
        "typed": typed,
        "address": address,
        "listing": listing,
    }
    values |= {"did": exchange.query("did"), "form": exchange.form, "paged": bool(page), **_SOURCES}
    # An erased entry can be taken off by whoever has typed its address.
    named = (address, mailbox_of(address)) if "@" in address else ()
    values["erased"] = {entry_name(one).removeprefix(PREFIX): one for one in named}
    return await exchange.page("suppressions.html", problem, **values)


async def change(exchange: Exchange) -> Response:
    gate, tenant, removing = exchange.gate, exchange.field("tenant"), exchange.field("remove")
    try:
        about = [as_typed(await in_thread(entry_of, removing or exchange.field("address")))]
        if removing:
            removal = pb.RemoveSuppressionsRequest(tenant=tenant, addresses=about)
            await gate.remove_suppressions(exchange.credential, removal)
        else:
            addition = pb.AddSuppressionsRequest(tenant=tenant, addresses=about, note=exchange.field("note").strip())
            await gate.add_suppressions(exchange.credential, addition)
    except (Invalid, Forbidden, LimitExceeded) as error:
        return await show(exchange, error)
    return redirect("/suppressions", tenant=tenant, address=about[0], did="remove" if removing else "add")
