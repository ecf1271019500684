"""Who gets in: what every route checks before its handler runs.

A browser sends its cookie to every port of the page's host. So `signin.js` adds a key to each form, from storage that
only this origin can read, and a session that was started with a key takes no form without it.
"""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import urlencode

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from sendlatch.errors import Forbidden, NotFound, SendlatchError, Unauthenticated
from sendlatch_sidecar.frontends.web.exchange import Exchange, Handler, Site, redirect
from sendlatch_sidecar.frontends.web.signin import ask, page_at, show_kept
from sendlatch_sidecar.gate import fits
from sendlatch_sidecar.logs import failure_of

Endpoint = Callable[[Request], Awaitable[Response]]
_SECRET_FIELDS = {"csrf", "key"}


class Entrance:
    """Turns handlers into the endpoints of routes."""

    def __init__(self, site: Site) -> None:
        self._site = site

    def public(self, handler: Handler) -> Endpoint:
        async def endpoint(request: Request) -> Response:
            exchange = Exchange(self._site, request)
            try:
                return await handler(exchange)
            except Exception as error:
                return await exchange.page("problem.html", problem=failure_of(error))

        return endpoint

    def signed_in(self, handler: Handler) -> Endpoint:
        async def checked(exchange: Exchange) -> Response:
            with suppress(Unauthenticated, Forbidden):
                exchange.identity = await exchange.gate.signed_in(exchange.session)
            if not exchange.posted:
                return await handler(exchange) if exchange.identity else redirect("/login", next=exchange.address)
            await exchange.read_form()
            if exchange.identity and fits(exchange.session, exchange.field("key")):
                return await handler(exchange) if exchange.form_is_of_this_session() else await _keep_form(exchange)
            exchange.identity = None
            return await _keep_form(exchange)

        return self.public(checked)

    async def no_such_page(self, request: Request, error: Exception) -> Response:
        """For an address that has no page, or that only takes a form."""
        assert isinstance(error, HTTPException)
        exchange = Exchange(self._site, request)
        with suppress(SendlatchError):
            exchange.identity = await exchange.gate.signed_in(exchange.session)
        response = await exchange.page("problem.html", NotFound("There is no page at this address."))
        response.status_code = error.status_code
        response.headers.update(error.headers or {})
        return response


async def _keep_form(exchange: Exchange) -> Response:
    """Does nothing that the form asks, and hands it back for the page that it came from."""
    kept = urlencode([(name, value) for name, value in exchange.form.multi_items() if name not in _SECRET_FIELDS])
    came_from = re.sub(r"^https?://[^/]*", "", exchange.request.headers.get("referer", ""))
    wanted = page_at(exchange, came_from) or page_at(exchange, exchange.address)
    if exchange.identity:
        problem = Forbidden("This form is from an earlier sign-in, so nothing was done.")
        return await show_kept(exchange, wanted, kept, problem)
    return await ask(exchange, wanted, Unauthenticated("Your sign-in has ended, so nothing was done."), kept)
