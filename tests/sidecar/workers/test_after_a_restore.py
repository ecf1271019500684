"""A restore loses requests, which agents then repeat. None may be sent again unless a person takes that risk."""

import json
import shutil
from datetime import datetime, timedelta

import pytest

from sendlatch import State
from sendlatch.errors import Stale
from sendlatch.testing import LocalGate
from sendlatch.v1 import gate_pb2 as pb
from sendlatch_sidecar.core import commands as c
from sendlatch_sidecar.core.principal import SYSTEM
from sendlatch_sidecar.core.spans import DAY
from sendlatch_sidecar.runtime import clock
from tests.support import approved, cli, email, events
from tests.support.policy import rule
from tests.support.rules import TENANT, Rules


def restore(gate, copy):
    gate.stop()
    for file in gate.folder.glob("sendlatch.db*"):
        file.unlink()
    shutil.copy(copy, gate.folder / "sendlatch.db")
    gate.start()


def test_a_late_report_that_it_was_accepted_ends_a_grant_that_a_recovery_sent_back_for_review():
    rules = Rules()
    claim = rules.consume(grant := rules.approve(rules.request()))
    rules.report(claim, "not_sent")
    rules.run(c.Recover(SYSTEM, TENANT, grant.id))
    assert [rules.state(grant), rules.report(claim, "accepted").state] == ["PENDING", "SENT"]


def test_ending_a_recovery_that_has_not_begun_says_that_it_recovered_the_store(tmp_path):
    with LocalGate() as gate:
        grant = approved(gate)
        cli("store", "backup", copy := tmp_path / "copy.db", "--config", gate.config)
        gate.stop()
        shutil.copy(copy, gate.folder / "sendlatch.db")
        said = cli("store", "end-recovery", "--config", gate.config)
        assert "recovered first" in said and "Marked 1 live grant as" in said and "new again" in said
        again = cli("store", "end-recovery", "--json", "--config", gate.config)
        assert json.loads(again) == {"ended": False, "recovered": None}
        gate.start()
        assert gate.reviewer.get(grant.id).possibly_sent and not gate.agent.request(email()).possibly_sent


def test_a_repeated_request_is_not_allowed_again_until_the_operator_says_so(smtp, tmp_path):
    with LocalGate(mail=smtp.url, policy=rule("all", "true", "allow")) as gate:
        cli("store", "backup", tmp_path / "copy.db", "--config", gate.config)  # Of a store that has no tenant yet.
        action = email()
        assert gate.agent.wait(gate.agent.request(action, key="k", send=True).id, 20).state is State.SENT
        restore(gate, tmp_path / "copy.db")

        again = gate.agent.request(action, key="k", send=True)
        whole = gate.reviewer.approve_action(email(actor="agent"), send=True)
        assert [(grant.state, grant.possibly_sent) for grant in (again, whole)] == [(State.PENDING, True)] * 2
        assert "restored" in again.reason and len(smtp.received) == 1

        assert "new again" in cli("store", "end-recovery", "--config", gate.config)
        assert "nothing changed" in cli("store", "end-recovery", "--config", gate.config)
        assert [event["kind"] for event in events(gate.reviewer)].count("trusted") == 1
        gate.stop()
        gate.start()
        fresh = gate.agent.request(email())
        assert (fresh.state, fresh.possibly_sent) == (State.APPROVED, False)
        assert gate.agent.request(action, key="k", send=True).possibly_sent


def test_repeats_are_expected_for_as_long_as_a_request_waits():
    rules, allowed = Rules(), c.Verdict(allowed_by=(("all", 9),))
    rules.run(c.MarkRestored(SYSTEM, TENANT, ""))
    rules.advance(72 * 3600 - 1)
    assert rules.request(verdict=allowed).state == "PENDING"
    rules.advance(1)
    assert rules.request(verdict=allowed).state == "APPROVED"


@pytest.mark.parametrize(
    ("before", "during"),
    [([], [30]), ([], [30, 0]), ([30, 0], [2, 30, 10]), ([30], [60]), ([], [30, 0, 30]), ([30, 0], [30])],
)
def test_a_jump_of_the_clock_does_not_change_how_long_repeats_are_expected(monkeypatch, before, during):
    rules, watch, allowed = Rules(), clock.ClockWatch(), c.Verdict(allowed_by=(("all", 9),))
    monkeypatch.setattr(clock, "ticks", lambda: rules.time)

    def jump(days_ahead):
        for days in days_ahead:
            rules.advance(1)
            rules.skew = days * DAY
            rules.clock = watch.observe(rules.now)

    jump([0, *before])
    rules.run(c.MarkRestored(SYSTEM, TENANT, ""))
    jump(during)
    rules.advance(72 * 3600 - len(during) - 1)
    assert rules.request("Repeated", verdict=allowed).state == "PENDING"
    rules.advance(1)
    assert rules.request("New", verdict=allowed).state == "APPROVED"
    for days_behind in (1, 30):
        jump([during[-1] - days_behind, during[-1]])
        assert rules.request(f"Newer by {days_behind}", verdict=allowed).state == "APPROVED"


def test_an_empty_store_beside_old_evidence_logs_until_when_rules_are_held_and_how_to_end_that():
    with LocalGate() as gate:
        approved(gate)
        gate.stop()
        for file in gate.folder.glob("sendlatch.db*"):
            file.unlink()
        gate.start()
        (line,) = [json.loads(line) for line in gate.log.splitlines() if "store may have lost commits" in line]
        (restored,) = events(gate.reviewer)
        held = datetime.fromisoformat(line["allow_rules_held_until"]) - datetime.fromisoformat(restored["time"])
        assert (held, "sendlatch store end-recovery" in line["advice"]) == (timedelta(hours=72), True)


def test_an_approval_from_before_the_warning_is_stale_by_every_way_in(tmp_path):
    with LocalGate() as gate:
        grants = [approved(gate) for _ in range(3)]
        cli("store", "backup", tmp_path / "copy.db", "--config", gate.config)
        restore(gate, tmp_path / "copy.db")
        by_wire, by_client, by_command = grants

        shown = {"grant_id": by_wire.id, "fingerprint": by_wire.fingerprint}
        for form in ({"shown": shown}, {"edit": shown | {"action": email()}}):
            with pytest.raises(Stale, match="may have been sent"):
                gate.reviewer.call(pb.ApproveRequest(**form))
        assert gate.reviewer.call(pb.ApproveRequest(shown=shown | {"possibly_sent": True})).grant.approvals

        for _ in range(2):  # Neither the refusal nor a list counts as reading it again.
            with pytest.raises(Stale, match="may have been sent"):
                gate.reviewer.approve(by_client.id, by_client.fingerprint)
            gate.reviewer.list()
        assert gate.reviewer.get(by_client.id).possibly_sent
        with pytest.raises(Stale):
            gate.reviewer.approve(by_client.id, by_client.fingerprint, possibly_sent=False)
        assert gate.reviewer.approve(by_client.id, by_client.fingerprint).state is State.APPROVED

        command = ("approve", by_command.id, "--fingerprint", by_command.fingerprint)
        assert "add --possibly-sent" in cli(*command, gate=gate, status=1)
        assert "APPROVED" in cli(*command, "--possibly-sent", gate=gate)
