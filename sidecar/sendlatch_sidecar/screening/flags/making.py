"""Makes one flag from everything that raises it."""

from collections.abc import Iterable
from itertools import islice

from sendlatch.v1 import grant_pb2
from sendlatch.v1.grant_pb2 import Flag, Level

NOTE, CHECK, DANGER = grant_pb2.LEVEL_NOTE, grant_pb2.LEVEL_CHECK, grant_pb2.LEVEL_DANGER


def flag(kind: str, level: Level.ValueType, label: str, items: Iterable[str]) -> list[Flag]:
    """Empty without items. Only the first three are named, so give the worst first."""
    if not (distinct := dict.fromkeys(items)):
        return []
    named = [item if len(item) <= 120 else item[:117] + "..." for item in islice(distinct, 3)]
    sentences = all(item[:1].isupper() and item.endswith(".") for item in named)
    shown, rest = (" " if sentences else ", ").join(named), len(distinct) - len(named)
    more = "" if not rest else f" And {rest} more." if sentences else f" and {rest} more"
    return [Flag(kind=kind, level=level, detail=f"{label}: {shown}{more}")]
