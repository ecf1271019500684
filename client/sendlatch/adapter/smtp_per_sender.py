"""SMTP for an application that may log in as many users, and has been given no single one."""

from collections.abc import Callable

from sendlatch._wire.dispatchable import DispatchableAction
from sendlatch.adapter.oauth import Tokens, UnknownUser
from sendlatch.adapter.smtp import LoginRefused
from sendlatch.adapter.transport import Result, Transport
from sendlatch.errors import MailUnavailable
from sendlatch.grant import Outcome


class PerSenderTransport(Transport):
    """Logs in as each email's sender. The connection is kept for as long as the sender stays the same."""

    concurrent = recallable = takes_envelope = True

    def __init__(self, transport_as: Callable[[str], Transport], tokens: Tokens) -> None:
        self._transport_as, self._tokens = transport_as, tokens
        self._current: tuple[str, Transport] | None = None

    @property
    def max_bytes(self) -> int | None:
        return self._current[1].max_bytes if self._current else None

    def open(self) -> None:
        if not self._tokens.acts_as_user:
            self._tokens.get("")

    def check_envelope(self, sender: str, recipient: str) -> None:
        self._as(sender).check_envelope(sender, recipient)

    def deliver(self, email: DispatchableAction) -> Result:
        transport = self._as(email.sender.address)
        try:
            transport.open()
        except UnknownUser as error:
            return Result(Outcome.REFUSED, str(error))
        except LoginRefused as error:
            # It may be only this sender's. The mailer pauses if other emails meet it too.
            return Result(Outcome.NOT_SENT, str(error))
        except MailUnavailable as error:
            return Result(Outcome.PAUSED, str(error))
        return transport.deliver(email)

    def close(self) -> None:
        if self._current:
            self._current[1].close()
        self._current = None

    def _as(self, sender: str) -> Transport:
        if self._current is None or self._current[0] != sender:
            self.close()
            self._current = sender, self._transport_as(sender)
        return self._current[1]
