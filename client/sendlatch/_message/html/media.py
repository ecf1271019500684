"""Which screens a media query holds on."""

import operator
import re
from functools import lru_cache

#: The narrowest and widest screens that mail is read on, and an ordinary window on a desktop, in pixels.
_NARROWEST, _WIDEST, _DESKTOP = 200, 4000, 800
_SIZE = re.compile(r"\( ?(min-|max-)?(?:device-)?(width|height) ?(:|[<>]=?|=) ?([0-9]{1,9}(?:\.[0-9]+)?)(px|r?em)? ?\)")
_SCHEME = re.compile(r"\( ?prefers-color-scheme ?: ?(light|dark) ?\)")
_COMPARISONS = {"min-": operator.ge, "max-": operator.le, ":": operator.eq, "=": operator.eq}
_COMPARISONS |= {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}


def on_desktop(conditions: tuple[str, ...]) -> bool | None:
    """Whether they all hold in an ordinary window in light mode. None if that cannot be told."""
    return _all([_holds(condition, _DESKTOP, True) for condition in conditions])


@lru_cache(maxsize=256)
def on_no_screen(condition: str) -> bool:
    # The answer changes only at a size that the query names.
    named = (round(_pixels(size)) + step for size in _SIZE.finditer(condition) for step in (-1, 0, 1))
    widths = {_DESKTOP, *(width for width in named if _NARROWEST <= width <= _WIDEST)}
    return len(widths) < 20 and all(_holds(condition, width, False) is False for width in widths)


@lru_cache(maxsize=256)
def _holds(condition: str, width: int, desktop: bool) -> bool | None:
    keyword, _, queries = condition.partition(" ")
    if keyword != "@media" or re.search(r"\([^()]*+[(,]|\bor\b", queries):
        return None
    answers = [_query(query.strip(), width, desktop) for query in queries.split(",")]
    return True if True in answers else None if None in answers else False


def _query(query: str, width: int, desktop: bool) -> bool | None:
    terms = query.removeprefix("not ").removeprefix("only ").split(" and ")
    holds = _all([_term(term, width, desktop) for term in terms])
    return not holds if holds is not None and query.startswith("not ") else holds


def _term(term: str, width: int, desktop: bool) -> bool | None:
    if term in ("all", "screen", "print", "speech", "tv", "handheld", "projection", "aural", "braille", "tty"):
        return term in ("all", "screen")
    if scheme := _SCHEME.fullmatch(term):
        return scheme[1] == "light" if desktop else None
    size = _SIZE.fullmatch(term)
    if not size or (size[1] and size[3] != ":") or (not size[5] and float(size[4])):
        return None
    compare, pixels = _COMPARISONS[size[1] or size[3]], _pixels(size)
    if size[2] == "width" and "device" not in term:
        return bool(compare(width, pixels))
    # A height, or the size of the device, does not follow from the window's width.
    answers = {bool(compare(other, pixels)) for other in ((700, 2000) if desktop else (_NARROWEST, _WIDEST))}
    exact = compare is operator.eq and _NARROWEST <= pixels <= _WIDEST
    return None if exact or len(answers) > 1 else answers.pop()


def _pixels(size: re.Match[str]) -> float:
    return float(size[4]) * (1 if size[5] == "px" else 16)


def _all(answers: list[bool | None]) -> bool | None:
    return False if False in answers else None if None in answers else True
