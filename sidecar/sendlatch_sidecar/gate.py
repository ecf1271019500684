"""The one door for rpc/ and web/: checks the caller's role, prepares a command and shapes its answer.

Each method is a plan for the engine, so a unary call is a batch of one. What a command may do to a
grant is decided in core/rules.py alone. Reads go through `reader`.
"""

import hashlib
import os
import re
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from google.protobuf.duration_pb2 import Duration

from sendlatch import canonical
from sendlatch.errors import (
    Denied,
    Forbidden,
    Invalid,
    LimitExceeded,
    NotFound,
    SendlatchError,
    UnknownField,
    quoted,
)
from sendlatch.v1 import gate_pb2 as pb
from sendlatch.v1 import grant_pb2
from sendlatch.v1.action_pb2 import EmailAction
from sendlatch_sidecar import intake
from sendlatch_sidecar.admission import Admission, Caller
from sendlatch_sidecar.core import commands as c
from sendlatch_sidecar.core import states
from sendlatch_sidecar.core.principal import Principal, Role
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.rules import no_such_grant
from sendlatch_sidecar.core.terms import DAY, SECOND
from sendlatch_sidecar.engine import Engine, Plan, Work, Write
from sendlatch_sidecar.reader import Reader, checked_id, queries, tenant_for
from sendlatch_sidecar.settings import Settings

_FINGERPRINT = re.compile(r"[0-9a-f]{64}")
_TEXT_CHARACTERS = 2000
_OUTCOMES = set(grant_pb2.Outcome.values()) - {grant_pb2.OUTCOME_UNSPECIFIED}
_RESOLUTIONS = set(pb.Resolution.values()) - {pb.RESOLUTION_UNSPECIFIED}


class Gate:
    def __init__(self, settings: Settings, engine: Engine) -> None:
        self.settings, self.engine = settings, engine
        self.admission = Admission(settings.config.limits)
        self.reader = Reader(settings, engine.store)
        self._store = engine.store

    # Making and reviewing grants

    def request(self, caller: Caller, message: pb.RequestRequest) -> Plan[pb.RequestResponse]:
        who, action = caller.principal, message.action
        who.require(Role.AGENT)
        action.tenant, action.actor = tenant_for(who, action.tenant), action.actor or who.name
        if action.actor != who.name:
            raise Forbidden(f"actor: this token is for {who.name}, and not {quoted(action.actor)}.")
        draft, blobs = yield self._prepare(message)
        settled = yield from self._submit(c.Request(who, action.tenant, "", draft, trace=caller.trace), blobs)
        return pb.RequestResponse(grant=self.reader.view(settled.record), duplicate=settled.duplicate)

    def approve(self, caller: Caller, message: pb.ApproveRequest) -> Plan[pb.ApproveResponse]:
        who, form = caller.principal, message.WhichOneof("form")
        who.require(Role.REVIEWER)
        ttl = _span(message.ttl)
        if message.HasField("ttl") and not 0 < ttl <= self.settings.config.times.longest_approval:
            raise Invalid("ttl: must be above zero, and no longer than times.longest_approval.")
        draft, blobs = None, {}
        if form == "shown":
            grant_id, fingerprint = message.shown.grant_id, message.shown.fingerprint
            tenant = yield from self._tenant_of(who, grant_id)
        elif form == "edit":
            grant_id, fingerprint = message.edit.grant_id, message.edit.fingerprint
            original = yield from self.reader.read(caller, grant_id)
            tenant = original.tenant
            before = yield from self.reader.content(caller, original)
            draft, blobs = yield Work(lambda: self._prepare(_edited(original, before, message.edit.action)).function())
        elif form == "whole":
            grant_id = fingerprint = ""
            tenant = message.whole.action.tenant = tenant_for(who, message.whole.action.tenant)
            draft, blobs = yield self._prepare(message.whole)
        else:
            raise Invalid("Approve needs one of shown, edit and whole.")
        if grant_id and not fingerprint:
            raise Invalid("fingerprint: quote the fingerprint of the email that was shown.")
        command = c.Approve(who, tenant, grant_id, fingerprint, ttl, draft, trace=caller.trace)
        settled = yield from self._submit(command, blobs)
        return pb.ApproveResponse(grant=self.reader.view(settled.record), duplicate=settled.duplicate)

    def reject(self, caller: Caller, message: pb.RejectRequest) -> Plan[pb.RejectResponse]:
        who = caller.principal
        who.require(Role.REVIEWER)
        tenant = yield from self._tenant_of(who, message.grant_id)
        settled = yield c.Reject(who, tenant, message.grant_id, _reason(message.reason), trace=caller.trace)
        return pb.RejectResponse(grant=self.reader.view(settled.record))

    def revoke(self, caller: Caller, message: pb.RevokeRequest) -> Plan[pb.RevokeResponse]:
        who, reason, response = caller.principal, _reason(message.reason), pb.RevokeResponse()
        who.require(Role.AGENT, Role.REVIEWER)

        def tally(settled: c.Settled) -> None:
            response.count += not settled.duplicate
            if settled.record.state == states.SENT or states.possibly_sent(settled.record):
                response.too_late.append(settled.record.id)

        if not message.HasField("all"):
            tenant = yield from self._tenant_of(who, message.grant_id)
            settled = yield c.Revoke(who, tenant, message.grant_id, reason, trace=caller.trace)
            tally(settled)
            response.grant.CopyFrom(self.reader.view(settled.record))
            return response

        if not (message.all.tenant or message.all.actor or message.all.task):
            raise Invalid("Name the tenant, actor or task whose grants are to be revoked.")
        for query in queries(who, message.all, only_live=True):
            while rows := (yield Work(partial(self._store.find, query, 500))):
                answers = yield [c.Revoke(who, row.tenant, row.id, reason, trace=caller.trace) for row in rows]
                for answer in answers:
                    if isinstance(answer, c.Settled):
                        tally(answer)
                    elif not isinstance(answer, NotFound):  # It may only send for that actor.
                        raise answer
                query = replace(query, before=rows[-1].id)
        return response

    def resolve(self, caller: Caller, message: pb.ResolveRequest) -> Plan[pb.ResolveResponse]:
        who = caller.principal
        who.require(Role.REVIEWER)
        if message.resolution not in _RESOLUTIONS:
            raise Invalid("resolution: must be ARRIVED, GIVE_UP or SEND_AGAIN.")
        tenant = yield from self._tenant_of(who, message.grant_id)
        settled = yield c.Resolve(who, tenant, message.grant_id, message.claim, message.resolution, trace=caller.trace)
        return pb.ResolveResponse(grant=self.reader.view(settled.record))

    def _prepare(self, message: pb.RequestRequest) -> Work:
        return Work(partial(intake.prepare, message, self.settings.config, self.settings.policy, self._store))

    def _submit(self, command: c.Request | c.Approve, blobs: dict[str, memoryview]) -> Plan[c.Settled]:
        answer = yield command
        if answer is c.Unfinished.STORE_BLOBS and command.draft:
            for name, data in blobs.items():
                yield Write(partial(self._store.put_blob, command.tenant, name, data, command.draft.record.id))
            command.draft.blobs_stored = True
            answer = yield command
        assert isinstance(answer, c.Settled)
        return answer

    # Sending

    def consume(self, caller: Caller, message: pb.ConsumeRequest) -> Plan[pb.ConsumeResponse]:
        who, grant_id = caller.principal, checked_id(message.grant_id)
        who.require(Role.ADAPTER)
        attempt = message.attempt_id or os.urandom(16).hex()
        if not 22 <= len(attempt) <= 128:
            raise Invalid("attempt_id: must be 22 to 128 characters, with at least 128 random bits.")
        # Derived from the attempt id, so a lost reply can be given again although only a hash is stored.
        token = hashlib.sha256(f"{grant_id} {attempt}".encode()).hexdigest()
        scope, window = "", 0
        if message.HasField("idempotency"):
            scope, window = message.idempotency.scope, _span(message.idempotency.window)
            if not (0 < len(scope) <= 128 and 0 < window <= 30 * DAY):
                raise Invalid("idempotency: needs a scope of up to 128 characters, and a window of up to 30 days.")
        policy = self.settings.policy
        command = c.Consume(
            who,
            who.only_tenant,
            grant_id,
            "",
            _hashed(token),
            policy.digest_if_denying,
            scope,
            window,
            None,
            trace=caller.trace,
        )

        email = b""
        if message.HasField("action"):
            spell = partial(_spelled, message.action, who)
            # Bytes that hash to the approved fingerprint are its canonical bytes, whoever wrote them. So the
            # quick serializer is tried first, and the canonical encoder only if that does not match.
            email, command.fingerprint = (yield Work(spell)) if caller.heavy else spell()
            del spell
        elif not _FINGERPRINT.fullmatch(message.fingerprint):
            raise Invalid("Consume needs the action, or its fingerprint in 64 lowercase hex digits.")

        try:
            # The email is read before the claim, so a store that cannot give it spends nothing.
            answer = (yield command) if email else c.Unfinished.EXAMINE
            if answer is c.Unfinished.EXAMINE:
                email = yield from self._examine(caller, message, command)
                answer = yield command
        except Denied as denied:
            reason: Any = denied.reason.value
            return pb.ConsumeResponse(
                denial=pb.Denial(reason=reason, message=denied.message, changed_fields=denied.changed_fields)
            )

        assert isinstance(answer, c.Claimed)
        record, response = answer.record, pb.ConsumeResponse()
        render = message.render
        del message  # It may hold a large email, of which the reply makes further copies.
        claim = response.claim
        claim.grant_id, claim.fingerprint, claim.token = record.id, command.fingerprint, token
        claim.message_id, claim.idempotency_key = record.message_id, f"sendlatch-{record.id}"
        claim.lease.seconds, claim.lease.nanos = answer.lease // SECOND, answer.lease % SECOND * 1000
        claim.date.seconds = record.attempts[0].at // SECOND
        claim.canonical = email
        del email
        if render:
            try:
                yield Work(partial(_render, claim))
            except SendlatchError as error:
                yield c.Report(who, record.tenant, record.id, command.token_hash, grant_pb2.OUTCOME_REFUSED, str(error))
                raise
        return response

    def _examine(self, caller: Caller, message: pb.ConsumeRequest, command: c.Consume) -> Plan[bytes]:
        """Reads the approved email, and tells the command how the candidate differs and what policy says now."""
        policy = self.settings.policy
        command.fingerprint, command.examination = message.fingerprint, c.Examination()
        rows = yield Work(partial(self._store.grants, [command.grant_id]))
        record = Record.FromString(rows[0].record) if rows else None
        if record is None or not caller.principal.reaches(record, Role.ADAPTER):
            return b""
        email = b"" if record.purged else (yield from self.reader.content(caller, record))

        def examine() -> c.Examination:
            if message.HasField("action"):
                try:
                    command.fingerprint = canonical.fingerprint(message.action)
                except UnknownField as error:
                    return c.Examination(unknown_field=str(error))
                if email and command.fingerprint != record.fingerprint:
                    approved = EmailAction.FromString(email)
                    return c.Examination(changed_fields=tuple(canonical.changed_fields(approved, message.action)))
            if email and policy.digest_if_denying not in ("", record.policy):
                verdict = policy.verdict(EmailAction.FromString(email), (flag.kind for flag in record.flags))
                return c.Examination(denied_by=verdict.denied_by)
            return c.Examination()

        command.examination = yield Work(examine)
        return email

    def report(self, caller: Caller, message: pb.ReportRequest) -> Plan[pb.ReportResponse]:
        who = caller.principal
        who.require(Role.ADAPTER)
        if message.outcome not in _OUTCOMES:
            raise Invalid("outcome: must be ACCEPTED, REFUSED, NOT_SENT, PAUSED or UNCERTAIN.")
        tenant = yield from self._tenant_of(who, message.grant_id)
        # Cut and not refused: an outcome must not be lost for the length of its explanation.
        detail = message.detail[:_TEXT_CHARACTERS]
        settled = yield c.Report(
            who, tenant, message.grant_id, _hashed(message.token), message.outcome, detail, trace=caller.trace
        )
        return pb.ReportResponse(grant=self.reader.view(settled.record))

    def batch(self, caller: Caller, message: pb.BatchRequest) -> list[Plan[Any]]:
        most = self.settings.config.limits.batch_items
        if len(message.items) > most:
            raise LimitExceeded(f"A batch may have {most} items (limits.batch_items).")
        calls = [(item.WhichOneof("call"), item) for item in message.items]
        return [getattr(self, call)(caller, getattr(item, call)) if call else _empty_item() for call, item in calls]

    def _tenant_of(self, who: Principal, grant_id: str) -> Plan[str]:
        if not checked_id(grant_id):
            raise no_such_grant(grant_id)
        if who.only_tenant:
            return who.only_tenant
        for row in (yield Work(partial(self._store.grants, [grant_id]))):
            if row.tenant in who.tenants:
                return str(row.tenant)
        raise no_such_grant(grant_id)


def _edited(original: Record, content: bytes, action: EmailAction) -> pb.RequestRequest:
    before = canonical.decode(content, original.fingerprint)
    for field in ("tenant", "actor"):
        if getattr(action, field) not in ("", getattr(before, field)):
            raise Invalid(f"{field}: an edit cannot move an email to another {field}.")
    action.tenant, action.actor, action.task = before.tenant, before.actor, action.task or before.task
    if not action.tool.ListFields():
        action.tool.CopyFrom(before.tool)
    return pb.RequestRequest(action=action, note=original.note, send=original.send)


def _spelled(action: EmailAction, who: Principal) -> tuple[bytes, str]:
    action.tenant, action.actor = action.tenant or who.only_tenant, action.actor or who.only_actor
    email = action.SerializeToString()
    return email, canonical.digest([email])


def _render(claim: pb.Claim) -> None:
    from sendlatch.adapter.mime import render  # Loads the email package.

    action = canonical.decode(claim.canonical, claim.fingerprint)
    claim.rendered.CopyFrom(render(action, claim.message_id, datetime.fromtimestamp(claim.date.seconds, UTC)))


def _empty_item() -> Plan[None]:
    raise Invalid("This item holds no call that the sidecar knows.")
    yield


def _hashed(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()


def _span(duration: Duration) -> int:
    return duration.seconds * SECOND + duration.nanos // 1000


def _reason(text: str) -> str:
    if len(text) > _TEXT_CHARACTERS:
        raise LimitExceeded(f"reason: may have {_TEXT_CHARACTERS} characters.")
    return text
