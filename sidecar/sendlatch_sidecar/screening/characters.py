"""Characters that a reader cannot see, and how to show them."""

import re
import unicodedata
from itertools import pairwise
from typing import Literal

from sendlatch._message.patterns import deferred

# Controls but for tab and line ends, and Unicode's default-ignorable code points.
_UNSEEN = (
    "\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f"
    "\u2028-\u202e\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb"
    "\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff"
)
INVISIBLE = re.compile(f"[{_UNSEEN}]")
_ASCII_SEEN = bytes(code for code in range(128) if not INVISIBLE.match(chr(code)))
#: Those that reorder text, smuggle it or drive a terminal. The rest have uses in ordinary writing.
DECEPTIVE = deferred("[\0-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\u202d\u202e\U000e0000-\U000e0fff]")
# Emoji are built with joiners, selectors and tags, and Persian and Indic words with joiners.
_PICTURE = "[\xa9\xae\u203c-\u2049\u2122-\u2bff\u3030-\u3299\U0001f000-\U0001faff]"
_SCRIPT = "[\u0620-\u0dff]"
_UNSPACED = "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]"
_ORDINARY = deferred(
    f"(?={INVISIBLE.pattern})(?:"
    f"(?<={_PICTURE})(?:[\ufe0e\ufe0f]?\u200d(?={_PICTURE})|[\ufe0e\ufe0f])|(?<=[0-9#*])\ufe0f(?=\u20e3)"
    f"|(?<={_SCRIPT})[\u200c\u200d](?!{INVISIBLE.pattern})"
    "|(?<=\U0001f3f4)\U000e0067\U000e0062[\U000e0061-\U000e007a]{3}\U000e007f"
    # Where a word may break, and where one ends in Thai, Lao, Burmese and Khmer.
    f"|(?<=[^\\W\\d])\xad(?=[^\\W\\d])|(?<={_UNSPACED})\u200b(?={_UNSPACED})"
    # A byte order mark, and the form of a Chinese character in somebody's name.
    "|\\A\ufeff|(?<=[\u3400-\u9fff])[\ufe00-\ufe02\U000e0100-\U000e011f])"
)
# Fills an empty cell, or the rest of a preview line. It stands between words, so it splits none.
_PADDING = deferred(r"(?<!\S)[\xad\u034f\u200b-\u200d\ufeff]{1,4}(?!\S)|[\u034f\u200c]{1,2}(?!\S)")
_PADDING_CHARACTERS = "\xad\u034f\u200b\u200c\u200d\ufeff \xa0\u2007"
_RIGHT_TO_LEFT = deferred("[\u05d0-\u05f2\u0620-\u06d3\u0710-\u07b1\ufb1d-\ufdfb\ufe70-\ufefc]")
# Marks, embeddings and isolates, but not overrides.
_DIRECTION = re.compile("[\u061c\u200e\u200f\u202a-\u202c\u2066-\u2069]")
_SHOWN = re.compile(f"(?<={_PICTURE})\ufe0f|([{_UNSEEN}\r])")
# Among these is every character that is a combining mark, or that decomposes to one.
_MANY_MARKS = deferred(r"(?:[^\w\0-\u02ff]|[\uff9e\uff9f]){30}")


def unusual(text: str) -> str:
    """All but the visible ASCII of a text, which is many times quicker to search than the whole."""
    return text.encode(errors="surrogatepass").translate(None, _ASCII_SEEN).decode(errors="surrogatepass")


def has_invisible(text: str) -> bool:
    return INVISIBLE.search(unusual(text)) is not None


def without_invisible(text: str) -> str:
    return INVISIBLE.sub("", text) if has_invisible(text) else text


def without_padding(preview_line: str) -> str:
    return preview_line.rstrip(_PADDING_CHARACTERS)


def out_of_place(text: str) -> list[str]:
    """The unseen characters of a text, once each, but for those that ordinary writing has where they stand."""
    if not has_invisible(text):
        return []
    lines = (line for line in text.split("\n") if has_invisible(line))
    text = "\n".join(_DIRECTION.sub("", line) if _RIGHT_TO_LEFT.search(line) else line for line in lines)
    return list(dict.fromkeys(INVISIBLE.findall(_PADDING.sub("", _ORDINARY.sub("", text)))))


def normalised(form: Literal["NFC", "NFD", "NFKC", "NFKD"], text: str) -> str:
    """Sorting a run of marks takes quadratic time, so a run ends after 30, as in Unicode's stream-safe format."""
    if text.isascii() or not _MANY_MARKS.search(unusual(text)):
        return unicodedata.normalize(form, text)
    cuts = [0, *(run.end() for run in _MANY_MARKS.finditer(text)), len(text)]
    return "".join(unicodedata.normalize(form, text[start:end]) for start, end in pairwise(cuts))


def folded(text: str) -> str:
    """One form for texts that read the same: NFKC, case-folded, without unseen characters, and with single spaces."""
    text = without_invisible(text)
    return " ".join(normalised("NFKC", normalised("NFKC", text).casefold()).split())


def code_point(character: str) -> str:
    return f"U+{ord(character):04X}"


def visible(text: str) -> str:
    """Text with each unseen character written out, so that it can hide nothing and move no cursor."""
    return _SHOWN.sub(lambda match: f"[{code_point(match[1])}]" if match[1] else match[0], text.replace("\r\n", "\n"))


def visible_line(text: str) -> str:
    return visible(text).replace("\n", "[U+000A]").replace("\t", " ")
