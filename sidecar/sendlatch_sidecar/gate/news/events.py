"""What audit events and stored grants mean to a subscriber. Nothing here reads the store or a clock."""

import hashlib
from collections.abc import Mapping
from typing import Any

import orjson

from sendlatch_sidecar.core.commands import InForce
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.states import NAMES, PENDING, SENT, possibly_sent
from sendlatch_sidecar.core.votes import counted_votes, stands, voter
from sendlatch_sidecar.gate.news.notices import Item, Outcome
from sendlatch_sidecar.store.interface import EventRow, GrantRow

Event = Mapping[str, Any]

_OF_EVERY_GRANT = {"seq", "time", "kind", "by", "grant", "actor", "state", "fingerprint"}
# The kinds of event that bring a grant to each state. Others, such as a denial, only say where it already was.
_ATTENTION = {
    "PENDING": {"requested", "recovered", "reassessed", "retimed", "resolved", "rerouted"},
    "UNCERTAIN": {"recovered", "reported", "lapsed"},
    "FAILED": {"reported"},
    "EXPIRED": {"expired"},
}
_OUTCOMES = {
    "APPROVED": {"requested", "approved", "resolved"},
    "REJECTED": {"requested", "rejected"},
    "SUPERSEDED": {"edited"},
    "SENT": {"reported", "resolved"},
    "FAILED": {"reported", "resolved"},
    "UNCERTAIN": _ATTENTION["UNCERTAIN"],
    "REVOKED": {"revoked", "reported"},
    "EXPIRED": {"expired"},
}


def event_in(row: EventRow) -> Event | None:
    """None unless it is a grant's, and can be read. The audit check reports damage, and other news must be told."""
    try:
        event = orjson.loads(row.line)
    except ValueError:
        return None
    return event if isinstance(event, dict) and event.keys() >= _OF_EVERY_GRANT else None


def news_of(event: Event) -> str | None:
    """The state that a reviewer should hear of, if any."""
    state: str = event.get("state", "")
    return state if event["kind"] in _ATTENTION.get(state, ()) and not event.get("held") else None


def is_vote_short_of_quorum(event: Event) -> bool:
    return (event["kind"], event.get("state")) == ("approved", "PENDING")


def needs_one_more(vote: Event, record: Record, item: Item) -> bool:
    """Only the latest vote says so, or one that was read late would say it again."""
    return item.needs == 1 and bool(item.approved_by) and record.votes[-1].reviewer == vote["by"]


def outcome_of(event: Event) -> str | None:
    state: str = event.get("state", "")
    if event["kind"] not in _OUTCOMES.get(state, ()):
        return None
    if event.get("changes_requested"):
        return "changes_requested"
    return "edited" if state == "SUPERSEDED" else state.lower()


def item_of(row: GrantRow, record: Record, in_force: InForce) -> Item:
    item = Item(row.id, NAMES[row.state], row.actor, row.task, record.summary.subject)
    if row.state != PENDING:
        return item
    voters = tuple(voter(vote) for vote in record.votes if stands(in_force, vote, row.actor))
    needs = max(record.quorum - counted_votes(record, in_force), 1)
    return item._replace(approved_by=voters, needs=needs, expires_at=row.due_at or 0, send_at=record.send_at)


def outcome_in(line: bytes, event: Event, record: Record) -> Outcome | None:
    name, state = outcome_of(event), event["state"]
    if not name or (event["kind"] == "requested" and _is_no_outcome(state, record)):
        return None
    # The grant has the fuller reason, for as long as it stays as this event left it.
    is_current = NAMES[record.state] == state and _is_latest_claim(event, record)
    reason = record.reason if is_current else event.get("reason") or event.get("detail", "")
    return Outcome(
        id=f"evt_{hashlib.sha256(line).hexdigest()[:32]}",
        outcome=name,
        time=event["time"],
        grant=event["grant"],
        state=state,
        actor=event["actor"],
        task=record.task,
        fingerprint=event["fingerprint"],
        reason="" if state == "APPROVED" else reason,
        superseded_by=event.get("superseded_by", ""),
        supersedes=record.supersedes,
        possibly_sent=possibly_sent(record) if is_current and state != "UNCERTAIN" else _was_in_doubt(event, record),
    )


def _is_no_outcome(state: str, record: Record) -> bool:
    """A denied edit replaces nothing. If a rule allows a reviewer's draft, their vote follows and says so."""
    if state == "REJECTED":
        return bool(record.supersedes)
    return any(vote.at == record.created_at for vote in record.votes)


def _was_in_doubt(event: Event, record: Record) -> bool:
    """A grant that has ended for good can become sent only by the late report of a try that was in doubt."""
    if event["state"] in ("REJECTED", "REVOKED", "EXPIRED", "SUPERSEDED"):
        return record.state == SENT
    return event["state"] == "UNCERTAIN" or event.get("resolution") == "GIVE_UP"


def _is_latest_claim(event: Event, record: Record) -> bool:
    return "claim" not in event or event["claim"] == record.attempts[-1].claim
