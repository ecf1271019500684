"""Puts the gate on the wire: takes the token from a call's metadata, and turns errors into statuses."""

import re
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message_factory import GetMessageClass

from sendlatch.errors import GRANT_TRAILER, REASON_TRAILER, ErrorReason, SendlatchError
from sendlatch.v1 import audit_pb2, gate_pb2, history_pb2, login_pb2, suppression_pb2
from sendlatch_sidecar.gate import Gate, Operation, Token

T = TypeVar("T")
Context = grpc.aio.ServicerContext[bytes, bytes]

SERVICES = [
    service
    for file in (gate_pb2, audit_pb2, history_pb2, login_pb2, suppression_pb2)
    for service in file.DESCRIPTOR.services_by_name.values()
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


def handlers(gate: Gate) -> Sequence[grpc.GenericRpcHandler]:
    """Every method is served as if its caller streamed. On the wire that is the same, but gRPC then
    leaves the message unread until it is asked for, so a caller who is refused costs no memory."""
    operations = {one.name: one for one in vars(gate).values() if isinstance(one, Operation)}

    def handler(method: MethodDescriptor) -> "grpc.RpcMethodHandler[Any, Any]":
        if method.name == "Watch":
            return grpc.stream_stream_rpc_method_handler(_served(gate.watch))
        answer = partial(operations[method.name].encoded, GetMessageClass(method.input_type))
        return grpc.stream_unary_rpc_method_handler(_served(answer))

    return [
        grpc.method_handlers_generic_handler(service.full_name, {one.name: handler(one) for one in service.methods})
        for service in SERVICES
    ]


def _served(answer: Callable[[Token, Any, str], Awaitable[T]]) -> Callable[[object, Context], Awaitable[T]]:
    async def serve(_: object, context: Context) -> T:
        metadata: dict[str, Any] = dict(context.invocation_metadata() or ())
        scheme, _, secret = metadata.get("authorization", "").partition(" ")
        trace = metadata.get("traceparent", "")
        try:
            token = Token(secret.strip() if scheme.lower() == "bearer" else "")
            return await answer(token, context, trace if trace and _TRACEPARENT.fullmatch(trace) else "")
        except SendlatchError as error:
            reason, message = ErrorReason(error.reason.value), str(error)[:600]
            trailers = [(REASON_TRAILER, reason.name)]
            if error.grant_id:
                trailers.append((GRANT_TRAILER, error.grant_id))
        # Outside the handler, so that the error and any email in its frames have been let go.
        return await context.abort(_STATUS[reason], message, tuple(trailers))

    return serve
