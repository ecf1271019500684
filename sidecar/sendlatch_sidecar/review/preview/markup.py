"""Writes the preview's HTML.

Only plain elements and attributes are written, and only nested as a parser would nest them, so that a browser builds
the same tree again. Any other element becomes a <span> or a <pre> that keeps its text.
"""

import re
from collections.abc import Iterable
from html import escape

from selectolax.lexbor import LexborNode

from sendlatch._message.html import attributes as given
from sendlatch._message.html.defaults import SOURCE
from sendlatch._message.html.document import Document
from sendlatch._message.html.legibility import Sight
from sendlatch._message.html.styles import Style
from sendlatch._message.html.tags import BLOCKS, FORMATTING, HEADINGS, LIST_ITEMS, TABLE_PARTS, VOID, names
from sendlatch._message.html.walk import attributes_of
from sendlatch.v1.action_pb2 import Attachment
from sendlatch_sidecar.review.preview import css
from sendlatch_sidecar.review.preview.images import Images
from sendlatch_sidecar.screening.characters import INVISIBLE, visible

_PREFORMATTED = names("pre xmp listing plaintext textarea")
_KEPT = (
    (BLOCKS - _PREFORMATTED - {"form", "dialog", "details", "summary"})
    | FORMATTING
    | TABLE_PARTS
    | names("abbr bdi bdo br cite del dfn ins kbd legend mark q samp span sub sup var wbr")
)
_CONTROLS = names("input button select")
_SKIPPED = SOURCE | names("template meta link base noembed noframes iframe source track param area frameset")
_ATTRIBUTES = names("""
    align alt bgcolor border cellpadding cellspacing clear color colspan dir face height hidden hspace lang
    leftmargin marginheight marginwidth noshade nowrap reversed rowspan size span start text title topmargin type
    valign value vspace width
""")
# On other elements, the reading gives these no meaning.
_ONLY_ON = {"color": {"font", "hr"}, "text": {"body"}, "bgcolor": TABLE_PARTS | {"body"}}


class Markup:
    def __init__(self, document: Document, attachments: Iterable[Attachment]) -> None:
        self._document = document
        self._styles = document.styles
        self._images = Images(attachments)
        self._out: list[str] = []
        self._blocks = 0

    def text(self) -> str:
        root, body = self._document.tree.root, self._document.tree.body
        assert root is not None
        sheet = css.sheet(self._styles, self._images)
        self._out = [self._document.doctype, f"<html{self._attributes(root, 'html', attributes_of(root))}>"]
        self._out.append(f'<head><meta charset="utf-8"><title>HTML body</title><style>{sheet}</style></head>')
        if body is None:
            self._out.append("<body>")
        else:
            self._out.append(f"<body{self._attributes(body, 'body', attributes_of(body))}>")
            self._children(body, self._style(body, self._style(root, self._styles.root)), frozenset(), False)
        return "".join(self._out) + "</body></html>"

    def _style(self, node: LexborNode, parent: Style) -> Style:
        return self._styles.of(node.tag or "", attributes_of(node), self._styles.matched.get(node.mem_id, ()), parent)

    def _children(self, parent: LexborNode, style: Style, unrepeatable: frozenset[str], foreign: bool) -> None:
        """`unrepeatable` holds the elements whose start tag would close one that is open."""
        in_table = not foreign and parent.tag in TABLE_PARTS - {"td", "th", "caption"}
        for node in parent.iter(include_text=True):
            if node.is_text_node:
                text = node.text_content or ""
                # Written out, the padding of a preview line would push the email down the page.
                text = INVISIBLE.sub("", text) if style.sight == Sight.HIDDEN else text
                self._out.append(" " if in_table else escape(visible(text), quote=False).replace("\r", ""))
            elif node.is_element_node and node.tag not in _SKIPPED and (node.tag in TABLE_PARTS or not in_table):
                self._element(node, self._style(node, style), unrepeatable, foreign)

    def _element(self, node: LexborNode, style: Style, unrepeatable: frozenset[str], foreign: bool) -> None:
        tag, attributes = node.tag or "", attributes_of(node)
        if tag == "img" or (tag == "input" and attributes.get("type", "").lower() == "image"):
            self._image(node, attributes)
            return
        drawing = tag == "svg" and not foreign and not node.text().strip()
        foreign |= tag in ("svg", "math")
        kept = tag in _KEPT and tag not in unrepeatable and not (foreign and (tag in TABLE_PARTS or tag in VOID))
        name = tag if kept else "pre" if tag in _PREFORMATTED else "span"
        classes = ["link"] if tag == "a" and "href" in attributes else []
        if name == "span" and (style.block or tag in _CONTROLS):
            classes.append("control" if tag in _CONTROLS else "block")
        if style.undisplayed:
            attributes["hidden"] = ""
        elif not kept:
            attributes = {name: attributes[name] for name in ("style", "dir", "hidden", "title") if name in attributes}
        written = self._attributes(node, name, attributes, classes)
        self._blocks += name in BLOCKS or name == "table"
        place, blocks = len(self._out), self._blocks
        # A parser drops the line break that follows <pre>.
        self._out.append(f"<{name}{written}>" + ("\n" if name == "pre" else ""))
        if name in VOID:
            return
        self._out.append(escape(visible(given.words(tag, attributes_of(node))), quote=False))
        if drawing:
            self._out.append(f'<span style="{css.PLACEHOLDER}">[Drawing]</span>')
        self._children(node, style, _unrepeatable(name, unrepeatable), foreign)
        if name == "p" and self._blocks > blocks:  # A block would end the paragraph.
            name = "div"
            self._out[place] = f"<div{written}>"
        self._out.append(f"</{name}>")

    def _image(self, node: LexborNode, attributes: dict[str, str]) -> None:
        if image := self._images.inlined(attributes.get("src", "")):
            self._out.append(f'<img{self._attributes(node, "img", attributes)} src="{image}">')
            return
        sizes = {name: re.match(r"\s*([0-9]{1,4})(%?)", attributes.get(name, "")) for name in ("width", "height")}
        alt = attributes.get("alt", "").strip()
        if not alt and any(size and not size[2] and int(size[1]) <= 2 for size in sizes.values()):
            return  # A spacer, or a tracking pixel, which the page lists.
        width, height = (f"{size[1]}{size[2] or 'px'}" if size else "auto" for size in sizes.values())
        own = css.block(self._styles.inline(attributes.get("style", "")), self._images)
        style = escape(f"width:{width};min-height:{height};{own};{css.PLACEHOLDER}")
        hidden = {"hidden": ""} if "hidden" in attributes else {}
        written = self._attributes(node, "span", hidden, ["image"])
        self._out.append(f'<span{written} style="{style}">[Image{": " if alt else ""}{escape(visible(alt))}]</span>')

    def _attributes(self, node: LexborNode, tag: str, attributes: dict[str, str], classes: Iterable[str] = ()) -> str:
        kept = {
            name: visible(value)
            for name, value in attributes.items()
            if name in _ATTRIBUTES and tag in _ONLY_ON.get(name, [tag])
        }
        if "hidden" in kept:
            kept["hidden"] = ""
        if style := attributes.get("style"):
            kept["style"] = css.block(self._styles.inline(style), self._images)
        if tag in _ONLY_ON["bgcolor"] and (image := self._images.inlined(attributes.get("background", ""))):
            kept["background"] = image
        if classes := [*classes, *(f"r{index}" for index in self._styles.matched.get(node.mem_id, ()))]:
            kept["class"] = " ".join(classes)
        return "".join(f' {name}="{escape(value)}"' for name, value in kept.items())


def _unrepeatable(name: str, outer: frozenset[str]) -> frozenset[str]:
    if name in ("td", "th", "caption"):
        return frozenset()
    inner = outer - HEADINGS
    if name in ("ul", "ol", "dl"):
        return inner - LIST_ITEMS
    if name in LIST_ITEMS:
        return inner | LIST_ITEMS
    if name in HEADINGS:
        return inner | HEADINGS
    return inner | {name} if name in ("a", "nobr") else inner
