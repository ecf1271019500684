"""Sends one tenant's approved emails. It keeps no state that matters: Watch tells it what to send."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from sendlatch import Client, DenialReason, Denied, Grant, Outcome, SendlatchError, State
from sendlatch._wire.connection import read_secret
from sendlatch.adapter import EmailAdapter, Transport, open_transport, replay_delay
from sendlatch.errors import MailUnavailable
from sendlatch_sidecar.config.schema import Mail
from sendlatch_sidecar.logs import failure_of, log
from sendlatch_sidecar.workers.mailer.schedule import Schedule

_MAX_PAUSE = 900.0
# Trying to connect spends no grant's tries, so it can be done more often.
_MAX_PAUSE_TO_CONNECT = 30.0
_IDLE_CONNECTION = 30.0
_RETRY_AFTER = {DenialReason.TOO_EARLY: 0.5, DenialReason.CLOCK: 10.0, DenialReason.POLICY: 30.0}


def transport_for(mail: Mail) -> Transport:
    password = read_secret(mail.password_file, "mail password") if mail.password_file else None
    return open_transport(mail.url, username=mail.username, password=password, ca_file=mail.ca_file)


class Mailer:
    def __init__(self, tenant: str, mail: Mail, client: Client, on_pause: Callable[[str | None], None]) -> None:
        """`on_pause` is told why the mailer has paused, or None when it goes on."""
        self.tenant, self._mail, self._client, self._on_pause = tenant, mail, client, on_pause
        self._transport = transport_for(mail)
        self._schedule = Schedule()
        self._replays: dict[str, int] = {}
        self._started: deque[float] = deque(maxlen=mail.per_minute)
        self._pause = 0.0
        self._sender = threading.Thread(target=self._send_all, name=f"mailer-{tenant}", daemon=True)
        self._watcher = threading.Thread(target=self._watch, name=f"mailer-{tenant}-watch", daemon=True)

    @property
    def paused(self) -> bool:
        return self._pause > 0

    def start(self) -> None:
        self._watcher.start()
        self._sender.start()

    def stop(self, timeout: float) -> None:
        """Lets the email in hand finish and be reported, and starts no other."""
        self._schedule.close()
        self._sender.join(timeout)
        self._client.close()

    def _watch(self) -> None:
        while not self._schedule.closed.is_set():
            try:
                for grant in self._client.watch():
                    self._track(grant)
            except SendlatchError as error:
                log.error("mailer cannot watch", tenant=self.tenant, problem=str(error))
                self._schedule.closed.wait(1)

    def _track(self, grant: Grant) -> None:
        if grant.state is State.APPROVED:
            self._schedule.put(grant.id, grant.fingerprint, grant.not_before.timestamp())
        elif grant.state is State.UNCERTAIN and self._transport.idempotency and not grant.revoked:
            replays = self._replays.get(grant.id, 0)
            self._replays[grant.id] = replays + 1
            self._schedule.put(grant.id, grant.fingerprint, time.time() + replay_delay(replays))
        else:
            self._schedule.drop(grant.id)
            if grant.state is not State.CONSUMED:
                self._replays.pop(grant.id, None)

    def _send_all(self) -> None:
        closed = self._schedule.closed
        self._on_pause(None)  # It may have been paused when it was stopped.
        while not closed.is_set():
            if len(self._started) == self._started.maxlen:
                closed.wait(self._started[0] + 60 - time.monotonic())
            if job := self._schedule.take(_IDLE_CONNECTION):
                self._send(*job)
            else:
                self._transport.close()
        self._transport.close()

    def _send(self, grant_id: str, fingerprint: str) -> None:
        retry_in = None
        try:
            _, result = EmailAdapter(self._client, self._transport).try_once(grant_id, fingerprint)
        except Denied as denied:
            retry_in = _RETRY_AFTER.get(denied.reason)
        except MailUnavailable as error:
            self._schedule.put(grant_id, fingerprint, 0)
            self._rest(str(error), _MAX_PAUSE_TO_CONNECT)
        except Exception as error:
            problem = failure_of(error)
            log.error("mailer cannot send", tenant=self.tenant, grant=grant_id, problem=type(problem).__name__)
            retry_in = 10.0
        else:
            self._started.append(time.monotonic())
            if result.outcome is Outcome.PAUSED:
                self._rest(result.detail, _MAX_PAUSE)
            elif self._pause:
                self._pause = 0
                log.info("mailer resumed", tenant=self.tenant)
                self._on_pause(None)
        if retry_in:
            self._schedule.put(grant_id, fingerprint, time.time() + retry_in)

    def _rest(self, why: str, longest: float) -> None:
        self._pause = min(self._pause * 2 or 0.5, longest)
        log.warning("mailer paused", tenant=self.tenant, seconds=self._pause, problem=ascii(why)[1:-1])
        self._on_pause(why)
        self._transport.close()
        self._schedule.closed.wait(self._pause)
        with suppress(SendlatchError):  # The password may have been put right meanwhile.
            self._transport = transport_for(self._mail)
