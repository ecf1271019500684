"""A seeded monkey on a phone double-taps, goes Back and reloads, and approves nothing that it did not choose.

It runs a reviewer's errands in a random order, with slips between the steps, and keeps its own record of what it
ticked and meant to approve. SENDLATCH_MONKEY=FIRST-LAST runs those seeds, for three rounds each.
"""

import os
import random
import re

import pytest

from tests.support import email
from tests.support.campaigns import DANGER, campaign, offer
from tests.support.finger import LONG, Finger

FIRST, _, LAST = os.environ.get("SENDLATCH_MONKEY", "").partition("-")
SEEDS, ROUNDS = (range(int(FIRST), int(LAST) + 1), 3) if LAST else ([1], 1)
LEAVING = """
addEventListener("submit", (event) => { window.leaving ||= !event.defaultPrevented });
addEventListener("click", ({ target }) => { window.leaving ||= !!target.closest("a[href]:not([href^='#'])") });
addEventListener("pageshow", () => { window.leaving = false });
"""
AIM = """one => {
    if (one.disabled || one.closest("[inert]")) return null;
    one.scrollIntoView({block: "center"});
    const box = one.getBoundingClientRect();
    return [box.x + box.width / 2, box.y + box.height / 2];
}"""


class Monkey(Finger):
    def __init__(self, page, gate, seed):
        super().__init__(page)
        page.add_init_script(LEAVING)
        self.gate, self.dice, self.steps = gate, random.Random(seed), []
        self.drafts = campaign(gate, 14, {4: DANGER, 9: DANGER})
        self.dangerous = {self.drafts[4].id, self.drafts[9].id}
        for _ in range(16):
            gate.agent.request(email(text=LONG))
        self.ticked, self.chosen = set(), set()

    def run(self, rounds, errands=("approve_one", "edit_one", "choose_some", "choose_all")):
        for _ in range(rounds):
            for errand in self.dice.sample(errands, len(errands)):
                self.steps.append(errand)
                self.page.goto("/")
                getattr(self, errand)()
                assert self.approved() <= self.chosen, f"It approved what was not chosen, after {self.steps}"

    def approved(self):
        return {grant.supersedes or grant.id for grant in self.gate.reviewer.list(states=["approved"])}

    def approve_one(self):
        self.open_one()
        for _ in range(2):
            self.approve("Approve")

    def edit_one(self):
        self.open_one()
        self.press("link", "Edit", exact=True)
        self.approve("Approve my version")

    def choose_some(self):
        self.press("link", "drafts")
        self.tick(3)
        self.press("button", "Reject", exact=True, nth=2)
        self.press("button", "Confirm rejection")
        self.approve_ticked()

    def choose_all(self):
        self.press("link", "drafts")
        listed = self.listed()
        if self.press("button", "Tick all", twice=False):
            self.ticked |= {*listed} - self.dangerous
        self.tick(3)
        for _ in range(8):  # These arrive under the open page, and are not chosen.
            self.drafts.append(self.gate.agent.request(offer(len(self.drafts), self.drafts[0].task)))
        self.press("link", "Open", nth=2)
        self.approve("Approve")
        self.approve_ticked()

    def open_one(self):
        self.press("link", "Week 1", nth=self.dice.randrange(4))

    def listed(self):
        return self.page.locator("tbody[id]").evaluate_all("rows => rows.map(row => row.id)")

    def tick(self, count):
        listed = self.listed()
        for grant_id in self.dice.sample(listed, min(count, len(listed))):
            if self.press("checkbox", within=f"tbody[id={grant_id}]", twice=False):
                self.ticked ^= {grant_id}
                self.keys("Enter")
                self.arrive()

    def approve(self, name):
        """The email that is open."""
        if found := re.search(r"/grants/(\w+)", self.page.url):
            self.chosen |= {found[1]} - self.dangerous if self.press("button", name) else set()

    def approve_ticked(self):
        if "/task" not in self.page.url:
            self.page.goto(f"/task?task={self.drafts[0].task}")
        if self.press("button", re.compile("Approve .* ticked")):
            self.chosen |= self.ticked - self.dangerous
            self.press("button", "Confirm approval")
            self.ticked = set()

    def press(self, role, name=None, exact=None, nth=0, within="main", twice=True):
        """A slip, a tap that is meant, and mostly a second that is not. Says whether there was such a control."""
        self.slip()
        self.wait(1400)
        control = self.page.locator(within).get_by_role(role, name=name, exact=exact).nth(nth)
        if not (spot := control.count() and control.evaluate(AIM)):
            return False
        self.steps.append(str(name or within))
        self.tap(spot)
        self.arrive()
        if twice and self.dice.random() < 0.8:
            self.steps.append(f"again after {(gap := self.dice.choice([40, 120, 250, 400, 550]))} ms")
            self.wait(gap)
            self.tap(spot)
            self.arrive()
        return True

    def slip(self):
        page, (slip,) = self.page, self.dice.choices(["", "reload", "back", "away"], [6, 2, 1, 1])
        self.steps += filter(None, [slip])
        if slip == "reload":
            page.reload()
        elif slip == "back":
            page.go_back()
            page.go_forward()
        elif slip == "away":
            page.goto("/?view=all")
            page.go_back()

    def arrive(self):
        self.page.wait_for_function("() => !window.leaving && document.readyState === 'complete'")


@pytest.mark.parametrize("seed", SEEDS)
def test_the_monkey_approves_only_what_it_chose(gate, phone, seed):
    monkey = Monkey(phone, gate, seed)
    monkey.run(ROUNDS)
    assert len(monkey.approved()) > 3, f"It must get somewhere: {monkey.steps}"


@pytest.mark.parametrize(
    ("script", "broken", "errand"),
    [
        ("guard.js", lambda _: 'document.documentElement.classList.add("guarded")', "approve_one"),
        ("campaign.js", lambda source: source.replace("box.value", "String(boxes.indexOf(box))"), "choose_some"),
    ],
    ids=["no slip guard", "ticks by position"],
)
def test_the_monkey_catches_a_page_with_a_guard_off(gate, phone, script, broken, errand):
    source = broken(phone.request.get(f"/static/{script}").text())
    phone.route(f"**/{script}", lambda route: route.fulfill(body=source, content_type="text/javascript"))
    with pytest.raises(AssertionError, match="what was not chosen"):
        Monkey(phone, gate, seed=1).run(3, [errand])
