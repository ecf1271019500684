"""A campaign in a terminal: its template, and a row for each draft."""

import time
from collections.abc import Sequence

import typer

from sendlatch_sidecar.cli import display
from sendlatch_sidecar.cli.options import say
from sendlatch_sidecar.review import schedule
from sendlatch_sidecar.review.drafts import PARTS
from sendlatch_sidecar.review.presentation import level_in_words
from sendlatch_sidecar.review.sections import target_in_words
from sendlatch_sidecar.review.variation import Row, Slot, Variation

_MAX_REPEATED = 10


def print_campaign(shown: Variation) -> None:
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
        _print_lines(label, slotted(value) if isinstance(value, str) else _slot(value))
    for flag in shown.flags:
        display.print_field(level_in_words(flag), flag.detail or flag.kind)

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
    _print_lines(f"{number}. To", row.to, bold=True)
    for slot, (value, reads) in zip(columns, row.cells, strict=False):
        _print_lines(f"  {slot.title}", _value(value, reads))
    for danger in row.dangers:
        display.print_field("  Danger", danger, fg="red")
    for one in row.differences:
        _print_lines("  Odd", f"{one.slot.title}: {_value(one.value, one.reads)} · {one.odd}", fg="yellow")
    for flag in row.flags:
        display.print_field("  Check", flag.detail or flag.kind, fg="yellow")
    for remark in row.remarks:
        display.print_field("  State", remark)
    if row.grant.context_count:
        display.print_field("  Context", f"Not shown here. To read it, type v and then {number}.")


def _value(value: str, reads: str) -> str:
    return f"{value} (reads as {reads})" if reads else display.in_local_zone(value) or "(none)"


def _print_lines(label: str, text: str, **style: object) -> None:
    for at, line in enumerate(text.replace("\r\n", "\n").split("\n")):
        display.print_field("" if at else label, line, **style)


def _slot(slot: Slot) -> str:
    return f"{{{slot.label}}}" if slot.usual is None else f"{{{slot.label}: {_value(slot.usual, '')}}}"
