"""Signing in and out. Opening a link only shows a button, because scanners and chat previews open links too."""

import re

from starlette.responses import Response

from sendlatch.errors import Forbidden, Unauthenticated
from sendlatch_sidecar.core.terms import SECOND
from sendlatch_sidecar.logins import SESSION_LIFETIME
from sendlatch_sidecar.web.visit import Visit, redirect


async def login(visit: Visit) -> Response:
    site, code = visit.site, visit.request.path_params.get("code")
    token = visit.field("token")
    if not visit.posted:
        return await visit.page("login.html", by_link=bool(code))
    try:
        session = await (site.logins.by_token(token) if token or not code else site.logins.by_link(code))
    except (Unauthenticated, Forbidden) as error:
        return await visit.page("login.html", error, by_link=False)
    wanted = visit.query("next")
    response = redirect(wanted if re.fullmatch(r"/(?:grants/\w+|(?:task)?\?[\w%&=+.~-]*)", wanted) else "/")
    response.set_cookie(site.cookie, session, SESSION_LIFETIME // SECOND, secure=site.secure, httponly=True)
    return response


async def logout(visit: Visit) -> Response:
    await visit.site.logins.end(visit.session)
    response = redirect("/login")
    response.delete_cookie(visit.site.cookie, secure=visit.site.secure, httponly=True)
    return response
