"""Context, requests for changes, redrafts and edits on the page."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from sendlatch import Attachment, compose
from sendlatch.testing import LocalGate
from tests.sidecar.frontends.web.browser.conftest import signed_in
from tests.sidecar.frontends.web.browser.test_slips import Finger
from tests.support import email, state
from tests.support.finger import press
from tests.support.policy import rule

POLICY = rule("no-rivals", 'recipients.exists(r, r.domain == "rival.example")', "deny", reason="Not to them.")
HOSTILE = '<script>alert(1)</script><img src="/logout" onerror="alert(2)">'
RECEIVED = (
    f'From: "{HOSTILE.replace(chr(34), "")}" <ann@x.example>\r\nSubject: Late \u202eagain\r\n'
    f"Content-Type: text/html; charset=utf-8\r\n\r\n<p>Where is my order?</p>{HOSTILE}<a href='/logout'>Here</a>"
).encode()


@pytest.fixture(scope="module")
def module_gate():
    with LocalGate(web=True, policy=POLICY, config='[tenants.default]\ndomains = ["acme.example"]') as running:
        yield running


def is_sound(page):
    found = Axe().run(page, options={"iframes": False}).response["violations"]
    assert [(v["id"], v["nodes"][0]["html"]) for v in found if v["impact"] in ("serious", "critical")] == []
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def test_a_reviewer_reads_the_context_asks_for_changes_and_sees_what_the_redraft_changed(gate, page):
    seen = []
    page.on("dialog", seen.append)
    page.on("request", lambda request: "logout" in request.url and seen.append(request.url))
    page.set_viewport_size({"width": 320, "height": 640})
    first = gate.agent.request(email(text="We can offer 5% off."), context=[RECEIVED, HOSTILE, b"\xff\0"])
    page.goto(first.review_url)
    context = page.get_by_role("region", name="supplied by the agent")
    for words in ("Where is my order?", HOSTILE, "Late [U+202E]again", "Not all of it is shown"):
        expect(context).to_contain_text(words)
    assert context.get_by_role("link").all_inner_texts() == ["Download"] * 3
    download = page.request.get(context.get_by_role("link").first.get_attribute("href"))
    assert download.body() == RECEIVED and download.headers["content-disposition"].startswith("attachment")

    page.get_by_text("Request changes", exact=True).click()
    expect(page.get_by_role("button", name="Approve")).to_be_hidden()
    press(page, "Confirm request for changes")
    expect(page.get_by_role("alert").first).to_contain_text("Say what should change")
    page.get_by_text("Request changes", exact=True).click()
    expect(page.locator("textarea:focus")).to_be_visible()
    page.keyboard.type("Offer 10%.\nAnd <b>say</b> sorry.")
    press(page, "Confirm request for changes")
    assert gate.agent.get(first.id).feedback == "Offer 10%.\nAnd <b>say</b> sorry."

    second = gate.agent.request(email(text="We can offer 10% off.", task=first.task), revises=first.id)
    page.goto(first.review_url)
    page.get_by_role("link", name="a redraft").click()
    redraft = page.get_by_role("region", name="This is a redraft")
    expect(redraft).to_contain_text("And <b>say</b> sorry.")
    assert (redraft.locator("del").inner_text(), redraft.locator("ins").inner_text()) == ("5% ", "10% ")
    expect(context).to_contain_text("Where is my order?")
    assert page.url == second.review_url and is_sound(page) and seen == []


def test_a_lookalike_that_is_edited_in_takes_a_second_step_for_that_very_email(gate, phone):
    grant = gate.agent.request(email())
    phone.goto(f"{grant.review_url}/edit")
    phone.get_by_label("To", exact=True).fill("team@acrne.example")
    for _ in range(2):  # Pressing again is not the second step.
        press(phone, "Approve my version")
        expect(phone.get_by_role("alert")).to_contain_text("acrne.example")
    assert is_sound(phone)
    accept = phone.get_by_label("I have read this")
    accept.check()
    phone.get_by_label("Subject").fill("Changed after the tick")
    press(phone, "Approve my version")
    expect(accept).not_to_be_checked()
    assert state(gate, grant) == "PENDING"
    accept.check()
    press(phone, "Approve my version")
    edit = gate.agent.wait(grant.id, 0)
    assert (edit.state.name, edit.action.subject) == ("APPROVED", "Changed after the tick")


def test_taps_meant_for_the_form_neither_accept_a_warning_nor_send_feedback(gate, phone):
    grant, finger = gate.agent.request(email()), Finger(phone)
    finger.open(f"{grant.review_url}/edit")
    phone.get_by_label("Cc", exact=True).fill("boss@acrne.example")
    finger.wait(1400)
    finger.go(finger.find("Approve my version"))
    for name, role in (("I have read this", "checkbox"), ("Approve my version", "button")):
        finger.wait(250)
        finger.tap(finger.find(name, role))
    expect(phone.get_by_label("I have read this")).not_to_be_checked()

    finger.open(grant.review_url)
    phone.get_by_text("Request changes", exact=True).tap()
    finger.wait(250)
    finger.tap(finger.find("Confirm request for changes"))
    expect(phone.locator("#ignored")).to_contain_text("ignored")
    assert len(finger.posts) == 1 and state(gate, grant) == "PENDING"


def test_an_edit_that_is_denied_or_overtaken_keeps_the_typing(gate, page):
    grant = gate.agent.request(email())
    page.route("**/revision", lambda route: route.fulfill(status=503))  # Or the button may go off before the press.
    page.goto(f"{grant.review_url}/edit")
    text = page.get_by_label("Text", exact=True)
    text.fill("\nMy careful words")
    page.get_by_label("Cc", exact=True).fill("x@rival.example")
    press(page, "Approve my version")
    expect(page.get_by_role("alert")).to_contain_text("Not to them.")
    expect(text).to_have_value("\nMy careful words")
    assert state(gate, grant) == "PENDING"
    page.get_by_label("Cc", exact=True).fill("")
    gate.agent.revoke(grant.id)
    press(page, "Approve my version")
    expect(page.get_by_role("alert")).to_contain_text("REVOKED")
    expect(text).to_have_value("\nMy careful words")
    expect(page.get_by_role("button", name="Approve my version")).to_be_disabled()


def test_markdown_is_edited_once_with_a_preview_and_a_removed_image_warns(gate, page):
    logo = Attachment(filename="logo.png", content=b"x", content_id="logo", inline=True)
    grant = gate.agent.request(email(text="", markdown="Take **5%** off. ![Acme](cid:logo)", attachments=logo))
    page.goto(f"{grant.review_url}/edit")
    expect(page.get_by_label("HTML", exact=True)).to_have_count(0)
    steps = page.evaluate("history.length")
    typed = "Take **10%** off.\nNow 3 < 4. ![Acme](cid:logo)"
    page.get_by_label("Text", exact=True).fill(typed)
    preview = page.frame_locator("iframe")
    expect(preview.locator("strong")).to_have_text("10%")
    assert page.evaluate("history.length") == steps
    page.get_by_label("Remove logo.png").check()
    press(page, "Approve my version")
    expect(page.get_by_role("alert")).to_contain_text("broken image where the HTML shows: logo.png")
    expect(preview.locator("strong")).to_have_text("10%")
    page.get_by_label("Remove logo.png").uncheck()
    press(page, "Approve my version")
    edit = gate.agent.wait(grant.id, 0).action
    assert (edit.text, edit.html, len(edit.attachments)) == (typed, compose(markdown=typed).html, 1)


def test_without_scripts_enter_on_a_checkbox_approves_nothing_and_the_preview_has_a_button(gate, browser):
    grant = gate.agent.request(email(text="", markdown="**5%**", attachments=Attachment(filename="a.txt")))
    for page in signed_in(browser, gate, java_script_enabled=False):
        page.goto(f"{grant.review_url}/edit")
        page.get_by_label("Remove a.txt").press("Enter")
        page.get_by_label("Text", exact=True).fill("**10%**")
        page.get_by_role("button", name="Update the preview").click()
        expect(page.frame_locator("iframe").locator("strong")).to_have_text("10%")
    assert state(gate, grant) == "PENDING"


def test_the_preview_of_typed_html_runs_and_loads_nothing(gate, page):
    seen = []
    page.on("dialog", seen.append)
    page.on("request", lambda request: "logout" in request.url and seen.append(request.url))
    page.goto(f"{gate.agent.request(email(text='', html='<p>Old</p>')).review_url}/edit")
    page.get_by_label("HTML", exact=True).fill(f"<style>p {{ color: red }}</style><p>New</p>{HOSTILE}")
    expect(page.frame_locator("iframe").get_by_text("New")).to_have_css("color", "rgb(255, 0, 0)")
    assert seen == []


@pytest.mark.parametrize("form", ["edit", "feedback"])
def test_typing_outlasts_the_end_of_a_sign_in(gate, page, form):
    grant = gate.agent.request(email())
    page.goto(f"{grant.review_url}/edit" if form == "edit" else grant.review_url)
    if form == "feedback":
        page.get_by_text("Request changes", exact=True).click()
    field = page.get_by_label("Text" if form == "edit" else "Feedback, for the agent", exact=True)
    button = "Approve my version" if form == "edit" else "Confirm request for changes"
    field.fill("My careful\nwords")
    page.context.clear_cookies()
    press(page, button)
    page.get_by_label("Reviewer's token").fill(gate.tokens["reviewer"])
    press(page, "Sign in")
    expect(field).to_have_value("My careful\nwords")
    assert state(gate, grant) == "PENDING"
    press(page, button)
    ended = gate.agent.wait(grant.id, 0)
    assert "My careful\nwords" in (ended.feedback, ended.action.text)
