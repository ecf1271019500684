"""`DispatchableAction`: what Consume returns, and the only thing that a transport will send."""

import threading
import time
from datetime import UTC, datetime
from typing import Any, NoReturn, final

from sendlatch import canonical
from sendlatch.errors import Invalid
from sendlatch.v1.action_pb2 import EmailAction
from sendlatch.v1.gate_pb2 import Claim

# A send is held back when less of its lease is left than this, or than a quarter of a short lease.
_MAX_LEASE_MARGIN = 30.0


class Stopwatch:
    """Seconds since it was made. The monotonic clock stops while a machine sleeps, so both are read."""

    def __init__(self) -> None:
        self._monotonic, self._wall = time.monotonic(), time.time()

    def elapsed(self) -> float:
        return max(time.monotonic() - self._monotonic, time.time() - self._wall)


@final
class DispatchableAction:
    """An approved email and the right to send it once.

    It comes only from `consume`, holds the sidecar's bytes, and cannot be changed, copied or pickled.
    The action's fields can be read on it directly, as in `dispatchable.subject`.
    """

    __slots__ = ("_claim", "_fate", "_since", "_unsent")
    _claim: Claim
    #: Whether it was handed over or recalled. The first entry counts, since appending is atomic.
    _fate: list[str]
    _since: Stopwatch
    _unsent: threading.Lock

    def __new__(cls, *args: object, **kwargs: object) -> "DispatchableAction":
        raise TypeError("A DispatchableAction comes only from Client.consume().")

    @property
    def action(self) -> EmailAction:
        """A fresh copy of the email. Changing it changes nothing that is sent."""
        return EmailAction.FromString(self._claim.canonical)

    @property
    def grant_id(self) -> str:
        return self._claim.grant_id

    @property
    def fingerprint(self) -> str:
        return self._claim.fingerprint

    @property
    def idempotency_key(self) -> str:
        return self._claim.idempotency_key

    @property
    def message_id(self) -> str:
        return self._claim.message_id

    @property
    def marker(self) -> str:
        """For the X-Sendlatch-Id header. Unlike a Message-ID that a program chose, no other grant has it."""
        return self._claim.marker or self._claim.message_id

    @property
    def date(self) -> datetime:
        return datetime.fromtimestamp(self._claim.date.seconds, UTC)

    @property
    def lease_is_short(self) -> bool:
        """The time that this claim has to send and report is nearly over.

        Check this just before the point of no return, and stop if it is true.
        """
        lease: float = self._claim.lease.ToMicroseconds() / 1e6
        return self._fate[:1] == ["recalled"] or lease - self._since.elapsed() < min(_MAX_LEASE_MARGIN, lease / 4)

    def __getattr__(self, name: str) -> Any:
        if name not in EmailAction.DESCRIPTOR.fields_by_name:
            raise AttributeError(name)
        return getattr(self.action, name)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("A DispatchableAction cannot be changed.")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError("A DispatchableAction cannot be changed.")

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        raise TypeError("A DispatchableAction cannot be copied or pickled, since it may be sent only once.")

    def __repr__(self) -> str:
        return f"<DispatchableAction {self.grant_id}>"


def from_claim(claim: Claim, since: Stopwatch) -> DispatchableAction:
    canonical.decode(claim.canonical, claim.fingerprint)
    made = object.__new__(DispatchableAction)
    for name, value in (("_claim", claim), ("_fate", []), ("_since", since), ("_unsent", threading.Lock())):
        object.__setattr__(made, name, value)
    return made


def spend(dispatchable: DispatchableAction) -> None:
    """Takes the right to send. Only the first caller, in any thread, returns."""
    if not _checked(dispatchable)._unsent.acquire(blocking=False):
        raise Invalid("This DispatchableAction has been sent or reported already. Consume the grant again.")


def hand_over(email: DispatchableAction) -> bool:
    """Call it just before the point of no return, and go on only if it is true."""
    return not email.lease_is_short and _decide(email, "handed over")


def recall(email: DispatchableAction) -> bool:
    """From any thread, ends the lease early. True if `hand_over` has not been true, and so never will be."""
    return _decide(email, "recalled")


def _decide(email: DispatchableAction, fate: str) -> bool:
    email._fate.append(fate)
    return email._fate[0] == fate


def spend_for_report(dispatchable: DispatchableAction) -> str:
    """Gives the token to report with. It ends the right to send, so that a report of "not sent" stays true."""
    _checked(dispatchable)._unsent.acquire(blocking=False)
    return dispatchable._claim.token


def _checked(dispatchable: object) -> DispatchableAction:
    if not isinstance(dispatchable, DispatchableAction):
        raise Invalid(f"Expected the DispatchableAction from consume(), and got {type(dispatchable).__name__}.")
    return dispatchable
