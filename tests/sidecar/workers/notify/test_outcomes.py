"""What an agent's webhook hears."""

import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import httpx
import pytest

from sendlatch.testing import LocalGate, free_port
from sendlatch_sidecar.config import loading
from tests.support import ROOT, approved, batch, email, eventually
from tests.support.webhooks import SECRET, free_the_locks

pytestmark = pytest.mark.slow

POLICY = """
[[rules]]
name = "routine"
when = 'subject == "Routine"'
effect = "allow"

[[rules]]
name = "never"
when = 'subject == "Never"'
effect = "deny"
reason = "Not that."
"""


def documented(language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / "docs/notifications.md").read_text())


def reported(gate, outcome, detail=""):
    grant = approved(gate)
    gate.adapter.report(gate.adapter.consume(grant.id, grant.action), outcome, detail)
    return grant.id


def test_every_outcome_is_told_in_order_with_what_the_agent_needs(hook, store_url):
    with LocalGate(store=store_url, policy=POLICY, config=hook.config(events=["outcomes"])) as gate:
        agent, reviewer = gate.agent, gate.reviewer
        allowed, denied = (agent.request(email(subject=subject)).id for subject in ("Routine", "Never"))
        rejected, sent_back, revoked = (agent.request(email(text="Confidential")).id for _ in range(3))
        reviewer.reject(rejected, "No.")
        reviewer.request_changes(sent_back, "Offer 10%.")
        agent.revoke(revoked, "Too late.")
        draft = agent.request(email())
        barred = reviewer.approve(draft.id, draft.fingerprint, edited=email(task=draft.task, subject="Never"))
        assert barred.state.name == "REJECTED"
        edit = reviewer.approve(draft.id, draft.fingerprint, edited=email(task=draft.task, text="Better")).id
        whole = reviewer.approve_action(email(subject="Routine", actor="agent")).id
        sent, failed = reported(gate, "accepted", "250 OK"), reported(gate, "refused", "550 No team@acme.example")
        retried, unsure = reported(gate, "not_sent"), reported(gate, "uncertain", "Cut off")
        expired = approved(gate, ttl=1e-6).id
        eventually(lambda: "expired" in [one["outcome"] for one in hook.outcomes()])
    told = hook.outcomes()
    assert [(one["grant"], one["outcome"], one["reason"]) for one in told] == [
        *[
            (allowed, "approved", ""),
            (denied, "rejected", "The rule never denies this email. Not that."),
            (rejected, "rejected", "No."),
        ],
        *[(sent_back, "changes_requested", "Offer 10%."), (revoked, "revoked", "Too late.")],
        *[(edit, "approved", ""), (draft.id, "edited", ""), (whole, "approved", "")],
        *[(sent, "approved", ""), (sent, "sent", "250 OK")],
        *[(failed, "approved", ""), (failed, "failed", "550 No team@acme.example")],
        *[(retried, "approved", ""), (unsure, "approved", ""), (unsure, "uncertain", "Cut off")],
        *[(expired, "approved", ""), (expired, "expired", "")],
    ]
    assert (told[5]["supersedes"], told[6]["superseded_by"]) == (draft.id, edit)
    assert [one["grant"] for one in told if one["possibly_sent"]] == [unsure]
    assert told[0].keys() == json.loads(documented("json")[1])["data"]["outcomes"][0].keys()
    assert not [body for _, body in hook.posts if re.search(b"Confidential|Week 1|grants.attention", body)]


def test_a_backlog_comes_whole_in_bounded_posts_through_failure_and_a_crash(hook):
    hook.status = 503
    with LocalGate(config=hook.config(events=["rejected"])) as gate:
        ids = [one.grant.id for one in batch(gate.agent, "request", [{"action": email()} for _ in range(1300)])]
        reasons = ["長" * 2000 if at % 100 < 10 else "No." for at in range(len(ids))]
        batch(
            gate.reviewer, "reject", [{"grant_id": one, "reason": why} for one, why in zip(ids, reasons, strict=True)]
        )
        eventually(lambda: hook.posts)
        gate.stop(signal.SIGKILL)
        hook.status = 200
        free_the_locks(gate.folder / "sendlatch.db")
        gate.start()
        eventually(lambda: hook.taken and ids[-1].encode() in hook.taken[-1][1])
    assert [(one["grant"], one["reason"]) for one in hook.outcomes()] == list(zip(ids, reasons, strict=True))
    assert len({one["id"] for one in hook.outcomes()}) == len(ids)
    assert hook.taken[0][0]["webhook-id"] == hook.posts[0][0]["webhook-id"]
    assert max(len(body) for _, body in hook.posts) <= 64 * 1024


def test_endpoints_that_share_a_url_hear_only_their_own_and_a_change_of_actors_loses_nothing(hook):
    config = hook.config(actors=["sales-*"], events=["revoked"]) + hook.config(actors=["support"], events=["rejected"])
    with LocalGate(config=config + hook.config(actors=["support"], remind="200ms")) as gate:
        agents = {name: gate.client(gate.add_token(name, "agent")) for name in ("sales-eu", "support", "billing")}

        def end_some():
            for agent in agents.values():
                agent.revoke(agent.request(email()).id)
                gate.reviewer.reject(agent.request(email()).id, "No")

        def heard():
            return sorted(
                (one["actor"], one["outcome"]) for one in {one["id"]: one for one in hook.outcomes()}.values()
            )

        waiting = {name: agent.request(email()).id for name, agent in agents.items()}
        end_some()
        eventually(lambda: len(heard()) == 2 and hook.told("attention") and hook.told("reminder"))
        assert heard() == [("sales-eu", "revoked"), ("support", "rejected")]
        assert not [body for _, body in hook.posts if waiting["sales-eu"].encode() in body or b"billing" in body]

        hook.status = 500
        end_some()
        gate.stop()
        hook.status = 200
        gate.config.write_text(gate.config.read_text().replace('["sales-*"]', '["sales-*", "marketing"]'))
        gate.start()
        eventually(lambda: len(heard()) == 4)
    assert heard() == [("sales-eu", "revoked")] * 2 + [("support", "rejected")] * 2


def test_what_happens_after_a_restore_is_not_taken_for_a_repeat(hook, tmp_path):
    with (
        LocalGate(config=hook.config(events=["outcomes"], remind="500ms")) as gate,
        closing(sqlite3.connect(gate.folder / "sendlatch.db", timeout=30)) as store,
        closing(sqlite3.connect(tmp_path / "copy.db")) as copy,
    ):
        grant = gate.agent.request(email())
        store.backup(copy)
        gate.reviewer.reject(grant.id, "No")
        for _ in range(5):
            approved(gate)
        eventually(lambda: len(hook.outcomes()) == 6)
        reminded = len(hook.told("reminder"))
        copy.backup(store)
        eventually(lambda: "restored store recovered" in gate.log and len(hook.told("reminder")) > reminded)
        gate.reviewer.request_changes(grant.id, "Shorter")
        eventually(lambda: len(hook.outcomes()) == 7)
    assert hook.outcomes()[-1]["reason"] == "Shorter" and len({one["id"] for one in hook.outcomes()}) == 7


def test_the_documented_endpoints_load_and_the_receiver_acts_once_on_what_is_signed(hook, tmp_path):
    (tmp_path / "c.toml").write_text(documented("toml")[0])
    assert len(loading.load(tmp_path / "c.toml").tenant("default").notify) == 3
    port, (program,) = free_port(), documented("python")
    env, url = os.environ | {"PORT": str(port), "WEBHOOK_SECRET": SECRET}, f"http://127.0.0.1:{port}"
    with subprocess.Popen([sys.executable, "-c", program], env=env, stdout=subprocess.PIPE, text=True) as receiver:
        try:
            with LocalGate(config=hook.config(port=port, events=["outcomes"]) + hook.config(events="outcomes")) as gate:
                grant = gate.reviewer.request_changes(gate.agent.request(email()).id, "Offer 10%.")
                assert receiver.stdout.readline() == f"{grant.id} changes_requested Offer 10%.\n"
                headers, body = eventually(lambda: hook.posts)[0]
            assert httpx.post(url, headers=headers, content=body, trust_env=False).status_code == 204
            forged = body.replace(b"evt_", b"evt-")
            assert httpx.post(url, headers=headers, content=forged, trust_env=False).status_code == 401
        finally:
            receiver.terminate()
        assert receiver.stdout.read() == ""


def test_an_outcome_that_is_told_late_says_what_was_so_at_its_time(hook):
    hook.status = 500
    with LocalGate(config=hook.config(events=["rejected", "failed"])) as gate:
        gate.reviewer.reject(gate.agent.request(email()).id)
        eventually(lambda: hook.posts)  # All that follows waits behind it.
        twice = gate.agent.get(reported(gate, "refused", "552 First"))
        gate.reviewer.resolve(twice.id, "retry", 1)
        gate.adapter.report(gate.adapter.consume(twice.id, twice.fingerprint), "refused", "552 Second")
        grant = approved(gate)
        gate.adapter.report(claim := gate.adapter.consume(grant.id, grant.action), "uncertain")
        gate.reviewer.resolve(grant.id, "give_up", 1)
        gate.adapter.report(claim, "accepted")
        hook.status = 200
        _, first, second, given_up = eventually(lambda: len(told := hook.outcomes()) == 4 and told)
    assert (first["reason"], second["reason"]) == ("552 First", "552 Second")
    assert (first["possibly_sent"], given_up["possibly_sent"]) == (False, True)
