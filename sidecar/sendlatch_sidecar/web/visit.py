"""One request to the page: who is asking, their form, and the way to the gate."""

import hmac
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import parse_qsl, urlencode

from starlette.datastructures import ImmutableMultiDict
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from sendlatch import canonical
from sendlatch.errors import ErrorReason, Forbidden, LimitExceeded, SendlatchError, Unauthenticated
from sendlatch.v1.gate_pb2 import GetRequest
from sendlatch.v1.grant_pb2 import Grant
from sendlatch_sidecar.admission import Caller
from sendlatch_sidecar.audit_reader import AuditReader
from sendlatch_sidecar.core.principal import Principal
from sendlatch_sidecar.engine import Plan
from sendlatch_sidecar.gate import Gate
from sendlatch_sidecar.logins import Logins
from sendlatch_sidecar.logs import internal_error
from sendlatch_sidecar.web.rendering import render

T = TypeVar("T")
Handler = Callable[["Visit"], Awaitable[Response]]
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
    audit: AuditReader
    logins: Logins
    #: Browsers share cookies between the ports of a host, so the name holds the port.
    cookie_name: str

    @property
    def secure(self) -> bool:
        return self.gate.settings.public_url.startswith("https:")

    @property
    def cookie(self) -> str:
        return "__Host-sendlatch" if self.secure else self.cookie_name

    def public(self, handler: Handler) -> Endpoint:
        return self._endpoint(handler, signed_in=False)

    def signed_in(self, handler: Handler) -> Endpoint:
        return self._endpoint(handler, signed_in=True)

    def _endpoint(self, handler: Handler, signed_in: bool) -> Endpoint:
        async def endpoint(request: Request) -> Response:
            visit = Visit(self, request)
            try:
                if signed_in:
                    try:
                        visit.reviewer = await self.logins.reviewer(visit.session)
                    except (Unauthenticated, Forbidden):
                        return redirect("/login", next="" if visit.posted else visit.address)
                if visit.posted:
                    await visit.read_form(_FORM_BYTES if signed_in else _LOGIN_FORM_BYTES)
                    if signed_in and not hmac.compare_digest(visit.field("csrf").encode(), visit.csrf.encode()):
                        raise Forbidden("This form is from an earlier sign-in. Open the page again.")
                return await handler(visit)
            except Exception as error:
                failure = error if isinstance(error, SendlatchError) else internal_error(error)
                return await visit.page("problem.html", problem=failure)

        return endpoint


class Visit:
    def __init__(self, site: Site, request: Request) -> None:
        self.site, self.request, self.gate = site, request, site.gate
        self.session = request.cookies.get(site.cookie, "")
        self.csrf = hmac.new(self.session.encode(), b"csrf", "sha256").hexdigest()
        self.posted = request.method == "POST"
        self.address = request.url.path + (request.url.query and f"?{request.url.query}")
        self.reviewer: Principal | None = None
        self.form: ImmutableMultiDict[str, str] = ImmutableMultiDict()

    async def read_form(self, most: int) -> None:
        body = bytearray()
        async for chunk in self.request.stream():
            body += chunk
            if len(body) > most:
                raise LimitExceeded(f"A form may hold {most} bytes.")
        self.form = ImmutableMultiDict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))

    def field(self, name: str) -> str:
        return self.form.get(name) or ""

    def query(self, name: str) -> str:
        return self.request.query_params.get(name, "")

    async def call(self, plan: Callable[..., Plan[T]], *arguments: Any) -> T:
        with self.caller() as caller:
            return await self.gate.engine.run(caller, plan(caller, *arguments))

    def caller(self) -> Caller:
        assert self.reviewer
        return self.gate.admission.enter(self.reviewer)

    async def grant(self, grant_id: str = "") -> Grant:
        """A grant with its email, which is re-encoded so that the page cannot show only a part of it."""
        request = GetRequest(grant_id=grant_id or self.request.path_params["id"])
        grant = (await self.call(self.gate.reader.get, request)).grant
        if not grant.purged:
            await self.gate.engine.work(canonical.verified, grant.action, grant.fingerprint)
        return grant

    async def page(self, template: str, problem: SendlatchError | None = None, **values: Any) -> Response:
        values |= {"reviewer": self.reviewer, "csrf": self.csrf, "problem": problem, "search": self.query("q")}
        html = await self.gate.engine.work(render, template, values)
        return HTMLResponse(html, _STATUS.get(problem.reason, 400) if problem else 200)


def redirect(path: str, **query: object) -> Response:
    given = urlencode({name: value for name, value in query.items() if value})
    return RedirectResponse(f"{path}?{given}" if given else path, 303)
