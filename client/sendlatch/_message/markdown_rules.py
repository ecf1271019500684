"""CommonMark, narrowed to suit email.

Whoever writes an email mixes Markdown with sums, paths, numbers and names. A mark counts only where it can hardly be
anything else, since a stray asterisk does less harm than a sum that has lost one.
"""

import re
import unicodedata
from collections.abc import Callable
from functools import partial
from typing import Any

from markdown_it import MarkdownIt, rules_block, rules_inline
from markdown_it.helpers import parseLinkLabel
from markdown_it.rules_block import StateBlock
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline

from sendlatch.errors import LimitExceeded

BlockRule = Callable[[StateBlock, int, int, bool], bool]
InlineRule = Callable[[StateInline, bool], bool]
#: Gives the HTML of a quoted email, from its heading and lines.
Quotation = Callable[[str, list[str]], str]

_TABLE = '<table border="1" cellpadding="6" style="border-collapse:collapse">\n'
# The parser drops whatever lies 20 levels deep.
_MAX_LEVEL = 16
# Only a table's unwritten cells make more tokens than this.
_MAX_TOKENS_A_CHARACTER, _SPARE_TOKENS = 4, 10_000

_LINK = re.compile(r"(?i)[a-z][\w+.-]++://|(?:mailto|tel|sms|cid):|data:image/")
_NO_TARGET = re.compile(r"\]\(\s*+\)")
_PATH_OR_PATTERN = re.compile(r"\\[\w\\](?<!_)|\b[A-Za-z]:\\|\\$", re.MULTILINE)
_BEFORE_OPENING = "([{\"'*_~"
_NOT_AFTER_OPENING = re.compile(r"[)\]},;:\\=]|/\W|(?<!\*\*)[./]\w")
_NAME = re.compile(r"__\w+__|_[\w.+-]*_@")
_ITEM = re.compile(r"(?:[-*]|[1-9]\d{0,2}[.)])[ \t]++(?![-*+](?:\s|$))\S")
_BULLET = re.compile(r"^[ \t>]*+[-*][ \t]", re.MULTILINE)
_QUOTE = re.compile(r">(?:>|$|[ \t]++(?![$€£]?\d)|[ \t]++\d++[.)] )")
_HEADING = re.compile(r"(#++)[ \t]++(\S)")
_CLOSING_FENCE = re.compile(r"^[ \t>]*+```++[ \t]*+$", re.MULTILINE)
_INDENT = re.compile(r"^[ \t]++", re.MULTILINE)


def parser(quotation: Quotation) -> MarkdownIt:
    made = MarkdownIt("commonmark", {"html": False, "breaks": True, "xhtmlOut": False})
    # The line above a signature's "--" is no heading, and "[Name]: Ann" must not vanish as a definition.
    made.enable(["table", "strikethrough"]).disable(["lheading", "reference", "code", "entity"])
    is_safe = made.validateLink
    made.validateLink = lambda url: bool(_LINK.match(url)) and is_safe(url)  # type: ignore[method-assign]
    made.add_render_rule("table_open", lambda *_: _TABLE)

    block, ends_all = made.block.ruler, ["paragraph", "blockquote", "list"]
    block.before("table", "quoted_email", partial(_quoted_email, quotation), {"alt": ["paragraph"]})
    block.before("table", "outdent", _ends_its_block, {"alt": ["paragraph", "blockquote"]})
    block.before("quoted_email", "in_proportion", _in_proportion)
    block.at("table", _table, {"alt": ["paragraph"]})
    block.at("fence", _only(_is_fence, rules_block.fence), {"alt": ends_all})
    block.at("blockquote", _only(_is_quote, rules_block.blockquote), {"alt": ends_all})
    block.at("list", _only(_is_item, rules_block.list_block), {"alt": ["paragraph", "blockquote"]})
    block.at("heading", _only(_is_heading, rules_block.heading), {"alt": ["paragraph", "blockquote"]})

    inline = made.inline.ruler
    inline.at("escape", _escape)
    inline.at("backticks", _code)
    inline.at("link", _link)
    inline.at("emphasis", _around_words(rules_inline.emphasis.tokenize))
    inline.at("strikethrough", _around_words(rules_inline.strikethrough.tokenize))
    made.core.ruler.after("block", "as_written", _keep_as_written)
    made.core.ruler.after("block", "in_proportion", _in_proportion)
    return made


def _line(state: StateBlock, number: int) -> str:
    return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]]


def _only(test: Callable[[StateBlock, int], bool], rule: BlockRule) -> BlockRule:
    return lambda state, first, last, only_asking: test(state, first) and rule(state, first, last, only_asking)


def _is_item(state: StateBlock, number: int) -> bool:
    """Not a year, "+ VAT", or the "* Terms apply" of an email that has no other bullet."""
    line = _line(state, number)
    if "bullets" not in state.env:
        state.env["bullets"] = len(_BULLET.findall(state.src))
    is_footnote = line.startswith("*") and state.env["bullets"] == 1
    return bool(_ITEM.match(line)) and not is_footnote and state.level < _MAX_LEVEL


def _is_quote(state: StateBlock, number: int) -> bool:
    """Not ">= 3" or "> 100 seats"."""
    return bool(_QUOTE.match(_line(state, number))) and state.level < _MAX_LEVEL


def _is_heading(state: StateBlock, number: int) -> bool:
    """Not "# of seats" or "# 5 is late"."""
    line = _line(state, number)
    match = _HEADING.match(line)
    if not match or line.rstrip().endswith("#"):
        return False
    return match[1] != "#" or not (match[2].islower() or match[2].isdigit())


def _is_fence(state: StateBlock, number: int) -> bool:
    """Not a rule of tildes, nor a fence that never closes and would take in the signature."""
    if not _line(state, number).startswith("```"):
        return False
    if "last_fence" not in state.env:
        state.env["last_fence"] = max((match.start() for match in _CLOSING_FENCE.finditer(state.src)), default=0)
    return bool(state.env["last_fence"] > state.eMarks[number])


def _table(state: StateBlock, first: int, last: int, only_asking: bool) -> bool:
    if not rules_block.table(state, first, last, True):
        return False
    if not only_asking:
        state.env["columns"] = _cells(_line(state, first))
        rules_block.table(state, first, last, False)
    return True


def _in_proportion(state: StateBlock | StateCore, *_: object) -> Any:
    """Short rows are filled up to the width of their table, so a few lines could make millions of cells."""
    if len(state.tokens) > _MAX_TOKENS_A_CHARACTER * len(state.src) + _SPARE_TOKENS:
        raise LimitExceeded("markdown: its tables leave out thousands of cells. Write each row with all its cells.")


def _cells(row: str) -> int:
    return row.strip().removeprefix("|").replace("\\|", "").removesuffix("|").count("|") + 1


def _ends_its_block(state: StateBlock, number: int, _last: int, only_asking: bool) -> bool:
    """CommonMark would put an answer inside the quote above it, "Best," in a list, and drop a row's extra cells."""
    if not only_asking:
        return False
    if state.parentType == "table":
        row = _line(state, number)
        return "|" not in row or bool(_cells(row) > state.env["columns"])
    return state.parentType == "blockquote" or state.sCount[number] < state.blkIndent


def _quoted_email(quotation: Quotation, state: StateBlock, first: int, last: int, only_asking: bool) -> bool:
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


def _keep_as_written(state: StateCore) -> None:
    """A browser would drop a line's indent, and count a list's items for itself."""
    lines, numbers = state.src.split("\n"), []
    for before, token in zip([None, *state.tokens], state.tokens, strict=False):
        if token.type == "fence" and token.info.strip():
            token.attrSet("title", token.info.strip())  # The word after ``` is in the text, so the HTML has it too.
        elif token.type == "ordered_list_open":
            numbers.append(int(token.attrs.get("start", 1)))
        elif token.type == "ordered_list_close":
            numbers.pop()
        elif token.type == "list_item_open" and token.info:
            if int(token.info) != numbers[-1]:
                token.attrSet("value", int(token.info))
            numbers[-1] = int(token.info) + 1
        elif before and before.type == "paragraph_open":
            first = _INDENT.match(lines[before.map[0]]) if before.map and before.level == 0 else None
            content = first[0] + token.content if first else token.content
            token.content = _INDENT.sub(lambda indent: "\xa0" * len(indent[0].expandtabs(4)), content)


def _escape(state: StateInline, only_asking: bool) -> bool:
    """In a paragraph that has a Windows path or a regular expression, a backslash is itself."""
    if state.src[state.pos] != "\\":
        return False
    has_path = state.env.setdefault("has_path", {})
    if state.src not in has_path:
        has_path[state.src] = bool(_PATH_OR_PATTERN.search(state.src))
    return not has_path[state.src] and rules_inline.escape(state, only_asking)


def _code(state: StateInline, only_asking: bool) -> bool:
    """Not the apostrophe of "don`t"."""
    if state.src[state.pos] != "`" or _is_in_word(state.src[state.pos - 1 : state.pos]):
        return False
    return rules_inline.backtick(state, only_asking)


def _link(state: StateInline, only_asking: bool) -> bool:
    """Not "handlers[0]()"."""
    if state.src[state.pos] != "[":
        return False
    end = parseLinkLabel(state, state.pos, True)
    return end >= 0 and not _NO_TARGET.match(state.src, end) and rules_inline.link(state, only_asking)


def _around_words(tokenize: InlineRule) -> InlineRule:
    """Not the marks of 2*3*4, COUNT(*), src/*/*.py, ****1234 or __init__."""

    def rule(state: StateInline, only_asking: bool) -> bool:
        start, known = state.pos, len(state.delimiters)
        if not tokenize(state, only_asking):
            return False
        text, end = state.src, state.pos
        before, after = text[start - 1 : start], text[end : end + 1]
        is_mark = end - start <= 3
        # As in "non-**refundable**" and "**yes**/**no**".
        is_joined = text[start:end] == "**" and before in "-/:" and (after.isalnum() or after in "$€£")
        starts_a_word = is_joined or before.isspace() or before in _BEFORE_OPENING or not before.isascii()
        opens = is_mark and starts_a_word and not _is_in_word(before) and not _NOT_AFTER_OPENING.match(text, end)
        opens = opens and not _NAME.match(text, start, start + 100)
        closes = is_mark and not (_is_in_word(before) and _is_in_word(after))
        closes = closes and before != "(" and before + after != "//"
        for delimiter in state.delimiters[known:]:
            delimiter.open, delimiter.close = delimiter.open and opens, delimiter.close and closes
        return True

    return rule


def _is_in_word(character: str) -> bool:
    """Chinese, Japanese and Korean put no space beside a mark."""
    return character.isalnum() and unicodedata.east_asian_width(character) not in "WF"
