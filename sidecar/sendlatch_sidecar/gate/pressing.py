"""Deciding by the buttons of a message, which shows a brief of the email and may have been left behind by events."""

from typing import Literal, NamedTuple

import orjson

from sendlatch.errors import Forbidden, Stale
from sendlatch.v1 import gate_pb2 as pb
from sendlatch.v1.grant_pb2 import Grant
from sendlatch_sidecar.core import states
from sendlatch_sidecar.core.principal import Role, matcher
from sendlatch_sidecar.gate.calls import Call
from sendlatch_sidecar.gate.deciding import Deciding
from sendlatch_sidecar.gate.reading import Reading
from sendlatch_sidecar.review import brief
from sendlatch_sidecar.runtime.plans import Plan, work


class Press(NamedTuple):
    #: `check` changes nothing, and is refused as a rejection would be.
    decision: Literal["approve", "reject", "request_changes", "check"]
    #: Where the message is, as given to `Mirror.show_in`.
    place: str
    grant_id: str
    fingerprint: str
    #: Of the brief that the message showed.
    digest: str
    feedback: str = ""


def place_note(tenant: str, place: str) -> str:
    """It lists the actors whose emails are shown there. Another sidecar may take the presses, so the store has it."""
    return f"shown-in:{tenant}:{place}"


class Pressing:
    def __init__(self, reading: Reading, deciding: Deciding) -> None:
        self._reading, self._deciding = reading, deciding

    def press(self, call: Call, press: Press) -> Plan[None]:
        """Whatever does not count is refused, a repeat too, so that nobody is left thinking that it did."""
        call.principal.require(Role.REVIEWER)
        grant = self._reading.view((yield from self._reading.record(call, press.grant_id)))
        call.principal.require_decider(grant.tenant, grant.actor)
        # Or whoever runs one team's app could dress up a button for another team's email.
        actors = yield from work(self._reading.store.note, place_note(grant.tenant, press.place))
        if not (actors and matcher(tuple(orjson.loads(actors)))(grant.actor)):
            raise Forbidden("That button is for an email that is not shown in this channel.")
        if grant.fingerprint != press.fingerprint:
            raise Stale("That message does not show the email of this grant.", grant.id)
        if grant.state != states.PENDING:
            raise Stale(f"This email is no longer waiting. {brief.standing(grant, [])}", grant.id)
        if press.decision == "approve":
            yield from self._approve(call, (yield from self._reading.show(call, grant.id)), press.digest)
        elif press.decision != "check":
            changes = press.decision == "request_changes"
            rejection = pb.RejectRequest(grant_id=grant.id, reason=press.feedback, request_changes=changes)
            yield from self._deciding.reject(call, rejection)

    def _approve(self, call: Call, grant: Grant, digest: str) -> Plan[None]:
        yield from work(brief.require_approvable, grant, digest)
        # The rules check these again under the lock, with the claim that no warning of a second copy was shown.
        shown = pb.ApproveRequest.Shown(grant_id=grant.id, fingerprint=grant.fingerprint, mailbox=grant.mailbox)
        after = (yield from self._deciding.approve(call, pb.ApproveRequest(shown=shown))).grant
        if after.state == states.PENDING and after.approvals == grant.approvals:
            raise Stale(f"You have approved it already. {brief.standing(after, [])}", grant.id)
