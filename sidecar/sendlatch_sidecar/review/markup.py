"""Whether a draft's HTML reads as its template does, so that the template and a row can stand for it."""

import hashlib
import re
from collections.abc import Sequence

from sendlatch.v1.action_pb2 import EmailAction
from sendlatch_sidecar.review.slots import Template, filled
from sendlatch_sidecar.screening.reading import read

_BEFORE_A_NAME = ("<", "</", "<![", "<!--[")
_DEPENDS_ON_VALUE = re.compile(r""">|[^\s<>"'=]*+\s*+=""")
# What cannot end a comment, or start or end an attribute's value.
_INERT = re.compile(r"""(?:[^'"=\s!/-]|[!/-](?![!/-]{0,2}\Z))+""")


def mark_for(*written: object) -> str:
    """The start of a word that stands for a slot. An agent cannot write it, since it is a digest of what it wrote."""
    return f"s{hashlib.sha256(repr(written).encode()).hexdigest()[:20]}x"


class MarkupCheck:
    """Reading HTML is slow, so it is done only for values that could change the parse, and once for each shape."""

    def __init__(self) -> None:
        self._known: dict[str, bool] = {}

    def passes(self, template: Template, values: Sequence[str]) -> bool:
        # A tag in a value could strike out, hide or move the template's own words.
        if any("<" in value or ">" in value for value in values):
            return False
        if any(piece.endswith(_BEFORE_A_NAME) for piece in template[:-1]):
            return False
        shapes = [*map(_shape, values, template[1:])]
        if all(shape == "x" for shape in shapes):
            return True
        if (mark := mark_for(template, shapes)) not in self._known:
            self._known[mark] = _reads_alike(template, shapes, mark)
        return self._known[mark]


def _shape(value: str, after: str) -> str:
    """The value with an x for all that means nothing to a parser."""
    if _DEPENDS_ON_VALUE.match(after) or "'" in value or '"' in value or value.strip()[-1:] in ("", "="):
        return _INERT.sub("x", value)
    return "x"


def _reads_alike(template: Template, values: list[str], mark: str) -> bool:
    marked = _reading(filled(template, [f"{mark}{at}x" for at in range(len(values))]))
    expected = [re.sub(f"{mark}([0-9]+)x", lambda found: values[int(found[1])], text) for text in marked]
    (words, *targets), (own_words, *own_targets) = (
        ["".join(text.split()) for text in texts] for texts in (expected, _reading(filled(template, values)))
    )
    return own_words == words and set(own_targets) <= set(targets)


def _reading(html: str) -> list[str]:
    """Its words, and then each address that it links to or loads."""
    page = read(EmailAction(html=html)).page
    return [page.preview_line + page.shown + page.hidden, *(link.target for link in page.links), *page.remote]
