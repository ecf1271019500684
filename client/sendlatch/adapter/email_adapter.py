"""`EmailAdapter`: claims an approved email, hands it to a transport and reports the outcome."""

import threading
import time
from typing import Any, Self

from sendlatch._wire.client import Client
from sendlatch.adapter.replay import replay_delay
from sendlatch.adapter.transport import Result, Transport
from sendlatch.adapter.urls import open_transport
from sendlatch.errors import Denied, Unavailable
from sendlatch.grant import Grant, State
from sendlatch.v1.action_pb2 import EmailAction

# The caller is waiting, so after this many the grant is returned as UNCERTAIN.
_MAX_REPLAYS = 3


class EmailAdapter:
    """Sends approved emails through one transport. Threads may share it; it sends one email at a time."""

    def __init__(self, client: Client, transport: Transport | str, **options: Any) -> None:
        """`transport` may be a mail URL, with `options` as for `open_transport`."""
        self._client = client
        self._transport = open_transport(transport, **options) if isinstance(transport, str) else transport
        self._transport_lock = threading.Lock()

    def send(self, grant_id: str, action: EmailAction | str) -> Grant:
        """Sends the approved email, given as the action or its fingerprint, and returns the grant.

        Its state is SENT, FAILED, UNCERTAIN, or APPROVED if it certainly did not go and may be tried
        again after `not_before`. Raises `Denied` or `MailUnavailable` with nothing sent or spent.
        """
        grant, _ = self.try_once(grant_id, action)
        for replays in range(_MAX_REPLAYS):
            if grant.state is not State.UNCERTAIN or not self._transport.idempotency:
                break
            time.sleep(replay_delay(replays))
            try:
                # Each replay goes through the gate, which stops it after a Revoke or past the window.
                grant, _ = self.try_once(grant_id, action, connect_first=False)
            except Denied:
                return self._client.get(grant_id)
        return grant

    def try_once(self, grant_id: str, action: EmailAction | str, connect_first: bool = True) -> tuple[Grant, Result]:
        """One claim, one try and one report, for workers that do their own scheduling."""
        with self._transport_lock:
            if connect_first:
                self._transport.open()
            email = self._client.consume(grant_id, action, idempotency=self._transport.idempotency)
            result = self._transport.send(email)
        try:
            said = result.outcome, result.detail, result.provider_id
            return self._client.report(email, *said, unknown_recipients=result.unknown_recipients), result
        except Unavailable as error:
            raise Unavailable(
                f"The outcome was {result.outcome.name} ({result.detail}), but it could not be reported, "
                f"so grant {grant_id} will show as UNCERTAIN. Do not request it again. {error}"
            ) from error

    def close(self) -> None:
        with self._transport_lock:
            self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
