"""A reviewer's own version of an email, in a terminal. Whatever stops it, what was typed is kept."""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path

import typer

from sendlatch import Client, EmailAction, Grant, SendlatchError
from sendlatch.errors import Invalid, Stale, Unconfirmed
from sendlatch_sidecar.cli import display
from sendlatch_sidecar.cli.options import say
from sendlatch_sidecar.cli.prompts import ask, confirmed
from sendlatch_sidecar.review import edits


def edit(client: Client, grant: Grant) -> Grant | None:
    """The approved edit, or None if it was given up."""
    typed = edits.editable(grant.action)
    removed: set[int] = set()
    invalid: dict[str, str] = {}
    if "html" not in typed:
        say("The text is Markdown, and the HTML is made from it.")
    choice = "e"
    while choice == "e":
        _change(grant.action, typed, removed, invalid)
        try:
            action = edits.edited(grant.action, typed, removed)
            display.print_rule()
            display.print_email(action)
            choice = ask(a="approve this edit", e="edit it further", d="discard it")
            if choice != "a":
                continue
            if approved := _approve(client, grant, action):
                return approved
        except Stale:
            raise
        except SendlatchError as error:
            say(f"error: {error}")
        say("Not approved. What you typed is kept.")
        choice = ask(e="edit it further", d="discard it")
    return None


def _approve(client: Client, grant: Grant, action: EmailAction) -> Grant | None:
    confirmation = ""
    while True:
        try:
            return client.approve(
                grant.id, grant.fingerprint, edited=action, possibly_sent=grant.possibly_sent, confirmation=confirmation
            )
        except Unconfirmed as held:
            typer.echo()
            display.print_flags(held.warnings)
            if not confirmed("Approve your version in spite of this?"):
                return None
            confirmation = held.confirmation


def _change(original: EmailAction, typed: dict[str, str], removed: set[int], invalid: dict[str, str]) -> None:
    """What cannot go into a field waits in `invalid`, for when that field is opened again."""
    names = [*typed, "attachments"] if original.attachments else [*typed]
    question = f"Field to change ({', '.join(names)}; Enter when done)"
    while field := typer.prompt(question, "", show_default=False).strip():
        if field in typed:
            try:
                invalid[field] = _in_editor(invalid.get(field, typed[field]), field)
                edits.edited(original, {field: invalid[field]})
                typed[field] = invalid.pop(field)
            except SendlatchError as error:
                say(f"error: {error}\nThat field is as it was. Open it again to correct what you typed.")
        elif field in names:
            _toggle_attachment(original, removed)
        else:
            say(f"There is no field {field!r}.")


def _toggle_attachment(original: EmailAction, removed: set[int]) -> None:
    for position, file in enumerate(original.attachments):
        say(f"  {position + 1}. {file.filename}{' (removed)' if position in removed else ''}")
    number = typer.prompt("Number to remove, or to put back", type=int)
    if 1 <= number <= len(original.attachments):
        removed ^= {number - 1}
    else:
        say(f"There is no attachment {number}, so nothing was removed.")


def _in_editor(text: str, field: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"{field}.txt")
        path.write_text(text, "utf-8")
        editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
        try:
            subprocess.run([*shlex.split(editor), path], check=True)
            typed = path.read_text("utf-8-sig")
        except (OSError, subprocess.CalledProcessError, UnicodeError) as error:
            raise Invalid(f"The editor {editor} did not work ({error}). Set EDITOR.") from None
    return typed if text.endswith("\n") else typed.removesuffix("\n")  # Editors add one.
