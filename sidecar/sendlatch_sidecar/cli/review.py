"""`review`: the inbox in a terminal."""

import typer

from sendlatch import Client, Grant, Resolution, SendlatchError, State
from sendlatch.errors import Unavailable
from sendlatch_sidecar.cli.options import Task, TenantName, connect, say
from sendlatch_sidecar.cli.prompts import ask, ask_reason, dangers_understood


def review(task: Task = "", tenant: TenantName = "") -> None:
    """Go through what needs a person, oldest first: approve, reject, request changes, edit or resolve."""
    from sendlatch_sidecar.cli import rights
    from sendlatch_sidecar.cli.campaign import review_task
    from sendlatch_sidecar.review.campaigns import Task as OneTask
    from sendlatch_sidecar.review.campaigns import task_of

    with connect() as client:
        rights.need_reviewer(client)
        rights.tell_limits(client)
        waiting = client.list(states=[State.PENDING, State.UNCERTAIN], task=task, tenant=tenant)[::-1]
        tasks: dict[OneTask | str, list[Grant]] = {}
        for grant in waiting:
            tasks.setdefault(task_of(grant.message) or grant.id, []).append(grant)
        for drafts in tasks.values():
            for grant_id in review_task(client, drafts):
                _review(client, grant_id)
    say("\nThat was the last one." if waiting else "Nothing is waiting for review.")


def _review(client: Client, grant_id: str) -> None:
    from sendlatch_sidecar.cli import display
    from sendlatch_sidecar.cli.background import print_in_full
    from sendlatch_sidecar.cli.campaign import print_change

    grant = client.get(grant_id)
    if grant.state not in (State.PENDING, State.UNCERTAIN):
        print_change(client, grant)
        return
    display.print_rule()
    print_in_full(client, grant)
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
    from sendlatch_sidecar.cli.editing import edit

    if grant.state is State.UNCERTAIN:
        unless_revoked = {} if grant.revoked else {"m": "mail it again", "v": "revoke"}
        choice = ask(i="it arrived", g="give up", **unless_revoked)
        findings = {"i": Resolution.ARRIVED, "g": Resolution.GIVE_UP, "m": Resolution.SEND_AGAIN}
        if choice in findings:
            return client.resolve(grant.id, findings[choice], grant.claim)
        return client.revoke(grant.id) if choice == "v" else None

    while True:
        source = {"h": "HTML source"} if grant.action.html else {}
        choice = ask(a="approve", r="reject", c="request changes", e="edit", **source)
        if choice == "a":
            if dangers_understood(grant):
                return approve_as_shown(client, grant)
        elif choice == "r":
            return client.reject(grant.id, ask_reason())
        elif choice == "h":
            display.print_grant(grant, source=True)
        elif choice == "c":
            feedback = typer.prompt("What should the agent change? Enter to go back", "", show_default=False)
            if feedback.strip():
                return client.request_changes(grant.id, feedback.strip())
        elif choice == "e":
            if edited := edit(client, grant):
                return edited
            # The next key is about the agent's draft, so the discarded edit must not be what is on the screen.
            display.print_rule()
            display.print_grant(grant)
        else:
            return None
