"""Cuts a file into rows and cells, as people and spreadsheets save it. It holds only a few lines at a time."""

import codecs
import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from io import BufferedReader, TextIOWrapper
from typing import NamedTuple

from sendlatch.errors import Invalid

_MAX_LINE = 2**20
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# Not a first column that numbers the rows, as "#" and "#12" do, nor a spreadsheet's error such as "#REF!".
_COMMENT = re.compile(r"\s*(?://|\"?#(?![\w-]*\"?[,;\t|]|N/A|[A-Z/0]+[!?]))")
_UNDECODED = re.compile("[\udc80-\udcff]")

Line = tuple[int, str]


class Row(NamedTuple):
    #: Where it starts, from 1.
    line: int
    cells: list[str]
    #: Its first line, uncut.
    text: str


def lines_of(file: BufferedReader) -> Iterator[Line]:
    """Bytes that are not UTF-8 become U+FFFD, so that they spoil only their own cell."""
    start = file.peek(4)
    if start.startswith(_WORKBOOKS):
        raise Invalid("This is a workbook or an archive, such as an .xlsx. Save the sheet as CSV, and import that.")
    is_utf16 = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = TextIOWrapper(file, *(("utf-16", "replace") if is_utf16 else ("utf-8-sig", "surrogateescape")))
    try:
        for number, line in enumerate(iter(lambda: text.readline(_MAX_LINE), ""), 1):
            if "\0" in line:
                raise Invalid(f"Line {number} is not text. Save the list as CSV or plain text, in UTF-8.")
            if len(line) == _MAX_LINE:
                raise Invalid(f"Line {number} has over {_MAX_LINE:,} characters. Put each address on its own line.")
            if not line.isascii():
                # The first is Windows-1252's non-breaking space. The second is left where files were joined.
                line = _UNDECODED.sub("\ufffd", line.replace("\udca0", " ").removeprefix("\ufeff"))
            yield number, line.removesuffix("\n").removesuffix("\x1a")
    finally:
        if not file.closed:
            text.detach()


def rows_of(lines: Iterable[Line], separator: str) -> Iterator[Row]:
    """Without comments, and rows that are empty."""
    rest, put_back = iter(lines), deque[Line]()

    def next_line() -> Line | None:
        return put_back.popleft() if put_back else next(rest, None)

    def following(first: str, taken: list[Line]) -> Iterator[str]:
        yield f"{first}\n"
        while line := next_line():
            taken.append(line)
            yield f"{line[1]}\n"

    while line := next_line():
        number, text = line
        if _COMMENT.match(text):
            continue
        if '"' not in text:
            cells = text.split(separator)
        else:
            taken: list[Line] = []
            try:
                cells = next(
                    csv.reader(following(text, taken), delimiter=separator, skipinitialspace=True, strict=True)
                )
            except csv.Error:
                # A quote that is never closed must not swallow the rows after it.
                put_back.extendleft(reversed(taken))
                cells = _leniently(text, separator)
        if any(cells := [cell.strip() for cell in cells]):
            yield Row(number, cells, text)


def _leniently(text: str, separator: str) -> list[str]:
    if text.count('"') % 2 or len(text) > csv.field_size_limit():
        return text.replace('"', "").split(separator)
    return next(csv.reader([text], delimiter=separator, skipinitialspace=True))
