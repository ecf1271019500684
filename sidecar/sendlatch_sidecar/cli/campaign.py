"""A campaign in a terminal: its template, a row for each draft, and one decision for those that are chosen."""

import re
import shlex
import time
from collections.abc import Iterator, Sequence

import orjson
import typer

from sendlatch import Client, Grant, SendlatchError, State
from sendlatch.errors import Unavailable
from sendlatch.v1.audit_pb2 import ListEventsRequest
from sendlatch.v1.grant_pb2 import Level
from sendlatch_sidecar.cli import display
from sendlatch_sidecar.cli.background import print_in_full
from sendlatch_sidecar.cli.options import say
from sendlatch_sidecar.cli.prompts import ask, ask_reason, confirmed
from sendlatch_sidecar.review import schedule
from sendlatch_sidecar.review.campaigns import Campaign, Grouping
from sendlatch_sidecar.review.drafts import PARTS, DraftReader
from sendlatch_sidecar.review.meanwhile import NEEDS_EVENTS, change_of
from sendlatch_sidecar.review.sections import target_in_words
from sendlatch_sidecar.review.variation import Row, Slot, Variation, variation

_MAX_REPEATED = 10
#: How much is read before anything is shown. The rest of a task waits for another round.
_BYTES_AT_ONCE = 512 * 2**20


def review_task(client: Client, waiting: list[Grant]) -> Iterator[str]:
    """Takes a task's campaigns in turn, and gives the ids of the drafts that are to be reviewed one by one."""
    ids = [grant.id for grant in waiting]
    while len(ids) > 1:
        grouping, reader, room = Grouping(), DraftReader(), _BYTES_AT_ONCE
        for grant_id in ids:
            if grouping.full or room < 0:
                break
            grant = client.get(grant_id, context=False)
            grouping.add(grant_id, None if grant.purged else reader.read(grant.message, grant.action))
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
    _print(shown)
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
        elif choice != "r" or confirmed(f"Reject {len(chosen)} drafts?"):
            break
    decided = {"a": safe, "r": chosen, "o": []}[choice]
    if decided:
        _decide(client, decided, ask_reason() if choice == "r" else None)
    done = {draft.id for draft in decided}
    return [grant_id for grant_id in ids.values() if grant_id not in done], later


def print_change(client: Client, grant: Grant) -> None:
    """Says what someone else did with a draft."""
    asked = ListEventsRequest(grant_id=grant.id)
    events = client.call(asked).events if grant.message.state in NEEDS_EVENTS else []
    change = change_of(grant.message, [*map(orjson.loads, events)])
    display.print_field("Meanwhile", f"{change.to}: {change.words}", fg="yellow")


def _decide(client: Client, drafts: list[Grant], reason: str | None) -> None:
    """Without a reason, it approves."""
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
    for draft, why in missed:
        if (now := client.get(draft.id)).state is State.PENDING:
            display.print_field("Not decided", f"{change_of(now.message, []).to}: {why}", fg="yellow")
        else:
            print_change(client, now)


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


def _print(shown: Variation) -> None:
    def slotted(text: str) -> str:
        return "".join(
            piece if isinstance(piece, str) else _slot(piece) for piece in shown.pieces(display.in_local_zone(text))
        )

    grant, bodies = shown.typical, shown.sections
    title = f"{grant.actor} wants to send {len(shown.rows)} drafts for {grant.task}"
    display.print_rule()
    say(f"{title}. Each is this template, with its own values in the {{slots}}.")
    blocks = [(block.title, block.text) for block in (*bodies.text, *bodies.html) if block.kind != "source"]
    blocks += [("Slots in the HTML's markup", "\n".join(shown.markup)), (PARTS, shown.parts)]
    for heading, targets in (("Links", bodies.links), ("Loaded when opened", bodies.remote)):
        blocks.append((heading, "\n".join(map(target_in_words, targets))))
    for heading, text in blocks:
        if text:
            display.print_block(heading, slotted(text))
    typer.echo()
    for label, value in (*shown.fields, *bodies.fields):
        _lines(label, slotted(value) if isinstance(value, str) else _slot(value))
    for flag in shown.flags:
        display.print_field(Level.Name(flag.level).removeprefix("LEVEL_").title(), flag.detail or flag.kind)

    for number, row in enumerate(shown.rows, 1):
        _print_row(number, row, shown.columns)
    # In a terminal, the first screen is the one above the question.
    notable = [row for row in shown.rows if row.stands_out]
    if notable and len(shown.rows) > _MAX_REPEATED:
        typer.secho(f"\n{len(notable)} of them stand out, and are the first above. Again:", bold=True)
        for number, row in enumerate(notable[:_MAX_REPEATED], 1):
            _print_row(number, row, [])
    say(f"\n{title}.")
    for notice in (*shown.notices(), *schedule.notices([row.grant for row in shown.rows], time.time_ns() // 1000)):
        say(notice)


def _print_row(number: int, row: Row, columns: Sequence[Slot]) -> None:
    typer.echo()
    _lines(f"{number}. To", row.to, bold=True)
    for slot, (value, reads) in zip(columns, row.cells, strict=False):
        _lines(f"  {slot.title}", _value(value, reads))
    for danger in row.dangers:
        display.print_field("  Danger", danger, fg="red")
    for one in row.differences:
        _lines("  Odd", f"{one.slot.title}: {_value(one.value, one.reads)} · {one.odd}", fg="yellow")
    for flag in row.flags:
        display.print_field("  Check", flag.detail or flag.kind, fg="yellow")
    for remark in row.remarks:
        display.print_field("  State", remark)
    if row.grant.context_count:
        display.print_field("  Context", f"Not shown here. To read it, type v and then {number}.")


def _value(value: str, reads: str) -> str:
    return f"{value} (reads as {reads})" if reads else display.in_local_zone(value) or "(none)"


def _lines(label: str, text: str, **style: object) -> None:
    for at, line in enumerate(text.replace("\r\n", "\n").split("\n")):
        display.print_field("" if at else label, line, **style)


def _slot(slot: Slot) -> str:
    return f"{{{slot.label}}}" if slot.usual is None else f"{{{slot.label}: {_value(slot.usual, '')}}}"
