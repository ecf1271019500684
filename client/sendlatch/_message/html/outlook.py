"""Conditional comments: HTML that Outlook for Windows shows and a browser skips, or the other way round."""

import re
from collections.abc import Iterable, Iterator

from sendlatch._message.html.limits import ends_in_text

_CONDITIONAL = re.compile(r"(?is)\s*\[\s*if\b[^\]]*\]\s*>?(.*)")
_IF = re.compile(r"(?i)(?:\A|<!)\s*+\[\s*+if\b")
_ENDIF = re.compile(r"(?i)(?:\A|<!)\s*+\[\s*+endif\b")
# Office's own settings, which are never shown. All of their tags have a prefix, as <o:AllowPNG> has.
# They go before parsing, since Word's would nest hundreds deep. So each tag must end where a parser ends it.
_ATTRIBUTE = r"""\s++[\w:.-]++(?:=(?:"[^"<>]*+"|'[^'<>]*+'|[^\s"'<>]++))?+"""
_SETTINGS = re.compile(rf"(?ai)<xml>(?:[^<]++|</?\w++:[\w.-]*+(?:{_ATTRIBUTE})*+\s*+/?>)*+</xml>")
_COMMENT = re.compile(r"(?is)<!--\s*+\[\s*+if\b(.*?)(?:-->|\Z)")
_STYLE = re.compile(r"(?is)<style\b[^<>]*+>(.*?)(?:</style|\Z)")


def style_sheets(html: str) -> list[str]:
    return [css for comment in _COMMENT.findall(html) for css in _STYLE.findall(comment)]


def sections(comments: Iterable[str]) -> Iterator[str]:
    for comment in comments:
        if conditional := _CONDITIONAL.match(comment):
            yield _without_settings(re.sub(r"(?i)<!(?:\[endif\]|--)?\Z", "", conditional[1].rstrip()))


def open_conditions(before: int, comment: str) -> int:
    """How many conditions hold after this comment, over HTML that a browser shows and Outlook may skip."""
    return max(0, before + len(_IF.findall(comment)) - len(_ENDIF.findall(comment)))


def _without_settings(html: str) -> str:
    parts = _SETTINGS.split(html)
    # Inside an attribute or a style sheet, "<xml>" starts nothing. The space keeps the parts from forming a new tag.
    return " ".join(parts) if all(map(ends_in_text, set(parts[:-1]))) else html
