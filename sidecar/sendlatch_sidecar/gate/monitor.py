"""How the gate is doing, for health checks and metrics. None of it needs a credential, or holds an email's words."""

import time
from collections.abc import Callable
from typing import NamedTuple

from sendlatch_sidecar.core import states
from sendlatch_sidecar.core.spans import SECOND
from sendlatch_sidecar.review.faults import Fault
from sendlatch_sidecar.runtime.engine import Engine
from sendlatch_sidecar.runtime.records import record_in
from sendlatch_sidecar.runtime.transaction import Events as Events
from sendlatch_sidecar.store.interface import Query


class Backlog(NamedTuple):
    #: How many grants are in each live state, by the state's name.
    counts: dict[str, int]
    oldest_pending_seconds: float


class Monitor:
    """Listeners are called on the event loop."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._on_call: list[Callable[[str, str, float], None]] = []

    @property
    def store_works(self) -> bool:
        return self._engine.health.store_works

    @property
    def faults(self) -> list[Fault]:
        return self._engine.health.faults

    def on_health(self, listener: Callable[[], None]) -> None:
        self._engine.health.listeners.append(listener)

    def on_events(self, listener: Callable[[Events], None]) -> None:
        """The listener gets the audit events that this sidecar has committed."""
        self._engine.on_events.append(listener)

    def on_call(self, listener: Callable[[str, str, float], None]) -> None:
        """The listener gets each call's method, result and seconds."""
        self._on_call.append(listener)

    def called(self, method: str, result: str, started: float) -> None:
        for listener in self._on_call:
            listener(method, result, time.perf_counter() - started)

    def backlogs(self) -> dict[str, Backlog]:
        """By tenant. It blocks to read the store."""
        store, found = self._engine.store, {}
        for tenant in store.heads():
            counts = {states.NAMES[state]: store.count(Query(tenant, states=[state])) for state in states.LIVE}
            oldest = store.oldest(Query(tenant, states=[states.PENDING]))
            age = 0
            if oldest:
                age = store.now() - (record.created_at if (record := record_in(oldest)) else oldest.changed_at)
            found[tenant] = Backlog(counts, age / SECOND)
        return found
