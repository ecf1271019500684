"""Domains as people read them."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

from sendlatch_sidecar.screening.characters import normalised

_ASCII_DOUBLES = (("rn", "m"), ("vv", "w"), ("0", "o"), ("1", "l"), ("i", "l"), ("-", ""))
# Scripts that one language writes together.
_EAST_ASIAN = {"CJK", "HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA", "HANGUL", "BOPOMOFO", "IDEOGRAPHIC"}
# Cyrillic letters that pass for Latin ones, and the countries where a name made of them is no disguise.
_LIKE_LATIN = set("\u0430\u0441\u0501\u0435\u04bb\u0456\u0458\u04cf\u043e\u0440\u051b\u0455\u051d\u0445\u0443")
_CYRILLIC_ENDINGS = {"ru", "su", "ua", "by", "bg", "kz", "kg", "mk", "mn", "rs", "uz"}
# Not on the public suffix list, because nobody can register under them.
_RESERVED = {"example", "test", "invalid", "internal"}
_PUBLIC_PROVIDER = re.compile(
    r"(?:gmail|googlemail|outlook|hotmail|live|msn|yahoo|ymail|aol|icloud|gmx|yandex|proton|protonmail)(?:\.\w{2,3}){1,2}"
    r"|(?:me|mac|mail|qq|163|126|naver|zoho|fastmail)\.com|pm\.me"
    r"|web\.de|t-online\.de|orange\.fr|mail\.ru|comcast\.net"
)


def is_public_provider(domain: str) -> bool:
    """Whether it is a well-known one at which anyone can get an address."""
    return bool(_PUBLIC_PROVIDER.fullmatch(domain))


def readable(domain: str) -> str:
    """The Unicode form of a domain in A-labels. Browsers open names that IDNA 2008 forbids, so those count too."""
    if "xn--" not in domain:
        return domain
    try:
        labels = domain.split(".")
        name = ".".join(label[4:].encode().decode("punycode") if label[:4] == "xn--" else label for label in labels)
    except UnicodeError:
        return domain
    # Punycode can spell controls and half a surrogate pair. Joiners belong in Persian and Indic names.
    return name if name.replace("\u200c", "").replace("\u200d", "").isprintable() else domain


def with_a_labels(domain: str) -> str:
    """A domain, after its xn-- form if it has one. That comes first, since the end of a long item is cut off."""
    return f"{domain} ({readable(domain)})" if "xn--" in domain else domain


def spelled_out(domain: str) -> str:
    """A domain, and a second form in which it no longer looks like another."""
    return with_a_labels(domain) if "xn--" in domain else f"{domain} ({domain.upper()})"


def site(host: str) -> str:
    """The domain that somebody registered: acme.co.nz for pay.acme.co.nz."""
    if host.count(".") < 2 or host.rpartition(".")[2].isdigit():
        return host
    return _registered(host)


def is_top_level(label: str) -> bool:
    label = label.lower()
    # The list has some countries only as a rule for what lies beneath them.
    return label in _RESERVED or any(_suffixes().is_public(n, accept_unknown=False) for n in (label, f"co.{label}"))


def is_public_suffix(domain: str) -> bool:
    """Whether a registry gives out the names under it, as with com and co.uk."""
    return bool(_suffixes(only_icann=True).is_public(domain))


def within(domain: str, parents: Iterable[str]) -> bool:
    return f".{domain}".endswith(tuple([f".{parent}" for parent in parents]))


def mixes_scripts(domain: str) -> bool:
    if "xn--" not in domain:
        return False
    labels = readable(domain).split(".")
    latin_ending = labels[-1].isascii() and labels[-1] not in _CYRILLIC_ENDINGS
    for label in labels:
        scripts = {unicodedata.name(letter, "?").split()[0] for letter in label if letter.isalpha()}
        if len(scripts - _EAST_ASIAN) > 1 or (
            latin_ending and scripts and set(filter(str.isalpha, label)) <= _LIKE_LATIN
        ):
            return True
    return False


@lru_cache(4096)
def skeleton(domain: str) -> str:
    """The same for domains that look the same. Stored marks are made from it, so it must not change."""
    letters = normalised("NFKD", readable(domain))
    text = "".join(_latin(letter) for letter in letters if not unicodedata.combining(letter))
    for double, single in _ASCII_DOUBLES:
        text = text.replace(double, single)
    return text


@lru_cache(4096)
def imitates(domain: str, own: str) -> bool:
    """Whether a domain outside `own` looks like it, has it in front of another, or is one slip away from it."""
    ours, theirs = skeleton(own), skeleton(domain)
    if within(theirs, [ours]):
        return True
    if f".{ours}." in f".{theirs}" or f".{own}-" in f".{domain}":
        # acme.com.au is no more a disguise of acme.com than acme.de is.
        return not site(domain).startswith(own + ".")
    # eu1.acme.example is no slip for eu2.acme.example.
    if len(own.partition(".")[0]) < 4 or (own.count(".") > 1 and site(own) == site(domain)):
        return False
    tail = ".".join(readable(domain).split(".")[-own.count(".") - 1 :])
    return _one_slip_apart(readable(own), tail)


def _one_slip_apart(one: str, other: str) -> bool:
    if abs(len(one) - len(other)) > 1:
        return False
    at = next((i for i, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1]), len(one))
    a, b = one[at:], other[at:]
    return a[1:] == b[1:] or a[1:] == b or a == b[1:] or (a[:2] == b[1::-1] and a[2:] == b[2:])


@lru_cache(4096)
def _registered(host: str) -> str:
    return str(_suffixes().privatesuffix(host) or host)


@cache
def _suffixes(only_icann: bool = False) -> Any:
    from publicsuffixlist import PublicSuffixList  # Reads the copy in its package, which takes 50 ms and 3 MB.

    return PublicSuffixList(only_icann=only_icann)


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
