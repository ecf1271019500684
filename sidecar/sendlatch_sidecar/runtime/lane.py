"""A thread that makes calls in order for the event loop. An executor does more for each, and is waited for at exit."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


class Lane:
    """Use it on the event loop. Its thread starts with the first call."""

    def __init__(self, name: str, on_free: Callable[["Lane"], None] = lambda _: None) -> None:
        """`on_free` is called after each call, even one whose caller has stopped waiting."""
        self._loop, self._on_free = asyncio.get_running_loop(), on_free
        self._calls: SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name=name, daemon=True)

    def call(self, function: Callable[[], T], answer: "asyncio.Future[T]") -> "asyncio.Future[T]":
        """Gives `answer` the result, unless it has one by then."""
        if self._thread.ident is None:
            self._thread.start()
        self._calls.put((function, answer))
        return answer

    def end(self) -> None:
        self._calls.put(None)

    def _serve(self) -> None:
        while call := self._calls.get():
            self._run(*call)
            del call  # It may hold a large email.

    def _run(self, function: Callable[[], object], answer: "asyncio.Future[Any]") -> None:
        with suppress(RuntimeError):  # A call that would not return outlives the loop.
            try:
                result = function()
            except BaseException as error:
                self._loop.call_soon_threadsafe(self._settle, answer, answer.set_exception, error)
            else:
                self._loop.call_soon_threadsafe(self._settle, answer, answer.set_result, result)

    def _settle(self, answer: "asyncio.Future[Any]", give: Callable[[Any], None], outcome: object) -> None:
        self._on_free(self)
        if not answer.done():
            give(outcome)
