"""An open page follows its reader's rights, and a result keeps its Undo."""

import pytest
from playwright.sync_api import expect

from sendlatch.testing import LocalGate
from tests.support import email
from tests.support.campaigns import campaign
from tests.support.finger import press
from tests.support.policy import rule


@pytest.fixture(scope="module")
def module_gate():
    with LocalGate(web=True, policy=rule("slow", "true", "review", undo="10m")) as running:
        yield running


def test_reload_and_back_keep_the_undo_of_a_campaign(gate, page):
    drafts = campaign(gate, 3)
    page.goto(f"/task?tenant=default&task={drafts[0].task}")
    page.get_by_role("button", name="Tick all 3").click()
    press(page, "Approve 3 ticked")
    for move in (page.reload, page.reload, lambda: (page.goto("/"), page.go_back())):
        move()
        expect(page.get_by_role("heading", level=1)).to_contain_text("You approved 3 drafts")
        expect(page.get_by_role("button", name="Undo 3")).to_be_visible()
    press(page, "Undo 3")
    assert len(gate.reviewer.list(task=drafts[0].task, states=["revoked"])) == 3


def test_a_phone_shows_who_is_signed_in_and_leads_to_their_rights(phone):
    phone.get_by_role("link", name="reviewer", exact=True).tap()
    expect(phone.get_by_text("Reviewer of every agent in default")).to_be_visible()


def test_an_open_page_follows_a_change_of_role_and_of_reach(gate, page):
    before, grant = gate.config.read_text(), gate.agent.request(email(subject="Mine for now"))
    try:
        page.goto(grant.review_url)
        expect(page.get_by_role("button", name="Approve")).to_be_enabled()
        gate.add_token("reviewer", "viewer")
        expect(page.get_by_role("button", name="Approve")).to_be_disabled()
        page.reload()
        expect(page.get_by_role("main").get_by_role("button")).to_have_count(0)
        page.goto("/")
        expect(page.get_by_text("Mine for now")).to_be_visible()
        expect(page.get_by_role("link", name="Export the audit trail")).to_be_visible()
        gate.add_token("reviewer", actors=["support-*"])
        expect(page.get_by_text("limited to the emails of support-*")).to_be_visible()
        expect(page.get_by_text("Mine for now")).to_have_count(0)
        expect(page.get_by_role("link", name="Export the audit trail")).to_have_count(0)
    finally:
        gate.config.write_text(before)
