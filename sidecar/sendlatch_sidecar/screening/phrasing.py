"""The words in which a text body and an HTML body differ. Figures are left to `figures`.

Words are counted and looked up in threes, and never aligned, since aligning two texts takes quadratic time.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, groupby

from sendlatch._message.patterns import deferred
from sendlatch_sidecar.screening import figures

ADDRESS = deferred(r"©|\b(?:copyright|suite|street|st|road|rd|avenue|ave|blvd|box|floor)\b|, [a-z]{2},? \d{5}\b")
MAX_FOOTER_LINE = 200

_MAX_LABEL_WORDS = 6
_MIN_TABLE_CELLS = 4
_DIGIT = re.compile(r"\d")
_FIGURE_WORDS = "|".join(sorted(word for word in figures.WORDS if word.isalpha()))
_FIGURE = deferred(
    rf"\b[a-z]{{1,2}}\$|\b(?:{_FIGURE_WORDS})\.? ?(?=[$-]?\d)|\d(?:[ .-]?(?:of )?(?:{_FIGURE_WORDS}|[ap]\.m)\b){{1,2}}"
)
_SMALL_PRINT = deferred(
    r"©|\b(?:copyright|rights reserved|unsubscribe|opt.out|preferences|browser|(?:received|receiving) this)\b"
)
_SENTENCE_END = deferred(r"[.!?\u3002](?!\S)")
# Chinese, Japanese and Thai lines are wrapped at any character.
_UNIT = deferred(r"[\u0e00-\u0eff\u3040-\u9fff]|[^\W\d_\u0e00-\u0eff\u3040-\u9fff]+")


def without_tables(html: str, text: str) -> tuple[str, list[str]]:
    """Parts the HTML's lines from the cells of each table of figures that the text leaves out whole."""
    tokens = {token.strip(".,:;|()") for token in text.split()}

    def is_absent_cell(line: str) -> bool:
        own = line.split()
        return len(own) <= _MAX_LABEL_WORDS and not _SENTENCE_END.search(line) and not tokens.issuperset(own)

    kept: list[str] = []
    cells: list[str] = []
    for absent, group in groupby(html.split("\n"), is_absent_cell):
        lines = list(group)
        is_table = absent and len(lines) >= _MIN_TABLE_CELLS and any(map(_DIGIT.search, lines))
        (cells if is_table else kept).extend(lines)
    return "\n".join(kept), cells


def unshared(text: str, html: str, optional: str, link_texts: Iterable[str]) -> tuple[str, str]:
    """What only the text says, and what only the HTML says. Either may have or lack the words of `optional`."""
    spare = Counter(_words(optional))
    labels = [words for words in map(_words, set(link_texts)) if len(words) <= _MAX_LABEL_WORDS]
    ours, theirs = Counter(_words(text)), Counter(_words(html))
    return _surplus(text, theirs + spare, []), _surplus(html, ours + spare, labels)


def reordered(text: str, lines: list[str]) -> Iterator[str]:
    """The sentences among the HTML's lines whose words the text has in another order."""
    words = _words(text)
    lacking, runs = Counter(_words("\n".join(lines))) - Counter(words), set(_threes(words))
    for line in lines:
        for sentence in _SENTENCE_END.split(line)[:-1]:
            own = _words(sentence)
            if lacking.keys().isdisjoint(own) and not runs.issuperset(_threes(own)):
                yield sentence.strip()


def _words(text: str) -> list[str]:
    return _UNIT.findall(_FIGURE.sub(" ", text) if _DIGIT.search(text) else text)


def _threes(words: list[str]) -> Iterator[tuple[str, str, str]]:
    return zip(words, words[1:], words[2:], strict=False)


def _surplus(body: str, others: Counter[str], labels: list[list[str]]) -> str:
    # Saying a whole line twice, as a layout for two screens does, adds nothing.
    lines = {line: _words(line) for line in dict.fromkeys(body.split("\n"))}
    extra = Counter(chain.from_iterable(lines.values())) - others

    def is_absent(words: list[str]) -> bool:
        return 2 * sum(extra[word] > 0 for word in words) > len(words)

    linked = set(chain.from_iterable(labels))
    absent = {word for words in labels if is_absent(words) for word in words}
    for line, words in lines.items():
        if is_absent(words) and _is_footer(line):
            extra.subtract(words)
        elif linked.issuperset(words):
            extra.subtract(word for word in words if word in absent)
    if not (odd := set(+extra)):
        return ""
    tokens = (token for token in dict.fromkeys(body.split()) if not odd.isdisjoint(_UNIT.findall(token)))
    return " ".join(dict.fromkeys(token.strip(".,:;!?()[]<>\"'") for token in tokens))


def _is_footer(line: str) -> bool:
    is_address = _DIGIT.search(line) and ADDRESS.search(line)
    return len(line) < MAX_FOOTER_LINE and bool(is_address or _SMALL_PRINT.search(line))
