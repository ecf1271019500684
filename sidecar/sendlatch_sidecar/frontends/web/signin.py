"""Signing in and out. Opening a link only shows a button, because scanners and chat previews open links too."""

import re

from starlette.responses import Response

from sendlatch.errors import Forbidden, Unauthenticated
from sendlatch_sidecar.core.spans import SECOND
from sendlatch_sidecar.frontends.web.exchange import Exchange, redirect
from sendlatch_sidecar.gate import SESSION_LIFETIME, LoginLink, Token


async def login(exchange: Exchange) -> Response:
    site, code = exchange.site, exchange.request.path_params.get("code")
    token = exchange.field("token").strip()
    if not exchange.posted:
        return await exchange.page("login.html", by_link=bool(code))
    if not (token or code):
        return await exchange.page("login.html", Unauthenticated("Paste your reviewer's token."), by_link=False)
    try:
        session = await exchange.gate.sign_in(LoginLink(code) if code and not token else Token(token))
    except (Unauthenticated, Forbidden) as error:
        return await exchange.page("login.html", error, by_link=False)
    wanted = exchange.query("next")
    response = redirect(wanted if re.fullmatch(r"/(?:grants/\w+|(?:task)?\?[\w%&=+.~-]*)", wanted) else "/")
    response.set_cookie(site.cookie, session, SESSION_LIFETIME // SECOND, secure=site.secure, httponly=True)
    return response


async def logout(exchange: Exchange) -> Response:
    await exchange.gate.sign_out(exchange.session)
    response = redirect("/login")
    response.delete_cookie(exchange.site.cookie, secure=exchange.site.secure, httponly=True)
    return response
