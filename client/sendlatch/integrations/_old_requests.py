"""Finds the requests that 0.1.0 filed, so that a run which was paused across the upgrade sends no second copy."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sendlatch._wire.client import Client
from sendlatch.grant import Grant
from sendlatch.integrations._drafting import Drafter
from sendlatch.integrations._earlier import Earlier, Frequent
from sendlatch.integrations._reruns import (
    differences,
    grant_with_key,
    key_of,
    may_retry,
)
from sendlatch.v1.action_pb2 import EmailAction

_MAX_CLOCK_SKEW = timedelta(minutes=5)


class OldCall(NamedTuple):
    """How to find a request that 0.1.0 filed, whose key held only a call id that others may have used."""

    id: str
    #: When this step began. A request made since is the step's own.
    since: datetime | None = None
    #: The step was paused on a request, so one is looked for under other tasks too.
    paused: bool = False


def asked_as_plain_text(
    history: Earlier, drafter: Drafter, given: Mapping[str, Any], again: bool
) -> EmailAction | None:
    """A repeat must join a request that was made without Markdown or a signature, as all of 0.1.0's were."""
    plain = None if drafter.adds_content else drafter.as_plain_text(given)
    copy = plain and history.standing_copy(plain, only_live=again)
    return plain if copy and not may_retry(copy) else None


def old_grant(
    client: Client, frequent: Frequent, drafter: Drafter, call: OldCall, given: Mapping[str, Any]
) -> Grant | None:
    grant = grant_with_key(client, key_of(drafter.task, call.id)) if call.id else None
    if grant is None and call.paused and (plain := drafter.as_plain_text(given)):
        tasks = Earlier(client, frequent).tasks_of(plain)
        grant = next(filter(None, (grant_with_key(client, key_of(task, call.id)) for task in tasks)), None)
    if grant is None or (call.since and grant.create_time >= call.since):
        return grant
    if call.since and grant.create_time < call.since - _MAX_CLOCK_SKEW:
        return None
    return None if differences(drafter, grant, given) else grant
