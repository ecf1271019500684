"""Puts the gate on the wire: authenticates, admits, reads the message, and turns errors into statuses."""

import re
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing
from typing import Any, NoReturn

import grpc
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from sendlatch.errors import (
    GRANT_TRAILER,
    REASON_TRAILER,
    ErrorReason,
    Invalid,
    SendlatchError,
    Unauthenticated,
    Unavailable,
)
from sendlatch.v1 import audit_pb2, gate_pb2, login_pb2
from sendlatch_sidecar.admission import Caller
from sendlatch_sidecar.audit_reader import AuditReader
from sendlatch_sidecar.engine import Plan
from sendlatch_sidecar.gate import Gate
from sendlatch_sidecar.logins import Logins
from sendlatch_sidecar.logs import Throttle, internal_error
from sendlatch_sidecar.watch import watch

Context = grpc.aio.ServicerContext[bytes, bytes]
#: Told each call's method, result and seconds.
Observer = Callable[[str, str, float], None]

SERVICES = [
    service for file in (gate_pb2, audit_pb2, login_pb2) for service in file.DESCRIPTOR.services_by_name.values()
]
_STATUS = {
    ErrorReason.INVALID: grpc.StatusCode.INVALID_ARGUMENT,
    ErrorReason.SCHEMA: grpc.StatusCode.INVALID_ARGUMENT,
    ErrorReason.UNAUTHENTICATED: grpc.StatusCode.UNAUTHENTICATED,
    ErrorReason.FORBIDDEN: grpc.StatusCode.PERMISSION_DENIED,
    ErrorReason.NOT_FOUND: grpc.StatusCode.NOT_FOUND,
    ErrorReason.CONFLICT: grpc.StatusCode.ALREADY_EXISTS,
    ErrorReason.STALE: grpc.StatusCode.FAILED_PRECONDITION,
    ErrorReason.NOT_CONFIGURED: grpc.StatusCode.FAILED_PRECONDITION,
    ErrorReason.LIMIT: grpc.StatusCode.RESOURCE_EXHAUSTED,
    ErrorReason.BUSY: grpc.StatusCode.RESOURCE_EXHAUSTED,
    ErrorReason.UNAVAILABLE: grpc.StatusCode.UNAVAILABLE,
    ErrorReason.CLOCK: grpc.StatusCode.FAILED_PRECONDITION,
    ErrorReason.INTERNAL: grpc.StatusCode.INTERNAL,
}
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")


class Handlers:
    def __init__(self, gate: Gate, audit: AuditReader, logins: Logins, observe: Observer | None) -> None:
        self._gate, self._engine, self._observe = gate, gate.engine, observe
        self._throttle = Throttle()
        self._plans: dict[str, Callable[[Caller, Any], Plan[Any]]] = {
            "Request": gate.request,
            "Approve": gate.approve,
            "Reject": gate.reject,
            "Revoke": gate.revoke,
            "Consume": gate.consume,
            "Report": gate.report,
            "Resolve": gate.resolve,
            "Get": gate.reader.get,
            "List": gate.reader.page,
            "ListEvents": audit.events,
            "GetCheckpoint": audit.checkpoint,
            "GetReceipt": audit.receipt,
            "CreateLoginLink": logins.link,
        }

    def all(self) -> Sequence[grpc.GenericRpcHandler]:
        """Every method is served as if its caller streamed. On the wire that is the same, but gRPC then
        leaves the message unread until it is asked for, so a caller who is refused costs no memory."""
        return [
            grpc.method_handlers_generic_handler(
                service.full_name,
                {
                    method.name: grpc.stream_stream_rpc_method_handler(self._watch)
                    if method.name == "Watch"
                    else grpc.stream_unary_rpc_method_handler(
                        self._unary(method.name, GetMessageClass(method.input_type))
                    )
                    for method in service.methods
                },
            )
            for service in SERVICES
        ]

    def _unary(self, method: str, kind: type[Message]) -> Callable[[Any, Context], Awaitable[bytes]]:
        plan = None if method == "Batch" else self._plans[method]

        async def answer(caller: Caller, context: Context) -> Message:
            if plan:
                # Only the plan holds the message, so that it can let go of a large one.
                return await self._engine.run(caller, plan(caller, await self._read(caller, context, kind)))  # type: ignore[no-any-return]
            return await self._batch(caller, await self._read(caller, context, kind))

        async def handle(_: Any, context: Context) -> bytes:
            started, caller = time.perf_counter(), None
            try:
                caller = self._enter(context)
                response = await answer(caller, context)
                reply = (
                    await self._engine.work(response.SerializeToString)
                    if caller.heavy
                    else response.SerializeToString()
                )
                if self._observe:
                    self._observe(method, "OK", time.perf_counter() - started)
                return reply
            except Exception as error:
                refusal = self._refusal(method, caller, error, started)
            finally:
                if caller and caller.bytes and not context.done():
                    context.add_done_callback(caller.leave)  # type: ignore[arg-type]  # A large reply counts until it is sent.
                elif caller:
                    caller.leave()
            return await context.abort(*refusal)

        return handle

    async def _batch(self, caller: Caller, message: gate_pb2.BatchRequest) -> gate_pb2.BatchResponse:
        async with caller.share.batching:
            results = await self._engine.run_all(caller, self._gate.batch(caller, message))
        response = gate_pb2.BatchResponse()
        for item, result in zip(message.items, results, strict=True):
            if isinstance(result, SendlatchError):
                response.items.add(
                    error={"reason": result.reason.value, "message": str(result), "grant_id": result.grant_id}
                )
            else:
                getattr(response.items.add(), item.WhichOneof("call") or "").CopyFrom(result)
        return response

    async def _watch(self, _: Any, context: Context) -> NoReturn:
        started, caller = time.perf_counter(), None
        try:
            with self._enter(context, watch=True) as caller:
                message = await self._read(caller, context, gate_pb2.WatchRequest)
                async with aclosing(watch(self._gate, caller, message)) as responses:
                    async for response in responses:
                        if self._gate.settings.holder(caller.principal.token) != caller.principal:
                            raise Unavailable("This token's rights have changed. Watch again.")
                        await context.write(response.SerializeToString())
        except Exception as error:
            refusal = self._refusal("Watch", caller, error, started)
        await context.abort(*refusal)

    def _enter(self, context: Context, watch: bool = False) -> Caller:
        metadata: dict[str, Any] = dict(context.invocation_metadata() or ())
        scheme, _, token = metadata.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise Unauthenticated("No token. Send the header `authorization: Bearer TOKEN`.")
        trace = metadata.get("traceparent", "")
        principal = self._gate.settings.authenticate(token.strip())
        return self._gate.admission.enter(principal, trace if trace and _TRACEPARENT.fullmatch(trace) else "", watch)

    async def _read(self, caller: Caller, context: Context, kind: type[Message]) -> Any:
        async with caller.share.reading:
            caller.share.check_cooled()
            data = await context.read()
        if not isinstance(data, bytes):
            raise Invalid("The call has no message, or one over limits.action_bytes.")
        caller.received = len(data)
        caller.hold(len(data))
        try:
            return await self._engine.work_for(caller, kind.FromString, data) if caller.heavy else kind.FromString(data)
        except DecodeError:
            raise Invalid(
                f"The message is not a valid {kind.__name__}: it is malformed, or its text is not UTF-8."
            ) from None

    def _refusal(self, method: str, caller: Caller | None, error: Exception, started: float) -> tuple[Any, ...]:
        failure = error if isinstance(error, SendlatchError) else internal_error(error)
        reason = ErrorReason(failure.reason.value)
        if caller and reason in (ErrorReason.BUSY, ErrorReason.LIMIT):
            caller.share.refused(caller.received)
        by, trace = (caller.principal.name, caller.trace) if caller else ("", "")
        self._throttle.warn("refused", trace, method=method, reason=reason.name, by=by)
        if self._observe:
            self._observe(method, reason.name, time.perf_counter() - started)
        trailers = [
            (REASON_TRAILER, reason.name),
            *([(GRANT_TRAILER, failure.grant_id)] if failure.grant_id else []),
        ]
        return _STATUS[reason], str(failure)[:600], tuple(trailers)
