"""Tells the rules, and warns reviewers, of those whom a stored email goes to. A record names only the first few."""

from typing import TypeVar

from sendlatch._message import addresses
from sendlatch.v1.action_pb2 import EmailAction
from sendlatch.v1.grant_pb2 import LEVEL_DANGER, Flag, Grant
from sendlatch_sidecar.core import suppression
from sendlatch_sidecar.core.commands import Command, Recipients
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.states import APPROVED, PENDING
from sendlatch_sidecar.gate import content
from sendlatch_sidecar.runtime.plans import Plan, commit, work
from sendlatch_sidecar.store.interface import Store

T = TypeVar("T")

_MAX_UNCHECKED = 100
_MAX_ADDRESS = 254


def of_stored(store: Store, record: Record, email: bytes = b"") -> Recipients:
    """Blocks to read the email, if that is needed and it is not given."""
    if (few := suppression.in_summary(record)) is not None:
        return suppression.names_for(few)
    return suppression.names_for(addresses.recipients(EmailAction.FromString(email or content.read(store, record))))


def of_candidate(action: EmailAction) -> Recipients | None:
    """The rules use these only if it is the approved email. Nothing has validated it, so it gets little work."""
    if len(action.to) + len(action.cc) + len(action.bcc) > _MAX_UNCHECKED:
        return None
    named = addresses.recipients(action)
    return suppression.names_for(named) if max(map(len, named), default=0) <= _MAX_ADDRESS else None


def commit_with_recipients(store: Store, command: Command[T]) -> Plan[T]:
    """As `commit`, for a command whose rule may ask for all of its grant's recipients."""
    try:
        return (yield from commit(command))
    except suppression.RecipientsUnread:
        pass  # The rule has found the grant within the caller's reach.
    command.recipients = yield from work(
        lambda: of_stored(store, Record.FromString(store.grants([command.grant_id])[0].record))
    )
    return (yield from commit(command))


def warn_if_suppressed(store: Store, grant: Grant) -> None:
    """Blocks to flag a waiting grant, which has its email, if a recipient has joined the list since its request."""
    if grant.state not in (PENDING, APPROVED):
        return
    recipients = suppression.names_for(addresses.recipients(grant.action))
    if covered := suppression.covered_among(recipients, store.entries(grant.tenant, suppression.all_names(recipients))):
        fate = "It cannot be approved as it is." if grant.state == PENDING else "While that holds, it will not be sent."
        detail = f"{suppression.in_words(covered)} {fate}"
        grant.flags.insert(0, Flag(kind="suppressed", level=LEVEL_DANGER, detail=detail))
