"""An email as plain text of a chat message's size, and whether that is enough to approve it from.

It is made of the sections that the page and the terminal show. Unseen characters are already written out.
"""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from sendlatch.errors import Stale
from sendlatch.v1.grant_pb2 import Grant
from sendlatch_sidecar.core import states
from sendlatch_sidecar.review import presentation as words
from sendlatch_sidecar.review import schedule
from sendlatch_sidecar.review.danger import POSSIBLY_SENT, dangers
from sendlatch_sidecar.review.meanwhile import change_of
from sendlatch_sidecar.review.sections import HTML_SOURCE, Sections, sections, target_in_words
from sendlatch_sidecar.screening.characters import visible, visible_line

#: Of all the items together. Slack refuses a message at about 13,000, markup included.
MAX_CHARACTERS = 9000
#: More would push the recipients far out of sight of the buttons.
MAX_LINES = 200
_MARKUP_CHARACTERS = 120
_EXCERPT_CHARACTERS, _EXCERPT_LINES = 600, 12
_TOO_LONG = "It is too long to be shown whole."
_DANGEROUS = "It has a Danger flag."


class Item(NamedTuple):
    #: A `passage` may have several lines.
    kind: Literal["field", "passage", "flag"]
    label: str
    text: str

    @property
    def size(self) -> int:
        return _MARKUP_CHARACTERS + len(self.label) + len(self.text)


class Brief(NamedTuple):
    items: list[Item]
    #: Why it cannot be approved from this, each as a sentence. Empty only if the items hold all that will be sent.
    obstacles: list[str]

    @property
    def is_whole(self) -> bool:
        return {*self.obstacles} <= {POSSIBLY_SENT, _DANGEROUS}

    @property
    def digest(self) -> str:
        """For an approval to quote. It covers what can change under one fingerprint, such as the mailbox."""
        return hashlib.sha256(repr(self).encode(errors="surrogatepass")).hexdigest()[:32]


def brief(grant: Grant) -> Brief:
    """The grant has its email, unless that has been purged."""
    if grant.purged:
        return Brief([], ["Its content has been removed."])
    shown = sections(grant.action)
    obstacles = [*_obstacles(grant, shown)]
    items = [*map(_legible, (*_fields(grant, shown), *_passages(grant, shown), *_flags(grant)))]
    lines = sum(item.text.count("\n") + 1 for item in items)
    if sum(item.size for item in items) > MAX_CHARACTERS or lines > MAX_LINES:
        return Brief(_excerpts(items), [*obstacles, _TOO_LONG])
    return Brief(items, obstacles)


def require_approvable(grant: Grant, digest: str) -> None:
    """`digest` is that of the brief which the reviewer had before them."""
    now = brief(grant)
    if now.obstacles:
        raise Stale(f"This email cannot be approved from a message. {' '.join(now.obstacles)}", grant.id)
    if now.digest != digest:
        raise Stale("Something about this email has changed since the message was written. Read it again.", grant.id)


def standing(grant: Grant, events: Sequence[dict[str, Any]]) -> str:
    """Where it stands, and by whose doing. `events` are needed for the states in `meanwhile.NEEDS_EVENTS`."""
    if grant.purged:  # Events outlive the content, and a reviewer's reason may quote it.
        events = [event | {"reason": ""} for event in events]
    return excerpt(change_of(grant, events).words.rstrip(": "))


def excerpt(text: str) -> str:
    return _cut(visible(text[: _EXCERPT_CHARACTERS + 1]))


def _obstacles(grant: Grant, shown: Sections) -> Iterator[str]:
    if grant.possibly_sent:
        yield POSSIBLY_SENT
    if dangers(Grant(flags=grant.flags)):
        yield _DANGEROUS
    if grant.action.attachments:
        yield "It has attachments."
    if any(block.title == HTML_SOURCE and block.kind != "source" for block in shown.html):
        yield "Its HTML may hold more than these words."
    yield from (f"It has {what}." for what in shown.beyond_words)


def _fields(grant: Grant, shown: Sections) -> Iterator[Item]:
    action = grant.action
    yield Item("field", "Agent", words.agent_in_words(grant))
    for field, label in words.PEOPLE.items():
        if people := words.people(action, field):
            yield Item("field", label, ", ".join(map(words.mailbox_in_words, people)))
        if field == "sender" and grant.mailbox:
            yield Item("field", "Mailbox", grant.mailbox)
    if grant.HasField("send_at"):
        # A message is not rewritten as time passes, so it has the words that held when the email was requested.
        label, then = schedule.timing(grant, grant.create_time.ToMicroseconds())
        yield Item("field", label, f"{schedule.moment_of(grant)}. {then}".strip())
    yield Item("field", "Subject", action.subject or "(no subject)")
    for label, value in (*shown.fields, *words.further_fields(action)):
        yield Item("field", label, value)
    for file in action.attachments:
        yield Item("field", "Attachment", words.attachment_in_words(file))


def _passages(grant: Grant, shown: Sections) -> Iterator[Item]:
    blocks = [block for block in (*shown.text, *shown.html) if block.title != HTML_SOURCE]
    for block in blocks:
        yield Item("passage", block.title, block.text)
    if not blocks:
        yield Item("field", "Body", "(no words)")
    for title, targets in (("Links", shown.links), ("Loaded when opened", shown.remote)):
        if targets:
            yield Item("passage", title, "\n".join(visible_line(target_in_words(one)) for one in targets))
    if grant.note:
        yield Item("passage", "Note from the agent. It is not sent, and not checked.", excerpt(grant.note))


def _flags(grant: Grant) -> Iterator[Item]:
    for flag in grant.flags:
        yield Item("flag", words.level_in_words(flag), flag.detail or flag.kind)
    if grant.state == states.PENDING and grant.HasField("undo"):
        span = words.span_in_words(grant.undo.ToMicroseconds())
        yield Item("flag", "Undo", f"After approval you have {span} to revoke it.")
    if grant.revises:
        yield Item("flag", "Redraft", "The review page has the feedback, and what has changed.")
    if grant.context_count:
        yield Item("flag", "Context", "The review page has what the agent gave you to read. It is not sent.")


def _legible(item: Item) -> Item:
    text = item.text[:MAX_CHARACTERS]  # That much is too long already, and a body may have millions.
    text = visible(text) if item.kind == "passage" else visible_line(text)
    if len(item.text) > MAX_CHARACTERS:
        text = text.ljust(MAX_CHARACTERS)  # Its line ends may have shrunk, and it must not seem to fit.
    return Item(item.kind, visible_line(item.label), text)


def _excerpts(items: list[Item]) -> list[Item]:
    """The start of each item, for as many as there is room for. Flags get their room first."""
    cut = [item._replace(text=_cut(item.text)) for item in items]
    room, kept = MAX_CHARACTERS, []
    for at in sorted(range(len(cut)), key=lambda at: cut[at].kind != "flag"):
        if (room := room - cut[at].size) >= 0:
            kept.append(at)
    return [cut[at] for at in sorted(kept)]


def _cut(text: str) -> str:
    start = "\n".join(text[:_EXCERPT_CHARACTERS].split("\n")[:_EXCERPT_LINES])
    return text if start == text else f"{start} […]"
