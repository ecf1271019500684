"""The links of notifications, followed by someone who is not signed in."""

import json
import re

import pytest
from playwright.sync_api import expect

from sendlatch.testing import LocalGate
from tests.support import email, eventually
from tests.support.campaigns import DANGER, campaign
from tests.support.finger import press
from tests.support.webhooks import SECRET, Receiver

STATES = ("PENDING", "UNCERTAIN", "FAILED", "EXPIRED")


@pytest.fixture(scope="module")
def told(tmp_path_factory):
    """A gate where each of four agents has a grant in each state, and what a webhook and Slack were told of two."""
    (secret := tmp_path_factory.mktemp("hook") / "secret").write_text(SECRET)
    with Receiver(secret) as hook, Receiver(secret) as slack:
        config = hook.config(actors=["support-*"]) + slack.config("slack", actors=["support-*"])
        with LocalGate(web=True, config=config) as gate:
            gate.tokens["both"] = gate.add_token("lead", "reviewer", tenants=["default", "other"])
            gate.tokens["sales"] = gate.add_token("sam", "reviewer", actors=["sales"])
            lead = gate.client(gate.tokens["both"])
            gate.stop()  # The endpoints are left out meanwhile, so that they hear of it all in one digest.
            gate.config.write_text(gate.config.read_text().replace(config, ""))
            gate.start()
            for actor in ("support-a", "support-b+b", "sales"):
                make_one_of_each(gate, lead, "default", actor)
            make_one_of_each(gate, lead, "other", "support-a")
            eventually(lambda: len(lead.list(states=["expired"])) == 4)
            gate.stop()
            gate.config.write_text(gate.config.read_text() + config)
            gate.start()
            eventually(lambda: hook.taken and slack.taken)
            yield gate, hook.told("attention")[0], json.loads(slack.taken[0][1])


def make_one_of_each(gate, lead, tenant, actor):
    agent = gate.client(gate.add_token(actor, "agent", "adapter", tenants=[tenant]))
    for state in STATES:
        grant = agent.request(email(subject=f"{state} of {actor} in {tenant}"))
        if state != "PENDING":
            lead.approve(grant.id, grant.fingerprint, 1e-6 if state == "EXPIRED" else None)
        if outcome := {"UNCERTAIN": "uncertain", "FAILED": "refused"}.get(state):
            agent.report(agent.consume(grant.id, grant.action), outcome)


def follow(page, url, token):
    page.context.clear_cookies()
    page.goto(url)
    page.get_by_label("Reviewer's token").fill(token)
    page.keyboard.press("Enter")
    page.wait_for_url(url)


def expect_rows(page, *subjects):
    expect(page.locator("#list li")).to_have_text([re.compile(re.escape(subject)) for subject in subjects])


def test_each_link_opens_the_list_of_its_state_tenant_and_actors(browser, told):
    gate, digest, message = told
    in_slack = re.findall(r"<([^|]+)\|", message["blocks"][0]["text"]["text"])
    assert [url.replace("&amp;", "&") for url in in_slack] == list(digest["urls"].values())
    assert digest["counts"] == dict.fromkeys(STATES, 2) and digest["url"] == digest["urls"]["PENDING"]
    with browser.new_context() as context:
        page = context.new_page()
        for state in STATES:
            follow(page, digest["urls"][state], gate.tokens["both"])
            expect_rows(page, f"{state} of support-b+b in default", f"{state} of support-a in default")
        page.get_by_role("link", name="Uncertain").first.click()
        expect_rows(page, "UNCERTAIN of support-b+b", "UNCERTAIN of support-a in default")
        page.get_by_role("link", name="Show all").click()
        expect(page.locator("#list li")).to_have_count(4)

        follow(page, digest["url"], gate.tokens["sales"])
        expect(page.get_by_text("which sam cannot see")).to_be_visible()
        for query, status in (("actor=*", 400), ("actor=%00", 400), ("tenant=other", 403)):
            assert page.goto(f"{gate.url}/?{query}").status == status
        page.goto(f"{gate.url}/?actor=sales&actor=support-a")
        expect_rows(page, "PENDING of sales")
        page.goto("about:blank")


def test_a_limited_list_stays_so_through_every_kind_of_decision(gate, page):
    sales = gate.client(gate.add_token("sales", "agent"))
    gate.agent.request(email(subject="Another team's"))
    for fields in ({"subject": "Edited"}, {"subject": "Risky", **DANGER}, {"subject": "Plain"}):
        sales.request(email(**fields))
        gate.agent.request(email(subject="Another team's"))
    page.goto("/?actor=sales")

    def is_still_limited():
        expect(page.get_by_text("Only from sales")).to_be_visible()
        expect(page.get_by_text("Another team's")).to_have_count(0)

    press(page, "Plain", "link")
    press(page, "Approve")
    expect(page.get_by_text("Risky", exact=True)).to_be_visible()
    press(page, "Approve")
    page.get_by_role("checkbox").check()
    press(page, "Approve")
    press(page, "Edit", "link")
    page.get_by_label("Subject").fill("Better")
    press(page, "Approve my version")
    press(page, "sendlatch", "link")
    is_still_limited()

    campaign(gate, 3, agent=sales)
    press(page, "3 drafts", "link")
    page.get_by_role("row", name="p0@x.example").get_by_role("button", name="Reject").click()
    press(page, "Confirm rejection")
    page.get_by_role("button", name="Tick all").click()
    press(page, "Approve 2 ticked")
    press(page, "Back to the inbox", "link")
    is_still_limited()

    press(page, "Approved", "link")
    press(page, "of agent “sales”")
    press(page, "Back to the inbox", "link")
    is_still_limited()
