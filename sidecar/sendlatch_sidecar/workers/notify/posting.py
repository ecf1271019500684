"""Signs a message and posts it to one endpoint."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx
import orjson
from standardwebhooks import Webhook

from sendlatch._wire.connection import is_loopback, read_secret
from sendlatch.errors import Invalid
from sendlatch_sidecar.config.notify import Endpoint
from sendlatch_sidecar.logs import log
from sendlatch_sidecar.runtime.engine import Engine
from sendlatch_sidecar.workers.notify import slack

# Standard Webhooks advises 15 to 30 seconds.
_TIMEOUT = 30


def _signer(path: Path) -> Webhook:
    secret = read_secret(path, "webhook secret")
    # The library skips what is not base64, so from NAME=whsec_... it would make a key that no receiver has.
    if re.fullmatch(r"(whsec_)?[A-Za-z0-9+/\s]+=*", secret):
        with suppress(ValueError):
            return Webhook(secret)
    raise Invalid(f'{path} must hold only whsec_ and base64, as from: echo "whsec_$(openssl rand -base64 32)"')


class Poster:
    def __init__(self, tenant: str, endpoint: Endpoint, engine: Engine) -> None:
        self._tenant, self._engine, self._is_slack = tenant, engine, endpoint.format == "slack"
        #: It may be a secret, so it is neither stored nor logged.
        self.url = read_secret(endpoint.url_file, "webhook URL") if endpoint.url_file else endpoint.url
        try:
            parts = urlsplit(self.url)
            httpx.URL(self.url)
        except (ValueError, httpx.InvalidURL):  # Its text would quote the URL.
            raise Invalid(f"tenants.{tenant}.notify: the URL has a bad host or port.") from None
        self._local = is_loopback(parts.hostname or "")
        if not parts.hostname or not (parts.scheme == "https" or (parts.scheme == "http" and self._local)):
            raise Invalid(f"tenants.{tenant}.notify: the URL must be https://, except on loopback.")
        self.host = parts.hostname
        self._signer = _signer(endpoint.secret_file) if endpoint.secret_file else None
        self._http: httpx.AsyncClient | None = None

    @asynccontextmanager
    async def in_use(self) -> AsyncIterator[None]:
        """The client is made for the first post and then kept, since loading certificates costs more than posting."""
        try:
            yield
        finally:
            if http := self._http:
                self._http = None
                await http.aclose()

    async def post(self, message_id: str, kind: str, data: dict[str, Any]) -> httpx.Response | None:
        """The answer, without its body, or None if none came. Make one post at a time."""
        now = datetime.now(UTC)
        webhook = {"type": kind, "timestamp": now.isoformat(), "data": data}
        body = orjson.dumps(slack.message(kind, data) if self._is_slack else webhook).decode()
        headers = {"content-type": "application/json"}
        if self._signer:
            headers |= {
                "webhook-id": message_id,
                "webhook-timestamp": str(int(now.timestamp())),
                "webhook-signature": self._signer.sign(message_id, now, body),
            }
        new_client = partial(httpx.AsyncClient, timeout=None, trust_env=not self._local)
        self._http = self._http or await self._engine.work(new_client)
        try:
            async with (
                asyncio.timeout(_TIMEOUT),
                self._http.stream("POST", self.url, content=body, headers=headers) as response,
            ):
                answer, problem = response, None if response.is_success else f"status {response.status_code}"
        except (httpx.HTTPError, TimeoutError) as error:
            answer, problem = None, type(error).__name__
        if problem:
            log.warning("notification not delivered", tenant=self._tenant, host=self.host, type=kind, problem=problem)
        return answer
