"""`audit`: reads the trail through a sidecar, and verifies it without one."""

import json
import os
import sys
from base64 import urlsafe_b64decode
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from pathlib import Path
from typing import IO, Annotated, Any

import typer

from sendlatch import Client, fingerprint
from sendlatch._wire.files import writing_whole
from sendlatch.errors import Invalid, NotConfigured, SendlatchError
from sendlatch.v1 import audit_pb2 as pb
from sendlatch_sidecar.cli.ids import whole_id
from sendlatch_sidecar.cli.options import (
    DEFAULT_CONFIG,
    AsJson,
    ConfigFile,
    GrantId,
    TenantName,
    connect,
    load_config,
    say,
    say_json,
)
from sendlatch_sidecar.screening.characters import visible_line

Output = Annotated[Path | None, typer.Option("--output", "-o", help="Default: standard output.")]

_SHOWN = "Checked      From, To, Cc, {}Reply-To, subject, bodies, attachments, thread and further approved headers"
_ADDED = "line ends, spacing and order in headers, the order of files, and headers that sending adds, such as Date"
_CHECKED = {
    "exact": ["Checked      every field of the approved email, by its fingerprint"],
    "rebuilt": [
        "Checked      every field of the approved email, by its fingerprint, after undoing what sending changes"
    ],
    "delivered": [_SHOWN.format(""), f"Not checked  Bcc, which a delivered copy cannot show; {_ADDED}"],
    "delivered_with_bcc": [_SHOWN.format("Bcc's addresses, "), f"Not checked  {_ADDED}"],
}


def _lines(client: Client, **wanted: Any) -> Iterator[str]:
    request = pb.ListEventsRequest(page_size=5000, **wanted)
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
        events = (line.encode() + b"\n" for line in islice(_lines(client, tenant=tenant), signed.seq))
        count = 0
        with _writing(output) as file:
            for line in _extending(output, events) if output and output.is_file() else events:
                file.write(line)
                count += 1
            if count != signed.seq:
                raise SendlatchError(f"The store gave {count} of the {signed.seq} events that were signed.")
            file.write(json.dumps({"checkpoint": signed.checkpoint}).encode() + b"\n")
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


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1024).removeprefix(BOM_UTF8).lstrip()


def _type_of(path: Path) -> str | None:
    """What the file says that it is, if it starts with a JWS."""
    try:
        return str(json.loads(urlsafe_b64decode(_start_of(path).partition(b".")[0] + b"=="))["typ"])
    except (ValueError, KeyError, TypeError):
        return None


def receipt(grant_id: GrantId, output: Output = None) -> None:
    """Print a signed statement of who asked, who approved and what the mail server said."""
    if output and output.is_file() and output.stat().st_size and _type_of(output) != "sendlatch-receipt":
        raise Invalid(f"{output} is not a receipt, so it was left alone. Choose another name.")
    with connect() as client:
        token = client.call(pb.GetReceiptRequest(grant_id=whole_id(client, grant_id))).receipt
    with _writing(output) as file:
        file.write(token.encode() + b"\n")


def verify(
    file: Annotated[Path, typer.Argument(help="An export or a receipt.")],
    key: Annotated[Path, typer.Option(help="The public key file, signing.pub.")],
    checkpoints: Annotated[list[Path] | None, typer.Option(help="Checkpoints kept elsewhere. May be repeated.")] = None,
    action: Annotated[
        Path | None,
        typer.Option(
            help="Check a receipt against an .eml file, as submitted or as delivered, or the output of `show --json`."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Verify an export or a receipt offline. Exits 1, naming the place, if it has been tampered with."""
    from rich.console import Console
    from rich.progress import open as open_with_progress

    from sendlatch_sidecar.audit import keys
    from sendlatch_sidecar.audit.verify import verify_export
    from sendlatch_sidecar.config.tomlfile import read_text

    public = keys.load_public(key)
    if _start_of(file).startswith(b"eyJ"):
        claims = keys.verify(read_text(file), public, keys.RECEIPT)
        if checkpoints:
            raise Invalid(f"--checkpoints goes with an export, and {file} is a receipt.")
        matched = _match(action, claims) if action else None
        if as_json:
            return say_json(claims | {"matched": matched} if matched else claims)
        return _say_receipt(claims, action, matched)
    if action:
        raise Invalid(f"--action goes with a receipt, and {file} is not one.")

    kept = (line for path in checkpoints or () for line in read_text(path).splitlines())
    console = Console(stderr=True)
    with open_with_progress(
        file, "rb", description="Verifying", console=console, transient=True, disable=not console.is_terminal
    ) as stream:
        verified = verify_export(
            (line for lines in iter(lambda: stream.readlines(2**20), []) for line in lines), public, kept
        )
    if checkpoints and not verified.checkpoints:
        raise Invalid(f"None of the kept checkpoints is for the tenant {verified.tenant}.")
    if as_json:
        return say_json(verified._asdict())
    against = (
        f"and {verified.checkpoints} kept ones" if checkpoints else "alone; give --checkpoints to rule out a rewrite"
    )
    return say(
        f"Intact: {verified.events} events of {verified.tenant}, checked against the export's own checkpoint {against}."
        + (f" Left out {verified.torn} whose writing was cut short." if verified.torn else "")
        + (f" Left out {verified.foreign} signed for another store." if verified.foreign else "")
    )


def _match(path: Path, claims: dict[str, Any]) -> str:
    from sendlatch_sidecar.audit import delivered, matching

    if path.suffix.lower() == ".json":
        if _fingerprint_of_json(path) == claims["fingerprint"]:
            return "exact"
    elif matched := matching.match(path.read_bytes(), claims):
        return matched
    elif delivered.WITHOUT_BCC not in claims:
        raise Invalid(
            f"The receipt is genuine, but for another email than {path}, or for one that had what a delivered copy "
            "cannot show, such as a Bcc. It has only the exact fingerprint. A new receipt covers delivered copies, "
            "unless 0.1.0 has purged the email."
        )
    raise Invalid(f"The receipt is genuine, but for another email than {path}.")


def _fingerprint_of_json(path: Path) -> str:
    from google.protobuf.json_format import ParseDict, ParseError

    from sendlatch import EmailAction
    from sendlatch_sidecar.config.tomlfile import read_text

    try:
        shown = json.loads(read_text(path))
        return fingerprint(ParseDict(shown.get("action", shown), EmailAction()))
    except (ValueError, AttributeError, ParseError):
        raise Invalid(f"{path} is neither an action in JSON nor the output of `sendlatch show --json`.") from None


def _say_receipt(claims: dict[str, Any], action: Path | None, matched: str | None) -> None:
    from sendlatch_sidecar.review.presentation import author

    lines = [
        f"The receipt is genuine{f', and is for the email in {action}' if action else ''}.",
        *(_CHECKED[matched] if matched else ()),
        f"Grant        {claims['grant']} ({claims['state']})",
        f"Fingerprint  {claims['fingerprint']}",
        f"Requested    {claims['requested']['time']} by {author(claims['requested'])}",
        *(f"Approved     {approval['time']} by {author(approval)}" for approval in claims["approvals"]),
        f"Rule         {claims['rule'] or 'none'}",
        f"Mail server  {claims['mail_server'] or 'nothing reported'}",
    ]
    say("\n".join(map(visible_line, lines)))


def rotate_key(config: ConfigFile = DEFAULT_CONFIG) -> None:
    """Replace the signing key. The public file keeps the old one, so old signatures still verify."""
    from sendlatch_sidecar.audit import keys

    path = load_config(config).audit.key
    if path is None:
        raise NotConfigured(f'{config} names no signing key. Add key = "signing.key" under [audit].')
    say(f"Now signing with the key {keys.rotate(path)}. Give verifiers the new {keys.public_path(path)}.")
