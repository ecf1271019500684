"""`Transport`: the interface of one way to send mail, such as SMTP or a provider's API."""

from abc import ABC, abstractmethod
from typing import NamedTuple, final

from sendlatch._wire import dispatchable
from sendlatch._wire.calls import Idempotency
from sendlatch._wire.dispatchable import DispatchableAction
from sendlatch.grant import Outcome


class Result(NamedTuple):
    outcome: Outcome
    #: What the mail server said, for the reviewer and the audit trail.
    detail: str = ""


LEASE_TOO_SHORT = Result(Outcome.NOT_SENT, "The lease was about to end, so the email was held back.")


class Transport(ABC):
    """Implement `deliver`, and `open` and `close` if there is a connection. One thread uses it at a time."""

    #: Set this only if repeating a request with the same `idempotency_key` cannot send a second email.
    idempotency: Idempotency | None = None

    def open(self) -> None:  # noqa: B027
        """Connects and logs in, or raises `MailUnavailable`. Called before each Consume, so reuse what you can."""

    @abstractmethod
    def deliver(self, email: DispatchableAction) -> Result:
        """Makes one try. Check `email.lease_is_short` just before the point of no return.

        Answer REFUSED, NOT_SENT or PAUSED only when it is certain that nobody got the email.
        """

    def close(self) -> None:  # noqa: B027
        """Drops the connection. `open` may be called again."""

    @final
    def send(self, email: DispatchableAction) -> Result:
        """Delivers a DispatchableAction, once. An exception in `deliver` counts as uncertain."""
        dispatchable.spend(email)
        if email.lease_is_short:
            return LEASE_TOO_SHORT
        try:
            return self.deliver(email)
        except Exception as error:
            # The exception's text could quote the email or a password.
            return Result(Outcome.UNCERTAIN, f"The transport raised {type(error).__name__}.")
