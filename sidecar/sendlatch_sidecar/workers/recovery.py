"""Makes a restored store safe to use: nothing that was live in it is trusted to be unsent."""

from collections.abc import Sequence

from sendlatch.errors import NotFound, SendlatchError
from sendlatch_sidecar.core.commands import Command, MarkRestored, Recover
from sendlatch_sidecar.core.principal import SYSTEM
from sendlatch_sidecar.core.spans import FOREVER
from sendlatch_sidecar.core.states import LIVE
from sendlatch_sidecar.identity import sessions
from sendlatch_sidecar.runtime.engine import Engine
from sendlatch_sidecar.runtime.shared import SharedState
from sendlatch_sidecar.store.interface import RESTORED, Query
from sendlatch_sidecar.store.paging import Pages


async def recover(engine: Engine, shared: SharedState) -> int:
    """Returns how many grants it marked. The store's mark goes last, so a crash midway means doing it again."""

    async def commit(commands: Sequence[Command[object]]) -> int:
        answers = [answer for answer in await engine.committer.submit(commands) if not isinstance(answer, NotFound)]
        for answer in answers:
            if isinstance(answer, SendlatchError):
                raise answer
        return len(answers)

    await shared.put(RESTORED, "recovering", FOREVER)
    count = 0
    for tenant in await engine.work(engine.store.heads):
        await commit([MarkRestored(SYSTEM, tenant, "")])
        pages = Pages(engine.store, Query(tenant, states=LIVE), 500)
        while rows := await engine.work(pages.next):
            count += await commit([Recover(SYSTEM, tenant, row.id) for row in rows])
    await sessions.end_all(shared)  # A link may have been used since, or a session ended.
    await shared.take(RESTORED)
    return count
