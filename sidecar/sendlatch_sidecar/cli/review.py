"""`review`: the inbox in a terminal."""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path

import typer

from sendlatch import Client, EmailAction, Grant, Resolution, SendlatchError, State
from sendlatch.errors import Invalid, Unavailable
from sendlatch.v1.audit_pb2 import ListEventsRequest
from sendlatch_sidecar.cli.grants import Task
from sendlatch_sidecar.cli.options import TenantName, connect, say
from sendlatch_sidecar.cli.prompts import ask, ask_reason, dangers_understood


def review(task: Task = "", tenant: TenantName = "") -> None:
    """Go through what needs a person, oldest first: approve, reject, edit or resolve."""
    from sendlatch_sidecar.cli.campaign import review_task
    from sendlatch_sidecar.review.campaigns import Task as OneTask
    from sendlatch_sidecar.review.campaigns import task_of

    with connect() as client:
        waiting = client.list(states=[State.PENDING, State.UNCERTAIN], task=task, tenant=tenant)[::-1]
        if waiting:  # Only a reviewer may read events, so any other token is told before it starts.
            client.call(ListEventsRequest(grant_id=waiting[0].id, page_size=1))
        tasks: dict[OneTask | str, list[Grant]] = {}
        for grant in waiting:
            tasks.setdefault(task_of(grant.message) or grant.id, []).append(grant)
        for drafts in tasks.values():
            for grant_id in review_task(client, drafts):
                _review(client, grant_id)
    say("\nThat was the last one." if waiting else "Nothing is waiting for review.")


def _review(client: Client, grant_id: str) -> None:
    from sendlatch_sidecar.cli import display
    from sendlatch_sidecar.cli.campaign import print_change

    grant = client.get(grant_id)
    if grant.state not in (State.PENDING, State.UNCERTAIN):
        print_change(client, grant)
        return
    display.print_rule()
    display.print_grant(grant)
    while True:
        try:
            if decided := _decide(client, grant):
                display.print_outcome(decided)
            return
        except Unavailable:
            raise
        except SendlatchError as error:
            if (now := client.get(grant_id)).state is not grant.state:
                print_change(client, now)
                return
            say(f"error: {error}")


def _decide(client: Client, grant: Grant) -> Grant | None:
    from sendlatch_sidecar.cli import display
    from sendlatch_sidecar.cli.campaign import approve_as_shown
    from sendlatch_sidecar.review.edits import body_left_behind

    if grant.state is State.UNCERTAIN:
        choice = ask(i="it arrived", g="give up", m="mail it again", v="revoke")
        findings = {"i": Resolution.ARRIVED, "g": Resolution.GIVE_UP, "m": Resolution.SEND_AGAIN}
        if choice in findings:
            return client.resolve(grant.id, findings[choice], grant.claim)
        return client.revoke(grant.id) if choice == "v" else None

    while True:
        choice = ask(a="approve", r="reject", e="edit", **{"h": "HTML source"} if grant.action.html else {})
        if choice == "a":
            if dangers_understood(grant):
                return approve_as_shown(client, grant)
        elif choice == "r":
            return client.reject(grant.id, ask_reason())
        elif choice == "h":
            display.print_grant(grant, source=True)
        elif choice == "e":
            edit = _edit(grant.action)
            display.print_rule()
            display.print_email(edit)
            if body := body_left_behind(grant.action, edit):
                typer.secho(f"\nSome readers will see the {body}, which you have not changed.", fg="yellow")
            if ask(a="approve this edit", d="discard it") == "a":
                return client.approve(grant.id, grant.fingerprint, edited=edit, possibly_sent=grant.possibly_sent)
        else:
            return None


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
