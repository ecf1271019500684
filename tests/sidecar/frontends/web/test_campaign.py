"""Which drafts the inbox and a task's page put together, and at what cost."""

import os
import re

import pytest

from sendlatch import Attachment
from sendlatch.testing import LocalGate
from tests.bench.probes import cpu_seconds, signed_in
from tests.support import batch, email, memory, state
from tests.support.campaigns import DANGER, campaign, offer

QUORUM = '[[rules]]\nname = "two"\nwhen = "true"\neffect = "review"\nquorum = 2\nundo = "10m"\n'


@pytest.fixture
def http(gate):
    with signed_in(gate) as client:
        yield client


def words(response):
    return " ".join(re.sub("<[^>]*>", "", response.raise_for_status().text).split())


def address(draft):
    return f"/task?tenant=default&task={draft.task}"


def decide(http, drafts, decision, **fields):
    csrf = re.search('name="csrf" value="([^"]*)"', http.get("/").text)[1]
    shown = [f"{draft.id}:{draft.fingerprint}:0" for draft in drafts]
    return http.post(address(drafts[0]), data={"csrf": csrf, "shown": shown, "decision": decision} | fields)


def test_unrelated_replies_and_another_agents_drafts_stay_out_of_a_campaign(gate, http):
    drafts, other = campaign(gate, 60), gate.client(gate.add_token("second", "agent"))
    task = drafts[0].task
    alone = [
        gate.agent.request(email(task=task, subject="Re: Password", text="Hi Ann, your password has been reset.")),
        gate.agent.request(email(task=task, subject="Re: Refund", text="Hi Bo, we will refund you 12,000 EUR.")),
        other.request(offer(60, task)),
    ]
    inbox = http.get("/")
    assert "60 drafts" in words(inbox) and "Older" not in words(inbox)
    assert set(re.findall(r'href="/grants/(\w+)', inbox.text)) == {draft.id for draft in alone}
    page = http.get(address(drafts[0]))
    assert set(re.findall(r'name="shown" value="(\w+)', page.text)) == {draft.id for draft in drafts}
    assert "Does not fit this template, and is reviewed alone: Re: Refund" in words(page)
    decide(http, drafts, "reject").raise_for_status()
    assert 'name="shown"' not in http.get(address(drafts[0])).text


def test_what_stands_out_is_counted_and_shown_among_the_templates_words(gate, http):
    drafts = campaign(gate, 10, {3: {"discount": "90%"}, 4: {"text": "Quite another matter."}})
    page = words(http.get(address(drafts[0])))
    assert "1 stands out, and 1 more does not fit" in page and "…you, take 90% off your…" in page


def test_a_large_campaign_keeps_its_stop_button_among_many_small_tasks(gate, http):
    large = campaign(gate, 20)
    batch(gate.agent, "request", [{"action": email(task=f"small-{number}")} for number in range(7)])
    assert f"Stop all 20 of task “{large[0].task}”" in words(http.get("/"))


def test_search_finds_an_email_by_the_short_id_that_list_prints(gate, http):
    wanted, _ = gate.agent.request(email()), gate.agent.request(email())
    assert re.findall(r'href="/grants/(\w+)', http.get("/", params={"q": wanted.id[-8:]}).text) == [wanted.id]
    assert "No email has all of that" in words(http.get("/", params={"q": "no such words"}))


def test_a_reviewer_sees_no_campaign_outside_their_reach(gate, http):
    drafts = campaign(gate, 3)
    http.get(address(drafts[0])).raise_for_status()
    http.post("/login", data={"token": gate.add_token("narrow", "reviewer", tenants=["sales"])})
    assert http.get(f"/task?task={drafts[0].task}&like={drafts[0].id}").headers["location"] == "/"
    assert "x.example" not in decide(http, drafts, "approve").text and state(gate, drafts[0]) == "PENDING"


def test_an_edit_of_a_draft_leads_back_to_its_campaign(gate, http):
    drafts = campaign(gate, 3)
    opened = http.get(re.search(r'href="([^"]*)">Open<', http.get(address(drafts[0])).text)[1])
    editor = http.get(re.search(r'href="([^"]*)"[^>]*>Edit<', opened.text)[1]).text
    form = dict(re.findall(r'name="(csrf|shown)" value="([^"]*)"', editor)) | {"subject": "Spring offer"}
    back = http.post(re.search(r'action="([^"]*/edit[^"]*)"', editor)[1], data=form, follow_redirects=True)
    assert "wants to send 2 drafts" in words(back) and "Spring offer: Approved" in words(back)


def test_no_form_approves_danger_without_the_second_step(gate, http):
    drafts = campaign(gate, 3, {1: DANGER})
    assert "1 dangerous" in words(http.get("/"))
    assert "Nothing is approved yet" in words(decide(http, drafts, "approve"))
    assert {state(gate, draft) for draft in drafts} == {"PENDING"}


def test_a_row_with_context_says_so_and_links_to_it(gate, http):
    draft = gate.agent.request(offer(3, campaign(gate, 3)[0].task), context=["She has asked us to stop."])
    page = http.get(address(draft))
    assert "The agent gave context for 1 of these" in words(page)
    link = re.search(r'href="([^"]*)">Read the context', page.text)[1]
    assert "She has asked us to stop." in words(http.get(link))


@pytest.mark.slow
def test_the_quorum_who_has_approved_what_and_the_undo_are_shown():
    with LocalGate(web=True, policy=QUORUM) as gate, signed_in(gate) as http:
        drafts, bob = campaign(gate, 4), gate.client(gate.add_token("bob", "reviewer"))
        bob.approve(drafts[0].id, drafts[0].fingerprint)
        assert "2 emails still in review, for another approval" in words(decide(http, drafts[1:3], "approve"))
        page = http.get(address(drafts[0]))
        assert "Each needs 2 approvals. You have approved 2. bob has approved 1." in words(page)
        assert re.search(r"p0@x.example [^@]* Approved by bob, and needs 1 more", words(page))
        assert len(re.findall('name="shown"[^>]* disabled', page.text)) == 2
        assert "you have 10 minutes to undo" in words(page) and "Stop all 4 of task" in words(page)
        bob.approve(drafts[3].id, drafts[3].fingerprint)
        assert "Undo 2" in words(decide(http, [drafts[0], drafts[3]], "approve"))


@pytest.mark.slow
def test_memory_and_time_do_not_grow_with_the_drafts_sizes():
    picture = Attachment(filename="a.png", content=os.urandom(3_000_000), content_id="a", inline=True)
    file = Attachment(filename="a.pdf", content=os.urandom(3_000_000))
    with LocalGate(web=True) as gate, signed_in(gate) as http:
        short = campaign(gate, 1000, {0: {"html": '<img src="cid:a">', "attachments": picture}})
        for first in range(0, 60, 5):
            batch(gate.agent, "request", [{"action": offer(first + n, "large", attachments=file)} for n in range(5)])
        gate.stop()
        gate.start()
        before, cpu = memory(gate.process.pid), cpu_seconds(gate.process.pid)
        assert "999 drafts" in words(http.get(address(short[0])))
        assert "wants to send" in words(http.get("/task?task=large"))
        assert memory(gate.process.pid, "VmHWM") - before < 100 and cpu_seconds(gate.process.pid) - cpu < 8
