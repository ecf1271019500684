"""Whether a refusal is the email's fault or the account's, judged by how other emails fare. It has no I/O and no clock.

1. The same refusal of three unrelated emails, with none accepted since, is the account's.
2. Until that is known, a refusal is only suspected, and the mailer holds its report back.
3. A refusal that one email meets again after another got through is that email's, whatever the transport says.
4. If one of those that met a refusal gets through itself, as under a rolling limit, it was the account's after all.
5. Ten final refusals in a row are the account's, however they are worded, unless they are certainly the emails' own.
6. If two unrelated emails met the same refusal and then another got through, the account may just have recovered.
7. However it looks, no email is excused for ever.
"""

import re
from collections import Counter, deque
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from sendlatch.adapter import Result
from sendlatch.grant import Outcome
from sendlatch.v1.grant_pb2 import Grant

_WITNESSES = 3
_RUN = 10
#: After this many refusals of an email, each one counts as a try.
MAX_EXCUSES = 12
# Where a refusal may be chance, as with a rate limit, it must single an email out this often.
_STRIKES_IN_DOUBT = 3
_MAX_WORDINGS = 100
_ADDRESS = re.compile(r"[^\s<>\"(),;:\[\]]+@[^\s<>\"(),;:\[\]]+")
_CODE = re.compile(r"[45]\d\d|[45]\.\d{1,3}\.\d{1,3}")
_ABOUT_RECIPIENT = re.compile(
    r"""\b[45]\.1\.(?:[12346]|10)\b | \bgr[ae]y-?list
    | \b(?:no\ such|unknown)\ (?:user|recipient|mailbox) | \b(?:invalid|bad)\ recipient
    | \b(?:user|recipient|mailbox)\ (?:unknown|not\ found|does\ not\ exist)""",
    re.VERBOSE | re.IGNORECASE,
)
# Mostly said of an address that takes no mail, and by some servers of an account that may not send.
_LIKELY_ABOUT_RECIPIENT = re.compile(
    r"""\b5\.2\.[01]\b | \b5\.4\.1\ Recipient | \bmailbox\ unavailable | \bno\ mailbox | \bunroute?able\b
    | \b(?:invalid|bad)\ (?:user|mailbox|address) | \buser\ doesn't\ have""",
    re.VERBOSE | re.IGNORECASE,
)

#: A refusal without what differs from one email to the next.
Wording = frozenset[str]


class Culprit(Enum):
    EMAIL = auto()
    #: The email's, unless others meet the same.
    SUSPECTED = auto()
    ACCOUNT = auto()


class Finding(NamedTuple):
    culprit: Culprit
    #: What to report.
    outcome: Outcome


@dataclass(slots=True)
class _History:
    """One email's refusals in one wording."""

    wording: Wording
    last_at: float
    #: How often another email got through between two of them.
    strikes: int = 0
    #: The server only put it off, so getting through later shows nothing.
    deferred: bool = False


class Blame:
    def __init__(self) -> None:
        #: When the latest try that was accepted began. One that began earlier says nothing of a later refusal.
        self.worked_at = float("-inf")
        self._witnesses: dict[Wording, dict[object, float]] = {}
        self._histories: dict[str, _History] = {}
        self._emails_by_wording = Counter[Wording]()
        #: When an email that had met it last got through. It is kept while others that met it are waiting.
        self._passed_at: dict[Wording, float] = {}
        self._refusals = Counter[str]()
        self._first_refused: dict[str, float] = {}
        self._run = deque[float](maxlen=_RUN)

    def accepted(self, began: float, grant_id: str = "") -> None:
        self.worked_at = max(self.worked_at, began)
        if (history := self._histories.get(grant_id)) and not history.deferred:
            self._passed_at[history.wording] = began

    def presume(self, detail: str, now: float) -> None:
        """Takes a refusal that has paused the mailbox before for the account's, until an email is accepted."""
        self._witnesses[_wording(_ADDRESS.sub(" ", detail))] = dict.fromkeys(range(_WITNESSES), now)

    def forget(self, grant_id: str) -> None:
        self._refusals.pop(grant_id, None)
        self._first_refused.pop(grant_id, None)
        self._drop_history(grant_id)

    def judge(self, grant: Grant, result: Result, now: float, crowded: bool = False) -> Finding:
        """For any outcome but ACCEPTED. `crowded` says that the mailbox had other connections at the time."""
        outcome, words = result.outcome, _without_email(result.detail, grant)
        certain = result.about_email or _says(_ABOUT_RECIPIENT, words)
        if certain and outcome in (Outcome.REFUSED, Outcome.NOT_SENT):
            return Finding(Culprit.EMAIL, outcome)
        recipients = _refused_recipients(result.detail, grant)
        wording = _wording(words)
        strikes = self._strikes(grant.id, wording, now, outcome)
        self._refusals[grant.id] += 1

        if outcome is Outcome.REFUSED and wording in self._passed_at and strikes < _STRIKES_IN_DOUBT:
            return Finding(Culprit.ACCOUNT, self.excused(grant.id))
        if outcome is Outcome.PAUSED:
            in_doubt = crowded or result.retry_after or self._emails_by_wording[wording] > 1
            if strikes >= (_STRIKES_IN_DOUBT if in_doubt else 1):
                return Finding(Culprit.EMAIL, Outcome.NOT_SENT)
            return Finding(Culprit.ACCOUNT, self.excused(grant.id))

        if outcome is Outcome.REFUSED:
            if self._extends_long_run(grant.id, now):
                return Finding(Culprit.ACCOUNT, self.excused(grant.id))
            presumed = wording in self._witnesses
            if recipients and not presumed and _says(_LIKELY_ABOUT_RECIPIENT, words):
                return Finding(Culprit.EMAIL, outcome)

        witnesses = {key: at for key, at in self._witnesses.pop(wording, {}).items() if at > self.worked_at}
        if not strikes:
            witnesses[recipients or grant.id] = now
        self._witnesses[wording] = dict(list(witnesses.items())[-_WITNESSES:])
        if len(self._witnesses) > _MAX_WORDINGS:
            del self._witnesses[next(iter(self._witnesses))]
        if outcome is Outcome.UNCERTAIN:  # It may have gone, so there is no excusing it.
            return Finding(Culprit.ACCOUNT if len(witnesses) >= _WITNESSES else Culprit.EMAIL, outcome)
        if len(witnesses) >= _WITNESSES:
            return Finding(Culprit.ACCOUNT, self.excused(grant.id))
        deferred_again = strikes and outcome is Outcome.NOT_SENT
        return Finding(Culprit.EMAIL if deferred_again else Culprit.SUSPECTED, outcome)

    def after_success(self, grant_id: str, outcome: Outcome) -> Outcome:
        """What to report of a suspected refusal, now that a later email has got through."""
        history = self._histories.get(grant_id)
        is_shared = history and len(self._witnesses.get(history.wording, ())) > 1
        return Outcome.PAUSED if outcome is Outcome.REFUSED and is_shared and self._refusals[grant_id] == 1 else outcome

    def excused(self, grant_id: str) -> Outcome:
        """What to report of an email that was refused through the account's fault."""
        return Outcome.PAUSED if self._refusals[grant_id] <= MAX_EXCUSES else Outcome.NOT_SENT

    def _extends_long_run(self, grant_id: str, now: float) -> bool:
        """An email is in one run only, so those that were excused for it can fail once another has got through."""
        if grant_id not in self._first_refused:
            self._first_refused[grant_id] = now
            self._run.append(now)
        return len(self._run) == _RUN and min(self._run[0], self._first_refused[grant_id]) > self.worked_at

    def _strikes(self, grant_id: str, wording: Wording, now: float, outcome: Outcome) -> int:
        history = self._histories.get(grant_id)
        if history is None or history.wording != wording:
            self._drop_history(grant_id)
            history = self._histories[grant_id] = _History(wording, now, deferred=outcome is Outcome.NOT_SENT)
            self._emails_by_wording[wording] += 1
        if self._passed_at.get(wording, history.last_at) > history.last_at:
            history.strikes = 0
        else:
            history.strikes += self.worked_at > history.last_at
        history.last_at = now
        return history.strikes

    def _drop_history(self, grant_id: str) -> None:
        if history := self._histories.pop(grant_id, None):
            self._emails_by_wording[history.wording] -= 1
            if not self._emails_by_wording[history.wording]:
                del self._emails_by_wording[history.wording]
                self._passed_at.pop(history.wording, None)


def _says(about_recipient: re.Pattern[str], words: str) -> bool:
    """Servers say the same of a sender that they do not know, which may be every email's."""
    return bool(about_recipient.search(words)) and not re.search(r"\bsender\b", words, re.IGNORECASE)


def _without_email(detail: str, grant: Grant) -> str:
    subject = grant.summary.subject
    return _ADDRESS.sub(" ", re.sub(rf"(?<!\w){re.escape(subject)}(?!\w)", " ", detail) if subject else detail)


def _wording(words: str) -> Wording:
    """The codes and the plain words. Ids, host names and times have other signs in them."""
    tokens = (token.strip(".,:;()[]<>'\"") for token in words.split())
    return frozenset(token.lower() for token in tokens if token.isalpha() or _CODE.fullmatch(token))


def _refused_recipients(detail: str, grant: Grant) -> frozenset[str]:
    """Emails that are refused for the same recipient are one witness."""
    named = {address.rstrip(".'").lower() for address in _ADDRESS.findall(detail)}
    return frozenset(named.intersection(map(str.lower, grant.summary.recipients)))
