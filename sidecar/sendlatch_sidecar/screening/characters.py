"""Characters that a reader cannot see, and how to show them."""

import re
import unicodedata

# Controls but for tab and line ends, and Unicode's default-ignorable code points.
_UNSEEN = (
    "\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f"
    "\u2028-\u202e\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb"
    "\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff"
)
INVISIBLE = re.compile(f"[{_UNSEEN}]")
_ASCII_UNSEEN = bytes(code for code in range(128) if INVISIBLE.match(chr(code)))
#: Those that reorder text, smuggle it or drive a terminal. The rest have uses in ordinary writing.
DECEPTIVE = re.compile("[\0-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\u202d\u202e\U000e0000-\U000e0fff]")
# Emoji are built with joiners, selectors and tags, and Persian and Indic words with joiners.
_PICTURE = "[\xa9\xae\u203c-\u2049\u2122-\u2bff\u3030-\u3299\U0001f000-\U0001faff]"
_SCRIPT = "[\u0620-\u0dff]"
ORDINARY = re.compile(
    f"(?<={_PICTURE})(?:[\ufe0e\ufe0f]?\u200d(?={_PICTURE})|[\ufe0e\ufe0f])|(?<=[0-9#*])\ufe0f(?=\u20e3)"
    f"|(?<={_SCRIPT})[\u200c\u200d](?={_SCRIPT})"
    "|(?<=\U0001f3f4)\U000e0067\U000e0062[\U000e0061-\U000e007a]{3}\U000e007f"
)
_SHOWN = re.compile(f"(?<={_PICTURE})\ufe0f|([{_UNSEEN}\r])")


def has_invisible(text: str) -> bool:
    """As `INVISIBLE.search`, but many times quicker on ASCII."""
    if text.isascii():
        return len(text.encode().translate(None, _ASCII_UNSEEN)) < len(text)
    return INVISIBLE.search(text) is not None


def folded(text: str) -> str:
    """One form for texts that read the same: NFKC, case-folded, without unseen characters, and with single spaces."""
    if has_invisible(text):
        text = INVISIBLE.sub("", text)
    return " ".join(unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold()).split())


def code_point(character: str) -> str:
    return f"U+{ord(character):04X}"


def visible(text: str) -> str:
    """Text with each unseen character written out, so that it can hide nothing and move no cursor."""
    return _SHOWN.sub(lambda match: f"[{code_point(match[1])}]" if match[1] else match[0], text.replace("\r\n", "\n"))


def visible_line(text: str) -> str:
    return visible(text).replace("\n", "[U+000A]").replace("\t", " ")
