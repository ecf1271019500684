"""A grant in a terminal. Whatever came from an email is made visible, and body lines are set behind a bar."""

import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from datetime import UTC
from typing import Any

import typer

from sendlatch import EmailAction, Grant, State
from sendlatch.grant import Flag, Level
from sendlatch_sidecar.cli.ids import short_id
from sendlatch_sidecar.review import schedule
from sendlatch_sidecar.review.delivery import in_undo_window
from sendlatch_sidecar.review.presentation import (
    agent_in_words,
    approvers,
    attachment_in_words,
    header_fields,
    span_in_words,
    state_in_words,
    warns_possibly_sent,
)
from sendlatch_sidecar.review.sections import Block, sections, target_in_words
from sendlatch_sidecar.screening.characters import visible, visible_line

_COLOURS = {Level.NOTE: None, Level.CHECK: "yellow", Level.DANGER: "red"}
_LABEL = 13


def print_row(grant: Grant) -> None:
    summary = grant.summary
    more = f" +{summary.recipient_count - 1}" if summary.recipient_count > 1 else ""
    worst = next((flag for flag in grant.flags if flag.level is not Level.NOTE), None)
    warning = typer.style(f"  [{worst.kind}]", fg=_COLOURS[worst.level]) if worst else ""
    if warns_possibly_sent(grant.message):
        warning += typer.style("  [possibly sent]", fg="red")
    if grant.changes_requested or grant.revises:
        warning += "  [changes requested]" if grant.changes_requested else "  [redraft]"
    if grant.send_at and grant.state in (State.PENDING, State.APPROVED):
        warning += f"  [{' '.join(_timing(grant)[:2])}]"
    # A program takes the whole id from the first column. On a screen it would leave no room for the rest.
    name = short_id(grant.id) if sys.stdout.isatty() else grant.id
    start = f"{name}  {grant.state.name:10} {grant.create_time.astimezone():%Y-%m-%d %H:%M}"
    line = f"{start}  {grant.actor}  {''.join(summary.recipients[:1])}{more}  {summary.subject}"
    for name, approval in zip(approvers(grant.message), grant.message.approvals, strict=True):
        at = approval.time.ToDatetime(UTC).astimezone()
        warning += typer.style(visible_line(f"  [approved by {name}, {at:%Y-%m-%d %H:%M}]"), fg="green")
    typer.echo(visible_line(line) + warning)


def print_rule() -> None:
    typer.secho("\n" + "=" * 60, bold=True)


def print_outcome(grant: Grant) -> None:
    typer.echo(visible_line(f"{grant.id}  {grant.state.name}  {state_in_words(grant.message)}"))
    _print_send_at(grant)
    print_undo([grant], short_id(grant.id))


def in_local_zone(text: str) -> str:
    """Any text but a time is left as it is."""
    if not isinstance(text, schedule.Moment):
        return text
    return f"{text.stamp.ToDatetime(UTC).astimezone():{schedule.layout(text.stamp)} %Z} (your time)"


def _timing(grant: Grant) -> tuple[str, str, str]:
    label, then = schedule.timing(grant.message, time.time_ns() // 1000)
    return label, in_local_zone(schedule.moment_of(grant.message)), then


def _print_send_at(grant: Grant) -> None:
    if grant.send_at:
        label, moment, then = _timing(grant)
        print_field(label, f"{moment}. {then}".strip(), bold=True)


def print_undo(grants: Iterable[Grant], named: str) -> None:
    """For those that are approved and still held back. `named` is what `revoke` takes for them."""
    now = time.time_ns() // 1000
    if ends := [grant.message.not_before.ToDatetime(UTC) for grant in grants if in_undo_window(grant.message, now)]:
        print_field("Undo", f"Until {min(ends).astimezone():%Y-%m-%d %H:%M:%S %Z}, with: sendlatch revoke {named}")


def print_grant(grant: Grant, source: bool = False) -> None:
    """The people and flags come last, so that a long body cannot push them out of sight."""
    if grant.note:
        print_block(f"Note from the agent {grant.actor}. It is not sent, and not checked.", grant.note)
    if not grant.purged:
        print_email(grant.action, source)
    typer.echo()
    print_field("Grant", grant.id)
    print_field("Fingerprint", grant.fingerprint)
    print_field("Agent", agent_in_words(grant.message))
    if grant.mailbox:
        print_field("Mailbox", grant.mailbox)
    print_field("State", f"{grant.state.name}. {state_in_words(grant.message, grant.message.pause)}")
    _print_send_at(grant)
    if grant.state is State.PENDING and grant.message.HasField("undo"):
        print_field("Undo", f"After approval you have {span_in_words(grant.message.undo.ToMicroseconds())} to undo.")
    if grant.revised_by:
        print_field("Redrafted as", grant.revised_by)
    if grant.state is State.UNCERTAIN:
        print_field("Message-ID", grant.message_id)
        print_field("X-Sendlatch-Id", grant.marker)
        print_field("Claim", str(grant.claim))
    print_flags(grant.flags)


def print_flags(flags: Iterable[Flag]) -> None:
    for flag in flags:
        print_field(flag.level.name.title(), flag.detail or flag.kind, fg=_COLOURS[flag.level])


def print_email(action: EmailAction, source: bool = False) -> None:
    shown = sections(action)
    _blocks([*shown.text, *shown.html], source)
    for part in shown.parts:
        typer.echo()
        for line in _wrapped(visible_line(part.title), 3):
            typer.secho(f"== {line}", bold=True)
        # Behind the bar, so that an attached email's people cannot be taken for this one's.
        width = min(20, max((len(label) for label, _ in part.fields), default=0))
        _barred("\n".join(f"{label:{width}}  " + value.replace("\n", "\n  ") for label, value in part.fields))
        for cause in part.unread:
            print_field("Not all read", cause, fg="yellow")
        _blocks(part.blocks, source)
    for title, targets in (("Links", shown.links), ("Loaded when opened", shown.remote)):
        if targets:
            print_block(title, "\n".join(map(target_in_words, targets)))
    typer.echo()
    for label, value in (*header_fields(action), *shown.fields):
        print_field(label, value, bold=label in ("To", "Cc", "Bcc", "Subject"))
    for file in action.attachments:
        print_field("Attachment", attachment_in_words(file))


def _blocks(blocks: list[Block], source: bool) -> None:
    for block in blocks:
        if source or block.kind != "source":
            print_block(block.title, block.text)


def print_block(title: str, text: str) -> None:
    typer.secho(f"\n{title}", dim=True)
    _barred(text)


def _barred(text: str) -> None:
    if not text:
        return
    lines = visible(text).expandtabs(4).rstrip("\n").split("\n")
    typer.echo("\n".join(f"  | {part}" for line in lines for part in _wrapped(line, 4)))


def print_field(label: str, value: str, **style: Any) -> None:
    indent = max(_LABEL, len(label) + 1)
    for index, part in enumerate(_wrapped(visible_line(value), indent)):
        typer.echo(f"{'' if index else label:{indent}}{typer.style(part, **style)}")


def _wrapped(line: str, indent: int) -> Iterator[str]:
    """Left to the terminal, a long line would wrap to the margin, where it could pose as one of ours."""
    width = max(20, shutil.get_terminal_size().columns - indent)
    if not sys.stdout.isatty() or (len(line) <= width and line.isascii()):
        yield line
        return
    from rich.cells import chop_cells
    from rich.console import Console
    from rich.text import Text

    for wrapped in (
        Text(line).wrap(Console(), width, overflow="fold") if len(line) < 10_000 else chop_cells(line, width)
    ):
        yield str(wrapped)
