"""The one reading of an HTML body: what it shows, hides, links to and loads.

`limits` refuses what would be too costly to parse. `document` parses the rest, `styles` works out whether each
element's text can be seen, and `walk` gathers it. What none of them follows is named in `Page.unaccounted`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from sendlatch._message.html.page import Link, Page
from sendlatch.errors import missing_extra

if TYPE_CHECKING:
    from sendlatch._message.html.document import Document

__all__ = ["MAX_CHARACTERS", "Link", "Page", "read", "read_document"]

#: A longer body is not read, and is flagged as unchecked.
MAX_CHARACTERS = 1_000_000


def read(html: str) -> Page:
    return read_document(html)[0]


def read_document(html: str) -> tuple[Page, Document | None]:
    """With the parse that it was read from, unless it is empty or could not be read."""
    if not html or len(html) > MAX_CHARACTERS:
        return Page(whole=not html), None
    try:
        from sendlatch._message.html import reader
    except ImportError as error:
        raise missing_extra("html", error) from None
    return reader.read(html)
