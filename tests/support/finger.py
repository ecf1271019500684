"""Taps and keys on a page whose clock moves only when told to."""

import time

from playwright.sync_api import expect

LONG = "A line.\n" * 60


class Finger:
    """A reviewer on a phone."""

    def __init__(self, page):
        self.page, self.posts = page, []
        page.on("request", lambda request: request.method == "POST" and self.posts.append(request.url))
        page.clock.install()
        page.clock.pause_at(time.time() + 60)

    def wait(self, milliseconds):
        self.page.clock.run_for(milliseconds)

    def open(self, url):
        self.page.goto(url)
        self.wait(1400)

    def find(self, name, role="button"):
        box = self.page.get_by_role(role, name=name).first.bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def tap(self, spot):
        self.page.touchscreen.tap(*spot)

    def go(self, spot):
        with self.page.expect_navigation():
            self.tap(spot)

    def keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def was_ignored(self, posts):
        expect(self.page.locator("#ignored")).to_contain_text("was ignored")
        assert len(self.posts) == posts


def press(page, name, role="button"):
    with page.expect_navigation():
        page.get_by_role(role, name=name).click()
