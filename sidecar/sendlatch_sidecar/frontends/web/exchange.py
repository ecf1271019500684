"""One request to the page: who is asking, their form, and the page that answers."""

import hmac
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, quote

from starlette.datastructures import ImmutableMultiDict
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from sendlatch.errors import Busy, ErrorReason, LimitExceeded, SendlatchError
from sendlatch.v1.gate_pb2 import GetRequest
from sendlatch.v1.grant_pb2 import Grant
from sendlatch_sidecar.core.principal import Principal, Role
from sendlatch_sidecar.frontends.web.focus import Focus, focus_of
from sendlatch_sidecar.frontends.web.rendering import render
from sendlatch_sidecar.frontends.web.threads import in_thread
from sendlatch_sidecar.gate import Credential, Gate, Identity

Handler = Callable[["Exchange"], Awaitable[Response]]

_MAX_FORM_BYTES = 8 * 2**20
_MAX_FORM_FIELDS = 10_000
_SMALL_FORM_BYTES = 4096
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


class FormAllowance:
    """Bounds the large forms of all who are not signed in. They are read only to give a reviewer their typing back."""

    def __init__(self) -> None:
        self._minute = self._spent = 0

    def spend(self, size: int) -> None:
        if (minute := int(time.monotonic() / 60)) != self._minute:
            self._minute, self._spent = minute, 0
        self._spent += size
        if self._spent > 2 * _MAX_FORM_BYTES:
            raise Busy("You are not signed in, and the page is busy. Reload in a minute to get your typing back.")


@dataclass
class Site:
    gate: Gate
    #: Browsers share cookies between the ports of a host, so the name holds the port.
    cookie_name: str
    signed_out_forms: FormAllowance = field(default_factory=FormAllowance)

    @property
    def secure(self) -> bool:
        return self.gate.public_url.startswith("https:")

    @property
    def cookie(self) -> str:
        return "__Host-sendlatch" if self.secure else self.cookie_name

    def set_cookie(self, response: Response, name: str, value: str, seconds: int) -> None:
        """Lax, as Starlette makes it, since a browser withholds a Strict one on the way back from another site."""
        response.set_cookie(name, value, seconds, secure=self.secure, httponly=True)

    def delete_cookie(self, response: Response, name: str) -> None:
        response.delete_cookie(name, secure=self.secure, httponly=True)


class Exchange:
    def __init__(self, site: Site, request: Request) -> None:
        self.site, self.request, self.gate = site, request, site.gate
        self.session = request.cookies.get(site.cookie, "")
        self.csrf = hmac.new(self.session.encode(), b"csrf", "sha256").hexdigest()
        self.posted = request.method == "POST"
        self.address = request.url.path + (request.url.query and f"?{request.url.query}")
        self.identity: Identity | None = None
        self.form: ImmutableMultiDict[str, str] = ImmutableMultiDict()

    async def read_form(self) -> None:
        body = bytearray()
        async for chunk in self.request.stream():
            body += chunk
            if len(body) > _MAX_FORM_BYTES:
                raise LimitExceeded(f"A form may hold {_MAX_FORM_BYTES} bytes.")
            if len(body) > _SMALL_FORM_BYTES and not self.identity:
                self.site.signed_out_forms.spend(len(chunk))
        self.form = parse_form(body.decode(errors="replace"))

    def form_is_of_this_session(self) -> bool:
        return hmac.compare_digest(self.field("csrf").encode(), self.csrf.encode())

    def field(self, name: str) -> str:
        return self.form.get(name) or ""

    def query(self, name: str) -> str:
        return self.request.query_params.get(name, "")

    def number(self, name: str) -> int:
        """From the form or else the query."""
        return number(self.field(name) or self.query(name))

    @property
    def reviewer(self) -> Principal:
        assert self.identity
        return self.identity.principal

    @property
    def credential(self) -> Credential:
        assert self.identity
        return self.identity.proof

    @property
    def focus(self) -> Focus:
        """Only a list refuses one that cannot be used. Any other page does without, and may have a decision to tell."""
        with suppress(SendlatchError):
            if self.identity:
                return focus_of(self.request.url, self.reviewer, self.credential)
        return Focus()

    def go_to(self, path: str, **query: object) -> Response:
        return RedirectResponse(self.focus.address(path, **query), 303)

    def has_approved(self, grant: Grant) -> bool:
        return self.gate.has_approved(self.reviewer, grant)

    def own_names(self, tenant: str) -> frozenset[str]:
        return self.gate.names_of(self.reviewer, tenant)

    def may_decide(self, grant: Grant) -> bool:
        return self.reviewer.may_decide(grant.tenant, grant.actor)

    def require_decider(self, *grants: Grant) -> None:
        """Spares someone a form that the gate would refuse."""
        self.reviewer.require(Role.REVIEWER)
        for grant in grants:
            self.reviewer.require_decider(grant.tenant, grant.actor)

    async def grant(self) -> Grant:
        """The grant that the path names, with its email."""
        return await self.gate.show(self.credential, self.request.path_params["id"])

    async def grant_without_email(self, grant_id: str = "") -> Grant:
        """By default, the one that the path names."""
        request = GetRequest(grant_id=grant_id or self.request.path_params["id"], omit_action=True)
        return (await self.gate.get(self.credential, request)).grant

    async def page(self, template: str, problem: SendlatchError | None = None, **values: Any) -> Response:
        reviewer = self.identity and self.identity.principal
        values |= {"reviewer": reviewer, "csrf": self.csrf, "problem": problem, "search": self.query("q")}
        values |= {"posted": self.posted, "has_approved": self.has_approved, "own_names": self.own_names}
        values |= {"focus": (focus := self.focus), "url_of": focus.address}
        values["faults"] = self.gate.monitor.faults if reviewer else []
        html = await in_thread(render, template, values)
        return HTMLResponse(html, _STATUS.get(problem.reason, 400) if problem else 200)


def number(text: str) -> int:
    """Zero for anything but a number that the page could have written."""
    return int(text) if text.isdecimal() and len(text) < 16 else 0


def parse_form(text: str) -> ImmutableMultiDict[str, str]:
    try:
        return ImmutableMultiDict(parse_qsl(text, keep_blank_values=True, max_num_fields=_MAX_FORM_FIELDS))
    except ValueError:
        raise LimitExceeded(f"A form may hold {_MAX_FORM_FIELDS} fields.") from None


def attachment(name: str, content: bytes) -> Response:
    return Response(content, headers=download_headers(name))


def download_headers(name: str) -> dict[str, str]:
    """For a download, which the browser never shows."""
    return {
        "content-type": "application/octet-stream",
        "content-disposition": f"attachment; filename*=utf-8''{quote(name, safe='')}",
        "content-security-policy": "sandbox; default-src 'none'",
    }


def redirect(path: str, **query: object) -> Response:
    return RedirectResponse(Focus().address(path, **query), 303)
