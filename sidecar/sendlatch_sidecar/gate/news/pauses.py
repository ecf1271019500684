"""The notices that an endpoint is owed about mailboxes that have paused or gone on."""

import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from sendlatch_sidecar.core.masking import without_addresses
from sendlatch_sidecar.gate.pauses import Pause

#: The name under which an endpoint asks for these.
MAILBOX = "mailbox"
PAUSED, RESUMED = "mailbox.paused", "mailbox.resumed"


class PauseNotice(NamedTuple):
    kind: str
    data: dict[str, Any]
    #: The same for a repeat.
    key: str
    #: What the endpoint knows once it has this: when each pause began, by mailbox.
    told: dict[str, float]


def next_notice(
    tenant: str, pauses: Mapping[str, Pause], told: Mapping[str, float], before: float
) -> PauseNotice | None:
    """Only a pause that began `before` is news, so that a moment's trouble wakes nobody."""
    for mailbox, since in told.items():
        if mailbox not in pauses:
            rest = {other: began for other, began in told.items() if other != mailbox}
            return PauseNotice(RESUMED, {"tenant": tenant, "mailbox": mailbox}, _key(RESUMED, mailbox, since), rest)
    for mailbox, pause in pauses.items():
        if mailbox not in told and pause.since <= before:
            # A notice names no recipient, and a mail server's reply may.
            cause = without_addresses(pause.cause)
            data = {"tenant": tenant, "mailbox": mailbox, "cause": cause, "advice": pause.advice}
            return PauseNotice(PAUSED, data, _key(PAUSED, mailbox, pause.since), {**told, mailbox: pause.since})
    return None


def _key(kind: str, mailbox: str, since: float) -> str:
    return hashlib.sha256(f"{kind} {mailbox} {since}".encode()).hexdigest()[:16]
