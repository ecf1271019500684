"""Finds the earlier grants that a new call is about. It asks the gate each time, so a restart loses nothing."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import partial

from sendlatch import canonical
from sendlatch._message import addresses
from sendlatch._wire.client import Client
from sendlatch.grant import Grant, State
from sendlatch.v1.action_pb2 import EmailAction

_FEW = 20
_MAX_LOOKED_AT = 200
_MAX_REMEMBERED = 1000
_MAX_ADDRESS = 254
_MAX_SUBJECT = 100
# After this, only the same subject shows that an email to the same person is the redraft.
_REDRAFT_WINDOW = timedelta(days=1)
# The gate's own hour for duplicates.
_DUPLICATE_WINDOW = timedelta(hours=1)
_LIVE = (State.PENDING, State.APPROVED, State.CONSUMED, State.UNCERTAIN)

#: For a task and an address that has had more than a few of its emails: a grant of each tenant and actor among them.
Frequent = dict[tuple[str, str], list[Grant]]


def is_for(grant: Grant, action: EmailAction) -> bool:
    """Whatever the action's tenant, actor and task."""
    return _fingerprint(action, grant, grant.task) == grant.fingerprint


class Earlier:
    """For one call. Most people get few of a task's emails, and then one List answers every question."""

    def __init__(self, client: Client, frequent: Frequent) -> None:
        self._client, self._frequent = client, frequent
        self._listed: dict[tuple[str, str], list[Grant]] = {}

    def awaiting_redraft(self, action: EmailAction) -> list[str]:
        """The ids of the task's emails to the same person to which a reviewer wants changes, the likeliest first."""
        grants, recipients = self._if_few(action), [address.lower() for address in addresses.recipients(action)]
        unanswered = [
            grant
            for grant in (self._rejected(action) if grants is None else grants)
            if grant.changes_requested
            and not grant.revised_by
            and grant.send
            and grant.task == action.task
            and grant.summary.sender == action.sender.address
            and any(first.lower() in recipients for first in grant.summary.recipients[:1])
        ]
        if any(is_for(grant, action) for grant in unanswered):
            return []  # A plain repeat gets the feedback again.
        same_subject = [grant for grant in unanswered if grant.summary.subject == action.subject]
        recent = sorted((grant for grant in unanswered if _age(grant) < _REDRAFT_WINDOW), key=_age)
        return list(dict.fromkeys(grant.id for grant in same_subject + recent))

    def standing_copy(self, action: EmailAction, only_live: bool) -> Grant | None:
        """The last edit of the grant that a request for this email would join, found without making one."""
        grants = self._if_few(action)
        for grant in self._by_fingerprint(action) if grants is None else grants:
            if grant.send and grant.task == action.task and is_for(grant, action):
                last = self._client.wait(grant.id, 0) if grant.superseded_by else grant
                if last.state in _LIVE or (not only_live and _age(last) < _DUPLICATE_WINDOW):
                    return last
        return None

    def tasks_of(self, action: EmailAction) -> list[str]:
        """Those in which this email has been asked for."""
        if not (first := _first(action)):
            return []
        subject = action.subject[:_MAX_SUBJECT] if action.subject.isprintable() else ""
        grants = self._client.list(search=f"{first} {subject}", limit=_MAX_LOOKED_AT)
        return list(dict.fromkeys(grant.task for grant in grants if is_for(grant, action)))

    def _if_few(self, action: EmailAction) -> list[Grant] | None:
        """All of the task's emails that name this one's first recipient, unless they are many."""
        key = task, first = action.task, _first(action)
        if not first:
            return []  # The request will say what is wrong.
        if key in self._frequent:
            return None
        if key not in self._listed:
            self._listed[key] = self._client.list(task=task, search=first, limit=_FEW)
        if len(grants := self._listed[key]) < _FEW:
            return grants
        if len(self._frequent) < _MAX_REMEMBERED:
            self._frequent[key] = _owners(grants)
        return None

    def _rejected(self, action: EmailAction) -> list[Grant]:
        """A search for a frequent address checks every email to it, so a task's few rejections are read whole."""
        rejected = partial(self._client.list, states=[State.REJECTED], task=action.task)
        grants = rejected(limit=_FEW)
        return grants if len(grants) < _FEW else rejected(search=_first(action), limit=_MAX_LOOKED_AT)

    def _by_fingerprint(self, action: EmailAction) -> Iterator[Grant]:
        # A fingerprint covers the tenant and actor, which only the gate's answers tell.
        key = action.task, _first(action)
        for owner in self._frequent.get(key) or _owners(self._listed[key]):
            fingerprint = _fingerprint(action, owner, action.task)
            yield from self._client.list(search=fingerprint, task=action.task, limit=_MAX_LOOKED_AT)


def _first(action: EmailAction) -> str:
    """Its first recipient, or nothing if that cannot be searched for."""
    address = next(iter(addresses.recipients(action)), "").lower()
    return address if address.isprintable() and len(address) <= _MAX_ADDRESS else ""


def _owners(grants: list[Grant]) -> list[Grant]:
    return list({(grant.tenant, grant.actor): grant for grant in grants}.values())


def _fingerprint(action: EmailAction, owner: Grant, task: str) -> str:
    whole = EmailAction()
    whole.CopyFrom(action)
    whole.tenant, whole.actor, whole.task = owner.tenant, owner.actor, task
    return canonical.fingerprint(whole)


def _age(grant: Grant) -> timedelta:
    return datetime.now(UTC) - grant.update_time
