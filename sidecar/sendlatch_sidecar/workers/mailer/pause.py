"""A mailbox that has paused: when to probe whether it works again, and with which email.

Times are by the monotonic clock.
"""

import re
from collections import Counter
from collections.abc import Sequence
from enum import Enum
from itertools import cycle

from sendlatch._message.addresses import domain_of
from sendlatch.v1.grant_pb2 import Grant

_FIRST_WAIT = 0.5
# Connecting spends nothing, and an email that has not been tried may well be waiting for another's fault.
_MAX_SHORT_WAIT = 30.0
_MAX_WAIT = 300.0
# Each probe may leave one more email for a person to settle.
_FIRST_WAIT_IN_DOUBT = 4.0
_FIRST_REPEAT = 4.0
_MAX_DOUBLINGS = 10
#: The longest that a provider may ask for.
MAX_RETRY_AFTER = 3600.0
# All that the log may say of a refusal. The rest could name a recipient, or be a mail server's own words.
_LOGGED_CAUSE = re.compile(
    r"(?:^|(?<=: )|(?<=answered ))[45]\d\d(?: [45]\.\d{1,3}\.\d{1,3})?(?![^ :])"
    r"|Connection refused|timed out|CERTIFICATE_VERIFY_FAILED|STARTTLS"
    r"|(?<=\[)Errno -?\d{1,3}(?=\](?! Connection refused))"
)


class Cause(Enum):
    """With what an operator can do about it."""

    CONNECTING = "Approved emails are waiting. Check its server and login with `sendlatch mail test`."
    ACCOUNT = "Approved emails are waiting. Look at the account's limits and standing with its provider."
    REPEATED = (
        "Unrelated emails have met this, so approved ones are waiting. Look at the account with its provider, "
        "or revoke those emails if the fault is theirs."
    )
    UNCERTAIN = (
        "Several emails got no clear answer, so approved ones are waiting. Look at the provider's status, "
        "and settle the uncertain ones."
    )


class Paused:
    def __init__(self, began: float) -> None:
        self.began = self.last_probe = self._repeated_at = self._untried_at = began
        self.cause = Cause.ACCOUNT
        #: Whether a connection is finding out now.
        self.probing = False
        self.failures = 0
        self._tried = Counter[str]()
        self._kinds: set[tuple[str, ...]] = set()
        self._sources: set[tuple[str, ...]] = set()
        self._is_turn_of_newest = cycle((True, False))

    @property
    def wait(self) -> float:
        if self.cause is Cause.UNCERTAIN:
            return _doubled(self.failures, _MAX_WAIT, _FIRST_WAIT_IN_DOUBT)
        return _doubled(self.failures, _MAX_SHORT_WAIT if self.cause is Cause.CONNECTING else _MAX_WAIT)

    def tried(self, grant: Grant) -> None:
        self._tried[grant.id] += 1
        self._kinds.add(_kind(grant))
        self._sources.add(_source(grant))

    def may_connect(self, now: float) -> bool:
        return now >= self.last_probe + min(self.wait, _MAX_SHORT_WAIT)

    def choose(self, due: Sequence[Grant], now: float) -> Grant | None:
        """The email to find out with, if it is time. The less it is like those that were refused, the more it tells."""
        untried = [grant for grant in due if grant.id not in self._tried]
        if untried and (first := self._choose_untried(untried, now)):
            self._untried_at = now
            return first
        if not (self._is_time_to_repeat(now) if untried else now >= self.last_probe + self.wait):
            return None
        by_id = {grant.id: grant for grant in due}
        refused = (by_id[grant_id] for grant_id in self._tried if grant_id in by_id)  # As they were first tried.
        if again := min(refused, key=lambda grant: self._tried[grant.id], default=None):
            self._repeated_at = now
        return again

    def _choose_untried(self, untried: Sequence[Grant], now: float) -> Grant | None:
        """However many of one campaign were refused, they do not make another's email wait longer."""
        strangers = [grant for grant in untried if _source(grant) not in self._sources]
        refused = min(self.failures, len(self._sources if strangers else self._tried))
        if self.cause is Cause.REPEATED:
            refused //= 2  # The oldest and the newest take turns.
        in_doubt = self.cause is Cause.UNCERTAIN
        if now < (self.last_probe + self.wait if in_doubt else self._untried_at + _doubled(refused, _MAX_SHORT_WAIT)):
            return None
        choices = strangers or untried
        unlike = (grant for grant in reversed(choices) if _kind(grant) not in self._kinds)
        if self.cause is not Cause.REPEATED:
            return next(unlike, choices[0])
        # If the fault may be the emails' own, those that came with them are likely to share it. The oldest has every
        # other turn, or newer ones could keep it waiting for ever.
        return next(unlike, choices[-1]) if next(self._is_turn_of_newest) else choices[0]

    def _is_time_to_repeat(self, now: float) -> bool:
        """A server that greylists takes only an email that it has seen before, so untried ones would never tell."""
        wait = min(max(self._repeated_at - self.began, _FIRST_REPEAT), _MAX_WAIT)
        return self.cause is Cause.REPEATED and now >= self._repeated_at + wait


def loggable(refusal: str) -> str:
    cause = _LOGGED_CAUSE.search(refusal)
    return cause[0] if cause else "See the review page or `sendlatch show`, or run `sendlatch mail test`."


def _doubled(failures: int, longest: float, first: float = _FIRST_WAIT) -> float:
    return min(first * 2.0 ** min(max(failures - 1, 0), _MAX_DOUBLINGS), longest)


def _source(grant: Grant) -> tuple[str, ...]:
    return grant.actor, grant.task, grant.summary.sender


def _kind(grant: Grant) -> tuple[str, ...]:
    domains = sorted({domain_of(address) for address in grant.summary.recipients})
    return *_source(grant), *domains
