"""A campaign approves the drafts that were ticked, and no others."""

from playwright.sync_api import expect

from tests.support import email, state
from tests.support.campaigns import BAD, DANGER, campaign, offer
from tests.support.finger import press
from tests.support.firefox import firefox


def open_campaign(page, drafts):
    page.goto(f"/task?tenant=default&task={drafts[0].task}")


def box(page, number):
    return page.get_by_role("checkbox", name=f"p{number}@x.example")


def numbers_in(gate, drafts, wanted):
    found = {grant.id for grant in gate.reviewer.list(task=drafts[0].task, states=[wanted])}
    return [number for number, draft in enumerate(drafts) if draft.id in found]


def test_three_bad_drafts_in_500_are_on_a_phones_first_screen_and_one_decision_covers_the_rest(gate, phone):
    odd = {40: BAD["discount"][0], 220: BAD["link"][0], 499: BAD["bcc"][0]}
    drafts = campaign(gate, 500, odd, rich=True)
    phone.goto("/")
    press(phone, "500 drafts", "link")
    expect(phone.get_by_role("heading", level=1)).to_contain_text("agent wants to send 500 drafts")
    for words in ("90%", "offers.elsewhere.example", "archive@acme.example"):
        expect(phone.get_by_text(words).first).to_be_in_viewport(ratio=1)
    expect(phone.get_by_role("button", name="Approve 0 ticked")).to_be_disabled()
    phone.get_by_role("button", name="Tick all 500").click()
    for number in odd:
        phone.locator(f"[id={drafts[number].id}] input").uncheck()
    late = gate.agent.request(offer(500, drafts[0].task, rich=True))
    phone.reload()
    press(phone, "Approve 497 ticked")
    assert numbers_in(gate, drafts, "pending") == [*odd] and state(gate, late) == "PENDING"
    press(phone, "Review the 4 still waiting", "link")
    expect(phone.get_by_role("button", name="Approve 0 ticked")).to_be_visible()


def test_a_long_link_does_not_squeeze_a_figure_onto_two_lines(gate, page):
    text = "Dear customer, your plan renews next month. Please pay €{0}0000 by then, at https://acme.example/{1} today."
    open_campaign(page, [gate.agent.request(email(task="wide", text=text.format(n, str(n) * 300))) for n in (1, 2, 3)])
    assert page.get_by_text("€20000", exact=True).evaluate("value => value.getClientRects().length") == 1


def test_ticks_stay_with_their_drafts_through_opening_one_back_and_reload(gate, page):
    drafts = campaign(gate, 8, {6: DANGER})
    open_campaign(page, drafts)
    page.get_by_role("button", name="Tick all 7 without danger").click()
    for number in (3, 4):
        box(page, number).uncheck()
    with page.expect_navigation():
        page.get_by_role("row", name="p1@x.example").get_by_role("link", name="Open").click()
    page.get_by_text("Reject", exact=True).click()
    press(page, "Confirm rejection")
    for move in (lambda: None, lambda: (page.go_back(), page.go_back()), page.reload):
        move()
        expect(page.get_by_role("button", name="Approve 4 ticked")).to_be_visible()
        assert [number for number in (0, 2, 3, 4, 5, 6, 7) if box(page, number).is_checked()] == [0, 2, 5, 7]
    press(page, "Approve 4 ticked")
    assert numbers_in(gate, drafts, "approved") == [0, 2, 5, 7]


def test_editing_a_draft_of_a_campaign_previews_the_typing_and_approves_nothing_before_the_press(gate, page):
    drafts = campaign(gate, 3, rich=True)
    open_campaign(page, drafts)
    page.get_by_role("row", name="p1@x.example").get_by_role("link", name="Open").click()
    with page.expect_request(lambda request: request.method == "POST") as first:
        press(page, "Edit", "link")
    first.value.response()
    assert numbers_in(gate, drafts, "pending") == [0, 1, 2]
    for body in ("#text", "#html"):
        page.locator(body).fill("Half a thought")
    expect(page.frame_locator("iframe").get_by_text("Half a thought")).to_be_visible()
    assert numbers_in(gate, drafts, "pending") == [0, 1, 2]
    press(page, "Approve my version")
    expect(page.get_by_role("heading", level=1)).to_contain_text("2 drafts")


def test_ticks_stay_with_their_drafts_in_firefox(gate, tmp_path):
    """Firefox restores a form's fields on Reload too."""
    drafts = campaign(gate, 8, {6: DANGER})
    ticked = "[...document.querySelectorAll('[name=shown]:checked')].map(box => box.closest('tbody').id)"
    with firefox(tmp_path) as tab:
        tab.goto(f"{gate.url}/task?tenant=default&task={drafts[0].task}")
        tab.evaluate(f"document.querySelector('[name=token]').value = '{gate.tokens['reviewer']}'")
        with tab.leaving():
            tab.click("main button")
        for selector in ("[data-tick=all]", f"#{drafts[3].id} input", f"#{drafts[4].id} input"):
            tab.click(selector)
        with tab.leaving():
            tab.click(f"#{drafts[1].id} a")
        gate.reviewer.reject(drafts[1].id)
        for move in (tab.back, tab.reload):
            move()
            tab.wait_for("document.querySelector('[value=approve]').textContent == 'Approve 4 ticked'")
            assert tab.evaluate(ticked) == [drafts[number].id for number in (0, 2, 5, 7)]
        with tab.leaving():
            tab.click("[value=approve]")
        for move in (tab.reload, tab.back):
            move()
            assert tab.evaluate(ticked) == []
    assert numbers_in(gate, drafts, "approved") == [0, 2, 5, 7]


def test_enter_on_a_checkbox_decides_nothing_and_rejection_is_counted_and_confirmed(gate, page):
    drafts = campaign(gate, 5)
    open_campaign(page, drafts)
    page.get_by_role("button", name="Tick all").click()
    page.get_by_role("button", name="Tick none").click()
    for number in (0, 1):
        box(page, number).check()
    box(page, 1).press("Enter")
    expect(page.locator("#ignored")).to_contain_text("Enter was ignored")
    with page.expect_navigation():
        page.get_by_role("row", name="p4@x.example").get_by_role("button", name="Reject").click()
    assert numbers_in(gate, drafts, "rejected") == []
    press(page, "Confirm rejection")
    page.get_by_text("Reject ticked (2)").click()
    page.get_by_label("Reason, for the agent").fill("Too soon")
    assert numbers_in(gate, drafts, "rejected") == [4]
    press(page, "Confirm rejection of 2")
    assert numbers_in(gate, drafts, "rejected") == [0, 1, 4] and gate.agent.get(drafts[0].id).reason == "Too soon"


def test_a_dangerous_draft_must_be_ticked_by_itself_and_then_again(gate, page):
    drafts = campaign(gate, 5, {1: DANGER, 2: DANGER})
    open_campaign(page, drafts)
    page.get_by_role("button", name="Tick all 3 without danger").click()
    for number in (1, 2):
        box(page, number).check()
    press(page, "Approve 5 ticked")
    expect(page.get_by_role("button", name="Confirm approval of 3")).to_be_visible()
    assert numbers_in(gate, drafts, "approved") == []
    box(page, 2).check()
    press(page, "Confirm approval of 4")
    assert numbers_in(gate, drafts, "approved") == [0, 2, 3, 4]
    press(page, "still waiting", "link")
    expect(box(page, 1)).not_to_be_checked()


def test_what_others_decide_is_said_by_recipient_and_leaves_the_count(gate, page):
    drafts, other = campaign(gate, 5), gate.client(gate.add_token("bob", "reviewer"))
    open_campaign(page, drafts)
    page.get_by_role("button", name="Tick all").click()
    other.reject(drafts[1].id, "Not her")
    expect(page.locator("#meanwhile")).to_contain_text("p1@x.example: bob rejected it: Not her", timeout=30_000)
    expect(page.get_by_role("button", name="Approve 4 ticked")).to_be_visible()
    page.goto("/")
    other.approve(drafts[2].id, drafts[2].fingerprint)
    page.go_back()
    expect(page.locator("#meanwhile")).to_contain_text("p2@x.example: Approved by bob", timeout=30_000)
    page.route("**/revision*", lambda route: route.abort())  # Like a tab that slept.
    gate.agent.revoke(drafts[3].id)
    press(page, "Approve 3 ticked")
    expect(page.get_by_role("heading", level=1)).to_contain_text("You approved 2")
    expect(page.get_by_role("status").first).to_contain_text("p3@x.example: agent revoked it")


def test_without_scripts_enter_does_nothing_and_the_count_is_confirmed(gate, browser):
    drafts = campaign(gate, 3)
    with browser.new_context(java_script_enabled=False, base_url=gate.url) as context:
        plain = context.new_page()
        open_campaign(plain, drafts)
        plain.get_by_label("Reviewer's token").fill(gate.tokens["reviewer"])
        press(plain, "Sign in")
        box(plain, 0).check()
        box(plain, 0).press("Enter")
        press(plain, "Approve ticked")
        assert numbers_in(gate, drafts, "pending") == [0, 1, 2]
        press(plain, "Confirm approval of 1")
    assert numbers_in(gate, drafts, "approved") == [0]
