"""An export of a tenant's chain: as many events as a checkpoint covers, a line each, and then that checkpoint."""

import json
from collections.abc import Iterator

from sendlatch.errors import SendlatchError
from sendlatch.v1 import audit_pb2 as pb


class Export:
    """The caller makes each of `requests`, and gives its answer to `lines` before it takes the next."""

    def __init__(self, tenant: str, signed: pb.GetCheckpointResponse) -> None:
        self._tenant, self._total = tenant, signed.seq
        self._after = self._count = 0
        self.last_line = json.dumps({"checkpoint": signed.checkpoint}).encode() + b"\n"

    def requests(self, page_size: int) -> Iterator[pb.ListEventsRequest]:
        while left := self._total - self._count:
            yield pb.ListEventsRequest(tenant=self._tenant, after=self._after, page_size=min(page_size, left))

    def lines(self, page: pb.ListEventsResponse) -> list[bytes]:
        self._after, self._count = page.next_after, self._count + len(page.events)
        if self._count < self._total and not page.next_after:
            raise SendlatchError(f"The store gave {self._count} of the {self._total} events that were signed.")
        return [event.encode() + b"\n" for event in page.events]
