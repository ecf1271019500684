"""The command line. Commands that talk to a sidecar are ordinary clients, and import little until they run."""

import sys
from collections.abc import Iterable, Sequence
from importlib import import_module
from itertools import takewhile
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import typer

_ABOUT = (
    "Ties a human's yes to one exact email, once.\n\nCommands that talk to a sidecar read SENDLATCH_TARGET, "
    "and SENDLATCH_TOKEN or SENDLATCH_TOKEN_FILE. Options go after the command. --version gives the release."
)
_HELP = ["--help", "-h"]
# A command is MODULE.FUNCTION. They are in the order of --help.
_COMMANDS = (
    *("demo.demo", "setup.init", "serve.serve", "probes.health", "probes.prestop"),
    *("grants.request", "grants.list_", "grants.show", "stats.stats", "review.review"),
    *("grants.approve", "grants.reject", "grants.request_changes", "grants.revoke", "grants.resolve"),
    *("retrying.retry", "grants.login_link", "erase.erase"),
)
_GROUPS = {
    "token": ("Add, list and remove tokens.", ("tokens.add", "tokens.list_", "tokens.remove")),
    "mail": ("Check each mailbox, and sign in to one.", ("mail.test", "mail.login")),
    "policy": (
        "Check, test, explain and replay a policy.",
        ("policy.check", "policy.test", "policy.explain", "replay.replay"),
    ),
    "suppress": (
        "Keep the list of those who get no email.",
        ("suppress.add", "suppress.remove", "suppress.list_", "suppress.import_"),
    ),
    "audit": (
        "Read and verify the audit trail.",
        ("audit.list_", "audit.export", "verifying.verify", "audit.receipt", "audit.rotate_key"),
    ),
    "store": (
        "Back up, move and recover the store.",
        ("store.backup", "store.copy", "store.recover", "store.end_recovery"),
    ),
}


def _name_of(command: str) -> str:
    return command.partition(".")[2].rstrip("_").replace("_", "-")


def _group(about: str, commands: Iterable[str]) -> "typer.Typer":
    import typer

    # A traceback's locals could show a token or an email.
    app = typer.Typer(
        help=about, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    app.callback()(lambda: None)  # Or one command would stand in for its group.
    for command in commands:
        module, _, function = command.partition(".")
        app.command(_name_of(command))(getattr(import_module(f"{__name__}.{module}"), function))
    return app


def run(arguments: Sequence[str]) -> None:
    """Loads only the command or group that the arguments name. If they name none, it loads all."""
    if arguments == ["--version"]:
        from importlib.metadata import version

        return print(f"sendlatch {version('sendlatch')}")
    words = list(takewhile(lambda word: not word.startswith("-"), arguments))
    place = 1 if words and words[0] in _GROUPS else 0  # Of the command.
    if words[place : place + 1] == ["help"]:
        arguments = [*(word for word in words if word != "help"), "--help"]
    elif len(words) == place < len(arguments) - 1 and arguments[place] not in ("--", *_HELP):
        print(
            f"Error: Options go after the command: sendlatch {' '.join([*words, 'COMMAND'])} [OPTIONS]", file=sys.stderr
        )
        sys.exit(2)
    names = {*map(_name_of, _COMMANDS), *_GROUPS}
    wanted = names.intersection(arguments[:1]) or names
    app = _group(_ABOUT, (command for command in _COMMANDS if _name_of(command) in wanted))
    for name, (about, commands) in _GROUPS.items():
        if name in wanted:
            app.add_typer(_group(about, commands), name=name)
    app(arguments, prog_name="sendlatch", help_option_names=_HELP)
    return None
