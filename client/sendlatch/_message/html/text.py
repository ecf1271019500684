"""Gathers a document's text as it is walked, and makes a page's fields of it."""

import re
from bisect import bisect_left
from itertools import accumulate

from sendlatch._message.html.legibility import Sight
from sendlatch._message.html.page import Page

#: The edge of a block. Parsed text cannot hold this character.
BREAK = "\0"
#: A <br>. Unlike the edges of blocks, two of them leave an empty line. Parsed text cannot hold a surrogate.
LINE = "\0\ud800"
#: A break, and a space, that may take no room.
SEAM, THIN = "\ud801", "\ud802"
#: The edges of a box within a line. Spaces and breaks just inside them take no room.
OPEN, CLOSE = "\ud803", "\ud804"
#: The edge of alt text. A word there describes an icon, and is no part of the next word unless a dot joins them.
_ALT = "\ud805"
#: Screen readers and voice assistants read out about this much of a preview line, so templates allow for it.
MAX_PREVIEW_LINE = 500

_FILLERS = "\xad\u034f\u180e\u200b-\u200f\u2060\u2800\u3164\ufeff"
_PADDING = re.compile(
    f"(?<![^\\s\0\ud800])[{_FILLERS}]++(?![^\\s\0])|(?<![{_FILLERS}])[{_FILLERS}]++(?=\\s++[{_FILLERS}]|\\s*+\\Z)"
)
_BLANK = f" \t\n\r\f{LINE}{SEAM}{THIN}"
_BETWEEN_BOXES = re.compile(f"{SEAM}\\s*+{SEAM}")
_THIN_SPACES = "\u2006\u2009\u200a\u202f"
_NARROW = SEAM + THIN + _THIN_SPACES
# Chinese, Japanese and Thai put no space between an address and the words around it.
_ADDRESS_PART = re.compile(f"(?:[^\\W\u0e00-\u0eff\u3040-\ud7af]|[-./:@\u2024\uff0e{_FILLERS}])*+")
_INNER_DOT = re.compile(r"[^\s.][.\u2024\uff0e][^\s.]")
_BOX_EDGES = OPEN + CLOSE + THIN
_MAX_ADDRESS = 256
_WORD = re.compile(r"[^\W_]")


def has_words(text: str) -> bool:
    return _WORD.search(text) is not None


def _lines(text: str, keep_empty: bool = False) -> str:
    if not text.isascii():
        text = text.replace(OPEN, "").replace(CLOSE, "").replace(SEAM, BREAK).replace(THIN, " ").replace(_ALT, " ")
    if not text.isascii():
        text = _PADDING.sub("", text)
    lines = filter(None, map(str.strip, " ".join(text.split()).split(BREAK)))
    if "\ud800" not in text:
        return "\n".join(lines)
    lines_and_gaps = (line.replace("\ud800", "").strip() for line in lines)
    return "\n".join(lines_and_gaps if keep_empty else filter(None, lines_and_gaps)).strip("\n")


def _closed_up(text: str) -> str:
    """Without the gaps that may take no room."""
    if text.isascii():
        return text
    text = OPEN.join([part.lstrip(_BLANK) for part in text.split(OPEN)])
    text = _BETWEEN_BOXES.sub("", "".join([part.rstrip(_BLANK) for part in text.split(CLOSE)]))
    return _deleting(_NARROW, text).replace(_ALT * 2, _ALT).replace(f"{_ALT}.", ".").replace(f".{_ALT}", ".")


def _deleting(characters: str, text: str) -> str:
    """Beyond ASCII, this is many times faster than `translate`."""
    for character in characters:
        text = text.replace(character, "")
    return text


class Text:
    def __init__(self) -> None:
        #: What somebody is shown, in order.
        self.pieces: list[str] = []
        self.tooltips: list[str] = []
        # These five hold places in `pieces`, in order.
        self._conditional: list[int] = []
        self._seldom: list[int] = []
        self._alts: list[int] = []
        self._floated: list[int] = []
        self._hidden: list[tuple[int, str]] = []
        self._no_preview_from: int | None = None
        self._code: list[str] = []
        self._quoted: list[str] = []

    def add(self, text: str, sight: Sight) -> None:
        if sight == Sight.HIDDEN:
            self._hidden.append((len(self.pieces), text))
            return
        if sight != Sight.SHOWN:
            self._conditional.append(len(self.pieces))
        if sight == Sight.SELDOM:
            self._seldom.append(len(self.pieces))
        self.pieces.append(text)

    def add_alt(self, text: str) -> None:
        self._alts.append(len(self.pieces))
        self.pieces.append(f"{_ALT}{text}{_ALT}")

    def rule_out_preview_line(self) -> None:
        if self._no_preview_from is None:
            self._no_preview_from = len(self.pieces)

    def keep_line_ends(self, start: int) -> None:
        self.pieces[start:] = [piece.replace("\n", LINE) for piece in self.pieces[start:]]

    def mark_floated(self, start: int) -> None:
        self._floated[bisect_left(self._floated, start) :] = range(start, len(self.pieces))

    def mark_code(self, start: int) -> None:
        self._code += [*self.pieces[start:], BREAK]

    def mark_quoted(self, start: int) -> None:
        self._quoted += [*self.pieces[start:], BREAK]

    def set_digits_apart(self, start: int) -> None:
        """Keeps a raised or lowered number from reading as more digits of the one before it."""
        first = next((place for place in range(start, len(self.pieces)) if self.pieces[place]), None)
        if first is not None and self.pieces[first][0].isdigit():
            before = next((self.pieces[place] for place in range(start - 1, -1, -1) if self.pieces[place]), "")
            if before[-1:].isdigit():
                self.pieces[first] = "^" + self.pieces[first]

    def whole_addresses(self, spans: list[tuple[int, int]]) -> list[str | None]:
        """For each span of pieces that is only part of something like an address, its text with the rest of that."""
        whole, offsets = "".join(self.pieces), [0, *accumulate(map(len, self.pieces))]
        found: list[str | None] = []
        for start, end in ((offsets[start], offsets[end]) for start, end in spans):
            own = _closed_up(whole[start:end])
            before, after = whole[max(0, start - _MAX_ADDRESS) : start][::-1], whole[end : end + _MAX_ADDRESS]
            # Boxes side by side are the items of a menu, unless the second starts with a dot.
            before = before.lstrip(_BOX_EDGES) if own.startswith(".") else before
            after = after.lstrip(_BOX_EDGES) if after.lstrip(_BOX_EDGES).startswith(".") else after
            run = _address_part(before, own[:1])[::-1] + own + _address_part(after, own[-1:]).rstrip("-./:@")
            found.append(_lines(run).replace("\n", " ") if run != own and _INNER_DOT.search(run) else None)
        return found

    def between(self, start: int, end: int) -> str:
        return _lines("".join(self.pieces[start:end]))

    def since(self, start: int) -> str:
        return self.between(start, len(self.pieces)).replace("\n", " ")

    def variants(self, start: int) -> list[str]:
        """Other readings: closed up, then also without alt text, then also without all that may be elsewhere."""
        alts, conditional, floated = (
            places[bisect_left(places, start) :] for places in (self._alts, self._conditional, self._floated)
        )
        whole = "".join(self.pieces[start:])
        forms = [whole, *(self._without(places, start) for places in (alts, alts + conditional + floated) if places)]
        return [_lines(form) for form in map(_closed_up, dict.fromkeys(forms)) if form != whole]

    def fill(self, page: Page) -> None:
        pieces = self.pieces
        page.prose = _lines(self._without(self._alts), keep_empty=True)
        page.labels = _lines(BREAK.join(dict.fromkeys([*(pieces[place] for place in self._alts), *self.tooltips])))
        page.code = _lines("".join(self._code))
        page.quoted = _lines("".join(self._quoted))
        page.conditional = self._runs(self._conditional)
        if self._seldom:
            usual = set(_lines(self._without(self._seldom + self._alts)).split())
            rare = self._runs(self._seldom).split("\n")
            page.seldom = "\n".join(line for line in dict.fromkeys(rare) if not usual.issuperset(line.split()))
        shown = _lines("".join(pieces)) if self._alts or "\n\n" in page.prose else page.prose
        # Words run together or apart in other ways when the images load, or a part is left out.
        variants = [page.prose] if self._alts else []
        if self._conditional:
            variants += [_lines(self._without(self._alts + self._conditional)), page.conditional]
        page.shown = with_new_lines(shown, *variants, _lines(BREAK.join(self.tooltips)))
        self._fill_hidden(page)
        if others := self.variants(0) + ([_lines("".join(text for _, text in self._hidden))] if self._hidden else []):
            known = {"", page.hidden, page.preview_line, *page.shown.split("\n")}
            lines = dict.fromkeys("\n".join(others).split("\n"))
            page.run_together = "\n".join(line for line in lines if line not in known)

    def _without(self, places: list[int], start: int = 0) -> str:
        kept = self.pieces[start:]
        for place in places:
            kept[place - start] = ""
        return "".join(kept)

    def _runs(self, places: list[int]) -> str:
        runs = (
            self.pieces[place] if before == place - 1 else BREAK + self.pieces[place]
            for before, place in zip([-1, *places], places, strict=False)
        )
        return _lines("".join(runs))

    def _fill_hidden(self, page: Page) -> None:
        if not self._hidden:
            return
        apart = {*self._alts, *self._conditional}
        first = next(
            (i for i, piece in enumerate(self.pieces) if has_words(piece) and i not in apart), len(self.pieces)
        )
        opening = _joined([text for place, text in self._hidden if place <= first])
        ruled_out = self._no_preview_from is not None and self._no_preview_from <= first
        if page.shown and len(opening) <= MAX_PREVIEW_LINE and not ruled_out:
            page.preview_line = opening
            page.hidden = _joined([text for place, text in self._hidden if place > first])
        else:
            page.hidden = _joined([text for _, text in self._hidden])


def _address_part(text: str, beside: str) -> str:
    found = _ADDRESS_PART.match(_deleting(_THIN_SPACES, text))
    return found[0] if found and beside and _ADDRESS_PART.fullmatch(beside) else ""


def _joined(texts: list[str]) -> str:
    return _lines(" ".join(texts)).replace("\n", " ")


def with_new_lines(known: str, *others: str) -> str:
    """Adds the lines of `others` that have a word which `known` lacks."""
    lines = dict.fromkeys(line for other in others if other for line in other.split("\n"))
    words = set(known.split()) if lines else set()
    return "\n".join(filter(None, [known, *(line for line in lines if not words.issuperset(line.split()))]))
