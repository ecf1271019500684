"""A reviewer's work, in a real browser."""

import copy
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from sendlatch import Attachment, State
from tests.support import approved, batch, cli, denial, email, state
from tests.support.finger import press

PNG = bytes.fromhex("89504e470d0a1a0a0000000d4948445200000001000000010806000000") + bytes.fromhex(
    "1f15c4890000000d49444154789c6360000002000001e221bc330000000049454e44ae426082"
)

#: Labels that break within a word, buttons that leave the screen, and a search box too narrow for its placeholder.
CUT_OFF = """() => {
    const lines = (element) => {
        const range = document.createRange();
        range.selectNodeContents(element);
        return new Set([...range.getClientRects()].map((box) => Math.round(box.top))).size;
    };
    const all = (selector) => [...document.querySelectorAll(selector)].filter((one) => one.checkVisibility());
    return [
        ...all("dt, h2").filter((label) => /^\\w+$/.test(label.textContent) && lines(label) > 1),
        ...all("button, .button, .beside").filter((one) => one.getBoundingClientRect().left < 0),
        ...all("[type=search]").filter((box) => box.clientWidth < 110),
    ].map((one) => one.outerHTML);
}"""


def rich_email(**fields):
    return email(
        to='"Doe, \\"J\\"" <j@bücher.example>',
        cc="c@x.example",
        bcc="b@acrne.example",
        reply_to="r@x.example",
        subject="  Tabs\tand spaces ",
        text="\nFirst\r\nsecond\rthird\0 https://x.example/plain\n\n",
        html='<p>First</p><a href="https://x.example/linked">here</a><img src="cid:dot" alt="A dot">\r\n',
        attachments=[
            Attachment(filename="Prüfbericht.pdf", content=b"%PDF\0"),
            Attachment(filename="d.png", content=PNG, content_id="dot", inline=True),
        ],
        in_reply_to="1@thread.example",
        headers={"List-Id": "<news.example>"},
        tool=("send_email", "1"),
        **fields,
    )


def test_a_request_appears_by_itself_and_is_approved_and_sent_by_keyboard(gate, page, smtp):
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    grant = gate.agent.request(email(subject="By keyboard"), send=True)
    expect(page.get_by_text("By keyboard")).to_be_visible()
    for key in "ja":
        expect(page.locator("[data-key=a][aria-disabled]")).to_have_count(0)
        page.keyboard.press(key)
        assert state(gate, grant) == "PENDING"
        with page.expect_navigation():
            page.keyboard.press("Enter")
    assert gate.agent.wait(grant.id, 20).state is State.SENT
    assert smtp.received[0].message["Subject"] == "By keyboard"
    expect(page.get_by_role("status")).to_contain_text("Sent.")


def test_every_field_link_file_and_denied_attempt_is_shown(gate, page):
    grant = gate.agent.request(rich_email(), note="Trust me")
    denial(gate.adapter, grant, email())
    page.goto(grant.review_url)
    shown = page.inner_text("main")
    for part in (
        "j@xn--bcher-kva.example",
        "j@bücher.example",
        "c@x.example",
        "b@acrne.example",
        "r@x.example",
        "third[U+0000]",
        "https://x.example/plain",
        "https://x.example/linked",
        "<1@thread.example>",
        "<news.example>",
        "send_email",
        grant.fingerprint,
        "Note from the agent",
        "Trust me",
        "Looks like another domain",
        "having changed task, tool, to",
    ):
        assert part in shown
    assert page.frame_locator("iframe").get_by_alt_text("A dot").evaluate("image => image.naturalWidth") == 1
    with page.expect_download() as download:
        page.get_by_role("link", name="Prüfbericht.pdf").click()
    assert Path(download.value.path()).read_bytes() == b"%PDF\0"


def test_enter_in_the_reason_rejects_and_the_next_email_opens(gate, page):
    older, grant = gate.agent.request(email()), gate.agent.request(email())
    page.goto(grant.review_url)
    page.keyboard.press("r")
    expect(page.get_by_label("Reason, for the agent")).to_be_focused()
    page.keyboard.type("Wrong list, and a red flag")
    page.keyboard.press("Enter")
    page.wait_for_url(f"{older.review_url}?*")
    assert (state(gate, grant), gate.agent.get(grant.id).reason) == ("REJECTED", "Wrong list, and a red flag")


def test_editing_one_field_leaves_the_others_byte_for_byte(gate, page, smtp):
    grant = gate.agent.request(rich_email(), send=True)
    page.goto(grant.review_url)
    page.get_by_role("link", name="Edit").click()
    page.get_by_label("Bcc").fill("not an address")
    press(page, "Approve my version")
    expect(page.get_by_role("alert")).to_contain_text("bcc: 'not an address'")
    page.get_by_label("Bcc").fill("")
    press(page, "Approve my version")
    page.get_by_label("I have read this").check()  # Its NUL is still a Danger flag.
    press(page, "Approve my version")
    expected = copy.deepcopy(grant.action)
    del expected.bcc[:]
    assert gate.agent.wait(grant.id, 20).action == expected
    assert smtp.received[0].recipients == ["j@xn--bcher-kva.example", "c@x.example"]


def test_editing_only_one_of_two_bodies_needs_a_second_yes(gate, page):
    grant = gate.agent.request(rich_email())
    page.goto(f"{grant.review_url}/edit")
    page.get_by_label("Text", exact=True).fill("New\nwords")
    page.get_by_label("Remove Prüfbericht.pdf").check()
    press(page, "Approve my version")
    assert state(gate, grant) == "PENDING"
    page.get_by_label("Send it with the HTML unchanged").check()
    press(page, "Approve my version")
    edit = gate.agent.wait(grant.id, 0).action
    assert (edit.text, edit.html, [file.filename for file in edit.attachments]) == (
        "New\nwords",
        grant.action.html,
        ["d.png"],
    )


@pytest.mark.parametrize(
    ("button", "then"),
    [("Revoke", "REVOKED"), ("It arrived", "SENT"), ("Give up", "FAILED"), ("Send again", "APPROVED")],
)
def test_revoke_and_resolve(gate, page, button, then):
    grant = approved(gate)
    if button != "Revoke":
        gate.adapter.report(gate.adapter.consume(grant.id, grant.action), "uncertain")
    page.goto("/")
    page.get_by_role("link", name="Approved" if button == "Revoke" else "Uncertain").click()
    page.locator(f"[href='/grants/{grant.id}']").click()
    press(page, button)
    assert state(gate, grant) == then


def test_the_inbox_stays_small_and_searchable_with_10000_pending(gate, page):
    needle = gate.agent.request(email(to="Zoë Needle <z@x.example>", subject="100% found"))
    batch(gate.agent, "request", [{"action": email()} for _ in range(9999)])
    page.goto("/")
    expect(page.get_by_role("link", name="To review")).to_contain_text("10,000")
    first = page.locator("[data-row]").evaluate_all("rows => rows.map(row => row.href)")
    with page.expect_navigation():
        page.get_by_role("link", name="Older").click()
    assert len(first) == 50 and page.locator("[data-row]").first.get_attribute("href") not in "".join(first)
    page.keyboard.press("/")
    with page.expect_navigation():
        page.keyboard.type("ZOË needle\n")
    expect(page.locator("[data-row]")).to_have_attribute("href", f"/grants/{needle.id}")


def test_a_link_signs_in_once_and_opening_it_spends_nothing(gate, browser):
    link = cli("login-link", gate=gate).strip()
    assert "█" in cli("login-link", "--qr", gate=gate)
    scanner, first, second = (browser.new_page() for _ in range(3))
    for tab in (scanner, first, second):
        tab.goto(link)
    for tab in (first, second):
        press(tab, "Sign in")
    expect(second.get_by_role("alert")).to_contain_text("has been used")
    press(first, "Sign out")
    first.goto(gate.url)
    expect(first.get_by_role("heading")).to_have_text("Sign in to review")


def test_hostile_text_in_every_field_stays_inert_and_nothing_leaves_the_page(gate, page, smtp):
    away = f"http://127.0.0.1:{smtp.port}"
    line = f"</title></textarea>\"'><script>alert(1)</script><img src={away} onerror=alert(1)>\u202e{{{{7*7}}}}"
    markup = (
        f'{line}\x1b[2J<form action="{away}">'
        f"<input autofocus onfocus=alert(1)><button>OK</form>"
        f'<meta http-equiv=refresh content="0;url={away}"><link rel=stylesheet href={away}><base href={away}>'
        f'<style>@import "{away}"; p {{ background: u\\72l({away}) }}</style><p style="background:url({away})">x</p>'
        f'<iframe src="{away}"></iframe><svg onload=alert(1)><image href="{away}"/></svg><video poster={away}></video>'
        f'<a href="{away}">away</a><a href="javascript:alert(1)">script</a><img src="/logout"><img srcset="{away} 1x">'
    )
    file = Attachment(filename=f"{line}.html", content=markup.encode(), content_type="text/html")
    person = {"name": line, "address": "o'{x}@x.example"}
    fields = {
        "sender": person,
        "to": person,
        "bcc": person,
        "subject": line,
        "task": line,
        "tool": line,
        "attachments": file,
    }
    grant, other = (
        gate.agent.request(email(text=markup + end, html=markup + end, **fields), note=markup) for end in ("", " or")
    )
    requests, dialogs = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("dialog", lambda dialog: dialogs.append(dialog.message) or dialog.dismiss())

    def inspect():
        page.wait_for_load_state("load")
        assert page.locator("main script, main img, main svg, main style, main [onerror], main [onfocus]").count() == 0
        assert "\u202e" not in page.inner_text("body") + page.title()

    page.goto("/")
    page.get_by_role("link", name="2 drafts").click()
    inspect()
    page.goto(grant.review_url)
    assert "<script>alert(1)</script>" in page.inner_text(".subject") and "{{7*7}}" in page.inner_text(".subject")
    frame = page.frame_locator("iframe")
    assert frame.locator("script, form, input, iframe, svg, link, base, [href], [src], [srcset]").count() == 0
    frame.get_by_text("away").click()
    gate.reviewer.reject(other.id, markup)
    for url in (
        grant.review_url,
        f"{grant.review_url}/edit",
        f"{other.review_url}?done={other.id}",
        "/?view=all",
        f"/?q={line}",
    ):
        page.goto(url)
        inspect()
    assert dialogs == [] and [url for url in requests if not url.startswith(gate.url) or "logout" in url] == []


@pytest.mark.parametrize(("scheme", "width"), [("light", 1200), ("dark", 320)])
def test_axe_finds_no_serious_fault_and_nothing_overflows(gate, page, scheme, width):
    grant, _ = (gate.agent.request(rich_email(task="two", actor=""), key=f"{scheme}{n}", note="Why") for n in range(2))
    doubtful = approved(gate, email(subject="x" * 300, to=f"{'a' * 60}@x.example"))
    gate.adapter.report(gate.adapter.consume(doubtful.id, doubtful.action), "uncertain")
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 800})
    for url in (
        "/",
        "/?view=all",
        "/?view=approved",
        f"{grant.review_url}/confirm",
        f"/stop?stopped=2&late=1&ids={doubtful.id}",
        grant.review_url,
        f"{grant.review_url}/edit",
        "/task?task=two",
        doubtful.review_url,
        "/login",
        "/grants/none",
    ):
        page.goto(url)
        found = Axe().run(page, options={"iframes": False}).response["violations"]
        assert [(v["id"], v["nodes"][0]["html"]) for v in found if v["impact"] in ("serious", "critical")] == [], url
        assert page.evaluate("document.documentElement.scrollWidth") <= width, url
        assert page.evaluate(CUT_OFF) == [], url
