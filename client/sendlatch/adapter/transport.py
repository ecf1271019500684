"""`Transport`: the interface of one way to send mail, such as SMTP or a provider's API."""

from abc import ABC, abstractmethod
from typing import NamedTuple, final

from sendlatch._message.addresses import recipients
from sendlatch._wire import dispatchable
from sendlatch._wire.calls import Idempotency
from sendlatch._wire.dispatchable import DispatchableAction, hand_over
from sendlatch.errors import Invalid, quoted
from sendlatch.grant import Outcome
from sendlatch.v1.action_pb2 import EmailAction

__all__ = ["HELD_BACK", "Result", "Transport", "hand_over"]


class Result(NamedTuple):
    outcome: Outcome
    #: What the mail server said, for the reviewer and the audit trail.
    detail: str = ""
    #: With ACCEPTED: the provider's own id for the email. It is kept on the grant.
    provider_id: str = ""
    #: With REFUSED or NOT_SENT: the fault is certainly this email's, so the mailer never pauses over it.
    about_email: bool = False
    #: With PAUSED: how many seconds the provider has asked to be left alone.
    retry_after: float = 0.0
    #: With REFUSED: the recipients of whom the server said that there is no such user. They are then suppressed.
    unknown_recipients: tuple[str, ...] = ()


HELD_BACK = Result(Outcome.NOT_SENT, "The lease was about to end, so the email was held back.", about_email=True)


def check_needs_no_envelope(action: EmailAction, sender: str = "this transport") -> None:
    """Raises Invalid if the headers name someone who must not get the email."""
    for box in (*action.shown_to, *action.shown_cc):
        raise Invalid(
            f"To or Cc names {quoted(box.address)}, who is not to get this email, and {sender} could "
            "deliver to everyone who is named. Give them all in one envelope, or send through a mailbox on SMTP."
        )


def _about_recipients(result: Result, email: DispatchableAction) -> Result:
    """The gate refuses a report that names anyone else, and the outcome must not be lost over that."""
    if not getattr(result, "unknown_recipients", ()):
        return result
    named = {address.lower() for address in result.unknown_recipients} if result.outcome is Outcome.REFUSED else set()
    unknown = tuple(address for address in recipients(email.action) if address.lower() in named)
    return result._replace(unknown_recipients=unknown, about_email=result.about_email or bool(unknown))


class Transport(ABC):
    """Implement `deliver`, and `open` and `close` if there is a connection. One thread uses it at a time."""

    #: Set this only if repeating a request with the same `idempotency_key` cannot send a second email.
    idempotency: Idempotency | None = None
    #: Several instances may run at once, each in its own thread. Otherwise the mailer makes one, unless
    #: `connections` is set. With this, the mailer also leaves `open` out between emails that follow at once.
    concurrent = False
    #: `deliver` goes past the point of no return only if `hand_over(email)` is true. A sidecar that is
    #: stopping can then say "not sent" of an email that has not got that far.
    recallable = False
    #: It writes `shown_to` and `shown_cc` in the headers, and delivers to none of them, as SMTP does with what
    #: `render` gives. Otherwise an email that has such people is refused.
    takes_envelope = False

    @property
    def max_bytes(self) -> int | None:
        """The largest encoded email that the server has said it takes, for `sendlatch mail test`."""
        return None

    def open(self) -> None:  # noqa: B027
        """Connects and logs in, or raises `MailUnavailable`. Called before each Consume, so reuse what you can."""

    def check_envelope(self, sender: str, recipient: str) -> None:
        """Goes as far towards sending as it can without sending, or raises `MailUnavailable`."""
        self.open()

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
            return HELD_BACK
        try:
            if not self.takes_envelope:
                check_needs_no_envelope(email.action)
        except Invalid as error:
            return Result(Outcome.REFUSED, str(error), about_email=True)
        try:
            return _about_recipients(self.deliver(email), email)
        except Exception as error:
            # The exception's text could quote the email or a password.
            return Result(Outcome.UNCERTAIN, f"The transport raised {type(error).__name__}.")
