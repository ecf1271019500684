"""Whose fault a mail server's refusal is: the account's, the email's, or not known.

No list is complete. The mailer settles what is not known by how other emails fare.
"""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from sendlatch._message.bounces import is_no_such_user
from sendlatch.adapter.transport import Result
from sendlatch.grant import Outcome

Step = Literal["MAIL", "RCPT", "DATA"]

# Closing, too many connections, and log-in trouble.
_ACCOUNT_CODES = {421, 432, 454, 530, 534, 535, 538}
_ACCOUNT = re.compile(
    r"""^\d+\ (?: [45]\.4\.5 | [45]\.7\.(?:8|9|14|30|57|139|233|705|708|750) | 5\.1\.(?:8|90) )\b
    | ^550\ 5\.2\.25[1-5]\b  # Microsoft has throttled the mailbox. With 554, 5.2.252 is about one From.
    | ^\d+\ 5\.2\.2\b.*STOREDRV  # The sender's own mailbox is full.
    | SubmissionQuota | \bThrottling\ failure | \bsending\ (?:paused|suspended) | \bHelo\ command\ rejected
    | \btoo\ many(?:\ \w+){0,2}\ (?:connections|sessions) | \bconcurrent\ connections
    | \b(?:daily|hourly)(?:\ \w+){0,3}\ (?:limit|quota)""",
    re.VERBOSE | re.IGNORECASE,
)
_TOO_MANY_RECIPIENTS = re.compile(r"^\d+ [45]\.5\.3\b|\btoo many recipients", re.IGNORECASE)
_TOO_LARGE = re.compile(r"^\d+ 5\.(?:2\.3|3\.4)\b|^552 .*\b(?:size|too (?:large|long|big))", re.IGNORECASE)
# The recipient's mailbox is full or busy, or greylisting.
_RECIPIENT = re.compile(r"\d+ (?:4\.2\.[012]|5\.2\.2)\b|45[01] 4\.7\.1\b")
_ADDRESS = re.compile(r"\S+@\S+")


class Reply(NamedTuple):
    code: int
    text: bytes | str

    def __str__(self) -> str:
        words = self.text.decode(errors="replace") if isinstance(self.text, bytes) else self.text
        return f"{self.code} {' '.join(words.split())}"

    @property
    def words(self) -> str:
        """Without addresses, which an agent chooses, and could spell like a reply about the account."""
        return _ADDRESS.sub("", str(self))

    def explained(self) -> str:
        about_name = re.search(r"\b(?:HELO|EHLO)\b", self.words, re.IGNORECASE)
        return f"{self} (Set ehlo_name to this machine's full host name.)" if about_name else str(self)


def refusal(step: Step, reply: Reply, about: str = "") -> Result:
    """`about` names the sender or recipient that was refused."""
    words, detail = reply.words, about + reply.explained()
    if _ACCOUNT.search(words) or _is_account_code(step, reply):
        return Result(Outcome.PAUSED, detail)
    outcome = Outcome.REFUSED if 500 <= reply.code < 600 else Outcome.NOT_SENT
    about_email = _TOO_LARGE.search(words) or (step == "RCPT" and _RECIPIENT.match(words))
    return Result(outcome, detail, about_email=bool(about_email))


def _is_account_code(step: Step, reply: Reply) -> bool:
    if step != "MAIL" and reply.code in (421, 454):
        # Servers also give these for one recipient or one email, unless the status says that it is the system.
        return reply.words[4:].startswith("4.3.")
    return reply.code in _ACCOUNT_CODES


def recipients_refused(refused: Sequence[tuple[str, Reply]], accepted: int) -> Result:
    """One result for all the recipients that were refused, where `accepted` others were not."""
    for _, reply in refused:
        if accepted and _TOO_MANY_RECIPIENTS.search(reply.words):
            # The server means "send the rest in another message", which would no longer be all or nothing.
            detail = f"Sent to nobody. The mail server takes only {accepted} of the recipients (max_recipients)"
            return Result(Outcome.REFUSED, f"{detail}: {reply}", about_email=True)
    results = [refusal("RCPT", reply, f"{recipient}: ") for recipient, reply in refused]
    if results[0].outcome is Outcome.PAUSED:
        return results[0]
    final = any(result.outcome is Outcome.REFUSED for result in results)
    return Result(
        Outcome.REFUSED if final else Outcome.NOT_SENT,
        "Sent to nobody. " + "; ".join(result.detail for result in results),
        about_email=bool(accepted) or any(result.about_email for result in results),
        unknown_recipients=tuple(recipient for recipient, reply in refused if is_no_such_user(str(reply), recipient)),
    )
