"""Reads the words and links of an SVG file. It is XML, which an HTML parser would read in another way."""

import re
from collections.abc import Iterator
from xml.parsers import expat

from sendlatch._message.html import Link
from sendlatch._message.html.attributes import address
from sendlatch.errors import Invalid
from sendlatch_sidecar.screening.parts.content import Budget, Content

_NOT_TEXT = ("style", "script")
_WITHIN_A_LINE = ("tspan", "a", "textPath")
_PICTURES = ("data:image/png", "data:image/jpeg", "data:image/jpg", "data:image/gif", "data:image/webp")
_LINK_ATTRIBUTES = ("href", "src")
# Any other attribute could hide a part of a line, and so could a style sheet.
_PLAIN_ATTRIBUTES = {"href", "xlink:href", "font-weight", "font-style"}
# XML cannot hold these. They stand at the edges of a line, and of a part of one that may be hidden.
_BREAK, _OPEN, _CLOSE = "\0", "\1", "\2"
_DOUBTFUL = re.compile("\1[^\1\2]*+\2")
_INSIDE_A_WORD = re.compile(r"[^\s\0-\2][\1\2]++[^\s\0]")


def read(source: bytes, content: Content, budget: Budget) -> None:
    """Fills in `content`, with as much as was read before any fault."""
    budget.text.spend(len(source))
    words: list[str] = []
    tags: list[str] = []
    #: For each open element, what ends it in `words`, and whether it is or is inside a <text>.
    edges: list[tuple[str, bool]] = [("", False)]
    styled = b"style" in source.replace(b"\0", b"")
    # Links do not nest, so the words since one opened are its text.
    open_link: list[tuple[str, int]] = []

    def start(name: str, attributes: dict[str, str]) -> None:
        tag = name.rpartition(":")[2]
        tags.append(tag)
        in_line = edges[-1][1]
        if tag in _WITHIN_A_LINE and not (in_line and (styled or attributes.keys() - _PLAIN_ATTRIBUTES)):
            opening = closing = ""
        else:
            opening, closing = (_OPEN, _CLOSE) if in_line else (_BREAK, _BREAK)
        words.append(opening)
        edges.append((closing, in_line or tag == "text"))
        if tag == "script" or any(key.startswith("on") for key in attributes):
            content.active.append("a script")
        if tag == "foreignObject" or attributes.get("attributeName", "").endswith("href"):
            content.unread.append("It embeds HTML, or changes a link as it plays.")
        for key, value in attributes.items():
            target = address(value)
            if key.rpartition(":")[2] not in _LINK_ATTRIBUTES or target.startswith(("#", *_PICTURES)):
                continue
            if tag == "a":
                end_link()
                open_link.append((target, len(words)))
            elif target.lower().startswith("data:"):
                content.unread.append("It embeds another drawing.")
            else:
                content.links.append(Link("", target))

    def end(_name: str) -> None:
        tag = tags.pop()
        if tag == "a":
            end_link()
        words.append(edges.pop()[0])

    def end_link() -> None:
        if open_link:
            target, first = open_link.pop()
            content.links.append(Link(" ".join(_lines("".join(words[first:]))), target))

    def characters(text: str) -> None:
        if tags[-1] not in _NOT_TEXT:
            words.append(text)

    def refuse_declaration(*_: object) -> None:
        raise Invalid("It declares entities or attributes of its own, which can stand for any text.")

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, end, characters
    parser.EntityDeclHandler = parser.AttlistDeclHandler = refuse_declaration
    try:
        parser.Parse(source, True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise Invalid(f"It is not well-formed SVG: {error}.") from None
    finally:
        content.text = "\n".join(_lines("".join(words)))
    if _INSIDE_A_WORD.search("".join(words)):
        content.unread.append("It styles a part of a word, which can hide that part.")


def _lines(text: str) -> Iterator[str]:
    """Each line, and then what is left of it without the parts that may be hidden."""
    for line in text.split(_BREAK):
        forms = (form.replace(_OPEN, "").replace(_CLOSE, "") for form in (line, _DOUBTFUL.sub("", line)))
        yield from filter(None, dict.fromkeys(" ".join(form.split()) for form in forms))
