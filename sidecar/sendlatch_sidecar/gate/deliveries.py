"""Names the entries by which the rules know who has been sent a submitted message. They hold no address."""

import hashlib

from sendlatch import canonical
from sendlatch._message import addresses
from sendlatch.v1.action_pb2 import EmailAction, Mailbox
from sendlatch_sidecar.core.commands import Draft

# About what one entry takes in the store.
_ENTRY_BYTES = 200
# What may differ between two transactions of one message.
_VARYING = ("to", "cc", "bcc", "shown_to", "shown_cc", "dropped_headers")


def name_deliveries(draft: Draft, action: EmailAction) -> None:
    """Blocks to hash the email."""
    message = _message_digest(action)

    def entry(kind: str, *recipients: str) -> str:
        return f"{kind}:{hashlib.sha256(' '.join([message, *recipients]).encode()).hexdigest()[:32]}"

    recipients = addresses.recipients(action)
    draft.deliveries = {address: entry("delivery", address) for address in recipients}
    draft.envelope = entry("envelope", *sorted(recipients))
    draft.new_bytes += _ENTRY_BYTES * (len(recipients) + 1)


def _message_digest(action: EmailAction) -> str:
    common = EmailAction(**{field.name: value for field, value in action.ListFields() if field.name not in _VARYING})
    for field, people in ((common.to, [*action.to, *action.shown_to]), (common.cc, [*action.cc, *action.shown_cc])):
        field.extend(Mailbox(address=address) for address in sorted({box.address.lower() for box in people}))
    return canonical.fingerprint(common)
