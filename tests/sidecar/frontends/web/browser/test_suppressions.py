"""The suppression list's page."""

import pytest
from playwright.sync_api import expect

from tests.support import cli, email
from tests.support.finger import press

pytestmark = pytest.mark.slow


def look_up(page, address):
    page.get_by_label("Look up").fill(address)
    page.get_by_role("button", name="Look up").click()


def test_a_reviewer_adds_an_address_sees_what_it_stops_and_takes_it_off(gate, phone):
    grant = gate.agent.request(email(to="jane@example.com"))
    phone.get_by_role("link", name="Suppressions").click()
    phone.get_by_label("Note").fill("<b>Asked</b>")
    phone.get_by_label("to add").fill("jane@@example.com")
    press(phone, "Add")
    expect(phone.get_by_role("alert")).to_contain_text("is not an address")
    phone.get_by_label("to add").fill("Jane <JANE@example.com>")
    press(phone, "Add")
    expect(phone.get_by_role("status")).to_contain_text("jane@example.com is suppressed")

    phone.goto(grant.review_url)
    expect(phone.get_by_label("Flags")).to_contain_text("jane@example.com is on the suppression list")
    expect(phone.get_by_role("button", name="Approve")).to_have_count(0)
    phone.get_by_role("link", name="suppression list").click()
    expect(phone.get_by_label("Entries")).to_contain_text("<b>Asked</b>")
    press(phone, "Remove jane@example.com")
    expect(phone.get_by_role("status")).to_contain_text("can get email")
    phone.goto(grant.review_url)
    expect(phone.get_by_role("button", name="Approve")).to_be_visible()


def test_an_erased_entry_is_removed_by_its_address_and_a_wider_one_is_pointed_out(gate, phone):
    gate.reviewer.suppress(["zoe@example.org", "example.org"])
    cli("erase", "zoe@example.org", "--yes", "--config", gate.config)
    phone.goto("/suppressions")
    expect(phone.get_by_label("Entries")).to_contain_text("Erased")
    look_up(phone, "Zoe+shop@example.org")
    press(phone, "Remove zoe@example.org")
    expect(phone.get_by_role("status")).to_contain_text("still gets no email")
    assert [entry.address for entry in gate.reviewer.suppressions("zoe@example.org")] == ["example.org"]


def test_a_campaign_shows_who_has_unsubscribed_and_leaves_them_unticked(gate, phone):
    for name in ("ann", "bo", "cy", "di", "ed"):
        people = {"to": f"{name}@example.net", "cc": [f"{one}@example.net" for one in ("x", "y", f"{name}.boss")]}
        gate.agent.request(email(task="offer", **people, text=f"Hello {name},\n\nOur offer ends in May."))
    gate.agent.suppress(["bo@example.net", "ed.boss@example.net"])
    phone.goto("/task?tenant=default&task=offer")
    expect(phone.get_by_text("bo@example.net is on the suppression list").first).to_be_visible()
    phone.get_by_text("Tick all").first.click()
    expect(phone.get_by_role("button", name="Approve 3")).to_be_visible()
