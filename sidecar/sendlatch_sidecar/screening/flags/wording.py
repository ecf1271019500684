"""Flags on the words themselves."""

import re
from collections import Counter
from collections.abc import Iterator

from sendlatch._message import addresses
from sendlatch.v1.action_pb2 import EmailAction
from sendlatch.v1.grant_pb2 import Flag
from sendlatch_sidecar.screening import leftovers
from sendlatch_sidecar.screening.characters import DECEPTIVE, code_point, out_of_place, without_padding
from sendlatch_sidecar.screening.flags.making import CHECK, DANGER, flag
from sendlatch_sidecar.screening.reading import Reading

_QUOTED_LINE = re.compile(r"(?m)^>.*")


def flags(action: EmailAction, reading: Reading) -> Iterator[Flag]:
    names = "\n".join(box.name for box in addresses.everyone(action))
    yield from _characters(action, reading, names)
    yield from flag("template", CHECK, "Looks unfinished", _unfinished(reading, names))


def _characters(action: EmailAction, reading: Reading, names: str) -> Iterator[Flag]:
    places = [("names", names), ("filenames", "\n".join(file.filename for file in action.attachments))]
    places += [(f"header {header.name}", header.value) for header in action.headers]
    for one in reading.with_parts():
        page, of = one.page, "" if one is reading else " of an attachment"
        html = f"{page.shown}\n{page.hidden}\n{without_padding(page.preview_line)}"
        places += [(f"subject{of}", one.subject), (f"text{of}", one.text), (f"HTML{of}", html)]
    found = {
        f"{code_point(character)} in the {place}": bool(DECEPTIVE.match(character))
        for place, content in places
        if content
        for character in out_of_place(content)
    }
    level = DANGER if any(found.values()) else CHECK
    yield from flag("invisible_characters", level, "Invisible", sorted(found, key=lambda item: not found[item]))


def _unfinished(reading: Reading, names: str) -> Iterator[str]:
    """Blanks come before markup, since an email with one lacks something. Quoted words are someone else's."""
    yield from leftovers.placeholders(names)
    for one in reading.with_parts():
        page = one.page
        yield from leftovers.placeholders(one.subject)
        yield from leftovers.placeholders(_own(one.text))
        if found := leftovers.placeholders(f"{page.preview_line}\n{page.shown}"):
            in_code = set(leftovers.placeholders(page.code))
            own = Counter(found) - Counter(leftovers.placeholders(page.quoted))
            yield from (mark for mark in own if mark not in in_code)
        yield from leftovers.placeholders("\n".join(link.target for link in page.links if "{{" in link.target))
    for one in reading.with_parts():
        yield from leftovers.markup(one.subject)
        yield from leftovers.markup(_own(one.text))


def _own(text: str) -> str:
    return _QUOTED_LINE.sub("", text) if ">" in text else text
