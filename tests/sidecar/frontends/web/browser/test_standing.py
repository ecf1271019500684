"""The page stays true to what becomes of an email, and can stop it."""

import re

import pytest
from playwright.sync_api import expect

from sendlatch.testing import LocalGate
from tests.support import approved, batch, email, state
from tests.support.campaigns import offer
from tests.support.policy import rule

POLICY = (
    rule("slow", 'task == "slow"', "review", undo="10m")
    + rule("two", 'task == "two"', "review", quorum=2)
    + rule("drip", 'task == "drip"', "allow", budget=100)
)


@pytest.fixture(scope="module")
def module_gate(module_smtp):
    with LocalGate(mail=module_smtp.url, web=True, policy=POLICY) as running:
        yield running


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name).tap()


def test_danger_takes_a_tick_and_another_button(gate, phone):
    grant = gate.agent.request(email(to="pay@acrne.example"))
    phone.goto(grant.review_url)
    press(phone, "Approve")
    expect(phone.get_by_label("Dangers")).to_contain_text("acrne.example")
    assert state(gate, grant) == "PENDING"
    phone.get_by_label("I have checked this").check()
    press(phone, "Approve despite the danger")
    assert state(gate, grant) == "APPROVED"


def test_the_undo_window_is_shown_before_approval_and_undo_works_from_the_next_page(gate, phone):
    following, grant = (gate.agent.request(email(task="slow", text=str(n)), send=True) for n in range(2))
    phone.goto(grant.review_url)
    expect(phone.locator(".actions")).to_contain_text("will have 10 minutes to undo")
    press(phone, "Approve and send")
    assert following.id in phone.url
    expect(phone.get_by_text("You can undo until")).to_contain_text("9 min left")
    press(phone, "Undo")
    assert (state(gate, grant), state(gate, following)) == ("REVOKED", "PENDING")


def test_stop_stays_armed_while_its_count_falls_and_tells_what_was_too_late(gate, phone):
    requests = [{"action": email(task="drip", text=f"Drip {n}")} for n in range(60)]
    grants = [answer.grant for answer in batch(gate.agent, "request", requests)]
    other = approved(gate)
    phone.goto("/?view=approved")
    stop = phone.get_by_role("button", name="of task “drip”")
    expect(stop).to_be_enabled()
    stop.evaluate("button => new MutationObserver(() => window.disarmed = true).observe(button, {attributes: true})")
    gate.adapter.report(gate.adapter.consume(grants[0].id, grants[0].fingerprint), "accepted")
    gate.adapter.consume(grants[1].id, grants[1].fingerprint)
    expect(stop).to_contain_text("Stop all 58")
    assert stop.is_enabled() and not phone.evaluate("window.disarmed")
    press(phone, "of task “drip”")
    expect(phone.get_by_role("heading")).to_have_text("Stopped 58 emails")
    late = phone.locator("[data-row]").evaluate_all("rows => rows.map(row => row.pathname)")
    assert late == [f"/grants/{grant.id}" for grant in grants[:2]]
    assert len(gate.reviewer.list(task="drip", states=["revoked"])) == 58 and state(gate, other) == "APPROVED"


def test_ticks_stay_with_their_emails_as_the_list_changes(gate, phone):
    kept, *chosen = (approved(gate, email(to=f"p{n}@x.example")) for n in range(3))
    phone.goto("/?view=approved")
    for n in (1, 2):
        phone.get_by_label(f"The email to p{n}@").check()
    new = approved(gate, email(to="new@x.example"))
    expect(phone.get_by_label("The email to new@")).not_to_be_checked()
    phone.goto(kept.review_url)
    newer = approved(gate)
    phone.go_back()
    press(phone, "Stop 2 ticked")
    assert [state(gate, grant) for grant in (*chosen, kept, new, newer)] == ["REVOKED"] * 2 + ["APPROVED"] * 3


def test_a_failure_corrects_the_banner_is_counted_and_can_be_sent_again(gate, phone, smtp):
    smtp.replies["full@x.example"] = ["552 5.2.2 Mailbox full"]
    unknown = approved(gate)
    gate.adapter.report(gate.adapter.consume(unknown.id, unknown.action), "uncertain")
    gate.reviewer.resolve(unknown.id, "give-up", 1)
    gate.agent.request(email())
    grant = gate.agent.request(email(to="full@x.example"), send=True)
    phone.goto(grant.review_url)
    press(phone, "Approve and send")
    expect(phone.get_by_role("status")).to_contain_text(re.compile("Not delivered.*Mailbox full"))
    phone.goto("/")
    expect(phone.get_by_text("1 email failed")).to_be_visible()
    phone.get_by_role("link", name="Failed 2").tap()
    expect(phone.get_by_role("button", name="Send 0 again")).to_be_disabled()
    phone.get_by_label("All", exact=True).check()
    press(phone, "Send 1 again")
    expect(phone.locator("#outcome")).to_have_text("1 email sent.")
    assert len(smtp.received) == 1 and state(gate, unknown) == "FAILED"


def test_all_ticks_no_dangerous_failure_nor_one_that_comes_later(gate, phone):
    def fail(to):
        grant = approved(gate, email(to=to))
        gate.adapter.report(gate.adapter.consume(grant.id, grant.fingerprint), "refused")
        return phone.get_by_label(f"The email to {to}")

    plain, dangerous = fail("early@x.example"), fail("pay@acrne.example")
    phone.goto("/?view=failed")
    phone.get_by_label("All without danger").check()
    expect(fail("late@x.example")).not_to_be_checked()
    assert plain.is_checked() and not dangerous.is_checked()


def test_a_decision_elsewhere_shows_beside_an_edit_and_keeps_the_typing(gate, phone):
    grant = gate.agent.request(email())
    phone.goto(f"{grant.review_url}/edit")
    phone.get_by_label("Subject").fill("Mine")
    gate.agent.revoke(grant.id)
    expect(phone.locator(".actions")).to_contain_text("agent revoked it")
    expect(phone.get_by_role("button", name="Approve my version")).to_have_attribute("disabled", "")
    expect(phone.get_by_label("Subject")).to_have_value("Mine")


def test_another_reviewers_decision_shows_beside_the_buttons_and_turns_them_off(gate, phone):
    other, grant = gate.client(gate.add_token("bea", "reviewer")), gate.agent.request(email(task="two"), send=True)
    phone.goto(grant.review_url)
    other.approve(grant.id, grant.fingerprint)
    expect(phone.locator(".actions")).to_contain_text("bea approved it")
    expect(phone.get_by_role("button", name="Approve and send")).to_be_enabled()
    other.reject(grant.id, "On second thoughts")
    expect(phone.locator(".actions").get_by_text("bea rejected it: On second thoughts")).to_be_in_viewport()
    expect(phone.get_by_role("button", name="Approve")).to_have_attribute("disabled", "")
    expect(phone.locator("[data-key=e]")).to_have_attribute("inert", "")


def open_ticked(gate, page, task, send=False):
    drafts = [gate.agent.request(offer(number, task), send=send) for number in range(3)]
    page.goto(f"/task?tenant=default&task={task}")
    page.get_by_role("button", name="Tick all").tap()
    return drafts


def test_a_campaigns_result_tells_what_becomes_of_its_emails(gate, phone, smtp):
    smtp.replies["p1@x.example"] = ["552 5.2.2 Mailbox full"]
    open_ticked(gate, phone, "told", send=True)
    press(phone, "Approve 3")
    expect(phone.locator("#outcome")).to_contain_text(re.compile("1 email could not be delivered.*2 emails sent", re.S))


def test_drafts_that_wait_for_another_reviewer_are_not_offered_again(gate, phone):
    open_ticked(gate, phone, "two")
    phone.get_by_role("checkbox").first.uncheck()
    press(phone, "Approve 2")
    expect(phone.locator("#outcome")).to_contain_text("2 emails still in review")
    expect(phone.get_by_role("link", name="Review the 1 still waiting")).to_be_visible()


def test_a_page_that_is_cut_off_says_so_wherever_it_is_scrolled_to(gate, phone):
    open_ticked(gate, phone, "cut")
    phone.get_by_role("checkbox").last.scroll_into_view_if_needed()
    phone.route("**/revision", lambda route: route.abort())
    expect(phone.get_by_text("no longer kept up to date")).to_be_in_viewport(ratio=1)


def test_reload_keeps_an_edit_but_not_its_acceptance_and_cancel_drops_it(gate, phone):
    grant = gate.agent.request(email(to="ann@x.example"))
    phone.goto(f"{grant.review_url}/edit")
    to = phone.get_by_label("To", exact=True)
    to.fill("pay@acrne.example")
    press(phone, "Approve my version")
    phone.get_by_label("I have read this").check()
    phone.reload()
    expect(to).to_have_value("pay@acrne.example")
    expect(phone.get_by_text("changes that you had typed")).to_be_visible()
    press(phone, "Approve my version")
    assert state(gate, grant) == "PENDING"
    for link in ("Cancel", "Edit"):
        phone.get_by_role("link", name=link, exact=True).tap()
    expect(to).to_have_value("ann@x.example")


def test_a_pause_shows_by_itself_in_the_inbox_and_on_the_stuck_email_and_clears(gate, phone, smtp):
    smtp.stop()
    try:
        grant = approved(gate, send=True)
        expect(phone.get_by_text("of tenant default has paused")).to_be_visible()
        phone.goto(grant.review_url)
        expect(phone.locator("#standing")).to_contain_text(re.compile("It has not gone.*has paused"))
    finally:
        smtp.start()
    expect(phone.locator("#standing")).to_contain_text("Sent.")
