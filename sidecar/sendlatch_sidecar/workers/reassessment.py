"""Brings waiting grants up to date when policy, reviewers or the clock change, so that what people see is true.

Approve and Consume check the same things for themselves, so nothing that is sent depends on this.
"""

from sendlatch.errors import SendlatchError, Unavailable
from sendlatch_sidecar.core.circumstances import has_void_vote, is_mistimed, needs_verdict
from sendlatch_sidecar.core.commands import Tick
from sendlatch_sidecar.core.principal import SYSTEM
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.states import APPROVED, CONSUMED, PENDING
from sendlatch_sidecar.gate.authority import Authority, Terms
from sendlatch_sidecar.logs import failure_of, log
from sendlatch_sidecar.runtime.engine import Engine
from sendlatch_sidecar.store.interface import Query
from sendlatch_sidecar.store.paging import Pages

_PAGE = 100


class Reassessment:
    def __init__(self, authority: Authority, engine: Engine) -> None:
        self._authority, self._engine, self._store = authority, engine, engine.store
        self._done: dict[str, object] = {}

    async def run(self) -> None:
        for tenant in self._authority.directory.tenants():
            if self._done.get(tenant) != (circumstances := self._circumstances(tenant)):
                await self._sweep(tenant)
                self._done[tenant] = circumstances

    def _circumstances(self, tenant: str) -> object:
        return self._authority.over(tenant).in_force._replace(complete_at=0), self._engine.committer.clock.state

    async def _sweep(self, tenant: str) -> None:
        for states in ([APPROVED, CONSUMED], [PENDING]):  # What could be sent soonest comes first.
            pages = Pages(self._store, Query(tenant, states=states), _PAGE)
            while not pages.ended:
                commands = await self._engine.work(self._overtaken, pages, self._authority.over(tenant))
                for answer in await self._engine.committer.submit(commands):
                    if isinstance(answer, SendlatchError):
                        raise answer

    def _overtaken(self, pages: Pages, terms: Terms) -> list[Tick]:
        commands, now = [], self._store.now()
        for record in (Record.FromString(row.record) for row in pages.next()):
            tick = Tick(SYSTEM, record.tenant, record.id, in_force=terms.in_force)
            if record.state != CONSUMED and needs_verdict(record, terms.in_force):
                try:
                    tick.verdict = terms.judge(self._store, record)
                except Unavailable:
                    raise
                except Exception as error:  # Its email is damaged, so it cannot be sent either.
                    log.error("grant not reassessed", grant=record.id, problem=str(failure_of(error)))
            mistimed = is_mistimed(record, now, self._engine.committer.clock.state)
            if tick.verdict or mistimed or has_void_vote(record, terms.in_force):
                commands.append(tick)
        return commands
