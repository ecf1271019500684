"""Sends one tenant's approved emails. It keeps no state that matters: Watch tells it what to send."""

import re
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from sendlatch import Client, DenialReason, Denied, Grant, Outcome, SendlatchError, State
from sendlatch.adapter import EmailAdapter, Result, replay_delay
from sendlatch.errors import MailUnavailable, Unavailable
from sendlatch_sidecar.config.mail import Mail, Mailboxes
from sendlatch_sidecar.logs import failure_of, log
from sendlatch_sidecar.runtime.supervisor import Supervisor
from sendlatch_sidecar.workers.mailer.guarded import Guarded, TransportFailed
from sendlatch_sidecar.workers.mailer.schedule import Schedule

_MAX_PAUSE = 900.0
# Trying to connect spends no grant's tries, so it can be done more often.
_MAX_PAUSE_TO_CONNECT = 30.0
_IDLE_CONNECTION = 30.0
_RETRY_AFTER = {DenialReason.TOO_EARLY: 0.5, DenialReason.CLOCK: 10.0, DenialReason.POLICY: 30.0}
# All that the log may say of a pause. The rest could name a recipient, or be a mail server's own words.
_LOGGED_CAUSE = re.compile(
    r"(?:^|(?<=: )|(?<=answered ))[45]\d\d(?: [45]\.\d{1,3}\.\d{1,3})?(?![^ :])"
    r"|Connection refused|timed out|CERTIFICATE_VERIFY_FAILED|STARTTLS|(?<=\[)Errno -?\d{1,3}(?=\])"
)


class Mailer:
    def __init__(
        self,
        tenant: str,
        mail: Mail,
        mailboxes: Mailboxes,
        client: Client,
        lease: float,
        on_pause: Callable[[str | None], None],
    ) -> None:
        """`lease` is in seconds. `on_pause` is told why the mailer has paused, or None when it goes on."""
        self._lease, self._mailboxes = lease, mailboxes
        self.tenant, self._mail, self._client, self._on_pause = tenant, mail, client, on_pause
        self._transport = Guarded(mail)
        self._schedule = Schedule()
        self._replays: dict[str, int] = {}
        self._started: deque[float] = deque(maxlen=mail.per_minute)
        self._pause = 0.0
        # When the transport is to be made afresh, after a pause or its second failure.
        self._renew_at: float | None = None
        self._failed_before: Guarded | None = None
        self._sender: threading.Thread | None = None

    @property
    def paused(self) -> bool:
        return self._pause > 0

    def start(self, supervisor: Supervisor) -> None:
        self._on_pause(None)  # It may have been paused when it was stopped.
        supervisor.thread(f"mailer {self.tenant} watcher", self._watch, self._schedule.closed, endless=True)
        self._sender = supervisor.thread(f"mailer {self.tenant} sender", self._send_next, self._schedule.closed)
        supervisor.every(1, f"mailer {self.tenant} transport", self._check_transport)

    def finish(self) -> None:
        """Lets the email in hand be sent and reported, and starts no other."""
        self._schedule.close()

    def stop(self, timeout: float) -> None:
        self.finish()
        if self._sender:
            self._sender.join(timeout)
        self._client.close()

    async def _check_transport(self) -> None:
        """A stuck call is waited for: it cannot be stopped, and a transport need not be safe to run twice at once."""
        if (busy := self._transport.busy) and time.monotonic() - busy[1] > self._lease:
            raise SendlatchError(
                f"The transport's {busy[0]} has not returned within the lease of {self._lease:g} seconds. "
                "This mailer sends nothing until it does, or the sidecar is restarted."
            )

    def _watch(self) -> None:
        """Each watch begins with every live grant, so one that follows a failure has missed nothing."""
        for grant in self._client.watch():
            if self._mailboxes.sends(self._mail, grant.summary.sender, grant.actor):
                self._track(grant)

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

    def _send_next(self) -> None:
        try:
            self._wait_until_ready()
            if job := self._schedule.take(_IDLE_CONNECTION):
                self._send(*job)
            if not job or self._schedule.closed.is_set():
                self._disconnect()
        except TransportFailed:
            self._disconnect()
            if self._failed_before is self._transport:
                self._renew_at = 0
            self._failed_before = self._transport
            raise

    def _wait_until_ready(self) -> None:
        closed = self._schedule.closed
        if len(self._started) == self._started.maxlen:
            closed.wait(self._started[0] + 60 - time.monotonic())
        if self._renew_at is not None and not closed.wait(self._renew_at - time.monotonic()):
            self._renew_at = None
            with suppress(SendlatchError):  # The password may have been put right meanwhile.
                self._transport = Guarded(self._mail)

    def _send(self, grant_id: str, fingerprint: str) -> None:
        def retry_in(seconds: float) -> None:
            self._schedule.put(grant_id, fingerprint, time.time() + seconds)

        self._transport.failure = None
        try:
            _, result = EmailAdapter(self._client, self._transport).try_once(grant_id, fingerprint)
        except Denied as denied:
            if denied.reason in _RETRY_AFTER:
                retry_in(_RETRY_AFTER[denied.reason])
        except MailUnavailable as error:
            self._schedule.put(grant_id, fingerprint, 0)
            self._rest(str(error), _MAX_PAUSE_TO_CONNECT)
        except TransportFailed:
            retry_in(0)
            raise
        except Exception as error:
            retry_in(10)
            problem = type(failure_of(error)).__name__  # Its text may quote the mail server.
            log.error("mailer cannot send", tenant=self.tenant, grant=grant_id, problem=problem)
            if not isinstance(error, Unavailable):
                raise SendlatchError(f"Grant {grant_id} could not be sent.") from None
        else:
            self._started.append(time.monotonic())
            self._note(result)

    def _note(self, result: Result) -> None:
        if self._transport.failure:
            raise self._transport.failure
        if result.outcome is Outcome.PAUSED:
            self._rest(result.detail, _MAX_PAUSE)
        elif self._pause:
            self._pause = 0
            log.info("mailer resumed", tenant=self.tenant)
            self._on_pause(None)

    def _rest(self, why: str, longest: float) -> None:
        self._pause = min(self._pause * 2 or 0.5, longest)
        self._renew_at = time.monotonic() + self._pause
        cause = _LOGGED_CAUSE.search(why)
        problem = cause[0] if cause else "See the review page, or run `sendlatch mail test`."
        log.warning("mailer paused", tenant=self.tenant, seconds=self._pause, problem=problem)
        self._on_pause(why)
        self._disconnect()

    def _disconnect(self) -> None:
        try:
            self._transport.close()
        except TransportFailed as error:  # Nothing is lost by it.
            log.warning("transport not closed", tenant=self.tenant, problem=str(error))
