"""Reads a document into a Page, with the HTML that it holds in comments and templates."""

from contextlib import suppress
from urllib.parse import urljoin

from sendlatch._message.html import limits, outlook
from sendlatch._message.html.attributes import address, is_remote
from sendlatch._message.html.budget import TooComplex
from sendlatch._message.html.document import Document
from sendlatch._message.html.page import Link, Page
from sendlatch._message.html.text import new_lines
from sendlatch._message.html.walk import Walk

_MAX_NESTING = 2
_MAX_BASE = 200


def read(html: str) -> tuple[Page, Document | None]:
    try:
        document = Document(html)
        return _page(document, 0), document
    except TooComplex:
        return Page(whole=False), None


def _page(document: Document, nesting: int) -> Page:
    walk = Walk(document)
    page = walk.page
    walk.text.fill(page)
    if held := [html for html in (*outlook.sections(walk.comments), *walk.inert) if html.strip()]:
        if nesting == _MAX_NESTING:
            raise TooComplex
        if not all(map(limits.ends_in_text, set(held))):
            page.unaccounted.append("unfinished markup in a conditional comment or a frame")
        _add_held(page, _page(Document("<br>".join(held)), nesting + 1))
    if base := document.tree.css_first("base[href]") if "base" in page.active else None:
        start = address(base.attributes["href"] or "")[:_MAX_BASE]
        page.links = [Link(text, _resolved(start, target)) for text, target in page.links]
        page.remote = [_resolved(start, target) for target in page.remote]
    page.remote = list(filter(is_remote, dict.fromkeys(map(address, page.remote))))
    page.unaccounted = list(dict.fromkeys(page.unaccounted))
    return page


def _add_held(page: Page, held: Page) -> None:
    """No preview shows it, so its words count as hidden unless they repeat the page's, as a button for Outlook does."""
    unseen = new_lines(f"{page.shown} {page.preview_line}", held.preview_line, held.shown, held.hidden)
    page.hidden = " ".join(filter(None, [page.hidden, *unseen]))
    page.links += held.links
    page.remote += held.remote
    page.active |= held.active
    page.unaccounted += [item for item in held.unaccounted if item.startswith("unfinished")]


def _resolved(base: str, target: str) -> str:
    with suppress(ValueError):
        return urljoin(base, target)
    return target
