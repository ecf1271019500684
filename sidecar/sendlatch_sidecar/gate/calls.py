"""What every call goes through, from any front end: it is authenticated, admitted, run, logged and measured."""

import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Generic, Protocol, TypeVar

from google.protobuf.message import DecodeError, Message

from sendlatch.errors import Busy, Invalid, LimitExceeded, SendlatchError
from sendlatch_sidecar.core.terms import Limits
from sendlatch_sidecar.gate.monitor import Monitor
from sendlatch_sidecar.identity.credentials import Credential, Identity
from sendlatch_sidecar.identity.directory import Directory
from sendlatch_sidecar.logs import Throttle, failure_of
from sendlatch_sidecar.runtime.admission import SMALL, Admission, Ticket
from sendlatch_sidecar.runtime.engine import Engine
from sendlatch_sidecar.runtime.plans import Plan, work

M = TypeVar("M", bound=Message)
Question = TypeVar("Question")
Answer = TypeVar("Answer")

#: How much of a call a front end may buffer before the gate has admitted it.
UNREAD_BYTES = SMALL


class Stream(Protocol):
    """A call that arrives encoded. Its message stays unread until the caller has been admitted."""

    async def read(self) -> object:
        """The message's bytes, or anything else if there is none."""

    async def write(self, message: bytes, /) -> None: ...

    def done(self) -> bool: ...

    def add_done_callback(self, callback: Callable[[Any], None], /) -> None: ...


class Call:
    """One admitted call."""

    __slots__ = ("answers", "principal", "proof", "received", "ticket", "trace")

    def __init__(self, identity: Identity, ticket: Ticket, trace: str) -> None:
        self.principal, self.proof = identity
        self.ticket, self.trace = ticket, trace
        #: The size of its encoded message.
        self.received = 0
        #: What each of its questions got, if it had several. Each is logged and measured.
        self.answers: Sequence[object] = (None,)


class Calls:
    def __init__(self, directory: Directory, engine: Engine, limits: Limits, monitor: Monitor) -> None:
        self.engine = engine
        self._directory, self._monitor = directory, monitor
        self._admission = Admission(limits)
        self._throttle = Throttle()

    @contextmanager
    def admitted(self, method: str, credential: Credential, trace: str = "", watch: bool = False) -> Iterator[Call]:
        """Whatever goes wrong within is logged, counted and raised as a SendlatchError."""
        started, call = time.perf_counter(), None
        try:
            identity = self._directory.identify(credential)
            call = Call(identity, self._admission.admit(identity.principal, watch), trace)
            yield call
        except Exception as error:
            failure = failure_of(error)
            if call and isinstance(failure, Busy | LimitExceeded):
                call.ticket.share.refused(call.received)
            self.record(method, started, failure, call)
            try:
                raise failure from None
            finally:
                del failure  # Or this frame and the traceback would keep a large email alive between them.
        else:
            for answer in call.answers:
                self.record(method, started, answer, call)
        finally:
            if call:
                call.ticket.release()

    def record(self, method: str, started: float, answer: object, call: Call | None = None) -> None:
        if isinstance(answer, SendlatchError):
            by, trace = (call.principal.name, call.trace) if call else ("", "")
            self._throttle.warn("refused", trace, method=method, reason=answer.reason.name, by=by)
            self._monitor.called(method, answer.reason.name, started)
        else:
            self._monitor.called(method, "OK", started)

    async def receive(self, call: Call, stream: Stream, kind: type[M]) -> M:
        ticket = call.ticket
        async with ticket.share.reading:
            ticket.share.check_cooled()
            data = await stream.read()
        if not isinstance(data, bytes):
            raise Invalid("The call has no message, or one over limits.action_bytes.")
        call.received = len(data)
        ticket.hold(len(data))
        return await self.engine.run(ticket, work(_parsed, kind, data)) if ticket.heavy else _parsed(kind, data)


class Operation(Generic[Question, Answer]):
    """Something that the gate does for a credential. It raises only SendlatchError."""

    def __init__(self, calls: Calls, name: str, run: Callable[[Call, Question], Awaitable[Answer]]) -> None:
        self.name, self._calls, self._run = name, calls, run

    async def __call__(self, credential: Credential, question: Question) -> Answer:
        with self._calls.admitted(self.name, credential) as call:
            return await self._run(call, question)

    async def encoded(
        self: "Operation[M, Message]", kind: type[M], credential: Credential, stream: Stream, trace: str
    ) -> bytes:
        """Reads the question, a `kind`, from the stream, and gives the answer's bytes."""
        calls = self._calls
        with calls.admitted(self.name, credential, trace) as call:
            # The message is given no name here, so that a plan can let go of a large one.
            answer, ticket = await self._run(call, await calls.receive(call, stream, kind)), call.ticket
            reply = await calls.engine.work(answer.SerializeToString) if ticket.heavy else answer.SerializeToString()
            if ticket.bytes and not stream.done():
                ticket.retain()  # A large reply counts until it has been sent.
                stream.add_done_callback(lambda _: ticket.release())
            return reply


class PlannedOperation(Operation[Question, Answer]):
    """One that is a plan, so that many can share each commit and change of thread."""

    def __init__(self, calls: Calls, name: str, plan: Callable[[Call, Question], Plan[Answer]]) -> None:
        super().__init__(calls, name, lambda call, question: calls.engine.run(call.ticket, plan(call, question)))
        self._plan = plan

    async def each(self, credential: Credential, questions: Sequence[Question]) -> list[Answer | SendlatchError]:
        """One call for all the questions. Each gets its own answer or error."""
        with self._calls.admitted(self.name, credential) as call:
            call.answers = answers = await self._calls.engine.run_all(
                call.ticket, [self._plan(call, q) for q in questions]
            )
            return answers


def _parsed(kind: type[M], data: bytes) -> M:
    try:
        return kind.FromString(data)
    except DecodeError:
        raise Invalid(
            f"The message is not a valid {kind.__name__}: it is malformed, or its text is not UTF-8."
        ) from None
