"""No email is posted twice or left out, whatever fails. Most run the sidecar here, to shorten its waits."""

import asyncio
import json
import signal
import sqlite3
import threading
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from sendlatch import Client
from sendlatch.testing import LocalGate, free_port
from sendlatch_sidecar import app
from sendlatch_sidecar.cli.setup import initialise
from sendlatch_sidecar.config import loading
from sendlatch_sidecar.frontends.slack import api, backoff, channel, ledger, presses, updating
from sendlatch_sidecar.gate import mirror
from sendlatch_sidecar.gate.news import subscription
from sendlatch_sidecar.policy import Policy
from sendlatch_sidecar.store import open_store
from tests.support import approved, batch, cli, email, eventually
from tests.support.campaigns import campaign
from tests.support.slack import APP_TOKEN, BOT_TOKEN, Refused, Slack, person

pytestmark = pytest.mark.slow


@pytest.fixture
def slack():
    with Slack() as running:
        yield running


@pytest.fixture
def serving(slack, tmp_path, monkeypatch):
    """Each use is a run of a sidecar on the same store."""
    monkeypatch.setattr(api, "_LIMITS", dict.fromkeys(api._LIMITS, (0.01, 1)))
    monkeypatch.setattr(backoff, "_MAX_PAUSE", 0.05)
    monkeypatch.setattr(channel, "_SETTLE_SECONDS", 0.05)
    made = initialise(tmp_path)
    path = Path(made["config"])
    first = path.read_text()

    async def serve(ready, stop):
        followed = loading.follow(path)
        with closing(open_store(followed.current.store)) as store:
            async with app.running(followed, Policy.follow(followed.current.policy), store):
                ready.set()
                await asyncio.to_thread(stop.wait)

    @contextmanager
    def run(top="", more="", **keys):
        path.write_text(f"{top}\n{first}\n{person('ana')}{slack.config(tmp_path, **keys)}{more}")
        ready, stop = threading.Event(), threading.Event()
        (thread := threading.Thread(target=asyncio.run, args=[serve(ready, stop)])).start()
        clients = {role: Client(made["target"], token) for role, token in made["tokens"].items()}
        try:
            assert ready.wait(30)
            yield SimpleNamespace(**clients)
        finally:
            for client in clients.values():
                client.close()
            stop.set()
            thread.join()

    return run


def settled(gate, slack):
    """Posts go in order, so once this one is there, any that was owed has been tried."""
    slack.message(gate.agent.request(email()).id)


@pytest.mark.parametrize("fault", ["lost", 500, "internal_error", "not_in_channel"])
def test_a_post_or_an_update_that_fails_is_made_once(serving, slack, fault):
    with serving() as gate:
        for method in ("chat.postMessage", "chat.update", "conversations.history"):
            slack.faults[method].extend([fault, fault])
        grant = gate.agent.request(email())
        settled(gate, slack)
        message = slack.message(grant.id)
        gate.reviewer.reject(grant.id)
        slack.updated(message, "Rejected")


@pytest.mark.parametrize("refusal", ["access_denied", 404])
def test_a_slack_that_refuses_to_give_its_history_holds_up_no_post(serving, slack, refusal):
    slack.faults["conversations.history"].extend([refusal] * 10_000)
    slack.faults["chat.postMessage"].append(500)
    with serving() as gate:
        settled(gate, slack)


def test_a_message_follows_the_suppression_list_and_says_nothing_untrue_at_its_end(serving, slack):
    with serving() as gate:
        message = slack.message((grant := gate.agent.request(email(to="gone@x.example"))).id)
        gate.reviewer.suppress(["gone@x.example"])
        assert "Approve" not in slack.updated(message, "Danger").buttons
        gate.reviewer.unsuppress(["gone@x.example"])
        eventually(lambda: "Approve" in slack.messages[message["ts"]].buttons)

        message = slack.message((grant := gate.agent.request(email())).id)
        gate.reviewer.approve(grant.id, grant.fingerprint)
        gate.adapter.report(gate.adapter.consume(grant.id, grant.action), "uncertain")
        assert "Not all of it" not in slack.updated(message, "Uncertain").words


def test_a_post_whose_answer_was_lost_is_found_after_a_restart_among_many_and_brought_up_to_date(serving, slack):
    with serving() as gate:
        eventually(lambda: slack.times_of("conversations.history"))
        slack.faults["chat.postMessage"].append("lost")
        slack.faults["conversations.history"].extend([500] * 10_000)
        grant = gate.agent.request(email())
        message = slack.message(grant.id)
        gate.reviewer.reject(grant.id)
    for _ in range(20):
        slack._chat_postMessage(channel=message["channel"], blocks=[message["blocks"][0] | {"block_id": "other"}])
    slack.faults.clear()
    with serving() as gate:
        slack.updated(message, "Rejected")
    assert len(slack.times_of("chat.postMessage")) == 1


@pytest.mark.parametrize("restarts", [False, True])
def test_an_unanswered_update_that_slack_makes_late_is_put_right(serving, slack, monkeypatch, restarts):
    monkeypatch.setattr(updating, "_LATE_UPDATE_SECONDS", 60 if restarts else 2)
    with serving() as gate:
        waiting = slack.message((grant := gate.agent.request(email())).id)
        slack.faults["chat.update"].append("request_timeout")
        gate.reviewer.reject(grant.id)
        slack.updated(waiting, "Rejected")
        slack.messages[waiting["ts"]] = waiting
        settled(gate, slack)
        if not restarts:
            slack.updated(waiting, "Rejected")
    with serving():
        assert not slack.updated(waiting, "Rejected").buttons


def test_a_reminder_whose_answer_was_lost_is_not_repeated_and_an_expiry_is_shown(serving, slack, monkeypatch):
    monkeypatch.setenv("SENDLATCH_TIMES__REQUEST", "8s")  # The reminder can come only in its last quarter.
    with serving() as gate:
        message = slack.message(gate.agent.request(email()).id)
        slack.faults["chat.postMessage"].append("lost")
        assert not slack.updated(message, "Expired").buttons
        eventually(lambda: slack.having("1 email expired"))
    (reminder,) = slack.having("1 email still waiting for review. 1 about to expire")
    assert reminder["thread_ts"] == message["ts"]


def test_after_an_outage_all_that_still_waits_is_posted_and_presses_work(serving, slack):
    with serving() as gate:
        early = gate.agent.request(email())
        message = slack.message(early.id)
        eventually(lambda: slack.sockets)
        slack.stop()
        gate.reviewer.reject(early.id)
        decided, waiting = approved(gate), gate.agent.request(email())
        slack.start()
        slack.updated(message, "Rejected")
        slack.press(slack.message(waiting.id), "Approve", "UANA")
        slack.updated(slack.message(waiting.id), "Approved by ana")
        assert not slack.having(decided.id)


def test_a_new_socket_is_open_before_the_one_that_slack_will_end_is_closed(serving, slack):
    with serving() as gate:
        message = slack.message(gate.agent.request(email()).id)
        (old,) = eventually(lambda: slack.sockets)
        slack.warn_of_disconnect()
        eventually(lambda: len(slack.sockets) == 2)
        slack.press(message, "Approve", "UANA")
        slack.updated(message, "Approved by ana")
        eventually(lambda: old not in slack.sockets)
        assert len(slack.sockets) == 1


def test_an_email_that_slack_will_not_take_is_posted_without_its_text_and_cannot_be_approved(serving, slack):
    with serving() as gate:
        slack.faults["chat.postMessage"].append("msg_blocks_too_long")
        message = slack.message(gate.agent.request(email()).id)
        assert "All green" not in message.words and [*message.buttons] == ["Request changes", "Reject"]


def refuse(slack, monkeypatch, method, words, error):
    """Refuses each call that has these words, and gives the list of those."""
    refused = []

    def call(**message):
        if words in str(message):
            refused.append(message)
            raise Refused(error)
        return getattr(Slack, method)(slack, **message)

    monkeypatch.setattr(slack, method, call)
    return refused


@pytest.mark.parametrize("error", ["something_new", "internal_error"])
def test_an_email_that_slack_keeps_failing_at_holds_up_no_other(serving, slack, monkeypatch, error):
    refused = refuse(slack, monkeypatch, "_chat_postMessage", "Poison", error)
    with serving() as gate:
        poison = gate.agent.request(email(text="Poison"))
        eventually(lambda: len(refused) > 1)
        settled(gate, slack)
        monkeypatch.delattr(slack, "_chat_postMessage")
        slack.message(poison.id)


@pytest.mark.parametrize("method", ["_chat_postMessage", "_chat_update"])
def test_the_growing_pause_of_one_message_is_not_that_of_the_others(serving, slack, monkeypatch, method):
    refused = refuse(slack, monkeypatch, method, "Poison", "something_new")
    with serving() as gate:
        poison = gate.agent.request(email(text="Poison"))
        if method == "_chat_update":
            slack.message(poison.id)
            gate.reviewer.reject(poison.id)
        eventually(lambda: len(refused) > 8)
        monkeypatch.setattr(backoff, "_MAX_PAUSE", 60)
        so_far = len(refused)
        with suppress(AssertionError):  # Its long pause may have begun already.
            eventually(lambda: len(refused) > so_far, 1)
        message = slack.message((grant := gate.agent.request(email())).id)
        gate.reviewer.reject(grant.id)
        slack.updated(message, "Rejected")


@pytest.mark.parametrize("fault", [500, 429])
def test_a_post_in_doubt_holds_up_no_other_while_the_history_cannot_be_read(serving, slack, fault):
    slack.faults["conversations.history"].extend([fault] * 10_000)
    slack.faults["chat.postMessage"].append("lost")
    with serving() as gate:
        message = slack.message((grant := gate.agent.request(email())).id)
        settled(gate, slack)
        slack.faults.clear()
        gate.reviewer.reject(grant.id)
        slack.updated(message, "Rejected")
    assert len(slack.messages) == 2


def test_a_notice_that_its_thread_will_not_take_goes_to_the_channel(serving, slack, monkeypatch):
    refuse(slack, monkeypatch, "_chat_postMessage", "thread_ts", "restricted_action_thread_locked")
    with serving() as gate:
        slack.message((grant := gate.agent.request(email())).id)
        gate.reviewer.approve(grant.id, grant.fingerprint)
        gate.adapter.report(gate.adapter.consume(grant.id, grant.action), "uncertain")
        slack.message("1 email uncertain")


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE events SET line = x'00' WHERE grant_id = :ended",
        "UPDATE events SET line = CAST('[]' AS BLOB) WHERE grant_id = :ended",
        "UPDATE events SET line = CAST(replace(line, '\"by\"', '\"bx\"') AS BLOB) WHERE grant_id = :ended",
        "UPDATE grants SET record = x'ff' WHERE id = :draft",
        "UPDATE contents SET content = x'ff' WHERE grant_id = :draft",
    ],
)
def test_a_damaged_row_holds_up_no_other_message(serving, slack, tmp_path, damage):
    with serving() as gate:
        message = slack.message((ended := gate.agent.request(email())).id)
        slack.refusal = "not_in_channel"
        gate.reviewer.reject(ended.id)
        draft, *_ = campaign(gate, 3)
    with closing(sqlite3.connect(tmp_path / "sendlatch.db")) as store, store:
        assert store.execute(damage, {"ended": ended.id, "draft": draft.id}).rowcount
    slack.refusal = None
    with serving() as gate:
        slack.updated(message, "Rejected")
        slack.message("Spring sale")
        settled(gate, slack)


def test_one_app_cannot_decide_the_emails_of_another(serving, slack, tmp_path):
    (folder := tmp_path / "second").mkdir()
    with Slack() as second:
        more = second.config(folder, "other")
        second.app_token = "xapp-1-A0SECOND-1-secret"
        (folder / "app").write_text(second.app_token)
        with serving(more=more) as gate:
            message = slack.message((grant := gate.agent.request(email())).id)
            assert "is not shown" in second.refused(message, "Approve", "UANA")
            assert gate.reviewer.get(grant.id).state.name == "PENDING"


def test_buttons_stop_working_in_a_channel_that_has_left_the_configuration(serving, slack, monkeypatch):
    monkeypatch.setattr(mirror, "_PLACE_SECONDS", 2)
    with serving() as gate:
        kept, left = (slack.message(gate.agent.request(email()).id) for _ in range(2))
        time.sleep(2)
        slack.press(kept, "Approve", "UANA")
        slack.updated(kept, "Approved by ana")
    with serving(channel="C0NEW"):
        time.sleep(2)
        assert "is not shown" in slack.refused(left, "Approve", "UANA")


def test_a_message_follows_a_policy_that_is_tightened(serving, slack, tmp_path):
    rule = '[[rules]]\nname = "new"\nwhen = "true"\n'
    with serving(more=person("ben")) as gate:
        message = slack.message((grant := gate.agent.request(email())).id)
        gate.reviewer.approve(grant.id, grant.fingerprint)
        slack.updated(message, "Approved by reviewer.")
        (tmp_path / "policy.toml").write_text(f'{rule}effect = "review"\nquorum = 2')
        assert "Approve" in (waiting := slack.updated(message, "and needs 1 more")).buttons
        eventually(lambda: slack.having("1 email back for review"))
        (tmp_path / "policy.toml").write_text(f'{rule}effect = "deny"')
        assert not slack.updated(message, "Policy rejected it").buttons
        assert "no longer waiting" in slack.refused(waiting, "Approve", "UANA")


def test_someone_who_presses_without_end_builds_no_queue_of_refusals(serving, slack, monkeypatch):
    monkeypatch.setitem(api._LIMITS, "chat.postEphemeral", (0.3, 1))
    with serving() as gate:
        message, began = slack.message(gate.agent.request(email()).id), time.monotonic()
        for _ in range(100):
            slack.press(message, "Approve", "USTRANGER")
        turns = (time.monotonic() - began) / 0.3
        slack.press(message, "Approve", "UANA", value="nonsense")
        eventually(lambda: any(one["user"] == "UANA" for one in slack.whispers))
        eventually(lambda: time.monotonic() - slack.times_of("chat.postEphemeral")[-1] > 1)
        assert len(slack.whispers) < turns + 10


def test_a_form_is_answered_in_time_while_the_store_is_slow_and_its_feedback_is_kept(serving, slack, tmp_path):
    with serving() as gate, closing(sqlite3.connect(tmp_path / "sendlatch.db", timeout=30)) as store:
        message = slack.message(gate.agent.request(email()).id)
        slack.press(message, "Request changes", "UANA")
        (form,) = eventually(lambda: slack.views)
        store.execute("BEGIN IMMEDIATE")
        assert slack.submit(form, "Shorter.", "UANA") is None
        store.rollback()
        slack.updated(message, "ana asked for changes: Shorter.")


def test_a_press_is_stored_before_slack_is_told_that_it_was_taken(serving, slack, tmp_path, monkeypatch):
    monkeypatch.setattr(presses, "_GATE_SECONDS", 30)
    path = tmp_path / "sendlatch.db"
    with serving() as gate, closing(sqlite3.connect(path, timeout=30, check_same_thread=False)) as store:
        message = slack.message((grant := gate.agent.request(email())).id)
        eventually(lambda: slack.sockets)
        store.execute("BEGIN IMMEDIATE")
        (freeing := threading.Timer(0.3, store.rollback)).start()
        slack.press(message, "Reject", "UANA")
        was_answered_early = store.in_transaction
        freeing.join()
        assert not was_answered_early and gate.agent.wait(grant.id, timeout=10).state.name == "REJECTED"


def test_a_paused_mailbox_is_told_of(serving, slack, monkeypatch):
    monkeypatch.setattr(subscription, "_PAUSE_POLL_SECONDS", 0.05)
    with serving(more=f'[tenants.default.mail]\nurl = "smtp://127.0.0.1:{free_port()}"\nsenders = ["*"]') as gate:
        approved(gate, send=True)
        assert "127.0.0.1" in slack.message("A mailbox has paused").words


def test_after_a_restore_a_lost_email_is_withdrawn_and_one_that_may_have_gone_loses_approve(serving, slack, tmp_path):
    with (
        serving() as gate,
        closing(sqlite3.connect(tmp_path / "sendlatch.db", timeout=30)) as store,
        closing(sqlite3.connect(tmp_path / "copy.db")) as copy,
    ):
        kept = gate.agent.request(email())
        store.backup(copy)
        lost = gate.agent.request(email(text="Lost"))
        messages = [slack.message(grant.id) for grant in (kept, lost)]
        copy.backup(store)
        assert "Approve" not in slack.updated(messages[0], "may have been sent already").buttons
        assert "may have been sent" in slack.refused(messages[0], "Approve", "UANA")
        assert "Lost" not in slack.updated(messages[1], "no longer known here").words
        settled(gate, slack)
        assert slack.message(kept.id)["ts"] == messages[0]["ts"]


def test_a_message_that_someone_deleted_holds_up_no_other(serving, slack):
    with serving() as gate:
        gone, kept = (gate.agent.request(email()) for _ in range(2))
        del slack.messages[slack.message(gone.id)["ts"]]
        message = slack.message(kept.id)
        gate.reviewer.reject(gone.id)
        gate.reviewer.reject(kept.id)
        slack.updated(message, "Rejected")
        settled(gate, slack)
        assert not slack.having(gone.id) and len(slack.times_of("chat.update")) == 2


def test_purged_text_leaves_slack_even_if_the_purge_came_while_slack_was_not_served(serving, slack):
    with serving() as gate:
        grant, drafts = gate.agent.request(email(subject="Merger", text="Merger", task="Merger")), campaign(gate, 3)
        message, together = slack.message(grant.id), slack.message("Spring sale")
        for one in (grant, *drafts):
            gate.reviewer.reject(one.id, "No Merger.")
        slack.updated(message, "No Merger.")
        slack.updated(together, "3 rejected")
    slack.refusal = "service_unavailable"
    with serving('retention = "1s"') as gate:
        eventually(lambda: all(gate.reviewer.get(one.id).purged for one in (grant, *drafts)))
    slack.refusal = None
    with serving():
        assert "reviewer rejected it" in slack.updated(message, "Its content has been removed.").words
        eventually(lambda: not slack.having("Spring sale"))
    assert not slack.having("Merger") and not slack.having("team@acme") and not slack.having(drafts[0].task)


def test_only_so_many_messages_are_remembered_and_one_that_is_forgotten_keeps_no_text(
    serving, slack, monkeypatch, tmp_path
):
    monkeypatch.setattr(ledger, "MAX_POSTS", 2)
    with serving() as gate:
        grants = [gate.agent.request(email(text=f"Secret {number}")) for number in range(4)]
        messages = [slack.message(grant.id) for grant in grants]
        for grant in grants[1:]:
            gate.reviewer.reject(grant.id)
        slack.updated(messages[3], "Rejected")
        eventually(lambda: len(slack.having("Secret")) == 2)
        assert slack.having("Secret 0")
        with closing(open_store(f"sqlite:{tmp_path}/sendlatch.db")) as store:
            notes = [f"slack:default:C0REVIEW:posts:{part}" for part in range(64)]
            eventually(lambda: sum(len(json.loads(store.note(name) or "[]")) for name in notes) == 2)


def test_a_flood_is_a_message_for_its_campaign_and_one_for_the_rest_also_after_a_restart(serving, slack):
    with serving(actors=["sales-*"]) as gate:
        batch(gate.agent, "request", [{"action": email()} for _ in range(150)])
        campaign(gate, 300)
    for _ in range(2):
        with serving() as gate:
            slack.message("a burst")
            settled(gate, slack)
    assert "300 waiting" in slack.message("a campaign of 300").words and "150 waiting" in slack.message("a burst").words
    assert len(slack.messages) == 4


def test_a_channel_that_no_longer_covers_an_agent_stops_showing_its_email(serving, slack):
    with serving() as gate:
        message = slack.message(gate.agent.request(email()).id)
    with serving(actors=["sales-*"]):
        assert not slack.updated(message, "no longer known here").buttons and not slack.having("All green")


def test_one_sidecar_of_a_fleet_has_the_socket_and_another_carries_on_from_it(slack, store_url, tmp_path):
    settings = {"store": store_url, "config": person("ana") + slack.config(tmp_path)}
    with LocalGate(**settings) as first:
        eventually(lambda: slack.sockets and slack.times_of("conversations.history"))
        with LocalGate(**settings) as second:
            slack.faults["chat.postMessage"].append(429)
            grants = [one.agent.request(email()) for one in (first, second)]
            messages = [slack.message(grant.id) for grant in grants]
            refused, *made = slack.times_of("chat.postMessage")
            assert len(made) >= 2 and all(at - refused >= 2 + earlier for earlier, at in enumerate(made))
            assert len(slack.times_of("apps.connections.open")) == 1
            first.stop(signal.SIGTERM)
            eventually(lambda: len(slack.times_of("apps.connections.open")) == 2)
            second.reviewer.reject(grants[0].id)
            slack.press(messages[1], "Approve", "UANA")
            slack.updated(messages[0], "Rejected")
            slack.updated(messages[1], "Approved by ana")
            settled(second, slack)
    assert len(slack.messages) == 3


def test_a_revoked_token_shows_in_health_with_advice_and_a_new_one_needs_no_restart(slack, tmp_path):
    slack.bot_token = "xoxb-2-newsecret"
    with LocalGate(config=slack.config(tmp_path), env={"SENDLATCH_LOG_LEVEL": "debug"}) as gate:
        eventually(lambda: f"invalid_auth. Put a working token in {tmp_path}/bot" in gate.log)
        assert "keeps failing" in cli("health", gate=gate, status=1)
        (tmp_path / "bot").write_text(slack.bot_token)
        slack.message(gate.agent.request(email()).id)
        eventually(lambda: "slack works again" in gate.log)
        cli("health", gate=gate)
        assert not [
            secret for secret in (BOT_TOKEN, APP_TOKEN, slack.bot_token, "/link/", "All green") if secret in gate.log
        ]
