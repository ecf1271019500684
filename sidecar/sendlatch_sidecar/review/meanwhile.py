"""What became of a draft while a reviewer had it before them, and who did it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sendlatch.v1.grant_pb2 import Grant
from sendlatch_sidecar.core import states
from sendlatch_sidecar.review.presentation import approvers, author, event_in_words, recipients_in_words, state_in_words

#: A grant in one of these states does not itself say who ended it. Its events do.
NEEDS_EVENTS = (states.REJECTED, states.REVOKED, states.SUPERSEDED)


class Change(NamedTuple):
    grant: Grant
    to: str
    words: str
    by: set[str]


def change_of(grant: Grant, events: Sequence[dict[str, Any]]) -> Change:
    to = recipients_in_words(grant) or "(content removed)"
    state = states.NAMES[grant.state]
    if grant.state in NEEDS_EVENTS and (ended := next((one for one in events if one.get("state") == state), None)):
        words = f"{author(ended)} replaced it with an edit" if grant.superseded_by else event_in_words(ended)
        return Change(grant, to, words, {ended["by"]})
    names = [approval.reviewer for approval in grant.approvals]
    words = state_in_words(grant)
    if names and grant.state not in (states.PENDING, states.APPROVED):
        words = f"Approved by {', '.join(approvers(grant))}. {words}"
    return Change(grant, to, words, set(names))
