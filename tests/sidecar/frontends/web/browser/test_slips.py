"""Input that was meant for the page before, or the layout before, decides nothing.

The page's clock moves only when told to, so the gap between two taps is exact however busy the machine is.
"""

import pytest
from playwright.sync_api import expect

from tests.support import approved, email, events, state
from tests.support.finger import LONG, Finger
from tests.support.firefox import firefox


@pytest.fixture
def finger(phone):
    return Finger(phone)


def waiting(gate, count=1):
    return [gate.agent.request(email(text=LONG)) for _ in range(count)][::-1]


def test_taps_at_any_pace_approve_one_email_and_a_meant_one_approves_the_next(gate, finger):
    first, second = waiting(gate, 2)
    finger.open(first.review_url)
    finger.go(spot := finger.find("Approve"))
    for gap in (30, 250, 500, 300, 550, 550):
        finger.wait(gap)
        finger.tap(spot)
        finger.was_ignored(posts=1)
    assert (state(gate, first), state(gate, second)) == ("APPROVED", "PENDING")
    finger.wait(650)
    finger.go(spot)
    assert state(gate, second) == "APPROVED"


@pytest.mark.parametrize("start", ["edit", "inbox", "send again"])
def test_a_slow_double_tap_presses_nothing_on_the_page_that_it_opens(gate, finger, start):
    page, grant = finger.page, waiting(gate, 12)[0]
    finger.open(grant.review_url)
    spot = finger.find("Edit", "link") if start == "edit" else finger.find("Approve")
    if start == "inbox":
        finger.open("/")
    elif start == "send again":
        grant = approved(gate, email(text=LONG))
        gate.adapter.report(gate.adapter.consume(grant.id, grant.action), "uncertain")
        finger.open(grant.review_url)
        spot = finger.find("Send again")
    finger.go(spot)
    # Whatever the layout, a deciding button lies under the finger.
    page.locator("main form button:visible").last.evaluate(
        """(button, [x, y]) => Object.assign(button.style,
            {position: 'fixed', zIndex: 5, left: `${x - 20}px`, top: `${y - 20}px`})""",
        list(spot),
    )
    finger.wait(1100)
    finger.tap(spot)
    finger.was_ignored(posts=int(start == "send again"))


def test_a_second_tap_while_the_first_is_on_its_way_sends_nothing(gate, finger):
    (grant,) = waiting(gate)
    finger.open(grant.review_url)
    finger.page.route("**/grants/*", lambda route: route.fulfill(status=204))  # The page stays, as if still loading.
    spot = finger.find("Approve")
    with finger.page.expect_response("**/grants/*"):
        finger.tap(spot)
    finger.wait(3000)
    finger.tap(spot)
    finger.was_ignored(posts=1)


def test_keys_typed_ahead_or_held_approve_nothing(gate, finger):
    first, second = waiting(gate, 2)
    page = finger.page
    finger.open(first.review_url)
    finger.keys("a")
    with page.expect_navigation():
        page.keyboard.down("Enter")
    finger.wait(300)
    page.keyboard.down("a")
    finger.was_ignored(posts=1)
    finger.wait(5000)
    page.get_by_role("button", name="Approve").focus()
    page.keyboard.down("Enter")
    expect(page.locator("#ignored")).to_contain_text("held down")
    assert state(gate, second) == "PENDING"


def test_a_double_press_on_reject_does_not_confirm_it(gate, finger):
    finger.open(waiting(gate)[0].review_url)
    finger.keys("r")
    expect(finger.page.get_by_label("Reason, for the agent")).to_be_focused()
    finger.wait(300)
    finger.keys("Enter")
    finger.was_ignored(posts=0)


@pytest.mark.parametrize(
    "change",
    [
        "document.dispatchEvent(new Event('visibilitychange'))",
        "dispatchEvent(new Event('focus'))",
        "dispatchEvent(new PageTransitionEvent('pageshow', {persisted: true}))",
        "document.querySelector('h1').style.marginTop = '40px'",
    ],
    ids=["tab to the front", "window to the front", "back from the cache", "content shifts"],
)
def test_a_page_that_has_just_come_back_or_moved_takes_no_tap(gate, finger, change):
    finger.page.set_viewport_size({"width": 390, "height": 1400})
    finger.open(gate.agent.request(email()).review_url)
    finger.page.evaluate(change)
    finger.wait(400)
    finger.tap(finger.find("Approve"))
    finger.was_ignored(posts=0)


def test_a_press_that_began_too_soon_is_ignored_however_late_it_ends(gate, finger):
    finger.page.goto(waiting(gate)[0].review_url)
    finger.wait(100)
    finger.page.mouse.move(*finger.find("Approve"))
    finger.page.mouse.down()
    finger.wait(2000)
    finger.page.mouse.up()
    finger.was_ignored(posts=0)


def test_a_form_that_a_later_page_adds_is_guarded_with_no_markup(gate, finger):
    finger.open("/")
    finger.page.locator("main").evaluate(
        """main => main.insertAdjacentHTML('afterbegin',
            '<form method=post><label><input type=checkbox> Tick</label><button>Do it</button></form>')"""
    )
    tick = finger.page.get_by_label("Tick", exact=True)
    finger.tap(finger.find("Tick", "checkbox"))
    finger.was_ignored(posts=0)
    expect(tick).not_to_be_checked()
    finger.wait(5000)
    tick.press("Enter")
    finger.was_ignored(posts=0)


def test_reload_and_back_repeat_no_form_whether_it_was_taken_or_refused(gate, phone):
    first, second = waiting(gate, 2)
    posts = []
    phone.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    phone.route("**/revision*", lambda route: route.abort())  # Like a tab that slept, it misses the rejection.
    phone.goto(first.review_url)
    with phone.expect_navigation():
        phone.get_by_role("button", name="Approve").tap()
    phone.reload()
    gate.reviewer.reject(second.id)
    with phone.expect_navigation() as refused:
        phone.get_by_role("button", name="Approve").tap()
    assert refused.value.status == 409
    for move in (phone.reload, phone.go_back, phone.go_forward):
        move()
    assert len(posts) == 2


def test_firefox_does_not_repeat_a_refused_form_either(gate, tmp_path):
    (grant,) = waiting(gate)
    with firefox(tmp_path) as tab:
        tab.goto(grant.review_url)
        tab.evaluate(f"document.querySelector('[name=token]').value = '{gate.tokens['reviewer']}'")
        with tab.leaving():
            tab.click("main button")
        tab.evaluate(f"document.querySelector('[name=shown]').value = '{grant.id}:{'0' * 64}'")
        with tab.leaving():
            tab.click("[value=approve]")
        assert tab.evaluate("'posted' in document.documentElement.dataset")
        tab.reload()
        assert not tab.evaluate("'posted' in document.documentElement.dataset")


@pytest.mark.parametrize("scripts", ["lost", "off"])
def test_without_its_script_the_page_takes_no_early_tap(gate, browser, scripts):
    (grant,) = waiting(gate)
    with browser.new_context(java_script_enabled=scripts != "off") as context:
        context.request.post(f"{gate.url}/login", form={"token": gate.tokens["reviewer"]})
        page = context.new_page()
        page.route("**/guard.js", lambda route: route.abort())
        devtools = context.new_cdp_session(page)
        devtools.send("Animation.setPlaybackRate", {"playbackRate": 0})
        page.goto(grant.review_url)
        approve = page.locator("[value=approve]")
        page.mouse.click(*approve.evaluate("b => ['x', 'y'].map(side => b.getBoundingClientRect()[side] + 9)"))
        expect(approve).to_be_hidden()
        expect(page.get_by_text("did not load in full")).to_be_visible(visible=scripts == "lost")
        assert len(events(gate.reviewer, grant.id)) == 1
        if scripts == "off":
            devtools.send("Animation.setPlaybackRate", {"playbackRate": 10})
            with page.expect_navigation():
                approve.click()
            assert state(gate, grant) == "APPROVED"
