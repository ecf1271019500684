"""Finds the addresses and domains in a saved list. Where the file could mean two things, it stops and says which."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from io import BufferedReader
from itertools import chain, islice
from typing import NamedTuple

from sendlatch.errors import Invalid, quoted
from sendlatch_sidecar.cli.list_rows import Line, Row, lines_of, rows_of
from sendlatch_sidecar.screening.domains import is_public_provider
from sendlatch_sidecar.screening.listing import entries_in

_SAMPLE_LINES = 200
_MAX_HEADINGS = 10
_SEPARATORS = ",;\t|"
_DECLARED = re.compile(r'"?sep=([^"\w])"?[,;\t ]*', re.IGNORECASE)
_NAMES_ADDRESSES = re.compile(r"mail|courriel|correo|recipient|^ad+ress", re.IGNORECASE)
_TRAILING_COMMENT = re.compile(r"\s+(?:#|//).*")
_BULLET = re.compile(r"^(?:[-*\u2022\u2013]|\d+[.)])\s+")
# Only a whole site, since a page such as linkedin.com/company/x says nothing of who gets mail at its host.
_SITE = re.compile(r"(?<![^\s\",;|])https?://([\w.-]+)/?(?![^\s\",;|])", re.IGNORECASE)
_ADDRESS = re.compile(r"\w@[\w-]+\.\w")
_AT = re.compile("[@\uff20]")
_STATUSES = {"subscribed", "unsubscribed"}
_EVERY_COLUMN = "all"


class BadRow(NamedTuple):
    line: int
    problem: str


def _entries(cell: str) -> list[str]:
    if "#" in cell or "/" in cell:
        cell = _TRAILING_COMMENT.sub("", cell)
    entries = entries_in(_BULLET.sub("", cell))
    for entry in entries:
        if "\ufffd" in entry:
            raise Invalid(f"{quoted(entry)} has bytes that are not UTF-8. Save the file as CSV UTF-8.")
        if "." not in entry.rpartition("@")[2]:
            raise Invalid(f"{quoted(entry)} has no dot in its domain. If that is right, use `suppress add`.")
    return entries


def _sites_as_domains(lines: Iterable[Line]) -> Iterator[Line]:
    return ((number, _SITE.sub(r"\1", text)) for number, text in lines)


def _kind(cell: str) -> str | None:
    if "." not in cell:
        return None
    try:
        return "addresses" if "@" in _entries(cell)[0] else "domains"
    except Invalid:
        return None


def _is_garbled(cell: str) -> bool:
    return _ADDRESS.search(cell) is not None and not _kind(cell)


def _width(rows: Sequence[Row]) -> int:
    """How many cells most of them have."""
    widths = Counter(len(row.cells) for row in rows)
    return max(widths, key=lambda width: (widths[width], -width), default=0)


def _separator(sample: Sequence[Line]) -> str:
    """The one that leaves the most rows with an entry, then the fewest garbled addresses, and then cuts finest."""

    def score(separator: str) -> tuple[int, int, int]:
        rows = [row for row in rows_of(sample, separator) if any(map(_kind, row.cells))]
        return len(rows), -sum(_is_garbled(cell) for row in rows for cell in row.cells), _width(rows)

    return max(_SEPARATORS, key=score)


class ListFile:
    """Iterating gives each entry, and each row that has none or is in doubt. It may raise Invalid at any point."""

    def __init__(self, file: BufferedReader, columns: Sequence[str] = ()) -> None:
        """`columns` are headings, or numbers from 1."""
        lines = lines_of(file)
        sample = list(islice(lines, _SAMPLE_LINES))
        while sample and not any(rows_of(sample, ",")):
            sample = list(islice(lines, _SAMPLE_LINES))
        if not any("@" in text for _, text in sample):  # Beside addresses, a site is only a fact about a person.
            sample, lines = list(_sites_as_domains(sample)), _sites_as_domains(lines)
        declared = _DECLARED.fullmatch(sample[0][1]) if sample else None
        self._separator = declared[1] if declared else _separator(sample)
        rest = rows_of(chain(sample[1:] if declared else sample, lines), self._separator)
        first = list(islice(rest, _SAMPLE_LINES))

        #: The title and header, which come before the first entry.
        self.headings = _headings(first)
        data = first[len(self.headings) :]
        self._rows = chain(data, rest)
        self._has_addresses = any(_kind(cell) == "addresses" for row in data for cell in row.cells)
        width = _width([row for row in data if any(map(_kind, row.cells))])
        self._header = next((row.cells for row in reversed(self.headings) if len(row.cells) >= width), [])
        self._statuses = defaultdict[int, set[str]](set)
        #: None if the address may be in any.
        self._columns: list[int] | None = None
        #: Whether the columns are certain, so that an address in another is passed over.
        self._columns_are_certain = bool(columns)
        self._is_table = max(width, len(self._header) if width > 1 else 0) > 1 or bool(columns)
        if columns:
            self._columns = None if _EVERY_COLUMN in columns else [self._named(name, data) for name in columns]
        elif self._is_table:
            self._choose(data)

    def __iter__(self) -> Iterator[str | BadRow]:
        for row in self._rows:
            if row.cells == self._header:
                continue  # Exports have been joined.
            if "subscribed" in row.text.lower():
                self._need_one_status(row)
            cells = self._cells(row) if self._is_table else [self._only_cell(row)]
            if not cells:
                yield BadRow(row.line, f"{quoted(row.text)} has no address{self._where()}.")
            for cell in cells:
                try:
                    yield from self._entries_in_cell(cell)
                except Invalid as error:
                    yield BadRow(row.line, str(error))
            if cells and self._is_table and not self._columns_are_certain and row.text.count("@") > 1:
                for cell in row.cells:
                    # A bounce's reason quotes the row's own address.
                    if _is_garbled(cell) and not any(one.lower() in cell.lower() for one in cells):
                        yield BadRow(row.line, f"{quoted(cell)} holds an address that could not be read.")
            if '"' in row.text and any(self._may_hide_rows(cell) for cell in row.cells if cell not in cells):
                yield BadRow(row.line, "A quoted cell runs over lines that look like rows. Check its quotes.")

    def _need_one_status(self, row: Row) -> None:
        """An export of a whole audience would stop the mail of everyone in it."""
        for at, status in enumerate(map(str.lower, row.cells)):
            if status in _STATUSES:
                self._statuses[at].add(status)
                if self._statuses[at] == _STATUSES:
                    raise Invalid(
                        f"Column {self._label(at)} has both subscribed and unsubscribed people. Nothing was imported. "
                        "Take out the rows of those who may be mailed, or that column to suppress them all."
                    )

    def _entries_in_cell(self, cell: str) -> list[str]:
        """Among addresses, a bare gmail.com is what is left of one, and would stop much of the tenant's mail."""
        entries = _entries(cell)
        if self._has_addresses and is_public_provider(entries[0]) and "*" not in _BULLET.sub("", cell):
            raise Invalid(
                f"{quoted(cell)} looks like part of an address. To stop everyone there, write *@{entries[0]}."
            )
        return entries

    def _may_hide_rows(self, cell: str) -> bool:
        return any("@" in line and self._separator in line for line in cell.split("\n")[1:])

    def _only_cell(self, row: Row) -> str:
        """In a plain list a separator is no new column: "jane,doe@example.com" must not become doe@example.com."""
        first, *rest = row.cells
        return first if not rest or (_kind(first) and not any(map(_kind, rest))) else row.text.strip()

    def _cells(self, row: Row) -> list[str]:
        cells = row.cells
        if self._columns is not None:
            chosen = [cells[at] for at in self._columns if at < len(cells) and cells[at]]
            others = () if self._columns_are_certain else (at for at in range(len(cells)) if at not in self._columns)
            if more := [at for at in others if "@" in cells[at] and _kind(cells[at])]:
                if chosen and _kind(chosen[0]):
                    raise self._ambiguous(dict.fromkeys([*self._columns, *more], "addresses"), row)
                return []
            return chosen
        if self._columns_are_certain:
            return [cell for cell in cells if "@" in cell or _kind(cell)]
        with_at = [at for at, cell in enumerate(cells) if "@" in cell]
        valid = [at for at in with_at if _kind(cells[at])] if len(with_at) > 1 else with_at
        if len(valid) > 1:
            raise self._ambiguous(dict.fromkeys(valid, "addresses"), row)
        return [cells[at] for at in valid or with_at]

    def _choose(self, data: Sequence[Row]) -> None:
        filled, found = Counter[int](), {"addresses": Counter[int](), "domains": Counter[int]()}
        for row in data:
            for at, cell in enumerate(row.cells):
                filled[at] += bool(cell)
                if kind := _kind(cell):
                    found[kind][at] += 1
        addresses, domains = found["addresses"], found["domains"]
        mostly = {at: "addresses" if addresses[at] else "domains" for at in sorted(filled)}
        mostly = {at: kind for at, kind in mostly.items() if 2 * (addresses[at] + domains[at]) > filled[at]}
        named = [at for at, name in enumerate(self._header) if _NAMES_ADDRESSES.search(name)]
        if not self._header and "domains" not in mostly.values() and len(addresses) > 1:
            # One line of nothing but addresses is a pasted To line. Otherwise each row must have just one.
            self._columns_are_certain = len(data) == 1 and len(addresses) == filled.total()
        elif len(mostly) > 1:
            raise self._ambiguous(mostly)
        else:
            self._columns = list(mostly) or [(addresses + domains).most_common(1)[0][0]]
            self._columns_are_certain = named == self._columns

    def _named(self, name: str, data: Sequence[Row]) -> int:
        matches = [at for at, heading in enumerate(self._header) if heading.casefold() == name.strip().casefold()]
        if len(matches) == 1:
            return matches[0]
        count = max(len(row.cells) for row in (*self.headings, *data))
        if name.isdecimal() and 0 < int(name[:9]) <= count:
            return int(name) - 1
        has = ", ".join(map(self._label, range(min(count, 30))))
        raise Invalid(f"--column: {quoted(name)} does not name one column. Give a heading or a number: {has}.")

    def _label(self, at: int) -> str:
        return f"{at + 1} ({quoted(self._header[at])})" if any(self._header[at : at + 1]) else str(at + 1)

    def _where(self) -> str:
        return f" in column {' or '.join(map(self._label, self._columns))}" if self._columns else ""

    def _ambiguous(self, kinds: dict[int, str], row: Row | None = None) -> Invalid:
        holds = ", and ".join(f"column {self._label(at)} has {kind}" for at, kind in list(kinds.items())[:4])
        risk = " A domain stops mail to everyone at it." if "domains" in kinds.values() else ""
        return Invalid(
            f"{f'On line {row.line}' if row else 'In this file'}, {holds}.{risk} Nothing was imported. "
            f"Say which to suppress: --column NAME or NUMBER, which may be repeated, or --column {_EVERY_COLUMN}."
        )


def _headings(rows: Sequence[Row]) -> list[Row]:
    """The rows before the first entry, up to the last that could be a header. Any after that are bad rows."""
    first = next((at for at, row in enumerate(rows) if any(map(_kind, row.cells))), None)
    if first is None:
        for row in rows:
            if _ADDRESS.search(row.text):
                raise Invalid(
                    f"No address could be read. Line {row.line} is {quoted(row.text)}. "
                    "Put each address on a line or in a cell of its own."
                )
        if len(rows) > 1 or any("@" in row.text or not _NAMES_ADDRESSES.search(row.text) for row in rows):
            raise Invalid(f"No address or domain was found. Line {rows[0].line} is {quoted(rows[0].text)}.")
        raise Invalid("The file has no address or domain.")
    before = rows[: min(first, _MAX_HEADINGS)]
    without_address = [at for at, row in enumerate(before) if not _AT.search(row.text)]
    named = [at for at in without_address if any(map(_NAMES_ADDRESSES.search, before[at].cells))]
    widest = max((len(before[at].cells) for at in without_address), default=0)
    headers = [at for at in named if len(before[at].cells) == widest] or without_address
    if not headers:
        return []
    # Of several, a table's header is the last. In a plain list, the others may as well be mistyped entries.
    return list(before[: (headers[-1] if widest > 1 or named else headers[0]) + 1])
