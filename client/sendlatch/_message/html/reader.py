"""Reads a document into a Page, with the HTML that it holds in comments and templates."""

from contextlib import suppress
from urllib.parse import urljoin

from sendlatch._message.html import limits, outlook
from sendlatch._message.html.attributes import address, is_embedded, is_remote, is_svg_with_text
from sendlatch._message.html.budget import TooComplex
from sendlatch._message.html.document import Document
from sendlatch._message.html.page import PICTURES, UNFOLLOWED, Page
from sendlatch._message.html.text import with_new_lines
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
        page.links = [link._replace(target=_resolved(start, link.target)) for link in page.links]
        page.remote = [_resolved(start, target) for target in page.remote]
    loaded = dict.fromkeys(map(address, dict.fromkeys(page.remote)))
    page.remote = list(filter(is_remote, loaded))
    if any(map(is_embedded, loaded)):
        page.beyond_words.add(PICTURES)
    if any(map(is_svg_with_text, loaded)):
        page.unaccounted.append("text in an SVG image")
    page.unaccounted = list(dict.fromkeys(page.unaccounted))
    return page


def _add_held(page: Page, held: Page) -> None:
    """No preview shows it, so its words count as hidden unless they repeat the page's, as a button for Outlook does."""
    known = f"{page.shown}\n{page.preview_line}".casefold()
    words, lines = set(known.split()), set(known.split("\n"))
    theirs = dict.fromkeys(f"{held.preview_line}\n{held.prose}\n{held.hidden}".split("\n"))
    unseen = dict.fromkeys(line for line in theirs if not words.issuperset(line.casefold().split()))
    page.hidden = " ".join(filter(None, [page.hidden, *unseen]))
    # The same words in another order can say something else.
    reordered = [line for line in theirs if line and line not in unseen and line.casefold() not in lines]
    page.conditional = "\n".join(filter(None, [page.conditional, *reordered]))
    page.labels = with_new_lines(page.labels, held.labels)
    page.shown = with_new_lines("\n".join(filter(None, [page.shown, *reordered])), held.labels)
    page.run_together = "\n".join(filter(None, [page.run_together, held.run_together]))
    page.links += held.links
    page.remote += held.remote
    page.active |= held.active
    page.beyond_words |= held.beyond_words
    if held.unaccounted:
        page.beyond_words.add(UNFOLLOWED)
    page.unaccounted += [item for item in held.unaccounted if item.startswith("unfinished")]


def _resolved(base: str, target: str) -> str:
    with suppress(ValueError):
        return urljoin(base, target)
    return target
