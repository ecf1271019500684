"""A campaign as a reviewer is shown it: its template once, and a row for each draft, the odd ones first.

The template with a row's values is all that the row's recipients get. The page and the terminal lay this out, and
choose nothing themselves.
"""

import re
from collections import Counter
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from html import unescape
from typing import NamedTuple

from sendlatch.grant import name_shown
from sendlatch.v1.action_pb2 import EmailAction
from sendlatch.v1.grant_pb2 import LEVEL_CHECK, Flag, Grant
from sendlatch_sidecar.core import caps
from sendlatch_sidecar.review import schedule
from sendlatch_sidecar.review.campaigns import MAX_DRAFTS, Campaign
from sendlatch_sidecar.review.danger import dangers
from sendlatch_sidecar.review.drafts import ATTACHMENTS, BODIES, HTML, TO, in_order, names_and_types
from sendlatch_sidecar.review.markup import mark_for
from sendlatch_sidecar.review.oddities import Oddity, odd_times, oddities, usual
from sendlatch_sidecar.review.presentation import recipients_in_words, span_in_words, state_in_words
from sendlatch_sidecar.review.sections import Sections, sections
from sendlatch_sidecar.review.slots import filled

#: How many characters all the rows may have. Further drafts are left for another round.
MAX_CHARACTERS = 1_000_000
_AROUND = 60
_FEW_WORDS = 14
# Files are compared by the whole of their digests. A person needs only enough to tell them apart.
_DIGEST = re.compile(r"(, SHA-256 [0-9a-f]{8})[0-9a-f]+(?=(, inline)?\)$)", re.MULTILINE)


@dataclass
class Slot:
    #: A field's name, or the number of a slot in the bodies.
    label: str
    values: list[str]
    #: What nearly all have. The template then shows it, and only a row with another value has one.
    usual: str | None
    #: The bodies that it is in.
    bodies: list[str] = field(default_factory=list)
    #: The template's words just before and after it, which tell what it is.
    around: tuple[str, str] = ("", "")

    @property
    def title(self) -> str:
        return f"Slot {self.label}" if self.bodies else self.label


class Difference(NamedTuple):
    """An odd value. Any that is not its slot's usual one is odd."""

    slot: Slot
    value: str
    reads: str
    #: What is odd about it.
    odd: str


class Row(NamedTuple):
    grant: Grant
    #: Its To field in full, where that is a slot without a usual value. Otherwise, enough to tell the row by.
    to: str
    #: For each of `Variation.columns`, the value, and how it reads if that is not plain from its HTML.
    cells: list[tuple[str, str]]
    differences: list[Difference]
    #: Its Check flags, but for those that every draft has.
    flags: list[Flag]
    dangers: list[str]
    #: Who has approved it, and how many must.
    remarks: list[str]

    @property
    def stands_out(self) -> bool:
        return bool(self.dangers or self.differences or self.flags)


@dataclass
class Variation:
    #: A field that all share has its text, and any other its slot.
    fields: list[tuple[str, str | Slot]]
    #: The bodies and their links, and the words of the attachments. Pass each text through `pieces`.
    sections: Sections
    parts: str
    #: The HTML around each slot that is not among its words or links.
    markup: list[str]
    #: The flags that every draft has.
    flags: list[Flag]
    columns: list[Slot]
    rows: list[Row]
    #: The least odd draft, for a preview.
    typical: Grant
    #: How many drafts there was no room for.
    left_out: int
    _slots: list[Slot]
    _mark: re.Pattern[str]

    def pieces(self, text: str) -> list[str | Slot]:
        parts = self._mark.split(text)
        return [self._slots[int(part)] if at % 2 else part for at, part in enumerate(parts) if part]

    def notices(self, own_names: Container[str] = ()) -> Iterator[str]:
        """What a reviewer who votes under these names should know before deciding for all."""
        grants = [row.grant for row in self.rows]
        approvals = Counter(
            "You have" if one.reviewer in own_names else f"{name_shown(one.reviewer, one.display_name)} has"
            for grant in grants
            for one in grant.approvals
        )
        quorums = Counter(grant.quorum for grant in grants)
        if max(quorums) > 1:
            needs = [f"{count:,} need {quorum}" for quorum, count in sorted(quorums.items())]
            words = f"Each needs {max(quorums)} approvals." if len(needs) == 1 else f"Approvals: {', '.join(needs)}."
            for who_has, count in approvals.most_common():
                words += f" {who_has} approved {count:,}."
            yield words
        if windows := [grant.undo.ToMicroseconds() for grant in grants if grant.HasField("undo")]:
            which = "" if len(windows) == len(grants) else f" {len(windows):,} of these"
            yield f"After approval you have {span_in_words(min(windows))} to undo{which}."
        if count := sum(1 for grant in grants if grant.context_count):
            yield f"The agent gave context for {count:,} of these. It is not shown here: open a draft to read it."
        if self.left_out:
            yield f"{self.left_out:,} more with this template are left for another round."


def variation(campaign: Campaign, grants: Mapping[str, Grant]) -> Variation:
    """Of the campaign's drafts that are among `grants`, of which there must be one."""
    ids = sorted(campaign.drafts.keys() & grants.keys())
    drafts = [campaign.drafts[grant_id] for grant_id in ids]
    listed = [grants[grant_id] for grant_id in ids]
    by_label = {
        label: [draft.fields.get(label, campaign.fields.get(label, "")) for draft in drafts]
        for label in in_order(set(campaign.fields).union(*(draft.fields for draft in drafts)))
    }
    if any(grant.HasField("send_at") for grant in listed):
        by_label[schedule.LABEL] = [*map(schedule.moment_of, listed)]
    by_label["Mailbox"] = [grant.mailbox for grant in listed]
    by_label["Agent's note, not sent"] = [grant.note for grant in listed]
    fields: list[tuple[str, str | Slot]] = []
    for label, values in by_label.items():
        if len(set(values)) > 1:
            fields.append((label, Slot(label, values, usual(values))))
        elif values[0]:
            fields.append((label, values[0]))

    # The templates are read as an email is, with a word for each slot.
    mark = mark_for(ids[0], campaign.bodies)
    numbered: dict[tuple[str, ...], Slot] = {}
    text, html, parts = (
        filled(template, [*_marks(body, [draft.slots[at] for draft in drafts], numbered, mark)])
        for at, (body, template) in enumerate(zip(BODIES, campaign.bodies, strict=True))
    )
    shown, pattern = sections(EmailAction(text=text, html=html)), re.compile(f"(?i){mark}([0-9]+)x")
    _give_surroundings(list(numbered.values()), shown, pattern)

    slots = [*(value for _, value in fields if isinstance(value, Slot)), *numbered.values()]
    flags, rows = _rows(listed, slots)
    fitting = list(_fitting(rows))
    return Variation(
        fields=fields,
        sections=shown,
        parts=parts,
        markup=list(_in_markup(html, mark, pattern)),
        flags=flags,
        columns=_columns(slots),
        rows=fitting,
        typical=next((row for row in fitting if not row.stands_out), fitting[-1]).grant,
        left_out=len(rows) - len(fitting),
        _slots=list(numbered.values()),
        _mark=pattern,
    )


def _cell(slot: Slot, at: int) -> tuple[str, str]:
    value = slot.values[at]
    if slot.label == ATTACHMENTS:
        return _DIGEST.sub(r"\1", value), ""
    if "&" in value and HTML in slot.bodies and (reads := unescape(value)) != value.replace("&amp;", "&"):
        return value, reads
    return value, ""


def _marks(body: str, drafts: list[list[str]], numbered: dict[tuple[str, ...], Slot], mark: str) -> Iterator[str]:
    """What stands in each slot of a body. Slots that have the same value in each draft are one."""
    for values in zip(*drafts, strict=True):
        if len(set(values)) == 1:
            yield values[0]
            continue
        slot = numbered.setdefault(values, Slot(str(len(numbered) + 1), list(values), usual(values)))
        slot.bodies.append(body)
        yield f"{mark}{int(slot.label) - 1}x"


def _give_surroundings(slots: list[Slot], shown: Sections, pattern: re.Pattern[str]) -> None:
    """From the first line that each stands in."""
    blocks = [block for block in (*shown.text, *shown.html) if block.kind != "source"]
    for line in reversed([line for block in blocks for line in block.text.splitlines()]):
        parts = pattern.split(line)
        for before, number, after in zip(parts[::2], parts[1::2], parts[2::2], strict=False):
            slots[int(number)].around = (_near(before[::-1], _FEW_WORDS)[::-1], _near(after, _FEW_WORDS))


def _in_markup(html: str, mark: str, pattern: re.Pattern[str]) -> Iterator[str]:
    """Each place is looked for by itself, since one slot may stand both among the words and in a tag."""
    fixed = tuple(pattern.split(html)[::2])
    if len(fixed) == 1:
        return
    shown = sections(EmailAction(html=filled(fixed, [f"{mark}{at}x" for at in range(len(fixed) - 1)])))
    blocks = [block.text for block in shown.html if block.kind != "source"]
    targets = [target.url for target in (*shown.links, *shown.remote)]
    seen = set(pattern.findall(" ".join([*blocks, *targets, *(value for _, value in shown.fields)])))
    for at, found in enumerate(pattern.finditer(html)):
        if str(at) not in seen:
            yield _near(fixed[at][::-1])[::-1] + found[0] + _near(fixed[at + 1])


def _near(text: str, size: int = _AROUND) -> str:
    """Its start, cut between words."""
    return text if len(text) <= size else (text[:size].rpartition(" ")[0] or text[:size]) + "…"


def _oddities(slot: Slot) -> dict[int, Oddity]:
    if slot.label == schedule.LABEL:
        return odd_times(slot.values)
    return oddities(slot.values, names_and_types if slot.label == ATTACHMENTS else str)


def _quorum(grants: list[Grant]) -> int:
    return Counter(grant.quorum for grant in grants).most_common(1)[0][0]


def _columns(slots: list[Slot]) -> list[Slot]:
    return [slot for slot in slots if slot.usual is None and slot.label != TO]


def _rows(grants: list[Grant], slots: list[Slot]) -> tuple[list[Flag], list[Row]]:
    flags = [
        {(flag.level, flag.kind, flag.detail): flag for flag in (*grant.flags, *caps.as_flags(caps.notice(grant)))}
        for grant in grants
    ]
    common = {key: flag for key, flag in flags[0].items() if all(key in some for some in flags)}
    differences: list[list[Difference]] = [[] for _ in grants]
    rarity = [len(grants)] * len(grants)
    for slot in slots:
        for at, oddity in _oddities(slot).items():
            differences[at].append(Difference(slot, *_cell(slot, at), oddity.words))
            rarity[at] = min(rarity[at], oddity.among)
    columns = _columns(slots)
    to = next((slot.values for slot in slots if slot.label == TO and slot.usual is None), None)
    quorum = _quorum(grants)
    rows = [
        Row(
            grant,
            (to[at] or "(none)") if to else recipients_in_words(grant),
            [_cell(slot, at) for slot in columns],
            differences[at],
            [flag for key, flag in flags[at].items() if key[0] == LEVEL_CHECK and key not in common],
            dangers(grant),
            _remarks(grant, quorum),
        )
        for at, grant in enumerate(grants)
    ]
    # A flag that many have must not push a rare value off the first screen.
    flagged = sum(1 for row in rows if row.flags or row.dangers)
    for at, row in enumerate(rows):
        if row.flags or row.dangers:
            rarity[at] = min(rarity[at], flagged - 1 if row.dangers else flagged)
    order = sorted(range(len(rows)), key=lambda at: (not rows[at].stands_out, rarity[at], not rows[at].dangers))
    return list(common.values()), [rows[at] for at in order]


def _remarks(grant: Grant, usual_quorum: int) -> list[str]:
    notice = caps.notice(grant)  # It is among the row's flags.
    unusual = grant.approvals or grant.reason != notice or grant.quorum != usual_quorum
    return [state_in_words(grant).replace(notice, "").strip()] if unusual else []


def _fitting(rows: list[Row]) -> Iterator[Row]:
    room = MAX_CHARACTERS
    for row in rows[:MAX_DRAFTS]:
        yield row
        room -= len(row.to) + sum(len(value) for value, _ in row.cells) + sum(len(one.value) for one in row.differences)
        if room < 0:
            return
