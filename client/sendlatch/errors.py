"""Everything that sendlatch raises. The sidecar raises the same classes, and they cross the wire by reason."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum
from typing import TYPE_CHECKING, Any

from sendlatch.v1 import gate_pb2 as pb

if TYPE_CHECKING:
    from sendlatch.grant import Flag, Grant

REASON_TRAILER = "sendlatch-reason"
GRANT_TRAILER = "sendlatch-grant"


class ErrorReason(Enum):
    """Why a call failed; see gate.proto."""

    INVALID = pb.ERROR_REASON_INVALID
    SCHEMA = pb.ERROR_REASON_SCHEMA
    UNAUTHENTICATED = pb.ERROR_REASON_UNAUTHENTICATED
    FORBIDDEN = pb.ERROR_REASON_FORBIDDEN
    NOT_FOUND = pb.ERROR_REASON_NOT_FOUND
    CONFLICT = pb.ERROR_REASON_CONFLICT
    STALE = pb.ERROR_REASON_STALE
    NOT_CONFIGURED = pb.ERROR_REASON_NOT_CONFIGURED
    LIMIT = pb.ERROR_REASON_LIMIT
    BUSY = pb.ERROR_REASON_BUSY
    UNAVAILABLE = pb.ERROR_REASON_UNAVAILABLE
    CLOCK = pb.ERROR_REASON_CLOCK
    INTERNAL = pb.ERROR_REASON_INTERNAL


class DenialReason(Enum):
    """Why Consume gave nothing; see gate.proto."""

    UNKNOWN = pb.DENIAL_REASON_UNKNOWN
    USED = pb.DENIAL_REASON_USED
    EXPIRED = pb.DENIAL_REASON_EXPIRED
    SCHEMA = pb.DENIAL_REASON_SCHEMA
    CHANGED = pb.DENIAL_REASON_CHANGED
    CLOCK = pb.DENIAL_REASON_CLOCK
    PENDING = pb.DENIAL_REASON_PENDING
    REJECTED = pb.DENIAL_REASON_REJECTED
    REVOKED = pb.DENIAL_REASON_REVOKED
    SUPERSEDED = pb.DENIAL_REASON_SUPERSEDED
    POLICY = pb.DENIAL_REASON_POLICY
    TOO_EARLY = pb.DENIAL_REASON_TOO_EARLY
    SUPPRESSED = pb.DENIAL_REASON_SUPPRESSED

    @classmethod
    def _missing_(cls, value: object) -> DenialReason:
        # A reason from a newer sidecar is still a denial.
        return cls.UNKNOWN


class SendlatchError(Exception):
    """The base of every error. `reason` is for programs, and the message is for people."""

    reason: Enum = ErrorReason.INTERNAL
    #: The existing grant that the error is about, if any.
    grant: Grant | None = None

    def __init__(self, message: str, grant_id: str = "") -> None:
        super().__init__(message)
        self.grant_id = grant_id


class Denied(SendlatchError):
    """Consume gave nothing to send. The grant is not spent by a denial."""

    reason: DenialReason

    def __init__(
        self,
        reason: DenialReason,
        message: str,
        changed_fields: Iterable[str] = (),
        changes_requested: bool = False,
        retry_after: float = 0,
    ) -> None:
        super().__init__(f"{reason.name}: {message}")
        self.reason = reason
        self.message = message
        self.changed_fields = tuple(changed_fields)
        #: With REJECTED: a reviewer wants a redraft, and the message ends with their feedback.
        self.changes_requested = changes_requested
        #: With TOO_EARLY: the seconds that are left to wait, or 0 if that is not known.
        self.retry_after = retry_after

    def __reduce__(self) -> tuple[Any, ...]:
        return Denied, (self.reason, self.message, self.changed_fields, self.changes_requested, self.retry_after)


class Invalid(SendlatchError, ValueError):
    """Bad input. Nothing was changed."""

    reason = ErrorReason.INVALID


class UnknownField(Invalid):
    """The action has a field from a newer release, so this program would see only part of the email."""

    reason = ErrorReason.SCHEMA


class Unauthenticated(SendlatchError):
    """No token, or one that the sidecar does not know."""

    reason = ErrorReason.UNAUTHENTICATED


class Forbidden(SendlatchError):
    """The token lacks the role, or the call names another tenant or actor."""

    reason = ErrorReason.FORBIDDEN


class NotFound(SendlatchError):
    """No such grant, as far as this caller may know."""

    reason = ErrorReason.NOT_FOUND


class Conflict(SendlatchError):
    """The key or email belongs to `grant`, which has other content or another `send`."""

    reason = ErrorReason.CONFLICT


class Stale(SendlatchError):
    """`grant` is not in the state, or has not the fingerprint, that the call assumed."""

    reason = ErrorReason.STALE


class Unconfirmed(Stale):
    """An edit was not approved. Show the reviewer `warnings`, and if they accept, repeat it with `confirmation`."""

    def __init__(self, warnings: Iterable[Flag], confirmation: str) -> None:
        self.warnings, self.confirmation = tuple(warnings), confirmation
        super().__init__(" ".join(["Nothing was approved.", *(flag.detail for flag in self.warnings)]))

    def __reduce__(self) -> tuple[Any, ...]:
        return Unconfirmed, (self.warnings, self.confirmation)


class NotConfigured(SendlatchError):
    """A setting or an extra that this needs is missing."""

    reason = ErrorReason.NOT_CONFIGURED


class LimitExceeded(SendlatchError):
    """Past a limit, which the message names."""

    reason = ErrorReason.LIMIT


class Busy(SendlatchError):
    """The caller has too much in flight. Retry shortly."""

    reason = ErrorReason.BUSY


class Unavailable(SendlatchError):
    """The sidecar or its store did not answer. The call may have taken effect, and is safe to repeat."""

    reason = ErrorReason.UNAVAILABLE


class BadClock(SendlatchError):
    """The store's clock is invalid or has gone back."""

    reason = ErrorReason.CLOCK


class MailUnavailable(SendlatchError):
    """The mail server or account cannot be used now. No grant was consumed."""

    reason = ErrorReason.UNAVAILABLE


_ON_THE_WIRE: dict[str, type[SendlatchError]] = {
    kind.reason.name: kind
    for kind in (
        Invalid,
        UnknownField,
        Unauthenticated,
        Forbidden,
        NotFound,
        Conflict,
        Stale,
        NotConfigured,
        LimitExceeded,
        Busy,
        Unavailable,
        BadClock,
    )
}


def from_reason(reason: str, message: str, grant_id: str = "") -> SendlatchError:
    return _ON_THE_WIRE.get(reason, SendlatchError)(message, grant_id)


def missing_extra(extra: str, error: ImportError) -> NotConfigured:
    return NotConfigured(
        f"This needs the '{extra}' extra ({error.name} is not installed). "
        f"In a checkout of sendlatch, run: pip install '.[{extra}]'"
    )


def quoted(text: str) -> str:
    """Someone's text, short and with its control characters escaped, for use in a message."""
    return repr(text if len(text) <= 80 else text[:77] + "...")
