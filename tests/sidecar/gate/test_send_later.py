"""Sending later, through the clients, the mailer and the terminal."""

import asyncio
import base64
import json
import re
import uuid
from datetime import UTC, date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest

from sendlatch import AsyncClient
from sendlatch.errors import Invalid
from sendlatch.integrations.tool import EmailTool
from sendlatch.v1.audit_pb2 import GetReceiptRequest
from sendlatch.v1.gate_pb2 import RequestRequest
from tests.support import ROOT, approved, cli, email, environment
from tests.support.campaigns import offer

pytestmark = pytest.mark.slow

NINE = (datetime.now(ZoneInfo("Asia/Tokyo")) + timedelta(days=3)).replace(hour=9, minute=0, second=0, microsecond=0)


def test_the_mailer_sends_it_at_its_time_and_dates_it_then(gate, smtp):
    soon = datetime.now(timezone(timedelta(hours=-8))) + timedelta(seconds=3)
    sent = gate.agent.wait(approved(gate, send=True, send_at=soon).id, 50)
    assert (sent.state.name, sent.send_at) == ("SENT", soon)
    assert smtp.received[0].message["Date"].datetime >= soon.replace(microsecond=0)
    claims = gate.reviewer.call(GetReceiptRequest(grant_id=sent.id)).receipt.split(".")[1]
    assert datetime.fromisoformat(json.loads(base64.urlsafe_b64decode(claims + "=="))["send_at"]) == soon


def test_waiting_ends_once_it_is_scheduled_and_an_edit_keeps_the_time(gate):
    async def ask():
        async with AsyncClient(gate.target, gate.tokens["agent"]) as agent:
            grant = await agent.request(email(), send=True, send_at=NINE)
            waiting = asyncio.create_task(agent.wait(grant.id))
            gate.reviewer.approve(grant.id, grant.fingerprint, edited=email(text="Edited."))
            return await asyncio.wait_for(waiting, 30)

    edit = asyncio.run(ask())
    assert edit.scheduled and edit.supersedes and edit.send_at == edit.not_before == NINE
    assert gate.reviewer.approve_action(email(actor="agent"), send_at=NINE).scheduled


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (NINE.replace(tzinfo=None), "with a time zone"),
        (date(2030, 1, 7), "with a time zone"),
        ("2030-01-07T09:00Z", "with a time zone"),
        (0, "with a time zone"),
        (datetime.fromtimestamp(0, UTC), "366 days"),
        (datetime.max.replace(tzinfo=UTC), "366 days"),
        (datetime.min.replace(tzinfo=ZoneInfo("Asia/Tokyo")), "366 days"),
        (NINE + timedelta(days=400), "366 days"),
    ],
)
def test_what_is_no_sensible_time_is_refused(gate, given, words):
    with pytest.raises(Invalid, match=words):
        gate.agent.request(email(), send_at=given)


def test_a_malformed_timestamp_is_refused(gate):
    with pytest.raises(Invalid, match="send_at"):
        gate.agent.call(RequestRequest(action=email(), send_at={"seconds": int(NINE.timestamp()), "nanos": -1}))


def test_the_terminal_names_the_reviewers_zone_and_tells_a_campaigns_times_apart(gate):
    task, tokyo = uuid.uuid4().hex, environment(gate, "reviewer") | {"TZ": "Asia/Tokyo"}
    nine, ten = (f"{NINE:%a %d %b %Y}, {hour}:00 JST (your time)" for hour in ("09", "10"))
    drafts = [gate.agent.request(offer(n, task), send_at=NINE + timedelta(hours=n == 4)) for n in range(6)]
    assert f"Send at      {nine}. If approved, it waits" in cli("show", drafts[0].id, env=tokyo)
    assert cli("list", "--task", task, env=tokyo).count(f"[Send at {nine}]") == 5
    shown = cli("review", "--task", task, env=tokyo, input="a\n")
    assert f"{{Send at: {nine}}}" in shown and f"Send at: {ten} · where 5 go at another time" in shown
    assert "Scheduled, and not sent yet: 6." in shown


def test_the_request_command_takes_a_time_only_with_its_offset(gate):
    asking = ["request", ROOT / "docs/examples/hello.eml", "--send-at"]
    assert "offset from UTC" in cli(*asking, f"{NINE:%Y-%m-%d %H:%M}", gate=gate, role="agent", status=1)
    assert "offset from UTC" in cli(*asking, "", gate=gate, role="agent", status=1)  # A variable that was not set.
    grant = json.loads(cli(*asking, NINE.isoformat(), "--json", gate=gate, role="agent"))
    assert datetime.fromisoformat(grant["send_at"]) == NINE


def test_the_tool_sends_later_only_where_it_is_allowed_and_says_so(gate):
    settings = {"sender": "bot@acme.example", "task": uuid.uuid4().hex, "client": gate.agent, "delivery_wait": 3600}
    plain, later = EmailTool(**settings), EmailTool(**settings, send_later=True)
    given = {"to": ["ann@client.example"], "subject": "Hi", "body": "Hello.", "send_at": NINE.isoformat()}
    assert "send_at" in later.schema["properties"].keys() - plain.schema["properties"].keys()
    assert "cannot send later" in plain.send("1", given).text
    assert "offset from UTC" in later.send("2", given | {"send_at": "tomorrow at 9"}).text
    asked = later.send("3", given, step="step")
    assert asked.waiting and f"{NINE.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC" in asked.text
    gate.reviewer.approve(asked.grant.id, asked.grant.fingerprint)
    moved = given | {"send_at": (NINE + timedelta(hours=1)).isoformat()}
    answers = [
        later.send("4", given | {"send_at": NINE.astimezone(UTC).isoformat()}),
        later.send("3", moved, step="step"),
        later.send("5", moved),
        later.send("6", given | {"send_at": "null"}),
        later.withdraw(asked.grant.id),
        later.send("7", moved),
    ]
    words = ["SCHEDULED:", "CHANGED:", "UNCHANGED:", "UNCHANGED:", "WITHDRAWN:", "WAITING"]
    assert [answer.text.split()[0] for answer in answers] == words
    assert len(gate.agent.list(task=settings["task"])) == 2


def test_a_redraft_is_asked_to_keep_its_time_in_a_form_that_the_tool_reads(gate):
    tool = EmailTool(sender="bot@acme.example", task=uuid.uuid4().hex, client=gate.agent, send_later=True)
    given = {"to": ["ann@client.example"], "subject": "Hi", "body": "Hello.", "send_at": NINE.isoformat()}
    first = tool.send("1", given).grant
    gate.reviewer.request_changes(first.id, "Warmer.")
    told = re.search(r"`send_at` set to (.+? UTC)", tool.check(first.id).text)
    assert told and tool.send("2", given | {"body": "Hello, Ann.", "send_at": told[1]}).grant.send_at == NINE


def test_nobody_is_told_that_an_email_will_go_to_someone_who_has_since_unsubscribed(gate):
    task = uuid.uuid4().hex
    tool, jane = EmailTool(sender="bot@acme.example", client=gate.agent), f"{task}@example.com"
    booked = approved(gate, email(to=jane, task=task), send=True, send_at=NINE)
    waiting = gate.agent.request(email(to=jane, task=task, subject="Another"), send=True)
    gate.agent.suppress(jane)
    for grant, word in ((booked, "HELD"), (waiting, "WAITING")):
        answer = tool.check(grant.id).text
        assert answer.startswith(word) and f"{jane} is on the suppression list" in answer
        assert "nothing more from you" not in answer
    assert "sends it at its time" not in cli("show", booked.id, gate=gate)
    assert [grant.flags[0].kind for grant in gate.reviewer.list(task=task)] == ["suppressed"] * 2
    gate.reviewer.unsuppress(jane)
    assert tool.check(booked.id).text.startswith("SCHEDULED")
