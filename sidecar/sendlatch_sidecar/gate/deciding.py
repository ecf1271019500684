"""Making grants, and what people decide about them."""

from dataclasses import replace

from sendlatch import canonical
from sendlatch._message.addresses import recipients
from sendlatch._message.headers import keep_allowed
from sendlatch.errors import Forbidden, Invalid, LimitExceeded, Stale, quoted
from sendlatch.v1 import gate_pb2 as pb
from sendlatch.v1.action_pb2 import EmailAction
from sendlatch.v1.grant_pb2 import Context
from sendlatch_sidecar.config.schema import Config
from sendlatch_sidecar.core import commands as c
from sendlatch_sidecar.core import states
from sendlatch_sidecar.core.finding import no_such_grant
from sendlatch_sidecar.core.principal import Role
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.warnings import Unaccepted
from sendlatch_sidecar.gate import content, intake
from sendlatch_sidecar.gate.authority import Authority, Terms
from sendlatch_sidecar.gate.calls import Call
from sendlatch_sidecar.gate.deliveries import deliveries_of
from sendlatch_sidecar.gate.reach import as_revoker, queries, tenant_for
from sendlatch_sidecar.gate.reading import Reading
from sendlatch_sidecar.gate.recipients import commit_with_recipients
from sendlatch_sidecar.gate.view import set_time, span_of
from sendlatch_sidecar.review import edits
from sendlatch_sidecar.runtime.plans import Plan, commit, commit_each, work, write
from sendlatch_sidecar.runtime.records import records_in
from sendlatch_sidecar.store.interface import Query
from sendlatch_sidecar.store.paging import Pages

MAX_REASON_CHARACTERS = 2000
_REVOKED_AT_ONCE = 500
_RESOLUTIONS = set(pb.Resolution.values()) - {pb.RESOLUTION_UNSPECIFIED}


class Deciding:
    def __init__(self, config: Config, authority: Authority, reading: Reading) -> None:
        self._config, self._authority, self._reading, self._store = config, authority, reading, reading.store

    def request(self, call: Call, message: pb.RequestRequest) -> Plan[pb.RequestResponse]:
        who, action = call.principal, message.action
        who.require(Role.AGENT)
        action.tenant, action.actor = tenant_for(who, action.tenant), action.actor or who.name
        if action.actor != who.name:
            raise Forbidden(f"actor: this token is for {who.name}, and not {quoted(action.actor)}.")
        terms = self._authority.over(action.tenant)
        draft = yield from self.prepare(call, message, terms)
        settled = yield from self.commit_draft(
            c.Request(who, action.tenant, "", draft, trace=call.trace, in_force=terms.in_force)
        )
        return pb.RequestResponse(grant=self._reading.view(settled.record), duplicate=settled.duplicate)

    def approve(self, call: Call, message: pb.ApproveRequest) -> Plan[pb.ApproveResponse]:
        call.principal.require(Role.REVIEWER)
        ttl = span_of(message.ttl)
        if message.HasField("ttl") and not 0 < ttl <= self._config.times.longest_approval:
            raise Invalid("ttl: must be above zero, and no longer than times.longest_approval.")
        match message.WhichOneof("form"):
            case "shown":
                settled = yield from self._approve_shown(call, message.shown, ttl)
            case "edit":
                settled = yield from self._approve_edit(call, message.edit, ttl)
            case "checked_edit":
                checked = message.checked_edit
                try:
                    settled = yield from self._approve_edit(call, checked.edit, ttl, checked.confirmation)
                except Unaccepted as held:
                    original = yield from self._reading.record(call, checked.edit.grant_id)
                    return pb.ApproveResponse(grant=self._reading.view(original), warnings=held.warnings)
            case "whole":
                settled = yield from self._approve_whole(call, message.whole, ttl)
            case _:
                raise Invalid("Approve needs one of shown, edit, checked_edit and whole.")
        return pb.ApproveResponse(grant=self._reading.view_with_quorum(settled.record), duplicate=settled.duplicate)

    def _approve_shown(self, call: Call, shown: pb.ApproveRequest.Shown, ttl: int) -> Plan[c.Settled]:
        tenant = yield from self._reading.tenant_of(call.principal, shown.grant_id)
        terms, seen = self._authority.over(tenant), (_quoted_fingerprint(shown.fingerprint), ttl, shown.possibly_sent)
        command = c.Approve(call.principal, tenant, shown.grant_id, *seen, trace=call.trace, in_force=terms.in_force)
        command.mailbox = shown.mailbox
        answer = yield from commit_with_recipients(self._store, command)
        if answer is c.Unfinished.JUDGE:
            record = yield from self._reading.record(call, shown.grant_id)
            command.verdict = yield from work(terms.judge, self._store, record)
            answer = yield from commit_with_recipients(self._store, command)
        assert isinstance(answer, c.Settled)
        return answer

    def _approve_edit(
        self, call: Call, edit: pb.ApproveRequest.Edit, ttl: int, confirmation: str | None = None
    ) -> Plan[c.Settled]:
        """With a confirmation, even an empty one, the edit is checked."""
        original = yield from self._reading.record(call, edit.grant_id)
        terms, seen = (
            self._authority.over(original.tenant),
            (_quoted_fingerprint(edit.fingerprint), ttl, edit.possibly_sent),
        )

        def prepare() -> tuple[c.Draft, c.Check | None]:
            email, context = content.load_with_context(self._store, original, call.ticket)
            before = canonical.decode(email, original.fingerprint)
            request = _edited(original, before, edit.action)
            draft = intake.prepare(request, self._config, terms.policies, self._store, context)
            had, has = set(recipients(before)), set(recipients(edit.action))
            if changed := had ^ has:
                entries = deliveries_of(self._store, original, before, sorted(changed))
                draft.deliveries = {address: entry for address, entry in entries.items() if address in has}
                draft.left_out = [entry for address, entry in entries.items() if address in had]
            return draft, None if confirmation is None else c.Check(edits.broken(before, edit.action), confirmation)

        draft, check = yield from work(prepare)
        command = c.ApproveEdit(
            call.principal, original.tenant, original.id, draft, *seen, check, trace=call.trace, in_force=terms.in_force
        )
        command.mailbox = edit.mailbox
        if terms.in_force.has_caps and draft.record.fingerprint == original.fingerprint:
            command.verdict = yield from work(terms.judge, self._store, original)  # It is a plain approval.
        return (yield from self.commit_draft(command))

    def _approve_whole(self, call: Call, whole: pb.RequestRequest, ttl: int) -> Plan[c.Settled]:
        tenant = whole.action.tenant = tenant_for(call.principal, whole.action.tenant)
        if whole.action.actor:  # Before it is prepared, since a refusal could tell of that actor's mailboxes.
            call.principal.require_decider(tenant, whole.action.actor)
        terms = self._authority.over(tenant)
        draft = yield from self.prepare(call, whole, terms)
        command = c.ApproveWhole(call.principal, tenant, "", draft, ttl, trace=call.trace, in_force=terms.in_force)
        return (yield from self.commit_draft(command))

    def reject(self, call: Call, message: pb.RejectRequest) -> Plan[pb.RejectResponse]:
        who = call.principal
        who.require(Role.REVIEWER)
        tenant = yield from self._reading.tenant_of(who, message.grant_id)
        if message.request_changes and not message.reason.strip():
            raise Invalid("Say what should change. The agent needs the feedback for its redraft.")
        said = (_reason(message.reason), message.request_changes)
        settled = yield from commit(c.Reject(who, tenant, message.grant_id, *said, trace=call.trace))
        return pb.RejectResponse(grant=self._reading.view(settled.record))

    def revoke(self, call: Call, message: pb.RevokeRequest) -> Plan[pb.RevokeResponse]:
        who, reason = call.principal, _reason(message.reason)
        who.require(Role.AGENT, Role.REVIEWER)
        if message.HasField("all"):
            return (yield from self._revoke_all(call, message.all, reason))
        tenant = yield from self._reading.tenant_of(who, message.grant_id)
        settled = yield from commit(c.Revoke(who, tenant, message.grant_id, reason, trace=call.trace))
        response = pb.RevokeResponse(grant=self._reading.view(settled.record))
        _tally(response, settled)
        return response

    def _revoke_all(self, call: Call, wanted: pb.Filter, reason: str) -> Plan[pb.RevokeResponse]:
        who, response = call.principal, pb.RevokeResponse()
        if not (wanted.tenant or wanted.actor or wanted.task):
            raise Invalid("Name the tenant, actor or task whose grants are to be revoked.")
        live = queries(as_revoker(who, wanted), wanted, only_live=True)
        # The mailer is racing this call, from the oldest approved grant on. The second pass, over every live state,
        # also finds whatever was approved or claimed during the first.
        approved = [replace(query, states=[states.APPROVED]) for query in live if states.APPROVED in query.states]
        seen: set[str] = set()
        for some in (approved, live):
            found = [one for one in (yield from work(self._oldest_first, some)) if one[0] not in seen]
            seen.update(grant_id for grant_id, _ in found)
            for at in range(0, len(found), _REVOKED_AT_ONCE):
                lot = found[at : at + _REVOKED_AT_ONCE]
                commands = [c.Revoke(who, tenant, grant_id, reason, trace=call.trace) for grant_id, tenant in lot]
                for answer in (yield from commit_each(commands)):
                    if not isinstance(answer, c.Settled):
                        raise answer
                    _tally(response, answer)
        return response

    def _oldest_first(self, wanted: list[Query]) -> list[tuple[str, str]]:
        """Blocks to read the id and tenant of every grant that matches. A damaged one cannot be sent anyway."""
        pages = (Pages(self._store, query, _REVOKED_AT_ONCE) for query in wanted)
        rows = (row for one in pages for page in iter(one.next, []) for row in page)
        return sorted((record.id, record.tenant) for record in records_in(rows))

    def resolve(self, call: Call, message: pb.ResolveRequest) -> Plan[pb.ResolveResponse]:
        who = call.principal
        who.require(Role.REVIEWER)
        if message.resolution not in _RESOLUTIONS:
            raise Invalid("resolution: must be ARRIVED, GIVE_UP, SEND_AGAIN or RETRY.")
        if message.resolution == pb.RESOLUTION_RETRY:
            return pb.ResolveResponse(grant=self._reading.view((yield from self._retry(call, message)).record))
        tenant = yield from self._reading.tenant_of(who, message.grant_id)
        command = c.Resolve(who, tenant, message.grant_id, message.claim, message.resolution, trace=call.trace)
        if message.resolution == pb.RESOLUTION_SEND_AGAIN and (terms := self._authority.over(tenant)).in_force.has_caps:
            record = yield from self._reading.record(call, message.grant_id)
            if not record.purged:
                command.in_force, command.verdict = terms.in_force, (yield from work(terms.judge, self._store, record))
        settled = yield from commit_with_recipients(self._store, command)
        return pb.ResolveResponse(grant=self._reading.view(settled.record))

    def prepare(self, call: Call, message: pb.RequestRequest, terms: Terms) -> Plan[c.Draft]:
        if message.action.dropped_headers:
            yield from work(keep_allowed, message.action, self._config.tenant(message.action.tenant).allow_headers)
        carried: list[Context] = []
        if message.revises:
            earlier = yield from self._reading.record(call, message.revises)
            if (earlier.tenant, earlier.actor) != (message.action.tenant, message.action.actor):
                raise no_such_grant(message.revises)
            if not message.context:
                call.ticket.load(earlier.context_size)
                carried = yield from work(content.read_context, self._store, earlier)
        return (yield from work(intake.prepare, message, self._config, terms.policies, self._store, carried))

    def _retry(self, call: Call, message: pb.ResolveRequest) -> Plan[c.Settled]:
        record = yield from self._reading.record(call, message.grant_id)
        if record.purged:
            raise Stale(f"Retention or an erasure has removed the email of grant {record.id}.", record.id)
        terms = self._authority.over(record.tenant)

        def examined() -> c.Retry:
            email = content.load(self._store, record)
            # As a new request, it meets today's limits and mailboxes, and shows whether it has been sent since.
            request = pb.RequestRequest(action=EmailAction.FromString(email), send=record.send)
            again = intake.prepare(request, self._config, terms.policies, self._store, [])
            deliveries = deliveries_of(self._store, record, request.action, recipients(request.action))
            new_flags = {flag.kind for flag in again.record.flags} - {flag.kind for flag in record.flags}
            return c.Retry(
                *(call.principal, record.tenant, record.id, message.claim, again.digest_as_seen),
                mailed_since="sent_before" in new_flags,
                deliveries=list(deliveries.values()),
                recipients=again.recipients,
                trace=call.trace,
                in_force=terms.in_force,
                verdict=terms.judge(self._store, record, email),
            )

        return (yield from commit((yield from work(examined))))

    def commit_draft(self, command: c.WithDraft) -> Plan[c.Settled]:
        answer, draft = (yield from commit(command)), command.draft
        if answer is c.Unfinished.STORE_BLOBS:
            for name, data in draft.blobs.items():
                yield from write(self._store.put_blob, command.tenant, name, data, draft.record.id)
            draft.blobs, draft.blobs_first = {}, False
            answer = yield from commit(command)
        assert isinstance(answer, c.Settled)
        return answer


def _edited(original: Record, before: EmailAction, action: EmailAction) -> pb.RequestRequest:
    for field in ("tenant", "actor"):
        if getattr(action, field) not in ("", getattr(before, field)):
            raise Invalid(f"{field}: an edit cannot move an email to another {field}.")
    action.tenant, action.actor, action.task = before.tenant, before.actor, action.task or before.task
    if not action.tool.ListFields():
        action.tool.CopyFrom(before.tool)
    request = pb.RequestRequest(action=action, note=original.note, send=original.send, revises=original.revises)
    set_time(request.send_at, original.send_at)
    return request


def _tally(response: pb.RevokeResponse, settled: c.Settled) -> None:
    if not settled.duplicate:
        response.count += 1
        if settled.record.state == states.REVOKED:
            response.in_time += 1
    if settled.record.state == states.SENT or states.possibly_sent(settled.record):
        response.too_late.append(settled.record.id)


def _quoted_fingerprint(fingerprint: str) -> str:
    if not fingerprint:
        raise Invalid("fingerprint: quote the fingerprint of the email that was shown.")
    return fingerprint


def _reason(text: str) -> str:
    if len(text) > MAX_REASON_CHARACTERS:
        raise LimitExceeded(f"reason: may have {MAX_REASON_CHARACTERS} characters.")
    return text
