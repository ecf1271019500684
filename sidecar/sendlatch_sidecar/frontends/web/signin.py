"""Signing in and out. Opening a link only shows a button, because scanners and chat previews open links too."""

import re
import secrets
from contextlib import suppress

from starlette.responses import Response
from starlette.routing import Match, Route

from sendlatch.errors import Forbidden, SendlatchError, Unauthenticated
from sendlatch_sidecar.core.spans import SECOND
from sendlatch_sidecar.frontends.web.exchange import Exchange, Site, parse_form, redirect
from sendlatch_sidecar.gate import SESSION_LIFETIME, LoginLink, Token

_WANTED_SECONDS = 30 * 60
_LEFT_SECONDS = 90 * 24 * 3600
# They are given back to their form too, but mean nothing to a reader.
_UNTYPED_FIELDS = {
    *("back", "claim", "confirmation", "decision", "draft", "failed", "grant", "opened"),
    *("remove", "scope", "shown", "uncounted", "understood"),
}
_MAX_TYPED_FIELDS = 20


async def login(exchange: Exchange) -> Response:
    site, code = exchange.site, exchange.request.path_params.get("code")
    wanted = page_at(exchange, exchange.query("next"))
    if code and not wanted:
        wanted = page_at(exchange, exchange.request.cookies.get(_wanted_cookie(site), ""))
    if not exchange.posted:
        return await (ask(exchange, wanted, by_link=True) if code else offer(exchange, wanted))
    await exchange.read_form()
    token, kept = exchange.field("token").strip(), exchange.field("kept")
    try:
        if not (token or code):
            raise Unauthenticated("Paste your reviewer's token.")
        credential = LoginLink(code, exchange.field("attempt")) if code and not token else Token(token)
        session = await exchange.gate.sign_in(credential, exchange.field("key"))
    except (Unauthenticated, Forbidden) as error:
        return await ask(exchange, wanted, error, kept)
    return await enter(exchange, session, wanted, kept)


async def enter(exchange: Exchange, session: str, wanted: str | None, kept: str = "") -> Response:
    """Gives the browser a new session in place of any that it had."""
    site = exchange.site
    if exchange.session:
        await exchange.gate.sign_out(exchange.session)
    # A script would have taken what was kept, to put it back in its form.
    response = await show_kept(exchange, wanted, kept) if kept else redirect(wanted or "/")
    site.set_cookie(response, site.cookie, session, SESSION_LIFETIME // SECOND)
    for name in exchange.request.cookies.keys() & {_wanted_cookie(site), _left_cookie(site)}:
        site.delete_cookie(response, name)
    return response


async def leave(exchange: Exchange, response: Response) -> None:
    """Ends the session. The provider's own goes on, and would sign the next person in as this one."""
    site = exchange.site
    if exchange.session:
        await exchange.gate.sign_out(exchange.session)
    site.delete_cookie(response, site.cookie)
    if exchange.gate.sign_on.offered:
        site.set_cookie(response, _left_cookie(site), "1", _LEFT_SECONDS)


def has_left(exchange: Exchange) -> bool:
    """Whether the last person in this browser signed out or was refused."""
    return _left_cookie(exchange.site) in exchange.request.cookies


async def logout(exchange: Exchange) -> Response:
    """It needs no key, so that a browser that has lost its own can still end the session."""
    await exchange.read_form()
    if exchange.session and not exchange.form_is_of_this_session():
        raise Forbidden("This form is from an earlier sign-in, so you are still signed in. Open the page again.")
    await leave(exchange, response := redirect("/login"))
    return response


async def offer(exchange: Exchange, wanted: str | None, problem: SendlatchError | None = None) -> Response:
    """The sign-in page for a browser that may be signed in already, as after Back."""
    with suppress(SendlatchError):
        exchange.identity = await exchange.gate.signed_in(exchange.session)
    return await ask(exchange, wanted, problem)


async def ask(
    exchange: Exchange, wanted: str | None, problem: SendlatchError | None = None, kept: str = "", by_link: bool = False
) -> Response:
    attempt = secrets.token_urlsafe() if by_link else None
    # In full, since the provider sends the browser back to that address, and its cookie must be there.
    sign_on = f"{exchange.gate.public_url}/login/sso" if exchange.gate.sign_on.offered else None
    response = await exchange.page(
        "login.html", problem, attempt=attempt, wanted=wanted, kept=kept, typed=_typed(kept), sign_on=sign_on
    )
    # A link is made elsewhere and knows nothing of what was wanted, so the browser has to remember.
    if wanted and wanted != "/" and not by_link:
        site = exchange.site
        site.set_cookie(response, _wanted_cookie(site), wanted, _WANTED_SECONDS)
    return response


async def show_kept(
    exchange: Exchange, wanted: str | None, kept: str, problem: SendlatchError | None = None
) -> Response:
    return await exchange.page("not_done.html", problem, wanted=wanted, kept=kept, typed=_typed(kept))


def _typed(kept: str) -> list[tuple[str, str]]:
    fields = [(name, text) for name, text in parse_form(kept).multi_items() if text and name not in _UNTYPED_FIELDS]
    return sorted(fields, key=lambda field: -len(field[1]))[:_MAX_TYPED_FIELDS]


def _wanted_cookie(site: Site) -> str:
    return f"{site.cookie}-wanted"


def _left_cookie(site: Site) -> str:
    return f"{site.cookie}-left"


def page_at(exchange: Exchange, address: str) -> str | None:
    """The address, if one of this site's pages is there."""
    found = re.fullmatch(r"(?!/login|/revision)((?:/[\w-]+)+|/)(?:\?[!-~]{0,2000})?", address, re.ASCII)
    scope = {"type": "http", "method": "GET", "path": found[1] if found else ""}
    routes = (route for route in exchange.request.app.routes if isinstance(route, Route))
    return address if found and any(route.matches(scope)[0] == Match.FULL for route in routes) else None
