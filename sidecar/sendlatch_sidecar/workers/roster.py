"""Tells the other sidecars on the store which policy and reviewers this one has, and learns of theirs.

The roster is one shared value, with an entry for each distinct set-up. It is read and written back without a lock,
so an update can be lost. Each sidecar looks for its own entry at every reading, and puts it back.
"""

import asyncio
import hashlib
import socket
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

import orjson

from sendlatch.errors import Invalid
from sendlatch_sidecar.core.spans import DAY, FOREVER, MINUTE, SECOND
from sendlatch_sidecar.gate.authority import Authority, Fleet
from sendlatch_sidecar.logs import log
from sendlatch_sidecar.policy import Policy
from sendlatch_sidecar.review.faults import Fault
from sendlatch_sidecar.runtime.engine import Engine
from sendlatch_sidecar.runtime.shared import SharedState

NAME = "roster"
_READ_EVERY = 0.5
_LIFETIME = 30 * SECOND
# A sidecar that is being restarted still speaks for its reviewers.
_REVIEWERS_LINGER = MINUTE
# How long a sidecar may take to make a new reviewer known.
_PUBLISHING = SECOND // 2
_REMEMBERED = 30 * DAY


class _Entry(TypedDict):
    #: The last sidecar to vouch for it, and until when.
    by: str
    until: int
    policy: str
    tenants: list[str]
    reviewers: dict[str, list[str]]


class _Roster(TypedDict):
    entries: dict[str, _Entry]
    removed_at: dict[str, dict[str, int]]


class Roster:
    def __init__(self, authority: Authority, engine: Engine, shared: SharedState, config_path: Path | None) -> None:
        self._authority, self._engine, self._shared = authority, engine, shared
        # The same after a restart, so that a sidecar replaces what it said before it crashed.
        self._sidecar = _digest([socket.gethostname(), str(config_path and config_path.absolute())])
        self._policies = {"": Policy()}
        self._differs = False
        self._changed = asyncio.Event()
        authority.listeners.append(self._changed.set)

    async def join(self) -> None:
        """Call it before serving. If the others have another policy, it gives them time to learn of this one."""
        roster, _ = await self._read()
        for entry in roster["entries"].values():
            if entry["by"] == self._sidecar:
                self._authority.note_removals({tenant: set(names) for tenant, names in entry["reviewers"].items()})
        await self._sync()
        if self._differs:
            await asyncio.sleep(_READ_EVERY * 1.5)

    async def run(self) -> None:
        """Waits for a change here, or until it is time to look for one elsewhere."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_READ_EVERY):
                await self._changed.wait()
        self._changed.clear()
        await self._sync()

    async def leave(self) -> None:
        roster, now = await self._read()
        for entry in roster["entries"].values():
            if entry["by"] == self._sidecar:
                entry["until"] = now
        await self._shared.put(NAME, orjson.dumps(roster).decode(), FOREVER)

    async def _read(self) -> tuple[_Roster, int]:
        def read() -> tuple[str | None, int]:
            self._engine.committer.clock.observe(now := self._engine.store.now())
            return self._engine.store.note(NAME), now

        stored, now = await self._engine.work(read)
        return orjson.loads(stored) if stored else _Roster(entries={}, removed_at={}), now

    async def _sync(self) -> None:
        roster, now = await self._read()
        authority, policy = self._authority, self._authority.policy.current
        reviewers = {tenant: sorted(names) for tenant, names in sorted(authority.reviewers.items())}
        tenants = sorted(authority.directory.tenants())
        key = _digest([policy.digest, tenants, reviewers])
        own = _Entry(
            by=self._sidecar, until=now + _LIFETIME, policy=policy.digest, tenants=tenants, reviewers=reviewers
        )
        # One that lasts too long was written while the clock was ahead.
        others = {
            other: entry
            for other, entry in roster["entries"].items()
            if other != key and entry["by"] != self._sidecar and -_REMEMBERED < entry["until"] - now <= 2 * _LIFETIME
        }
        entry = roster["entries"].get(key)
        renewing = entry is None or not _LIFETIME // 2 < entry["until"] - now <= 2 * _LIFETIME
        wanted = _Roster(
            entries=others | {key: own if renewing or entry is None else entry},
            removed_at=self._removals(roster, now),
        )
        await self._learn([*others.values()], wanted["removed_at"], own, now)
        if renewing and policy.text:
            await self._shared.put(f"policy:{policy.digest}", policy.text, _REMEMBERED)
        if wanted != roster:
            await self._shared.put(NAME, orjson.dumps(wanted).decode(), FOREVER)

    def _removals(self, roster: _Roster, now: int) -> dict[str, dict[str, int]]:
        merged: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for source in (roster["removed_at"], self._authority.removed_at):
            for tenant, times in source.items():
                for name, time in times.items():
                    if time > now - _REMEMBERED:
                        merged[tenant][name] = max(min(time, now), merged[tenant].get(name, 0))
        self._authority.removed_at = {tenant: dict(times) for tenant, times in merged.items()}
        return dict(merged)

    async def _learn(self, others: list[_Entry], removed_at: dict[str, dict[str, int]], own: _Entry, now: int) -> None:
        policies: defaultdict[str, dict[str, Policy]] = defaultdict(dict)
        reviewers: defaultdict[str, set[str]] = defaultdict(set)
        for entry in others:
            if entry["until"] > now and entry["policy"] != own["policy"]:
                for tenant in set(entry["tenants"]).intersection(own["tenants"]):
                    policies[tenant][entry["policy"]] = await self._policy(entry["policy"])
            if entry["until"] + _REVIEWERS_LINGER > now:
                for tenant, names in entry["reviewers"].items():
                    reviewers[tenant].update(names)
        by_tenant = {tenant: [*found.values()] for tenant, found in policies.items()}
        self._authority.learn(Fleet(by_tenant, dict(reviewers), removed_at, now - _PUBLISHING))
        if policies and not self._differs:
            log.warning("policies differ", tenants=sorted(policies), own=own["policy"] or None)
        self._differs = bool(policies)
        self._engine.health.report(Fault.FLEET, self._differs)

    async def _policy(self, digest: str) -> Policy:
        if digest not in self._policies:
            text = await self._shared.get(f"policy:{digest}") or ""
            try:
                self._policies[digest] = await self._engine.work(Policy.parse, text, Path("another sidecar's policy"))
            except Invalid as error:
                # It may be from a newer release. Until this one has it too, nothing is allowed unreviewed.
                log.error("policy of another sidecar not loaded", problem=str(error))
                self._policies[digest] = Policy(text=text)
        return self._policies[digest]


def _digest(value: object) -> str:
    return hashlib.sha256(orjson.dumps(value)).hexdigest()[:16]
