"""Reviewing a task's campaigns in a terminal, with one decision for the drafts that are chosen."""

import re
import shlex
from collections.abc import Iterator

import orjson
import typer

from sendlatch import Client, Grant, SendlatchError, State, canonical
from sendlatch.errors import Unavailable
from sendlatch.v1.audit_pb2 import ListEventsRequest
from sendlatch_sidecar.cli import display
from sendlatch_sidecar.cli.background import print_in_full
from sendlatch_sidecar.cli.campaign_display import print_campaign
from sendlatch_sidecar.cli.emails import stored_emails
from sendlatch_sidecar.cli.options import say
from sendlatch_sidecar.cli.prompts import ask, ask_reason, confirmed
from sendlatch_sidecar.core.plurals import plural
from sendlatch_sidecar.review.campaigns import Campaign, Grouping
from sendlatch_sidecar.review.drafts import DraftReader
from sendlatch_sidecar.review.meanwhile import NEEDS_EVENTS, change_of
from sendlatch_sidecar.review.variation import variation

#: How much is read before anything is shown. The rest of a task waits for another round.
_BYTES_AT_ONCE = 512 * 2**20


def review_task(client: Client, waiting: list[Grant]) -> Iterator[str]:
    """Takes a task's campaigns in turn, and gives the ids of the drafts that are to be reviewed one by one."""
    grants = {grant.id: grant for grant in waiting}
    ids = list(grants)
    while len(ids) > 1:
        grouping, reader, room = Grouping(), DraftReader(), _BYTES_AT_ONCE
        for grant, email in zip(map(grants.__getitem__, ids), stored_emails(client, ids), strict=True):
            if grouping.full or room < 0:
                break
            draft = reader.read(grant.message, canonical.decode(email, grant.fingerprint)) if email else None
            grouping.add(grant.id, draft)
            room -= grant.summary.size
        campaigns = {grant_id: campaign for campaign in grouping.campaigns() for grant_id in campaign.drafts}
        seen: set[str] = set()
        for grant_id in filter(grouping.__contains__, ids):
            if grant_id not in campaigns:
                yield grant_id
            elif grant_id not in seen:
                seen.update(campaigns[grant_id].drafts)
                yield from _review_campaign(client, campaigns[grant_id], waiting[0])
        ids = [grant_id for grant_id in ids if grant_id not in grouping]
    yield from ids


def _review_campaign(client: Client, campaign: Campaign, like: Grant) -> Iterator[str]:
    left = set(campaign.drafts)
    while True:
        drafts = {draft.id: draft for draft in _pending(client, like) if draft.id in left}
        for grant_id in sorted(left - drafts.keys()):
            print_change(client, client.get(grant_id))
        if len(drafts) < 2:
            yield from drafts
            return
        singly, left = _review_together(client, campaign, drafts)
        yield from singly


def _pending(client: Client, like: Grant) -> list[Grant]:
    return client.list(states=[State.PENDING], tenant=like.tenant, actor=like.actor, task=like.task)


def _review_together(client: Client, campaign: Campaign, drafts: dict[str, Grant]) -> tuple[list[str], set[str]]:
    """Gives the ids of the drafts that are to be reviewed one by one, and of those that there was no room for."""
    shown = variation(campaign, {grant_id: draft.message for grant_id, draft in drafts.items()})
    rows = dict(enumerate(shown.rows, 1))
    ids = {number: row.grant.id for number, row in rows.items()}
    later = drafts.keys() - ids.values()
    print_campaign(shown)
    left_out: set[int] = set()
    while True:
        chosen = [drafts[ids[number]] for number in rows if number not in left_out]
        safe = [drafts[ids[number]] for number, row in rows.items() if number not in left_out and not row.dangers]
        choices = {"a": f"approve these {len(safe)}{' without danger' if safe != chosen else ''}"} if safe else {}
        choices |= {"r": f"reject these {len(chosen)}"} if chosen else {}
        choice = ask(**choices, l="leave some out", v="view one", o="one by one")
        if choice == "l":
            left_out = _numbers("Numbers to leave out, such as 1-3 7; Enter for none", len(rows), left_out)
            say(f"Left out, to be reviewed one by one: {', '.join(map(str, sorted(left_out))) or 'none'}.")
        elif choice == "v":
            for number in sorted(_numbers("Number to view", len(rows), set())):
                display.print_rule()
                print_in_full(client, client.get(ids[number]))
        elif choice == "s":
            return [], later
        elif choice != "r" or confirmed(f"Reject {plural(len(chosen), 'draft')}?"):
            break
    decided = {"a": safe, "r": chosen, "o": []}[choice]
    done = {draft.id for draft in decided}
    if decided:
        done -= _decide(client, decided, ask_reason() if choice == "r" else None)
    return [grant_id for grant_id in ids.values() if grant_id not in done], later


def print_change(client: Client, grant: Grant) -> None:
    """Says what someone else did with a draft."""
    asked = ListEventsRequest(grant_id=grant.id)
    events = client.call(asked).events if grant.message.state in NEEDS_EVENTS else []
    change = change_of(grant.message, [*map(orjson.loads, events)])
    display.print_field("Meanwhile", f"{change.to}: {change.words}", fg="yellow")


def _decide(client: Client, drafts: list[Grant], reason: str | None) -> set[str]:
    """Without a reason, it approves. Gives the ids of those that were refused and still wait."""
    first = drafts[0]
    pending = {one.id for one in _pending(client, first)}
    decided, missed = [], []
    for draft in drafts:
        if draft.id not in pending:
            missed.append((draft, ""))
            continue
        try:
            decided.append(approve_as_shown(client, draft) if reason is None else client.reject(draft.id, reason))
        except Unavailable:
            say(f"The sidecar stopped answering after {len(decided)} of {len(drafts)}.")
            raise
        except SendlatchError as error:
            missed.append((draft, str(error)))
    say(f"\nYou {'approved' if reason is None else 'rejected'} {len(decided)} for {first.task}.")
    scope = shlex.join(["--tenant", first.tenant, "--actor", first.actor, "--task", first.task])
    display.print_undo(decided, f"{scope} (that stops all of this task)")
    if later := sum(draft.scheduled for draft in decided):
        say(f"Scheduled, and not sent yet: {later}.")
    if short := sum(1 for draft in decided if draft.state is State.PENDING):
        say(f"{short} still need another reviewer's approval.")
    undecided = set()
    for draft, why in missed:
        if (now := client.get(draft.id)).state is State.PENDING:
            display.print_field("Not decided", f"{change_of(now.message, []).to}: {why}", fg="yellow")
            undecided.add(draft.id)
        else:
            print_change(client, now)
    return undecided


def approve_as_shown(client: Client, grant: Grant) -> Grant:
    return client.approve(grant.id, grant.fingerprint, possibly_sent=grant.possibly_sent)


def _numbers(question: str, last: int, otherwise: set[int]) -> set[int]:
    numbers: set[int] = set()
    for item in typer.prompt(question, "", show_default=False).replace(",", " ").split():
        found = re.fullmatch(r"([0-9]{1,4})(?:-([0-9]{1,4}))?", item)
        if not found or not 1 <= int(found[1]) <= int(found[2] or found[1]) <= last:
            say(f"error: {item} is not a number from 1 to {last}, or a range of them.")
            return otherwise
        numbers.update(range(int(found[1]), int(found[2] or found[1]) + 1))
    return numbers
