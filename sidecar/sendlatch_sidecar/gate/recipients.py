"""Tells the rules, and warns reviewers, of those whom a stored email goes to. A record names only the first few."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import TypeVar

from sendlatch._message import addresses
from sendlatch.v1.action_pb2 import EmailAction
from sendlatch.v1.grant_pb2 import LEVEL_DANGER, Flag, Grant
from sendlatch_sidecar.core import suppression
from sendlatch_sidecar.core.commands import Command, Recipients
from sendlatch_sidecar.core.damage import record_of
from sendlatch_sidecar.core.states import APPROVED, PENDING
from sendlatch_sidecar.gate import content
from sendlatch_sidecar.review.danger import SUPPRESSED
from sendlatch_sidecar.runtime.plans import Plan, commit, work
from sendlatch_sidecar.store.interface import Store

T = TypeVar("T")

_FATES = {PENDING: "It cannot be approved as it is.", APPROVED: "While that holds, it will not go."}


def _of_stored(store: Store, grant_id: str) -> Recipients:
    email = content.read(store, record_of(grant_id, store.grants([grant_id])[0].record))
    return suppression.names_for(addresses.recipients(EmailAction.FromString(email)))


def commit_with_recipients(store: Store, command: Command[T]) -> Plan[T]:
    """As `commit`, for a command whose rule may ask for all of its grant's recipients."""
    try:
        return (yield from commit(command))
    except suppression.RecipientsUnread:
        pass  # The rule has found the grant within the caller's reach.
    command.recipients = yield from work(_of_stored, store, command.grant_id)
    return (yield from commit(command))


def warn_if_suppressed(
    store: Store, grants: Iterable[Grant], known: Mapping[str, Sequence[str]] = MappingProxyType({})
) -> None:
    """Blocks to flag the waiting grants of which a recipient has joined the list since the request.

    For a grant without its email, the recipients are those `known` by its id, or else the few in its summary.
    """
    by_tenant: defaultdict[str, list[Grant]] = defaultdict(list)
    for grant in filter(is_waiting, grants):
        by_tenant[grant.tenant].append(grant)
    for tenant, waiting in by_tenant.items():
        if len(waiting) > 1 and not store.entries(tenant, [suppression.ADDITIONS]):
            continue
        each = [
            suppression.names_for(addresses.recipients(one.action) or known.get(one.id) or one.summary.recipients)
            for one in waiting
        ]
        found = store.entries(tenant, {name for recipients in each for name in suppression.all_names(recipients)})
        for grant, recipients in zip(waiting, each, strict=True):
            if covered := suppression.covered_among(recipients, found):
                detail = f"{suppression.in_words(covered)} {_FATES[grant.state]}"
                grant.flags.insert(0, Flag(kind=SUPPRESSED, level=LEVEL_DANGER, detail=detail))


def is_waiting(grant: Grant) -> bool:
    return grant.state in _FATES
