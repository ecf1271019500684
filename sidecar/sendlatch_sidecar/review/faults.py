"""What can be wrong with a sidecar, as its health check, metrics and page name it. Its log has the details."""

from enum import StrEnum


class Fault(StrEnum):
    STORE = "store"
    CONFIGURATION = "configuration"
    POLICY = "policy"
    QUORUM = "quorum"
    FLEET = "fleet"
    MAILBOX = "mailbox"
    PAUSE = "pause"
    NOTIFICATION = "notification"
    WORKER = "worker"

    @property
    def check(self) -> str:
        """Its service name in gRPC's standard health check."""
        return f"sendlatch.{self}"

    @property
    def words(self) -> str:
        return _WORDS[self]


_WORDS = {
    Fault.STORE: "The store is failing, so nothing can be decided or sent.",
    Fault.CONFIGURATION: (
        "The configuration file cannot be loaded. A token has no right that its own entry does not give it, "
        "and none while that entry is broken."
    ),
    Fault.POLICY: "The policy file cannot be loaded. The last good one holds, but no rule allows an email unreviewed.",
    Fault.QUORUM: (
        "A rule asks for several approvals, and a reviewer with a token or in Slack is tied to no sign-on subject. "
        "An approval that could be one person's second is refused, and so is new access that adds to the doubt."
    ),
    Fault.FLEET: "Sidecars on this store have different policies for one tenant. The strictest of them holds.",
    Fault.MAILBOX: "Approved emails are held, because no mailbox in the configuration sends for their sender.",
    Fault.PAUSE: "A mailbox has paused, so its approved emails wait. The review page or `sendlatch show` says why.",
    Fault.NOTIFICATION: "Slack or a webhook keeps failing, so news of emails may be late. This holds up no mail.",
    Fault.WORKER: "Background work, such as sending mail, is stuck or keeps failing.",
}
