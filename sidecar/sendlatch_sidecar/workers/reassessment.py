"""Brings waiting grants up to date when policy, reviewers, mailboxes or the clock change, so that people see the truth.

Approve and Consume check the same things for themselves, so nothing that is sent depends on this.
"""

import math
import time
from collections.abc import Callable
from functools import partial

from sendlatch.errors import Unavailable
from sendlatch_sidecar.core.circumstances import has_void_vote, needs_verdict
from sendlatch_sidecar.core.commands import Tick, Way
from sendlatch_sidecar.core.damage import record_of
from sendlatch_sidecar.core.principal import SYSTEM
from sendlatch_sidecar.core.retiming import is_mistimed
from sendlatch_sidecar.core.routes import needs_rerouting, route_of
from sendlatch_sidecar.core.states import APPROVED, CONSUMED, PENDING, State
from sendlatch_sidecar.gate.authority import Authority, Terms
from sendlatch_sidecar.logs import failure_of, log
from sendlatch_sidecar.review.faults import Fault
from sendlatch_sidecar.runtime.engine import Engine
from sendlatch_sidecar.store.interface import GrantRow, Head, Query
from sendlatch_sidecar.store.paging import Pages
from sendlatch_sidecar.workers.chores import failures_among

_PAGE = 100
_MAX_EVENTS = 2000
_RETRY_SECONDS = 60
# Nothing here changes when another sidecar approves an email that no mailbox takes, or a held one is withdrawn.
_MAILBOX_SECONDS = 30


class Reassessment:
    def __init__(self, authority: Authority, engine: Engine) -> None:
        self._authority, self._engine, self._store = authority, engine, engine.store
        self._done: dict[str, object] = {}
        # For each tenant whose last sweep left a grant out.
        self._retry_at: dict[str, float] = {}
        # When each tenant's approved grants are next looked at, and the tenants with one that has no mailbox.
        self._route_at: dict[str, float] = {}
        self._holding: set[str] = set()
        # The event that each tenant's chain had reached when they were last looked at.
        self._looked_to: dict[str, int] = {}
        # The tenants that have had a grant with times from a wrong clock.
        self._mistimed: set[str] = set()

    async def run(self) -> None:
        for tenant in self._authority.directory.tenants():
            circumstances = self._circumstances(tenant)
            if self._done.get(tenant) != circumstances or self._retry_at.get(tenant, math.inf) < time.monotonic():
                if self._authority.over(tenant).in_force.has_caps:
                    await self._engine.count(tenant)  # Now, so that the first request need not wait for it.
                # What could be sent soonest comes first.
                if await self._sweep(tenant, [APPROVED, CONSUMED], [PENDING]):
                    self._retry_at[tenant] = time.monotonic() + _RETRY_SECONDS
                else:
                    self._retry_at.pop(tenant, None)
                self._done[tenant] = circumstances
            elif self._route_at[tenant] < time.monotonic() and (
                tenant in self._holding or tenant in self._authority.own_mailboxes()
            ):
                await self._look_at_approved(tenant)
        self._engine.health.report(Fault.MAILBOX, bool(self._holding))
        self._engine.health.report(Fault.WORKER, bool(self._retry_at), "grants to reassess")

    def _circumstances(self, tenant: str) -> object:
        terms, clock = self._authority.over(tenant), self._engine.committer.clock.state
        if tenant not in self._mistimed:  # Only such a grant waits for the clock to be trusted.
            clock = clock._replace(suspect=False, steady=False)
        return terms.in_force._replace(complete_at=0), terms.policies.quiet, clock

    async def _look_at_approved(self, tenant: str) -> None:
        """Thousands may be scheduled, so where it can it reads only the grants that have changed."""
        events = await self._engine.work(self._store.events, tenant, self._looked_to[tenant], _MAX_EVENTS)
        if len(events) == _MAX_EVENTS or (events and tenant in self._holding):
            await self._sweep(tenant, [APPROVED])
            return
        self._route_at[tenant] = time.monotonic() + _MAILBOX_SECONDS
        if events:
            await self._reassess(tenant, partial(self._approved_among, {event.grant_id for event in events}))
            self._looked_to[tenant] = events[-1].seq

    def _approved_among(self, grant_ids: set[str]) -> list[GrantRow]:
        return [row for row in self._store.grants(grant_ids) if row.state == APPROVED]

    async def _sweep(self, tenant: str, *lots: list[State.ValueType]) -> set[str]:
        """Gives the grants that it had to leave out."""
        failed: set[str] = set()
        self._holding.discard(tenant)
        self._route_at[tenant] = time.monotonic() + _MAILBOX_SECONDS
        self._looked_to[tenant] = (await self._engine.work(self._store.heads)).get(tenant, Head()).seq
        for states in lots:
            pages = Pages(self._store, Query(tenant, states=states), _PAGE)
            while not pages.ended:
                failed |= await self._reassess(tenant, pages.next)
        return failed

    async def _reassess(self, tenant: str, read: Callable[[], list[GrantRow]]) -> set[str]:
        commands, left_out = await self._engine.work(self._overtaken, read, self._authority.over(tenant))
        return left_out | await failures_among(commands, self._engine, "grant not reassessed")

    def _overtaken(self, read: Callable[[], list[GrantRow]], terms: Terms) -> tuple[list[Tick], set[str]]:
        commands, left_out, now = [], set(), self._store.now()
        for row in read():
            try:
                if tick := self._tick(row, terms, now):
                    commands.append(tick)
                if tick and tick.verdict and tick.verdict.unsure and tick.verdict.denied_by:
                    log.error("grant held", grant=row.id, problem=tick.verdict.reason)
                    left_out.add(row.id)
            except Unavailable:
                raise
            except Exception as error:  # It is damaged, so it cannot be sent either.
                log.error("grant not reassessed", grant=row.id, problem=str(failure_of(error)))
                left_out.add(row.id)
        return commands, left_out

    def _tick(self, row: GrantRow, terms: Terms, now: int) -> Tick | None:
        record = record_of(row.id, row.record)
        tick = Tick(SYSTEM, record.tenant, record.id, in_force=terms.in_force)
        if record.state != CONSUMED and needs_verdict(record, terms.in_force):
            tick.verdict = terms.judge(self._store, record)
        if mistimed := is_mistimed(record, now, self._engine.committer.clock.state):
            self._mistimed.add(record.tenant)
        route = route_of(record, terms.in_force)
        if route.way is Way.GONE and record.state == APPROVED:
            self._holding.add(record.tenant)
        overtaken = has_void_vote(record, terms.in_force) or needs_rerouting(record, route)
        return tick if tick.verdict or mistimed or overtaken else None
