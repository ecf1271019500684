"""Cuts an email, and what someone looks for, into the same plain words. No database has a say in what a word is."""

import re
import unicodedata

from sendlatch._message.patterns import deferred
from sendlatch_sidecar.screening.characters import folded, normalised

#: Of an email's phrases, each counted once.
MAX_CHARACTERS = 2**16
_MAX_CHARACTERS_READ = 2**21
_ASCII = bytes(code if code > 127 or chr(code).isalnum() or code == ord(" ") else ord(".") for code in range(256))
# The accents of Latin, Greek and Cyrillic, and the vowel points of Hebrew and Arabic, which people type or leave out.
_ACCENTS = deferred("[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u064b-\u065f\u0670]")
_STROKED = {"ø": "o", "ł": "l", "đ": "d", "\u0131": "i"}
# Thai, Lao, Tibetan, Burmese, Khmer, Chinese, Japanese and Korean, where a word need not start after a space.
_UNSPACED = deferred(
    "[\u0e00-\u109f\u1100-\u11ff\u1780-\u17ff\u2e80-\u9fff\uac00-\ud7ff\uf900-\ufaff\U00020000-\U0003ffff]"
)
_JOINS = re.compile(rb"\.\.+")


def words(fields: str, body: str) -> str:
    """An email's words, as a store's `WordIndex` takes them. `body` is folded already, and is the first to be cut."""
    return " " + _plain(f"{folded(fields)} {body}"[:_MAX_CHARACTERS_READ]).replace(".", ". ")[: MAX_CHARACTERS - 1]


def phrases(search: str) -> list[str]:
    """What was typed between spaces. The words of one phrase, such as an address, must be found side by side."""
    return [phrase.replace(".", ". ") for phrase in _plain(folded(search)).split()]


def _plain(text: str) -> str:
    """Phrases between spaces, with a full stop between the words of each."""
    text = " ".join(dict.fromkeys(text.split()))[: 2 * MAX_CHARACTERS]
    if not text.isascii():
        text = normalised("NFC", _ACCENTS.sub("", normalised("NFD", text)))
        text = text.translate({ord(character): _plain_character(character) for character in set(text)})
    plain = _JOINS.sub(b".", text.encode().translate(_ASCII))
    return plain.replace(b". ", b" ").replace(b" .", b" ").strip(b". ").decode()


def _plain_character(character: str) -> str:
    if character.isascii():
        return character
    category = unicodedata.category(character)
    if category[0] not in "LMN":
        return f".{character}." if category == "So" else "."
    return f".{character}." if _UNSPACED.match(character) else _STROKED.get(character, character)
