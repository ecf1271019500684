"""Whether a draft's HTML reads as its template does, so that the template and a row can stand for it."""

import hashlib
import re
from collections.abc import Sequence
from html import unescape

from sendlatch._message.html import Page
from sendlatch.v1.action_pb2 import EmailAction
from sendlatch_sidecar.review.slots import Template, filled
from sendlatch_sidecar.screening.reading import read


def mark_for(*written: object) -> str:
    """The start of a word that stands for a slot. An agent cannot write it, since it is a digest of what it wrote."""
    return f"s{hashlib.sha256(repr(written).encode()).hexdigest()[:20]}x"


def reads_alike(template: Template, values: Sequence[str]) -> bool:
    # A tag in a value could strike out, hide or move the template's own words.
    if any("<" in value or ">" in value for value in values):
        return False
    around = [*zip(template, values, template[1:], strict=False)]
    if any(before.endswith(("<", "</")) for before, _, _ in around):
        return False
    # Reading HTML is slow, and most values cannot change how the rest is parsed.
    if not any(_may_end_markup(value, after) for _, value, after in around):
        return True
    mark, plain = mark_for(template, values), [*map(unescape, values)]
    marked, own = (
        _page(filled(template, [f"{mark}{at}x" for at in range(len(values))])),
        _page(filled(template, values)),
    )

    def as_shown(text: str) -> str:
        return re.sub(f"(?i){mark}([0-9]+)x", lambda found: plain[int(found[1])], text)

    targets = {as_shown(target) for target in _targets(marked)}
    return _unspaced(as_shown(_words(marked))) == _unspaced(_words(own)) and all(
        target in targets or any(target in value for value in plain) for target in _targets(own)
    )


def _may_end_markup(value: str, after: str) -> bool:
    """With the text after it, as in `-->`, or by opening or closing an attribute's quotes."""
    return after.startswith(">") or "'" in value or '"' in value or value.strip()[-1:] in ("", "=")


def _page(html: str) -> Page:
    return read(EmailAction(html=html)).page


def _words(page: Page) -> str:
    return " ".join([page.preview_line, page.shown, page.hidden])


def _unspaced(text: str) -> str:
    return "".join(text.split())


def _targets(page: Page) -> list[str]:
    return [*(link.target for link in page.links), *page.remote]
