"""Everything that the gate does. Each operation is awaited with a credential and one typed question:

    response = await gate.approve(Token(secret), ApproveRequest(...))

An operation checks the caller's role and shapes the answer. What may happen to a grant is decided in core/rules.py.
"""

import time
from collections.abc import Callable
from contextlib import aclosing
from functools import partial
from typing import Any

from sendlatch.errors import Forbidden, Invalid, LimitExceeded, NotConfigured, SendlatchError
from sendlatch.v1 import gate_pb2 as pb
from sendlatch.v1.grant_pb2 import Grant
from sendlatch.v1.login_pb2 import CreateLoginLinkRequest, CreateLoginLinkResponse, GetRightsRequest, GetRightsResponse
from sendlatch_sidecar.audit.signer import Signer
from sendlatch_sidecar.config.schema import Config
from sendlatch_sidecar.core.principal import READERS, Principal
from sendlatch_sidecar.gate.auditing import Auditing
from sendlatch_sidecar.gate.authority import Authority
from sendlatch_sidecar.gate.calls import Call, Calls, Operation, PlannedOperation, Stream
from sendlatch_sidecar.gate.campaigns import Campaigns
from sendlatch_sidecar.gate.deciding import Deciding
from sendlatch_sidecar.gate.history import History
from sendlatch_sidecar.gate.inbox import Inbox
from sendlatch_sidecar.gate.jobs import Job
from sendlatch_sidecar.gate.mirror import Mirror
from sendlatch_sidecar.gate.monitor import Monitor
from sendlatch_sidecar.gate.news import News
from sendlatch_sidecar.gate.pauses import Pauses, get_with_pause
from sendlatch_sidecar.gate.pressing import Pressing
from sendlatch_sidecar.gate.reading import Reading
from sendlatch_sidecar.gate.sending import Sending
from sendlatch_sidecar.gate.submitting import Submitting
from sendlatch_sidecar.gate.suppressing import Suppressing
from sendlatch_sidecar.gate.watching import Watching
from sendlatch_sidecar.identity.credentials import Credential, Identity, LoginLink, SignOnCode
from sendlatch_sidecar.identity.sessions import Sessions
from sendlatch_sidecar.identity.sign_on import SignOn
from sendlatch_sidecar.logs import failure_of
from sendlatch_sidecar.runtime.engine import Engine
from sendlatch_sidecar.runtime.plans import Plan
from sendlatch_sidecar.runtime.shared import SharedState


class Gate:
    def __init__(
        self,
        config: Config,
        authority: Authority,
        engine: Engine,
        shared: SharedState,
        signer: Signer,
        public_url: str,
    ) -> None:
        #: Where reviewers reach the page. Empty if that is not known.
        self.public_url = public_url
        self.monitor = Monitor(engine)
        self.news = News(config, authority, engine, shared, public_url)
        directory = authority.directory
        self.names_of = directory.names_of
        self.sign_on = SignOn(directory, shared, public_url)
        self._sessions = Sessions(directory, shared, self.sign_on)
        self._config, self._limits = config, config.limits
        self._calls = calls = Calls(directory, engine, config.limits, self.monitor)
        reading = Reading(engine.store, authority, public_url)
        deciding, sending = Deciding(config, authority, reading), Sending(authority, reading)
        auditing, inbox = Auditing(reading, signer), Inbox(reading)
        self._watching = Watching(engine, reading, directory)

        self.request = PlannedOperation(calls, "Request", deciding.request)
        self.approve = PlannedOperation(calls, "Approve", deciding.approve)
        self.reject = PlannedOperation(calls, "Reject", deciding.reject)
        self.revoke = PlannedOperation(calls, "Revoke", deciding.revoke)
        self.resolve = PlannedOperation(calls, "Resolve", deciding.resolve)
        self.consume = PlannedOperation(calls, "Consume", sending.consume)
        self.report = PlannedOperation(calls, "Report", sending.report)
        self.submitting = Submitting(config, authority, calls, deciding, reading)
        self.submit = Operation(calls, "Submit", self.submitting.submit)
        self.batch = Operation(calls, "Batch", self._batch)
        # By the field of a batch's item.
        self._batched: dict[str, Callable[[Call, Any], Plan[Any]]] = {
            "request": deciding.request,
            "approve": deciding.approve,
            "reject": deciding.reject,
            "revoke": deciding.revoke,
            "resolve": deciding.resolve,
            "consume": sending.consume,
            "report": sending.report,
        }

        self.get = PlannedOperation(calls, "Get", partial(get_with_pause, reading, config))
        self.list = PlannedOperation(calls, "List", reading.page)
        self.list_events = PlannedOperation(calls, "ListEvents", auditing.events)
        self.get_checkpoint = PlannedOperation(calls, "GetCheckpoint", auditing.checkpoint)
        self.get_receipt = PlannedOperation(calls, "GetReceipt", auditing.receipt)
        suppressing = Suppressing(engine.store)
        self.add_suppressions = PlannedOperation(calls, "AddSuppressions", suppressing.add)
        self.remove_suppressions = PlannedOperation(calls, "RemoveSuppressions", suppressing.remove)
        self.list_suppressions = PlannedOperation(calls, "ListSuppressions", suppressing.page)
        history = History(engine.store)
        self.list_history = PlannedOperation(calls, "ListHistory", history.page)
        self.get_emails = PlannedOperation(calls, "GetEmails", history.emails)
        self.create_login_link = Operation(calls, "CreateLoginLink", self._login_link)
        self.get_rights = Operation(calls, "GetRights", _rights)

        # For front ends that show grants to a person. gRPC does not offer these.
        self.show = PlannedOperation(calls, "Show", reading.show)
        self.count = PlannedOperation(calls, "Count", inbox.count)
        self.count_decidable = PlannedOperation(calls, "CountDecidable", inbox.count_decidable)
        campaigns = Campaigns(engine, reading)
        self.list_grouped = Operation(calls, "ListGrouped", campaigns.grouped)
        self.find_campaign = Operation(calls, "FindCampaign", campaigns.find)
        self.drafts = PlannedOperation(calls, "Drafts", campaigns.drafts)
        self.revision = PlannedOperation(calls, "Revision", inbox.revision)
        self.pauses = Operation(calls, "Pauses", partial(Pauses(shared).visible, config))

        # For a front end that keeps messages about grants, such as Slack's.
        self.press = PlannedOperation(calls, "Press", Pressing(reading, deciding).press)
        self.job = partial(Job, engine=engine, shared=shared)
        self.mirror = partial(Mirror, directory=directory, calls=calls, reading=reading, campaigns=campaigns)

    async def watch(self, credential: Credential, stream: Stream, trace: str) -> None:
        """Reads a WatchRequest and writes responses, until it raises or is cancelled."""
        with self._calls.admitted("Watch", credential, trace, watch=True) as call:
            message = await self._calls.receive(call, stream, pb.WatchRequest)
            async with aclosing(self._watching.responses(call, message)) as responses:
                async for response in responses:
                    self._watching.check_rights(call)
                    await stream.write(response.SerializeToString())

    def has_mailer(self, grant: Grant) -> bool:
        """Whether this sidecar runs a mailer for the grant's sender. Another in its fleet may."""
        try:
            return bool(self._config.tenant(grant.tenant).mailboxes.choose(grant.summary.sender, grant.actor).url)
        except Forbidden:
            return False

    def has_approved(self, who: Principal, grant: Grant) -> bool:
        """Under any of that person's names. Any thread may ask."""
        names = self.names_of(who, grant.tenant)
        return any(approval.reviewer in names for approval in grant.approvals)

    async def sign_in(self, credential: Credential | LoginLink | SignOnCode, key: str = "") -> str:
        """Starts a reviewer's or viewer's session, and gives its secret."""
        started = time.perf_counter()
        try:
            session = await self._sessions.start(credential, key)
        except Exception as error:
            self._calls.record("SignIn", started, failure := failure_of(error))
            raise failure from None
        self._calls.record("SignIn", started, None)
        return session

    async def signed_in(self, session: str) -> Identity:
        """Who has this session. Its proof is the credential for their calls."""
        return await self._sessions.resume(session)

    async def sign_out(self, session: str) -> None:
        await self._sessions.end(session)

    async def _batch(self, call: Call, message: pb.BatchRequest) -> pb.BatchResponse:
        if len(message.items) > self._limits.batch_items:
            raise LimitExceeded(f"A batch may have {self._limits.batch_items} items (limits.batch_items).")
        items = message.items[:]  # Each pass over the field would wrap every item again.
        names = [item.WhichOneof("call") or "" for item in items]
        async with call.ticket.share.batching:
            plans: list[Plan[Any]] = [
                self._batched[name](call, getattr(item, name)) if name else _empty_item()
                for name, item in zip(names, items, strict=True)
            ]
            results = await self._calls.engine.run_all(call.ticket, plans)
        response = pb.BatchResponse()
        for name, result in zip(names, results, strict=True):
            if isinstance(result, SendlatchError):
                error = {"reason": result.reason.value, "message": str(result), "grant_id": result.grant_id}
                response.items.add(error=error)
            else:
                getattr(response.items.add(), name).CopyFrom(result)
        return response

    async def _login_link(self, call: Call, _: CreateLoginLinkRequest) -> CreateLoginLinkResponse:
        call.principal.require(*READERS)
        if not self.public_url:
            raise NotConfigured("This sidecar knows of no review page. Serve with --web, or set public_url.")
        link = await self._sessions.new_link(call.proof)
        return CreateLoginLinkResponse(url=f"{self.public_url}/login/{link.secret}")


async def _rights(call: Call, _: GetRightsRequest) -> GetRightsResponse:
    rights = [GetRightsResponse.Right(**right._asdict()) for right in call.principal.rights]
    return GetRightsResponse(name=call.principal.name, rights=rights)


def _empty_item() -> Plan[None]:
    raise Invalid("This item holds no call that the sidecar knows.")
    yield
