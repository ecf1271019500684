"""The clients' methods for the suppression list. Its messages are loaded at first use, since most agents have none."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import islice
from typing import TYPE_CHECKING

from sendlatch._wire.arguments import build, one_or_many
from sendlatch._wire.steps import Session, Steps
from sendlatch.errors import Invalid
from sendlatch.grant import Suppression

if TYPE_CHECKING:
    from sendlatch.v1 import suppression_pb2

#: How many entries one call may add or remove, which bounds how long it keeps the sidecar's writer.
MAX_AT_ONCE = 1000
_PAGE = 5000
_SOURCES = {1: "reviewer", 2: "agent", 3: "bounce"}


def suppress(session: Session, addresses: str | Iterable[str], note: str = "", *, tenant: str = "") -> Steps[int]:
    """Puts addresses or domains on the suppression list, and returns how many were new. An agent may add addresses.

    They go 1,000 at a time, and each lot is added whole or not at all. Repeating the call is safe.
    """
    from sendlatch.v1 import suppression_pb2 as pb

    added = 0
    for lot in _lots(addresses):
        message = build(pb.AddSuppressionsRequest, tenant=tenant, addresses=lot, note=note)
        added += (yield from session.call(message, pb.AddSuppressionsResponse)).added
    return added


def unsuppress(session: Session, addresses: str | Iterable[str], *, tenant: str = "") -> Steps[int]:
    """Takes entries off the list, and returns how many were on it. A wider one, such as their domain, stays."""
    from sendlatch.v1 import suppression_pb2 as pb

    removed = 0
    for lot in _lots(addresses):
        message = build(pb.RemoveSuppressionsRequest, tenant=tenant, addresses=lot)
        removed += (yield from session.call(message, pb.RemoveSuppressionsResponse)).removed
    return removed


class Pages:
    def __init__(self, session: Session, address: str | None, tenant: str) -> None:
        from sendlatch.v1 import suppression_pb2 as pb

        if address == "":
            raise Invalid("address: it is empty. Leave it out to read the whole list.")
        self._session, self._response = session, pb.ListSuppressionsResponse
        self._request = build(pb.ListSuppressionsRequest, tenant=tenant, address=address, page_size=_PAGE)
        self.ended = False

    def next(self) -> Steps[Iterator[Suppression]]:
        page = yield from self._session.call(self._request, self._response)
        self._request.page_token, self.ended = page.next_page_token, not page.next_page_token
        return map(_suppression, page.suppressions)


def _suppression(entry: "suppression_pb2.Suppression") -> Suppression:
    when = datetime.fromtimestamp(entry.create_time.seconds, UTC)
    added = _SOURCES.get(entry.source, "unknown"), entry.added_by, when
    return Suppression(entry.address or None, entry.digest, *added, entry.note, entry.grant_id)


def _lots(addresses: str | Iterable[str]) -> Iterator[list[str]]:
    rest = iter(one_or_many(addresses))
    return iter(lambda: list(islice(rest, MAX_AT_ONCE)), [])
