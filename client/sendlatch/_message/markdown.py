"""Markdown as the bodies of an email. The text body is the Markdown itself, or what `plain_text` makes of it.

The same Markdown always gives the same bodies, which is how the review page knows that one edit can serve both.
"""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

from sendlatch.errors import LimitExceeded, missing_extra

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

MAX_CHARACTERS = 100_000
# Markup, even a table's, seldom comes to this many times the words.
_MAX_HTML = 10 * MAX_CHARACTERS


def render(text: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise LimitExceeded(f"markdown: may have {MAX_CHARACTERS:,} characters. Give text and html instead.")
    return str(_parser().render(text))


def plain_text(source: str, html: str) -> str:
    """Markdown without its marks, given its rendering. What has none is kept to the byte."""
    from sendlatch._message.markdown_writer import TextWriter, parse

    tree = parse(html)
    text = TextWriter().blocks(tree) if tree else source
    return source if text.split() == source.split() else text


def source_of(text: str, html: str) -> str | None:
    """Markdown that gives both of these bodies, if there is any."""
    from sendlatch._message.markdown_writer import MarkdownWriter, TextWriter, parse

    if not html or len(text) > MAX_CHARACTERS:
        return None
    if _gives(text, html):
        return text
    tree = parse(html) if len(html) <= _MAX_HTML and html.count("\n") <= MAX_CHARACTERS else None
    if not tree or TextWriter().blocks(tree) != text:
        return None
    sources = (MarkdownWriter(escaping).blocks(tree) for escaping in (False, True))
    return next((source for source in sources if _gives(source, html)), None)


def _gives(source: str, html: str) -> bool:
    try:
        return render(source) == html
    except LimitExceeded:
        return False


def quotation(heading: str, lines: list[str]) -> str:
    """A stranger's email, of which only the words are quoted."""
    from html import escape  # Loads a table of entities.

    quoted = "<br>\n".join(map(escape, lines))
    return f'<p>{escape(heading)}</p>\n<blockquote type="cite">{quoted}</blockquote>\n'


@cache
def _parser() -> MarkdownIt:
    try:
        import markdown_it  # noqa: F401
    except ImportError as error:
        raise missing_extra("markdown", error) from None
    from sendlatch._message import markdown_rules

    return markdown_rules.parser(quotation)
