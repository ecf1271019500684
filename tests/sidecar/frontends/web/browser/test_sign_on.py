"""Single sign-on in a browser, through an independent provider on another site."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from sendlatch.testing import LocalGate
from tests.support import email, state
from tests.support.sso import Visitor


@pytest.fixture(scope="module")
def module_gate(module_provider):
    with LocalGate(web=True, config=module_provider.table()) as running:
        yield running


@pytest.fixture
def tab(browser, gate, provider):
    with browser.new_context(base_url=gate.url) as context:
        yield context.new_page()


def sign_on(tab):
    tab.get_by_role("link", name="Sign in with single sign-on").click()


def test_a_reviewer_signs_on_from_a_link_to_an_email_and_approves_it(gate, tab):
    grant = gate.agent.request(email())
    # By another name of the same host, which has other cookies.
    tab.goto(grant.review_url.replace("127.0.0.1", "localhost"))
    sign_on(tab)
    tab.wait_for_url(grant.review_url)
    with Visitor(gate.url) as another_port:
        another_port.cookies.update({cookie["name"]: cookie["value"] for cookie in tab.context.cookies(gate.url)})
        assert another_port.approve(grant).status_code == 401 and state(gate, grant) == "PENDING"
    tab.get_by_role("button", name="Approve").first.click()
    expect(tab.get_by_role("status")).to_contain_text("Approved by Ana Ruiz (sso:")
    assert state(gate, grant) == "APPROVED"

    tab.get_by_role("link", name="Ana Ruiz").click()
    expect(tab.get_by_text("ana-1")).to_be_visible()
    assert not Axe().run(tab).response["violations"]
    tab.get_by_role("button", name="Sign out").click()
    expect(tab.get_by_role("heading", name="Sign in to review")).to_be_visible()
    assert not Axe().run(tab).response["violations"]


def test_someone_taken_out_of_the_group_is_told_so_and_gets_nothing(gate, provider, tab):
    tab.goto("/")
    sign_on(tab)
    tab.get_by_role("button", name="Sign out").click()
    provider.will(groups=["staff"])
    sign_on(tab)
    expect(tab.get_by_role("alert")).to_contain_text("Ana Ruiz, who has no access here")
    tab.goto("/")
    expect(tab.get_by_role("heading", name="Sign in to review")).to_be_visible()


def test_what_was_typed_as_a_session_ended_is_there_after_signing_on_again(gate, tab):
    grant = gate.agent.request(email())
    tab.goto(f"/grants/{grant.id}/edit")
    sign_on(tab)
    tab.get_by_label("Subject").fill("A better subject")
    tab.context.clear_cookies()
    tab.get_by_role("button", name="Approve").first.click()
    sign_on(tab)
    expect(tab.get_by_label("Subject")).to_have_value("A better subject")
    assert state(gate, grant) == "PENDING"
