"""The listening socket, its TLS, and a stop that answers every message in hand."""

import asyncio
import logging
import ssl
from functools import partial

from sendlatch._wire.connection import is_local
from sendlatch.errors import NotConfigured
from sendlatch_sidecar.config.schema import Config, Tls
from sendlatch_sidecar.frontends.smtp import replies
from sendlatch_sidecar.frontends.smtp.connections import Connections
from sendlatch_sidecar.frontends.smtp.session import Session, Site
from sendlatch_sidecar.frontends.sockets import listening_on
from sendlatch_sidecar.gate import Gate


class SmtpServer:
    def __init__(self, config: Config) -> None:
        """Binds the port, so that a start which cannot have it fails early."""
        # aiosmtpd logs addresses, and whatever a peer types in place of a command.
        logging.getLogger("mail.log").setLevel(logging.CRITICAL)
        self._config = config
        self._tls = _context(config.tls) if config.tls else None
        self._listener = listening_on(config.smtp, "take SMTP")
        self._connections = Connections[Session](config.limits.smtp_connections)
        self._server: asyncio.Server | None = None
        #: With the port that was chosen, if it was 0.
        self.address = f"{config.smtp.rpartition(':')[0]}:{self._listener.getsockname()[1]}"

    async def start(self, gate: Gate) -> None:
        config = self._config
        needs_tls = not is_local(config.smtp) or bool(config.tls and config.tls.client_ca)
        site = Site(gate, config.limits.recipients, self._tls, needs_tls, self._connections)
        loop = asyncio.get_running_loop()
        self._server = await loop.create_server(partial(Session, site), sock=self._listener.dup(), backlog=1024)

    async def stop(self, grace: float) -> None:
        self._listener.close()
        if self._server:
            self._server.close()
        if sessions := list(self._connections.open):
            for session in sessions:
                session.stop()
            await asyncio.wait([session.closed for session in sessions], timeout=grace)
        for session in list(self._connections.open):
            session.hang_up(replies.STOPPING)


def _context(tls: Tls) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(tls.cert, tls.key, password="")
        if tls.client_ca:
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_verify_locations(tls.client_ca)
    except OSError as error:
        raise NotConfigured(f"Cannot use the files in [tls] for SMTP: {error.strerror}.") from error
    return context
