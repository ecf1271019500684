"""A text with slots. Its fixed pieces, with a draft's values between them, are that draft's text exactly.

Comparing two texts takes time in proportion to their length: each difference is resolved within a short window, and
there may be only so many.
"""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from sendlatch._message.patterns import deferred

#: The fixed pieces. There is a slot between each two.
Template = tuple[str, ...]

MAX_VALUE = 2000
MAX_SLOTS = 40

# Chinese and Japanese have no spaces, so each of their characters stands alone.
_UNSPACED = "\u3000-\u30ff\u3400-\u9fff\uff00-\uff65"
# A word runs on through punctuation, so that a slot holds a whole link, address or amount. It stops at the marks of
# HTML and Markdown, so that both bodies have the same values.
_IN_WORD = f'[^\\s<>"*\\[\\]{_UNSPACED}]'
_WORD = deferred(f"{_IN_WORD}*")
_TOKEN = deferred(f"{_IN_WORD}+|\\s+|\\]\\(|.")
_COUNTED = deferred(f"\\w{_IN_WORD}*(?<![{_UNSPACED}])|[\u3040-\u30ff\u3400-\u9fff]{{1,2}}")
_CLOSING = ",.!?:;)"
# Half a surrogate pair, which no email can hold.
_SLOT = "\ud800"
#: How many tokens must agree for a difference to be over.
_AGREEING = 6
_WINDOWS = (150, MAX_VALUE + 200)
_MAX_PAIRS = 2500


class _Gap(NamedTuple):
    """Where two texts differ, after what they share."""

    shared: str
    one: str
    other: str


def values_in(text: str, template: Template) -> list[str] | None:
    """What fills the slots to give this text, if anything short enough does."""
    if len(template) == 1:
        return [] if text == template[0] else None
    at, end = len(template[0]), len(text) - len(template[-1])
    if at > end or not text.startswith(template[0]) or not text.endswith(template[-1]):
        return None
    values = []
    for piece in template[1:-1]:
        found = text.find(piece, at, min(end, at + MAX_VALUE + len(piece)))
        if found < 0:
            return None
        values.append(text[at:found])
        at = found + len(piece)
    return [*values, text[at:end]] if end - at <= MAX_VALUE else None


def filled(template: Template, values: Sequence[str]) -> str:
    return "".join(part for pair in zip(template, [*values, ""], strict=True) for part in pair)


def widened(template: Template, text: str) -> Template | None:
    """The template with more or wider slots, so that it gives this text too. None if they differ too much."""
    compared = _gaps(_SLOT.join(template), text)
    if compared is None:
        return None
    gaps = _joined(_whole_words(compared))
    pieces, closing = [], ""
    for shared, one, other in gaps:
        pieces.append(closing + shared)
        closing = one[-1] if one and one[-1] in _CLOSING and other.endswith(one[-1]) else ""
    return tuple(pieces) if len(pieces) <= MAX_SLOTS + 1 else None


def count_words(text: str) -> int:
    return len(_COUNTED.findall(text))


def _gaps(one: str, other: str) -> list[_Gap] | None:
    """The last has only what the texts share at their end."""
    gaps: list[_Gap] = []
    i = j = 0
    while len(gaps) <= 4 * MAX_SLOTS:
        shared = one[i : i + _agreeing(one, i, other, j)]
        if i + len(shared) == len(one) and j + len(shared) == len(other):
            return [*gaps, _Gap(shared, "", "")]
        shared = shared.removesuffix(_last_word(shared))
        i, j = i + len(shared), j + len(shared)
        differing = next(filter(None, (_until_agreed(one, i, other, j, window) for window in _WINDOWS)), None)
        if differing is None:
            return None
        gaps += _within(shared, *differing)
        i, j = i + sum(map(len, differing[0])), j + sum(map(len, differing[1]))
    return None


def _agreeing(one: str, i: int, other: str, j: int) -> int:
    """For how many characters they agree from here."""
    length, step = 0, 4096
    while step:
        part = one[i + length : i + length + step]
        if len(part) == step and other.startswith(part, j + length):
            length += step
        else:
            step //= 2
    return length


def _until_agreed(one: str, i: int, other: str, j: int, window: int) -> tuple[list[str], list[str]] | None:
    """The tokens of each, up to the nearest place where they agree again."""
    a, b = _tokens(one, i, window), _tokens(other, j, window)
    starts = {run: at for at, run in reversed(list(enumerate(_runs(a))))}
    ends = [(starts[run] + at, at) for at, run in enumerate(_runs(b)) if run in starts]
    if not ends:
        return None
    both, at = min(ends)
    return a[: both - at], b[:at]


def _tokens(text: str, start: int, window: int) -> list[str]:
    """Empty tokens mark the end of the text. Short of the end, the last token may be cut, so it is left out."""
    tokens = _TOKEN.findall(text, start, start + window)
    return [*tokens, *[""] * _AGREEING] if start + window >= len(text) else tokens[:-1]


def _runs(tokens: list[str]) -> Iterator[tuple[str, ...]]:
    return zip(*(tokens[skip:] for skip in range(_AGREEING)), strict=False)


def _within(shared: str, a: list[str], b: list[str]) -> Iterator[_Gap]:
    """Tells apart slots that are only a word or two from each other."""
    small = len(a) * len(b) <= _MAX_PAIRS
    blocks = SequenceMatcher(str.isspace, a, b).get_matching_blocks()[:-1] if small else []
    i = j = 0
    for a_from, b_from, size in [*blocks, (len(a), len(b), 0)]:
        yield _Gap(shared, "".join(a[i:a_from]), "".join(b[j:b_from]))
        i, j = a_from + size, b_from + size
        shared = "".join(a[a_from:i])


def _whole_words(gaps: list[_Gap]) -> list[_Gap]:
    """Gives each gap the words that touch it. Or a value could lengthen a fixed link or figure, and not show it."""
    for at in range(len(gaps) - 1):
        (shared, one, other), after = gaps[at], gaps[at + 1]
        left, right = _last_word(shared), _first_word(after.shared)
        gaps[at] = _Gap(shared.removesuffix(left), left + one + right, left + other + right)
        gaps[at + 1] = after._replace(shared=after.shared.removeprefix(right))
    return gaps


def _joined(gaps: list[_Gap]) -> list[_Gap]:
    """Makes one gap of two that are parted only by a space, or by a word that unlike sentences share by chance."""
    joined: list[_Gap] = []
    for gap in gaps[:-1]:
        while joined and _by_chance(joined[-1], gap):
            before = joined.pop()
            gap = _Gap(before.shared, before.one + gap.shared + gap.one, before.other + gap.shared + gap.other)
        joined.append(gap)
    return [*joined, gaps[-1]]


def _by_chance(before: _Gap, gap: _Gap) -> bool:
    if len(gap.shared) > MAX_VALUE or any(mark in gap.shared for mark in '<>"\n'):
        return False
    sizes = (max(count_words(side.one), count_words(side.other), 1) for side in (before, gap))
    return count_words(gap.shared) < min(sizes)


def _first_word(text: str) -> str:
    found = _WORD.match(text)
    return found[0] if found else ""


def _last_word(text: str) -> str:
    word = _first_word(text[: -MAX_VALUE - 2 : -1])[::-1]
    return word.removeprefix("(") if text.endswith(f"]{word}") else word
