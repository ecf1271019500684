"""Most of what the rules will read for a command, so that it can be fetched together. A miss costs only a query."""

from collections.abc import Sequence

from google.protobuf.message import DecodeError

from sendlatch_sidecar.core import suppression
from sendlatch_sidecar.core.commands import Command, Draft, WithDraft
from sendlatch_sidecar.core.copies import copies_entry
from sendlatch_sidecar.core.keys import erased_entry, key_entry, pending_entry, stored_entry
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.restores import RESTORED_AT


def to_request(draft: Draft) -> list[str]:
    actor, key = draft.record.actor, key_entry(draft.record.actor, draft.key)
    return [
        RESTORED_AT,
        pending_entry(actor),
        stored_entry(actor),
        copies_entry(draft.digest_as_seen),
        *filter(None, [key, erased_entry(key), draft.envelope]),
        *draft.deliveries.values(),
        *suppression.all_names(draft.recipients),
    ]


def to_approve(stored: bytes) -> list[str]:
    try:
        record = Record.FromString(stored)
    except DecodeError:
        return []  # Its own command will fail over that, and no other.
    return [pending_entry(record.actor), *suppression.all_names(suppression.names_for(record.summary.recipients))]


def to_count(commands: Sequence[Command[object]]) -> tuple[list[str], list[int]]:
    """The grants and the people whose counts the commands will read."""
    judged = [
        (one.draft.record.id, one.draft.verdict) if isinstance(one, WithDraft) else (one.grant_id, one.verdict)
        for one in commands
    ]
    people = [person for _, verdict in judged if verdict and verdict.counting for person in verdict.counting.people]
    return [grant_id for grant_id, _ in judged], people
