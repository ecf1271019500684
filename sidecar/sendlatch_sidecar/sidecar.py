"""Puts the parts together, runs them, and takes them down in the order that loses nothing."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Awaitable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

from sendlatch import Client
from sendlatch.errors import SendlatchError, Unavailable
from sendlatch_sidecar.audit.notary import Notary
from sendlatch_sidecar.audit_reader import AuditReader
from sendlatch_sidecar.core.terms import HOUR, SECOND
from sendlatch_sidecar.engine import Engine
from sendlatch_sidecar.gate import Gate
from sendlatch_sidecar.logins import Logins
from sendlatch_sidecar.logs import log
from sendlatch_sidecar.recovery import recover
from sendlatch_sidecar.rpc.handlers import Handlers, Observer
from sendlatch_sidecar.rpc.server import RpcServer
from sendlatch_sidecar.settings import Settings
from sendlatch_sidecar.store.interface import RESTORED, Store
from sendlatch_sidecar.upkeep import Leases, Upkeep, every

if TYPE_CHECKING:
    from sendlatch_sidecar.mailer import Mailer

# Together within the 30 seconds that Kubernetes gives a pod.
_MAILER_GRACE = 18
_CALL_GRACE = 5


@asynccontextmanager
async def running(settings: Settings, store: Store) -> AsyncIterator[str]:
    """Serves while the block runs, and gives the target. Optional parts are imported only if configured."""
    config = settings.config
    if store.note(RESTORED):
        log.warning("restored store recovered", grants=recover(store, config))

    async with AsyncExitStack() as stack:  # Its callbacks run last to first.
        engine = Engine(store, config)
        stack.push_async_callback(engine.stop)
        stack.push_async_callback(engine.feed.stop)
        gate, logins, leases = Gate(settings, engine), Logins(settings, engine), Leases(engine)
        notary = Notary(store, config.audit)
        audit, upkeep = AuditReader(store, gate.reader, notary), Upkeep(config, engine, notary, leases)
        mailers: list[Mailer] = []

        observe: Observer | None = None
        if config.metrics != "off":
            from sendlatch_sidecar.metrics import Metrics

            conditions = {
                ("sendlatch_mailer_paused", "1 while the mail account or server is failing."): lambda: {
                    mailer.tenant: mailer.paused for mailer in mailers
                },
                ("sendlatch_checkpoint_failing", "1 if the audit chain could not be signed."): lambda: dict.fromkeys(
                    set(upkeep.broken_chains), True
                ),
            }
            metrics = Metrics(config.metrics, engine, conditions)
            stack.callback(metrics.stop)
            observe = metrics.observe

        server = RpcServer(config, Handlers(gate, audit, logins, observe), engine.health)
        stack.push_async_callback(server.stop, 0)
        target = server.listen(config.listen, int(config.socket_mode, 8))
        mailers += _mailers(settings, engine, server, stack)

        if config.web != "off":
            from sendlatch_sidecar.web.server import serving

            await stack.enter_async_context(serving(gate, audit, logins))

        notifiers = []
        for name, tenant in config.tenants.items():
            for endpoint in tenant.notify:
                from sendlatch_sidecar.notify import Notifier

                notifiers.append(Notifier(name, endpoint, settings, engine, leases))
                await notifiers[-1].begin()

        async def refresh() -> None:
            settings.refresh()

        await server.start()
        for mailer in mailers:
            mailer.start()
        jobs = [*upkeep.jobs(), every(0.25, refresh), *(every(1, notifier.run) for notifier in notifiers)]
        tasks = [asyncio.ensure_future(job) for job in jobs]
        try:
            yield target
        finally:
            await server.drain()
            await asyncio.gather(*(asyncio.to_thread(mailer.stop, _MAILER_GRACE) for mailer in mailers))
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            await engine.feed.stop()
            await server.stop(_CALL_GRACE)
            last: list[Awaitable[None]] = [notifier.release() for notifier in notifiers]
            if config.audit.key and not engine.health.problem:
                last.append(upkeep.checkpoint())
            for step in last:
                with suppress(SendlatchError):
                    await step


def _mailers(settings: Settings, engine: Engine, server: RpcServer, stack: AsyncExitStack) -> list["Mailer"]:
    mail = {name: tenant.mail for name, tenant in settings.config.tenants.items() if tenant.mail and tenant.mail.url}
    if not mail:
        return []
    from sendlatch_sidecar.mailer import Mailer

    def note_pause(tenant: str, why: str) -> None:
        with suppress(Unavailable):
            engine.store.put_note(f"paused:{tenant}", why.replace("\0", ""), HOUR if why else 0)

    # A socket of its own, so that it needs no certificate and cannot be led to another program's.
    folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="sendlatch-"))
    target = server.listen(f"unix:{folder}/mailer", 0o600)
    # It keeps trying to report for as long as the report is of use.
    patience = settings.config.times.lease / SECOND + 60
    return [
        Mailer(
            name,
            one,
            Client(target, settings.mailer_token(name), timeout=patience),
            partial(note_pause, name),
        )
        for name, one in mail.items()
    ]
