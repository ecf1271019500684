"""Serves the page on the sidecar's own event loop."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from sendlatch.errors import NotConfigured
from sendlatch_sidecar.audit_reader import AuditReader
from sendlatch_sidecar.gate import Gate
from sendlatch_sidecar.logins import Logins
from sendlatch_sidecar.web import campaign, decisions, grant, inbox, signin
from sendlatch_sidecar.web.guard import Guard
from sendlatch_sidecar.web.visit import Site


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The sidecar decides when to stop.


@asynccontextmanager
async def serving(gate: Gate, audit: AuditReader, logins: Logins) -> AsyncIterator[None]:
    settings = gate.settings
    host, _, port = settings.config.web.rpartition(":")
    try:
        family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
        listener = socket.create_server((host.strip("[]"), int(port)), family=family)
    except OSError as error:
        raise NotConfigured(f"Cannot serve the review page on {host}:{port}: {error.strerror}.") from error
    port = str(listener.getsockname()[1])
    local = [f"http://{name}:{port}" for name in (host, "127.0.0.1", "localhost", "[::1]")]
    settings.public_url = settings.public_url or local[0]

    site = Site(gate, audit, logins, f"sendlatch-{port}")
    app = Starlette(
        routes=[
            Route("/", site.signed_in(inbox.show)),
            Route("/revision", site.signed_in(inbox.revision)),
            Route("/login", site.public(signin.login), methods=["GET", "POST"]),
            Route("/login/{code}", site.public(signin.login), methods=["GET", "POST"]),
            Route("/logout", site.signed_in(signin.logout), methods=["POST"]),
            Route("/task", site.signed_in(campaign.show)),
            Route("/task", site.signed_in(campaign.decide), methods=["POST"]),
            Route("/grants/{id}", site.signed_in(grant.show)),
            Route("/grants/{id}", site.signed_in(decisions.decide), methods=["POST"]),
            Route("/grants/{id}/edit", site.signed_in(decisions.edit), methods=["GET", "POST"]),
            Route("/grants/{id}/preview", site.signed_in(grant.preview)),
            Route("/grants/{id}/files/{part}", site.signed_in(grant.download)),
            Mount("/static", StaticFiles(packages=[(__package__, "static")])),
        ]
    )
    server = _Server(
        uvicorn.Config(
            Guard(app, [settings.public_url, *local[1:]]),
            log_config=None,
            log_level="critical",
            access_log=False,  # A sign-in link is in its path.
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            limit_concurrency=500,
            timeout_graceful_shutdown=2,
        )
    )
    task = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await task
