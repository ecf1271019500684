"""`audit`: reads the trail through a sidecar, and rotates the key that signs it."""

import json
import os
import sys
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import IO, Annotated, Any

import typer

from sendlatch import Client
from sendlatch._wire.files import writing_whole
from sendlatch.errors import Invalid, NotConfigured
from sendlatch.v1 import audit_pb2 as pb
from sendlatch_sidecar.cli.ids import whole_id
from sendlatch_sidecar.cli.options import (
    DEFAULT_CONFIG,
    ConfigFile,
    GrantId,
    TenantName,
    connect,
    load_config,
    say,
)
from sendlatch_sidecar.cli.verifying import is_receipt
from sendlatch_sidecar.review.export import Export
from sendlatch_sidecar.screening.characters import visible_line

_EVENTS_AT_ONCE = 5000
Output = Annotated[Path | None, typer.Option("--output", "-o", help="Default: standard output.")]


def _lines(client: Client, **wanted: Any) -> Iterator[str]:
    request = pb.ListEventsRequest(page_size=_EVENTS_AT_ONCE, **wanted)
    while True:
        page = client.call(request)
        yield from page.events
        if not page.next_after:
            return
        request.after = page.next_after


def list_(
    grant: Annotated[str, typer.Option(help="Only this grant's events.")] = "",
    after: Annotated[int, typer.Option(min=0, help="Start after this event.")] = 0,
    tenant: TenantName = "",
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each.")] = False,
) -> None:
    """List events, oldest first."""
    from sendlatch_sidecar.cli.rights import tell_limits
    from sendlatch_sidecar.review.presentation import event_in_words

    with connect() as client:
        if grant:
            grant = whole_id(client, grant)
        else:
            tell_limits(client)
        for event in map(json.loads, _lines(client, tenant=tenant, grant_id=grant, after=after)):
            words = f"{event['seq']:6}  {event['time'][:19]}Z  {event.get('grant', '-')}  {event_in_words(event)}"
            sys.stdout.write((json.dumps(event) if as_json else visible_line(words)) + "\n")


def export(output: Output = None, tenant: TenantName = "") -> None:
    """Write a tenant's whole chain, ending in a signed checkpoint."""
    if output is None and sys.stdout.isatty():
        raise Invalid("An export is for a file. Give --output, or use `sendlatch audit list`.")
    with connect() as client:
        signed = client.call(pb.GetCheckpointRequest(tenant=tenant))
        whole = Export(tenant, signed)
        events = (line for request in whole.requests(_EVENTS_AT_ONCE) for line in whole.lines(client.call(request)))
        with _writing(output) as file:
            file.writelines(_extending(output, events) if output and output.is_file() else events)
            file.write(whole.last_line)
    typer.echo(f"Exported {signed.seq} events.", err=True)


def _extending(path: Path, events: Iterator[bytes]) -> Iterator[bytes]:
    """The events, unless the file holds something else: it may be the only evidence of what a store has lost."""
    with path.open("rb") as earlier:
        for kept in filter(None, (line.removeprefix(BOM_UTF8).strip() for line in earlier)):
            if kept.startswith(b'{"checkpoint"'):
                continue
            if not (line := next(events, b"")).startswith(kept):
                raise Invalid(f"{path} holds what this export does not, so it was left alone. Choose another name.")
            yield line
    yield from events


def _writing(path: Path | None) -> AbstractContextManager[IO[bytes]]:
    if path is None:
        return nullcontext(sys.stdout.buffer)
    if path.exists() and not path.is_file():  # A pipe or a device must not be replaced.
        return path.open("wb")
    if not path.resolve().parent.is_dir():
        raise Invalid(f"Cannot write {path}: there is no such folder.")
    os.umask(umask := os.umask(0o077))
    return writing_whole(path, 0o666 & ~umask)


def receipt(grant_id: GrantId, output: Output = None) -> None:
    """Print a signed statement of who asked, who approved and what the mail server said."""
    if output and output.is_file() and output.stat().st_size and not is_receipt(output):
        raise Invalid(f"{output} is not a receipt, so it was left alone. Choose another name.")
    with connect() as client:
        token = client.call(pb.GetReceiptRequest(grant_id=whole_id(client, grant_id))).receipt
    with _writing(output) as file:
        file.write(token.encode() + b"\n")


def rotate_key(config: ConfigFile = DEFAULT_CONFIG) -> None:
    """Replace the signing key. The public file keeps the old one, so old signatures still verify."""
    from sendlatch_sidecar.audit import keys

    path = load_config(config).audit.key
    if path is None:
        raise NotConfigured(f'{config} names no signing key. Add key = "signing.key" under [audit].')
    say(f"Now signing with the key {keys.rotate(path)}. Give verifiers the new {keys.public_path(path)}.")
