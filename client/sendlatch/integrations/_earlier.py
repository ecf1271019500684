"""Finds the earlier grants that a new call is about. It asks the gate each time, so a restart loses nothing."""

from datetime import UTC, datetime, timedelta

from sendlatch import canonical
from sendlatch._message import addresses
from sendlatch._wire.client import Client
from sendlatch.grant import Grant, State
from sendlatch.v1.action_pb2 import EmailAction

_MAX_LOOKED_AT = 200
_MAX_OWNERS = 10
_MAX_ADDRESS = 254
# After this, only the same subject shows that an email to the same person is the redraft.
_REDRAFT_WINDOW = timedelta(days=1)
# The gate's own hour for duplicates.
_DUPLICATE_WINDOW = timedelta(hours=1)
_LIVE = (State.PENDING, State.APPROVED, State.CONSUMED, State.UNCERTAIN)


def is_for(grant: Grant, action: EmailAction) -> bool:
    return _fingerprint(action, grant) == grant.fingerprint


def awaiting_redraft(client: Client, action: EmailAction) -> list[str]:
    """The ids of the task's emails to the same person to which a reviewer wants changes, the likeliest first."""
    recipients = [address.lower() for address in addresses.recipients(action)]
    if not recipients[0].isprintable() or len(recipients[0]) > _MAX_ADDRESS:
        return []  # The request will say what is wrong with it.
    rejected = client.list(states=[State.REJECTED], task=action.task, search=recipients[0], limit=_MAX_LOOKED_AT)
    drafts = [
        grant
        for grant in rejected
        if grant.changes_requested
        and grant.send
        and grant.task == action.task
        and grant.summary.sender == action.sender.address
        and any(first.lower() in recipients for first in grant.summary.recipients[:1])
    ]
    unanswered = [grant for grant in drafts if not grant.revised_by]
    if any(is_for(grant, action) for grant in unanswered):
        return []  # A plain repeat gets the feedback again.
    same_subject = [grant for grant in unanswered if grant.summary.subject == action.subject]
    recent = [grant for grant in unanswered if _age(grant) < _REDRAFT_WINDOW]
    recent.sort(key=_age)
    return list(dict.fromkeys(grant.id for grant in same_subject + recent))


def standing_copy(client: Client, action: EmailAction, only_live: bool) -> Grant | None:
    """The last edit of the grant that a request for this email would join, found without making one."""
    # A fingerprint covers the tenant and actor, which only the gate's answers tell.
    owners = {(grant.tenant, grant.actor): grant for grant in client.list(task=action.task, limit=_MAX_OWNERS)}
    for owner in owners.values():
        for grant in client.list(search=_fingerprint(action, owner), task=action.task, limit=_MAX_LOOKED_AT):
            if grant.send and is_for(grant, action):
                last = client.wait(grant.id, 0) if grant.superseded_by else grant
                if last.state in _LIVE or (not only_live and _age(last) < _DUPLICATE_WINDOW):
                    return last
    return None


def _fingerprint(action: EmailAction, owner: Grant) -> str:
    whole = EmailAction()
    whole.CopyFrom(action)
    whole.tenant, whole.actor = owner.tenant, owner.actor
    return canonical.fingerprint(whole)


def _age(grant: Grant) -> timedelta:
    return datetime.now(UTC) - grant.update_time
