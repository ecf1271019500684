"""What the reading assumes of CSS, held against Chromium."""

import pytest

from sendlatch._message.html import colours, properties


def test_no_real_property_is_taken_for_a_misspelling(browser):
    script = """() => {
        const names = [];
        for (const key in document.body.style) names.push(key.replace(/[A-Z]/g, (c) => `-${c.toLowerCase()}`));
        return names.filter((name) => CSS.supports(name, "initial"));
    }"""
    with browser.new_context(offline=True) as context:
        real = set(context.new_page().evaluate(script))
    assert len(real) > 400
    assert {name for name in real if properties._is_misspelt(name)} <= properties._OFTEN_MISSPELT


@pytest.mark.parametrize("css", ["oklch(98% 0 0)", "oklch(0.5 0.15 260)", "oklab(0.7 -0.1 0.1)", "oklch(0.7 0.3 20)"])
def test_oklab_colours_are_those_that_a_browser_paints(browser, css):
    script = """(css) => {
        const canvas = document.createElement("canvas").getContext("2d");
        canvas.fillStyle = css;
        canvas.fillRect(0, 0, 1, 1);
        return [...canvas.getImageData(0, 0, 1, 1).data].map((part) => part / 255);
    }"""
    with browser.new_context(offline=True) as context:
        assert colours.from_css(css) == pytest.approx(context.new_page().evaluate(script, css), abs=0.01)
