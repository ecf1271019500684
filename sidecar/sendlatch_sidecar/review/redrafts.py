"""A redraft beside the draft before it: what was asked for, and what has changed. Every field is compared."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby
from typing import Any, Literal, NamedTuple

from sendlatch.canonical import changed_fields
from sendlatch.v1.action_pb2 import Attachment, EmailAction, Header, Mailbox, Tool
from sendlatch.v1.gate_pb2 import GetRequest
from sendlatch.v1.grant_pb2 import Grant
from sendlatch_sidecar.core import states
from sendlatch_sidecar.review import schedule
from sendlatch_sidecar.review.edits import BODIES, markdown_of
from sendlatch_sidecar.review.presentation import attachment_in_words, label, mailbox_in_words
from sendlatch_sidecar.review.sections import HTML_SOURCE, HTML_WORDS
from sendlatch_sidecar.screening.reading import read

_MAX_ROUNDS = 5
_MAX_CHARACTERS = 100_000
# Matching is quadratic or worse. Past this many pairs of lines and words, a passage is shown as replaced whole.
_MAX_PAIRS = 250_000
_AROUND = 120
_WORD = re.compile(r"\s+|\S+[ \t]*")


class Span(NamedTuple):
    kind: Literal["same", "added", "removed", "skipped"]
    text: str


class Change(NamedTuple):
    label: str
    spans: list[Span]


class Round(NamedTuple):
    grant_id: str
    #: How that draft ended, and what was said.
    outcome: str
    words: str


class Redraft(NamedTuple):
    #: The latest first.
    rounds: list[Round]
    changes: list[Change]
    #: Why there are no changes to show, if there are none.
    remark: str


def next_to_read(grant: Grant, earlier: Sequence[Grant]) -> GetRequest | None:
    """Asks for the draft before those in `earlier`, until there are enough for `redraft`."""
    revises = (earlier[-1] if earlier else grant).revises
    return GetRequest(grant_id=revises, omit_action=bool(earlier)) if revises and len(earlier) < _MAX_ROUNDS else None


def redraft(grant: Grant, earlier: Sequence[Grant]) -> Redraft:
    """`earlier` are the drafts before it, the latest first. That one has its email."""
    rounds = [Round(one.id, _outcome(one), one.reason) for one in earlier]
    if grant.purged or earlier[0].purged:
        return Redraft(rounds, [], "Retention or an erasure has removed one of the two, so they cannot be compared.")
    found = list(changes(earlier[0].action, grant.action))
    if earlier[0].send_at != grant.send_at:
        times = [Span("removed", schedule.moment_of(earlier[0])), Span("added", schedule.moment_of(grant))]
        found.insert(0, Change(schedule.LABEL, times))
    return Redraft(rounds, found, "" if found else "Nothing has changed. This is the same email.")


def _outcome(grant: Grant) -> str:
    if grant.changes_requested:
        return "A reviewer asked for changes"
    return {states.EXPIRED: "It expired", states.FAILED: "It was not delivered"}.get(
        grant.state, f"It was {states.NAMES[grant.state].lower()}"
    )


def changes(before: EmailAction, after: EmailAction) -> Iterator[Change]:
    fields = list(changed_fields(before, after))
    was, now = map(markdown_of, (before, after)) if "html" in fields else (None, None)
    for field in fields:
        old, new = getattr(before, field), getattr(after, field)
        if field in BODIES and was is not None and now is not None:
            if field == "html":
                yield Change(label("text"), _Comparison().spans(was, now))
        elif field != "html":
            yield Change(label(field), _Comparison().spans(_in_words(old), _in_words(new)))
        else:
            # Words are easier to compare than markup, unless the markup is all that has changed.
            readings = _reading(old), _reading(new)
            name, pair = (HTML_WORDS, readings) if readings[0] != readings[1] else (HTML_SOURCE, (old, new))
            yield Change(name, _Comparison().spans(*pair))


def _reading(source: str) -> str:
    page = read(EmailAction(html=source)).page
    targets = dict.fromkeys([*(link.target for link in page.links), *page.remote])
    return "\n".join(filter(None, [page.preview_line, page.shown, page.hidden, *targets]))


def _in_words(value: Any) -> str:
    match value:
        case str():
            return value
        case Mailbox():
            return mailbox_in_words(value)
        case Attachment():
            return attachment_in_words(value)
        case Header():
            return f"{value.name}: {value.value}"
        case Tool():
            return f"{value.name} {value.version}"
    return "".join(f"{_in_words(item)}\n" for item in value)


class _Comparison:
    """Matches lines, and then the words of the lines that differ."""

    def __init__(self) -> None:
        self._pairs_left = _MAX_PAIRS

    def spans(self, before: str, after: str) -> list[Span]:
        lines = (text[:_MAX_CHARACTERS].splitlines(keepends=True) for text in (before, after))
        found = []
        for same, old, new in self._runs(*lines):
            for same_words, was, now in [(True, old, new)] if same else self._runs(*map(_WORD.findall, (old, new))):
                found += [Span("same", now)] if same_words else [Span("removed", was), Span("added", now)]
        runs = groupby((span for span in found if span.text), lambda span: span.kind)
        found = list(_shortened([Span(kind, "".join(span.text for span in run)) for kind, run in runs]))
        if max(len(before), len(after)) > _MAX_CHARACTERS:
            found.append(Span("skipped", f"\nOnly the first {_MAX_CHARACTERS:,} characters are compared."))
        return found

    def _runs(self, old: list[str], new: list[str]) -> list[tuple[bool, str, str]]:
        """Whether each stretch is the same, with what it was and what it is."""
        shorter = min(len(old), len(new))
        head = next((at for at in range(shorter) if old[at] != new[at]), shorter)
        tail = next((at for at in range(shorter - head) if old[-1 - at] != new[-1 - at]), shorter - head)
        was, now = old[head : len(old) - tail], new[head : len(new) - tail]
        middle = [(False, "".join(was), "".join(now))]
        if len(was) * len(now) <= self._pairs_left:
            self._pairs_left -= len(was) * len(now)
            middle = []
            steps = SequenceMatcher(None, was, now).get_opcodes()
            for at, (step, a_from, a_to, b_from, b_to) in enumerate(steps):
                a, b = "".join(was[a_from:a_to]), "".join(now[b_from:b_to])
                # A blank line or a lone small word between two changes would only break up a rewritten passage.
                same = step == "equal" and (len(a.strip()) > 4 or at in (0, len(steps) - 1))
                if not same and middle and not middle[-1][0]:
                    _, earlier_a, earlier_b = middle.pop()
                    a, b = earlier_a + a, earlier_b + b
                middle.append((same, a, b))
        start, end = "".join(old[:head]), "".join(old[len(old) - tail :])
        return [(True, start, start), *middle, (True, end, end)]


def _shortened(spans: list[Span]) -> Iterator[Span]:
    """Leaves out the middle of a long unchanged passage."""
    for at, span in enumerate(spans):
        if span.kind != "same" or len(span.text) <= 3 * _AROUND:
            yield span
            continue
        start, end = span.text[:_AROUND], span.text[-_AROUND:]
        if at:
            yield Span("same", start.rpartition(" ")[0] or start)
        yield Span("skipped", " … ")
        if at < len(spans) - 1:
            yield Span("same", end.partition(" ")[2] or end)
