"""What the page says of when an email goes, and of a cap."""

import re
import uuid
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from sendlatch.testing import LocalGate
from tests.sidecar.frontends.web.browser.conftest import signed_in
from tests.support import email, state
from tests.support.campaigns import offer
from tests.support.finger import press
from tests.support.policy import rule

NINE = (datetime.now(ZoneInfo("Asia/Kolkata")) + timedelta(days=3)).replace(hour=9, minute=0, second=0, microsecond=0)


@pytest.fixture(scope="module")
def gate(module_smtp):
    cap = rule("cap", 'recipients.exists(r, r.sent_week >= 2 && r.domain == "capped.example")', "deny")
    cap += rule("look", 'recipients.exists(r, r.sent_week >= 1 && r.address == "zoe@x.example")', "review")
    with LocalGate(mail=module_smtp.url, web=True, policy=cap) as running:
        yield running


@pytest.fixture
def page(browser, gate):
    yield from signed_in(browser, gate, timezone_id="Asia/Kolkata", locale="en-GB")


def local(hour):
    return re.compile(rf"{NINE.day} \w+ {NINE.year}\D+0?{hour}:00 GMT\+5:30 \(your time\)")


def test_the_time_is_in_the_reviewers_zone_before_and_after_approval(gate, page):
    grant = gate.agent.request(email(subject="For Monday"), send=True, send_at=NINE)
    page.reload()
    expect(page.get_by_role("link", name="For Monday")).to_contain_text(local(9))
    page.goto(f"/grants/{grant.id}")
    expect(page.locator("#send-at")).to_contain_text(local(9))
    press(page, "Approve and schedule")
    page.goto(f"/grants/{grant.id}")
    expect(page.locator(".badge")).to_have_text("scheduled")
    press(page, "Undo")
    assert state(gate, grant) == "REVOKED"


def test_a_draft_whose_time_has_passed_says_that_it_goes_at_once(gate, page):
    grant = gate.agent.request(email(), send=True, send_at=datetime.now(UTC) - timedelta(minutes=5))
    page.goto(f"/grants/{grant.id}")
    expect(page.locator("#send-at")).to_contain_text("That time has passed. If approved, it goes at once.")
    expect(page.get_by_role("button", name="Approve and send")).to_be_visible()


def test_a_campaigns_other_times_stand_out_and_what_a_cap_stops_is_listed(gate, page):
    task, times = uuid.uuid4().hex, {8: NINE + timedelta(hours=2), 9: None}
    for number in range(10):
        to = {"to": "zoe@capped.example"} if number < 3 else {}
        gate.agent.request(offer(number, task, **to), send=True, send_at=times.get(number, NINE))
    page.goto(f"/task?tenant=default&task={task}")
    expect(page.get_by_label("The template")).to_contain_text(local(9))
    expect(page.get_by_label("What stands out")).to_contain_text(local(11))
    expect(page.get_by_label("What stands out")).to_contain_text("On approval")
    page.get_by_role("button", name="Tick all").click()
    press(page, "Approve 10 ticked")
    expect(page.get_by_role("heading", level=1)).to_contain_text("You approved 9 drafts")
    expect(page.get_by_text("8 emails scheduled")).to_be_visible()
    expect(page.get_by_text("2 other emails in the same week")).to_be_visible()


def test_a_draft_that_a_campaign_takes_to_a_review_cap_is_listed_and_then_stands_out(gate, page):
    task = uuid.uuid4().hex
    people = [{"to": "zoe@x.example"}] * 2 + [{}] * 3
    drafts = [gate.agent.request(offer(at, task, **to), send=True, send_at=NINE) for at, to in enumerate(people, 20)]
    page.goto(f"/task?tenant=default&task={task}")
    page.get_by_role("button", name="Tick all").click()
    press(page, "Approve 5 ticked")
    expect(page.get_by_text("has reached a cap")).to_contain_text("1 other email in the same week")
    assert [state(gate, one) for one in drafts[:2]] == ["APPROVED", "PENDING"]
    for at in range(25, 30):
        gate.agent.request(offer(at, task), send=True, send_at=NINE)
    page.goto(f"/task?tenant=default&task={task}")
    expect(page.get_by_label("What stands out")).to_contain_text("1 other email in the same week")
