"""Words for when an email goes. Callers put the time itself in their reader's zone, and name that zone."""

from datetime import UTC, tzinfo

from sendlatch.v1.grant_pb2 import Grant
from sendlatch_sidecar.core import states

LABEL = "Send at"


def is_ahead(grant: Grant, now: int) -> bool:
    return grant.send_at.ToMicroseconds() > now


def scheduled(grant: Grant, now: int) -> bool:
    """Whether it is approved, and waits for its time."""
    return grant.state == states.APPROVED and is_ahead(grant, now)


def is_late(grant: Grant, now: int) -> bool:
    """Whether its time has passed while it waited for review."""
    return grant.state == states.PENDING and grant.HasField("send_at") and not is_ahead(grant, now)


def timing(grant: Grant, now: int) -> tuple[str, str]:
    """For a grant with `send_at`: a label for that time, and a sentence to follow it, which may be empty."""
    if is_late(grant, now):
        return "Was due at", "That time has passed. If approved, it goes at once."
    if grant.state == states.PENDING:
        return LABEL, "If approved, it waits until then. Approved any later, it goes at once."
    return (LABEL, "It can be revoked until then.") if scheduled(grant, now) else ("Requested for", "")


def time_in_words(grant: Grant, zone: tzinfo | None = UTC) -> str:
    """With no zone, in this machine's. Times that differ never read the same, to the second."""
    moment = grant.send_at.ToDatetime(UTC).astimezone(zone)
    return f"{moment:%a %d %b %Y, %H:%M}{f':{moment:%S}' if moment.second else ''} {moment:%Z}"
