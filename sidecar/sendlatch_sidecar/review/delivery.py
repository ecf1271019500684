"""What stands between an approval and the mail server, and what can be done about a failure."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from sendlatch.v1.grant_pb2 import Grant
from sendlatch_sidecar.core import states


class Pause(Protocol):
    """As text, it says what has paused, why, and what to do."""

    @property
    def tenant(self) -> str: ...

    @property
    def mailbox(self) -> str: ...


class Mailers(NamedTuple):
    pauses: Sequence[Pause]
    has_mailer: Callable[[Grant], bool]

    def hold(self, grant: Grant) -> str | None:
        """Why the mailer is not sending this email, or would not if it were approved now."""
        if not grant.send or grant.state not in (states.PENDING, states.APPROVED):
            return None
        for pause in self.pauses:
            if pause.tenant == grant.tenant and grant.mailbox in ("", pause.mailbox):
                return str(pause)
        if not self.has_mailer(grant):
            return "No mailer runs here for its sender, so it goes only if another sidecar has one."
        return None


def certainly_failed(grant: Grant) -> bool:
    """Whether to offer a retry. The gate may still refuse it."""
    return grant.state == states.FAILED and not (grant.possibly_sent or grant.revoked or grant.purged)
