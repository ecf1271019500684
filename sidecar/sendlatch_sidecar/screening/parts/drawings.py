"""Reads the words and links of an SVG file. It is XML, which an HTML parser would read in another way."""

import re
from xml.parsers import expat

from sendlatch._message.html import Link
from sendlatch.errors import Invalid
from sendlatch_sidecar.screening.parts.content import Budget, Content

_NOT_TEXT = ("style", "script")
_WITHIN_A_LINE = ("tspan", "a", "textPath")
_PICTURES = ("data:image/png", "data:image/jpeg", "data:image/jpg", "data:image/gif", "data:image/webp")
_LINK_ATTRIBUTES = ("href", "src")


def read(source: bytes, content: Content, budget: Budget) -> None:
    """Fills in `content`, with as much as was read before any fault."""
    budget.text.spend(len(source))
    words: list[str] = []
    tags: list[str] = []
    # Links do not nest, so the words since one opened are its text.
    open_link: list[tuple[str, int]] = []

    def start(name: str, attributes: dict[str, str]) -> None:
        tag = name.rpartition(":")[2]
        tags.append(tag)
        if tag not in _WITHIN_A_LINE:
            words.append("\0")
        if tag == "script" or any(key.startswith("on") for key in attributes):
            content.active.append("a script")
        if tag == "foreignObject" or attributes.get("attributeName", "").endswith("href"):
            content.unread.append("It embeds HTML, or changes a link as it plays.")
        for key, target in attributes.items():
            if key.rpartition(":")[2] not in _LINK_ATTRIBUTES or target.startswith(("#", *_PICTURES)):
                continue
            if tag == "a":
                end_link()
                open_link.append((target.strip(), len(words)))
            elif target.strip().lower().startswith("data:"):
                content.unread.append("It embeds another drawing.")
            else:
                content.links.append(Link("", target.strip()))

    def end(_name: str) -> None:
        tag = tags.pop()
        if tag == "a":
            end_link()
        if tag not in _WITHIN_A_LINE:
            words.append("\0")

    def end_link() -> None:
        if open_link:
            target, first = open_link.pop()
            content.links.append(Link(" ".join("".join(words[first:]).replace("\0", " ").split()), target))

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
        content.text = "\n".join(
            filter(None, (re.sub(r"\s+", " ", line).strip() for line in "".join(words).split("\0")))
        )
