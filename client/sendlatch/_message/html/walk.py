"""One pass over a document, which sorts its text by who can see it."""

from selectolax.lexbor import LexborNode

from sendlatch._message.html import attributes as given
from sendlatch._message.html import outlook
from sendlatch._message.html.budget import TooComplex
from sendlatch._message.html.defaults import SOURCE
from sendlatch._message.html.document import Document
from sendlatch._message.html.legibility import Sight
from sendlatch._message.html.page import Link, Page
from sendlatch._message.html.styles import Style
from sendlatch._message.html.tags import names
from sendlatch._message.html.text import THIN, Text, has_words

#: Each level takes up to three of Python's thousand stack frames. Browsers stop nesting at 512.
MAX_DEPTH = 250
#: How far negative margins may draw content up over the text before it, in pixels.
_MAX_PULL = 10
_PREFORMATTED = names("pre xmp listing plaintext")
_CODE = _PREFORMATTED | names("code kbd samp tt")
_DRAWN = names("svg math")
_FRAMES = names("iframe noembed noframes")
_SPECIAL = given.TAGS | SOURCE | _CODE | _DRAWN | _FRAMES | names("br template blockquote sup sub")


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
        self._conditions = 0
        self._in_code = self._in_quote = False
        #: For the `id` of each link, the pieces of text that it holds.
        self._spans: dict[int, tuple[int, int]] = {}
        self._may_be_dark = b"color-scheme" in document.tree.raw_html.lower()
        if (root := document.tree.root) and root.parent:
            self._children(root.parent, self._styles.root, 0)
        if self._spans:
            self._widen_links()
        self.page.remote += self._styles.addresses
        self.page.unaccounted += self._styles.unaccounted
        self.page.beyond_words |= self._styles.beyond_words

    def _widen_links(self) -> None:
        texts = dict(zip(self._spans, self.text.whole_addresses(list(self._spans.values())), strict=True))
        self.page.links = [
            link._replace(variants=(*link.variants, whole)) if (whole := texts.get(id(link))) else link
            for link in self.page.links
        ]

    def _children(self, parent: LexborNode, style: Style, depth: int) -> None:
        """Most of a reading's time is spent here, so ordinary elements and plainly shown text take no further call."""
        if depth > MAX_DEPTH:
            raise TooComplex
        add, known, matched = self.text.pieces.append, style.children, self._styles.matched
        node = parent.first_child
        while node is not None:
            if (text := node.text_content) is not None:
                if style.plain and not self._pulled and not self._conditions:
                    add(text)
                else:
                    self._text(text, style)
            elif node.is_element_node:
                rules = matched.get(node.mem_id, ()) if matched else ()
                raw = node.attributes
                key = (node.tag_id, rules, *raw.items()) if raw or rules else node.tag_id
                if inner := known.get(key) or self._ordinary(node, key, rules, style, depth):
                    opening, closing = inner.edges
                    child = node.first_child
                    only = child.text_content if child is not None and child.next is None else None
                    if only is not None and inner.plain and not self._pulled and not self._conditions:
                        add(f"{opening}{only}{closing}")
                    else:
                        add(opening)
                        self._children(node, inner, depth + 1)
                        add(closing)
            elif node.is_comment_node:
                self.comments.append(node.comment_content or "")
                self._conditions = outlook.open_conditions(self._conditions, self.comments[-1])
            node = node.next

    def _ordinary(
        self, node: LexborNode, key: object, rules: tuple[int, ...], parent: Style, depth: int
    ) -> Style | None:
        """The style of an element that only holds its children. Any other is read here, and gives None."""
        tag, attributes = node.tag or "", attributes_of(node)
        style = self._styles.of(tag, attributes, rules, parent)
        if tag in _SPECIAL or style.generated or style.pull or style.floats or not given.NAMES.isdisjoint(attributes):
            self._element(node, tag, attributes, style, depth)
            return None
        parent.children[key] = style
        return style

    def _text(self, text: str, style: Style) -> None:
        if text.isspace() and not style.undisplayed:
            if style.sight == Sight.HIDDEN:
                self.text.pieces.append(THIN)
            elif style.looks[0].has_narrow_spaces() and not self._in_code:
                text = THIN
        self.text.add(text, max(style.sight, Sight.SOMETIMES) if self._conditions else style.sight)
        if style.sight == Sight.HIDDEN and self._may_be_dark and has_words(text) and style.looks[0].shows_on_dark():
            self.text.rule_out_preview_line()
        if style.sight != Sight.HIDDEN and has_words(text):
            self._pulled = 0
            if style.looks[0].overlap:
                self.page.unaccounted.append(style.looks[0].overlap)

    def _element(self, node: LexborNode, tag: str, attributes: dict[str, str], style: Style, depth: int) -> None:
        text = self.text
        given.add_effects(self.page, tag, attributes)
        text.tooltips += given.labels(tag, attributes)
        if not style.undisplayed:
            self._pulled += style.pull
            if self._pulled > _MAX_PULL:
                self.page.unaccounted.append("a negative margin")
        text.pieces.append(style.edges[0])
        start, links = len(text.pieces), len(self.page.links)
        if attributes.get("alt"):
            text.add_alt(attributes["alt"])
        self._generated(style, "before")
        if words := given.words(tag, attributes):
            self._text(f" {words} ", style)
        outermost_code = tag in _CODE and not self._in_code
        self._in_code |= outermost_code
        outermost_quote = tag == "blockquote" and attributes.get("type", "").lower() == "cite" and not self._in_quote
        self._in_quote |= outermost_quote
        if self._holds_page_text(node, tag, attributes, style):
            self._children(node, style, depth + 1)
        self._generated(style, "after")
        if outermost_code:
            self._in_code = False
            if tag in _PREFORMATTED:
                text.keep_line_ends(start)
            text.mark_code(start)
        if outermost_quote:
            self._in_quote = False
            text.mark_quoted(start)
        if tag in ("sup", "sub"):
            text.set_digits_apart(start)
        if tag in _DRAWN and has_words(self._since(start)):
            self.page.unaccounted.append(f"text in <{tag}>")
        if (target := given.link_target(tag, attributes)) is not None:
            self.page.links.insert(links, self._link(start, target))
            self._spans[id(self.page.links[links])] = start, len(text.pieces)
            if style.sight == Sight.HIDDEN:
                text.rule_out_preview_line()
        if style.floats:
            self._budget.spend((len(text.pieces) - start) // 10)
            text.mark_floated(start)
        text.pieces.append(style.edges[1])

    def _link(self, start: int, target: str) -> Link:
        words = self._since(start)
        variants = dict.fromkeys(variant.replace("\n", " ") for variant in self.text.variants(start))
        self._budget.spend(sum(map(len, variants)) // 4)
        return Link(words, target, tuple(variant for variant in variants if variant and variant != words))

    def _holds_page_text(self, node: LexborNode, tag: str, attributes: dict[str, str], style: Style) -> bool:
        """Sets aside content that is source, and not text."""
        if tag == "template":
            self.inert.append((node.html or "").partition(">")[2].removesuffix("</template>"))
        if tag not in SOURCE and tag not in _FRAMES:
            return True
        if not style.undisplayed and tag != "iframe":
            self.page.unaccounted.append(f"<{tag}> shown as text")
            return True
        if tag == "title":
            self.text.tooltips.append(node.text(deep=False))
        elif tag in _FRAMES:
            self.inert += [node.text(deep=False), attributes.get("srcdoc", "")]
        # <head> has elements for children, and inside SVG so can the others.
        return any(not child.is_text_node for child in node.iter(include_text=True))

    def _generated(self, style: Style, name: str) -> None:
        if (generated := style.generated.get(name)) and generated.content:
            self._budget.spend(len(generated.content))
            self._text(generated.content.join(generated.edges), generated)

    def _since(self, start: int) -> str:
        words = self.text.since(start)
        self._budget.spend((len(self.text.pieces) - start) // 10 + len(words) // 4)
        return words
