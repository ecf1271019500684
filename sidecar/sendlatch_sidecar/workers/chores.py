"""Commands that a worker gives for many grants, where one that fails must not hold up the others."""

from collections.abc import Sequence

from sendlatch.errors import SendlatchError, Unavailable
from sendlatch_sidecar.core.commands import Command
from sendlatch_sidecar.logs import log
from sendlatch_sidecar.runtime.engine import Engine


async def failures_among(commands: Sequence[Command[object]], engine: Engine, message: str) -> set[str]:
    """Has the commands decided. Gives the ids of the grants whose command failed, each logged with `message`."""
    failed = set()
    for command, answer in zip(commands, await engine.submit(commands), strict=True):
        if isinstance(answer, Unavailable):
            raise answer
        if isinstance(answer, SendlatchError):
            log.error(message, tenant=command.tenant, grant=command.grant_id, problem=str(answer))
            failed.add(command.grant_id)
    return failed
