"""One pass over a document, which sorts its text by who can see it."""

from selectolax.lexbor import LexborNode

from sendlatch._message.html import attributes as given
from sendlatch._message.html.budget import TooComplex
from sendlatch._message.html.defaults import SOURCE
from sendlatch._message.html.document import Document
from sendlatch._message.html.legibility import Sight
from sendlatch._message.html.page import Link, Page
from sendlatch._message.html.styles import Style
from sendlatch._message.html.tags import names
from sendlatch._message.html.text import BREAK, LINE, Text, has_words

#: Browsers stop nesting at 512, and each in its own way.
MAX_DEPTH = 250
#: How far negative margins may draw content up over the text before it, in pixels.
_MAX_PULL = 10
_CODE = names("code pre kbd samp tt xmp listing plaintext")
_DRAWN = names("svg math")
_SPECIAL = given.TAGS | SOURCE | _CODE | _DRAWN | names("br template iframe noembed noframes")


def attributes_of(node: LexborNode) -> dict[str, str]:
    return {name: value or "" for name, value in node.attributes.items()}


class Walk:
    def __init__(self, document: Document) -> None:
        self._styles = document.styles
        self._budget = document.budget
        self.page = Page()
        self.text = Text()
        self.comments: list[str] = []
        #: HTML that is held as text or out of the tree, and that a browser does not show as part of the page.
        self.inert: list[str] = []
        self._pulled = 0.0
        self._in_code = False
        if (root := document.tree.root) and root.parent:
            self._children(root.parent, self._styles.root, 0)
        self.page.remote += self._styles.addresses
        self.page.unaccounted += self._styles.unaccounted

    def _children(self, parent: LexborNode, style: Style, depth: int) -> None:
        """Most of a reading's time is spent here, so ordinary elements and plainly shown text take no further call."""
        if depth > MAX_DEPTH:
            raise TooComplex
        add, known, matched = self.text.pieces.append, style.children, self._styles.matched
        plain = style.sight == Sight.SHOWN and not style.looks[0].overlap
        node = parent.first_child
        while node is not None:
            tag = node.tag
            if tag == "-text":
                if plain and not self._pulled:
                    add(node.text_content or "")
                else:
                    self._text(node.text_content or "", style)
            elif tag == "-comment":
                self.comments.append(node.comment_content or "")
            elif tag and node.is_element_node:
                rules = matched.get(node.mem_id, ()) if matched else ()
                key = (tag, rules, *node.attributes.items())
                inner = known.get(key)
                if inner is None:
                    attributes = attributes_of(node)
                    inner = self._styles.of(tag, attributes, rules, style)
                    if tag in _SPECIAL or inner.generated or inner.pull or not given.NAMES.isdisjoint(attributes):
                        self._element(node, tag, attributes, inner, depth)
                        node = node.next
                        continue
                    known[key] = inner
                if inner.block:
                    add(BREAK)
                    self._children(node, inner, depth + 1)
                    add(BREAK)
                else:
                    self._children(node, inner, depth + 1)
            node = node.next

    def _text(self, text: str, style: Style) -> None:
        self.text.add(text, style.sight)
        if style.sight != Sight.HIDDEN and has_words(text):
            self._pulled = 0
            if style.looks[0].overlap:
                self.page.unaccounted.append(style.looks[0].overlap)

    def _element(self, node: LexborNode, tag: str, attributes: dict[str, str], style: Style, depth: int) -> None:
        text = self.text
        given.note(self.page, tag, attributes)
        text.tooltips += given.labels(tag, attributes)
        if not style.undisplayed:
            self._pulled += style.pull
            if self._pulled > _MAX_PULL:
                self.page.unaccounted.append("a negative margin")
        if style.block and not style.undisplayed:
            text.pieces.append(LINE if tag == "br" else BREAK)
        start, links = len(text.pieces), len(self.page.links)
        if attributes.get("alt"):
            text.add_alt(attributes["alt"])
        self._generated(style, "before")
        if words := given.words(tag, attributes):
            self._text(f" {words} ", style)
        outermost_code = tag in _CODE and not self._in_code
        self._in_code |= outermost_code
        self._content(node, tag, attributes, style, depth)
        self._generated(style, "after")
        if outermost_code:
            self._in_code = False
            text.mark_code(start)
        if tag in _DRAWN and has_words(self._since(start)):
            self.page.unaccounted.append(f"text in <{tag}>")
        if (target := given.link_target(tag, attributes)) is not None:
            self.page.links.insert(links, Link(self._since(start), target))
            if style.sight == Sight.HIDDEN:
                text.note_hidden_link()
        if style.block and tag != "br":
            text.pieces.append(BREAK)

    def _content(self, node: LexborNode, tag: str, attributes: dict[str, str], style: Style, depth: int) -> None:
        if tag == "template":
            self.inert.append((node.html or "").partition(">")[2].removesuffix("</template>"))
        if tag in ("iframe", "noembed", "noframes") and (style.undisplayed or tag == "iframe"):
            self.inert += [node.text(deep=False), attributes.get("srcdoc", "")]
            self._elements_only(node, style, depth)
        elif tag in SOURCE and style.undisplayed:
            if tag == "title":
                self.text.tooltips.append(node.text(deep=False))
            self._elements_only(node, style, depth)
        else:
            if tag in SOURCE or tag in ("noembed", "noframes"):
                self.page.unaccounted.append(f"<{tag}> shown as text")
            self._children(node, style, depth + 1)

    def _elements_only(self, node: LexborNode, style: Style, depth: int) -> None:
        """In <head>, and inside SVG, such an element has elements for children."""
        if any(not child.is_text_node for child in node.iter(include_text=True)):
            self._children(node, style, depth + 1)

    def _generated(self, style: Style, name: str) -> None:
        if (generated := style.generated.get(name)) and generated.content:
            self._budget.spend(len(generated.content))
            self._text(f"{BREAK}{generated.content}{BREAK}" if generated.block else generated.content, generated)

    def _since(self, start: int) -> str:
        words = self.text.since(start)
        self._budget.spend((len(self.text.pieces) - start) // 10 + len(words) // 4)
        return words
