"""Which drafts are reviewed together: those of one agent and task that share a template.

Drafts are taken one at a time and let go. Only each template and each draft's values are kept, up to a limit.
"""

import heapq
import re
import zlib
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from html import unescape
from itertools import chain, islice
from typing import NamedTuple

from sendlatch.v1.action_pb2 import EmailAction
from sendlatch.v1.grant_pb2 import Grant
from sendlatch_sidecar.core import states
from sendlatch_sidecar.review.drafts import BODIES, HTML, IN_REPLY_TO, SUBJECT, Draft
from sendlatch_sidecar.review.markup import MarkupCheck
from sendlatch_sidecar.review.slots import Template, count_words, filled, values_in, widened
from sendlatch_sidecar.screening.reading import read

#: The most drafts that one decision covers.
MAX_DRAFTS = 1000
#: How many characters of templates and values are kept for one task.
MAX_KEPT = 8_000_000

_OVERHEAD = 300  # What keeping a draft costs besides its text, in characters.
_MAX_WIDENINGS = 50
_TRIED = 4
_SKETCH_WORDS, _SKETCH_CHARACTERS = 16, 20_000
_TAG = re.compile("<[^<>]*>")
_SENTENCE_ENDS = tuple(".!?:\u3002")
_REPLY = re.compile(r"(?i)(?:(?:re|fwd?|aw|wg|sv): *)+")


class Task(NamedTuple):
    tenant: str
    actor: str
    name: str


def task_of(grant: Grant) -> Task | None:
    """The task whose drafts this one may be reviewed with."""
    return Task(grant.tenant, grant.actor, grant.task) if grant.task and grant.state == states.PENDING else None


class Values(NamedTuple):
    """What one draft has of its own."""

    #: Those that are not as in `Campaign.fields`. One that the draft lacks is empty.
    fields: dict[str, str]
    #: For each body.
    slots: tuple[list[str], ...]
    recipients: Sequence[str]

    @property
    def size(self) -> int:
        return _OVERHEAD + sum(map(len, chain(self.fields.values(), self.recipients, *self.slots)))


class Campaign(NamedTuple):
    """Drafts that share a template. It does not change."""

    fields: dict[str, str]
    bodies: tuple[Template, ...]
    #: By grant id.
    drafts: dict[str, Values]


class _Group:
    """A campaign in the making. Each newcomer is measured against the first draft."""

    def __init__(self, first: Draft) -> None:
        self.first = first
        self.bodies: tuple[Template, ...] = tuple((body,) for body in first.bodies)
        self.drafts = {first.id: Values({}, ([], [], []), first.recipients)}
        self.size = _OVERHEAD + 2 * sum(map(len, first.bodies)) + sum(map(len, first.fields.values()))
        self._first_slots = self.drafts[first.id].slots
        self._widenings = 0
        self._markup = MarkupCheck()
        self._subject = _subject_words(first)

    def take(self, draft: Draft, widen: bool) -> bool:
        if draft.frame != self.first.frame:
            return False
        if (slots := self._slots(draft.bodies, self.bodies)) is not None:
            if not self._resembles(draft, slots, self._first_slots, settled=len(self.drafts) > 1):
                return False
        elif not widen or (slots := self._widen(draft)) is None:
            return False
        mine, theirs = self.first.fields, draft.fields
        fields = {label: value for label, value in theirs.items() if mine.get(label) != value}
        fields |= dict.fromkeys(mine.keys() - theirs.keys(), "")
        self.drafts[draft.id] = values = Values(fields, slots, draft.recipients)
        self.size += values.size
        return True

    def _widen(self, draft: Draft) -> tuple[list[str], ...] | None:
        if self._widenings == _MAX_WIDENINGS:
            return None
        bodies = []
        for template, text in zip(self.bodies, draft.bodies, strict=True):
            if (wider := widened(template, text) if values_in(text, template) is None else template) is None:
                return None
            bodies.append(wider)
        slots, first = self._slots(draft.bodies, bodies), self._slots(self.first.bodies, bodies)
        if slots is None or first is None or not self._resembles(draft, slots, first, settled=False):
            return None
        self._widenings += 1
        drafts, size = {}, self.size
        for grant_id, values in self.drafts.items():
            if (again := self._slots(map(filled, self.bodies, values.slots), bodies)) is None:
                return None
            drafts[grant_id] = values._replace(slots=again)
            size += drafts[grant_id].size - values.size
        if size > MAX_KEPT:
            return None
        self.bodies, self.drafts, self.size, self._first_slots = tuple(bodies), drafts, size, first
        return slots

    def _slots(self, texts: Iterable[str], templates: Iterable[Template]) -> tuple[list[str], ...] | None:
        slots = []
        for body, text, template in zip(BODIES, texts, templates, strict=True):
            values = values_in(text, template)
            if values is None or (body == HTML and not self._markup.passes(template, values)):
                return None
            slots.append(values)
        return tuple(slots)

    def _resembles(
        self, draft: Draft, slots: tuple[list[str], ...], first: tuple[list[str], ...], settled: bool
    ) -> bool:
        """Whether it is the first draft with other values, and not another letter with the same greeting and footer.

        `settled` says that other drafts have already shown these slots to be the template's.
        """
        lost = varying = longest = 0
        differing = [pair for pair in zip(first[0] + first[1], slots[0] + slots[1], strict=True) if pair[0] != pair[1]]
        for ours, theirs in differing:
            replaced = count_words(ours)
            words = max(replaced, count_words(theirs))
            lost, varying, longest = lost + replaced, varying + words, max(longest, words)
        subject = _subject_words(draft)
        shared = len(subject & self._subject)
        if 2 * shared < min(len(subject), len(self._subject)):
            return longest <= 3 and self._words - lost >= max(1, varying if settled else 4 * varying)
        if longest > 4 and (_is_reply(draft) or _is_reply(self.first) or self._is_most_of_letter(differing)):
            return False
        return self._words - lost + shared >= (varying if longest <= 2 else 2 * varying)

    def _is_most_of_letter(self, differing: list[tuple[str, str]]) -> bool:
        """However long a shared footer is, it makes no template of two letters that say different things."""
        letter, words = self._letter
        replaced = (" ".join(unescape(ours).split()) for ours, _ in differing)
        return 2 * sum(count_words(one) for one in replaced if one in letter) > words

    @cached_property
    def _readings(self) -> tuple[str, str]:
        text, html, _ = self.first.bodies
        return text, read(EmailAction(html=html)).page.shown if html else ""

    @cached_property
    def _words(self) -> int:
        return sum(map(count_words, self._readings))

    @cached_property
    def _letter(self) -> tuple[str, int]:
        letter = " ".join(" ".join(map(_above_signature, self._readings)).split())
        return letter, count_words(letter)


class Grouping:
    """The drafts of one task, sorted into campaigns as they are added."""

    def __init__(self) -> None:
        #: Every draft that was added. One without a group is alone for good.
        self._groups: dict[str, _Group | None] = {}
        self._singles: dict[_Group, None] = {}
        self._campaigns: dict[_Group, None] = {}
        self._by_word: defaultdict[int, deque[str]] = defaultdict(lambda: deque(maxlen=2 * _TRIED))
        self._kept = 0
        self._has_new_drafts = False

    def __contains__(self, grant_id: str) -> bool:
        return grant_id in self._groups

    @property
    def size(self) -> int:
        return self._kept + _OVERHEAD * len(self._groups)

    @property
    def full(self) -> bool:
        """If so, add no more until some have been dropped."""
        return self._kept > MAX_KEPT

    def add(self, grant_id: str, draft: Draft | None) -> None:
        self._groups[grant_id] = None
        if draft is None:
            return
        self._has_new_drafts = True
        if not self._join(draft, self._latest(), widen=False):
            sketch = _sketch(draft)
            if not self._join(draft, self._likeliest(sketch), widen=True):
                self._groups[grant_id] = group = _Group(draft)
                self._singles[group] = None
                self._kept += group.size
                for word in sketch:
                    self._by_word[word].append(grant_id)
        while self.full and self._singles:
            self._drop(next(iter(self._singles)))

    def keep_only(self, ids: Collection[str]) -> None:
        for grant_id in self._groups.keys() - ids:
            if group := self._groups.pop(grant_id):
                size = group.drafts.pop(grant_id).size
                group.size, self._kept = group.size - size, self._kept - size
                if not group.drafts:
                    self._drop(group)
                elif grant_id == group.first.id or len(group.drafts) == 1:
                    for word in _sketch(group.first):
                        self._by_word[word].append(next(reversed(group.drafts)))
        for word in [word for word, some in self._by_word.items() if self._groups.keys().isdisjoint(some)]:
            del self._by_word[word]

    def campaigns(self) -> list[Campaign]:
        """Each has had several drafts, though it may be down to one."""
        if self._has_new_drafts and self._campaigns:
            # An odd draft that came first could not be told from an unrelated one until the template had shown itself.
            for single in list(self._singles):
                if self._join(single.first, self._latest(), widen=False):
                    single.drafts.clear()
                    self._drop(single)
        self._has_new_drafts = False
        return [Campaign(group.first.fields, group.bodies, dict(group.drafts)) for group in self._campaigns]

    def _latest(self) -> list[_Group]:
        return list(islice(reversed(self._campaigns), _TRIED))

    def _likeliest(self, sketch: list[int]) -> list[_Group]:
        """Comparing a draft with every group would take quadratic time in a task of unrelated drafts."""
        votes = Counter(self._groups.get(one) for word in sketch for one in self._by_word.get(word, ()))
        del votes[None]
        likeliest = [*self._latest()[:1], *(group for group, _ in votes.most_common(_TRIED) if group)]
        return list(dict.fromkeys([*likeliest, *islice(reversed(self._singles), 1)]))

    def _join(self, draft: Draft, groups: list[_Group], widen: bool) -> bool:
        for group in groups:
            size = group.size
            if group.take(draft, widen):
                self._groups[draft.id] = group
                self._kept += group.size - size
                self._singles.pop(group, None)
                self._campaigns.pop(group, None)
                self._campaigns[group] = None
                return True
        return False

    def _drop(self, group: _Group) -> None:
        self._singles.pop(group, None)
        self._campaigns.pop(group, None)
        self._groups |= dict.fromkeys(group.drafts)
        self._kept -= group.size


def _above_signature(text: str) -> str:
    """A signature starts with a short line that is no sentence, after one that is."""
    lines, begun = [line.strip() for line in text.splitlines() if line.strip()], False
    for at, line in enumerate(lines):
        if line.endswith(_SENTENCE_ENDS) or count_words(line) > 4:
            begun = True
        elif begun:
            return "\n".join(lines[:at])
    return text


def _subject_words(draft: Draft) -> set[str]:
    subject = draft.fields.get(SUBJECT, "")
    return set(subject[prefix.end() if (prefix := _REPLY.match(subject)) else 0 :].split())


def _is_reply(draft: Draft) -> bool:
    return IN_REPLY_TO in draft.fields or _REPLY.match(draft.fields.get(SUBJECT, "")) is not None


def _sketch(draft: Draft) -> list[int]:
    """A sample of its words, of which drafts that share a template have much the same."""
    text, html, _ = draft.bodies
    words = text[:_SKETCH_CHARACTERS] or _TAG.sub(" ", html[-_SKETCH_CHARACTERS:])
    return heapq.nsmallest(_SKETCH_WORDS, set(map(zlib.crc32, words.encode().split())))
