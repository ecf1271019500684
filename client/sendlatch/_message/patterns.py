"""Patterns that take milliseconds to compile, and that most commands and most emails never need."""

import re
from typing import Any, cast


class _Deferred:
    def __init__(self, pattern: str, flags: int) -> None:
        self._source = pattern, flags

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, found := getattr(re.compile(*self._source), name))
        return found


def deferred(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """As `re.compile`, at the first use of one of its methods."""
    return cast(re.Pattern[str], _Deferred(pattern, flags))
