"""The frame of an HTML body shows all of it, or says that it does not."""

import io

import pytest
from PIL import Image
from playwright.sync_api import expect

from sendlatch import Attachment
from tests.support import email

END = "<b>The end</b>"
WHOLE = {
    "short": END,
    "gap": f'<p>Hello</p><div style="height:900px"></div>{END}',
    "images": '<img src="cid:a" style="display:block">' * 8 + END,
    "wide": f"<table width=640><td>Left<td align=right>{END}</table>",
    "standards": f'<!doctype html><body style="height:100%"><div style="height:900px;width:700px"></div>{END}',
    "unscrollable": f'<style>html{{overflow:hidden}}</style><div style="height:900px"></div>{END}',
}
CUT = {
    "tall": "<p>Line</p>" * 1000 + END,
    "wide": f"<table width=3900><td>Left<td align=right>{END}</table>",
    "stretching": f'<div style="height:100vh"></div>{END}',
    "scrolling": f'<div style="height:50px;overflow:auto">{"<p>Line</p>" * 20}{END}</div>',
}


def show(gate, page, html, width):
    picture = io.BytesIO()
    Image.new("RGB", (200, 300), "teal").save(picture, "PNG")
    image = Attachment(filename="a.png", content=picture.getvalue(), content_id="a", inline=True)
    page.route(lambda url: not url.startswith(gate.url), lambda route: route.abort())
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(gate.agent.request(email(html=html, text="", attachments=[image])).review_url)


def end_is_in_view(page):
    box, end = page.locator(".preview").bounding_box(), page.frame_locator("iframe").locator("b").element_handle()
    right, bottom = end.evaluate("b => [b.getBoundingClientRect().right, b.getBoundingClientRect().bottom]")
    scale = page.locator("iframe").evaluate("frame => frame.getBoundingClientRect().width / frame.offsetWidth")
    return right * scale <= box["width"] and box["height"] - 60 < bottom * scale <= box["height"]


@pytest.mark.parametrize("name", WHOLE)
def test_the_frame_is_as_large_as_the_email_on_a_desktop_and_a_phone(gate, page, name):
    show(gate, page, WHOLE[name], 1100)
    assert end_is_in_view(page)
    page.set_viewport_size({"width": 390, "height": 800})
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    assert end_is_in_view(page)
    expect(page.locator("#cut")).to_be_hidden()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


@pytest.mark.parametrize("name", CUT)
def test_a_frame_that_cannot_show_it_all_says_so(gate, page, name):
    show(gate, page, CUT[name], 390)
    expect(page.get_by_role("link", name="open the whole preview")).to_be_visible()
    assert page.locator(".preview").bounding_box()["height"] < 10_010


def test_without_scripts_the_frame_says_that_it_may_not_show_it_all(gate, page, browser):
    with browser.new_context(java_script_enabled=False, storage_state=page.context.storage_state()) as context:
        plain = context.new_page()
        show(gate, plain, WHOLE["gap"], 390)
        expect(plain.get_by_role("link", name="open the whole preview")).to_be_visible()


def test_a_script_that_got_into_the_frame_would_not_run(gate, page):
    show(gate, page, END, 1100)
    page.locator("iframe").evaluate(
        """frame => {
            frame.contentDocument.body.setAttribute("onclick", "parent.document.title = 'ran'");
            frame.contentDocument.body.click();
        }"""
    )
    assert page.title() != "ran"
    assert page.locator("iframe").get_attribute("sandbox") == "allow-same-origin"
