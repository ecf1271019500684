import shutil
from contextlib import suppress

import pytest
from playwright.sync_api import Error, expect, sync_playwright

from tests.support import need

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    chromium = need(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


def signed_in(browser, gate, **options):
    with browser.new_context(base_url=gate.url, **options) as context:
        page = context.new_page()
        page.goto("/")
        page.get_by_label("Reviewer's token").fill(gate.tokens["reviewer"])
        page.keyboard.press("Enter")
        page.wait_for_url("/")
        yield page
        # Chromium can lose a close that races a navigation, and Playwright then waits for ever.
        for tab in context.pages:
            with suppress(Error):
                tab.goto("about:blank")


@pytest.fixture
def page(browser, gate):
    """A signed-in reviewer's tab."""
    yield from signed_in(browser, gate)


@pytest.fixture
def phone(browser, gate):
    """The same, with a touch screen."""
    yield from signed_in(browser, gate, viewport={"width": 390, "height": 664}, has_touch=True, is_mobile=True)
