"""Puts the parts together, runs them, and takes them down in the order that loses nothing."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from sendlatch.errors import missing_extra
from sendlatch_sidecar.audit.signer import Signer
from sendlatch_sidecar.config import doubts
from sendlatch_sidecar.config.reloading import Reloading
from sendlatch_sidecar.config.schema import Config
from sendlatch_sidecar.frontends.rpc.server import RpcServer
from sendlatch_sidecar.gate import Gate
from sendlatch_sidecar.gate.authority import Authority
from sendlatch_sidecar.gate.pauses import Pauses
from sendlatch_sidecar.identity.directory import Directory
from sendlatch_sidecar.identity.double_votes import refuse_double_votes
from sendlatch_sidecar.identity.sign_on import client_secret
from sendlatch_sidecar.logs import failure_of, log
from sendlatch_sidecar.policy import Policy
from sendlatch_sidecar.review.faults import Fault
from sendlatch_sidecar.runtime.engine import Engine
from sendlatch_sidecar.runtime.lookout import Lookout
from sendlatch_sidecar.runtime.shared import SharedState
from sendlatch_sidecar.store.interface import Store, word_index
from sendlatch_sidecar.workers.clock_memory import ClockMemory
from sendlatch_sidecar.workers.indexer import Indexer
from sendlatch_sidecar.workers.maintenance import Maintenance
from sendlatch_sidecar.workers.reassessment import Reassessment
from sendlatch_sidecar.workers.recovery import Recovery
from sendlatch_sidecar.workers.retention import Retention
from sendlatch_sidecar.workers.roster import Roster

if TYPE_CHECKING:
    from sendlatch_sidecar.frontends.slack.serving import Slack
    from sendlatch_sidecar.frontends.smtp.server import SmtpServer
    from sendlatch_sidecar.frontends.web.server import WebServer
    from sendlatch_sidecar.workers.mailer import TenantMailers
    from sendlatch_sidecar.workers.notify import Notifier

# Together within the 30 seconds that Kubernetes gives a pod.
_MAILER_GRACE = 18
_CALL_GRACE = 5
# Early in the mailer's grace, so that an email which does go has time to get its answer.
_RECALL_AFTER = 5


class Serving(NamedTuple):
    target: str
    #: Where reviewers reach the page. Empty if that is not known.
    public_url: str
    #: Has the mailers start no other email, while everything else carries on.
    finish_mail: Callable[[], None]
    #: Where it takes SMTP. Empty if it does not.
    smtp: str


@asynccontextmanager
async def running(followed: Reloading[Config], policy: Reloading[Policy], store: Store) -> AsyncIterator[Serving]:
    """Serves while the block runs. Optional parts are imported only if they are configured."""
    config = followed.current
    refuse_double_votes(config.principals, config.sso, policy.current)
    if config.sso and config.web != "off":
        client_secret(config.sso)  # Better now than at the first sign-in.
    # What is pushed on the stack is undone last to first, however far the start has got.
    async with _engine(config, store) as (engine, shared), AsyncExitStack() as stack:
        directory, signer, supervisor = Directory(followed), Signer(store, config.audit), engine.supervisor
        authority = Authority(config, policy, directory, engine.committer.clock.estimate)
        directory.hold_to(policy, partial(engine.health.report, Fault.QUORUM))
        roster = Roster(authority, engine, shared)
        recovery = Recovery(engine, config, directory.tenants)
        await recovery.start()

        server = RpcServer(config)
        stack.push_async_callback(server.stop, 0)
        target = server.listen(config.listen, int(config.socket_mode, 8))
        page, smtp = _page(config, stack), _smtp(config, stack)
        public_url = config.public_url or (page.url if page else "")
        gate = Gate(config, authority, engine, shared, signer, public_url)
        maintenance, retention = Maintenance(config, engine, shared, signer), Retention(config, engine, shared)
        mailers = await _mailers(config, gate, directory, engine, shared)
        notifiers = await _notifiers(config, gate, engine, shared)
        slack = await _slack(config, gate)
        _metrics(config, gate, mailers, maintenance, stack)

        stack.push_async_callback(_if_store_works, engine, roster.leave)
        await roster.join(target)
        await server.start(gate)
        if config.audit.key:
            stack.push_async_callback(_if_store_works, engine, maintenance.checkpoint)
        stack.push_async_callback(_logging_failure, recovery.stop)
        stack.push_async_callback(_drain, server, smtp, mailers, engine)
        if smtp:
            await smtp.start(gate)

        poll = partial(supervisor.every, polls=True)
        poll(0.25, "configuration", partial(_reload, followed, Fault.CONFIGURATION, engine))
        poll(0.25, "policy", partial(_reload, policy, Fault.POLICY, engine))
        poll(1, "recovery", recovery.run)
        poll(0, "roster", roster.run)
        poll(0.25, "reassessment", Reassessment(authority, engine).run)
        busy = [engine.is_busy, followed.will_retry, policy.will_retry, roster.is_busy, retention.is_busy]
        if index := word_index(store):
            indexer = Indexer(index, engine, shared)
            poll(1, "indexer", indexer.run)
            busy.append(indexer.is_busy)
        files = [followed.path, policy.path, config.audit.checkpoints]
        supervisor.every(0.25, "lookout", Lookout(supervisor, store, files, busy).run, endless=True)
        if page:
            supervisor.every(0.25, "page", partial(page.serve, gate), endless=True)
        maintenance.start()
        retention.start()
        _warn_of_doubts(followed)
        followed.on_loaded.append(partial(_warn_of_doubts, followed))
        for notifier in notifiers:
            notifier.start()
        if slack:
            slack.start()
        for mailer in mailers:
            mailer.start()

        def finish_mail() -> None:
            for mailer in mailers:
                mailer.finish()

        yield Serving(target, public_url, finish_mail, smtp.address if smtp else "")


@asynccontextmanager
async def operating(config: Config, store: Store, provisional: bool = False) -> AsyncIterator[tuple[Engine, Recovery]]:
    """For a command that works on the store without serving it."""
    async with _engine(config, store) as (engine, _):
        engine.on_events.clear()  # The command's own output says what happened.
        yield engine, (recovery := Recovery(engine, config, partial(tenants_of, config), provisional))
        await recovery.stop()


def tenants_of(config: Config) -> set[str]:
    return {*config.tenants, *(tenant for one in config.principals for tenant in one.tenants)}


@asynccontextmanager
async def _engine(config: Config, store: Store) -> AsyncIterator[tuple[Engine, SharedState]]:
    engine = Engine(store, config.times, config.limits)
    shared = SharedState(engine)
    clock = ClockMemory(engine, shared)
    try:
        await clock.load()
        engine.supervisor.every(0.5, "clock", clock.save, polls=True)
        yield engine, shared
    finally:
        await _if_store_works(engine, clock.save)
        await _if_store_works(engine, shared.unlock_all)
        await engine.stop()


async def _drain(server: RpcServer, smtp: "SmtpServer | None", mailers: list["TenantMailers"], engine: Engine) -> None:
    """The mailers go first, since they need the engine to report to."""
    await server.drain()
    stopping = [mailer.stop(_RECALL_AFTER, _MAILER_GRACE) for mailer in mailers]
    await asyncio.gather(*stopping, *([smtp.stop(_CALL_GRACE)] if smtp else []))
    await engine.supervisor.stop_tasks()
    await engine.feed.stop()
    await server.stop(_CALL_GRACE)


async def _if_store_works(engine: Engine, step: Callable[[], Awaitable[None]]) -> None:
    """For a last use of the store. A stop must not wait for one that is failing."""
    if engine.health.store_works:
        await _logging_failure(step)


async def _logging_failure(step: Callable[[], Awaitable[None]]) -> None:
    try:
        await step()
    except Exception as error:
        log.error("not done before stopping", step=step.__name__, problem=str(failure_of(error)))


def _warn_of_doubts(followed: Reloading[Config]) -> None:
    for key, problem in doubts.about(followed.current):
        log.warning("check the configuration", key=key, problem=problem)


async def _reload(file: Reloading[Any], fault: Fault, engine: Engine) -> None:
    file.refresh()
    engine.health.report(fault, file.problem is not None)


def _page(config: Config, stack: AsyncExitStack) -> "WebServer | None":
    if config.web == "off":
        return None
    from sendlatch_sidecar.frontends.web.server import WebServer

    return stack.enter_context(closing(WebServer(config.web)))


def _smtp(config: Config, stack: AsyncExitStack) -> "SmtpServer | None":
    if config.smtp == "off":
        return None
    from sendlatch_sidecar.frontends.smtp.server import SmtpServer

    server = SmtpServer(config)
    stack.push_async_callback(server.stop, 0)
    return server


def _metrics(
    config: Config, gate: Gate, mailers: list["TenantMailers"], maintenance: Maintenance, stack: AsyncExitStack
) -> None:
    if config.metrics == "off":
        return
    from sendlatch_sidecar.frontends.metrics import Metrics

    metrics = Metrics(
        config.metrics,
        gate.monitor,
        mailers_paused=lambda: {mailer.name: mailer.paused for mailer in mailers},
        checkpoints_failing=lambda: dict.fromkeys(maintenance.broken_chains.copy(), True),
    )
    stack.callback(metrics.stop)


async def _mailers(
    config: Config, gate: Gate, directory: Directory, engine: Engine, shared: SharedState
) -> list["TenantMailers"]:
    mailers, pauses = [], Pauses(shared)
    for name in sorted(directory.tenants()):
        tenant = config.tenant(name)
        if all(mail.url for mail in tenant.mail):  # Or another sidecar sends, and may know a mailbox by another label.
            await pauses.keep_only(name, {mail.label for mail in tenant.mail})
        if any(mail.url for mail in tenant.mail):
            from sendlatch_sidecar.workers.mailer import TenantMailers

            mailers.append(TenantMailers(name, tenant, config.times, gate, directory, engine, pauses))
    return mailers


async def _notifiers(config: Config, gate: Gate, engine: Engine, shared: SharedState) -> list["Notifier"]:
    notifiers = []
    for name, tenant in config.tenants.items():
        for endpoint in tenant.notify:
            if endpoint.format != "slack-app":
                from sendlatch_sidecar.workers.notify import Notifier

                notifiers.append(Notifier(name, endpoint, gate, engine, shared))
    for notifier in notifiers:
        await notifier.begin()
    return notifiers


async def _slack(config: Config, gate: Gate) -> "Slack | None":
    if all(endpoint.format != "slack-app" for tenant in config.tenants.values() for endpoint in tenant.notify):
        return None
    try:
        from sendlatch_sidecar.frontends.slack.serving import Slack
    except ImportError as error:
        raise missing_extra("slack", error) from None
    await (slack := Slack(config, gate)).begin()
    return slack
