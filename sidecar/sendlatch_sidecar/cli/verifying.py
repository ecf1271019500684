"""`audit verify`: checks an export or a receipt without a sidecar."""

import json
from base64 import urlsafe_b64decode
from codecs import BOM_UTF8
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from sendlatch import fingerprint
from sendlatch.errors import Invalid
from sendlatch_sidecar.audit.kinds import RECEIPT
from sendlatch_sidecar.cli.options import AsJson, say, say_json
from sendlatch_sidecar.cli.progress import Show, progress_bar
from sendlatch_sidecar.screening.characters import visible_line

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


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1024).removeprefix(BOM_UTF8).lstrip()


def is_receipt(path: Path) -> bool:
    """By what its header says. Its signature is not checked."""
    try:
        return bool(json.loads(urlsafe_b64decode(_start_of(path).partition(b".")[0] + b"=="))["typ"] == RECEIPT)
    except (ValueError, KeyError, TypeError):
        return False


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
    from sendlatch_sidecar.audit import keys
    from sendlatch_sidecar.audit.verify import verify_export
    from sendlatch_sidecar.config.tomlfile import read_text

    public = keys.load_public(key)
    if _start_of(file).startswith(b"eyJ"):
        claims = keys.verify(read_text(file), public, RECEIPT)
        if checkpoints:
            raise Invalid(f"--checkpoints goes with an export, and {file} is a receipt.")
        matched = _match(action, claims) if action else None
        if as_json:
            return say_json(claims | {"matched": matched} if matched else claims)
        return _say_receipt(claims, action, matched)
    if action:
        raise Invalid(f"--action goes with a receipt, and {file} is not one.")

    kept = (line for path in checkpoints or () for line in read_text(path).splitlines())
    with progress_bar() as show:
        verified = verify_export(_lines_of(file, show), public, kept)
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


def _lines_of(path: Path, show: Show) -> Iterator[bytes]:
    done, size = 0, path.stat().st_size
    with path.open("rb") as file:
        while lines := file.readlines(2**20):
            show("Verifying", done := done + sum(map(len, lines)), size)
            yield from lines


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
