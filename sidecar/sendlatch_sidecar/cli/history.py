"""What the commands that look back share: their dates, CSV, and the history."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from sendlatch import Client
from sendlatch.errors import Invalid
from sendlatch.v1.gate_pb2 import Period

if TYPE_CHECKING:
    from sendlatch.v1.history_pb2 import PastGrant

Since = Annotated[
    str,
    typer.Option(metavar="DATE", help='From then, in your time zone: 2027-01-05, "5 Jan 14:30", "last Tuesday", 7d.'),
]
Until = Annotated[str, typer.Option(metavar="DATE", help="Up to then. A day is included.")]
AsCsv = Annotated[bool, typer.Option("--csv", help="Print CSV, with formulas kept as text.")]


def one_format(**chosen: bool) -> None:
    if len(options := [f"--{name}" for name, given in chosen.items() if given]) > 1:
        raise Invalid(f"Give only one of {' and '.join(options)}.")


def say_csv(rows: Iterable[Iterable[object]]) -> None:
    from sendlatch_sidecar.review.spreadsheet import csv_text

    sys.stdout.buffer.write(csv_text(rows).encode())


def history(client: Client, tenant: str, period: Period | None, actor: str = "") -> Iterator[Sequence["PastGrant"]]:
    """Page by page, newest first."""
    from sendlatch.v1.history_pb2 import ListHistoryRequest

    request = ListHistoryRequest(tenant=tenant, actor=actor, period=period)
    while True:
        page = client.call(request)
        yield page.grants
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token
