"""What several commands share."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sendlatch import Client
from sendlatch.errors import Invalid
from sendlatch_sidecar.screening.characters import visible

if TYPE_CHECKING:
    from sendlatch_sidecar.config.schema import Config

DEFAULT_CONFIG = Path("sendlatch.toml")


def _config_file(path: Path | None) -> Path | None:
    if path is None:
        return None
    path = path / DEFAULT_CONFIG if path.is_dir() else path
    if not path.exists():
        raise Invalid(f"Cannot read {path}. Give --config FILE or set SENDLATCH_CONFIG; `sendlatch init` makes one.")
    return path


def config_option(about: str) -> Any:
    return typer.Option("--config", envvar="SENDLATCH_CONFIG", callback=_config_file, help=about)


ConfigFile = Annotated[Path, config_option("The configuration file.")]
StoreUrl = Annotated[str | None, typer.Option("--store", help="sqlite:PATH or postgresql://...")]
MailUrl = Annotated[
    str | None,
    typer.Option("--mail", help="For every mailbox: smtp(s)://, gmail:, graph:, resend: or maildir:PATH."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
GrantId = Annotated[str, typer.Argument(metavar="GRANT", help="The grant's id, or the short form that `list` shows.")]
TenantName = Annotated[str, typer.Option("--tenant", help="Only this tenant.")]
Task = Annotated[str, typer.Option(help="The piece of work that the email belongs to.")]
Actor = Annotated[str, typer.Option(help="Only this agent's.")]


def connect(target: str | None = None) -> Client:
    """Someone at a terminal should hear soon that the sidecar is not there."""
    return Client(target, timeout=2)


def load_config(path: Path, **flags: str | None) -> "Config":
    from sendlatch_sidecar.config.loading import load

    return load(path, **flags)


def say(text: str = "") -> None:
    """Prints text that may quote an email, so that it cannot drive the terminal."""
    sys.stdout.write(visible(text) + "\n")


def say_json(value: Any) -> None:
    sys.stdout.write(json.dumps(value, indent=2) + "\n")
