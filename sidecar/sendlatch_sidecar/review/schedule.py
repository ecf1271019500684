"""Words for when an email goes. Callers put the time itself in their reader's zone, and name that zone."""

from collections.abc import Iterator, Sequence

from google.protobuf.timestamp_pb2 import Timestamp

from sendlatch.v1.grant_pb2 import Grant
from sendlatch_sidecar.core import states

LABEL = "Send at"


class Moment(str):
    """A time as text, in UTC. A front end that knows its reader's zone writes `stamp` afresh."""

    stamp: Timestamp

    def __new__(cls, stamp: Timestamp) -> "Moment":
        moment = super().__new__(cls, f"{stamp.ToDatetime():{layout(stamp)}} UTC")
        moment.stamp = stamp
        return moment


def layout(stamp: Timestamp) -> str:
    return "%a %d %b %Y, %H:%M:%S" if stamp.seconds % 60 else "%a %d %b %Y, %H:%M"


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


def moment_of(grant: Grant) -> str:
    return Moment(grant.send_at) if grant.HasField("send_at") else "On approval"


def notices(grants: Sequence[Grant], now: int) -> Iterator[str]:
    """For drafts that are decided together."""
    for count, words in (
        (sum(is_ahead(grant, now) for grant in grants), "scheduled. Once approved, each waits for its time"),
        (
            sum(is_late(grant, now) for grant in grants),
            "past the time that was asked for. Once approved, each goes at once",
        ),
    ):
        if count:
            which = "These are" if count == len(grants) else f"{count:,} of these {'is' if count == 1 else 'are'}"
            yield f"{which} {words}."
