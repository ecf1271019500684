"""The Socket Mode connection of one app, over which Slack says what people have pressed."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from slack_sdk.socket_mode.aiohttp import SocketModeClient

from sendlatch_sidecar.frontends.slack.api import SILENT, TIMEOUT, Api
from sendlatch_sidecar.frontends.slack.backoff import Backoff
from sendlatch_sidecar.frontends.slack.failure import Failure
from sendlatch_sidecar.gate import Job
from sendlatch_sidecar.logs import failure_of, log

#: Answers an envelope, with a payload if there is one.
Acknowledge = Callable[[dict[str, Any] | None], Awaitable[None]]
Handler = Callable[[dict[str, Any], Acknowledge], Awaitable[None]]

# A connection that ends sooner has failed. It is also time enough to answer the last presses on the one before.
_SETTLED_SECONDS = 2


class _Socket(SocketModeClient):
    """One connection. The SDK would reconnect without end and without a word, so here it only says that it is over."""

    def __init__(self, api: Api, url: str, handle: Handler) -> None:
        super().__init__("", SILENT, api.client())
        self.wss_uri, self.proxy = url, self.web_client.proxy
        self._greeted, self.over = asyncio.Event(), asyncio.Event()
        self._handle = handle
        self.message_listeners.append(self._received)

    async def open(self) -> None:
        """Returns once it has lasted a moment."""
        try:
            async with asyncio.timeout(TIMEOUT):
                await self.connect()  # type: ignore[no-untyped-call]
                await self._greeted.wait()
        except TimeoutError:
            raise Failure("Socket Mode", "no connection") from None
        with suppress(TimeoutError):
            async with asyncio.timeout(_SETTLED_SECONDS):
                await self.over.wait()
            raise Failure("Socket Mode", "the connection ended at once")
        log.info("slack connected")

    async def end(self) -> None:
        await self.close()  # type: ignore[no-untyped-call]

    async def connect_to_new_endpoint(self, force: bool = False) -> None:
        self.over.set()

    async def _received(self, _: object, frame: dict[str, Any], __: str | None) -> None:
        if frame.get("type") == "hello":
            self._greeted.set()
        elif envelope := frame.get("envelope_id"):
            try:
                await self._handle(frame.get("payload") or {}, partial(self._acknowledge, envelope))
            except Exception as error:  # The SDK would swallow it.
                log.error("slack press not handled", problem=str(failure_of(error)))

    async def _acknowledge(self, envelope: str, payload: dict[str, Any] | None) -> None:
        with suppress(ConnectionError):  # The press stands. Slack only shows its maker a warning sign.
            await self.send_socket_mode_response({"envelope_id": envelope} | ({"payload": payload} if payload else {}))


async def stay_connected(api: Api, job: Job, handle: Handler) -> None:
    """Slack warns before it ends a connection, so the next is opened while the last still takes presses."""
    backoff = Backoff(job, "connection")
    sockets: list[_Socket] = []
    try:
        while True:
            await asyncio.sleep(backoff.until() - time.monotonic())
            try:
                sockets.append(socket := _Socket(api, await api.socket_url(), handle))
                await socket.open()
            except Failure as failure:
                backoff.failed(failure)
                if len(sockets) > 1:
                    await sockets.pop().end()
                continue
            backoff.clear()
            if len(sockets) > 1:
                await sockets.pop(0).end()
            await socket.over.wait()
    finally:
        await asyncio.gather(*(socket.end() for socket in sockets))
