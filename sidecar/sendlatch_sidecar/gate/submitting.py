"""Takes a message as a mail server would: whole, with an envelope, and for the mailer to send."""

import os
from collections.abc import AsyncIterator, Callable, Sequence
from typing import NamedTuple

from sendlatch._message import envelope
from sendlatch._message.eml import read_message
from sendlatch.errors import Forbidden, LimitExceeded
from sendlatch.v1.action_pb2 import Mailbox
from sendlatch.v1.gate_pb2 import RequestRequest
from sendlatch.v1.grant_pb2 import Grant
from sendlatch_sidecar.config.schema import Config
from sendlatch_sidecar.core import commands as c
from sendlatch_sidecar.core import states
from sendlatch_sidecar.core.principal import Principal, Role
from sendlatch_sidecar.gate.authority import Authority
from sendlatch_sidecar.gate.calls import Call, Calls
from sendlatch_sidecar.gate.deciding import Deciding
from sendlatch_sidecar.gate.deliveries import name_deliveries
from sendlatch_sidecar.gate.reading import Reading
from sendlatch_sidecar.gate.routing import need_mailer
from sendlatch_sidecar.identity.credentials import Credential, Proof
from sendlatch_sidecar.review.presentation import state_in_words
from sendlatch_sidecar.runtime.admission import SMALL
from sendlatch_sidecar.runtime.plans import Plan, work

# Base64 and its line ends add 37%, and the parts have headers.
_ENCODING_GROWTH = 1.4
# Of a message and all its parts. The email package is slow over headers, so they have a limit of their own.
_HEADER_BYTES, _HEADER_BYTES_A_RECIPIENT = 150_000, 100
_ASK_AGAIN = " To ask again, give the message a new Message-ID."


class Submission(NamedTuple):
    #: Empty for the null sender.
    mail_from: str
    recipients: Sequence[str]
    #: The message as it travels. It stays unread until the caller has been admitted.
    chunks: AsyncIterator[bytes]
    #: Gives the message for all the chunks, joined. It is called in a worker thread.
    unframe: Callable[[bytes], bytes]


class Accepted(NamedTuple):
    """Every recipient who is not left out is on one of these grants, each of which has sent or still may."""

    #: The last is this submission's own, unless it is a duplicate.
    grants: list[Grant]
    duplicate: bool
    #: Those whom a reviewer took out of the message when it came before.
    left_out: list[str]


class Submitting:
    def __init__(
        self, config: Config, authority: Authority, calls: Calls, deciding: Deciding, reading: Reading
    ) -> None:
        self._config, self._authority, self._calls = config, authority, calls
        self._deciding, self._reading = deciding, reading
        #: Of a message as it travels.
        self.max_bytes = int(config.limits.action_bytes * _ENCODING_GROWTH)

    def log_in(self, credential: Credential) -> tuple[Principal, Proof]:
        with self._calls.admitted("SubmitLogin", credential) as call:
            call.principal.require(Role.AGENT)
            return call.principal, call.proof

    def check(self, credential: Credential, size: int = 0, recipients: int = 0) -> None:
        """Raises what is already certain of a submission, before its message travels."""
        with self._calls.admitted("SubmitCheck", credential) as call:
            self._check(call.principal, size, recipients)

    async def submit(self, call: Call, submission: Submission) -> Accepted:
        self._check(call.principal, 0, len(submission.recipients))
        chunks, held = [], 0
        async for chunk in submission.chunks:
            chunks.append(chunk)
            call.received += len(chunk)
            self._check_size(call.received)
            if call.received - held > SMALL:
                call.ticket.hold(call.received - held)
                held = call.received
        # A message can take minutes to arrive, and its token may have been removed since.
        call.principal = self._authority.directory.identify(call.proof).principal
        self._check(call.principal, 0, 0)
        return await self._calls.engine.run(call.ticket, self._settle(call, submission, chunks))

    def _check(self, who: Principal, size: int, recipients: int) -> None:
        who.require(Role.AGENT)
        need_mailer(self._config.tenant(who.only_tenant), who.only_tenant)
        self._check_size(size)
        if recipients > self._config.limits.recipients:
            raise LimitExceeded(f"An email may have {self._config.limits.recipients} recipients (limits.recipients).")

    def _check_size(self, size: int) -> None:
        if size > self.max_bytes:
            raise LimitExceeded(f"A message may have {self.max_bytes} bytes, with its encoding (limits.action_bytes).")

    def _settle(self, call: Call, submission: Submission, chunks: list[bytes]) -> Plan[Accepted]:
        who, tenant = call.principal, call.principal.only_tenant
        request = yield from work(self._read, who, submission, chunks)
        grants: dict[str, Grant] = {}
        left_out: list[str] = []
        while True:
            terms = self._authority.over(tenant)
            draft = yield from self._deciding.prepare(call, request, terms)
            if request.action.message_id:
                yield from work(name_deliveries, draft, request.action)
            else:
                draft.key = os.urandom(16).hex()  # Without an id, a retry cannot be told from a second message.
            command = c.Request(who, tenant, "", draft, trace=call.trace, in_force=terms.in_force)
            settled = yield from self._deciding.commit_draft(command)
            left_out += settled.left_out
            taken_out = set(settled.left_out)
            carriers = [record for address, record in settled.covered.items() if address not in taken_out]
            for record in carriers if settled.covered else [settled.record]:
                if record.id not in grants:
                    grants[record.id] = _on_its_way(self._reading.view(record), settled.duplicate)
            rest = [address for address in draft.deliveries if address not in settled.covered]
            if not (settled.covered and rest):
                break
            yield from work(envelope.deliver_only_to, request.action, rest)
        if not grants:
            edit = settled.record.id
            raise Forbidden(f"A reviewer took these recipients out of the message, in grant {edit}.{_ASK_AGAIN}", edit)
        return Accepted(list(grants.values()), settled.duplicate, left_out)

    def _read(self, who: Principal, submission: Submission, chunks: list[bytes]) -> RequestRequest:
        source = b"".join(chunks)
        chunks.clear()
        source = submission.unframe(source)
        recipients = [Mailbox(address=address) for address in submission.recipients]
        origin = {"tenant": who.only_tenant, "actor": who.name}
        allowed = self._config.tenant(who.only_tenant).allow_headers
        limit = self._config.limits.recipients
        max_header_bytes = _HEADER_BYTES + _HEADER_BYTES_A_RECIPIENT * limit
        action = read_message(source, recipients, origin, allowed, submission.mail_from, max_header_bytes, limit)
        del source
        return RequestRequest(action=action, send=True)


def _on_its_way(grant: Grant, duplicate: bool) -> Grant:
    """A mail server's yes means that it will try to deliver, so a grant that never will is a refusal."""
    if grant.state == states.SENT or (grant.state in states.LIVE and not grant.revoked):
        return grant
    again = _ASK_AGAIN if duplicate else ""
    raise Forbidden(f"Grant {grant.id} will not send it. {state_in_words(grant).removesuffix('.')}.{again}", grant.id)
