"""Follows the Watch RPC across broken connections, for `watch` and `wait` in both clients."""

import time
from collections import deque
from collections.abc import Callable
from typing import Self, cast

import grpc

from sendlatch._wire.steps import TRANSIENT, Open, Receive, Session, Sleep, Steps, Stream
from sendlatch.errors import Unauthenticated
from sendlatch.grant import Grant
from sendlatch.v1 import grant_pb2
from sendlatch.v1.gate_pb2 import WatchRequest, WatchResponse

_RECONNECT_DELAY = 0.1


class Watch:
    """The grants that a request matches, one at a time. Leaving its `with` block cancels the call."""

    def __init__(
        self,
        session: Session,
        request: WatchRequest,
        *,
        deadline: float | None = None,
        closed: Callable[[], bool] = lambda: False,
    ) -> None:
        """It ends at `deadline`, a time on the monotonic clock, or once `closed` returns true."""
        self._session, self._request, self._deadline = session, request, deadline
        self.closed = closed
        self._stream: Stream | None = None
        self._accepted = False
        self._received: deque[grant_pb2.Grant] = deque()

    def next_grant(self) -> Steps[Grant | None]:
        """Waits for a grant. None means that the watch has ended."""
        while not self._received:
            time_left = None if self._deadline is None else self._deadline - time.monotonic()
            if self.closed() or (time_left is not None and time_left <= 0):
                return None
            if self._stream is None:
                self._stream = cast(Stream, (yield Open(self._request, time_left)))
            else:
                yield from self._receive(self._stream)
        return self._session.grant(self._received.popleft())

    def _receive(self, stream: Stream) -> Steps[None]:
        delay = _RECONNECT_DELAY
        try:
            response = yield Receive(stream)
        except grpc.RpcError as failure:
            error = self._session.explain(failure)
            # A token that was removed during the watch may have a successor in its file.
            if not isinstance(error, TRANSIENT) and not (self._accepted and isinstance(error, Unauthenticated)):
                raise error from None
            if failure.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
                delay = 0
        else:
            if isinstance(response, WatchResponse):
                self._accepted = True
                self._received.extend(response.grants)
                # A watch of one grant starts afresh after a break, because only its present state matters.
                if not self._request.grant_id:
                    self._request.cursor = response.cursor
                return
        self._cancel()
        yield Sleep(delay)

    def _cancel(self) -> None:
        if self._stream is not None:
            self._stream.cancel()
        self._stream, self._accepted = None, False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cancel()
