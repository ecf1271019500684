"""Puts the parts together, runs them, and takes them down in the order that loses nothing."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Awaitable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple

from sendlatch.errors import SendlatchError
from sendlatch_sidecar.audit.signer import Signer
from sendlatch_sidecar.config.reloading import Reloading
from sendlatch_sidecar.config.schema import Config
from sendlatch_sidecar.frontends.rpc.server import RpcServer
from sendlatch_sidecar.gate import Gate
from sendlatch_sidecar.gate.authority import Authority
from sendlatch_sidecar.identity.directory import Directory
from sendlatch_sidecar.policy import Policy
from sendlatch_sidecar.review.faults import Fault
from sendlatch_sidecar.runtime.engine import Engine
from sendlatch_sidecar.runtime.shared import SharedState
from sendlatch_sidecar.store.interface import Store, word_index
from sendlatch_sidecar.workers.indexer import Indexer
from sendlatch_sidecar.workers.maintenance import Maintenance
from sendlatch_sidecar.workers.reassessment import Reassessment
from sendlatch_sidecar.workers.recovery import Recovery
from sendlatch_sidecar.workers.roster import Roster
from sendlatch_sidecar.workers.schedule import every

if TYPE_CHECKING:
    from sendlatch_sidecar.workers.mailer import Mailer
    from sendlatch_sidecar.workers.notify import Notifier

# Together within the 30 seconds that Kubernetes gives a pod.
_MAILER_GRACE = 18
_CALL_GRACE = 5


class Serving(NamedTuple):
    target: str
    #: Where reviewers reach the page. Empty if that is not known.
    public_url: str


@asynccontextmanager
async def running(followed: Reloading[Config], policy: Reloading[Policy], store: Store) -> AsyncIterator[Serving]:
    """Serves while the block runs. Optional parts are imported only if they are configured."""
    config = followed.current
    async with AsyncExitStack() as stack:  # Its callbacks run last to first.
        engine = Engine(store, config.times, config.limits)
        stack.push_async_callback(engine.stop)
        directory, shared, signer = Directory(followed), SharedState(engine), Signer(store, config.audit)
        authority = Authority(policy, directory, engine.committer.clock.estimate)
        roster = Roster(authority, engine, shared)
        recovery = Recovery(engine, config, directory.tenants)
        await recovery.start()

        server = RpcServer(config)
        stack.push_async_callback(server.stop, 0)
        target = server.listen(config.listen, int(config.socket_mode, 8))
        page, public_url = None, config.public_url
        if config.web != "off":
            from sendlatch_sidecar.frontends.web.server import WebServer

            page = WebServer(config.web)
            stack.push_async_callback(page.stop)
            public_url = public_url or page.url

        gate = Gate(config, authority, engine, shared, signer, public_url)
        maintenance = Maintenance(config, engine, shared, signer)
        mailers = _mailers(config, directory, shared, server, stack)
        notifiers = await _notifiers(config, engine, shared, public_url)
        if config.metrics != "off":
            from sendlatch_sidecar.frontends.metrics import Metrics

            metrics = Metrics(
                config.metrics,
                gate.monitor,
                mailers_paused=lambda: {mailer.tenant: mailer.paused for mailer in mailers},
                checkpoints_failing=lambda: dict.fromkeys(maintenance.broken_chains.copy(), True),
            )
            stack.callback(metrics.stop)

        async def refresh() -> None:
            followed.refresh()
            policy.refresh()
            engine.health.report(Fault.CONFIGURATION, followed.problem is not None)
            engine.health.report(Fault.POLICY, policy.problem is not None)

        await roster.join(target)
        if page:
            page.start(gate)
        await server.start(gate)
        for mailer in mailers:
            mailer.start()
        jobs = [
            *maintenance.jobs(),
            every(0.25, refresh),
            every(0.25, recovery.run),
            every(0.01, roster.run),
            every(0.25, Reassessment(authority, engine).run),
            *(every(1, notifier.run) for notifier in notifiers),
        ]
        if index := word_index(store):
            jobs.append(every(1, Indexer(index, engine, shared).run))
        tasks = [asyncio.ensure_future(job) for job in jobs]
        try:
            yield Serving(target, public_url)
        finally:
            await server.drain()
            await asyncio.gather(*(asyncio.to_thread(mailer.stop, _MAILER_GRACE) for mailer in mailers))
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            await engine.feed.stop()
            await server.stop(_CALL_GRACE)
            last: list[Awaitable[None]] = [notifier.release() for notifier in notifiers]
            last.append(recovery.save())
            if engine.health.store_works:
                last.append(roster.leave())
                if config.audit.key:
                    last.append(maintenance.checkpoint())
            for step in last:
                with suppress(SendlatchError):
                    await step


@asynccontextmanager
async def operating(config: Config, store: Store) -> AsyncIterator[Recovery]:
    """For a command that works on the store without serving it."""
    engine = Engine(store, config.times, config.limits)
    engine.on_events.clear()  # The command's own output says what happened.
    try:
        tenants = {*config.tenants, *(tenant for one in config.principals for tenant in one.tenants)}
        yield Recovery(engine, config, lambda: tenants)
    finally:
        await engine.stop()


def _mailers(
    config: Config, directory: Directory, shared: SharedState, server: RpcServer, stack: AsyncExitStack
) -> list["Mailer"]:
    mail = {name: tenant.mail for name, tenant in config.tenants.items() if tenant.mail and tenant.mail.url}
    if not mail:
        return []
    from sendlatch_sidecar.workers.mailer import mailer_for

    # A socket of its own, so that it needs no certificate and cannot be led to another program's.
    folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="sendlatch-"))
    target = server.listen(f"unix:{folder}/mailer", 0o600)
    return [mailer_for(name, one, config.times, target, directory, shared) for name, one in mail.items()]


async def _notifiers(config: Config, engine: Engine, shared: SharedState, public_url: str) -> list["Notifier"]:
    notifiers = []
    for name, tenant in config.tenants.items():
        for endpoint in tenant.notify:
            from sendlatch_sidecar.workers.notify import Notifier

            notifiers.append(Notifier(name, endpoint, public_url, engine, shared))
            await notifiers[-1].begin()
    return notifiers
