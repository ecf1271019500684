import html
import re

import httpx
import pytest

from sendlatch import Attachment
from tests.support import cli, email
from tests.support.parts import forwarded, invite, part


@pytest.fixture
def page(gate):
    with httpx.Client(base_url=gate.url, headers={"origin": gate.url}, follow_redirects=True) as browser:
        form = dict(re.findall(r'name="(csrf)" value="([^"]*)"', browser.get("/login").text))
        browser.post("/login", data=form | {"token": gate.tokens["reviewer"]}).raise_for_status()
        yield lambda address: html.unescape(browser.get(address).raise_for_status().text)


def test_the_page_and_the_terminal_show_the_same_things(gate, page):
    inner = part("text/html; charset=utf-8", '<p>Wire 9,800.</p><a href="https://bücher.example/a">Shop</a>')
    grant = gate.agent.request(email(attachments=[invite(), forwarded(inner, filename="old.eml")]))
    for shown in (page(f"/grants/{grant.id}"), cli("show", grant.id, gate=gate)):
        for words in (
            "Budget review, Zürich",
            "14:00 Europe/London (UTC+01:00)",
            "Every 2 weeks",
            "Bring the figures.",
            "Attached email old.eml",
            "Wire 9,800.",
            "xn--bcher-kva.example",
        ):
            assert words in shown


def test_both_name_the_text_that_a_preview_may_lack(gate, page):
    source = (
        "<style>.menu{display:none}@media (max-width:400px){.menu{display:block}}</style>"
        "<div hidden>Your week</div><p>All green.</p><p class=menu>Phone offer</p><img src=a alt='A chart'>"
    )
    grant = gate.agent.request(email(text="", html=source))
    for shown in (re.sub("<[^>]*>", " ", page(f"/grants/{grant.id}")), cli("show", grant.id, gate=gate)):
        words = " ".join(shown.replace("|", " ").split())
        assert "Subject Week 1 Preview line Your week" in words
        assert "Only on some screens Phone offer" in words and "tooltips A chart" in words


def test_a_long_part_is_cut_with_a_notice_and_a_download(gate, page):
    file = Attachment(content_type="text/plain", content=b"word " * 50_000 + b"ending", inline=True)
    grant = gate.agent.request(email(attachments=file))
    link = re.search(r'50006 more characters are not shown. <a href="([^"]+)"', page(f"/grants/{grant.id}"))
    assert page(link[1]).endswith("ending")


def test_a_campaign_shows_what_varies_inside_attachments(gate, page):
    for place in ("Hall", "Basement"):
        gate.agent.request(email(task="invitations", attachments=invite(LOCATION=f":{place}")))
    for shown in (page("/task?tenant=default&task=invitations"), cli("review", gate=gate, input="q\n")):
        assert all(words in shown for words in ("2 drafts", "Budget review", "Hall", "Basement"))
