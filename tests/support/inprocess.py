"""The sidecar's parts on the test's own event loop, over a real store that records its transactions."""

import asyncio
import threading
from contextlib import asynccontextmanager, closing
from functools import wraps
from pathlib import Path
from types import SimpleNamespace

from sendlatch_sidecar.audit.signer import Signer
from sendlatch_sidecar.cli.setup import initialise
from sendlatch_sidecar.config import loading
from sendlatch_sidecar.frontends.smtp.server import SmtpServer
from sendlatch_sidecar.gate import Gate
from sendlatch_sidecar.gate.authority import Authority
from sendlatch_sidecar.identity.credentials import Token
from sendlatch_sidecar.identity.directory import Directory
from sendlatch_sidecar.policy import Policy
from sendlatch_sidecar.runtime.engine import Engine
from sendlatch_sidecar.runtime.shared import SharedState
from sendlatch_sidecar.store import open_store


def asynchronous(test):
    @wraps(test)
    def run(**fixtures):
        asyncio.run(asyncio.wait_for(test(**fixtures), 60))

    return run


def record_transactions(store):
    """A list that gets the thread of each transaction, including those that the store's own methods begin."""
    threads, begin = [], store.transaction

    def transaction(tenants):
        threads.append(threading.current_thread())
        return begin(tenants)

    store.transaction = transaction
    return threads


@asynccontextmanager
async def bare_gate(folder, wrap=lambda store: store, extra=""):
    """A gate with no front end and no background work, so that all that the store sees is the test's doing."""
    made = initialise(folder)
    path = Path(made["config"])
    await asyncio.to_thread(lambda: path.write_text(f"{path.read_text()}\n{extra}\n"))
    followed = loading.follow(path)
    config = followed.current
    with closing(open_store(config.store)) as real:
        transactions, store = record_transactions(real), wrap(real)
        engine = Engine(store, config.times, config.limits)
        authority = Authority(config, Policy.follow(config.policy), Directory(followed), store.now)
        parts = (authority, engine, SharedState(engine), Signer(store, config.audit))
        try:
            yield SimpleNamespace(
                gate=Gate(config, *parts, "https://review.example"),
                engine=engine,
                transactions=transactions,
                config=path,
                first_config=await asyncio.to_thread(path.read_text),
                reload=followed.refresh,
                **{role: Token(secret) for role, secret in made["tokens"].items()},
            )
        finally:
            await engine.stop()


@asynccontextmanager
async def listener(folder, extra=""):
    """The port of an SMTP listener on a bare gate, and the agent's token. Nothing is delivered."""
    async with bare_gate(folder, extra=f'[tenants.default.mail]\nsenders = ["*"]\n{extra}') as bare:
        server = SmtpServer(loading.load(bare.config, smtp="127.0.0.1:0"))
        await server.start(bare.gate)
        try:
            yield int(server.address.rpartition(":")[2]), bare.agent.secret
        finally:
            await server.stop(0)
