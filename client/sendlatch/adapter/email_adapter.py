"""Consume, send, report."""

import threading
import time
from typing import Any, Self

from sendlatch._wire.client import Client
from sendlatch.adapter.transport import Result, Transport
from sendlatch.adapter.urls import open_transport
from sendlatch.errors import Denied, Unavailable
from sendlatch.grant import Grant, State
from sendlatch.v1.action_pb2 import EmailAction

_REPLAY_PAUSES = (0.2, 1.0, 3.0)


class EmailAdapter:
    """Sends approved emails through one transport. Threads may share it, and take turns."""

    def __init__(self, client: Client, transport: Transport | str, **options: Any) -> None:
        """`transport` may be a mail URL, with `options` as for `open_transport`."""
        self._client = client
        self._transport = open_transport(transport, **options) if isinstance(transport, str) else transport
        self._turn = threading.Lock()

    def send(self, grant_id: str, action: EmailAction | str) -> Grant:
        """Sends the approved email, given as the action or its fingerprint, and returns the grant.

        Its state is SENT, FAILED, UNCERTAIN, or APPROVED if it certainly did not go and may be tried
        again after `not_before`. Raises `Denied` or `MailUnavailable` with nothing sent or spent.
        """
        grant, _ = self.try_once(grant_id, action)
        for pause in _REPLAY_PAUSES if self._transport.idempotency else ():
            if grant.state is not State.UNCERTAIN:
                break
            time.sleep(pause)
            try:
                # Each replay goes through the gate, which stops it after a Revoke or past the window.
                grant, _ = self.try_once(grant_id, action, connect_first=False)
            except Denied:
                return self._client.get(grant_id)
        return grant

    def try_once(self, grant_id: str, action: EmailAction | str, connect_first: bool = True) -> tuple[Grant, Result]:
        """One claim, one try and one report, for workers that do their own scheduling."""
        with self._turn:
            if connect_first:
                self._transport.open()
            email = self._client.consume(grant_id, action, idempotency=self._transport.idempotency)
            result = self._transport.send(email)
        try:
            return self._client.report(email, result.outcome, result.detail), result
        except Unavailable as error:
            raise Unavailable(
                f"The outcome was {result.outcome.name} ({result.detail}), but it could not be reported, "
                f"so grant {grant_id} will show as UNCERTAIN. Do not request it again. {error}"
            ) from error

    def close(self) -> None:
        with self._turn:
            self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
