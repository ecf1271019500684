"""A tenant's transport, which may be anyone's code: whatever it raises comes out as an error that quotes nothing."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from sendlatch._wire.dispatchable import DispatchableAction
from sendlatch.adapter import Idempotency, Result, Transport
from sendlatch.errors import MailUnavailable, SendlatchError
from sendlatch.grant import Outcome
from sendlatch_sidecar.config.mail import Mail
from sendlatch_sidecar.config.transports import transport_for
from sendlatch_sidecar.gate import MAX_REASON_CHARACTERS
from sendlatch_sidecar.logs import frames_of


class TransportFailed(SendlatchError):
    pass


@contextmanager
def _guarding(step: str, *expected: type[Exception]) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        if isinstance(error, (KeyboardInterrupt, *expected)):
            raise
        where = frames_of(error)[-1]
        raise TransportFailed(f"The transport's {step} raised {type(error).__name__} at {where}.") from None


def _checked(result: Result) -> Result:
    """Made of the right types, so that nothing in it can keep its outcome from being reported."""
    return Result(
        result.outcome if isinstance(result.outcome, Outcome) else Outcome[str(result.outcome).upper()],
        storable(result.detail),
        storable(result.provider_id),
        bool(result.about_email),
        max(0.0, float(result.retry_after)),
        tuple(map(storable, result.unknown_recipients or ())),
    )


def storable(said: object) -> str:
    return str(said or "")[:MAX_REASON_CHARACTERS].encode(errors="replace").decode()


class GuardedTransport(Transport):
    def __init__(self, mail: Mail) -> None:
        with _guarding("set-up", SendlatchError):
            self._inner = transport_for(mail)
            self.concurrent = getattr(self._inner, "concurrent", False) is True
            self.recallable = getattr(self._inner, "recallable", False) is True
            self.takes_envelope = getattr(self._inner, "takes_envelope", False) is True
        #: Why `deliver` raised, if it has. Its caller is told only that the outcome is uncertain.
        self.failure: TransportFailed | None = None
        #: The call that has yet to return, and when it began by the monotonic clock.
        self.busy: tuple[str, float] | None = None

    @contextmanager
    def _calling(self, step: str, *expected: type[Exception]) -> Iterator[None]:
        self.busy = step, time.monotonic()
        try:
            with _guarding(step, *expected):
                yield
        finally:
            self.busy = None

    @property
    def idempotency(self) -> Idempotency | None:  # type: ignore[override]
        with _guarding("idempotency"):
            return self._inner.idempotency

    @property
    def max_bytes(self) -> int | None:
        with _guarding("max_bytes"):
            return int(getattr(self._inner, "max_bytes", None) or 0) or None

    def open(self) -> None:
        with self._calling("open", MailUnavailable):
            self._inner.open()

    def check_envelope(self, sender: str, recipient: str) -> None:
        with self._calling("check_envelope", MailUnavailable):
            self._inner.check_envelope(sender, recipient)

    def deliver(self, email: DispatchableAction) -> Result:
        try:
            with self._calling("deliver"):
                return _checked(self._inner.deliver(email))
        except TransportFailed as failure:
            self.failure = failure
            return Result(Outcome.UNCERTAIN, str(failure))

    def close(self) -> None:
        with self._calling("close"):
            self._inner.close()
