"""`suppress`: the addresses and domains that a tenant never mails."""

import json
import sys
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

import typer

from sendlatch.errors import Invalid
from sendlatch.grant import Suppression
from sendlatch_sidecar.cli.options import AsJson, connect, say, say_json
from sendlatch_sidecar.screening.characters import visible_line

Addresses = Annotated[
    list[str], typer.Argument(metavar="ADDRESS...", help="Such as jane@example.com, or example.com for a whole domain.")
]
Tenant = Annotated[str, typer.Option("--tenant", help="Whose list. Needed if the token has several tenants.")]
Note = Annotated[str, typer.Option("--note", "--reason", help="Why. Reviewers see it beside each new entry.")]


def _entries(typed: Iterable[str]) -> dict[str, str]:
    """Each as the list keeps it, and as the sidecar is told it."""
    from sendlatch_sidecar.screening.listing import as_typed, entries_in

    return {entry: as_typed(entry) for one in typed for entry in entries_in(one)}


def _as_json(entry: Suppression) -> dict[str, Any]:
    return entry._asdict() | {"create_time": entry.create_time.isoformat(), "erased": entry.address is None}


@lru_cache(4096)  # The entries of an import share it.
def _about(when: datetime, *words: str) -> str:
    return "\t".join([f"{when.astimezone():%Y-%m-%d %H:%M}", *map(visible_line, words)]).rstrip()


def add(addresses: Addresses, note: Note = "", tenant: Tenant = "", as_json: AsJson = False) -> None:
    """Stop all email to an address, or to a domain and its subdomains. An agent may add addresses."""
    entries = _entries(addresses)
    with connect() as client:
        added = client.suppress(entries.values(), note, tenant=tenant)
    if as_json:
        return say_json({"added": added, "entries": list(entries)})
    for entry in entries:
        whole = "" if "@" in entry else ", with every address at it and at its subdomains"
        say(f"{entry} is on the suppression list{whole}{'' if added else ', and was already'}.")
    return None


def remove(addresses: Addresses, tenant: Tenant = "", as_json: AsJson = False) -> None:
    """Take an address or a domain off the list. Exits 1 if a wider entry still covers it."""
    entries = _entries(addresses)
    with connect() as client:
        removed = client.unsuppress(entries.values(), tenant=tenant)
        wider = {entry: list(client.suppressions(typed, tenant=tenant)) for entry, typed in entries.items()}
    covered = {entry: [one.address for one in found] for entry, found in wider.items() if found}
    if as_json:
        say_json({"removed": removed, "still_covered_by": covered})
    else:
        one = f"{next(iter(entries))} {'was taken off' if removed else 'has no entry on'} the suppression list."
        say(one if len(entries) == 1 else f"{removed} of the {len(entries)} had an entry, and were taken off.")
        for entry, by in covered.items():
            say(f"{entry} still gets no email, because of {', '.join(one or 'an erased entry' for one in by)}.")
    raise typer.Exit(bool(covered))


def list_(
    address: Annotated[str | None, typer.Argument(help="Only the entries that cover this address or domain.")] = None,
    tenant: Tenant = "",
    as_json: AsJson = False,
) -> None:
    """Print the list, in no useful order: the entry, when and how it came, who added it, and the note."""
    count, write = 0, sys.stdout.write
    with connect() as client:
        for count, entry in enumerate(client.suppressions(address, tenant=tenant), 1):
            if as_json:
                write(f"{'[' if count == 1 else ','}\n  {json.dumps(_as_json(entry))}")
            else:
                about = _about(entry.create_time, entry.source, entry.added_by, entry.note)
                write(f"{entry.address or f'(erased {entry.digest})'}\t{about}\n")
    if as_json:
        write("\n]\n" if count else "[]\n")
    elif not count:
        typer.echo("Nothing on the list covers that." if address else "The suppression list is empty.", err=True)


def import_(
    file: Annotated[Path, typer.Argument(help="A CSV or text file, or - for standard input.")],
    column: Annotated[
        list[str] | None, typer.Option(help="The heading or number of a column to read, or all. May be repeated.")
    ] = None,
    note: Note = "",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Read the file and report, but add nothing.")] = False,
    tenant: Tenant = "",
    as_json: AsJson = False,
) -> None:
    """Add every address and domain in a file. Safe to repeat. Exits 1 if a row could not be read, and names it."""
    from sendlatch_sidecar.cli.importing import Import

    with Import() as job:
        try:
            job.read(file, column or ())
        except Invalid as error:
            raise Invalid(f"{file}: {error}") from None
        if not dry_run:
            with connect() as client:
                job.send(client, note, tenant)
        for row in job.bad_rows():
            typer.echo(visible_line(f"{file}: line {row.line}: {row.problem}"), err=True)
        say_json(job.as_json()) if as_json else say(job.in_words())
    raise typer.Exit(bool(job.bad))
