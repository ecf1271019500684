"""Reading grants. One outside the caller's reach looks exactly like one that does not exist."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from sendlatch import canonical
from sendlatch.errors import Invalid, SendlatchError, quoted
from sendlatch.v1 import gate_pb2 as pb
from sendlatch.v1.grant_pb2 import Grant
from sendlatch_sidecar.core.commands import Tick
from sendlatch_sidecar.core.damage import record_of
from sendlatch_sidecar.core.finding import no_such_grant
from sendlatch_sidecar.core.keys import erased_entry, key_entry, merged_entry
from sendlatch_sidecar.core.principal import READERS, Principal, Role
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.states import PENDING
from sendlatch_sidecar.gate import content, recipients, searching
from sendlatch_sidecar.gate.authority import Authority
from sendlatch_sidecar.gate.calls import Call
from sendlatch_sidecar.gate.narrowing import reviewers_lacking
from sendlatch_sidecar.gate.reach import check_page_token, is_grant_id, is_short_id, matches, queries
from sendlatch_sidecar.gate.sifting import sift
from sendlatch_sidecar.gate.view import view
from sendlatch_sidecar.runtime.plans import Plan, commit_each, work
from sendlatch_sidecar.runtime.records import records_in
from sendlatch_sidecar.screening import validation
from sendlatch_sidecar.store.interface import GrantRow, Store


class Reading:
    def __init__(self, store: Store, authority: Authority, public_url: str) -> None:
        self.store, self._authority, self._public_url = store, authority, public_url

    def get(self, call: Call, message: pb.GetRequest) -> Plan[pb.GetResponse]:
        grant_id, who, merged = message.grant_id, call.principal, False
        if message.key:
            who.require(Role.AGENT)
            validation.one_line("key", message.key, 512)
            key = key_entry(who.name, message.key)
            names = [key, merged_entry(key)]
            found = yield from work(self.store.entries, who.only_tenant, [*names, *map(erased_entry, names)])
            keyed, joined = (found.get(name) or found.get(erased_entry(name), b"") for name in names)
            grant_id, merged = keyed.decode(), keyed == joined
        record = yield from self.record(call, grant_id)
        response = pb.GetResponse(grant=self.view_with_quorum(record), merged=merged)
        if not (message.omit_action or record.purged):
            try:
                yield from work(self._fill, call, record, response.grant, message.with_context)
            except SendlatchError:
                # Retention may have taken the email since the record was read.
                if not (record := (yield from self.record(call, grant_id))).purged:
                    raise
                return pb.GetResponse(grant=self.view(record), merged=merged)
        return response

    def _fill(self, call: Call, record: Record, grant: Grant, with_context: bool) -> None:
        if with_context and call.principal.reaches(record, *READERS, Role.AGENT):
            email, context = content.load_with_context(self.store, record, call.ticket)
            grant.context_items.extend(context)
        else:
            email = content.load(self.store, record, call.ticket)
        grant.action.ParseFromString(email)
        recipients.warn_if_suppressed(self.store, [grant])

    def show(self, call: Call, grant_id: str) -> Plan[Grant]:
        """A grant with its email, which is re-encoded so that a person cannot be shown only a part of it."""
        grant = (yield from self.get(call, pb.GetRequest(grant_id=grant_id))).grant
        if not grant.purged:
            yield from work(canonical.verified, grant.action, grant.fingerprint)
        return grant

    def page(
        self,
        call: Call,
        message: pb.ListRequest,
        except_tasks: Mapping[str, Sequence[str]] | None = None,
        except_ids: Collection[str] = (),
    ) -> Plan[pb.ListResponse]:
        """`except_tasks` are left out, by tenant, and so are `except_ids`."""
        size = min(message.page_size or 100, 1000)
        validation.one_line("search", message.search, 512)
        check_page_token(message.page_token)
        if message.short_id and not is_short_id(message.short_id):
            raise Invalid(
                f"{quoted(message.short_id)} is not a grant's id, nor its first or last 6 or more characters."
            )
        wanted = [
            replace(
                query,
                before=message.page_token,
                short_id=message.short_id,
                except_tasks=(except_tasks or {}).get(query.tenant, ()),
            )
            for query in queries(call.principal, message.filter)
        ]
        response = pb.ListResponse()

        def find() -> list[GrantRow]:
            found = (searching.find(self.store, query, message.search, size + 1 + len(except_ids)) for query in wanted)
            rows = sorted((row for some in found for row in some if row.id not in except_ids), reverse=True)
            if len(rows) > size:
                response.next_page_token = rows[size - 1].id
            return rows[:size]

        if message.approved_by or message.HasField("period"):
            rows, response.next_page_token = yield from sift(self.store, wanted, message, size)
            records, response.narrowed = (yield from self.current(call, lambda: rows)), True
        else:
            records = yield from self.current(call, find)
        # A store of someone's own may not know `Query.short_id`.
        named = (one for one in records if one.id.startswith(message.short_id) or one.id.endswith(message.short_id))
        response.grants.extend(self.view(record) for record in named if matches(message.filter, record))
        if any(map(recipients.is_waiting, response.grants)):
            yield from work(recipients.warn_if_suppressed, self.store, response.grants)
        return response

    def record(self, call: Call, grant_id: str) -> Plan[Record]:
        if is_grant_id(grant_id):
            for record in (yield from self.current(call, lambda: self.store.grants([grant_id]))):
                return record
            for row in (yield from work(self.store.grants, [grant_id])):
                if call.principal.reaches(Record(tenant=row.tenant, actor=row.actor, send=True)):
                    record_of(row.id, row.record)  # Says so if it is damaged.
        raise no_such_grant(grant_id)

    def current(self, call: Call, read: Callable[[], Sequence[GrantRow]]) -> Plan[list[Record]]:
        """Of the rows that `read` blocks for, those within reach, as of now. An expiry is stored before it is shown."""
        who = call.principal

        def within_reach() -> tuple[dict[str, Record], list[GrantRow]]:
            rows = read()
            now = self.store.now() if any(row.due_at is not None for row in rows) else 0
            records = {record.id: record for record in records_in(rows) if who.reaches(record)}
            return records, [row for row in rows if row.id in records and row.due_at is not None and row.due_at <= now]

        records, due = yield from work(within_reach)
        if due:
            for answer in (yield from commit_each([Tick(who, row.tenant, row.id) for row in due])):
                if isinstance(answer, SendlatchError):
                    raise answer
                records[answer.record.id] = answer.record
        return [*records.values()]

    def tenant_of(self, who: Principal, grant_id: str) -> Plan[str]:
        """The tenant to lock for a command about this grant."""
        if is_grant_id(grant_id):
            if who.only_tenant:
                return who.only_tenant
            for row in (yield from work(self.store.grants, [grant_id])):
                if row.tenant in who.tenants:
                    return row.tenant
        raise no_such_grant(grant_id)

    def view(self, record: Record) -> Grant:
        return view(record, self._public_url)

    def view_with_quorum(self, record: Record) -> Grant:
        """It also says if there are too few reviewers. Call it on the event loop."""
        grant = self.view(record)
        if record.state == PENDING:
            grant.reviewers_lacking = reviewers_lacking(record, self._authority.over(record.tenant).in_force)
        return grant
