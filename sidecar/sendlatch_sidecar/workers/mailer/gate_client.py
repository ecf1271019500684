"""The mailer's calls to the gate. It has a token and is checked like any adapter, but needs no socket."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from sendlatch._wire import dispatchable
from sendlatch._wire.calls import denied
from sendlatch._wire.dispatchable import DispatchableAction
from sendlatch._wire.steps import TRANSIENT
from sendlatch.adapter import Idempotency, Result
from sendlatch.errors import SendlatchError
from sendlatch.v1 import gate_pb2 as pb
from sendlatch.v1.grant_pb2 import Grant
from sendlatch_sidecar.core.principal import Principal, Right, Role
from sendlatch_sidecar.gate import Gate, Operation, Token
from sendlatch_sidecar.identity.directory import Directory
from sendlatch_sidecar.runtime.admission import QUICK

Question = TypeVar("Question")
Answer = TypeVar("Answer")
OnResponse = Callable[[pb.WatchResponse], Awaitable[None]]

NAME = "sendlatch:mailer"
_FIRST_RETRY_DELAY, _MAX_RETRY_DELAY = 0.02, 0.5
_GATHER_SECONDS = 0.01


class GateClient:
    def __init__(self, tenant: str, gate: Gate, directory: Directory, lease: float) -> None:
        """`lease` is in seconds."""
        self._gate, self.lease = gate, lease
        self._token = Token(directory.issue(Principal(NAME, (Right(Role.ADAPTER, (tenant,)),), mailer=True)))
        self._reports: list[pb.ReportRequest] = []
        self._reporting: asyncio.Task[Sequence[object]] | None = None

    async def watch(self, on_response: OnResponse) -> None:
        """Each watch begins with every live grant, so one that follows a failure has missed nothing."""
        await self._gate.watch(self._token, _Responses(on_response), "")

    async def consume(self, grant: Grant, idempotency: Idempotency | None) -> DispatchableAction:
        """Raises Denied."""
        message = pb.ConsumeRequest(grant_id=grant.id, fingerprint=grant.fingerprint, attempt_id=os.urandom(16).hex())
        if idempotency:
            message.idempotency.scope = idempotency.scope
            message.idempotency.window.FromTimedelta(idempotency.window)
        since = dispatchable.Stopwatch()
        response = await self._call(self._gate.consume, message)
        if not response.HasField("claim"):
            raise denied(response.denial)
        if grant.summary.size > QUICK:
            return await asyncio.to_thread(dispatchable.from_claim, response.claim, since)
        return dispatchable.from_claim(response.claim, since)

    async def report(self, grant_id: str, token: str, result: Result, more_to_come: bool) -> Grant:
        """With `more_to_come`, it waits a moment to share a call and a commit with them."""
        message = pb.ReportRequest(
            grant_id=grant_id,
            token=token,
            outcome=result.outcome.value,
            detail=result.detail,
            provider_id=result.provider_id,
            unknown_recipients=result.unknown_recipients,
        )
        if more_to_come:
            self._reports.append(message)
            place = len(self._reports) - 1
            self._reporting = self._reporting or asyncio.create_task(self._report_together())
            if isinstance(answer := (await self._reporting)[place], pb.ReportResponse):
                return answer.grant
        return (await self._call(self._gate.report, message)).grant

    async def _report_together(self) -> Sequence[object]:
        await asyncio.sleep(_GATHER_SECONDS)
        messages, self._reports, self._reporting = self._reports, [], None
        try:
            return await self._gate.report.each(self._token, messages)
        except SendlatchError as error:
            return [error] * len(messages)

    async def _call(self, operation: Operation[Question, Answer], question: Question) -> Answer:
        """While the store is away it keeps trying, for as long as a report is of use."""
        give_up, delay = time.monotonic() + self.lease + 60, _FIRST_RETRY_DELAY
        while True:
            try:
                return await operation(self._token, question)
            except TRANSIENT:
                if time.monotonic() > give_up:
                    raise
            await asyncio.sleep(delay)
            delay = min(delay * 2, _MAX_RETRY_DELAY)


class _Responses:
    """The stream of a Watch."""

    def __init__(self, on_response: OnResponse) -> None:
        self._on_response = on_response

    async def read(self) -> bytes:
        return pb.WatchRequest().SerializeToString()

    async def write(self, message: bytes, /) -> None:
        await self._on_response(pb.WatchResponse.FromString(message))

    def done(self) -> bool:
        return False

    def add_done_callback(self, callback: Callable[[Any], None], /) -> None:
        """A watch holds nothing that waits for its end."""
