"""`suppress import`. The whole file is read before anything is added, so one that is ambiguous adds nothing."""

import os
import sqlite3
import sys
from collections.abc import Iterator, Sequence
from io import BufferedReader
from itertools import islice
from pathlib import Path
from typing import Any, Self

import typer

from sendlatch import Client
from sendlatch._wire.suppressions import MAX_AT_ONCE
from sendlatch.errors import SendlatchError, quoted
from sendlatch_sidecar.cli.list_file import BadRow, ListFile
from sendlatch_sidecar.cli.list_rows import Row
from sendlatch_sidecar.cli.progress import progress_bar
from sendlatch_sidecar.core.suppression import PREFIX, entry_name
from sendlatch_sidecar.screening.listing import as_typed

_READ_AT_ONCE = 10_000
_MAX_DOMAINS_NAMED = 5
_MAX_BAD_IN_JSON = 1000


class Import:
    """Its rows wait in a temporary database, which bounds the memory and drops repeats.

    That also sorts them as the store does, so that each lot rewrites a few of its pages and not a thousand.
    """

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.executescript("CREATE TABLE read (name, entry); CREATE TABLE bad (line, problem)")
        self._headings: Sequence[Row] = ()
        self._domains: list[str] = []
        self._read = self._distinct = self._domain_count = self.bad = 0
        #: None until they have been sent.
        self._added: int | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._db.close()
        if isinstance(error, sqlite3.Error):
            raise SendlatchError(f"Cannot keep the rows in a temporary file: {error}. TMPDIR says where.") from None

    def read(self, path: Path, columns: Sequence[str]) -> None:
        with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
            assert isinstance(file, BufferedReader)
            size = os.fstat(file.fileno()).st_size if file.seekable() else 0
            listed = ListFile(file, columns)
            self._headings, items = listed.headings, iter(listed)
            with progress_bar() as show:
                while lot := list(islice(items, _READ_AT_ONCE)):
                    self._keep(lot)
                    show("Reading", file.tell() if size else 0, size)
        self._db.execute("CREATE TABLE entries AS SELECT min(entry) AS entry FROM read GROUP BY name ORDER BY name")
        ((self._distinct,),) = self._db.execute("SELECT count(*) FROM entries")
        domains = "FROM entries WHERE NOT instr(entry, '@')"
        ((self._domain_count,),) = self._db.execute(f"SELECT count(*) {domains}")
        self._domains = [one for (one,) in self._db.execute(f"SELECT * {domains} LIMIT {_MAX_DOMAINS_NAMED}")]

    def _keep(self, lot: Sequence[str | BadRow]) -> None:
        good = [(entry_name(one).removeprefix(PREFIX), one) for one in lot if isinstance(one, str)]
        self._db.executemany("INSERT INTO read VALUES (?, ?)", good)
        self._db.executemany("INSERT INTO bad VALUES (?, ?)", (one for one in lot if isinstance(one, BadRow)))
        self._read, self.bad = self._read + len(good), self.bad + len(lot) - len(good)

    def send(self, client: Client, note: str, tenant: str) -> None:
        self._added = done = 0
        entries = self._db.execute("SELECT entry FROM entries ORDER BY rowid")
        try:
            with progress_bar() as show:
                while lot := entries.fetchmany(MAX_AT_ONCE):
                    self._added += client.suppress([as_typed(entry) for (entry,) in lot], note, tenant=tenant)
                    done += len(lot)
                    show("Adding", done, self._distinct)
        except (SendlatchError, KeyboardInterrupt):
            if done:
                typer.echo(f"Stopped after {done:,} of {self._distinct:,}. Run it again to add the rest.", err=True)
            raise

    def bad_rows(self) -> Iterator[BadRow]:
        return map(BadRow._make, self._db.execute("SELECT * FROM bad ORDER BY rowid"))

    def as_json(self) -> dict[str, Any]:
        return {
            "entries": self._distinct,
            "added": self._added or 0,
            "domains": self._domain_count,
            "repeats": self._read - self._distinct,
            "heading_lines": [row.line for row in self._headings],
            "bad": self.bad,
            "bad_rows": [row._asdict() for row in islice(self.bad_rows(), _MAX_BAD_IN_JSON)],
        }

    def in_words(self) -> str:
        said = [f"Line {row.line} was taken as a heading: {quoted(row.text)}" for row in self._headings]
        if self._added is None:
            said.append(f"Entries: {self._distinct:,}. Nothing was added, since this is a dry run.")
        else:
            said.append(f"Added: {self._added:,}. On the list already: {self._distinct - self._added:,}.")
        if self._read > self._distinct:
            said.append(f"Repeated in the file: {self._read - self._distinct:,}.")
        if self._domains:
            more = ", and more" if self._domain_count > len(self._domains) else ""
            said.append(f"Whole domains among them: {self._domain_count:,} ({', '.join(self._domains)}{more}).")
        if self.bad:
            said.append(f"Not read, and so NOT suppressed: {self.bad:,}. Put those lines right, and import it again.")
        return "\n".join(said)
