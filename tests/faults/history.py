"""Judges what callers saw, and the audit trail, against the promises. A call with no answer may have happened."""

import json
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

from sendlatch_sidecar.audit import chain
from sendlatch_sidecar.store.interface import Head

CAP = 1
MOVES = {
    None: {"PENDING", "REJECTED"},
    "PENDING": {"APPROVED", "SUPERSEDED", "REVOKED", "EXPIRED", "REJECTED"},
    "APPROVED": {"CONSUMED", "REVOKED", "EXPIRED", "SENT"},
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


def capped_person(task):
    """A seventh of the numbered tasks go to people whom policy allows CAP emails, twenty tasks to each."""
    return f"p{int(task) // 140}@capped.example" if task.isdigit() and int(task) % 7 == 0 else None


def faults(calls, lines, states, lifetime, failovers=(), capped=False):
    """Yields each broken promise. `states` is every grant's at the end, and `lifetime` an approval's."""
    yield from _as_recovered([json.loads(line) for line in lines], failovers)
    yield from _as_capped(map(json.loads, lines)) if capped else ()
    calls = [
        replace(call, result="unknown") if any(f.start < call.end and call.start < f.end for f in failovers) else call
        for call in calls
    ]
    head, told = Head(), defaultdict(list)
    for line in lines:
        head = chain.follow(head, line.encode())
        event = json.loads(line)
        told[event.get("grant")].append(event)
    told.pop(None, None)
    seen = defaultdict(list)
    for call in calls:
        seen[call.answer or call.grant].append(call)
    for grant in (states.keys() | told.keys() | seen.keys()) - {""}:
        events = [event for event in told[grant] if event["kind"] != "denied"]
        found = [*_as_callers_saw_it(seen[grant], events), *_as_audited(events, states.get(grant), lifetime)]
        yield from (f"{fault}: {grant}" for fault in found)

    keyed = defaultdict(set)
    for call in calls:
        if call.kind == "request" and call.result == "ok":
            keyed[call.detail].add(call.answer)
    for key, grants in keyed.items():
        if sum(states.get(grant) not in ("EXPIRED", "SUPERSEDED") for grant in grants) > 1:
            yield f"two grants for one key: {key}"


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


def _as_capped(events):
    people, claimed = {}, defaultdict(set)
    for event in events:
        if event["kind"] == "requested":
            people[event["grant"]] = capped_person(event["task"])
        if person := people.get(grant := event.get("grant")):
            claimed[person].discard(grant)
            approval = event["kind"] in ("approved", "resolved") and event["state"] == "APPROVED"
            if event["state"] in ("CONSUMED", "UNCERTAIN", "SENT"):
                claimed[person].add(grant)
            elif approval and len(claimed[person]) >= CAP:
                yield f"approval past the cap: {grant}"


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


def _as_audited(events, final, lifetime):
    state, deadline, revoked = None, 0, False
    send_at = datetime.fromisoformat(events[0]["send_at"]).timestamp() if events and "send_at" in events[0] else 0
    for event in events:
        time, kind = datetime.fromisoformat(event["time"]).timestamp(), event["kind"]
        if kind == "recovered":
            if event["state"] != ("PENDING" if state in ("PENDING", "APPROVED") else "UNCERTAIN"):
                yield f"illegal recovery from {state} to {event['state']}"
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
        state, revoked = event["state"], revoked or kind == "revoked"
    if state != final:
        yield f"state and audit disagree ({final} and {state})"
