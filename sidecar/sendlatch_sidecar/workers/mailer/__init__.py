"""The sidecar's mailer: the ordinary adapter and client, run with a tenant's mail credentials."""

import asyncio

from sendlatch import Client
from sendlatch_sidecar.config.mail import Mail, Mailboxes
from sendlatch_sidecar.core.principal import Principal, Role
from sendlatch_sidecar.core.spans import SECOND
from sendlatch_sidecar.core.terms import Times
from sendlatch_sidecar.gate.inbox import record_pause
from sendlatch_sidecar.identity.directory import Directory
from sendlatch_sidecar.runtime.shared import SharedState
from sendlatch_sidecar.workers.mailer.guarded import Guarded
from sendlatch_sidecar.workers.mailer.mailer import Mailer

__all__ = ["Guarded", "Mailer", "mailer_for"]


def mailer_for(
    tenant: str, mail: Mail, mailboxes: Mailboxes, times: Times, target: str, directory: Directory, shared: SharedState
) -> Mailer:
    """A tenant's mailer, with a token of its own for the sidecar at `target`. Call it on the event loop."""
    loop = asyncio.get_running_loop()

    def on_pause(why: str | None) -> None:
        # Not waited for: health says so if the store is failing, and the mailer has no use for that news.
        asyncio.run_coroutine_threadsafe(record_pause(shared, tenant, why), loop)

    token = directory.issue(Principal("sendlatch:mailer", (tenant,), frozenset([Role.ADAPTER]), ("*",), mailer=True))
    lease = times.lease / SECOND
    # It keeps trying to report for as long as the report is of use.
    return Mailer(tenant, mail, mailboxes, Client(target, token, timeout=lease + 60), lease, on_pause)
