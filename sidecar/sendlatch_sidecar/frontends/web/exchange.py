"""One request to the page: who is asking, their form, and the page that answers."""

import hmac
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, urlencode

from starlette.datastructures import ImmutableMultiDict
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from sendlatch.errors import ErrorReason, Forbidden, LimitExceeded, SendlatchError, Unauthenticated
from sendlatch.v1.grant_pb2 import Grant
from sendlatch_sidecar.core.principal import Principal
from sendlatch_sidecar.frontends.web.rendering import render
from sendlatch_sidecar.frontends.web.threads import in_thread
from sendlatch_sidecar.gate import Credential, Gate, Identity
from sendlatch_sidecar.logs import failure_of

Handler = Callable[["Exchange"], Awaitable[Response]]
Endpoint = Callable[[Request], Awaitable[Response]]

_FORM_BYTES = 8 * 2**20
_LOGIN_FORM_BYTES = 4096
_STATUS: dict[Any, int] = {
    ErrorReason.UNAUTHENTICATED: 401,
    ErrorReason.FORBIDDEN: 403,
    ErrorReason.NOT_FOUND: 404,
    ErrorReason.CONFLICT: 409,
    ErrorReason.STALE: 409,
    ErrorReason.INTERNAL: 500,
    ErrorReason.BUSY: 503,
    ErrorReason.UNAVAILABLE: 503,
}


@dataclass
class Site:
    gate: Gate
    #: Browsers share cookies between the ports of a host, so the name holds the port.
    cookie_name: str

    @property
    def secure(self) -> bool:
        return self.gate.public_url.startswith("https:")

    @property
    def cookie(self) -> str:
        return "__Host-sendlatch" if self.secure else self.cookie_name

    def public(self, handler: Handler) -> Endpoint:
        return self._endpoint(handler, signed_in=False)

    def signed_in(self, handler: Handler) -> Endpoint:
        return self._endpoint(handler, signed_in=True)

    def _endpoint(self, handler: Handler, signed_in: bool) -> Endpoint:
        async def endpoint(request: Request) -> Response:
            exchange = Exchange(self, request)
            try:
                if signed_in:
                    try:
                        exchange.identity = await self.gate.signed_in(exchange.session)
                    except (Unauthenticated, Forbidden):
                        return redirect("/login", next="" if exchange.posted else exchange.address)
                if exchange.posted:
                    await exchange.read_form(_FORM_BYTES if signed_in else _LOGIN_FORM_BYTES)
                    if signed_in and not hmac.compare_digest(exchange.field("csrf").encode(), exchange.csrf.encode()):
                        raise Forbidden("This form is from an earlier sign-in. Open the page again.")
                return await handler(exchange)
            except Exception as error:
                return await exchange.page("problem.html", problem=failure_of(error))

        return endpoint


class Exchange:
    def __init__(self, site: Site, request: Request) -> None:
        self.site, self.request, self.gate = site, request, site.gate
        self.session = request.cookies.get(site.cookie, "")
        self.csrf = hmac.new(self.session.encode(), b"csrf", "sha256").hexdigest()
        self.posted = request.method == "POST"
        self.address = request.url.path + (request.url.query and f"?{request.url.query}")
        self.identity: Identity | None = None
        self.form: ImmutableMultiDict[str, str] = ImmutableMultiDict()

    async def read_form(self, max_bytes: int) -> None:
        body = bytearray()
        async for chunk in self.request.stream():
            body += chunk
            if len(body) > max_bytes:
                raise LimitExceeded(f"A form may hold {max_bytes} bytes.")
        self.form = ImmutableMultiDict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))

    def field(self, name: str) -> str:
        return self.form.get(name) or ""

    def query(self, name: str) -> str:
        return self.request.query_params.get(name, "")

    @property
    def reviewer(self) -> Principal:
        assert self.identity
        return self.identity.principal

    @property
    def credential(self) -> Credential:
        assert self.identity
        return self.identity.proof

    async def grant(self) -> Grant:
        """The grant that the path names, with its email."""
        return await self.gate.show(self.credential, self.request.path_params["id"])

    async def page(self, template: str, problem: SendlatchError | None = None, **values: Any) -> Response:
        reviewer = self.identity and self.identity.principal
        values |= {"reviewer": reviewer, "csrf": self.csrf, "problem": problem, "search": self.query("q")}
        values["faults"] = self.gate.monitor.faults if reviewer else []
        html = await in_thread(render, template, values)
        return HTMLResponse(html, _STATUS.get(problem.reason, 400) if problem else 200)


def redirect(path: str, **query: object) -> Response:
    given = urlencode({name: value for name, value in query.items() if value})
    return RedirectResponse(f"{path}?{given}" if given else path, 303)
