"""Conditional comments: HTML that Outlook for Windows shows, and that a browser skips."""

import re
from collections.abc import Iterable, Iterator

_CONDITIONAL = re.compile(r"(?is)\s*\[\s*if\b[^\]]*\]\s*>?(.*)")
# Office's own settings, which are never shown.
_SETTINGS = re.compile(r"(?is)<xml>.*?(?:</xml>|\Z)")


def sections(comments: Iterable[str]) -> Iterator[str]:
    for comment in comments:
        if conditional := _CONDITIONAL.match(comment):
            yield _SETTINGS.sub("", re.sub(r"(?i)<!(?:\[endif\]|--)?\Z", "", conditional[1].rstrip()))
