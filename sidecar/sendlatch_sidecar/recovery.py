"""Makes a restored store safe to use: nothing that was live in it is trusted to be unsent."""

from dataclasses import replace

from sendlatch.errors import NotFound, SendlatchError
from sendlatch_sidecar import logins
from sendlatch_sidecar.committer import commit
from sendlatch_sidecar.config import Config
from sendlatch_sidecar.core.commands import Command, Recover, Settled
from sendlatch_sidecar.core.principal import SYSTEM
from sendlatch_sidecar.core.states import FOREVER, LIVE
from sendlatch_sidecar.store.interface import RESTORED, Query, Store


def recover(store: Store, config: Config) -> int:
    """Returns how many grants it marked. The note goes last, so a crash midway means doing it again."""

    def run(commands: list[Command]) -> int:
        answers, _ = commit(store, commands, config.times, config.limits)
        for answer in answers:
            if isinstance(answer, SendlatchError) and not isinstance(answer, NotFound):
                raise answer
        return sum(isinstance(answer, Settled) for answer in answers)

    store.put_note(RESTORED, "recovering", FOREVER)
    count = 0
    for tenant in store.heads():
        run([Recover(SYSTEM, tenant, "")])
        query = Query(tenant, states=LIVE)
        while rows := store.find(query, 500):
            count += run([Recover(SYSTEM, tenant, row.id) for row in rows])
            query = replace(query, before=rows[-1].id)
    store.drop_notes(logins.PREFIX)  # A link may have been used since, or a session ended.
    store.take_note(RESTORED)
    return count
