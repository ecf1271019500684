"""The two clients. They only perform I/O; what each method does is in calls.py and watch.py."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterable, AsyncIterator, Callable, Coroutine, Iterable, Iterator
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, cast

import grpc
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from sendlatch._wire import calls, suppressions
from sendlatch._wire.arguments import grant_filter
from sendlatch._wire.connection import DEFAULT_TIMEOUT, Connection, FilePath
from sendlatch._wire.steps import Call, Open, Receive, Session, Sleep, Step, Steps
from sendlatch._wire.watch import Watch
from sendlatch.grant import Grant, State, Suppression
from sendlatch.v1.gate_pb2 import WatchRequest

P = ParamSpec("P")
T = TypeVar("T")


class _Base:
    _api: Any

    def __init__(
        self,
        target: str | None = None,
        token: str | None = None,
        *,
        timeout: float = DEFAULT_TIMEOUT,
        tls_ca: FilePath | None = None,
        tls_cert: FilePath | None = None,
        tls_key: FilePath | None = None,
        traceparent: Callable[[], str | None] | None = None,
    ) -> None:
        """`target` is `unix:PATH` or `HOST:PORT`. What is left out comes from the environment:
        SENDLATCH_TARGET, SENDLATCH_TOKEN or SENDLATCH_TOKEN_FILE, and SENDLATCH_TLS_CA, _CERT and _KEY.

        A call keeps trying for `timeout` seconds while the sidecar is away. `traceparent` gives the
        current W3C trace context, which the sidecar puts in its logs and audit events.
        """
        self._connect(Connection.configured(target, token, timeout, tls_ca, tls_cert, tls_key), traceparent)

    def _connect(self, connection: Connection, traceparent: Callable[[], str | None] | None) -> None:
        self._connection = connection
        self._traceparent = traceparent
        self._session = Session(connection.target, connection.timeout, partial(_fetch, connection))
        self._stubs: dict[type, Any] = {}
        self._channel: Any = None
        self._times_closed = 0

    def _start(self, request: Message, timeout: float | None) -> Any:
        stub = self._stubs.get(type(request)) or self._stub(request)
        metadata = self._connection.metadata()
        if self._traceparent and (trace := self._traceparent()):
            metadata += (("traceparent", trace),)
        return stub(request, timeout=timeout, metadata=metadata)

    def _stub(self, request: Message) -> Any:
        # Opened at first use, because an asyncio channel belongs to the loop that is running then.
        self._channel = self._channel or self._connection.open(self._api)
        descriptor: Any = request.DESCRIPTOR
        (service,) = descriptor.file.services_by_name.values()
        method = service.methods_by_name[descriptor.name.removesuffix("Request")]
        shape = self._channel.unary_stream if isinstance(request, WatchRequest) else self._channel.unary_unary
        stub = self._stubs[type(request)] = shape(
            f"/{service.full_name}/{method.name}",
            request_serializer=type(request).SerializeToString,
            response_deserializer=GetMessageClass(method.output_type).FromString,
        )
        return stub

    def _watch(self, states: Iterable[State | str], tenant: str, actor: str, task: str) -> Watch:
        request = WatchRequest(filter=grant_filter(states, tenant, actor, task))
        # A closed client reconnects at its next call, so only a later `close` ends this watch.
        times_closed = self._times_closed
        return Watch(self._session, request, closed=lambda: self._times_closed != times_closed)

    def _detach(self) -> Any:
        self._times_closed += 1
        channel, self._channel, self._stubs = self._channel, None, {}
        return channel


def _fetch(connection: Connection, grant_id: str, context: bool) -> Grant:
    """Uses a client of its own, since the one that gave the grant may be closed, or async."""
    client = Client.__new__(Client)
    client._connect(connection, None)
    with client:
        return client.get(grant_id, context=context)


def _blocking(operation: Callable[Concatenate[Session, P], Steps[T]]) -> Callable[Concatenate[Client, P], T]:
    @wraps(operation)
    def method(self: Client, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._run(operation(self._session, *args, **kwargs))

    return method


def _awaitable(
    operation: Callable[Concatenate[Session, P], Steps[T]],
) -> Callable[Concatenate[AsyncClient, P], Coroutine[Any, Any, T]]:
    @wraps(operation)
    async def method(self: AsyncClient, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._run(operation(self._session, *args, **kwargs))

    return method


class Client(_Base):
    """Talks to a sidecar. Safe to share between threads."""

    _api = grpc

    request = _blocking(calls.request)
    get = _blocking(calls.get)
    wait = _blocking(calls.wait)
    list = _blocking(calls.list_grants)
    approve = _blocking(calls.approve)
    approve_action = _blocking(calls.approve_action)
    reject = _blocking(calls.reject)
    request_changes = _blocking(calls.request_changes)
    revoke = _blocking(calls.revoke)
    revoke_all = _blocking(calls.revoke_all)
    resolve = _blocking(calls.resolve)
    consume = _blocking(calls.consume)
    report = _blocking(calls.report)
    suppress = _blocking(suppressions.suppress)
    unsuppress = _blocking(suppressions.unsuppress)
    call = _blocking(calls.call)

    def watch(
        self, *, states: Iterable[State | str] = (), tenant: str = "", actor: str = "", task: str = ""
    ) -> Iterator[Grant]:
        """Yields the live grants that match, then each as it changes, across restarts, until `close`."""
        with self._watch(states, tenant, actor, task) as watch:
            while grant := self._run(watch.next_grant()):
                yield grant

    def suppressions(self, address: str | None = None, *, tenant: str = "") -> Iterator[Suppression]:
        """Yields the whole suppression list, a page at a time, or the entries that cover `address`."""
        pages = suppressions.Pages(self._session, address, tenant)
        while not pages.ended:
            yield from self._run(pages.next())

    def close(self) -> None:
        if channel := self._detach():
            channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, steps: Steps[T]) -> T:
        try:
            step = next(steps)
            while True:
                try:
                    result = self._take(step)
                except grpc.RpcError as failure:
                    step = steps.throw(failure)
                else:
                    step = steps.send(result)
        except StopIteration as done:
            return cast(T, done.value)
        finally:
            steps.close()  # After an interruption, this cancels a stream that the steps have open.

    def _take(self, step: Step) -> object:
        match step:
            case Call() | Open():
                return self._start(step.request, step.timeout)
            case Receive(stream):
                return next(cast("Iterator[Message]", stream), None)
            case Sleep(seconds):
                time.sleep(seconds)
                return None


class AsyncClient(_Base):
    """`Client` for asyncio, with the same methods."""

    _api = grpc.aio

    request = _awaitable(calls.request)
    get = _awaitable(calls.get)
    wait = _awaitable(calls.wait)
    list = _awaitable(calls.list_grants)
    approve = _awaitable(calls.approve)
    approve_action = _awaitable(calls.approve_action)
    reject = _awaitable(calls.reject)
    request_changes = _awaitable(calls.request_changes)
    revoke = _awaitable(calls.revoke)
    revoke_all = _awaitable(calls.revoke_all)
    resolve = _awaitable(calls.resolve)
    consume = _awaitable(calls.consume)
    report = _awaitable(calls.report)
    suppress = _awaitable(suppressions.suppress)
    unsuppress = _awaitable(suppressions.unsuppress)
    call = _awaitable(calls.call)

    async def watch(
        self, *, states: Iterable[State | str] = (), tenant: str = "", actor: str = "", task: str = ""
    ) -> AsyncIterator[Grant]:
        """Yields the live grants that match, then each as it changes, across restarts, until `close`."""
        with self._watch(states, tenant, actor, task) as watch:
            try:
                while grant := await self._run(watch.next_grant()):
                    yield grant
            except asyncio.CancelledError:
                # grpc.aio raises this when its channel is closed too, although nobody cancelled the task.
                reader = asyncio.current_task()
                if not watch.closed() or (reader and reader.cancelling()):
                    raise

    async def suppressions(self, address: str | None = None, *, tenant: str = "") -> AsyncIterator[Suppression]:
        """Yields the whole suppression list, a page at a time, or the entries that cover `address`."""
        pages = suppressions.Pages(self._session, address, tenant)
        while not pages.ended:
            for entry in await self._run(pages.next()):
                yield entry

    async def close(self) -> None:
        if channel := self._detach():
            await channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _run(self, steps: Steps[T]) -> T:
        try:
            step = next(steps)
            while True:
                try:
                    result = await self._take(step)
                except grpc.RpcError as failure:
                    step = steps.throw(failure)
                else:
                    step = steps.send(result)
        except StopIteration as done:
            return cast(T, done.value)
        finally:
            steps.close()  # After an interruption, this cancels a stream that the steps have open.

    async def _take(self, step: Step) -> object:
        match step:
            case Call(request, timeout):
                return await self._start(request, timeout)
            case Open(request, timeout):
                return self._start(request, timeout)
            case Receive(stream):
                return await anext(aiter(cast("AsyncIterable[Message]", stream)), None)
            case Sleep(seconds):
                await asyncio.sleep(seconds)
                return None
