"""The grants that a mailer is to send, by when to try them."""

import heapq
import threading
import time


class Schedule:
    def __init__(self) -> None:
        self._due: dict[str, tuple[float, str, str]] = {}
        self._heap: list[tuple[float, str, str]] = []
        self._changed = threading.Condition()
        self.closed = threading.Event()

    def put(self, grant_id: str, fingerprint: str, when: float) -> None:
        with self._changed:
            self._due[grant_id] = entry = (when, grant_id, fingerprint)
            heapq.heappush(self._heap, entry)
            self._changed.notify()

    def drop(self, grant_id: str) -> None:
        with self._changed:
            self._due.pop(grant_id, None)

    def take(self, timeout: float) -> tuple[str, str] | None:
        give_up = time.time() + timeout
        with self._changed:
            while not self.closed.is_set() and (now := time.time()) < give_up:
                if self._heap and self._heap[0][0] <= now:
                    entry = heapq.heappop(self._heap)
                    if self._due.get(entry[1]) is entry:
                        return self._due.pop(entry[1])[1:]
                else:
                    self._changed.wait(min(give_up, self._heap[0][0] if self._heap else give_up) - now)
        return None

    def close(self) -> None:
        with self._changed:
            self.closed.set()
            self._changed.notify()
