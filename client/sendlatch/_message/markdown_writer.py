"""Writes the HTML that Markdown gave back out: as plain text, or as Markdown again."""

import re
from dataclasses import dataclass, field
from html.parser import HTMLParser
from urllib.parse import unquote

_TAGS = "p|br|hr|h[1-6]|strong|em|s|code|pre|a|img|ul|ol|li|blockquote|table|thead|tbody|tr|th|td"
_RENDERED = re.compile(rf'(?:[^<>]++|</?(?:{_TAGS})(?: [a-z]++="[^"<>]*+")*+>)*+')
_EMPTY = ("br", "hr", "img")
_BLOCK = re.compile("p|hr|h[1-6]|pre|ul|ol|blockquote|table")
_MAX_DEPTH = 50
_MARKS = {"strong": "**", "em": "*", "code": "`"}
_ALIGNMENTS = {"text-align:left": ":--", "text-align:center": ":-:", "text-align:right": "--:"}
_SPECIAL = re.compile(r"[*_`~\[|]|^[-#>]|(?<=^\d)[.)]")


@dataclass
class Element:
    """Or, with no tag, a piece of text."""

    tag: str
    attributes: dict[str, str] = field(default_factory=dict)
    children: list["Element"] = field(default_factory=list)
    text: str = ""


def parse(html: str) -> Element | None:
    """None for HTML that Markdown cannot have given."""
    if not _RENDERED.fullmatch(html):
        return None
    tree = _Tree()
    try:
        tree.feed(html)
        tree.close()
    except ValueError:
        return None
    return tree.open[0]


class _Tree(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.open = [Element("body")]

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        element = Element(tag, {name: value or "" for name, value in attrs})
        self.open[-1].children.append(element)
        if tag not in _EMPTY:
            self.open.append(element)
        if len(self.open) > _MAX_DEPTH:
            raise ValueError("nested too deeply")

    def handle_endtag(self, tag: str) -> None:
        if self.open.pop().tag != tag:
            raise ValueError("badly nested")

    def handle_data(self, data: str) -> None:
        self.open[-1].children.append(Element("", text=data))


class TextWriter:
    def blocks(self, parent: Element, gap: str = "\n\n") -> str:
        written, words = [], []
        for child in [*parent.children, None]:
            if child and not _BLOCK.fullmatch(child.tag):
                words.append(child)
                continue
            if paragraph := self._paragraph(Element("p", children=words)):
                written += [gap, paragraph]
            words = []
            if child:
                written += ["\n" if _is_quoted_email(child) else gap, self._block(child)]
        return "".join(written[1:])

    def _block(self, element: Element) -> str:
        match element.tag:
            case "p":
                return self._paragraph(element)
            case "hr":
                return "---"
            case "pre":
                return self._listing(element)
            case "ul" | "ol":
                return self._list(element)
            case "table":
                return self._table([row for part in _elements(element) for row in _elements(part)])
            case "blockquote":
                quoted = _words(element) if _is_quoted_email(element) else self.blocks(element)
                return "\n".join(f"> {line}" if line else ">" for line in quoted.split("\n"))
        return self._heading(element)

    def _paragraph(self, element: Element) -> str:
        text = re.sub(r"(?m)^\xa0++", lambda indent: " " * len(indent[0]), self._inside(element).strip("\n"))
        return re.sub(r"(?m)^--$", "-- ", text)  # Mail programs know a signature by that space.

    def _list(self, element: Element) -> str:
        items, written = _elements(element), []
        gap = "\n\n" if any(child.tag == "p" for item in items for child in item.children) else "\n"
        number = element.attributes.get("start", "1")
        for item in items:
            number = item.attributes.get("value", number)[:4]
            marker = f"{number}. " if element.tag == "ol" else "- "
            written.append(marker + re.sub(r"\n(?=.)", "\n" + " " * len(marker), self.blocks(item, gap)))
            number = str(int(number) + 1) if number.isdecimal() else number
        return gap.join(written)

    def _inside(self, element: Element) -> str:
        return "".join(map(self._inline, element.children))

    def _inline(self, element: Element) -> str:
        if element.tag == "img":
            return f"[image: {element.attributes['alt']}]" if element.attributes.get("alt") else ""
        words = element.text or self._inside(element)
        if element.tag == "a" and not _shows_its_target(element):
            return f"{words} <{element.attributes.get('href', '').removeprefix('mailto:')}>"
        # Without its marks, a price that was struck out would stand.
        return f"~~{words}~~" if element.tag == "s" else words

    def _heading(self, element: Element) -> str:
        return self._inside(element)

    def _listing(self, element: Element) -> str:
        return _words(element).removesuffix("\n")

    def _table(self, rows: list[Element]) -> str:
        return "\n".join(" | ".join(map(self._inside, _elements(row))) for row in rows)


class MarkdownWriter(TextWriter):
    def __init__(self, escaping: bool) -> None:
        self._escaping = escaping

    def _inline(self, element: Element) -> str:
        if not element.tag:
            return _SPECIAL.sub(r"\\\g<0>", element.text) if self._escaping else element.text
        attributes, words = element.attributes, _words(element) if element.tag == "code" else self._inside(element)
        title = f' "{attributes["title"]}"' if "title" in attributes else ""
        if element.tag == "img":
            return f"![{attributes.get('alt', '')}]({attributes.get('src', '')}{title})"
        if element.tag == "a":
            return f"[{words}]({attributes.get('href', '')}{title})"
        mark = "~~" if element.tag == "s" else _MARKS.get(element.tag, "")
        return f"{mark}{words}{mark}"

    def _heading(self, element: Element) -> str:
        return f"{'#' * int(element.tag[1])} {self._inside(element)}"

    def _listing(self, element: Element) -> str:
        language = "".join(code.attributes.get("title", "") for code in element.children)
        return f"```{language}\n{_words(element)}```"

    def _table(self, rows: list[Element]) -> str:
        cells = [list(map(self._inside, _elements(row))) for row in rows]
        rule = [_ALIGNMENTS.get(cell.attributes.get("style", ""), "---") for row in rows[:1] for cell in _elements(row)]
        return "\n".join(f"| {' | '.join(row)} |" for row in [*cells[:1], rule, *cells[1:]])


def _elements(parent: Element) -> list[Element]:
    return [child for child in parent.children if child.tag]


def _words(element: Element) -> str:
    return element.text or "".join(map(_words, element.children))


def _is_quoted_email(element: Element) -> bool:
    return element.attributes.get("type") == "cite"


def _shows_its_target(link: Element) -> bool:
    return unquote(link.attributes.get("href", "")).removeprefix("mailto:") == unquote(_words(link))
