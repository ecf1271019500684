"""Keeps in the store what its clock has been seen to do, so that a sidecar that starts later knows of it too."""

import orjson

from sendlatch_sidecar.core.spans import FOREVER
from sendlatch_sidecar.runtime.clock import History
from sendlatch_sidecar.runtime.engine import Engine
from sendlatch_sidecar.runtime.shared import SharedState

_NAME = "clock"


class ClockMemory:
    def __init__(self, engine: Engine, shared: SharedState) -> None:
        self._engine, self._shared, self._watch = engine, shared, engine.committer.clock
        self._saved: object = ()

    async def load(self) -> None:
        """Call it before anything reads the clock."""
        if stored := await self._shared.get(_NAME):
            history = History(**orjson.loads(stored))
            await self._engine.work(lambda: self._watch.resume(history, self._engine.store.now()))
            self._saved = tuple(map(tuple, history.steps))

    async def save(self) -> None:
        history = self._watch.history()
        if history.steps != self._saved:
            await self._shared.put(_NAME, orjson.dumps(history._asdict()).decode(), FOREVER)
            self._saved = history.steps
