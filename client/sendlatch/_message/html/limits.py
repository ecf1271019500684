"""Refuses, before it is parsed, HTML on which an HTML5 parser takes more than linear time or memory.

The parser searches its open elements at each tag, compares each attribute with those before it, and copies every
unclosed formatting element into each later block, and a text each time that it adds to it. This finds an upper bound
on each. Tags are cut out as the standard's tokenizer does it, and an element counts as open until it has certainly
been closed.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from sendlatch._message.html.budget import TooComplex
from sendlatch._message.html.tags import BLOCKS, FORMATTING, HEADINGS, LIST_ITEMS, RAW_TEXT, TABLE_PARTS, VOID, names

MAX_OPEN = 1000
MAX_NAMES = 600
MAX_ATTRIBUTES = 100

COMMENT = r"<!--(?:-?>|.*?(?:--!?>|\Z))"
_NAME = r"[a-z][^\t\n\f\r />]*+"
_VALUE = r"""(?:[\t\n\f\r ]*+=[\t\n\f\r ]*+(?:"[^"]*+"?|'[^']*+'?|[^\t\n\f\r >]*+))?+"""
_ATTRIBUTE_NAME = r"[^\t\n\f\r />][^\t\n\f\r />=]*+"
_REST = rf"(?:>|(?:[\t\n\f\r /]*+{_ATTRIBUTE_NAME}{_VALUE})*+[\t\n\f\r /]*+>?)"
_NAME_ENDS = r"(?=[\t\n\f\r />])"
_RAW = "|".join(rf"{tag}{_NAME_ENDS}{_REST}.*?(?=</{tag}{_NAME_ENDS}|\Z)" for tag in sorted(RAW_TEXT))
_FLAGS = re.ASCII | re.IGNORECASE | re.DOTALL
# A run of simple, well-formed table rows costs the parser nothing unusual, so a long table is one token.
_USUAL = r"""(?: (?:style|class|v?align|width|bgcolor|colspan|href)=(?:"[^"]*+"|'[^']*+'|\w++)){0,8}+>"""
_PHRASE = "|".join(f"{tag}{_USUAL}[^<]*+</{tag}>" for tag in ("a", "b", "span", "strong"))
_ROW = rf"tr{_USUAL}(?:[ \t\r\n]*+<td{_USUAL}[^<]*+(?:<(?:{_PHRASE})[^<]*+)*+</td>)++[ \t\r\n]*+</tr>[ \t\r\n]*+"
_TOKEN = re.compile(
    rf"(<(?:/{_NAME}{_REST}|{_ROW}(?:<{_ROW})*+|{_RAW}|{_NAME}{_REST}|{COMMENT[1:]}|[!?/][^>]*+>?))",
    _FLAGS,
)
_TAG = re.compile(rf"<(/?)({_NAME})({_REST})", _FLAGS)
_ATTRIBUTE = re.compile(rf"({_ATTRIBUTE_NAME}){_VALUE}", _FLAGS)
_WITHOUT_TAGS = re.compile(r"(?:[^<]++|<!--[^<]*?-->|<!\[CDATA\[[^<]*?\]\]>)*+")

#: After one of these, the parser follows rules that are not modelled here.
_UNMODELLED = names("applet frameset marquee math object select svg template")
#: These can also leave a formatting element open behind its end tag.
_MARKERS = names("applet marquee object template")
_BARRIERS = (BLOCKS | TABLE_PARTS | {"button", "noscript"}) - {"p"}
#: The parser may skip these start tags, or close their elements at once.
_SKIPPABLE = TABLE_PARTS | names("html head body form frame frameset select")
_CELLS = names("td th caption")
_CLOSING_OTHERS = names("button nobr option optgroup rb rp rt rtc")


class _Token(NamedTuple):
    name: str = ""
    ends: bool = False
    #: What a copy of the element costs, in nodes.
    weight: int = 0
    #: For a run of whole rows, how many tags it has.
    row_tags: int = 0
    #: Whether it holds tags if it is read in the other way: raw text as markup, or CDATA as a section.
    ambiguous: bool = False


def ends_in_text(html: str) -> bool:
    """False if a tag, comment or raw text is left open, and would swallow what follows."""
    return [match.start() for match in _TOKEN.finditer(html + "<br>")][-1] == len(html)


def check(html: str) -> None:
    """Raises TooComplex."""
    parts = _TOKEN.split(html)
    sources = parts[1::2]
    tokens = dict(_tokens(set(sources)))
    elements = _OpenElements()
    stack = elements.stack
    copies_left = 50_000 + len(html) // 4
    searches_left = 1_000_000 + 10 * len(html)
    text = _GrowingText(elements, 20_000_000 + 50 * len(html))
    for index, source in enumerate(sources):
        name, ends, weight, row_tags, ambiguous = token = tokens[source]
        # In a script, a comment changes which end tag counts.
        if ambiguous and (not elements.modelled or (name == "script" and "<!--" in source)):
            _check_unread(html, index, sum(map(sum, map(_weights, elements.sections))))
            return
        if row_tags:
            elements.rows()
        elif ends:
            elements.end(name)
        elif name:
            elements.start(name, source, weight)
        text.add(token, source, parts[2 * index + 2])
        copies_left -= elements.weight * (row_tags or 1)
        searches_left -= len(stack) * (row_tags or 1)
        if copies_left < 0 or searches_left < 0 or len(stack) > MAX_OPEN:
            raise TooComplex


def _tokens(sources: set[str]) -> Iterator[tuple[str, _Token]]:
    seen: set[str] = set()
    for source in sources:
        tag = _TAG.match(source)
        if not tag:
            yield source, _Token(ambiguous=source.startswith("<![CDATA[") and not source.endswith("]]>"))
            continue
        name, attributes, content = tag[2].lower(), _ATTRIBUTE.findall(tag[3]), source[tag.end() :]
        seen.update(attributes, [name])
        if len(attributes) > MAX_ATTRIBUTES or len(seen) > MAX_NAMES:
            raise TooComplex
        row_tags = content.count("<") if name == "tr" else 0
        ambiguous = not row_tags and not _WITHOUT_TAGS.fullmatch(content)
        yield source, _Token(name, bool(tag[1]), 1 + len(attributes) + len(tag[0]) // 200, row_tags, ambiguous)


def _check_unread(html: str, index: int, weight: int) -> None:
    """From this token on there is no telling what is a tag, so the rest must be too short to matter."""
    start = next(match.start() for count, match in enumerate(_TOKEN.finditer(html)) if count == index)
    if len(html) - start > 20_000 or (len(html) - start + 4 * weight) * html.count("<", start) > 1_000_000:
        raise TooComplex


class _Formatting(NamedTuple):
    name: str
    source: str
    weight: int
    height: int


def _weights(section: list[_Formatting]) -> Iterator[int]:
    return (entry.weight for entry in section)


class _OpenElements:
    """Holds at least what the parser holds open."""

    def __init__(self) -> None:
        self.stack = [""]
        #: Unclosed formatting elements: those outside any table cell, and then those of each open cell.
        self.sections: list[list[_Formatting]] = [[]]
        #: What it costs to copy those of the innermost cell.
        self.weight = 0
        #: While False, only an end tag that matches the newest element closes anything.
        self.modelled = True
        self._formatting_closes = True
        # The parser may have closed elements below this height, so their end tags prove nothing of those above.
        self._certain_from = 0
        self._tables: list[int] = []

    def start(self, name: str, source: str, weight: int) -> None:
        if name in _UNMODELLED:
            self.modelled = False
            self._formatting_closes &= name not in _MARKERS
            self.sections = [[entry for section in self.sections for entry in section]]
            self._weigh()
        if name in ("html", "head", "body"):
            return
        if self.modelled:
            if name in TABLE_PARTS:
                self._start_table_part(name)
                return
            self._close_implied(name)
        if name in FORMATTING:
            section = self.sections[-1]
            same = [entry for entry in section if entry.source == source]
            if len(same) >= 3 and self.modelled:  # The parser keeps three of a kind.
                section.remove(same[0])
            section.append(_Formatting(name, source, weight, len(self.stack)))
            self._weigh()
        # In SVG and MathML, most of the void names are ordinary elements.
        if name not in VOID or not (self.modelled or name in ("br", "hr", "img", "meta", "embed")):
            self.stack.append(name)

    def in_table(self) -> bool:
        """Only for certain."""
        return bool(self._tables) and self.modelled

    def outside_cell(self) -> bool:
        """Whether it may be in a table and in none of its cells."""
        if not self.modelled:
            return True
        return bool(self._tables) and _CELLS.isdisjoint(self.stack[self._tables[-1] : self._tables[-1] + 4])

    def rows(self) -> None:
        if self.in_table():
            self._start_table_part("tr")
            self.end("tr")
        else:
            self._certain_from = len(self.stack)

    def end(self, name: str) -> None:
        stack = self.stack
        if name in TABLE_PARTS and self.modelled:
            if self._tables and name in stack[self._tables[-1] :]:
                self._close_from(stack.index(name, self._tables[-1]))
            return
        height = len(stack) - 1 if stack[-1] == name else self._closable(name)
        if height and name in FORMATTING:
            entry = next((entry for entry in reversed(self.sections[-1]) if entry.name == name), None)
            if entry and self._formatting_closes:
                self.sections[-1].remove(entry)
                self._weigh()
            if entry and entry.height != height:  # It closed a copy, and the element itself may be open still.
                height = 0
        if height and name != "form":
            self._close_from(height)
        elif name in HEADINGS or name in stack or any(entry.name == name for entry in self.sections[-1]):
            self._certain_from = len(stack)

    def _closable(self, name: str) -> int:
        """The height of the element that this end tag closes with all above it, or 0 if that is not certain."""
        if self.modelled:
            for height in range(len(self.stack) - 1, max(self._certain_from - 1, len(self.stack) - 20, 0), -1):
                above = self.stack[height]
                if above == name:
                    return height
                if name in BLOCKS and (above == "p" or above in LIST_ITEMS):
                    continue
                if above == "p" or above in _BARRIERS:
                    break
        return 0

    def _close_implied(self, name: str) -> None:
        stack = self.stack
        if name in LIST_ITEMS:
            siblings = {"li"} if name == "li" else {"dd", "dt"}
            nearest = next((tag for tag in reversed(stack) if tag in LIST_ITEMS or tag in ("ul", "ol", "dl")), "")
            if nearest in siblings and (height := self._closable(nearest)):
                self._close_from(height)
            elif nearest in LIST_ITEMS or self._certain_from:
                self._certain_from = len(stack)
        if name in BLOCKS and "p" in stack:
            if name != "form" and (height := self._closable("p")):
                self._close_from(height)
            else:
                self._certain_from = len(stack)
        if (
            name in _CLOSING_OTHERS
            or (name in HEADINGS and stack[-1] in HEADINGS)
            or (name == "a" and any(entry.name == "a" for entry in self.sections[-1]))
        ):
            self._certain_from = len(stack)

    def _start_table_part(self, name: str) -> None:
        stack, tables = self.stack, self._tables
        if name == "table":
            if self.outside_cell():
                self._close_from(tables[-1])
            if "p" in stack:  # Whether a table ends a paragraph depends on the doctype.
                self._certain_from = len(stack)
            tables.append(len(stack))
            stack.append(name)
        elif tables:
            height = tables[-1] + 1
            if name in ("tr", "td", "th"):
                if stack[height : height + 1] not in (["tbody"], ["thead"], ["tfoot"]):
                    self._close_from(height)
                    stack.append("tbody")
                height += 1
            if name in ("td", "th"):
                if stack[height : height + 1] != ["tr"]:
                    self._close_from(height)
                    stack.append("tr")
                height += 1
            self._close_from(height)
            if name not in ("col", "colgroup"):
                stack.append(name)
            if name in _CELLS:
                self.sections.append([])
                self.weight = 0

    def _close_from(self, height: int) -> None:
        stack = self.stack
        while len(stack) > height:
            name = stack.pop()
            if not self.modelled:
                continue
            if name in _CELLS:
                self.sections.pop()
                self._weigh()
            elif name == "table":
                self._tables.pop()
        if height < self._certain_from:
            self._certain_from = height

    def _weigh(self) -> None:
        self.weight = sum(_weights(self.sections[-1])) if self.sections[-1] else 0


class _GrowingText:
    """Counts what Lexbor copies as it adds to a text across tags that it skips, or puts somewhere else."""

    def __init__(self, elements: _OpenElements, allowed: int) -> None:
        self._elements = elements
        self._left = allowed
        self._current = 0
        #: Text in a table and outside its cells is gathered in front of the table.
        self._moved = 0
        self._after_table_start = self._after_body = self._may_skip_any = False

    def add(self, token: _Token, source: str, following: str) -> None:
        name, ends, _, row_tags, _ = token
        if ends:
            self._after_table_start &= name != "table"
            self._after_body |= name in ("body", "html")
            inserts = False
        elif name:
            self._after_table_start |= name == "table"
            self._may_skip_any |= name in ("frameset", "template")
            in_table = self._after_table_start or self._elements.in_table()
            inserts = name not in _SKIPPABLE or (in_table and name in TABLE_PARTS)
        else:
            inserts = source.startswith("<!--") and not self._after_body
        if inserts and not self._may_skip_any:
            self._current = len(following)
        elif following or row_tags:
            self._left -= self._current + row_tags * (self._current + len(source))
            self._current += len(following) + (len(source) if row_tags else 0)
        if following.strip("\t\n\f\r ") and self._elements.outside_cell():
            opens = name in _CELLS or (name and name not in _SKIPPABLE and name not in VOID and name not in RAW_TEXT)
            if not (inserts and opens):
                self._moved += len(following)
                self._left -= self._moved
        if self._left < 0:
            raise TooComplex
