"""A grant for a program or a file: as JSON, as a table and as an .eml."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC
from typing import Any

import typer
from google.protobuf.json_format import MessageToDict
from google.protobuf.timestamp_pb2 import Timestamp

from sendlatch import Grant, State
from sendlatch._message.addresses import recipients
from sendlatch.errors import NotFound
from sendlatch_sidecar.review.presentation import approvers, recipients_in_words
from sendlatch_sidecar.screening.characters import visible


def as_json(grant: Grant) -> dict[str, Any]:
    fields = MessageToDict(grant.message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True)
    flags = [{"kind": flag.kind, "level": flag.level.name, "detail": flag.detail} for flag in grant.flags]
    return fields | {"state": grant.state.name, "flags": flags, "duplicate": grant.duplicate}


def as_table(grants: Iterable[Grant]) -> Iterator[Iterable[object]]:
    """With its header. Times are local, with their offset."""

    def local(stamp: Timestamp) -> str | None:
        return stamp.ToDatetime(UTC).astimezone().isoformat(timespec="seconds") if stamp.seconds else None

    columns: dict[str, Callable[[Grant], object]] = {
        "id": lambda grant: grant.id,
        "state": lambda grant: grant.state.name,
        "tenant": lambda grant: grant.tenant,
        "actor": lambda grant: grant.actor,
        "task": lambda grant: grant.task,
        "sender": lambda grant: grant.summary.sender,
        "recipients": _every_recipient,
        "subject": lambda grant: grant.summary.subject,
        "requested": lambda grant: local(grant.message.create_time),
        "approved_by": lambda grant: ", ".join(approvers(grant.message)),
        "approved": lambda grant: local(grant.message.approvals[-1].time) if grant.approvals else None,
        "sent": lambda grant: local(grant.message.sent_time) if grant.state is State.SENT else None,
        "possibly_sent": lambda grant: grant.possibly_sent,
        "rule": lambda grant: grant.rule,
        "reason": lambda grant: grant.reason,
        "purged": lambda grant: grant.purged,
        "message_id": lambda grant: grant.message_id,
        "fingerprint": lambda grant: grant.fingerprint,
    }
    yield columns
    for grant in grants:
        yield [cell(grant) for cell in columns.values()]


def _every_recipient(grant: Grant) -> str:
    """A list names only the first few, so the rest take a call."""
    if grant.summary.recipient_count > len(grant.summary.recipients):
        with suppress(NotFound):  # It has been purged meanwhile.
            return ", ".join(recipients(grant.action))
    return recipients_in_words(grant.message)


def print_eml(grant: Grant) -> None:
    from sendlatch.adapter.sent_copy import doubt_about, sent_copy

    copy = sent_copy(grant.message)
    if doubt := doubt_about(grant.message):
        typer.echo(doubt, err=True)
    # An attached email is not encoded, so it could drive a terminal.
    sys.stdout.buffer.write(visible(copy.decode(errors="replace")).encode() if sys.stdout.isatty() else copy)
