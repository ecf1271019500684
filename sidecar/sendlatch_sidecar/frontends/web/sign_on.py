"""Single sign-on: off to the provider, and back.

The way back only shows a form, which `sign_on.js` sends at once. That is how the session gets this browser's key
(see entrance.py). A key given at the start would have to wait in a cookie, where another port could put its own.
"""

import re
import secrets
from urllib.parse import quote, unquote

from starlette.responses import RedirectResponse, Response

from sendlatch.errors import Forbidden, SendlatchError, Unauthenticated
from sendlatch_sidecar.core.spans import SECOND
from sendlatch_sidecar.frontends.web import signin
from sendlatch_sidecar.frontends.web.exchange import Exchange
from sendlatch_sidecar.gate import ATTEMPT_LIFETIME, SignOnCode, challenge_of, error_code

# Each tab's attempt has a cookie of its own, and a proxy refuses a request with too many.
_MAX_ATTEMPTS = 5
_MAX_ATTEMPTS_BYTES = 3000


async def begin(exchange: Exchange) -> Response:
    site, attempt = exchange.site, secrets.token_urlsafe()
    wanted = signin.page_at(exchange, exchange.query("next"))
    try:
        address = await exchange.gate.sign_on.begin(attempt, signin.has_left(exchange))
    except SendlatchError as problem:
        return await signin.ask(exchange, wanted, problem)
    response = RedirectResponse(address, 303)
    value = f"{attempt}.{quote(wanted or '', safe='')}"
    value = value if len(value) <= _MAX_ATTEMPTS_BYTES else attempt
    name = _cookie(exchange, challenge_of(attempt).state)
    site.set_cookie(response, name, value, ATTEMPT_LIFETIME // SECOND)
    earlier = [one for one in exchange.request.cookies.items() if one[0].startswith(_cookie(exchange, ""))]
    size = len(value)
    for count, (name, value) in enumerate(reversed(earlier), 2):
        if (size := size + len(value)) > _MAX_ATTEMPTS_BYTES or count > _MAX_ATTEMPTS:
            site.delete_cookie(response, name)
    return response


async def come_back(exchange: Exchange) -> Response:
    if exchange.posted:
        await exchange.read_form()
    given = exchange.field if exchange.posted else exchange.query
    state, code = given("state"), given("code")
    attempt, _, address = exchange.request.cookies.get(_cookie(exchange, state), "").partition(".")
    if not attempt or challenge_of(attempt).state != state:
        problem = Unauthenticated("This sign-in was not started in this browser, or is no longer open. Try again.")
        return await signin.offer(exchange, None, problem)
    wanted = signin.page_at(exchange, unquote(address))
    try:
        if given("error") or not re.fullmatch(r"[ -~]+", code):
            raise Unauthenticated(f"The sign-on provider did not sign you in: {error_code(given('error'))}.")
        if not exchange.posted:
            return await exchange.page("signing_on.html", state=state, code=code)
        session = await exchange.gate.sign_in(SignOnCode(code, attempt), exchange.field("key"))
        response = await signin.enter(exchange, session, wanted)
    except SendlatchError as problem:
        response = await signin.ask(exchange, wanted, problem)
        if isinstance(problem, Forbidden):  # Their session may be from before they lost their access.
            await signin.leave(exchange, response)
    exchange.site.delete_cookie(response, _cookie(exchange, state))
    return response


async def me(exchange: Exchange) -> Response:
    return await exchange.page("me.html")


def _cookie(exchange: Exchange, state: str) -> str:
    return f"{exchange.site.cookie}-sso-{state[:16]}"
