"""`review`: the inbox in a terminal."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import typer

from sendlatch import Client, EmailAction, Grant, Resolution, SendlatchError, State
from sendlatch.errors import Invalid, Unavailable
from sendlatch.v1.audit_pb2 import ListEventsRequest
from sendlatch_sidecar.cli.grants import Task
from sendlatch_sidecar.cli.options import TenantName, connect, say


def review(task: Task = "", tenant: TenantName = "") -> None:
    """Go through what needs a person, oldest first: approve, reject, edit or resolve."""
    from sendlatch_sidecar.review.campaigns import grouped

    with connect() as client:
        waiting = client.list(states=[State.PENDING, State.UNCERTAIN], task=task, tenant=tenant)[::-1]
        if waiting:  # Only a reviewer may read events, so any other token is told before it starts.
            client.call(ListEventsRequest(grant_id=waiting[0].id, page_size=1))
        for drafts in grouped(waiting, lambda grant: grant.message):
            if len(drafts) == 1 or not _review_together(client, drafts):
                for draft in drafts:
                    _review(client, draft.id)
    say("\nThat was the last one." if waiting else "Nothing is waiting for review.")


def _review(client: Client, grant_id: str) -> None:
    from sendlatch_sidecar.cli import display

    grant = client.get(grant_id)
    if grant.state not in (State.PENDING, State.UNCERTAIN):
        return
    _rule()
    display.print_grant(grant)
    while True:
        try:
            if decided := _decide(client, grant):
                display.print_outcome(decided)
            return
        except Unavailable:
            raise
        except SendlatchError as error:
            say(f"error: {error}")


def _decide(client: Client, grant: Grant) -> Grant | None:
    from sendlatch_sidecar.cli import display
    from sendlatch_sidecar.review.edits import body_left_behind

    if grant.state is State.UNCERTAIN:
        choice = _ask(i="it arrived", g="give up", m="mail it again", v="revoke")
        findings = {"i": Resolution.ARRIVED, "g": Resolution.GIVE_UP, "m": Resolution.SEND_AGAIN}
        if choice in findings:
            return client.resolve(grant.id, findings[choice], grant.claim)
        return client.revoke(grant.id) if choice == "v" else None

    while True:
        choice = _ask(a="approve", r="reject", e="edit", **{"h": "HTML source"} if grant.action.html else {})
        if choice == "a":
            return client.approve(grant.id, grant.fingerprint, possibly_sent=grant.possibly_sent)
        if choice == "r":
            return client.reject(grant.id, _reason())
        if choice == "h":
            display.print_grant(grant, source=True)
        elif choice == "e":
            edit = _edit(grant.action)
            _rule()
            display.print_email(edit)
            if body := body_left_behind(grant.action, edit):
                typer.secho(f"\nSome readers will see the {body}, which you have not changed.", fg="yellow")
            if _ask(a="approve this edit", d="discard it") == "a":
                return client.approve(grant.id, grant.fingerprint, edited=edit, possibly_sent=grant.possibly_sent)
        else:
            return None


def _review_together(client: Client, drafts: list[Grant]) -> bool:
    """Shows the first in full and what varies in each other. False means that they are wanted one by one."""
    from sendlatch_sidecar.cli import display
    from sendlatch_sidecar.review.variation import differences

    _rule()
    say(f"{len(drafts)} drafts of the task {drafts[0].task}. The first:")
    model = client.get(drafts[0].id)
    display.print_grant(model)
    shown = {model.id: (model.fingerprint, model.possibly_sent)}
    for number, draft in enumerate(drafts[1:], 2):
        grant = client.get(draft.id)
        display.print_variation(f"Draft {number} differs in", grant, differences(model.action, grant.action))
        shown[grant.id] = (grant.fingerprint, grant.possibly_sent)
    choice = _ask(a=f"approve these {len(shown)}", r=f"reject these {len(shown)}", o="one by one")
    reason = _reason() if choice == "r" else ""
    for grant_id, (fingerprint, warned) in shown.items() if choice in ("a", "r") else ():
        try:
            display.print_outcome(
                client.approve(grant_id, fingerprint, possibly_sent=warned)
                if choice == "a"
                else client.reject(grant_id, reason)
            )
        except Unavailable:
            raise
        except SendlatchError as error:
            say(f"error: {error}")
    return choice != "o"


def _edit(action: EmailAction) -> EmailAction:
    from sendlatch_sidecar.review.edits import editable, edited

    fields = editable(action)
    names = [*fields, "attachments"] if action.attachments else [*fields]
    while field := typer.prompt(
        f"Field to change ({', '.join(names)}; Enter when done)", "", show_default=False
    ).strip():
        if field == "attachments" and action.attachments:
            for number, file in enumerate(action.attachments, 1):
                say(f"  {number}. {file.filename}")
            action = edited(action, {}, [typer.prompt("Number to remove", type=int) - 1])
        elif field in fields:
            try:
                action = edited(action, {field: _in_editor(editable(action)[field], field)})
            except Invalid as error:
                say(f"error: {error}\nThat field is as it was. Your other changes are kept.")
        else:
            say(f"There is no field {field!r}.")
    return action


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


def _ask(**choices: str) -> str:
    choices |= {"s": "skip", "q": "quit"}
    if sys.stdin.isatty():
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # Keys pressed before the email was shown decide nothing.
    menu = "  ".join(f"[{key}] {words}" for key, words in choices.items())
    while (choice := typer.prompt(f"\n{menu}", prompt_suffix="\n> ").strip().lower()) not in choices:
        say(f"Type one of {', '.join(choices)}.")
    if choice == "q":
        raise typer.Exit
    return str(choice)


def _reason() -> str:
    return str(typer.prompt("Reason, for the agent", "", show_default=False))


def _rule() -> None:
    typer.secho("\n" + "=" * 60, bold=True)
