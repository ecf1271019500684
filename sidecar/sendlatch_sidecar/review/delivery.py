"""What stands between an approval and the mail server, and what can be done about a failure."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

from sendlatch.errors import SendlatchError
from sendlatch.v1.grant_pb2 import Grant
from sendlatch_sidecar.core import states
from sendlatch_sidecar.review.danger import dangers
from sendlatch_sidecar.review.presentation import state_in_words
from sendlatch_sidecar.review.schedule import is_ahead


class Pause(Protocol):
    """As text, it says what has paused, why, and what to do."""

    @property
    def tenant(self) -> str: ...

    @property
    def mailbox(self) -> str: ...


class Mailers(NamedTuple):
    pauses: Sequence[Pause]
    has_mailer: Callable[[Grant], bool]

    def hold(self, grant: Grant) -> str | None:
        """Why the mailer is not sending this email, or would not if it were approved now."""
        if not waits_for_the_mailer(grant):
            return None
        if pause := pause_in_words(grant, self.pauses):
            return pause
        if not self.has_mailer(grant):
            return "No mailer runs here for its sender, so it goes only if another sidecar has one."
        return None

    def holds(self, grants: Iterable[Grant]) -> list[str]:
        return sorted({hold for grant in one_of_each_route(grants) if (hold := self.hold(grant))})


def waits_for_the_mailer(grant: Grant) -> bool:
    return grant.send and grant.state in (states.PENDING, states.APPROVED)


def pause_in_words(grant: Grant, pauses: Iterable[Pause]) -> str:
    """Empty unless its mailbox is among these."""
    return next((str(one) for one in pauses if one.tenant == grant.tenant and grant.mailbox in ("", one.mailbox)), "")


def one_of_each_route(grants: Iterable[Grant]) -> list[Grant]:
    """Of those that wait for the mailer. What holds one back depends only on its tenant, sender and mailbox."""
    waiting = filter(waits_for_the_mailer, grants)
    return [*{(grant.tenant, grant.summary.sender, grant.mailbox): grant for grant in waiting}.values()]


def held_back(grant: Grant, now: int) -> bool:
    return grant.state == states.APPROVED and grant.not_before.ToMicroseconds() > now


def in_undo_window(grant: Grant, now: int) -> bool:
    """The wait after a try that did not get through is no such window."""
    can_undo = grant.HasField("undo") or is_ahead(grant, now)
    return held_back(grant, now) and can_undo and not (grant.claim and grant.reason)


def certainly_failed(grant: Grant) -> bool:
    """Whether to offer a retry. The gate may still refuse it."""
    return grant.state == states.FAILED and not (grant.possibly_sent or grant.revoked or grant.purged)


def retried_singly(grant: Grant) -> bool:
    """Whether a retry of all that failed leaves it out, so that it goes again only if a reviewer picks it."""
    return certainly_failed(grant) and bool(dangers(grant))


def sort_retries(answers: Iterable[tuple[str, Grant | SendlatchError]]) -> tuple[list[Grant], list[tuple[str, str]]]:
    """Takes what the retry of each grant got. Gives those that go again, and the id of each other with why not."""
    approved, refused = list[Grant](), list[tuple[str, str]]()
    for grant_id, answer in answers:
        if isinstance(answer, SendlatchError):
            refused.append((grant_id, str(answer)))
        # The gate answers a repeated retry with the grant as it stands, which may have failed or ended again.
        elif answer.state in states.ENDED and answer.state != states.SENT:
            refused.append((grant_id, f"Grant {grant_id} is not on its way. {state_in_words(answer)}"))
        else:
            approved.append(answer)
    return approved, refused
