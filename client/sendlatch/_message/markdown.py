"""Markdown as the HTML body of an email. The text body is the Markdown itself.

The same text always gives the same HTML, which is how the review page knows that one edit can serve both.
"""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

from sendlatch.errors import LimitExceeded, missing_extra

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import StateBlock
    from markdown_it.rules_core import StateCore

MAX_CHARACTERS = 100_000
# Only a table's unwritten cells make more tokens than this.
_MAX_TOKENS_A_CHARACTER, _SPARE_TOKENS = 4, 10_000
_TABLE = '<table border="1" cellpadding="6" style="border-collapse:collapse">\n'


def render(text: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise LimitExceeded(f"markdown: may have {MAX_CHARACTERS:,} characters. Give text and html instead.")
    return str(_parser().render(text))


def is_rendering(text: str, html: str) -> bool:
    try:
        return bool(html) and render(text) == html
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
        from markdown_it import MarkdownIt
    except ImportError as error:
        raise missing_extra("markdown", error) from None
    parser = MarkdownIt("commonmark", {"html": False, "breaks": True, "xhtmlOut": False})
    # In an email, the line above a signature's "--" is no heading, and "[Name]: Ann" must not vanish as a definition.
    parser.enable(["table", "strikethrough"]).disable(["lheading", "reference"])
    parser.block.ruler.before("table", "quoted_email", _quoted_email, {"alt": ["paragraph"]})
    parser.block.ruler.before("quoted_email", "in_proportion", _in_proportion)
    parser.core.ruler.after("block", "in_proportion", _in_proportion)
    parser.add_render_rule("table_open", lambda *_: _TABLE)
    parser.core.ruler.push("languages", _name_languages)
    return parser


def _in_proportion(state: StateBlock | StateCore, *_: object) -> Any:
    """Short rows are filled up to the width of their table, so a few lines could make millions of cells."""
    if len(state.tokens) > _MAX_TOKENS_A_CHARACTER * len(state.src) + _SPARE_TOKENS:
        raise LimitExceeded("markdown: its tables leave out thousands of cells. Write each row with all its cells.")


def _name_languages(state: StateCore) -> None:
    """The word after ``` is in the text, so the HTML keeps it too, as a tooltip."""
    for token in state.tokens:
        if token.type == "fence" and token.info.strip():
            token.attrSet("title", token.info.strip())


def _quoted_email(state: StateBlock, first: int, last: int, only_asking: bool) -> bool:
    """The lines behind ">" under "... wrote:" are not the author's, so their links and images stay plain words."""

    def line(number: int) -> str:
        return state.src[state.bMarks[number] : state.eMarks[number]]

    if not state.src.endswith(" wrote:", state.bMarks[first], state.eMarks[first]):
        return False
    end = next((number for number in range(first + 1, last) if not line(number).startswith(">")), last)
    if end == first + 1:
        return False
    if not only_asking:
        lines = [line(number)[1:].removeprefix(" ") for number in range(first + 1, end)]
        state.push("html_block", "", 0).content = quotation(line(first), lines)
        state.line = end
    return True
