"""Calls to Slack's Web API, paced to its rate limits and never repeated unasked."""

import asyncio
import logging
import re
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from sendlatch._wire.connection import is_loopback, read_secret
from sendlatch.errors import NotConfigured
from sendlatch_sidecar.frontends.slack.failure import Failure, failure_in

#: Shorter than a job's lock, so that a post is over before another sidecar can take the job.
TIMEOUT = 10
#: The SDK's own log would quote emails, and the socket's address, which is a secret.
SILENT = logging.Logger("slack", logging.CRITICAL + 1)

_MAX_RETRY_AFTER = 3600
# Seconds between calls, and how many may come at once. Slack allows a post a second in a channel, 50 updates or reads
# of history a minute, 100 private answers, and a new connection a minute, with room for a few together.
_LIMITS = {
    "chat.postMessage": (1.0, 1),
    "chat.update": (1.5, 10),
    "conversations.history": (1.5, 10),
    "chat.postEphemeral": (0.75, 20),
    "views.open": (0.75, 20),
    "apps.connections.open": (60.0, 10),
}


def read_token(path: Path, prefix: str) -> str:
    what = "Slack app-level token" if prefix == "xapp-" else "Slack bot token"
    token = read_secret(path, what)
    if not re.fullmatch(rf"{prefix}[\w.-]+", token, re.ASCII):
        raise NotConfigured(f"{path} must hold only the {what}, which starts with {prefix}.")
    return token


class Api:
    """What one token may call. The token's file is read for each call, so that it can be replaced."""

    def __init__(self, url: str, token_file: Path, prefix: str) -> None:
        self._url, self._file, self._prefix = url, token_file, prefix
        self.is_local = is_loopback(urlsplit(url).hostname or "")
        # By method and channel: when its calls so far no longer count, and the end of a Retry-After.
        self._free_at: defaultdict[tuple[str, str], float] = defaultdict(float)
        self._barred_until: defaultdict[tuple[str, str], float] = defaultdict(float)

    def ready_at(self, method: str, channel: str = "") -> float:
        """When a call would not have to wait, by the monotonic clock."""
        key, (interval, burst) = _limited_by(method, channel), _LIMITS[method]
        return max(self._free_at[key] - interval * (burst - 1), self._barred_until[key])

    async def post(self, channel: str, **message: Any) -> str:
        """Gives the new message's `ts`."""
        message |= {"unfurl_links": False, "unfurl_media": False}
        answer = await self._call(
            "chat.postMessage", channel, lambda web: web.chat_postMessage(channel=channel, **message)
        )
        return str(answer["ts"])

    async def update(self, channel: str, ts: str, **message: Any) -> None:
        await self._call("chat.update", channel, lambda web: web.chat_update(channel=channel, ts=ts, **message))

    async def post_privately(self, channel: str, user: str, **message: Any) -> None:
        await self._call(
            "chat.postEphemeral", channel, lambda web: web.chat_postEphemeral(channel=channel, user=user, **message)
        )

    async def open_view(self, trigger: str, view: dict[str, Any]) -> None:
        await self._call("views.open", "", lambda web: web.views_open(trigger_id=trigger, view=view))

    async def find(self, channel: str, block_id: str, since: float) -> str | None:
        """The `ts` of the oldest message since then that has this block."""
        found, cursor = None, None

        def read(web: AsyncWebClient) -> Coroutine[Any, Any, AsyncSlackResponse]:
            return web.conversations_history(channel=channel, oldest=f"{since:.0f}", limit=200, cursor=cursor)

        while True:
            page = await self._call("conversations.history", channel, read)
            for message in page["messages"] or ():
                if any(block.get("block_id") == block_id for block in message.get("blocks", ())):
                    found = message["ts"]
            if not (cursor := (page["response_metadata"] or {}).get("next_cursor")):
                return found

    async def socket_url(self) -> str:
        method = "apps.connections.open"
        url = str(
            (await self._call(method, "", lambda web: web.apps_connections_open(app_token=web.token or "")))["url"]
        )
        # Whoever could write to a plain socket could press any button as anyone.
        if not (url.startswith("wss://") or (self.is_local and is_loopback(urlsplit(url).hostname or ""))):
            raise Failure(method, "no wss:// address", "Check api_url.")
        return url

    def client(self, token: str = "") -> AsyncWebClient:
        # By default the SDK repeats a call whose connection broke, which can post twice.
        web = AsyncWebClient(token, self._url, TIMEOUT, logger=SILENT, retry_handlers=[])
        if self.is_local:
            web.proxy = None
        return web

    async def _call(
        self, method: str, channel: str, make: Callable[[AsyncWebClient], Coroutine[Any, Any, AsyncSlackResponse]]
    ) -> AsyncSlackResponse:
        key = _limited_by(method, channel)
        while (wait := self.ready_at(method, channel) - time.monotonic()) > 0:  # noqa: ASYNC110 - it waits for a time
            await asyncio.sleep(wait)
        self._free_at[key] = max(self._free_at[key], time.monotonic()) + _LIMITS[method][0]
        try:
            return await make(self.client(read_token(self._file, self._prefix)))
        except NotConfigured as error:
            raise Failure(method, "no token", str(error)) from None
        except SlackApiError as error:
            raise self._refusal(key, error.response) from None
        except (aiohttp.ClientError, OSError) as error:
            never_sent = isinstance(error, aiohttp.ClientConnectorError)
            raise Failure(method, type(error).__name__, in_doubt=not never_sent) from None

    def _refusal(self, key: tuple[str, str], response: object) -> Failure:
        if not isinstance(response, AsyncSlackResponse):
            return Failure(key[0], "an answer that is not JSON", in_doubt=True)
        said = str(response.data.get("error", "")) if isinstance(response.data, dict) else ""
        error = said if re.fullmatch(r"[a-z_]{1,60}", said) else ""
        if response.status_code == 429 or error in ("ratelimited", "rate_limited"):
            asked = str(response.headers.get("Retry-After", ""))
            self._barred_until[key] = time.monotonic() + min(int(asked) if asked.isdecimal() else 30, _MAX_RETRY_AFTER)
            return Failure(key[0], "ratelimited")
        return failure_in(key[0], error, response.status_code, self._file)


def _limited_by(method: str, channel: str) -> tuple[str, str]:
    return method, channel if method == "chat.postMessage" else ""
