"""Tells the other sidecars on the store which policy, reviewers and mailboxes this one has, and learns of theirs.

The roster is one shared value, with an entry for each sidecar. It is read and written back without a lock,
so an update can be lost. Each sidecar looks for its own entry at every reading, and puts it back.
"""

import asyncio
import hashlib
import socket
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NotRequired, TypedDict

import orjson

from sendlatch.errors import Invalid
from sendlatch_sidecar.core.spans import DAY, FOREVER, MINUTE, SECOND
from sendlatch_sidecar.gate.authority import Authority, Fleet
from sendlatch_sidecar.gate.narrowing import Reviewed, with_unlimited
from sendlatch_sidecar.identity.known_subjects import KnownSubjects
from sendlatch_sidecar.logs import log
from sendlatch_sidecar.policy import Policy
from sendlatch_sidecar.review.faults import Fault
from sendlatch_sidecar.runtime.clock import ticks
from sendlatch_sidecar.runtime.engine import Engine
from sendlatch_sidecar.runtime.shared import SharedState
from sendlatch_sidecar.runtime.supervisor import until_next

NAME = "roster"
_READ_EVERY = 0.5
_LIFETIME = 30 * SECOND
# How long a sidecar may take to restart, or to find the store again after an outage.
_RESTARTING = MINUTE
_RECONNECTING = 10 * SECOND
_MAX_STOPPED = 100
# How long a sidecar may take to make a new reviewer known.
_PUBLISHING = SECOND // 2
_REMEMBERED = 30 * DAY
# While policies differ, each sidecar says this often that it is running, and is taken at its word for this long.
_ANNOUNCE_EVERY = SECOND
_QUIET_AFTER = 5 * SECOND
_MAX_READINGS_TO_JOIN = 3


class _Entry(TypedDict):
    #: Its sidecar is running until then, and renews it.
    until: int
    policy: str
    tenants: list[str]
    missing: NotRequired[dict[str, list[str]]]
    reviewers: dict[str, list[str]]
    #: The actors of those reviewers who are limited to some.
    limits: NotRequired[dict[str, dict[str, list[str]]]]
    #: The names of each person who has several.
    tied: NotRequired[dict[str, list[list[str]]]]
    mailboxes: NotRequired[dict[str, list[str]]]


class _Roster(TypedDict):
    entries: dict[str, _Entry]
    removed_at: dict[str, dict[str, int]]


class Roster:
    def __init__(self, authority: Authority, engine: Engine, shared: SharedState) -> None:
        self._authority, self._engine, self._shared = authority, engine, shared
        self._subjects = KnownSubjects(authority.directory, shared)
        self._sidecar = ""
        self._policies = {"": Policy()}
        self._running: dict[str, _Entry] = {}
        self._absent_at_start: list[_Entry] = []
        self._synced_at = self._started = self._grace_until = self._announced_at = 0
        self._quiet: frozenset[str] = frozenset()
        self._differs = self._has_others = False
        self._changed = asyncio.Event()
        authority.listeners.append(self._changed.set)

    async def join(self, target: str) -> None:
        """Call it before serving. If the others have another policy, it gives them time to learn of this one."""
        # The same after a restart, so that a sidecar replaces what it said before it crashed.
        self._sidecar, self._started = _digest([socket.gethostname(), target]), ticks()
        entries = (await self._read())[0]["entries"]
        last = max((entry["until"] for entry in entries.values()), default=0)
        own = entries.pop(self._sidecar, None)
        # The whole fleet may be starting.
        self._absent_at_start = [entry for entry in entries.values() if entry["until"] > last - _RESTARTING]
        # Without an entry of its own, it may have been any of those under another address.
        for entry in [own] if own else self._absent_at_start:
            self._authority.note_removals(entry["reviewers"], settled=entry is own)
            self._authority.note_narrowings(_reviewed(entry))
        await self._sync()
        for _ in range(_MAX_READINGS_TO_JOIN if self._differs else 0):
            await asyncio.sleep(_READ_EVERY * 1.5)
            await self._sync()
            if not self._quiet:
                break

    async def run(self) -> None:
        """Ends on a change here, or when it is time to look for one elsewhere again."""
        self._changed.clear()
        await self._sync()
        with suppress(TimeoutError):
            async with asyncio.timeout(until_next(_READ_EVERY)):
                await self._changed.wait()

    def is_busy(self) -> bool:
        """What it knows of other sidecars, and of a reviewer who has gone missing, changes with time alone."""
        return self._has_others or self._changed.is_set() or bool(self._authority.own_missing())

    async def leave(self) -> None:
        roster, now = await self._read()
        if entry := roster["entries"].get(self._sidecar):
            entry["until"] = now
        await self._shared.put(NAME, orjson.dumps(roster).decode(), FOREVER)

    async def _read(self) -> tuple[_Roster, int]:
        def read() -> tuple[str | None, int]:
            self._engine.committer.clock.observe(now := self._engine.store.now())
            return self._engine.store.note(NAME), now

        stored, now = await self._engine.work(read)
        return orjson.loads(stored) if stored else _Roster(entries={}, removed_at={}), now

    async def _sync(self) -> None:
        await self._subjects.catch_up()
        roster, now = await self._read()
        authority, policy = self._authority, self._authority.policy.current
        reviewers = {tenant: sorted(names) for tenant, names in authority.own_reviewers().items()}
        tenants = sorted(authority.directory.tenants())
        own = _Entry(until=now + _LIFETIME, policy=policy.digest, tenants=tenants, reviewers=reviewers)
        own["mailboxes"], own["missing"] = authority.own_mailboxes(), authority.own_missing()
        own["limits"], own["tied"] = authority.own_limits(), authority.directory.tied
        stored = roster["entries"].get(self._sidecar)
        current = (
            stored
            and stored == own | {"until": stored["until"]}
            and _LIFETIME // 2 < stored["until"] - now <= _LIFETIME
        )
        # One that lasts too long was written while the clock was ahead.
        others = {
            sidecar: entry
            for sidecar, entry in roster["entries"].items()
            if sidecar != self._sidecar and -_REMEMBERED < entry["until"] - now <= 2 * _LIFETIME
        }
        stopped = sorted((entry["until"], sidecar) for sidecar, entry in others.items() if entry["until"] <= now)
        for _, sidecar in stopped[:-_MAX_STOPPED]:
            del others[sidecar]
        removed_at = self._removals(roster, now)
        await self._learn(others, removed_at, own, now)
        if not current or removed_at != roster["removed_at"]:
            if policy.text and (stored is None or stored["policy"] != policy.digest):
                await self._shared.put(f"policy:{policy.digest}", policy.text, FOREVER)
            wanted = _Roster(entries=others | {self._sidecar: own}, removed_at=removed_at)
            await self._shared.put(NAME, orjson.dumps(wanted).decode(), FOREVER)

    def _removals(self, roster: _Roster, now: int) -> dict[str, dict[str, int]]:
        merged: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for source in (roster["removed_at"], self._authority.removed_at):
            for tenant, times in source.items():
                for name, at in times.items():
                    if at > now - _REMEMBERED:
                        merged[tenant][name] = max(min(at, now), merged[tenant].get(name, 0))
        self._authority.removed_at = {tenant: dict(times) for tenant, times in merged.items()}
        return dict(merged)

    async def _learn(
        self, others: dict[str, _Entry], removed_at: dict[str, dict[str, int]], own: _Entry, now: int
    ) -> None:
        # After an outage, a sleep or a jump of the clock, every entry looks old. That says nothing of its sidecar.
        if self._synced_at and abs(now - self._synced_at) > _RECONNECTING:
            self._grace_until = ticks() + _RECONNECTING
        running = {sidecar: entry for sidecar, entry in others.items() if entry["until"] > now}
        self._running = self._running | running if ticks() < self._grace_until else running
        self._synced_at = now
        absent = [entry for entry in others.values() if entry["until"] > now - _RESTARTING]
        if ticks() < self._started + _RESTARTING:
            absent += self._absent_at_start
        self._has_others = bool(absent or self._running)

        policies: defaultdict[str, dict[str, Policy]] = defaultdict(dict)
        for entry in self._running.values():
            for tenant in (
                set(entry["tenants"]).intersection(own["tenants"]) if entry["policy"] != own["policy"] else ()
            ):
                policies[tenant][entry["policy"]] = await self._policy(entry["policy"])
        by_tenant = {tenant: [*found.values()] for tenant, found in policies.items()}
        reviewers = _merged(entry["reviewers"] for entry in self._running.values())
        absent_reviewers = _merged(entry["reviewers"] for entry in absent)
        mailboxes = _merged(entry.get("mailboxes", {}) for entry in (*self._running.values(), *absent))
        missing = _merged(entry.get("missing", {}) for entry in self._running.values())
        self._quiet = await self._quiet_among({digest for found in policies.values() for digest in found}, own)
        fleet = Fleet(
            *(by_tenant, reviewers, absent_reviewers, removed_at, now - _PUBLISHING, mailboxes, missing, self._quiet),
            reviewed=[*map(_reviewed, self._running.values())],
            reviewed_by_absent=[*map(_reviewed, absent)],
            tied=[entry.get("tied", {}) for entry in (*self._running.values(), *absent)],
        )
        self._authority.learn(fleet)
        if policies and not self._differs:
            log.warning("policies differ", tenants=sorted(policies), own=own["policy"] or None)
        self._differs = bool(policies)
        self._engine.health.report(Fault.FLEET, self._differs)

    async def _quiet_among(self, digests: set[str], own: _Entry) -> frozenset[str]:
        """Those policies whose sidecars have not just said that they are running. An entry outlives a crash."""
        if digests and ticks() >= self._announced_at + _ANNOUNCE_EVERY:
            await self._shared.put(f"running:{own['policy']}", "yes", _QUIET_AFTER)
            self._announced_at = ticks()
        return frozenset([digest for digest in digests if not await self._shared.get(f"running:{digest}")])

    async def _policy(self, digest: str) -> Policy:
        if digest not in self._policies:
            if (text := await self._shared.get(f"policy:{digest}")) is None:
                return Policy()
            try:
                self._policies[digest] = await self._engine.work(Policy.parse, text, Path("another sidecar's policy"))
            except Invalid as error:
                # It may be from a newer release. Until this one has it too, nothing is allowed unreviewed.
                log.error("policy of another sidecar not loaded", problem=str(error))
                self._policies[digest] = Policy(text=text)
        return self._policies[digest]


def _reviewed(entry: _Entry) -> Reviewed:
    return with_unlimited(entry["reviewers"], entry.get("limits", {}))


def _merged(names_by_tenant: Iterable[dict[str, list[str]]]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for one in names_by_tenant:
        for tenant, names in one.items():
            found.setdefault(tenant, set()).update(names)
    return found


def _digest(value: object) -> str:
    return hashlib.sha256(orjson.dumps(value)).hexdigest()[:16]
