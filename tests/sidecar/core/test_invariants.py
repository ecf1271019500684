"""What holds for every command, checked over seeded runs of commands, sensible or not."""

import copy
import random
from typing import NamedTuple

import pytest

from sendlatch.errors import Denied, SendlatchError
from sendlatch.v1.gate_pb2 import Resolution
from sendlatch.v1.grant_pb2 import Outcome
from sendlatch_sidecar.core import commands as c
from sendlatch_sidecar.core.principal import SYSTEM
from sendlatch_sidecar.core.record_pb2 import Counter, Record
from sendlatch_sidecar.core.rules import decide
from sendlatch_sidecar.core.spans import SECOND
from sendlatch_sidecar.core.states import NAMES, PENDING, claim_number
from sendlatch_sidecar.core.terms import Limits
from sendlatch_sidecar.core.unit import Changes
from tests.support.rules import ADAPTER, AGENT, REVIEWER, SECOND_REVIEWER, TENANT, Rules, draft

VERDICTS = [c.Verdict(), c.Verdict(quorum=2), c.Verdict(denied_by="no"), c.Verdict(allowed_by=(("yes", 2),))]


class Step(NamedTuple):
    before: Rules
    command: c.Command
    #: The command as it read before it was decided.
    asked: str
    changes: Changes
    answer: object


def any_command(pick, rules):
    record = Record.FromString(rules.grants[pick(list(rules.grants)[-3:])])
    about, reviewer = (TENANT, record.id), pick([REVIEWER, SECOND_REVIEWER])
    shown = pick([record.fingerprint] * 5 + ["0" * 64])
    token = pick([b"a", b"b", b"c"])
    held = record.attempts[-1].token_hash if record.attempts else token
    new = draft(
        pick("abc"),
        key=pick(["", "j", "k", "l"]),
        merge=pick([True, False]),
        send=pick([False] * 9 + [True]),
        verdict=pick(VERDICTS),
        blobs_first=pick([False] * 9 + [True]),
    )
    consume = c.Consume(ADAPTER, *about, fingerprint=shown, token_hash=token, examination=pick([None, c.Examination()]))
    usual = [
        c.Request(AGENT, TENANT, "", new),
        c.Approve(reviewer, *about, shown, pick([0, SECOND])),
        c.ApproveEdit(reviewer, *about, new, shown, 0),
        c.ApproveWhole(reviewer, TENANT, "", new, 0),
        c.Resolve(reviewer, *about, claim_number(record), pick(Resolution.values()[1:4])),
        c.Report(ADAPTER, *about, held, pick(Outcome.values()[1:]), "Said"),
        consume,
        consume,
    ]
    rare = [
        c.Reject(reviewer, *about, "No"),
        c.Revoke(AGENT, *about, "No"),
        c.Retry(reviewer, *about, claim_number(record), record.fingerprint, verdict=pick(VERDICTS)),
        c.Tick(SYSTEM, *about),
        c.Recover(SYSTEM, *about),
        c.Purge(SYSTEM, *about, SECOND),
        c.MarkRestored(SYSTEM, TENANT, ""),
    ]
    return pick(usual * 3 + rare)


@pytest.fixture(scope="module")
def steps():
    taken = []
    for seed in range(100):
        pick, rules = random.Random(seed).choice, Rules(Limits(pending=3, stored_bytes_per_hour=10_000))
        rules.request("a")
        for _ in range(30):
            rules.advance(pick([0] * 16 + [5, 5, 900, 72 * 3600]))
            rules.skew = pick([0] * 8 + [-60 * SECOND, -60 * SECOND, -(10**18)])
            before, command = copy.copy(rules), any_command(pick, rules)
            before.grants, before.entries = dict(rules.grants), dict(rules.entries)
            taken.append(Step(before, command, repr(command), *rules.decide(command)))
    return taken


def stored(rules, grant_id):
    return Record.FromString(rules.grants.get(grant_id, b""))


def test_the_runs_reach_every_state_and_kind_of_refusal(steps):
    assert len({record.state for step in steps for record in step.changes.grants.values()}) == 10
    refusals = {type(step.answer).__name__ for step in steps if isinstance(step.answer, SendlatchError)}
    assert refusals == {"BadClock", "Conflict", "Denied", "Invalid", "NotFound", "OverQuota", "Stale"}


def test_a_refused_command_keeps_only_what_time_did_and_the_event_of_a_denial(steps):
    for before, _, asked, changes, answer in steps:
        if not isinstance(answer, SendlatchError):
            continue
        by_time = []
        for grant_id, record in changes.grants.items():
            ticked, settled = decide(before, c.Tick(SYSTEM, TENANT, grant_id), before.now)
            by_time += ticked.events
            if isinstance(answer, Denied) and answer.reason.value not in settled.record.denials:
                settled.record.denials.append(answer.reason.value)
            assert record == settled.record, asked
        entries, events = set(changes.entries), list(changes.events)
        if isinstance(answer, Denied):
            entries.remove("denials:adapter")
            assert events.pop()["reason"] == answer.reason.name, asked
        assert events == by_time and entries <= {"pending:agent"}, asked
        assert (changes.created, changes.purged) == (None, ""), asked


def test_deciding_leaves_the_command_and_its_draft_as_they_were(steps):
    for step in steps:
        assert repr(step.command) == step.asked


def test_the_same_facts_and_command_give_the_same_changes(steps):
    for step in steps:
        assert decide(step.before, step.command, step.before.now)[0] == step.changes, step.asked


def test_every_change_to_a_grant_has_an_event_that_names_its_new_state(steps):
    for step in steps:
        last = {event["grant"]: event["state"] for event in step.changes.events if "grant" in event}
        for grant_id, record in step.changes.grants.items():
            assert last.get(grant_id) == NAMES[record.state], step.asked


def test_an_answer_shows_nothing_that_is_not_saved(steps):
    for step in steps:
        if isinstance(step.answer, c.Settled | c.Claimed):
            record = step.answer.record
            assert record == step.changes.grants.get(record.id, stored(step.before, record.id)), step.asked


def test_the_pending_count_is_the_number_of_pending_grants(steps):
    for rules in (step.before for step in steps):
        pending = [grant_id for grant_id in rules.grants if stored(rules, grant_id).state == PENDING]
        assert Counter.FromString(rules.entries["pending:agent"]).total == len(pending)
