"""Handing an approved email to an adapter, and hearing what became of it."""

import hashlib
import os
import re
from datetime import UTC, datetime

from sendlatch import canonical
from sendlatch._message.headers import keep_as_in
from sendlatch.errors import Denied, Invalid, SendlatchError, UnknownField
from sendlatch.v1 import gate_pb2 as pb
from sendlatch.v1 import grant_pb2
from sendlatch.v1.action_pb2 import EmailAction
from sendlatch_sidecar.core import commands as c
from sendlatch_sidecar.core.circumstances import needs_verdict
from sendlatch_sidecar.core.principal import Principal, Role
from sendlatch_sidecar.core.spans import DAY, SECOND
from sendlatch_sidecar.core.states import date, marker
from sendlatch_sidecar.gate import content
from sendlatch_sidecar.gate.authority import Authority, Terms
from sendlatch_sidecar.gate.calls import Call
from sendlatch_sidecar.gate.deciding import MAX_REASON_CHARACTERS
from sendlatch_sidecar.gate.reach import is_grant_id
from sendlatch_sidecar.gate.reading import Reading
from sendlatch_sidecar.gate.recipients import commit_with_recipients
from sendlatch_sidecar.gate.view import set_time, span_of
from sendlatch_sidecar.runtime.plans import Plan, commit, work
from sendlatch_sidecar.runtime.records import record_in

_FINGERPRINT = re.compile(r"[0-9a-f]{64}")
_MAX_PROVIDER_ID = 256
_OUTCOMES = set(grant_pb2.Outcome.values()) - {grant_pb2.OUTCOME_UNSPECIFIED}


class Sending:
    def __init__(self, authority: Authority, reading: Reading) -> None:
        self._authority, self._reading, self._store = authority, reading, reading.store

    def consume(self, call: Call, message: pb.ConsumeRequest) -> Plan[pb.ConsumeResponse]:
        call.principal.require(Role.ADAPTER)
        token, render = _claim_token(message), message.render
        command = self._command(call, message, token)
        try:
            claimed, email = yield from self._claim(call, message, command)
        except Denied as denied:
            return _denial(denied)
        del message  # It may hold a large email, of which the reply makes further copies.
        response = _handed_over(claimed, email, token)
        del email
        if render:
            try:
                yield from work(_render, response.claim)
            except SendlatchError as error:
                refused = (command.token_hash, grant_pb2.OUTCOME_REFUSED, str(error))
                report = c.Report(call.principal, command.tenant, command.grant_id, *refused, recipients={})
                yield from commit(report)
                raise
        return response

    def report(self, call: Call, message: pb.ReportRequest) -> Plan[pb.ReportResponse]:
        who = call.principal
        who.require(Role.ADAPTER)
        if message.outcome not in _OUTCOMES:
            raise Invalid("outcome: must be ACCEPTED, REFUSED, NOT_SENT, PAUSED or UNCERTAIN.")
        tenant = yield from self._reading.tenant_of(who, message.grant_id)
        # Cut and not refused: an outcome must not be lost for the length of its explanation.
        said = (_hashed(message.token), message.outcome, message.detail[:MAX_REASON_CHARACTERS])
        provider_id = message.provider_id[:_MAX_PROVIDER_ID]
        command = c.Report(who, tenant, message.grant_id, *said, provider_id, trace=call.trace)
        if message.unknown_recipients:
            if message.outcome != grant_pb2.OUTCOME_REFUSED:
                raise Invalid("unknown_recipients: goes only with the outcome REFUSED.")
            command.unknown_recipients = list(dict.fromkeys(message.unknown_recipients))
        settled = yield from commit_with_recipients(self._store, command)
        return pb.ReportResponse(grant=self._reading.view(settled.record))

    def _command(self, call: Call, message: pb.ConsumeRequest, token: str) -> c.Consume:
        command = c.Consume(
            call.principal,
            call.principal.only_tenant,
            message.grant_id if is_grant_id(message.grant_id) else "",
            fingerprint=message.fingerprint,
            token_hash=_hashed(token),
            trace=call.trace,
        )
        if message.HasField("idempotency"):
            command.scope, command.window = message.idempotency.scope, span_of(message.idempotency.window)
            if not (0 < len(command.scope) <= 128 and 0 < command.window <= 30 * DAY):
                raise Invalid("idempotency: needs a scope of up to 128 characters, and a window of up to 30 days.")
        if not (message.HasField("action") or _FINGERPRINT.fullmatch(message.fingerprint)):
            raise Invalid("Consume needs the action, or its fingerprint in 64 lowercase hex digits.")
        return command

    def _claim(self, call: Call, message: pb.ConsumeRequest, command: c.Consume) -> Plan[tuple[c.Claimed, bytes]]:
        """The claim and the approved email's bytes. Raises Denied."""
        terms = self._authority.over(command.tenant)
        command.in_force, candidate = terms.in_force, message.action if message.HasField("action") else None
        if candidate is None:
            # The email is read before the claim, so a store that cannot give it spends nothing.
            email = yield from work(self._examine, call, None, command, terms)
        elif call.ticket.heavy:
            email, command.fingerprint = yield from work(_serialized, candidate, call.principal)
        else:
            email, command.fingerprint = _serialized(candidate, call.principal)
        while not isinstance(answer := (yield from commit_with_recipients(self._store, command)), c.Claimed):
            if answer is c.Unfinished.EXAMINE:
                del email
                email = yield from work(self._examine, call, candidate, command, terms)
            else:
                record = yield from self._reading.record(call, command.grant_id)
                command.verdict = yield from work(terms.judge, self._store, record, email)
        return answer, email

    def _examine(self, call: Call, candidate: EmailAction | None, command: c.Consume, terms: Terms) -> bytes:
        """Reads the approved email, and tells the command how the candidate differs and what policy says now."""
        command.examination = c.Examination()
        rows = self._store.grants([command.grant_id])
        record = record_in(rows[0]) if rows else None
        if record is None or not call.principal.reaches(record, Role.ADAPTER):
            return b""
        email = b"" if record.purged else content.load(self._store, record, call.ticket)
        if candidate is not None:
            try:
                command.fingerprint = canonical.fingerprint(candidate)
                if command.fingerprint != record.fingerprint and candidate.dropped_headers:
                    keep_as_in(candidate, EmailAction.FromString(email))
                    command.fingerprint = canonical.fingerprint(candidate)
            except UnknownField as error:
                command.examination = c.Examination(unknown_field=str(error))
                return email
            if email and command.fingerprint != record.fingerprint:
                changed = canonical.changed_fields(EmailAction.FromString(email), candidate)
                command.examination = c.Examination(changed_fields=tuple(changed))
        if needs_verdict(record, terms.in_force):
            command.verdict = terms.judge(self._store, record, email)
        return email


def _claim_token(message: pb.ConsumeRequest) -> str:
    """Derived from the attempt id, so that a lost reply can be given again although only a hash is stored."""
    attempt = message.attempt_id or os.urandom(16).hex()
    if not 22 <= len(attempt) <= 128:
        raise Invalid("attempt_id: must be 22 to 128 characters, with at least 128 random bits.")
    return hashlib.sha256(f"{message.grant_id} {attempt}".encode()).hexdigest()


def _hashed(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()


def _serialized(action: EmailAction, who: Principal) -> tuple[bytes, str]:
    """Bytes that hash to the approved fingerprint are its canonical bytes, whoever wrote them. So the quick
    serializer is tried first, and the canonical encoder only if that does not match."""
    if not (action.tenant and action.actor):
        action.tenant, action.actor = action.tenant or who.only_tenant, action.actor or who.only_actor
    email = action.SerializeToString()
    return email, content.digest_of(email)


def _denial(denied: Denied) -> pb.ConsumeResponse:
    reason = pb.DenialReason.ValueType(denied.reason.value)
    denial = pb.Denial(reason=reason, message=denied.message, changed_fields=denied.changed_fields)
    denial.changes_requested = denied.changes_requested
    set_time(denial.retry_after, round(denied.retry_after * SECOND))
    return pb.ConsumeResponse(denial=denial)


def _handed_over(claimed: c.Claimed, email: bytes, token: str) -> pb.ConsumeResponse:
    record, response = claimed.record, pb.ConsumeResponse()
    claim = response.claim
    claim.grant_id = grant_id = record.id
    claim.fingerprint, claim.token = record.fingerprint, token
    claim.message_id, claim.idempotency_key = record.message_id, f"sendlatch-{grant_id}"
    claim.marker = marker(record)
    set_time(claim.lease, claimed.lease)
    claim.date.seconds = date(record) // SECOND
    claim.canonical = email
    return response


def _render(claim: pb.Claim) -> None:
    from sendlatch.adapter.mime import render  # Loads the email package.

    action = canonical.decode(claim.canonical, claim.fingerprint)
    dated = datetime.fromtimestamp(claim.date.seconds, UTC)
    claim.rendered.CopyFrom(render(action, claim.message_id, dated, claim.marker))
