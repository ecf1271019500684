"""Finds the few values of a slot that are unlike the rest, and says how."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple, TypeVar

from sendlatch_sidecar.screening import urls

T = TypeVar("T", bound=Hashable)

_PIECE = re.compile(r"\w+(?:[.,'-]\w+)*%?")
_AMOUNT = re.compile(r"[^\w+]{0,2}(\d{1,3}(?:[, .]\d{3}){1,4}|\d{1,15})(?:[.,]\d\d?)?(?: ?[^\d\s]{1,3})?")
_MAX_QUOTED = 80
_MAX_READ = 2000


class Oddity(NamedTuple):
    #: How many drafts are odd in this way. The fewer, the odder.
    among: int
    #: To follow the value, as in "90%, where 197 have 10%".
    words: str


def usual(values: Sequence[T]) -> T | None:
    """The value that nearly all have, if there is one."""
    value, count = Counter(values).most_common(1)[0]
    return value if count > 1 and len(values) - count <= _few(values) else None


def oddities(values: Sequence[str], simplified: Callable[[str], str] = str) -> dict[int, Oddity]:
    """By position. Where a value is odd in several ways, the rarest is given.

    `simplified` gives a value without the parts, such as a digest, that only show whether it equals another.
    """
    found: dict[int, Oddity] = {}
    if len(values) < 3:
        return found
    simple = [*map(simplified, values)]
    tests = [] if usual(values) is not None else [_hosts, _lines, _amounts, _lengths, _lacks]
    for at, oddity in chain(_rare_values(values), *(test(simple) for test in tests)):
        if at not in found or oddity.among < found[at].among:
            found[at] = oddity
    return found


def odd_times(values: Sequence[str]) -> dict[int, Oddity]:
    """The commonest is not quoted, since only a front end can put it in its reader's zone."""
    return dict(_rare(values, lambda _, __, count: f"where {count:,} go at another time"))


def _few(values: Sequence[object]) -> int:
    return max(1, len(values) // 5)


def _rare(features: Sequence[T], in_words: Callable[[T, T, int], str]) -> Iterator[tuple[int, Oddity]]:
    """Most may agree on one feature, or on each of several, as with tiers of discount."""
    counts = Counter(features)
    commonest, most = counts.most_common(1)[0]
    among_several = min(max(1, len(features) // 20), most // 3)
    limit = most - 1 if len(features) - most <= _few(features) else among_several
    odd = [at for at, feature in enumerate(features) if counts[feature] <= limit]
    if len(odd) <= _few(features):
        for at in odd:
            yield at, Oddity(len(odd), in_words(features[at], commonest, most))


def _rare_values(values: Sequence[str]) -> Iterator[tuple[int, Oddity]]:
    return _rare(values, lambda _, commonest, count: f"where {count:,} have {_quoted(commonest)}")


def _hosts(values: Sequence[str]) -> Iterator[tuple[int, Oddity]]:
    """Links often differ for each recipient, and still lead to one place."""
    links = [urls.written_in(value[:_MAX_READ]) for value in values]
    hosts = [", ".join(sorted(set(map(_host, some)))) if some else "" for some in links]
    return _rare(
        hosts, lambda own, common, count: f"leads to {own or 'no site'}, where {count:,} lead to {common or 'none'}"
    )


def _host(url: str) -> str:
    return urls.host(url if "://" in url else f"http://{url}")


def _lines(values: Sequence[str]) -> Iterator[tuple[int, Oddity]]:
    """People and files stand on a line each."""
    counts = [value.count("\n") + 1 if value else 0 for value in values]
    return _rare(counts, lambda own, common, count: f"has {own or 'none'}, where {count:,} have {common or 'none'}")


def _amounts(values: Sequence[str]) -> Iterator[tuple[int, Oddity]]:
    found = [_AMOUNT.fullmatch(value) for value in values]
    if found.count(None) <= _few(values):
        amounts = [int(re.sub(r"\D", "", one[1])) if one else 0 for one in found]
        yield from _far_above(amounts, lambda most: 10 * max(most, 1), "is far larger than the others")
        # Among figures, a value that is none stands out too.
        odd = [at for at, one in enumerate(found) if not one]
        yield from ((at, Oddity(len(odd), "where the others have only a figure")) for at in odd)


def _lengths(values: Sequence[str]) -> Iterator[tuple[int, Oddity]]:
    return _far_above(list(map(len, values)), lambda most: 2 * most + 10, "is far longer than the others")


def _far_above(sizes: list[int], limit_for: Callable[[int], int], words: str) -> Iterator[tuple[int, Oddity]]:
    limit = limit_for(sorted(sizes)[-_few(sizes) - 1])
    odd = [at for at, size in enumerate(sizes) if size > limit]
    return ((at, Oddity(len(odd), words)) for at in odd)


def _lacks(values: Sequence[str]) -> Iterator[tuple[int, Oddity]]:
    """Values that all differ may still share a part, such as the offer in a subject that names its recipient."""
    # What nearly all have is in most of any sample, so the others need only be searched for those few pieces.
    sample = values[:: max(1, len(values) // 20)]
    pieces = Counter(chain.from_iterable(dict.fromkeys(_PIECE.findall(value[:_MAX_READ])) for value in sample))
    for piece, count in pieces.most_common(20):
        if 2 * count > len(sample):
            has = re.compile(rf"(?<!\w)(?<!\w[.,'-]){re.escape(piece)}(?![.,'-]?\w)").search
            odd = [at for at, value in enumerate(values) if not has(value, max(0, value.find(piece)))]
            if len(odd) <= _few(values):
                words = f"lacks {_quoted(piece)}, which {len(values) - len(odd):,} have"
                yield from ((at, Oddity(len(odd), words)) for at in odd)


def _quoted(value: str) -> str:
    return "none" if not value else f"“{value}”" if len(value) <= _MAX_QUOTED else "another"
