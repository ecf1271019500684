"""Sends one mailbox's approved emails. It keeps no state that matters: Watch tells it what to send.

It runs on the event loop, so it needs no locks. Whatever happens, `dispatch` then starts what has become possible.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Coroutine
from typing import NamedTuple

from sendlatch._wire import dispatchable
from sendlatch.adapter import Idempotency, Result, replay_delay
from sendlatch.errors import DenialReason, Denied, MailUnavailable, SendlatchError
from sendlatch.grant import Outcome
from sendlatch.v1.grant_pb2 import Grant
from sendlatch_sidecar.config.mail import Mail
from sendlatch_sidecar.core.masking import without_email
from sendlatch_sidecar.core.states import APPROVED, CONSUMED, UNCERTAIN
from sendlatch_sidecar.gate.pauses import Pause
from sendlatch_sidecar.logs import failure_of, log
from sendlatch_sidecar.review.faults import Fault
from sendlatch_sidecar.runtime.health import Health, Trouble
from sendlatch_sidecar.workers.mailer.backlog import Backlog, is_large
from sendlatch_sidecar.workers.mailer.blame import Blame, Culprit
from sendlatch_sidecar.workers.mailer.connection import STOPPED, Connection, Use
from sendlatch_sidecar.workers.mailer.gate_client import GateClient
from sendlatch_sidecar.workers.mailer.guarded import TransportFailed, storable
from sendlatch_sidecar.workers.mailer.pause import MAX_RETRY_AFTER, Cause, Paused, loggable
from sendlatch_sidecar.workers.mailer.pool import LINGER_SECONDS, Pool
from sendlatch_sidecar.workers.mailer.rate import Rate

_RETRY_AFTER = {DenialReason.TOO_EARLY: 0.5, DenialReason.CLOCK: 10.0, DenialReason.POLICY: 30.0}
_RETRY_AFTER_ERROR = 10.0
# The gate may be waiting out a jump of its clock, which can be put right sooner.
_MAX_TOO_EARLY = 300.0
# How long a suspected refusal's report is held back: with no other email to compare it with, and with some.
_MIN_HOLD, _MAX_HOLD = 2.0, 15.0
# A provider that asks for a longer wait than this objects to more than the number of connections.
_MAX_CROWDED_WAIT = 15.0
# Health passes over a shorter pause, as the next probe may well end it.
_MAX_UNREPORTED_PAUSE = 10.0
_MAX_UNREPORTED_STALL = 120.0
_TICK = 0.1


class _Try(NamedTuple):
    """A claim that has had its answer from the transport, and is yet to be reported."""

    grant: Grant
    token: str
    result: Result
    ended: float


def _cause_of(outcome: Outcome, connection: Connection) -> Cause:
    if outcome is Outcome.UNCERTAIN and not connection.transport.idempotency:  # Or a replay would settle it.
        return Cause.UNCERTAIN
    return Cause.ACCOUNT if outcome is Outcome.PAUSED else Cause.REPEATED


class Mailer:
    def __init__(
        self,
        tenant: str,
        mail: Mail,
        client: GateClient,
        health: Health,
        on_pause: Callable[["Mailer"], None],
        now: Callable[[], float],
    ) -> None:
        """`on_pause` is called when `pause` has changed. `now` is in seconds, by the store's clock."""
        self._now = now
        self.tenant, self.mail, self.name = tenant, mail, f"mailer {tenant} {mail.label}"
        self._client, self._health, self._on_pause = client, health, on_pause
        self._log = log.bind(tenant=tenant, mailbox=mail.label)
        self._pool = Pool(mail, self.name, self._spawn)
        self._backlog, self._blame = Backlog(), Blame()
        self.rate = Rate(mail.per_minute) if mail.per_minute else None
        #: What reviewers are told, while it has paused.
        self.pause: Pause | None = None
        self._paused: Paused | None = None
        self._quiet_until = self._next_probe = self._paused_at = 0.0
        self._in_hand: dict[str, Grant] = {}
        #: The grants between Consume and Report, each with what Watch has said of it meanwhile.
        self._taken: dict[str, Grant | None] = {}
        self._held: list[_Try] = []
        self._replays = Counter[str]()
        self._tasks: set[asyncio.Task[None]] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._failure, self._stall = Trouble(health, self.name), Trouble(health, f"{self.name} transport")
        self._finishing = self._recalling = False

    @property
    def busy(self) -> bool:
        """Whether a further email would have to wait anyway."""
        return len(self._in_hand) == len(self._pool.all) and self._backlog.any_due

    def inherit(self, pause: Pause) -> None:
        """Takes over the pause of a sidecar that has stopped, and finds out at once whether it need last."""
        self._blame.presume(pause.cause, time.monotonic())
        self.pause, self._paused, self._paused_at = pause, Paused(float("-inf")), time.monotonic()

    def track(self, grant: Grant) -> None:
        if grant.id in self._taken:
            self._taken[grant.id] = grant
        elif grant.state == APPROVED:
            self._backlog.put(grant, grant.not_before.ToMicroseconds() / 1e6)
        elif grant.state == UNCERTAIN and not grant.revoked and self._pool.all[0].transport.idempotency:
            self._backlog.put(grant, self._now() + replay_delay(self._replays[grant.id]))
        else:
            self._backlog.drop(grant.id)
            if grant.state != CONSUMED:
                self._replays.pop(grant.id, None)
                self._blame.forget(grant.id)

    def check(self) -> None:
        now = time.monotonic()
        if self._paused and now - self._paused_at >= _MAX_UNREPORTED_PAUSE:
            self._health.report(Fault.PAUSE, True, self.name)
        if problem := self._why_stuck(now):
            self._stall.show(SendlatchError(problem))
        else:
            self._stall.clear()

    def _why_stuck(self, now: float) -> str | None:
        """A stuck call is waited for, since it cannot be stopped."""
        lease = self._client.lease
        for connection in self._pool.all:
            if (busy := connection.transport.busy) and now - busy[1] > lease:
                return (
                    f"The transport's {busy[0]} has not returned within the lease of {lease:g} seconds. "
                    "Its connection sends nothing until it does, or the sidecar is restarted."
                )
        stalled = [one for one in self._pool.with_use(Use.SENDING) if now - one.since > _MAX_UNREPORTED_STALL]
        uploading = all(map(is_large, self._in_hand.values()))
        if self._backlog.any_due and len(stalled) >= self._pool.limit.allowed(now) and not uploading:
            return (
                f"Each connection of the mailbox {self.mail.label} has waited over {_MAX_UNREPORTED_STALL:g} seconds "
                "for its server, and other emails wait for them."
            )
        return None

    # Starting things

    def dispatch(self) -> None:
        now = time.monotonic()
        self._backlog.advance(self._now())
        if self._held:
            self._release_held(now)
        if not self._finishing and now >= self._quiet_until:
            if self._paused:
                self._probe(self._paused, now)
            else:
                self._start_emails(now)
        self._pool.close_spare(now, keep=0 if self._paused or self._finishing else None)
        if self._timer or self._finishing:
            return
        if self._held or self._paused or self._backlog.any_due:
            self._timer = asyncio.get_running_loop().call_later(_TICK, self._tick)
        elif (due := self._backlog.next_due) and due - self._now() < 2:  # For one further off, it is called in time.
            self._timer = asyncio.get_running_loop().call_later(min(due - self._now(), _TICK), self._tick)

    def _tick(self) -> None:
        self._timer = None
        self.dispatch()

    def _startable(self, limit: int | None, now: float) -> list[Grant]:
        if self.rate:
            room = self.rate.room(len(self._in_hand), now)
            limit = min(limit or room, room) if room else 0
        return self._backlog.startable(self._pool.limit.allowed(now), self._in_hand.values(), limit)

    def _start_emails(self, now: float) -> None:
        """A connection opens with no email in hand, so one that the server keeps waiting holds up none."""
        free = self._pool.limit.allowed(now) - len(self._in_hand)
        if free <= 0 or not self._backlog.any_due:
            return
        grants, idle = self._startable(free, now), self._pool.with_use(Use.IDLE)
        for grant, connection in zip(grants, idle, strict=False):
            self._take(connection, grant)
            self._spawn(self._send(connection, grant))
        for connection in self._pool.to_open(len(grants) - len(idle), now) if len(grants) > len(idle) else ():
            connection.become(Use.OPENING)
            self._spawn(self._open(connection))

    def _probe(self, paused: Paused, now: float) -> None:
        """Finds out on one connection whether the pause is over: by connecting, or if need be with an email."""
        if paused.probing or now < self._next_probe or not (closed := self._pool.with_use(Use.CLOSED)):
            return
        self._next_probe = now + min(paused.wait / 4, 1)  # Choosing reads the whole backlog.
        # With nothing held up, no email is left to show more than a connection can.
        held_up = self._backlog.any_due or self._taken or any(grant.claim for grant in self._backlog)
        if held_up and paused.cause is not Cause.CONNECTING:
            if not (grant := paused.choose(self._startable(None, now), now)):
                return
        elif paused.may_connect(now):
            grant = None
        else:
            return
        paused.probing = True
        closed[0].become(Use.OPENING)
        self._spawn(self._probe_with(closed[0], paused, grant))

    async def _probe_with(self, connection: Connection, paused: Paused, grant: Grant | None) -> None:
        try:
            await self._open(connection)
            if connection.use is not Use.IDLE or self._finishing or self._paused is not paused:
                return
            if grant is None:
                self._resume()
            else:
                paused.tried(grant)
                self._take(connection, grant)
                await self._send(connection, grant)
        finally:
            paused.probing, paused.last_probe = False, time.monotonic()

    def _take(self, connection: Connection, grant: Grant) -> None:
        connection.become(Use.SENDING)
        self._backlog.drop(grant.id)
        self._in_hand[grant.id], self._taken[grant.id] = grant, None

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._ended)

    def _ended(self, task: "asyncio.Task[None]") -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            if error := task.exception():
                self._failure.show(failure_of(error))
            self.dispatch()

    # One email

    async def _open(self, connection: Connection) -> None:
        try:
            await connection.open()
        except (MailUnavailable, TransportFailed) as error:
            self._not_opened(connection, error)
        else:
            connection.become(Use.IDLE)

    async def _send(self, connection: Connection, grant: Grant) -> None:
        began, retry_in = time.monotonic(), None
        try:
            answered = await self._claim_and_send(connection, grant, await connection.open())
        except (MailUnavailable, TransportFailed) as error:
            retry_in = 0.0
            self._not_opened(connection, error)
        except Denied as denied:
            retry_in = min(denied.retry_after, _MAX_TOO_EARLY) or _RETRY_AFTER.get(denied.reason)
        except Exception as error:
            retry_in = _RETRY_AFTER_ERROR
            self._log.error("mailer cannot send", grant=grant.id, problem=type(failure_of(error)).__name__)
            self._failure.show(SendlatchError(f"Grant {grant.id} could not be sent."))
        else:
            return self._answered(connection, answered, began)
        finally:
            del self._in_hand[grant.id]
            if connection.use is Use.SENDING:
                connection.become(Use.IDLE)
        if news := self._taken.pop(grant.id):
            self.track(news)
        elif retry_in is not None:
            self._backlog.put(grant, self._now() + retry_in)
        return None

    async def _claim_and_send(self, connection: Connection, grant: Grant, idempotency: Idempotency | None) -> _Try:
        if self._finishing:
            raise Denied(DenialReason.TOO_EARLY, "The sidecar is stopping.")
        email = await self._client.consume(grant, idempotency)
        result = STOPPED if self._recalling else await connection.send(email)
        return _Try(grant, dispatchable.spend_for_report(email), result, time.monotonic())

    def _answered(self, connection: Connection, answered: _Try, began: float) -> None:
        grant, _, result, now = answered
        if self.rate:
            self.rate.count(now)
        if failure := connection.transport.failure:
            connection.renew = True
            self._failure.show(failure)
        else:
            self._failure.clear()
        if result.outcome is Outcome.ACCEPTED:
            self._blame.accepted(began, grant.id)
            if self._paused and began >= self._paused.began:
                self._resume()
        if result.outcome is Outcome.ACCEPTED or result is STOPPED:
            return self._report(answered, result.outcome)

        crowded = self._pool.crowded(connection)
        culprit, outcome = self._blame.judge(grant, result, now, crowded)
        if culprit is Culprit.SUSPECTED:
            self._held.append(answered)
        else:
            self._report(answered, outcome)
        # The transport may have hung up, and opening again is no job for a connection with an email in hand.
        self._pool.close(connection)
        if culprit is not Culprit.ACCOUNT:
            return None
        self._wait_as_asked(grant, min(result.retry_after, MAX_RETRY_AFTER), now)
        may_be_too_many = crowded and result.outcome is Outcome.PAUSED and result.retry_after <= _MAX_CROWDED_WAIT
        if may_be_too_many and not self._paused:
            return self._use_fewer_connections(len(self._pool.with_use(Use.SENDING)), result.detail)
        refusal = without_email(result.detail, grant.summary.subject)
        paused = self._pause_for(_cause_of(result.outcome, connection), refusal)
        paused.tried(grant)
        held, self._held = self._held, []
        for witness in held:
            paused.tried(witness.grant)
            self._report(witness, self._blame.excused(witness.grant.id))
        return None

    def _release_held(self, now: float) -> None:
        """Reports the suspected refusals that another email has shown to be their own, or that none is left to."""
        others_may_tell = self._backlog.any_due or self._in_hand
        longest = min(_MAX_HOLD if others_may_tell else _MIN_HOLD, self._client.lease / 4)
        stopping = self._recalling or (self._finishing and not self._in_hand)
        held, self._held = self._held, []
        for one in held:
            if self._blame.worked_at > one.ended:
                self._report(one, self._blame.after_success(one.grant.id, one.result.outcome))
            elif now - one.ended >= longest:
                self._report(one, one.result.outcome)
            elif stopping:  # If others could have told, they will after the restart.
                self._report(one, self._blame.excused(one.grant.id) if others_may_tell else one.result.outcome)
            else:
                self._held.append(one)

    def _report(self, answered: _Try, outcome: Outcome) -> None:
        """The connection does not wait for it."""
        grant, result = answered.grant, answered.result._replace(outcome=outcome)

        async def reporting() -> None:
            try:
                after = await self._client.report(grant.id, answered.token, result, bool(self._in_hand))
            except SendlatchError as error:
                self._log.error("outcome not reported", grant=grant.id, outcome=outcome.name, problem=str(error))
                after = None
            news = self._taken.pop(grant.id)
            if grant.state == UNCERTAIN:
                self._replays[grant.id] += 1
            # Watch tells each change once, so what it said after the report must not be lost.
            later = news and news.state != CONSUMED and (news.state, news.claim) != (grant.state, grant.claim)
            if latest := news if later else after or news:
                self.track(latest)

        self._spawn(reporting())

    # The account

    def _not_opened(self, connection: Connection, error: MailUnavailable | TransportFailed) -> None:
        crowded, connection.renew = self._pool.crowded(connection), True
        connection.become(Use.OPENING)
        self._pool.close(connection)
        if isinstance(error, TransportFailed):
            self._failure.show(error)
        if self._paused or not crowded:
            self._pause_for(Cause.CONNECTING, storable(error))
            return
        self._use_fewer_connections(len(self._pool.with_use(Use.IDLE, Use.SENDING)), str(error))

    def _wait_as_asked(self, grant: Grant, seconds: float, now: float) -> None:
        if not self.mail.acts_as_each_sender:
            self._quiet_until = max(self._quiet_until, now + seconds)
        elif seconds:
            self._backlog.hold_sender(grant, self._now(), seconds)

    def _use_fewer_connections(self, working: int, refusal: str) -> None:
        """One of several connections was turned away, which need only mean that they are too many."""
        self._pool.limit.narrow(working, now := time.monotonic())
        if not working:  # Then the next stands alone, and if it too is turned away, the account is at fault.
            self._quiet_until = max(self._quiet_until, now + 2 * LINGER_SECONDS)
        self._log.info("mailer uses fewer connections", connections=max(working, 1), problem=loggable(refusal))

    def _pause_for(self, cause: Cause, refusal: str) -> Paused:
        now = time.monotonic()
        if not self._paused:
            self._paused, self._paused_at = Paused(now), now
        paused = self._paused
        if paused.probing or not paused.failures:  # Not for the emails that were in hand when it began.
            paused.cause, paused.last_probe = cause, now
            paused.failures += 1
            self._next_probe = 0
            self._log.warning("mailer paused", seconds=paused.wait, problem=loggable(refusal))
            for connection in self._pool.all:
                connection.renew = True
            since = self.pause.since if self.pause else time.time()
            self.pause = Pause(self.tenant, self.mail.label, refusal, cause.value, since)
            self._on_pause(self)
        return paused

    def _resume(self) -> None:
        self.pause = self._paused = None
        self._pool.limit.reset()
        self._log.info("mailer resumed")
        self._health.report(Fault.PAUSE, False, self.name)
        self._failure.clear()
        self._on_pause(self)

    # Stopping

    def finish(self) -> None:
        """Lets the emails in hand be sent and reported, and starts no other."""
        self._finishing = True
        self.dispatch()

    async def stop(self, recall_after: float, timeout: float) -> None:
        """An email that is not past recall by `recall_after` seconds is kept from going, and reported as not sent."""
        self.finish()
        began = time.monotonic()
        await self._drain(began + recall_after)
        self._recalling = True
        for connection in self._pool.all:
            connection.recall()
        self.dispatch()
        await self._drain(began + timeout)
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=0.5)  # For the connections to say goodbye.
        for task in self._tasks:
            task.cancel()
        for connection in self._pool.all:
            connection.end()

    async def _drain(self, until: float) -> None:
        while self._taken and self._tasks and (left := until - time.monotonic()) > 0:
            await asyncio.wait(self._tasks, timeout=left, return_when=asyncio.FIRST_COMPLETED)
