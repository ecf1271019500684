"""Tells people about paused mailboxes, and about grants that need them, by following the audit chain from a cursor."""

import asyncio
import hashlib
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import httpx
import orjson
from google.protobuf.message import DecodeError
from standardwebhooks import Webhook

from sendlatch._wire.connection import is_loopback, read_secret
from sendlatch.adapter.https import retry_after
from sendlatch.errors import Invalid
from sendlatch_sidecar.config.schema import Endpoint
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.spans import FOREVER, SECOND
from sendlatch_sidecar.core.states import NAMES
from sendlatch_sidecar.gate.pauses import Pauses
from sendlatch_sidecar.gate.view import review_url
from sendlatch_sidecar.logs import log
from sendlatch_sidecar.review.faults import Fault
from sendlatch_sidecar.runtime.engine import Engine
from sendlatch_sidecar.runtime.shared import SharedState
from sendlatch_sidecar.workers.notify import slack
from sendlatch_sidecar.workers.notify.pauses import next_notice

#: The events that are news, as kind and resulting state.
_NEWS = {
    ("requested", "PENDING"),
    ("recovered", "PENDING"),
    ("reassessed", "PENDING"),
    ("retimed", "PENDING"),
    ("resolved", "PENDING"),
    ("recovered", "UNCERTAIN"),
    ("reported", "UNCERTAIN"),
    ("lapsed", "UNCERTAIN"),
    ("reported", "FAILED"),
    ("expired", "EXPIRED"),
}
_LOCK_SECONDS = 12
_POLL_SECONDS = 4
# Standard Webhooks advises 15 to 30 seconds.
_TIMEOUT = 30
_MAX_PAUSE = 300
_MAX_RETRY_AFTER = 3600
# Health shows an endpoint that has failed this many times in a row.
_MAX_QUIET_FAILURES = 5
_MAX_BURST = 60
_PAGE = 1000
_LISTED = 10


class Notifier:
    """One endpoint of one tenant. Each has its own task, lock and cursor, so a dead one holds up nothing."""

    def __init__(self, tenant: str, endpoint: Endpoint, public_url: str, engine: Engine, shared: SharedState) -> None:
        self._tenant, self._endpoint, self._public_url = tenant, endpoint, public_url
        self._engine, self._store, self._shared = engine, engine.store, shared
        self._url = read_secret(endpoint.url_file, "webhook URL") if endpoint.url_file else endpoint.url
        try:
            parts = urlsplit(self._url)
        except ValueError:  # Its text would quote the URL.
            raise Invalid(f"tenants.{tenant}.notify: the URL has a bad host.") from None
        self._local = is_loopback(parts.hostname or "")
        if not parts.hostname or not (parts.scheme == "https" or (parts.scheme == "http" and self._local)):
            raise Invalid(f"tenants.{tenant}.notify: the URL must be https://, except on loopback.")
        self._signer = None
        if endpoint.secret_file:
            try:
                self._signer = Webhook(read_secret(endpoint.secret_file, "webhook secret"))
            except Exception:
                raise Invalid(f"{endpoint.secret_file} must hold whsec_ and base64.") from None
        # The URL may be a secret, so it is neither stored nor logged.
        self._name = "notify:" + hashlib.sha256(f"{tenant} {self._url}".encode()).hexdigest()[:16]
        self._host = parts.hostname
        self._failures, self._gone = 0, False
        self._refused_notices, self._next_notice = 0, 0.0

    async def begin(self) -> None:
        """A new endpoint hears of what happens from now on."""
        if await self._shared.get(self._name) is None:
            head = (await self._engine.work(self._store.heads)).get(self._tenant)
            await self._save(head.seq if head else 0)

    def start(self) -> None:
        self._engine.supervisor.every(1, f"{self._name} {self._tenant}", self._run, endless=True)

    async def _run(self) -> None:
        """Works for as long as this sidecar holds the lock, which it renews however long the work waits."""
        if await self._hold():
            working = asyncio.create_task(self._follow())
            try:
                while not working.done() and await self._hold():
                    await asyncio.wait([working], timeout=_LOCK_SECONDS / 3)
            finally:
                working.cancel()
                await asyncio.wait([working])
            if not working.cancelled():
                working.result()
        if not self._gone:
            self._refused_notices = 0
            self._count_failures(0)  # They are another sidecar's to show now.

    async def _follow(self) -> None:
        await self._wait_as_asked()
        recoveries = self._engine.recoveries.get(self._tenant)
        with self._engine.feed.subscribe([self._tenant]) as changed:
            while not self._gone:
                changed.clear()
                if await self._tell_of_a_pause():
                    continue
                start, _, sending = (await self._shared.get(self._name) or "0").partition(" ")
                end, news = await self._gather(int(start), int(sending or 0))
                if (latest := self._engine.recoveries.get(self._tenant)) and latest != recoveries:
                    # The cursor may have been saved from a part of the chain that is gone.
                    await self._save(min(int(start), latest[-1].seq))
                    recoveries = latest
                    continue
                if payload := await self._engine.work(self._digest, news):
                    if not await self._hold():
                        return
                    # Saved first, so that a repeat covers the same events under the same id.
                    await self._save(f"{start} {end}")
                    response = await self._post(f"{start}_{end}", "grants.attention", payload)
                    if not (response and response.is_success):
                        await self._back_off(response)
                        continue
                self._count_failures(0)
                if end != int(start):
                    await self._save(end)
                if not sending:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(changed.wait(), _POLL_SECONDS)
                    await asyncio.sleep(0.25)
        await asyncio.Event().wait()  # The lock is kept, so that the rest of the fleet stops too.

    async def _tell_of_a_pause(self) -> bool:
        """False if there is nothing to tell for now."""
        if time.monotonic() < self._next_notice:
            return False
        told = orjson.loads(await self._shared.get(f"{self._name}:paused") or "{}")
        before = time.time() - self._endpoint.gather / SECOND
        notice = next_notice(self._tenant, await Pauses(self._shared).of(self._tenant), told, before)
        if not notice or not await self._hold():
            self._refused_notices = 0
            return False
        response = await self._post(notice.key, notice.kind, notice.data | {"url": self._public_url})
        if response and response.is_success:
            self._refused_notices = 0
            self._count_failures(0)
            await self._shared.put(f"{self._name}:paused", orjson.dumps(notice.told).decode(), FOREVER)
        elif response and response.status_code != httpx.codes.GONE and not _retry_after(response):
            # A receiver may know only digests, and these must not wait behind what it will never take.
            self._refused_notices += 1
            self._next_notice = time.monotonic() + _delay(self._refused_notices)
        else:
            await self._back_off(response)
        return True

    async def _back_off(self, response: httpx.Response | None) -> None:
        if response and response.status_code == httpx.codes.GONE:
            problem = "The endpoint answered 410 Gone. Take it out of the configuration or mend it, and restart."
            log.error("notifications stopped", tenant=self._tenant, host=self._host, problem=problem)
            self._gone = True
            self._count_failures(_MAX_QUIET_FAILURES)
            return
        self._count_failures(self._failures + 1)
        if response and (asked := int(_retry_after(response) * SECOND)):
            # In the store, so that it also binds whoever has the lock next.
            until = await self._engine.work(self._store.now) + asked
            await self._shared.put(f"{self._name}:retry", str(until), asked)
        await asyncio.sleep(_delay(self._failures))
        await self._wait_as_asked()

    async def _wait_as_asked(self) -> None:
        if until := await self._shared.get(f"{self._name}:retry"):
            left = (int(until) - await self._engine.work(self._store.now)) / SECOND
            if left <= _MAX_RETRY_AFTER:  # A longer one was written while the clock was ahead.
                await asyncio.sleep(left)

    def _count_failures(self, count: int) -> None:
        self._failures = count
        self._engine.health.report(Fault.WORKER, max(count, self._refused_notices) >= _MAX_QUIET_FAILURES, self._name)

    async def _gather(self, seq: int, until: int) -> tuple[int, dict[str, str]]:
        """Reads news up to `until`, or else until a burst is over."""
        news: dict[str, str] = {}
        began = latest = time.monotonic()
        while True:
            rows = await self._engine.work(
                self._store.events, self._tenant, seq, min(_PAGE, until - seq) if until else _PAGE
            )
            for row in rows:
                seq, event = row.seq, orjson.loads(row.line)
                if (event["kind"], event.get("state")) in _NEWS:
                    news[row.grant_id], latest = event["state"], time.monotonic()
            if len(rows) < _PAGE:
                quiet = latest + self._endpoint.gather / SECOND - time.monotonic()
                if until or not news or quiet <= 0 or time.monotonic() - began > _MAX_BURST:
                    return seq, news
                await asyncio.sleep(min(quiet, _POLL_SECONDS))

    def _digest(self, news: dict[str, str]) -> dict[str, Any] | None:
        """Leaves out what has been dealt with meanwhile."""
        ids, counts = list(news), Counter[str]()
        listed: list[dict[str, str]] = []
        base = self._public_url
        for at in range(0, len(ids), _PAGE):
            for row in sorted(self._store.grants(ids[at : at + _PAGE])):
                if NAMES[row.state] == news[row.id]:
                    counts[news[row.id]] += 1
                    if len(listed) < _LISTED:
                        about = {"id": row.id, "state": news[row.id], "actor": row.actor, "task": row.task}
                        listed.append(about | {"subject": _subject(row.record), "url": review_url(base, row.id)})
        return {"tenant": self._tenant, "counts": counts, "grants": listed, "url": base} if counts else None

    async def _post(self, key: str, kind: str, data: dict[str, Any]) -> httpx.Response | None:
        """The answer, without its body, or None if none came."""
        now, message_id = datetime.now(UTC), f"msg_{self._name[-16:]}_{key}"
        webhook = {"type": kind, "timestamp": now.isoformat(), "data": data}
        body = orjson.dumps(slack.message(kind, data) if self._endpoint.format == "slack" else webhook).decode()
        headers = {"content-type": "application/json"}
        if self._signer:
            headers |= {
                "webhook-id": message_id,
                "webhook-timestamp": str(int(now.timestamp())),
                "webhook-signature": self._signer.sign(message_id, now, body),
            }
        try:
            http = await self._engine.work(partial(httpx.AsyncClient, timeout=None, trust_env=not self._local))
            async with (
                asyncio.timeout(_TIMEOUT),
                http,
                http.stream("POST", self._url, content=body, headers=headers) as response,
            ):
                answer, problem = response, None if response.is_success else f"status {response.status_code}"
        except (httpx.HTTPError, TimeoutError) as error:
            answer, problem = None, type(error).__name__
        if problem:
            log.warning("notification not delivered", tenant=self._tenant, host=self._host, problem=problem)
        return answer

    async def _hold(self) -> bool:
        return await self._shared.lock(self._name, _LOCK_SECONDS * SECOND)

    async def _save(self, cursor: object) -> None:
        await self._shared.put(self._name, str(cursor), FOREVER)


def _subject(stored: bytes) -> str:
    try:
        return Record.FromString(stored).summary.subject
    except DecodeError:  # One damaged grant must not hold up the news of the rest.
        return ""


def _retry_after(response: httpx.Response) -> float:
    return min(retry_after(response.headers), _MAX_RETRY_AFTER)


def _delay(failures: int) -> float:
    return min(2.0 ** min(failures - 1, 16), _MAX_PAUSE)
