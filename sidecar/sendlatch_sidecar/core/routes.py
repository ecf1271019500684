"""Holds a grant to the mailbox that its reviewers were shown."""

from sendlatch_sidecar.core.commands import InForce, Route, Way
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.states import APPROVED, PENDING

_OPEN = Route(Way.OPEN)


def route_of(record: Record, in_force: InForce | None) -> Route:
    return in_force.route(record) if record.send and in_force and in_force.route else _OPEN


def needs_rerouting(record: Record, route: Route) -> bool:
    """Whether a waiting grant does not yet say what is now true of its mailbox."""
    if record.state not in (PENDING, APPROVED) or route.way is Way.ELSEWHERE:
        return False
    return route.way in (Way.MOVED, Way.BARRED) or record.held != route.why
