"""The sidecar's mailers: one for each mailbox, each an ordinary adapter that holds that mailbox's credentials."""

from sendlatch_sidecar.workers.mailer.guarded import GuardedTransport
from sendlatch_sidecar.workers.mailer.tenant import TenantMailers

__all__ = ["GuardedTransport", "TenantMailers"]
