"""A grant in a terminal with what there is to know besides its email: the agent's context, and the drafts before it."""

import typer

from sendlatch import Client, Grant
from sendlatch.v1 import grant_pb2
from sendlatch_sidecar.cli import display
from sendlatch_sidecar.cli.ids import short_id
from sendlatch_sidecar.cli.options import say
from sendlatch_sidecar.review import context, redrafts
from sendlatch_sidecar.review.sections import TEXT

_MARKS = {"added": "{{+{}+}}", "removed": "[-{}-]"}


def print_in_full(client: Client, grant: Grant, source: bool = False) -> None:
    """The email comes last, next to the question about it."""
    if grant.message.context_items:
        _print_context(grant)
    earlier: list[grant_pb2.Grant] = []
    while request := redrafts.next_to_read(grant.message, earlier):
        earlier.append(client.call(request).grant)
    if earlier:
        _print_redraft(redrafts.redraft(grant.message, earlier))
    if grant.message.context_items or earlier:
        typer.secho("\n== The email that would be sent", bold=True)
    display.print_grant(grant, source)


def _print_context(grant: Grant) -> None:
    say(f"\n== {context.heading(grant.actor)}")
    for item in context.items(grant.message.context_items):
        # All of it is behind the bar, so that its people cannot be taken for those of the email.
        parts = ["\n".join([f"({item.title})", *(f"{label}: {value}" for label, value in item.fields)])]
        parts += (block.text if block.title == TEXT else f"({block.title})\n{block.text}" for block in item.blocks)
        display.print_block(f"Item {item.position + 1}", "\n\n".join(parts))
        for cause in item.unread:
            display.print_field("Not all shown", cause, fg="yellow")


def _print_redraft(redraft: redrafts.Redraft) -> None:
    typer.secho("\n== This is a redraft", bold=True)
    for earlier in redraft.rounds:
        display.print_block(f"Draft {short_id(earlier.grant_id)}. {earlier.outcome}.", earlier.words)
    for label, spans in redraft.changes:
        display.print_block(f"Changed: {label}", "".join(_marked(span) for span in spans))
    if redraft.remark:
        typer.secho(f"\n{redraft.remark}", fg="yellow")


def _marked(span: redrafts.Span) -> str:
    text = display.in_local_zone(span.text)
    words = text.rstrip() or text
    return _MARKS.get(span.kind, "{}").format(words) + text[len(words) :]
