"""How one piece of logic serves both `Client` and `AsyncClient`.

An operation is a generator. It yields each step of I/O that it needs, and the client performs the
step and sends back its result, or throws in its `grpc.RpcError`. So the two clients cannot drift apart.
"""

import time
from collections import OrderedDict
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

import grpc
from google.protobuf.message import Message

from sendlatch import errors
from sendlatch.errors import Busy, SendlatchError, Unavailable
from sendlatch.grant import Grant
from sendlatch.v1 import gate_pb2 as pb
from sendlatch.v1 import grant_pb2
from sendlatch.v1.action_pb2 import EmailAction

# An agent reads grants and approves none, so without a limit their mailboxes would be remembered for ever.
_MAX_MAILBOXES = 10_000

T = TypeVar("T")
M = TypeVar("M", bound=Message)

#: The errors that pass by themselves, so that a call is worth repeating.
TRANSIENT = (Unavailable, Busy)
# How long one try may take once the sidecar has it. Large emails and bulk revokes need the room.
_CALL_TIMEOUT = 120.0
_FIRST_RETRY_DELAY = 0.02
_MAX_RETRY_DELAY = 0.5


class Stream(Protocol):
    """A Watch call in progress, of `grpc` or `grpc.aio`."""

    def cancel(self) -> bool: ...


class Call(NamedTuple):
    """Make a unary call. The result is its response."""

    request: Message
    timeout: float


class Open(NamedTuple):
    """Start a Watch call. The result is its `Stream`."""

    request: pb.WatchRequest
    timeout: float | None


class Receive(NamedTuple):
    """Read from a stream. The result is its next response, or None at its end."""

    stream: Stream


class Sleep(NamedTuple):
    seconds: float


Step = Call | Open | Receive | Sleep
Steps = Generator[Step, object, T]


def _action(fetch: Callable[[str, bool], Grant], grant_id: str) -> EmailAction:
    return fetch(grant_id, False).action


@dataclass
class Session:
    """What an operation needs to know of the client that runs it."""

    target: str
    #: How long to keep trying a sidecar that is away.
    timeout: float
    #: Gets a grant, with its context or not, by a blocking call when `Grant.action` or `.context` is first read.
    fetch: Callable[[str, bool], Grant]
    #: The waiting grants that this client has read, by `get`, with the warning that they may have been sent.
    warned_of: set[str] = field(default_factory=set)
    #: The mailbox that each waiting grant had when this client last read it by `get`.
    mailboxes: OrderedDict[str, str] = field(default_factory=OrderedDict)

    def remember_mailbox(self, grant_id: str, mailbox: str) -> None:
        self.mailboxes[grant_id] = mailbox
        if len(self.mailboxes) > _MAX_MAILBOXES:
            self.mailboxes.popitem(last=False)

    def grant(
        self,
        message: grant_pb2.Grant,
        duplicate: bool = False,
        action: EmailAction | Callable[[], EmailAction] | None = None,
    ) -> Grant:
        if action is None:
            action = partial(_action, self.fetch, message.id)
        return Grant(message, action, duplicate, self.fetch if message.context_count else None)

    def explain(self, failure: Any) -> SendlatchError:
        """The error for a failed gRPC call."""
        trailers = dict(tuple(failure.trailing_metadata() or ()))
        code, details = failure.code(), failure.details()
        if reason := trailers.get(errors.REASON_TRAILER):
            return errors.from_reason(reason, details, trailers.get(errors.GRANT_TRAILER, ""))
        if code == grpc.StatusCode.RESOURCE_EXHAUSTED:
            return errors.LimitExceeded(f"The email is over the sidecar's limits.action_bytes: {details}")
        if code == grpc.StatusCode.UNIMPLEMENTED:
            return errors.NotConfigured(f"The server at {self.target} does not offer this call: {details}")
        cause = str(details).rpartition("last error: ")[2].partition(": ")[2].replace(f"{self.target}: ", "") or details
        return Unavailable(f"No answer from a sidecar at {self.target}. Is `sendlatch serve` running there? ({cause})")

    def call(self, request: Message, response_type: type[M]) -> Steps[M]:
        """Makes a unary call. While the sidecar is away or busy it repeats the message, which every RPC makes safe."""
        deadline = None
        delay = _FIRST_RETRY_DELAY
        while True:
            try:
                response = yield Call(request, max(_CALL_TIMEOUT, self.timeout))
            except grpc.RpcError as failure:
                error = self.explain(failure)
            else:
                assert isinstance(response, response_type)
                return response
            if deadline is None:
                deadline = time.monotonic() + self.timeout
            if not isinstance(error, TRANSIENT) or time.monotonic() + delay > deadline:
                break
            yield Sleep(delay)
            delay = min(delay * 2, _MAX_RETRY_DELAY)
        if error.grant_id:
            found = yield from self.call(pb.GetRequest(grant_id=error.grant_id, omit_action=True), pb.GetResponse)
            error.grant = self.grant(found.grant)
        raise error
