"""Domains as people read them."""

import unicodedata
from collections.abc import Iterable
from functools import lru_cache

import idna

_ASCII_DOUBLES = (("rn", "m"), ("vv", "w"), ("0", "o"), ("1", "l"), ("i", "l"), ("-", ""))
# Scripts that one language writes together.
_EAST_ASIAN = {"CJK", "HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA", "HANGUL", "BOPOMOFO", "IDEOGRAPHIC"}


def readable(domain: str) -> str:
    """The Unicode form of a domain in A-labels."""
    try:
        return idna.decode(domain) if "xn--" in domain else domain
    except UnicodeError:
        return domain


def spelled_out(domain: str) -> str:
    """A domain, and a second form in which it no longer looks like another."""
    return f"{readable(domain)} ({domain if 'xn--' in domain else domain.upper()})"


def within(domain: str, parents: Iterable[str]) -> bool:
    return any(domain == parent or domain.endswith("." + parent) for parent in parents)


def mixes_scripts(domain: str) -> bool:
    if "xn--" not in domain:
        return False
    for label in readable(domain).split("."):
        scripts = {unicodedata.name(letter, "?").split()[0] for letter in label if letter.isalpha()}
        if len(scripts - _EAST_ASIAN) > 1:
            return True
    return False


@lru_cache(4096)
def skeleton(domain: str) -> str:
    """The same for domains that look the same."""
    letters = unicodedata.normalize("NFKD", readable(domain))
    text = "".join(_latin(letter) for letter in letters if not unicodedata.combining(letter))
    for double, single in _ASCII_DOUBLES:
        text = text.replace(double, single)
    return text


def imitates(domain: str, own: str) -> bool:
    """Whether a domain outside `own` looks like it, starts with it, or is one slip away from it."""
    ours, theirs = skeleton(own), skeleton(domain)
    if within(theirs, [ours]) or theirs.startswith(ours + "."):
        return True
    if len(own.partition(".")[0]) < 4 or abs(len(own) - len(domain)) > 1:
        return False
    at = next((i for i, pair in enumerate(zip(own, domain, strict=False)) if pair[0] != pair[1]), len(own))
    a, b = own[at:], domain[at:]
    return a[1:] == b[1:] or a[1:] == b or a == b[1:] or (a[:2] == b[1::-1] and a[2:] == b[2:])


@lru_cache(4096)
def _latin(letter: str) -> str:
    if letter.isascii():
        return letter
    from confusable_homoglyphs import confusables  # Its tables are large, and most mail never needs them.

    for found in confusables.is_confusable(letter, greedy=True) or ():
        for double in found["homoglyphs"]:
            if double["c"].isascii():
                return str(double["c"]).lower()
    return letter
