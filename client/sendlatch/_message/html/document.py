"""HTML parsed as a browser with scripts turned off parses it."""

import re

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, SelectolaxError

from sendlatch._message.html import limits, outlook
from sendlatch._message.html.budget import Budget, TooComplex
from sendlatch._message.html.styles import Styles

_DOCTYPE = re.compile(
    rf"(?:[\t\n\f\r ]++|(?>{limits.COMMENT})|<(?:\?|!(?!doctype))[^>]*+>)*+(<!doctype[^>]*+>)",
    re.ASCII | re.IGNORECASE | re.DOTALL,
)


class Document:
    """Making one raises TooComplex past the limits."""

    def __init__(self, html: str) -> None:
        html = html.removeprefix("\ufeff")
        limits.check(html)
        self.budget = Budget(len(html))
        try:
            self.tree = LexborHTMLParser(html, options=LexborDocumentOptions.WO_EVENTS)
        except SelectolaxError:  # Any text is HTML, so it fails only for want of memory.
            raise TooComplex from None
        doctype = _DOCTYPE.match(html)
        # Lexbor does not tell the mode, but only in quirks mode does a paragraph hold a table.
        self.quirks = not doctype or LexborHTMLParser(doctype[1] + "<p><table>").css_first("p table") is not None
        #: A doctype that puts a browser in the same mode, with nothing of the sender's in it.
        self.doctype = "" if self.quirks else "<!DOCTYPE html>"
        if doctype and not self.quirks and re.search("(?i)transitional|frameset", doctype[1]):
            self.doctype = '<!DOCTYPE html PUBLIC "-//W3C//DTD XHTML 1.0 Transitional//EN">'
        self.styles = Styles(self.tree, self.quirks, self.budget, outlook.style_sheets(html))
