"""Holds a grant to the mailbox that its reviewers were shown."""

from sendlatch_sidecar.core.commands import InForce, Route, Way
from sendlatch_sidecar.core.principal import SYSTEM
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.schedule import reopen
from sendlatch_sidecar.core.states import APPROVED, PENDING, REJECTED
from sendlatch_sidecar.core.unit import Unit
from sendlatch_sidecar.core.votes import all_votes

_OPEN = Route(Way.OPEN)


def route_of(record: Record, in_force: InForce | None) -> Route:
    return in_force.route(record) if record.send and in_force and in_force.route else _OPEN


def needs_rerouting(record: Record, route: Route) -> bool:
    """Whether a waiting grant does not yet say what is now true of its mailbox."""
    if record.state not in (PENDING, APPROVED) or route.way is Way.ELSEWHERE:
        return False
    return route.way in (Way.MOVED, Way.BARRED) or record.held != route.why


def reroute(unit: Unit, record: Record) -> None:
    """A mailbox that is gone only holds a grant, since a start with the wrong file must not lose a day's approvals."""
    in_force = unit.command.in_force
    route = route_of(record, in_force)
    if not (in_force and needs_rerouting(record, route) and unit.clock_is_good(record)):
        return
    record.held = route.why if route.way is Way.GONE else ""
    if route.way is Way.BARRED:
        record.reason, record.denied_later = route.why, True
        unit.move(record, REJECTED, "rejected", by=SYSTEM.name, reason="Its actor may no longer use its mailbox.")
        return
    state = record.state
    if route.way is Way.MOVED:
        # What only a rule allowed was approved for no mailbox in particular.
        if state == APPROVED and all_votes(record):
            state = PENDING
            reopen(unit, record, route.why)
        record.mailbox, record.reason = route.mailbox, route.why
        record.ClearField("resent_by")
        del record.votes[:]
    unit.move(record, state, "rerouted", by=SYSTEM.name, mailbox=record.mailbox, held=bool(record.held))
