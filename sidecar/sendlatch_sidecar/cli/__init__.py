"""The command line. Commands that talk to a sidecar are ordinary clients, and import little until they run."""

from collections.abc import Callable, Sequence
from typing import Any


def _add(app: Any, commands: Sequence[Callable[..., None]]) -> None:
    for command in commands:
        app.command(command.__name__.rstrip("_").replace("_", "-"))(command)


def run(arguments: Sequence[str]) -> None:
    import typer

    from sendlatch_sidecar.cli import (
        audit,
        demo,
        erase,
        grants,
        mail,
        policy,
        probes,
        replay,
        retrying,
        review,
        serve,
        setup,
        stats,
        store,
        suppress,
        tokens,
        verifying,
    )

    def group(about: str) -> typer.Typer:
        # A traceback's locals could show a token or an email.
        return typer.Typer(
            help=about,
            no_args_is_help=True,
            add_completion=False,
            pretty_exceptions_enable=False,
            rich_markup_mode=None,
        )

    app = group(
        "Ties a human's yes to one exact email, once.\n\nCommands that talk to a sidecar read SENDLATCH_TARGET, "
        "and SENDLATCH_TOKEN or SENDLATCH_TOKEN_FILE."
    )
    top = (
        demo.demo,
        setup.init,
        serve.serve,
        probes.health,
        probes.prestop,
        grants.request,
        grants.list_,
        grants.show,
        stats.stats,
        review.review,
        grants.approve,
        grants.reject,
        grants.request_changes,
        grants.revoke,
        grants.resolve,
        retrying.retry,
        grants.login_link,
        erase.erase,
    )
    _add(app, top)
    groups = {
        "token": ("Add, list and remove tokens.", (tokens.add, tokens.list_, tokens.remove)),
        "mail": ("Check each mailbox, and sign in to one.", (mail.test, mail.login)),
        "policy": (
            "Check, test, explain and replay a policy.",
            (policy.check, policy.test, policy.explain, replay.replay),
        ),
        "suppress": (
            "Keep the list of those who get no email.",
            (suppress.add, suppress.remove, suppress.list_, suppress.import_),
        ),
        "audit": (
            "Read and verify the audit trail.",
            (audit.list_, audit.export, verifying.verify, audit.receipt, audit.rotate_key),
        ),
        "store": (
            "Back up, move and recover the store.",
            (store.backup, store.copy, store.recover, store.end_recovery),
        ),
    }
    for name, (about, commands) in groups.items():
        app.add_typer(sub := group(about), name=name)
        _add(sub, commands)
    if arguments == ["--version"]:
        from importlib.metadata import version

        return typer.echo(f"sendlatch {version('sendlatch')}")
    app(arguments, prog_name="sendlatch")
    return None
