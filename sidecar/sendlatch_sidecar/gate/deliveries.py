"""Names the entries by which the rules know who has been sent a submitted message. They hold no address."""

import hashlib
from collections.abc import Iterable

from sendlatch import canonical
from sendlatch._message import addresses, headers
from sendlatch.v1.action_pb2 import EmailAction, Mailbox
from sendlatch_sidecar.core.commands import Draft
from sendlatch_sidecar.core.damage import record_of
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.gate import content
from sendlatch_sidecar.store.interface import Store

# About what one entry takes in the store.
_ENTRY_BYTES = 200
# What may differ between two transactions of one message.
_VARYING = ("to", "cc", "bcc", "shown_to", "shown_cc", "headers", "dropped_headers")


def name_deliveries(draft: Draft, action: EmailAction) -> None:
    """For a submission. Blocks to hash the email."""
    message, recipients = _message_digest(action), addresses.recipients(action)
    draft.deliveries = _deliveries(message, recipients)
    draft.envelope = _entry("envelope", message, *sorted(recipients))
    draft.new_bytes += _ENTRY_BYTES * (len(recipients) + 1)


def deliveries_of(store: Store, record: Record, action: EmailAction, recipients: Iterable[str]) -> dict[str, str]:
    """By recipient, for the message that became this grant, whose email is `action`. Blocks.

    A program repeats what it submitted, so that names the entries, however reviewers have edited it since.
    """
    first = record
    while first.send and first.supersedes:
        first = record_of(first.supersedes, store.grants([first.supersedes])[0].record)
    if not first.send or not first.marker or first.purged:
        return {}
    submitted = action if first is record else EmailAction.FromString(content.load(store, first))
    return _deliveries(_message_digest(submitted), recipients)


def _deliveries(message: str, recipients: Iterable[str]) -> dict[str, str]:
    return {address: _entry("delivery", message, address) for address in recipients}


def _entry(kind: str, *words: str) -> str:
    return f"{kind}:{hashlib.sha256(' '.join(words).encode()).hexdigest()[:32]}"


def _message_digest(action: EmailAction) -> str:
    common = EmailAction(**{field.name: value for field, value in action.ListFields() if field.name not in _VARYING})
    for field, people in ((common.to, [*action.to, *action.shown_to]), (common.cc, [*action.cc, *action.shown_cc])):
        field.extend(Mailbox(address=address) for address in sorted({box.address.lower() for box in people}))
    # Which of the others are kept depends on allow_headers, and a retry may come after the restart that changes it.
    common.headers.extend(header for header in action.headers if headers.is_allowed(header.name))
    return canonical.fingerprint(common)
