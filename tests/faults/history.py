"""Judges what callers saw, and the audit trail, against the promises. A call with no answer may have happened."""

import hashlib
import json
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from sendlatch_sidecar.audit import chain
from sendlatch_sidecar.store.interface import Head

#: Of an approval, in seconds.
LIFETIME, CAMPAIGN_LIFETIME = 0.1, 2
#: How many of the campaign's emails one person may get.
CAP = 1
BY_THE_LIST = "sendlatch:suppression"
_HOLDING_A_PLACE = ("APPROVED", "CONSUMED", "UNCERTAIN", "SENT")
MOVES = {
    None: {"PENDING", "REJECTED"},
    "PENDING": {"APPROVED", "SUPERSEDED", "REVOKED", "EXPIRED", "REJECTED"},
    "APPROVED": {"CONSUMED", "REVOKED", "EXPIRED", "SENT", "REJECTED"},
    "CONSUMED": {"APPROVED", "UNCERTAIN", "SENT", "FAILED", "REVOKED"},
    "UNCERTAIN": {"APPROVED", "SENT", "FAILED", "REVOKED"},
    **{state: {"SENT"} for state in ("FAILED", "REVOKED", "EXPIRED", "REJECTED")},
    **{state: set() for state in ("SENT", "SUPERSEDED")},
}


@dataclass
class Call:
    kind: str
    grant: str
    #: The key, outcome or finding; and the claim that it was about.
    detail: str = ""
    about: object = None
    start: float = 0
    end: float = 0
    #: "ok", "refused", or "unknown" for a call that timed out or lost its connection.
    result: str = "unknown"
    #: The id and state of the grant in the answer.
    answer: str = ""
    state: str = ""


class Failover(NamedTuple):
    #: What was acknowledged between these times may be lost.
    start: float
    end: float
    #: The last event that the standby had.
    kept: int


class Arrival(NamedTuple):
    """An email that the mail server took."""

    task: str
    time: float


def address_of(task):
    """Of the person whom a task of the campaign is for, such as p3-14. Other tasks have none."""
    person, dash, _ = task.partition("-")
    return f"{person}@campaign.example" if dash else None


def stopped_by(lines):
    """Yields the rule or the reason each time that one stopped an email, to show that a run has met them."""
    for event in map(json.loads, lines):
        if event.get("state") == "REJECTED" and "rule" in event:
            yield event["rule"]
        elif event["kind"] == "denied" and event.get("reason") == "TOO_EARLY":
            yield "too early"


def faults(calls, lines, states, failovers, arrivals):
    """Yields each broken promise. `states` is every grant's at the end."""
    trail = [json.loads(line) for line in lines]
    yield from _as_recovered(trail, failovers)
    yield from _as_it_arrived(arrivals, trail, states, bool(failovers))
    calls = [
        replace(call, result="unknown") if any(f.start < call.end and call.start < f.end for f in failovers) else call
        for call in calls
    ]
    yield from _as_suppressed(calls, trail)
    yield from past_the_cap(trail)
    head, told = Head(), defaultdict(list)
    for line, event in zip(lines, trail, strict=True):
        head = chain.follow(head, line.encode())
        told[event.get("grant")].append(event)
    told.pop(None, None)
    seen = defaultdict(list)
    for call in calls:
        seen[call.answer or call.grant].append(call)
    for grant in (states.keys() | told.keys() | seen.keys()) - {""}:
        events = [event for event in told[grant] if event["kind"] != "denied"]
        found = [*_as_callers_saw_it(seen[grant], events), *_as_audited(events, states.get(grant))]
        yield from (f"{fault}: {grant}" for fault in found)

    keyed = defaultdict(set)
    for call in calls:
        if call.kind == "request" and call.result == "ok":
            keyed[call.detail].add(call.answer)
    for key, grants in keyed.items():
        holders = [grant for grant in grants if states.get(grant) not in ("EXPIRED", "SUPERSEDED")]
        if held_together([told[grant] for grant in holders]):
            stories = [[(event["seq"], event.get("state")) for event in told[grant]] for grant in holders]
            yield f"two grants for one key: {key}, {stories}"


def held_together(stories):
    """Of the events of each grant with one key. Expiry frees the key, though a late "accepted" may then follow."""
    if not all(stories):
        return len(stories) > 1
    stories = sorted(stories, key=lambda events: events[0]["seq"])
    return any(
        not any(event.get("state") == "EXPIRED" and event["seq"] < later[0]["seq"] for event in earlier)
        for earlier, later in pairwise(stories)
    )


def _as_recovered(events, failovers):
    """Each failover is followed by one recovery, which reaches every live grant before anything else is decided."""
    starts = [event["seq"] for event in events if event["kind"] == "restored"]
    if starts != [failover.kept + 1 for failover in failovers]:
        yield f"recoveries at {starts} do not match the failovers after {[failover.kept for failover in failovers]}"
    marked = 0
    for start in starts:
        states = {event["grant"]: event["state"] for event in events[:start] if "state" in event}
        live = {grant for grant, state in states.items() if state in ("PENDING", "APPROVED", "CONSUMED", "UNCERTAIN")}
        if {event.get("grant") for event in events[start : start + len(live)] if event["kind"] == "recovered"} != live:
            yield f"decision during the recovery at {start}"
        marked += len(live)
    if marked != sum(event["kind"] == "recovered" for event in events):
        yield "grant recovered twice"


def _as_suppressed(calls, events):
    """Holds the campaign to the suppression list."""
    people, listed = {}, set()
    for event in events:
        kind, grant, state = event["kind"], event.get("grant"), event.get("state")
        if kind == "suppressed":
            listed.update(event["entries"])
        if kind == "requested":
            people[grant] = _digest(address_of(event["task"]))
        person = people.get(grant)
        if event.get("rule") == BY_THE_LIST and person not in listed:
            yield f"suppressed without an entry: {grant}"
        if person in listed and (kind in ("approved", "consumed") or (kind, state) == ("resolved", "APPROVED")):
            yield f"{kind} for a suppressed person: {grant}"
    for call in calls:
        if (call.kind, call.result) == ("suppress", "ok") and _digest(address_of(call.detail)) not in listed:
            yield f"acknowledged suppression lost: {call.detail}"


def past_the_cap(events):
    """An adapter that says "accepted" after "certainly not" cannot take back a place that was given away in between."""
    people, states, unsent, given_away, excused = {}, defaultdict(dict), set(), set(), defaultdict(set)
    for event in events:
        kind, grant = event["kind"], event.get("grant")
        if kind == "requested":
            people[grant] = address_of(event["task"])
        if not people.get(grant) or kind == "denied":
            continue
        theirs, claim = states[people[grant]], (grant, event.get("claim"))
        if event.get("outcome") in ("NOT_SENT", "REFUSED"):
            unsent.add(claim)
        if event.get("outcome") == "ACCEPTED" and claim in unsent and grant in given_away:
            for other in theirs:
                excused[other].add(grant)
        if kind in ("approved", "resolved"):
            excused[grant].clear()
        if kind in ("requested", "approved", "resolved") and event["state"] == "APPROVED":
            given_away.update(other for other, state in theirs.items() if state not in _HOLDING_A_PLACE)
            given_away.discard(grant)
        theirs[grant] = event["state"]
        claimed = {one for one, state in theirs.items() if state in ("CONSUMED", "UNCERTAIN", "SENT")}
        if kind == "consumed" and len(claimed - excused[grant]) > CAP:
            yield f"claim past the cap: {grant}"


def _digest(address):
    return address and hashlib.sha256(address.encode()).hexdigest()[:32]


def _as_it_arrived(arrivals, events, states, failed_over):
    """Nobody sends the mailer's emails again, so each comes once at most, though a failover may lose its claim."""
    requests = {event["task"]: event for event in events if event["kind"] == "requested" and event.get("send")}
    claimed = {event["grant"] for event in events if event["kind"] in ("consumed", "recovered")}
    counts = Counter(one.task for one in arrivals)
    yield from (f"arrived twice: {task}" for task, count in counts.items() if count > 1)
    for task, time in arrivals:
        request = requests.get(task)
        if not (request["grant"] in claimed if request else failed_over):
            yield f"arrived without a claim: {task}"
        if request and time < _send_at(request):
            yield f"arrived before its time: {task}"
    for task, request in requests.items():
        if states.get(request["grant"]) == "SENT" and task not in counts:
            yield f"sent and never arrived: {task}"


def _send_at(request):
    return datetime.fromisoformat(request["send_at"]).timestamp() if "send_at" in request else 0


def _as_callers_saw_it(calls, events):
    done = [call for call in calls if call.result == "ok"]
    claims = sorted((call for call in done if call.kind == "consume"), key=lambda call: call.end)
    for earlier, claim in enumerate(claims):
        possible = [call for call in calls if call.result != "refused" and call.start < claim.end]
        releases = {(call.kind, call.about) for call in possible if call.detail in ("not_sent", "send_again")}
        if earlier > len(releases):
            yield "second claim"
        if any(call.kind == "revoke" and call.end < claim.start for call in done):
            yield "claim after revoke"
        if any(call.detail == "accepted" and call.end < claim.start for call in done):
            yield "claim after accepted"
    kinds = [event["kind"] for event in events]
    if len(claims) > kinds.count("consumed"):
        yield "acknowledged claim lost"
    if any(call.state and call.state not in {event["state"] for event in events} for call in done):
        yield "acknowledged change lost"
    if (
        any(call.kind == "revoke" and call.state in ("CONSUMED", "UNCERTAIN") for call in done)
        and "revoked" not in kinds
    ):
        yield "acknowledged revoke lost"


def _as_audited(events, final):
    state, deadline, revoked, claimed = None, 0, False, False
    request = events[0] if events else {}
    send_at, lifetime = _send_at(request), CAMPAIGN_LIFETIME if address_of(request.get("task", "")) else LIFETIME
    for event in events:
        time, kind = datetime.fromisoformat(event["time"]).timestamp(), event["kind"]
        if kind == "recovered":
            if event["state"] != ("PENDING" if state in ("PENDING", "APPROVED") else "UNCERTAIN"):
                yield f"illegal recovery from {state} to {event['state']}"
        elif claimed and (state, event.get("outcome"), event["state"]) == ("PENDING", "ACCEPTED", "SENT"):
            pass  # A late report of an earlier claim, after a recovery had sent the grant back for review.
        elif event["state"] not in MOVES[state] and not (event["state"] == state and kind in ("revoked", "reported")):
            yield f"illegal move from {state} to {event['state']}"
        if kind in ("approved", "resolved"):
            deadline = max(time, send_at) + lifetime
        if kind == "consumed" and time < send_at:
            yield "claim before its time"
        if kind == "consumed" and time >= deadline:
            yield "claim past the deadline"
        if kind == "consumed" and revoked:
            yield "claim after revoke"
        state, revoked, claimed = event["state"], revoked or kind == "revoked", claimed or kind == "consumed"
    if state != final:
        yield f"state and audit disagree ({final} and {state})"
