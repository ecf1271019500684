"""`init`: a new folder with a configuration, a policy and a signing key."""

import hashlib
import shlex
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

import typer

from sendlatch._wire.files import write_whole
from sendlatch.errors import Invalid
from sendlatch_sidecar.cli.options import AsJson, say, say_json
from sendlatch_sidecar.cli.tokens import new_entry
from sendlatch_sidecar.identity.tokens import new_token


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    as_json: AsJson = False,
    save_tokens: Annotated[bool, typer.Option("--save-tokens", help="Write the tokens to DIR/ROLE.token too.")] = False,
) -> None:
    """Write a configuration with an agent, an adapter and a reviewer, and show their tokens once."""
    made = initialise(folder)
    if save_tokens:
        for role, token in made["tokens"].items():
            write_whole(folder / f"{role}.token", token + "\n", 0o600)
    if as_json:
        say_json(made)
    elif save_tokens:
        say(f"Wrote {made['config']}, with each token in a file beside it.")
    else:
        say(f"Wrote {made['config']}. It keeps only hashes, so copy these tokens now:\n")
        for role, token in made["tokens"].items():
            say(f"  {role:9} {token}")
        say(f"\nStart the sidecar:\n\n  sendlatch serve --config {shlex.quote(made['config'])} --web 127.0.0.1:8750")


def initialise(folder: Path) -> dict[str, Any]:
    import tomlkit

    from sendlatch_sidecar.audit import keys
    from sendlatch_sidecar.config.schema import SOCKET_PATH_BYTES

    folder = folder.expanduser().resolve()
    path = folder / "sendlatch.toml"
    if path.exists():
        raise Invalid(f"{path} exists already, and was left as it is. For a new token, use `sendlatch token add`.")
    folder.mkdir(0o700, parents=True, exist_ok=True)
    document = tomlkit.parse((files(__package__) / "sendlatch.toml").read_text())
    socket = folder / "sendlatch.sock"
    if len(bytes(socket)) > SOCKET_PATH_BYTES:
        socket = Path.home() / ".sendlatch" / f"{hashlib.sha256(bytes(folder)).hexdigest()[:12]}.sock"
        document["listen"] = f"unix:{socket}"
    tokens = {role: new_token() for role in ("agent", "adapter", "reviewer")}
    document["principals"] = [
        new_entry(role, [role], ["default"], ["agent"] if role == "adapter" else [], token)
        for role, token in tokens.items()
    ]
    if not (folder / "policy.toml").exists():
        write_whole(folder / "policy.toml", (files(__package__) / "policy.toml").read_text(), 0o644)
    if not (folder / "signing.key").exists():
        keys.rotate(folder / "signing.key")
    write_whole(path, tomlkit.dumps(document), 0o600)
    return {"config": str(path), "target": f"unix:{socket}", "tokens": tokens}
