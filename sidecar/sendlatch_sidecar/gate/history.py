"""The history that statistics count and a policy is replayed over. Reading it changes nothing, not even an expiry."""

import orjson

from sendlatch.errors import LimitExceeded
from sendlatch.v1 import history_pb2 as pb
from sendlatch.v1.gate_pb2 import Filter
from sendlatch_sidecar.core.finding import no_such_grant
from sendlatch_sidecar.core.principal import READERS, Principal
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.gate import content
from sendlatch_sidecar.gate.calls import Call
from sendlatch_sidecar.gate.ids import time_of
from sendlatch_sidecar.gate.reach import check_page_token, is_grant_id, queries
from sendlatch_sidecar.gate.walking import Period, Walk
from sendlatch_sidecar.review import outcomes
from sendlatch_sidecar.runtime.plans import Plan, work
from sendlatch_sidecar.runtime.records import record_in
from sendlatch_sidecar.store.interface import Store, contents

_PAGE = 1000
_MAX_EMAILS = 1000
_EMAIL_BYTES = 2**20
_MAX_EVENTS = 5000


class History:
    def __init__(self, store: Store) -> None:
        self._store = store

    def page(self, call: Call, message: pb.ListHistoryRequest) -> Plan[pb.ListHistoryResponse]:
        call.principal.require(*READERS)
        check_page_token(message.page_token)
        who, period = call.principal.only_as(*READERS), Period.of(message.period)
        wanted = queries(who, Filter(tenant=message.tenant, actor=message.actor))
        return (yield from work(self._page, who, Walk(self._store, wanted, period, message.page_token), period))

    def _page(self, who: Principal, walk: Walk, period: Period) -> pb.ListHistoryResponse:
        response = pb.ListHistoryResponse()
        for row in walk.step(_PAGE):
            record = record_in(row)
            if not (
                period.holds(record.created_at if record else time_of(row.id)) and who.may_read(row.tenant, row.actor)
            ):
                continue
            if record and (answer := outcomes.from_record(record) or self._from_events(record)):
                outcomes.describe(response.grants.add(), record, answer)
            else:
                known = {"id": row.id, "tenant": row.tenant, "actor": row.actor, "requested_at": time_of(row.id)}
                response.grants.add(decision=pb.DECISION_DAMAGED, **known)
        response.next_page_token = "" if walk.ended else walk.before
        return response

    def _from_events(self, record: Record) -> outcomes.Answer | None:
        """None if they are damaged."""
        rows = self._store.events(record.tenant, 0, _MAX_EVENTS, record.id)
        try:
            return outcomes.from_events(record, [orjson.loads(row.line) for row in rows])
        except (ValueError, KeyError):
            return None

    def emails(self, call: Call, message: pb.GetEmailsRequest) -> Plan[pb.GetEmailsResponse]:
        call.principal.require(*READERS)
        if len(message.grant_ids) > _MAX_EMAILS:
            raise LimitExceeded(f"grant_ids: may name {_MAX_EMAILS} grants.")
        return (yield from work(self._emails, call, list(message.grant_ids)))

    def _emails(self, call: Call, ids: list[str]) -> pb.GetEmailsResponse:
        rows = {row.id: row for row in self._store.grants(list(filter(is_grant_id, ids)))}
        records: list[Record] = []
        size = 0
        for grant_id in ids:
            if (row := rows.get(grant_id)) is None or not call.principal.may_read(row.tenant, row.actor):
                raise no_such_grant(grant_id)
            record = record_in(row) or Record()
            if records and size + record.summary.size > _EMAIL_BYTES:
                break
            records.append(record)
            size += record.summary.size
        call.ticket.load(size)
        stored = contents(self._store, [record.id for record in records])
        emails = [content.if_whole(self._store, record, stored.get(record.id, b"")) for record in records]
        return pb.GetEmailsResponse(emails=emails)
