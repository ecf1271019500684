"""Serves the page on the sidecar's own event loop."""

from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from sendlatch_sidecar.frontends.sockets import listening_on
from sendlatch_sidecar.frontends.web import (
    background,
    campaign,
    decisions,
    editing,
    evidence,
    find,
    grant,
    inbox,
    live,
    outcome,
    retrying,
    sign_on,
    signin,
    stats,
    stopping,
    suppressions,
)
from sendlatch_sidecar.frontends.web.entrance import Entrance
from sendlatch_sidecar.frontends.web.exchange import Site
from sendlatch_sidecar.frontends.web.same_origin import SameOrigin
from sendlatch_sidecar.gate import CALLBACK, Gate


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The sidecar decides when to stop.


class WebServer:
    def __init__(self, address: str) -> None:
        """Binds the port, so that the page's URL is known before the gate is made."""
        host = address.rpartition(":")[0]
        self._listener = listening_on(address, "serve the review page")
        self._port = self._listener.getsockname()[1]
        self.url = f"http://{host}:{self._port}"

    async def serve(self, gate: Gate) -> None:
        """Until it is cancelled. It may be called again after a failure."""
        loopback = [f"http://{name}:{self._port}" for name in ("127.0.0.1", "localhost", "[::1]")]
        server = _Server(
            uvicorn.Config(
                SameOrigin(_routes(Entrance(Site(gate, f"sendlatch-{self._port}"))), [gate.public_url, *loopback]),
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
        with self._listener.dup() as listener:  # uvicorn closes what it is given.
            try:
                await server.serve([listener])
            except BaseException:
                if server.started:
                    await server.shutdown()
                raise

    def close(self) -> None:
        self._listener.close()


def _routes(site: Entrance) -> Starlette:
    return Starlette(
        routes=[
            Route("/", site.signed_in(inbox.show)),
            Route("/revision", site.signed_in(live.poll)),
            Route("/export", site.signed_in(evidence.export)),
            Route("/outcome", site.signed_in(outcome.show)),
            Route("/outcome", site.signed_in(outcome.live_parts), methods=["POST"]),
            Route("/find", site.signed_in(find.show)),
            Route("/stats", site.signed_in(stats.show)),
            Route("/stats.csv", site.signed_in(stats.download)),
            Route("/stop", site.signed_in(stopping.show)),
            Route("/stop", site.signed_in(stopping.stop), methods=["POST"]),
            Route("/retry", site.signed_in(retrying.show)),
            Route("/retry", site.signed_in(retrying.retry), methods=["POST"]),
            Route("/suppressions", site.signed_in(suppressions.show)),
            Route("/suppressions", site.signed_in(suppressions.change), methods=["POST"]),
            Route("/login", site.public(signin.login), methods=["GET", "POST"]),
            Route("/login/sso", site.public(sign_on.begin)),
            Route(CALLBACK, site.public(sign_on.come_back), methods=["GET", "POST"]),
            Route("/me", site.signed_in(sign_on.me)),
            Route("/login/{code}", site.public(signin.login), methods=["GET", "POST"]),
            Route("/logout", site.public(signin.logout), methods=["POST"]),
            Route("/task", site.signed_in(campaign.show)),
            Route("/task", site.signed_in(campaign.decide), methods=["POST"]),
            Route("/task/live", site.signed_in(campaign.live_parts)),
            Route("/task/reject", site.signed_in(campaign.ask_to_reject)),
            Route("/task/changes", site.signed_in(campaign.changes), methods=["POST"]),
            Route("/grants/{id}", site.signed_in(grant.show)),
            Route("/grants/{id}", site.signed_in(decisions.decide), methods=["POST"]),
            Route("/grants/{id}/edit", site.signed_in(editing.edit), methods=["GET", "POST"]),
            Route("/grants/{id}/edit/preview", site.signed_in(editing.preview), methods=["GET", "POST"]),
            Route("/grants/{id}/context/{position}", site.signed_in(background.download)),
            Route("/grants/{id}/eml", site.signed_in(find.email)),
            Route("/grants/{id}/live", site.signed_in(grant.live_parts)),
            Route("/grants/{id}/confirm", site.signed_in(grant.confirm)),
            Route("/grants/{id}/preview", site.signed_in(grant.preview)),
            Route("/grants/{id}/receipt", site.signed_in(evidence.receipt)),
            Route("/grants/{id}/files/{part}", site.signed_in(grant.download)),
            Mount("/static", StaticFiles(packages=[(__package__, "static")])),
        ],
        exception_handlers=dict.fromkeys([404, 405], site.no_such_page),
    )
