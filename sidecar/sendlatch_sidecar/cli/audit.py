"""`audit`: reads the trail through a sidecar, and verifies it without one."""

import json
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer

from sendlatch import Client, fingerprint, from_eml
from sendlatch.errors import Invalid, NotConfigured
from sendlatch.v1 import audit_pb2 as pb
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
    from sendlatch_sidecar.review.presentation import event_in_words

    with connect() as client:
        for event in map(json.loads, _lines(client, tenant=tenant, grant_id=grant, after=after)):
            words = f"{event['seq']:6}  {event['time'][:19]}Z  {event.get('grant', '-')}  {event_in_words(event)}"
            sys.stdout.write((json.dumps(event) if as_json else visible_line(words)) + "\n")


def export(output: Output = None, tenant: TenantName = "") -> None:
    """Write a tenant's whole chain, ending in a signed checkpoint."""
    if output is None and sys.stdout.isatty():
        raise Invalid("An export is for a file. Give --output, or use `sendlatch audit list`.")
    with connect() as client:
        signed = client.call(pb.GetCheckpointRequest(tenant=tenant))
        with output.open("wb") if output else nullcontext(sys.stdout.buffer) as file:
            file.writelines(line.encode() + b"\n" for line in islice(_lines(client, tenant=tenant), signed.seq))
            file.write(json.dumps({"checkpoint": signed.checkpoint}).encode() + b"\n")
    typer.echo(f"Exported {signed.seq} events.", err=True)


def receipt(grant_id: GrantId, output: Output = None) -> None:
    """Print a signed statement of who asked, who approved and what the mail server said."""
    with connect() as client:
        token = client.call(pb.GetReceiptRequest(grant_id=grant_id)).receipt
    output.write_text(token + "\n") if output else say(token)


def verify(
    file: Annotated[Path, typer.Argument(help="An export or a receipt.")],
    key: Annotated[Path, typer.Option(help="The public key file, signing.pub.")],
    checkpoints: Annotated[list[Path] | None, typer.Option(help="Checkpoints kept elsewhere. May be repeated.")] = None,
    action: Annotated[
        Path | None,
        typer.Option(help="Check a receipt against an .eml file, or the output of `show --json`."),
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
    with file.open("rb") as start:
        is_receipt = start.read(16).removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"eyJ")
    if is_receipt:
        claims = keys.verify(read_text(file), public, keys.RECEIPT)
        if action and _fingerprint_of(action, claims) != claims["fingerprint"]:
            raise Invalid(f"The receipt is genuine, but for another email than {action}.")
        return say_json(claims) if as_json else _say_receipt(claims, action)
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
    )


def _fingerprint_of(path: Path, claims: dict[str, Any]) -> str:
    from google.protobuf.json_format import ParseDict, ParseError

    from sendlatch import EmailAction
    from sendlatch_sidecar.config.tomlfile import read_text

    if path.suffix.lower() != ".json":
        origin = {name: claims[name] for name in ("tenant", "actor", "task", "tool")}
        return fingerprint(from_eml(path.read_bytes(), **origin))
    try:
        shown = json.loads(read_text(path))
        return fingerprint(ParseDict(shown.get("action", shown), EmailAction()))
    except (ValueError, AttributeError, ParseError):
        raise Invalid(f"{path} is neither an action in JSON nor the output of `sendlatch show --json`.") from None


def _say_receipt(claims: dict[str, Any], action: Path | None) -> None:
    lines = [
        f"The receipt is genuine{f', and is for the email in {action}' if action else ''}.",
        f"Grant        {claims['grant']} ({claims['state']})",
        f"Fingerprint  {claims['fingerprint']}",
        f"Requested    {claims['requested']['time']} by {claims['requested']['by']}",
        *(f"Approved     {approval['time']} by {approval['by']}" for approval in claims["approvals"]),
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
