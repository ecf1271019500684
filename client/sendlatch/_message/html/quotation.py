"""An HTML body as plain text to quote: with its links' addresses, its lists' numbers and its tables' rows."""

import re

from selectolax.lexbor import LexborNode

from sendlatch._message.html.attributes import address
from sendlatch._message.html.document import Document
from sendlatch._message.html.legibility import Sight
from sendlatch._message.html.styles import Style
from sendlatch._message.html.text import BREAK, LINE, SEAM
from sendlatch._message.html.walk import Walk, attributes_of

_QUOTABLE = re.compile(r"(?i)(?:https?://|mailto:)(\S+?)/?")
_NUMBER = re.compile(r"\s*([+-]?[0-9]{1,9})")


def quotation(html: str) -> str:
    """Raises TooComplex."""
    walk = _Quoting(Document(html))
    walk.text.fill(walk.page)
    return walk.page.prose or walk.page.shown


class _Quoting(Walk):
    def __init__(self, document: Document) -> None:
        #: For each list's `mem_id`, the number of its next item.
        self._numbers: dict[int, int] = {}
        #: Where each cell of the present row starts and ends. None once the row is known to hold a layout.
        self._cells: list[tuple[int, int]] | None = None
        super().__init__(document)

    def _ordinary(self, node: LexborNode, key: object, rules: tuple[int, ...], parent: Style, depth: int) -> None:
        tag, attributes, pieces = node.tag or "", attributes_of(node), self.text.pieces
        style, start = self._styles.of(tag, attributes, rules, parent), len(pieces)
        if tag == "tr":
            self._cells = []
        self._element(node, tag, attributes, style, depth)
        if tag == "tr":
            self._join_cells()
        elif tag in ("td", "th") and self._cells is not None:
            self._cells.append((start, len(pieces)))
        elif tag == "li" and node.parent and not style.undisplayed:
            self._prefix(start, self._marker(node.parent, attributes))
        elif tag == "a" and style.sight != Sight.HIDDEN:
            self._write_out(start, address(attributes.get("href", "")))

    def _marker(self, holder: LexborNode, attributes: dict[str, str]) -> str:
        if holder.tag != "ol":
            return "- "
        own, first = _NUMBER.match(attributes.get("value", "")), _NUMBER.match(attributes_of(holder).get("start", ""))
        number = int(own[1]) if own else self._numbers.get(holder.mem_id, int(first[1]) if first else 1)
        self._numbers[holder.mem_id] = number + 1
        return f"{number}. "

    def _prefix(self, start: int, marker: str) -> None:
        pieces = self.text.pieces
        for place in range(start, len(pieces)):
            if self.text.between(place, place + 1):
                pieces[place] = marker + pieces[place]
                return

    def _write_out(self, start: int, target: str) -> None:
        found, words = _QUOTABLE.fullmatch(target), self._since(start)
        if found and words and found[1] not in words:
            self.text.pieces.append(f" <{target}>")

    def _join_cells(self) -> None:
        """Cells that hold several lines are a page's columns, and stay apart."""
        cells, self._cells, pieces = self._cells or [], None, self.text.pieces
        texts = [self.text.between(*cell) for cell in cells]
        filled = [cell for cell, text in zip(cells, texts, strict=True) if text]
        if len(filled) > 1 and not any("\n" in text for text in texts):
            start, end = filled[0][0], filled[-1][1]
            pieces[start:end] = [
                piece.replace(LINE, " ").replace(BREAK, " ").replace(SEAM, " ") for piece in pieces[start:end]
            ]
            for _, after in filled[:-1]:
                pieces[after - 1] += " | "
