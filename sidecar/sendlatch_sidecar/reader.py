"""The gate's reads. A grant outside the caller's reach looks exactly like one that does not exist."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from sendlatch import canonical
from sendlatch.errors import Forbidden, Invalid, NotFound, SendlatchError, quoted
from sendlatch.v1 import gate_pb2 as pb
from sendlatch.v1 import grant_pb2
from sendlatch_sidecar.admission import QUICK, Caller
from sendlatch_sidecar.core import commands as c
from sendlatch_sidecar.core import states, validation
from sendlatch_sidecar.core.principal import Principal, Role
from sendlatch_sidecar.core.record_pb2 import Content, Record
from sendlatch_sidecar.core.rules import key_entry, no_such_grant
from sendlatch_sidecar.core.view import view
from sendlatch_sidecar.engine import Plan, Work
from sendlatch_sidecar.settings import Settings
from sendlatch_sidecar.store.interface import GrantRow, Query, Store

_GRANT_ID = re.compile(r"g[0-9a-f]{45}")


class Reader:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store = settings, store

    def get(self, caller: Caller, message: pb.GetRequest) -> Plan[pb.GetResponse]:
        grant_id, who = message.grant_id, caller.principal
        if message.key:
            who.require(Role.AGENT)
            validation.one_line("key", message.key, 512)
            found = yield Work(partial(self._store.entries, who.only_tenant, [key_entry(who.name, message.key)]))
            grant_id = b"".join(found.values()).decode()
        record = yield from self.read(caller, grant_id)
        response = pb.GetResponse(grant=self.view(record))
        if not (message.omit_action or record.purged):
            email = yield from self.content(caller, record)
            parse = partial(response.grant.action.ParseFromString, email)
            (yield Work(parse)) if len(email) > QUICK else parse()
        return response

    def page(
        self, caller: Caller, message: pb.ListRequest, except_tasks: Mapping[str, list[str]] | None = None
    ) -> Plan[pb.ListResponse]:
        """`except_tasks` are left out, by tenant."""
        size = min(message.page_size or 100, 1000)
        validation.one_line("search", message.search, 512)
        if message.page_token and not _GRANT_ID.fullmatch(message.page_token):
            raise Invalid("page_token: pass the next_page_token of the page before.")
        wanted = [
            replace(
                query,
                search=message.search.strip().casefold(),
                before=message.page_token,
                except_tasks=(except_tasks or {}).get(query.tenant, ()),
            )
            for query in queries(caller.principal, message.filter)
        ]
        rows = yield Work(lambda: [row for query in wanted for row in self._store.find(query, size + 1)])
        rows.sort(key=lambda row: row.id, reverse=True)
        records = yield from self.current(caller, rows[:size])
        return pb.ListResponse(
            grants=[self.view(record) for record in records if matches(message.filter, record)],
            next_page_token=rows[size - 1].id if len(rows) > size else "",
        )

    def count(self, caller: Caller, wanted: pb.Filter) -> Plan[int]:
        found = queries(caller.principal, wanted)
        return int((yield Work(lambda: sum(map(self._store.count, found)))))

    def campaigns(self, caller: Caller, limit: int) -> Plan[list[tuple[int, grant_pb2.Grant]]]:
        """The tasks with several pending drafts: how many each has, and its newest."""
        found = queries(caller.principal, pb.Filter(states=[states.PENDING]))
        counts = yield Work(
            lambda: {newest: count for query in found for _, count, newest in self._store.tasks(query, limit)}
        )
        rows = (yield Work(partial(self._store.grants, counts))) if counts else []
        records = yield from self.current(caller, sorted(rows, reverse=True))
        return [(counts[record.id], self.view(record)) for record in records]

    def read(self, caller: Caller, grant_id: str) -> Plan[Record]:
        rows = yield Work(partial(self._store.grants, [checked_id(grant_id)]))
        for record in (yield from self.current(caller, rows)):
            return record
        raise no_such_grant(grant_id)

    def current(self, caller: Caller, rows: Sequence[GrantRow]) -> Plan[list[Record]]:
        """The grants that the caller may see, as of now. An expiry is stored before it is shown."""
        records = {row.id: record for row in rows if caller.principal.reaches(record := Record.FromString(row.record))}
        timed = [row for row in rows if row.due_at is not None and row.id in records]
        now = (yield Work(self._store.now)) if timed else 0
        if due := [c.Tick(caller.principal, row.tenant, row.id) for row in timed if (row.due_at or 0) <= now]:
            for answer in (yield due):
                if isinstance(answer, SendlatchError):
                    raise answer
                records[answer.record.id] = answer.record
        return [*records.values()]

    def content(self, caller: Caller, record: Record) -> Plan[bytes]:
        """A grant's canonical bytes, checked against its fingerprint."""

        def assemble() -> bytes:
            pieces = Content.FromString(self._store.content(record.id) or b"").pieces
            parts = [self._store.blob(record.tenant, p.blob) or b"" if p.blob else p.data for p in pieces]
            if canonical.digest(parts) != record.fingerprint:
                raise SendlatchError(
                    f"The stored email of grant {record.id} is gone or does not match its fingerprint."
                )
            return b"".join(parts)

        if record.purged:
            raise NotFound(f"Retention has removed the content of grant {record.id}.")
        caller.load(record.summary.size)
        return (yield Work(assemble))  # type: ignore[no-any-return]

    def view(self, record: Record) -> grant_pb2.Grant:
        return view(record, self._settings.public_url)


def tenant_for(who: Principal, named: str) -> str:
    tenant = named or who.only_tenant
    if not tenant:
        raise Invalid(f"tenant: this token has several ({', '.join(who.tenants)}), so name one.")
    if tenant not in who.tenants:
        raise Forbidden(f"tenant: this token is not for {quoted(tenant)}.")
    return tenant


def queries(who: Principal, wanted: pb.Filter, only_live: bool = False) -> list[Query]:
    """A query for each of the caller's tenants that the filter covers."""
    validation.one_line("actor", wanted.actor, 256)
    validation.one_line("task", wanted.task, 256)
    if not set(wanted.states) <= {*states.LIVE, *states.ENDED}:
        raise Invalid("states: holds a value that is not a state.")
    among = (
        [state for state in states.LIVE if state in (wanted.states or states.LIVE)] if only_live else set(wanted.states)
    )
    if only_live and not among:
        return []
    tenants = [tenant_for(who, wanted.tenant)] if wanted.tenant else who.tenants
    actor = wanted.actor or (who.name if who.roles == {Role.AGENT} else "")
    return [Query(tenant, who.actor_patterns, actor, wanted.task, states=sorted(among)) for tenant in tenants]


def matches(wanted: pb.Filter, record: Record) -> bool:
    return (
        wanted.actor in ("", record.actor)
        and wanted.task in ("", record.task)
        and (not wanted.states or record.state in wanted.states)
    )


def checked_id(grant_id: str) -> str:
    """Text that is no grant's id never reaches the store."""
    return grant_id if _GRANT_ID.fullmatch(grant_id) else ""
