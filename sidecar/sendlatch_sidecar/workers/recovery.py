"""Makes a restored store safe to use: nothing that was live in it is trusted to be unsent."""

from collections.abc import Collection, Sequence

from sendlatch.errors import NotFound, SendlatchError
from sendlatch_sidecar.core.commands import Command, EndRecovery, MarkRestored, Recover
from sendlatch_sidecar.core.principal import SYSTEM
from sendlatch_sidecar.core.spans import FOREVER
from sendlatch_sidecar.core.states import LIVE
from sendlatch_sidecar.core.terms import Times
from sendlatch_sidecar.identity import sessions
from sendlatch_sidecar.logs import log
from sendlatch_sidecar.runtime.engine import Engine
from sendlatch_sidecar.runtime.shared import SharedState
from sendlatch_sidecar.store.interface import RESTORED, Query
from sendlatch_sidecar.store.paging import Pages
from sendlatch_sidecar.workers import roster

# Kept for as long as requests may be repeated, for the sidecars of tenants that the restored copy does not know.
_RECENTLY_RESTORED = "recently-restored"


async def recover_if_restored(engine: Engine, shared: SharedState, times: Times, tenants: Collection[str]) -> None:
    """Call it before serving these tenants."""
    if await shared.get(RESTORED):
        log.warning("restored store recovered", grants=await recover(engine, shared, times, tenants))
    elif await shared.get(_RECENTLY_RESTORED):
        unknown = set(tenants) - (await engine.work(engine.store.heads)).keys()
        await _commit(engine, [MarkRestored(SYSTEM, tenant, "") for tenant in unknown])


async def recover(engine: Engine, shared: SharedState, times: Times, tenants: Collection[str]) -> int:
    """Returns how many grants it marked. The store's mark goes last, so a crash midway means doing it again."""
    await shared.put(RESTORED, "recovering", FOREVER)
    count = 0
    for tenant in sorted({*tenants, *await engine.work(engine.store.heads)}):
        await _commit(engine, [MarkRestored(SYSTEM, tenant, "")])
        pages = Pages(engine.store, Query(tenant, states=LIVE), 500)
        while rows := await engine.work(pages.next):
            count += len(await _commit(engine, [Recover(SYSTEM, tenant, row.id) for row in rows]))
    await sessions.end_all(shared)  # A link may have been used since, or a session ended.
    await shared.take(roster.NAME)
    await shared.put(_RECENTLY_RESTORED, "yes", times.after_restore)
    await shared.take(RESTORED)
    return count


async def end_recovery(engine: Engine, shared: SharedState) -> bool:
    """Takes new requests as new again. Returns whether any tenant was still expecting repeats."""
    await shared.take(_RECENTLY_RESTORED)
    return any(
        await _commit(engine, [EndRecovery(SYSTEM, tenant, "") for tenant in await engine.work(engine.store.heads)])
    )


async def _commit(engine: Engine, commands: Sequence[Command[object]]) -> list[object]:
    answers = [answer for answer in await engine.committer.submit(commands) if not isinstance(answer, NotFound)]
    for answer in answers:
        if isinstance(answer, SendlatchError):
            raise answer
    return answers
