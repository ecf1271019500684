"""CSV that a spreadsheet opens without running anything that an agent or a reviewer wrote."""

import csv
import io
import re
from collections.abc import Iterable

from sendlatch_sidecar.screening.characters import visible

# Where a spreadsheet that splits on semicolons, tabs or lines would start a cell too. Some read the wide signs alike.
_FORMULA = re.compile(r"""(?:^|(?<=[;\t\n]))(?=[ "]*+[=+\-@\uff1d\uff0b\uff0d\uff20])|^(?=\s)""")


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """Text that could be taken for a formula gets an apostrophe before it. None is an empty cell."""
    text = io.StringIO()
    csv.writer(text).writerows([_as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    return text.getvalue()


def _as_text(cell: str) -> str:
    return _FORMULA.sub("'", visible(cell))
