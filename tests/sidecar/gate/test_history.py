"""Lists by date and approver, and what became of each grant."""

import json
import random
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from sendlatch.errors import Invalid, LimitExceeded, NotFound
from sendlatch.testing import LocalGate
from sendlatch.v1.gate_pb2 import ListRequest
from sendlatch.v1.history_pb2 import GetEmailsRequest, ListHistoryRequest
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.spans import DAY, HOUR, MINUTE
from sendlatch_sidecar.gate import sifting
from sendlatch_sidecar.gate.ids import id_at
from sendlatch_sidecar.review import outcomes
from sendlatch_sidecar.store.interface import GrantRow, Writes
from tests.support import approved, cli, email, eventually, state
from tests.support.clock import ClockedGate, Wrapped
from tests.support.inprocess import asynchronous, bare_gate
from tests.support.policy import rule

pytestmark = pytest.mark.slow
START = 20_000 * DAY
TIMES = '\n[times]\nrequest = "30d"\napproval = "30d"\n'


def send(gate, grant, outcome="accepted"):
    return gate.adapter.report(gate.adapter.consume(grant.id, grant.fingerprint), outcome)


def test_an_email_is_found_on_the_days_it_was_requested_approved_and_sent_and_on_no_other(store_url):
    with ClockedGate(store_url, extra=TIMES) as gate:
        first, zoe = datetime.fromtimestamp(gate.clock.now() / 1e6, UTC), email(to="zoe@client.example")
        grant, waiting = gate.agent.request(zoe), gate.agent.request(email())
        gate.clock.advance(2 * 86_400)
        gate.reviewer.approve(grant.id, grant.fingerprint)
        other = approved(gate)
        gate.clock.advance(2 * 86_400)
        send(gate, grant)

        def on(day, **more):
            since = first + timedelta(day)
            return [one.id for one in gate.reviewer.list(since=since, until=since + timedelta(1), **more)]

        assert [on(day) for day in range(-1, 6)] == [
            *([], [waiting.id, grant.id], [], [other.id, grant.id], [], [grant.id], [])
        ]
        assert on(2, search="zoe@client.example", approved_by=" Reviewer") == on(4, states=["sent"]) == [grant.id]
        assert on(0, approved_by="reviewer") == [grant.id] and on(2, approved_by="review") == []
        for request in ({"approved_by": " "}, {"period": {"since": {"seconds": 9}, "until": {"seconds": 1}}}):
            with pytest.raises(Invalid):
                gate.reviewer.call(ListRequest(**request))


class Counting(Wrapped):
    rows = 0

    def find(self, query, limit):
        self.rows += len(found := self.store.find(query, limit))
        return found


class OfTheRelease(Counting):
    def find(self, query, limit):
        return super().find(replace(query, changed_since=0), limit)


def seed(store, count, skew):
    """One an hour, by an id's clock that is `skew` ahead. Every 50th was approved by Ana, 100 hours late."""
    writes = Writes()
    for hour in range(count):
        at = START + hour * HOUR
        vote = {"reviewer": "sso:1", "display_name": "Ana Ruiz", "at": at + 100 * HOUR}
        vote = vote if hour % 50 == 0 else {"reviewer": "bo", "at": at + MINUTE}
        known = {"id": id_at(at + skew, b"\1" * 16), "tenant": "default", "actor": "agent", "task": str(hour)}
        record = Record(**known, state="STATE_SENT", votes=[vote], created_at=at, changed_at=vote["at"], quorum=1)
        stored = b"\xff" if hour == 7 else record.SerializeToString()
        writes.grants[record.id] = GrantRow(*known.values(), "", record.state, None, 0, record.changed_at, stored)
    with store.transaction(["default"]) as txn:
        txn.save(writes)


def between(first, after):
    return {name: {"seconds": (START + hour * HOUR) // 10**6} for name, hour in (("since", first), ("until", after))}


@pytest.mark.parametrize(("wrap", "skew"), [(Counting, 0), (Counting, 30 * DAY), (Counting, -DAY), (OfTheRelease, 0)])
@asynchronous
async def test_pages_miss_and_repeat_nothing_and_each_costs_little(tmp_path, monkeypatch, wrap, skew):
    monkeypatch.setattr(sifting, "_STEP", 10)
    async with bare_gate(tmp_path, wrap) as bare:
        seed(store := bare.engine.store, 2000, skew)

        async def hours(**wanted):
            request, found, total = ListRequest(page_size=7, **wanted), [], 0
            while True:
                store.rows = 0
                page = await bare.gate.list(bare.reviewer, request)
                assert store.rows <= sifting.MAX_STEPS * 10 + 20 and len(page.grants) <= 7
                found, total = found + [int(grant.task) for grant in page.grants], total + store.rows
                if not page.next_page_token:
                    return found, total
                request.page_token = page.next_page_token

        found, read = await hours(period=between(1040, 1064))
        assert found == [*range(1063, 1039, -1), 950]
        assert read < 120 or wrap is OfTheRelease or skew > 0
        assert (await hours(approved_by="ana ruiz"))[0] == [*range(1950, -1, -50)]
        assert (await hours(approved_by="Ana Ruiz (sso:1)", period=between(1040, 1064)))[0] == [1050, 950]

        page = await bare.gate.list_history(bare.reviewer, ListHistoryRequest(period=between(1040, 1064)))
        assert len(page.grants) == 24 or page.next_page_token
        if not skew:
            page = await bare.gate.list_history(bare.reviewer, ListHistoryRequest(period=between(6, 8)))
            assert [outcomes.NAMES[past.decision] for past in page.grants] == ["damaged", "approved"]


RULES = (
    rule("fine", 'subject == "fine"', "allow")
    + rule("never", 'subject == "never"', "deny")
    + rule("look", 'subject == "look"', "review")
)


@pytest.mark.parametrize("pause", [0, 60], ids=["clock stands", "clock runs"])
def test_each_life_gets_its_first_answer_and_records_agree_with_events(pause):
    with ClockedGate(policy=RULES) as gate:
        agent, reviewer, expected = gate.agent, gate.reviewer, {}

        @contextmanager
        def life(subject, decision, stopped=False):
            grant = agent.request(email(subject=subject))
            gate.clock.advance(pause)
            yield grant
            expected[grant.id] = decision, stopped

        for subject in ("plain", "look"):
            with life(subject, "approved") as grant:
                send(gate, reviewer.approve(grant.id, grant.fingerprint))
            with life(subject, "approved", stopped=True) as grant:
                reviewer.revoke(reviewer.approve(grant.id, grant.fingerprint).id)
            with life(subject, "edited") as grant:
                edit = reviewer.approve(grant.id, grant.fingerprint, edited=email(task=grant.task))
                expected[edit.id] = "approved", False
            with life(subject, "rejected") as grant:
                reviewer.reject(grant.id, "The rule never denies this email.")
            with life(subject, "changes_requested") as grant:
                reviewer.request_changes(grant.id, "Shorter.")
            with life(subject, "unanswered", stopped=True) as grant:
                reviewer.revoke(grant.id)
            with life(subject, "unanswered") as grant:
                agent.revoke(grant.id)
        with life("never", "denied"), life("fine", "allowed") as grant:
            reviewer.resolve(grant.id, "retry", send(gate, grant, "refused").claim)
        with life("fine", "allowed", stopped=True) as grant:
            reviewer.revoke(grant.id)
        with life("fine", "allowed") as allowed, life("look", "unanswered") as ignored:
            gate.clock.advance(30 * 86_400)
            assert {reviewer.get(one.id).state.name for one in (allowed, ignored)} == {"EXPIRED"}
        with life("look", "waiting"):
            pass

        history = reviewer.call(ListHistoryRequest()).grants
        assert {past.id: (outcomes.NAMES[past.decision], past.stopped) for past in history} == expected
        told = 0
        for row in gate.clock.grants(expected):
            record, events = Record.FromString(row.record), gate.clock.events("default", 0, 99, row.id)
            told += bool(answer := outcomes.from_record(record))
            assert answer in (None, outcomes.from_events(record, [json.loads(event.line) for event in events]))
        assert told >= 10


def test_a_replay_names_what_a_person_turned_down_after_it_came_back_to_review():
    with ClockedGate(policy=RULES) as gate:
        reviewer = gate.reviewer
        rejected, sent_back, edited, kept = (gate.agent.request(email(subject="fine")) for _ in range(4))
        gate.clock.advance(60)
        candidate, policy = gate.config.with_name("candidate.toml"), gate.config.with_name("policy.toml")
        candidate.write_text(RULES)
        policy.write_text(rule("look", "true", "review"))
        eventually(lambda: {state(gate, one) for one in (rejected, sent_back, edited, kept)} == {"PENDING"})
        reviewer.reject(rejected.id)
        reviewer.request_changes(sent_back.id, "Shorter.")
        reviewer.approve(edited.id, edited.fingerprint, edited=email(task=edited.task))
        reviewer.approve(kept.id, kept.fingerprint)
        result = json.loads(cli("policy", "replay", candidate, "--json", gate=gate))
    assert result["wrongly_allowed"] == [rejected.id, sent_back.id, edited.id]


def test_a_restore_does_not_hide_a_rejection_from_a_replay():
    with LocalGate() as gate:
        before = gate.agent.request(email(subject="fine"))
        cli("store", "recover", "--config", gate.config)
        after = gate.agent.request(email(subject="fine"))
        for grant in (before, after):
            gate.reviewer.reject(grant.id)
        (candidate := gate.folder / "candidate.toml").write_text(RULES)
        result = json.loads(cli("policy", "replay", candidate, "--json", gate=gate))
    assert (result["wrongly_allowed"], result["review"]) == ([before.id], 1)


def test_a_damaged_event_costs_the_history_only_its_own_grant():
    with ClockedGate(policy=RULES) as gate:
        for _ in range(2):
            denied = gate.agent.request(email(subject="never"))
        approved(gate)
        with gate.clock.transaction(()) as txn:
            txn.db.run("UPDATE events SET line = x'ff' WHERE grant_id = ?", (denied.id,))
        history = gate.reviewer.call(ListHistoryRequest()).grants
    assert [outcomes.NAMES[past.decision] for past in history] == ["approved", "damaged", "denied"]


def test_history_and_emails_keep_to_reach_and_to_a_size(gate):
    sales = gate.client(gate.add_token("sales-1", "agent"))
    viewer = gate.client(gate.add_token("auditor", "viewer", actors=["sales-*"]))
    hidden, seen = gate.agent.request(email()), [sales.request(email(text="x " * 200_000)) for _ in range(4)]
    ids = [past.id for past in viewer.call(ListHistoryRequest()).grants]
    assert ids == [grant.id for grant in reversed(seen)]
    assert [len(one) // 100_000 for one in viewer.call(GetEmailsRequest(grant_ids=ids)).emails] == [4, 4]
    for unknown in (hidden.id, "nonsense"):
        with pytest.raises(NotFound):
            viewer.call(GetEmailsRequest(grant_ids=[unknown]))
    with pytest.raises(LimitExceeded):
        viewer.call(GetEmailsRequest(grant_ids=ids * 300))


def test_replaying_the_policy_in_force_gives_the_answers_that_it_gave():
    rules = (
        rule("weekly", "recipients.exists(r, r.sent_week >= 5)", "deny")
        + rule("daily", "recipients.exists(r, r.sent_day >= 2)", "review")
        + rule("known", '!("new_recipient" in flags) && !words.contains("price")', "allow", budget=1)
    )
    chance, live = random.Random(0), Counter()
    with ClockedGate(policy=rules, extra=TIMES) as gate:
        for _ in range(120):
            gate.clock.advance(chance.choice([1, 600, 4000, 60_000]))
            now = datetime.fromtimestamp(gate.clock.now() / 1e6, UTC)
            draft = email(to=f"p{chance.randrange(6)}@client.example", text=chance.choice(["Hello", "Hi", "Price"]))
            grant = gate.agent.request(draft, send_at=chance.choice([None, None, None, now + timedelta(2)]))
            live[{"APPROVED": "allow", "PENDING": "review", "REJECTED": "deny"}[grant.state.name]] += 1
            if grant.state.name == "PENDING" and chance.random() < 0.7:
                grant = gate.reviewer.approve(grant.id, grant.fingerprint)
            if grant.state.name == "APPROVED" and not grant.send_at:
                send(gate, grant, chance.choice(["accepted", "accepted", "uncertain", "refused"]))
        result = json.loads(cli("policy", "replay", "--config", gate.config, "--json", gate=gate))
    assert {effect: result[effect] for effect in live} == live and min(live.values()) >= 10
    assert result["reviews_spared"] == result["reviews_added"] == 0 < result["over_budget"]
