"""Flags on what HTML hides, loads or runs."""

import re
from collections.abc import Iterator

from sendlatch.v1.grant_pb2 import Flag
from sendlatch_sidecar.screening import urls
from sendlatch_sidecar.screening.flags.making import CHECK, DANGER, NOTE, flag
from sendlatch_sidecar.screening.reading import Reading

#: Characters. A phone's menu, a folded answer or the words on a picture take fewer.
_MAX_SELDOM = 500


def flags(reading: Reading) -> Iterator[Flag]:
    page = reading.page
    scripts = urls.scripts(page.links)
    yield from flag("active_content", DANGER, "The HTML holds", [*(f"<{t}>" for t in sorted(page.active)), *scripts])
    if re.search(r"[^\W_]", page.hidden):
        yield from flag("hidden_text", CHECK, "The HTML hides", [page.hidden])
    elif len(page.seldom) > _MAX_SELDOM:
        yield from flag("hidden_text", CHECK, "On an ordinary screen the HTML hides", [" ".join(page.seldom.split())])
    yield from flag("unchecked", CHECK, "The HTML could hide, move or add text with", page.unaccounted)
    if page.preview_line:
        yield from flag("preview_line", NOTE, "Inboxes show beside the subject", [page.preview_line])
    yield from flag("remote_images", NOTE, "Loads from", (urls.host(url) or url for url in page.remote))
    if not reading.whole:
        detail = "Part of the body is too long or tangled to check. Read its source."
        yield Flag(kind="unchecked", level=CHECK, detail=detail)
