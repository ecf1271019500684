"""What varies between the drafts of one task. Every field is compared, so nothing can vary unseen."""

import re
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any, Literal, NamedTuple

from sendlatch.canonical import changed_fields
from sendlatch.v1.action_pb2 import Attachment, EmailAction, Header, Mailbox, Tool
from sendlatch_sidecar.review.presentation import attachment_in_words, label, mailbox_in_words
from sendlatch_sidecar.review.sections import parts_in_words

#: The fields that are compared a word at a time. The last is what a mail program shows of the attachments.
IN_WORDS = ("text", "html", "parts")
_CONTEXT = 12
# Matching is quadratic at worst. Past this many pairs of words, the whole middle is shown as replaced.
_MAX_PAIRS = 250_000


class Span(NamedTuple):
    kind: Literal["same", "added", "removed", "skipped"]
    text: str


class Difference(NamedTuple):
    field: str
    label: str
    spans: list[Span]


def differences(model: EmailAction, action: EmailAction) -> list[Difference]:
    """How an email differs from `model`, the one that is shown in full."""
    found = []
    for field in changed_fields(model, action):
        before, after = _as_text(getattr(model, field)), _as_text(getattr(action, field))
        spans = _spans(before, after) if field in IN_WORDS else [Span("added", after or "(none)")]
        found.append(Difference(field, label(field), spans))
        if field == "attachments":
            found += _within_attachments(model, action)
    return found


def _within_attachments(model: EmailAction, action: EmailAction) -> list[Difference]:
    """Files that both have are not read again for each draft."""
    pairs = list(zip_longest(model.attachments, action.attachments))
    before, after = (
        parts_in_words([pair[side] for pair in pairs if pair[side] and pair[0] != pair[1]]) for side in (0, 1)
    )
    return [Difference("parts", "In them", _spans(before, after))] if after and after != before else []


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, Mailbox):
        return mailbox_in_words(value)
    if isinstance(value, Attachment):
        return attachment_in_words(value)
    if isinstance(value, Header):
        return f"{value.name}: {value.value}"
    if isinstance(value, Tool):
        return f"{value.name} {value.version}"
    return ", ".join(map(_as_text, value))


def _spans(before: str, after: str) -> list[Span]:
    old, new = re.findall(r"\S+|\s+", before), re.findall(r"\S+|\s+", after)
    shorter = min(len(old), len(new))
    head = next((i for i in range(shorter) if old[i] != new[i]), shorter)
    tail = next((i for i in range(shorter - head) if old[-1 - i] != new[-1 - i]), shorter - head)
    a, b = old[head : len(old) - tail], new[head : len(new) - tail]
    steps = (
        SequenceMatcher(None, a, b).get_opcodes()
        if len(a) * len(b) <= _MAX_PAIRS
        else [("replace", 0, len(a), 0, len(b))]
    )

    spans = _context(old[:head], trail=_CONTEXT)
    for step, a_from, a_to, b_from, b_to in steps:
        if step == "equal":
            spans += _context(a[a_from:a_to], lead=_CONTEXT, trail=_CONTEXT)
        else:
            spans += [Span("removed", "".join(a[a_from:a_to])), Span("added", "".join(b[b_from:b_to]))]
    return [span for span in spans + _context(old[len(old) - tail :], lead=_CONTEXT) if span.text]


def _context(words: list[str], lead: int = 0, trail: int = 0) -> list[Span]:
    """Unchanged words, of which only `lead` at the start and `trail` at the end are shown."""
    if len(words) <= lead + trail:
        return [Span("same", "".join(words))]
    first, last = words[:lead], words[len(words) - trail :]
    return [Span("same", "".join(first)), Span("skipped", " … "), Span("same", "".join(last))]
